"""`load` and `load-shuffled`: batches of NumPy arrays, beside Hugging Face and Lance.

The peers give Arrow data, their fastest form, which is then copied. They are spared the indices of
sparse tensors, and give those as lists.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import datasets
import lance
import numpy as np
import pyarrow as pa

import tfxio_lite as tl
from benchmarks import values
from benchmarks.contest import Contest, Settings, Side, drain, seconds_of
from benchmarks.inputs import Inputs, size_on_disk
from benchmarks.jobs.limit import limit
from benchmarks.workloads import Batch, Ragged

# The peers take each batch of random rows on its own, so a few of them tell their speed.
_RANDOM_BATCHES = 12


def load(inputs: Inputs, settings: Settings) -> Contest:
    size = settings.batch_size
    mapped, lanced = _peers(inputs)

    def side(name: str, files: Path, epoch: Callable[[], Iterable[pa.Table]]) -> Side:
        def batches() -> Iterator[Batch]:
            return map(_to_numpy, itertools.chain.from_iterable(epoch() for _ in range(epochs)))

        epochs = settings.epochs
        return Side(
            name,
            run=lambda: seconds_of(lambda: drain(batches())) / epochs,
            check=lambda: values.require_rows(
                values.digests_of(map(_to_numpy, epoch())), inputs.digests
            ),
            disk_bytes=size_on_disk(files),
        )

    peers = [
        side("Hugging Face", inputs.hugging_face, lambda: mapped.iter(size)),
        side("Lance", inputs.lance, lambda: lanced.to_batches(batch_size=size)),
    ]
    return Contest([_our_side(inputs, settings, False)], peers, limit=limit(inputs.dataset))


def load_shuffled(inputs: Inputs, settings: Settings) -> Contest:
    size = settings.batch_size
    mapped, lanced = _peers(inputs)
    rows = min(_RANDOM_BATCHES * size, inputs.rows)
    noise = np.random.default_rng(0)

    def draw() -> list[list[int]]:
        """Each batch's rows are sorted, which makes them easier to fetch."""
        chosen = noise.choice(inputs.rows, rows, replace=False)
        return [sorted(chosen[start : start + size].tolist()) for start in range(0, rows, size)]

    def side(name: str, files: Path, take: Callable[[list[int]], pa.Table]) -> Side:
        def run() -> float:
            batches = map(_to_numpy, map(take, draw()))
            return seconds_of(lambda: drain(batches)) * inputs.rows / rows

        def check() -> None:
            chosen = draw()
            found = values.digests_of(map(_to_numpy, map(take, chosen)))
            values.require_rows(found, inputs.digests[np.concatenate(chosen)])

        return Side(name, run, check, disk_bytes=size_on_disk(files), timed_rows=rows)

    peers = [
        side("Hugging Face", inputs.hugging_face, mapped.__getitem__),
        side("Lance", inputs.lance, lanced.take),
    ]
    return Contest([_our_side(inputs, settings, True)], peers, limit=limit(inputs.dataset))


def _our_side(inputs: Inputs, settings: Settings, shuffled: bool) -> Side:
    source = tl.open_dataset(inputs.dataset)
    once, loader = (
        tl.Loader(source, settings.batch_size, shuffled, num_epochs=epochs, framework="numpy")
        for epochs in (1, settings.epochs)
    )
    order = "shuffled" if shuffled else "same"
    return Side(
        "tfxio_lite",
        run=lambda: seconds_of(lambda: drain(loader)) / settings.epochs,
        check=lambda: values.require_rows(values.digests_of(once), inputs.digests, order),
        disk_bytes=size_on_disk(inputs.dataset),
    )


def _peers(inputs: Inputs) -> tuple[datasets.Dataset, lance.LanceDataset]:
    mapped = datasets.Dataset.from_file(str(inputs.hugging_face), in_memory=False)
    return mapped.with_format("arrow"), lance.dataset(inputs.lance)


def _to_numpy(table: pa.Table | pa.RecordBatch) -> Batch:
    return dict(zip(table.column_names, map(_column, table.columns), strict=True))


def _column(column: pa.Array | pa.ChunkedArray) -> np.ndarray | Ragged:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.FixedSizeListArray):
        return _copied(column.flatten()).reshape(len(column), -1)
    if isinstance(column, pa.ListArray):
        offsets = column.offsets.to_numpy()
        return Ragged(_copied(column.flatten()), offsets - offsets[0])
    return _copied(column)


def _copied(elements: pa.Array) -> np.ndarray:
    return elements.to_numpy(zero_copy_only=False, writable=True)
