"""A split as a `tf.data.Dataset`. Rows are always read in batches, and cut apart if need be."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import tensorflow as tf

from tfxio_lite.backends.tf_data import draw_seed
from tfxio_lite.backends.tf_distribute import is_in_cluster, unbatch_share, without_auto_sharding
from tfxio_lite.datasets import testing
from tfxio_lite.datasets.decode import Decoders, PartialDecoding
from tfxio_lite.datasets.features.connector import TensorInfo, TensorInfos, map_leaves
from tfxio_lite.datasets.info.dataset_info import DatasetInfo
from tfxio_lite.datasets.read.batching import batched, no_rows, padded_tensor
from tfxio_lite.datasets.read.config import ReadConfig, SplitLike
from tfxio_lite.datasets.read.decoding import plan_decoding
from tfxio_lite.datasets.read.partial import chosen_tensors
from tfxio_lite.datasets.read.selecting import ID_COLUMN, Selected
from tfxio_lite.errors import ArgumentError, unknown_name, whole_number
from tfxio_lite.formats.memory import MemoryFormat
from tfxio_lite.loader.loader import Loader
from tfxio_lite.metadata.layout import Layout, by_name
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.nesting import flatten, name_of, nest
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec
from tfxio_lite.typing import Batch, Nested, Specs, Tensor

if TYPE_CHECKING:
    from tfxio_lite.datasets.builders import DatasetBuilder

_AUTOCACHE_BYTES = 250 << 20
# The size of the batches that are cut into single examples.
_READ_ROWS, _READ_BYTES = 1024, 4 << 20
_SHAPES = "$shapes"


@dataclasses.dataclass
class Reading:
    """The arguments of `as_dataset`."""

    batch_size: int | None
    shuffle_files: bool
    decoders: Decoders | None
    config: ReadConfig
    as_supervised: bool
    in_memory: bool

    def __post_init__(self) -> None:
        if not isinstance(self.config, ReadConfig):
            raise ArgumentError(f"Expected a ReadConfig, not {self.config!r:.60}.")
        if not isinstance(options := self.config.options, tf.data.Options):
            raise ArgumentError(f"ReadConfig.options is a tf.data.Options, not {options!r:.60}.")
        if self.batch_size not in (None, -1):
            self.batch_size = whole_number("batch_size (unless None or -1)", self.batch_size)
        if self.batch_size == -1 and self.config.repeat_filenames:
            raise ArgumentError("batch_size=-1 gives all rows once. Remove repeat_filenames.")

    def dataset(
        self, builder: "DatasetBuilder", split: SplitLike
    ) -> tf.data.Dataset | Nested[Tensor]:
        if (mock := testing.active_mock()) is not None and mock.as_dataset_fn is not None:
            given = mock.as_dataset_fn(
                builder,
                split=split,
                decoders=self.decoders,
                read_config=self.config,
                shuffle_files=self.shuffle_files,
            )
            size = 2**31 - 1 if self.batch_size == -1 else self.batch_size
            return self._finished(batched(given, size, {}) if size else given, builder.info)
        selected, info = builder._select(split, self.config), builder.info
        if info.disable_shuffling and self.shuffle_files and self.config.enable_ordering_guard:
            raise ArgumentError(
                f"{info.name} is an ordered dataset (disable_shuffling=True), which shuffle_files "
                "would disorder. Remove it, or pass ReadConfig(enable_ordering_guard=False)."
            )
        with tf.device("CPU:0"):  # Whichever device the caller has chosen for its model.
            return self._finished(self._elements(selected, info), info)

    def _elements(self, selected: Selected, info: DatasetInfo) -> tf.data.Dataset:
        stored, decoders = info.features.get_serialized_info(), self.decoders
        if isinstance(decoders, PartialDecoding):
            stored, decoders = chosen_tensors(stored, decoders.features), decoders.decoders
        if self.config.add_tfds_id and ID_COLUMN in selected.source.layouts:
            stored = stored | {ID_COLUMN: TensorInfo((), "string")}
        decode = plan_decoding(info.features, decoders)
        source = selected.source.project([name_of(path) for path in flatten(stored)])
        source = _with_shapes_apart(_held(source) if self.in_memory else source)
        size = max(source.num_rows, 1) if self.batch_size == -1 else self.batch_size
        shuffles = self.shuffle_files and selected.num_shards > 1
        reshuffles = shuffles and self.config.shuffle_reshuffle_each_iteration is not False
        is_direct = decode is None and all(
            each.path[0] != _SHAPES for each in source.layouts.values()
        )
        if size and is_direct:
            dataset = self._batches(source, size, shuffles, reshuffles)
            dataset = dataset.map(lambda batch: map_leaves(padded_tensor, stored, batch))
        else:
            dataset = self._examples(source, stored, shuffles, reshuffles)
            if decode is not None:
                dataset = dataset.map(
                    tf.autograph.experimental.do_not_convert(decode),
                    self.config.num_parallel_calls_for_decode or tf.data.AUTOTUNE,
                )
            dataset = batched(dataset, size, stored) if size else dataset
        is_small = max(info.dataset_size, _decoded_bytes(source, info)) <= _AUTOCACHE_BYTES
        # One cache would serve the whole dataset and a worker's share of it alike.
        is_same_each_time = not reshuffles and not self._asks_for_share(shuffles)
        if self.config.try_autocache and is_small and is_same_each_time and self.batch_size != -1:
            dataset = dataset.cache()
        if self.batch_size == -1 and not source.num_rows:
            return tf.data.Dataset.from_tensors(
                tf.nest.map_structure(no_rows, dataset.element_spec)
            )
        return dataset

    def _batches(
        self, source: Source, size: int, shuffles: bool, reshuffles: bool
    ) -> tf.data.Dataset:
        seed = self.config.shuffle_seed
        loader = Loader(
            source, size, shuffles, draw_seed() if seed is None and shuffles else seed or 0
        )
        return loader._tf_dataset(reshuffles, self._asks_for_share(shuffles))

    def _asks_for_share(self, shuffles: bool) -> bool:
        """Workers that draw their seeds must each read their own rows, unless they already do."""
        is_seed_drawn = shuffles and self.config.shuffle_seed is None
        return is_seed_drawn and self.config.input_context is None and is_in_cluster()

    def _examples(
        self, source: Source, stored: TensorInfos, shuffles: bool, reshuffles: bool
    ) -> tf.data.Dataset:
        row_bytes = sum(each.num_bytes for each in source.fragments) // max(source.num_rows, 1)
        size = min(_READ_ROWS, _READ_BYTES // (row_bytes + 1) + 1)
        dataset = self._batches(source, size, shuffles, reshuffles)
        specs = [each.spec for each in source.layouts.values()]
        if has_hollow := any(isinstance(spec, DenseSpec) and 0 in spec.shape[1:] for spec in specs):
            dataset = dataset.map(lambda batch: tf.nest.map_structure(_never_hollow, batch))
        is_share = self._asks_for_share(shuffles)
        dataset = unbatch_share(dataset) if is_share else dataset.unbatch()
        if has_hollow or any(not isinstance(spec, DenseSpec) for spec in specs):
            # Without this step, the rows of a ragged batch would keep a ragged spec.
            dataset = dataset.map(lambda example: _reshaped(example, stored))
        return dataset.apply(tf.data.experimental.assert_cardinality(source.num_rows))

    def _finished(
        self, dataset: tf.data.Dataset, info: DatasetInfo
    ) -> tf.data.Dataset | Nested[Tensor]:
        config = self.config
        if self.as_supervised:
            keys = _supervised_keys(info, dataset.element_spec)
            dataset = dataset.map(
                lambda each: tf.nest.map_structure(lambda key: _looked_up(each, key), keys)
            )
        dataset = dataset.repeat() if config.repeat_filenames else dataset
        dataset = dataset if config.skip_prefetch else dataset.prefetch(tf.data.AUTOTUNE)
        dataset = dataset if config.input_context is None else without_auto_sharding(dataset)
        dataset = dataset.with_options(config.options)
        if self.batch_size == -1:
            return dataset.get_single_element()
        if tf.executing_eagerly() or tf.inside_function():
            return dataset
        # Zipping one dataset changes only its class, to the one that makes a Session's iterators.
        return tf.compat.v1.data.Dataset.zip(dataset)


def _decoded_bytes(source: Source, info: DatasetInfo) -> int:
    """Estimate what a cache would hold. An image of a known shape counts with its pixels."""
    infos = flatten(info.features.get_tensor_info()).values()
    fixed = sum(
        math.prod(each.shape) for each in infos if None not in each.shape and each.kind == "dense"
    )
    return max(sum(each.num_bytes for each in source.fragments), fixed * source.num_rows)


def _held(source: Source) -> Source:
    table = pa.Table.from_batches(list(source.scan()), source.schema)
    return dataclasses.replace(source, format=MemoryFormat(table))


def _with_shapes_apart(source: Source) -> Source:
    """Read a tensor whose shape varies as its flat values and its shape, which can be batched."""
    layouts = []
    for layout in source.layouts.values():
        if layout.shape_column is None:
            layouts.append(layout)
            continue
        flat = RaggedSpec([None, None], layout.spec.dtype)
        shape = DenseSpec([None, len(layout.spec.shape) - 1], "int64")
        layouts.append(Layout(layout.path, "ragged", flat, layout.values))
        layouts.append(Layout((_SHAPES, layout.name), "dense", shape, (layout.shape_column,)))
    return dataclasses.replace(source, layouts=by_name(layouts))


def _never_hollow(batch: Tensor) -> Tensor:
    """`unbatch` crashes the process on dense rows with no elements. `_reshaped` restores them."""
    if isinstance(batch, tf.Tensor) and 0 in batch.shape.as_list()[1:]:
        return tf.zeros(tf.shape(batch)[:1], batch.dtype)
    return batch


def _reshaped(example: Batch, stored: TensorInfos) -> Batch:
    tensors, shapes, leaves = flatten(example), example.get(_SHAPES, {}), []
    for path, info in flatten(stored).items():
        tensor = tensors[path]
        if name_of(path) in shapes:
            tensor = tf.ensure_shape(tf.reshape(tensor, shapes[name_of(path)]), info.shape)
        elif info.shape and tensor.shape.rank == 0:
            tensor = tf.zeros(info.shape, tensor.dtype)
        leaves.append((path, tensor))
    return nest(leaves)


def _supervised_keys(info: DatasetInfo, element_spec: Specs) -> object:
    if not info.supervised_keys:
        raise ArgumentError(
            f"as_supervised=True, but {info.name} does not support a supervised structure. Give "
            "its DatasetInfo supervised_keys."
        )
    for key in tf.nest.flatten(info.supervised_keys):
        _looked_up(element_spec, key)
    return info.supervised_keys


def _looked_up(example: Any, key: str | None) -> object:
    if key is None:
        return None
    for step in [key] if key in example else key.split("/"):
        if not isinstance(example, dict) or step not in example:
            valid = example if isinstance(example, dict) else []
            raise unknown_name("feature in supervised_keys", key, valid)
        example = example[step]
    return example
