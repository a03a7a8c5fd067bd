"""Notice examples that are given as batches, where each token of a list would become a row."""

import warnings
from collections.abc import Mapping, Sequence

from tfxio_lite.errors import ArgumentError, Error
from tfxio_lite.tensors.nesting import flatten

_REMEDY = (
    "Give examples to write_examples. If these are batches, say so with type_specs, or give them "
    "as Tables."
)


def check_for_examples(first: Sequence[Mapping[str, object]]) -> None:
    """Raise if a Hugging Face dataset's first dicts are surely examples, and otherwise warn."""
    try:
        items = [list(flatten(item).values()) for item in first]
    except Error:  # The converter says what is wrong, and with which tensor.
        return
    # The last batch may be short.
    sizes = {_rows(value) for values in items[:-1] for value in values}
    problem = "A Hugging Face dataset yields examples, and each item of a list becomes a row"
    if len(sizes) > 1 or any(_rows(value) is None for value in items[0]):
        raise ArgumentError(f"{problem} if they are taken for batches. {_REMEDY}")
    warnings.warn(f"{problem} here, as if they were batches. {_REMEDY}", stacklevel=4)


def _rows(value: object) -> int | None:
    if isinstance(value, (list, tuple)) and not hasattr(value, "shape"):
        return len(value)
    return next(iter(getattr(value, "shape", ())), None)
