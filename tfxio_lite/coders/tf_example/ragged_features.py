"""How the list levels of a column map to the features that a `tf.io.RaggedFeature` reads."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.types import list_levels
from tfxio_lite.errors import DataError, SpecMismatchError
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.metadata.tfmd_schema import checked_schema
from tfxio_lite.tensors.specs import RaggedSpec
from tfxio_lite.typing import TfmdSchema

# The name of a feature of row lengths, or a uniform length.
Partition = str | int


class RaggedFeature(NamedTuple):
    """How one column is written.

    Attributes:
        values: the feature that holds its values.
        partitions: its dimensions below a row's own list, outermost first.
        is_declared: a schema calls it a ragged tensor, where a null inner list is an empty one.
    """

    values: str
    partitions: Sequence[Partition] = ()
    is_declared: bool = False

    @property
    def lengths(self) -> list[str]:
        return [part for part in self.partitions if isinstance(part, str)]


class Level(NamedTuple):
    """One list level of a column.

    Attributes:
        partition: the dimension that it holds. None for a row's own list, and for a fixed-size
            level that is only flattened.
        item_size: what one of its items becomes, once the fixed-size levels below are flattened.
        group_size: how many of those make one step of the dimension. That is the product of the
            uniform partitions below it that have no level of their own.
    """

    partition: Partition | None = None
    item_size: int = 1
    group_size: int = 1

    def row_lengths(self, offsets: np.ndarray) -> np.ndarray:
        """Return each list's length in the tensor. An error's `row` is the list's position."""
        counts = np.diff(offsets) * self.item_size
        lengths, left_over = np.divmod(counts, self.group_size)
        if left_over.any():
            position = int((left_over != 0).argmax())
            raise DataError(
                f"a list of {counts[position]} does not divide into groups of {self.group_size}. "
                "Correct the list, or the uniform_row_length.",
                row=position,
            )
        if isinstance(self.partition, int) and (lengths != self.partition).any():
            position = int((lengths != self.partition).argmax())
            raise DataError(
                f"a list has the length {lengths[position]}, but its uniform_row_length is "
                f"{self.partition}. Correct the list, or declare a row_length.",
                row=position,
            )
        return lengths


def declared_features(schema: TfmdSchema | None) -> dict[str, RaggedFeature]:
    """Return a TFMD Schema's ragged tensors. Of groups that share a name, the first counts."""
    features: dict[str, RaggedFeature] = {}
    groups = {} if schema is None else checked_schema(schema).tensor_representation_group
    for group_name in sorted(groups):
        for name, representation in groups[group_name].tensor_representation.items():
            ragged = representation.ragged_tensor
            if len(ragged.feature_path.step) == 1:
                partitions = [
                    part.row_length if part.HasField("row_length") else part.uniform_row_length
                    for part in ragged.partition
                ]
                feature = RaggedFeature(ragged.feature_path.step[0], partitions, is_declared=True)
                features.setdefault(name, feature)
    return features


def implied_features(schema: pa.Schema) -> dict[str, RaggedFeature]:
    """Give each inner list of `x` a feature of lengths: `x$row_lengths0`, and so on."""
    flattened_shapes = {
        layout.values: cast(tuple[int, ...], layout.spec.inner_shape)
        for layout in stamped_layouts(schema)
        if isinstance(layout.spec, RaggedSpec) and not (layout.inner_lists or layout.partitions)
    }
    features = {}
    for field in schema:
        sizes = list_levels(field.type)[0][1:]
        partitions: list[Partition] = [
            f"{field.name}$row_lengths{sizes[:level].count(None)}" if size is None else size
            for level, size in enumerate(sizes)
        ]
        if sizes and sizes[-1] is None:
            partitions += flattened_shapes.get((field.name,), ())
        features[field.name] = RaggedFeature(field.name, partitions)
    return features


def levels_of(data_type: pa.DataType, feature: RaggedFeature) -> list[Level]:
    """Return a `Level` for a row's own list, and one for each list level inside it.

    A uniform partition may be a list level, or be flattened into the level above it. With the
    partitions `["n", 2, "m", 3]`, a column has one of these forms:

        inner levels   held by
        n, 2, m, 3     lists that are nested like the tensor
        n, 2, m        the converter, which flattens the dense inner dimensions
        n, m           tfx-bsl's encoder, which takes every uniform partition flattened
    """
    sizes, partitions = list_levels(data_type)[0][1:], feature.partitions
    flattened = partitions[len(sizes) :]
    if len(sizes) == len(partitions):
        return [Level(), *map(Level, partitions)]
    if any(isinstance(part, int) and part < 1 for part in partitions):
        raise SpecMismatchError("a uniform_row_length must be at least 1. Correct the schema.")
    if sizes.count(None) == len(feature.lengths):
        return _levels_of_row_lengths(sizes, feature)
    if flattened and all(isinstance(part, int) for part in flattened):
        *outer, last = [Level(), *map(Level, partitions[: len(sizes)])]
        return [*outer, last._replace(group_size=_products(flattened)[0])]
    raise SpecMismatchError(
        f"{data_type} needs {sizes.count(None)} features of row lengths, but has "
        f"{len(feature.lengths)}. Give it a ragged TensorRepresentation in the schema, with one "
        "row_length partition for each inner list."
    )


def _levels_of_row_lengths(sizes: Sequence[int | None], feature: RaggedFeature) -> list[Level]:
    """Pair each level of varying length with a feature of row lengths."""
    names = [None, *feature.lengths]
    varying = map(Level, names, _products(sizes), _products(feature.partitions))
    return [next(varying) if size is None else Level() for size in [None, *sizes]]


def _products(dimensions: Sequence[Partition | None]) -> list[int]:
    """Multiply the sizes between those that vary: `[2, "n", 3, 4, "m"]` gives `[2, 12, 1]`."""
    runs: list[list[int]] = [[]]
    for dimension in dimensions:
        if isinstance(dimension, int):
            runs[-1].append(dimension)
        else:
            runs.append([])
    return list(map(math.prod, runs))
