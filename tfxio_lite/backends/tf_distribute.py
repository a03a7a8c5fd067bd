"""How a dataset learns from tf.distribute which worker's share it is to read.

tf.distribute splits a dataset between workers by rewriting it. Where it finds no files to deal out,
each worker keeps every n-th batch, which is right only if all of them read in the same order.
"""

import tensorflow as tf


def is_in_cluster() -> bool:
    """Return whether this process is one of several tasks, as a multi-worker strategy makes it."""
    if not (tf.executing_eagerly() or tf.inside_function()):
        return False  # Listing the devices would fix their settings before a Session can.
    names = (device.name for device in tf.config.list_logical_devices("CPU"))
    return any(tf.DeviceSpec.from_string(name).job not in (None, "localhost") for name in names)


def own_share() -> tf.data.Dataset:
    """Return one element: this worker's index and the number of workers, or 0 and 1 if not split.

    The numbers 0, 1, 2... pose as files. Worker i of n is dealt i, i + n..., so two tell both.
    """
    as_is = tf.autograph.experimental.do_not_convert

    def open_file(number: tf.Tensor) -> tf.data.Dataset:
        # A reader in this function is what makes them files. It has nothing to read.
        no_lines = tf.data.TextLineDataset(tf.constant([], tf.string))
        no_numbers = no_lines.map(as_is(lambda _: number))
        return no_numbers.concatenate(tf.data.Dataset.from_tensors(number))

    def share(dealt: tf.Tensor) -> tf.Tensor:
        return tf.stack([dealt[0], dealt[1] - dealt[0]])

    files = tf.data.Dataset.range(tf.int64.max).flat_map(as_is(open_file))
    return files.take(2).batch(2).map(as_is(share), synchronous=True)


def unbatch_share(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Like `unbatch`, past which tf.distribute does not look for `own_share`."""
    return dataset.flat_map(tf.data.Dataset.from_tensor_slices)


def without_auto_sharding(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Keep tf.distribute from splitting again what is already one worker's share."""
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return dataset.with_options(options)
