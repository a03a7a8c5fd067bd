"""Inputs that grow in another way than by rows. `growth` runs each at one size and ten times that.

A case writes its input into a folder, and returns the work to measure. That work returns the size
that it found, so that a case cannot pass by doing less.
"""

import io
import json
import random
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tfxio_lite as tl
from tfxio_lite.datasets import download

Work = Callable[[], int]
Prepare = Callable[[int, Path], Work]


class Case(NamedTuple):
    """`size` is the smaller size, in `unit`. `most_bytes` is a target for the larger run's peak."""

    prepare: Prepare
    size: int
    unit: str
    most_bytes: int | None


CASES: dict[str, Case] = {}


def case(
    name: str, size: int, unit: str, most_bytes: int | None = None
) -> Callable[[Prepare], Prepare]:
    def register(prepare: Prepare) -> Prepare:
        CASES[name] = Case(prepare, size, unit, most_bytes)
        return prepare

    return register


@case("one long CSV line", 20_000, "kB")
def _long_csv_line(size: int, folder: Path) -> Work:
    (path := folder / "long.csv").write_text(f'id,text\n1,"{"some text " * 100 * size}"\n')
    return lambda: _kilobytes_of_text(path)


@case("one long JSON line", 20_000, "kB")
def _long_json_line(size: int, folder: Path) -> Work:
    (path := folder / "long.jsonl").write_text(json.dumps({"text": "some text " * 100 * size}))
    return lambda: _kilobytes_of_text(path)


def _kilobytes_of_text(path: Path) -> int:
    return len(tl.open_dataset(path).take([0])["text"][0].as_buffer()) // 1000


@case("a new JSON key on each line", 400, "keys")
def _distinct_json_keys(size: int, folder: Path) -> Work:
    (path := folder / "keys.jsonl").write_text("".join(f'{{"k{n}": {n}}}\n' for n in range(size)))
    return lambda: len(tl.open_dataset(path).TensorRepresentations())


@case("a wide CSV, to batches", 500, "columns")
def _wide_batches(size: int, folder: Path) -> Work:
    path = _wide_csv(size, folder)
    return lambda: len(list(tl.Loader(tl.open_dataset(path), 4, framework="numpy"))[-1])


@case("a wide table, written and read", 500, "columns")
def _wide_write(size: int, folder: Path) -> Work:
    batch = tl.open_dataset(_wide_csv(size, folder)).take(range(10))

    def work() -> int:
        tl.write_batches(folder / "wide", [batch])
        return tl.open_dataset(folder / "wide").take([0]).num_columns

    return work


@case("a wide table's statistics", 500, "columns")
def _wide_statistics(size: int, folder: Path) -> Work:
    source = tl.open_dataset(tl.open_dataset(_wide_csv(size, folder)).take(range(10)))
    return lambda: len(tl.statistics(source).datasets[0].features)


def _wide_csv(columns: int, folder: Path) -> Path:
    rows = [[f"c{n}" for n in range(columns)], *(range(row, row + columns) for row in range(10))]
    (path := folder / "wide.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    return path


@case("links in a .tgz, extracted", 500, "links")
def _links_in_a_tgz(size: int, folder: Path) -> Work:
    noise = random.Random(0)
    with tarfile.open(path := folder / "links.tgz", "w:gz", compresslevel=1) as archive:
        for n in range(size):
            file, link = tarfile.TarInfo(f"files/{n}"), tarfile.TarInfo(f"links/{n}")
            file.size = 10_000
            link.type, link.linkname = tarfile.SYMTYPE, f"../files/{noise.randrange(n + 1)}"
            archive.addfile(file, io.BytesIO(noise.randbytes(file.size // 2).hex().encode()))
            archive.addfile(link)

    def work() -> int:
        manager = download.DownloadManager(download_dir=folder, force_extraction=True)
        return sum(link.stat().st_size for link in manager.extract(path).glob("links/*")) // 10_000

    return work


@case("a shuffle of 1 MB rows", 300, "rows", most_bytes=1_400_000_000)
def _shuffle_of_large_rows(size: int, folder: Path) -> Work:
    noise = np.random.default_rng(0).random(250_000, np.float32)
    tl.write_examples(folder / "large", ({"id": n, "x": noise + n} for n in range(size)))
    options = tl.TensorFlowDatasetOptions(batch_size=16, num_epochs=1, shuffle_seed=0)
    dataset = tl.open_dataset(folder / "large").TensorFlowDataset(options)
    return lambda: len({row for batch in dataset for row in batch["id"].numpy().tolist()})
