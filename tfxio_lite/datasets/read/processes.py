"""The rows of one of JAX's processes."""

from tfxio_lite.errors import ArgumentError, import_optional, whole_number
from tfxio_lite.prepared.split_expressions import Selection, even_splits


def split_for_jax_process(
    split: str | Selection,
    *,
    process_index: int | None = None,
    process_count: int | None = None,
    drop_remainder: bool = False,
) -> Selection:
    """Return this process's even share of a split, for `split=`.

    Args:
        split: a split expression.
        process_index: by default, `jax.process_index()`.
        process_count: by default, `jax.process_count()`.
        drop_remainder: leave out the last few rows, so that all shares have one length.

    Returns:
        One of `even_splits(split, process_count)`.

    Raises:
        ArgumentError: the index is not below the count.

    >>> second_half = split_for_jax_process("train", process_index=1, process_count=2)
    """
    if process_index is None:
        process_index = import_optional("jax", "jax").process_index()
    if process_count is None:
        process_count = import_optional("jax", "jax").process_count()
    shares = even_splits(split, process_count, drop_remainder=drop_remainder)
    if whole_number("process_index", process_index, 0) >= process_count:
        raise ArgumentError(f"process_index is {process_index}, but there are {process_count}.")
    return shares[process_index]
