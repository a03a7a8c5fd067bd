"""The finer settings of reading."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from tfxio_lite.datasets.info.splits import FileInstruction
from tfxio_lite.prepared.split_expressions import Selection

if TYPE_CHECKING:
    import tensorflow as tf

# A split's name, an expression such as "train[:10%]", or a `ReadInstruction`.
SplitLike: TypeAlias = str | Selection
# One of those, or lists and dicts of them.
SplitsLike: TypeAlias = SplitLike | Sequence["SplitsLike"] | Mapping[str, "SplitsLike"]


class _OptionsOnDemand:
    """A script may change `config.options` in place, but a config alone needs no TensorFlow."""

    def __get__(self, config: object, owner: type) -> "tf.data.Options | None":
        if config is not None and vars(config)["options"] is None:
            import tensorflow as tf

            vars(config)["options"] = tf.data.Options()
        return None if config is None else vars(config)["options"]

    def __set__(self, config: object, options: "tf.data.Options | None") -> None:
        vars(config)["options"] = options


@dataclasses.dataclass(eq=False)
class ReadConfig:
    """How a split becomes a `tf.data.Dataset`.

    Attributes:
        options: `tf.data.Options` to set on the dataset.
        try_autocache: cache a small dataset, unless its shards are reshuffled in each epoch.
        repeat_filenames: repeat without end.
        add_tfds_id: add `tfds_id`, which names each example's shard and its row there.
        shuffle_seed: fixes the order that `shuffle_files` gives.
        shuffle_reshuffle_each_iteration: whether `shuffle_files` gives each epoch a new order.
        interleave_cycle_length: has no effect, since shards are never interleaved.
        interleave_block_length: has no effect, since shards are never interleaved.
        input_context: a `tf.distribute.InputContext`. Each pipeline gets an even share of rows.
        experimental_interleave_sort_fn: reorders the `FileInstruction`s, which are read in turn.
        skip_prefetch: leave out the dataset's last step, which prefetches.
        num_parallel_calls_for_decode: how many examples are decoded at once. None tunes itself.
        num_parallel_calls_for_interleave_files: has no effect, since shards are never interleaved.
        enable_ordering_guard: refuse to shuffle a dataset built with `disable_shuffling`.
        assert_cardinality: tunes TFDS's reader of records, and has no effect.
        override_buffer_size: tunes TFDS's reader of records, and has no effect.
        file_format: tunes TFDS's reader of records, and has no effect.
    """

    options: Any = _OptionsOnDemand()
    try_autocache: bool = True
    repeat_filenames: bool = False
    add_tfds_id: bool = False
    shuffle_seed: int | None = None
    shuffle_reshuffle_each_iteration: bool | None = None
    interleave_cycle_length: int | str | None = None
    interleave_block_length: int | None = 16
    input_context: "tf.distribute.InputContext | None" = None
    experimental_interleave_sort_fn: (
        Callable[[Sequence[FileInstruction]], Sequence[FileInstruction]] | None
    ) = None
    skip_prefetch: bool = False
    num_parallel_calls_for_decode: int | None = None
    num_parallel_calls_for_interleave_files: int | None = None
    enable_ordering_guard: bool = True
    assert_cardinality: bool = True
    override_buffer_size: int | None = None
    file_format: object = None

    def replace(self, **changes: Any) -> "ReadConfig":
        """Return a copy with some settings changed.

        Args:
            **changes: new values, by the settings' names.
        """
        return dataclasses.replace(self, **changes)
