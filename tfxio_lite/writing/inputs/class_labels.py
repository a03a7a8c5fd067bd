"""The class names of a Hugging Face dataset, whose examples hold only the numbers."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from tfxio_lite.arrow.batches import relabelled
from tfxio_lite.metadata.hugging_face import Features, features_of, kind_of, marked
from tfxio_lite.typing import Json

if TYPE_CHECKING:
    import datasets


def with_class_names(
    batches: Iterable[pa.RecordBatch], dataset: "datasets.Dataset | datasets.IterableDataset"
) -> Iterator[pa.RecordBatch]:
    """Name the classes in batches of a dataset's examples, so that they are stored and compared."""
    # What a transform gives need not be what the features describe.
    is_transformed = getattr(dataset, "format", {}).get("type") == "custom"
    features = {} if is_transformed else dict(_by_column(features_of(dataset)))
    for batch in batches:
        fields = [marked(field, features.get(field.name)) for field in batch.schema]
        yield relabelled(batch, pa.schema(fields, batch.schema.metadata))


def _by_column(features: Features, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """Each entry of a dict is written to a column of its own. A list of dicts is one column."""
    for name, feature in features.items():
        if isinstance(feature, dict) and kind_of(feature) is None:
            yield from _by_column(feature, f"{prefix}{name}/")
        else:
            yield prefix + name, feature
