"""`views`: what a view costs, as its share of the rows that the plain loader reads each second."""

import numpy as np
import pyarrow.compute as pc

import tfxio_lite as tl
from benchmarks import values
from benchmarks.contest import Contest, Settings, Side, drain, seconds_of
from benchmarks.inputs import Inputs
from tfxio_lite.loader.batches.transforms import TransformFunction
from tfxio_lite.typing import Batch


def views(inputs: Inputs, settings: Settings) -> Contest:
    source, labels = tl.open_dataset(inputs.dataset), np.asarray(inputs.batch["label"])

    def side(
        name: str, view: tl.TFXIO, expected: np.ndarray, transform: TransformFunction | None = None
    ) -> Side:
        once, loader = (
            tl.Loader(
                view, settings.batch_size, num_epochs=epochs, framework="numpy", transform=transform
            )
            for epochs in (1, settings.epochs)
        )
        return Side(
            name,
            run=lambda: seconds_of(lambda: drain(loader)) / settings.epochs,
            check=lambda: values.require_rows(values.digests_of(once), expected),
        )

    # A row's digest is the sum of those of its tensors.
    with_parity = inputs.digests + values.row_digests({"parity": labels % 2})
    # Every row is read, and about half are kept. The pass that finds them is not timed.
    is_low = labels <= (middle := int(labels.max()) // 2)
    ours = [
        side("filter", source.filter(pc.field("label") <= middle), inputs.digests[is_low]),
        side("map", source.map(_parity), with_parity),
        side("transform", source, inputs.digests, lambda batch, rng: batch),
    ]
    return Contest(ours, [side("plain loader", source, inputs.digests)], measures_memory=False)


def _parity(batch: Batch) -> Batch:
    return {"parity": batch["label"] % 2}
