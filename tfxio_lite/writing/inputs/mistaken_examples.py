"""Notice examples that are given as batches, where each token of a list would become a row."""

import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from tfxio_lite.errors import ArgumentError, Error
from tfxio_lite.tensors.nesting import flatten

# Batches have one size, or a few. The lists of examples have many.
_SIZES_OF_EXAMPLES = 3
_REMEDY = (
    "Give examples to write_examples. If these are batches, say so with type_specs, or give them "
    "as Tables."
)


def check_for_examples(first: Sequence[Mapping[str, Any]], is_dataset: bool) -> None:
    """Raise if the first dicts of a write are surely examples, and warn if they may be.

    Args:
        first: copies of the dicts.
        is_dataset: whether a Hugging Face dataset yielded them.
    """
    try:
        items = [list(flatten(item).values()) for item in first]
    except Error:  # The converter says what is wrong, and with which tensor.
        return
    # The last batch may be short.
    sizes = {_rows(value) for values in items[:-1] for value in values}
    if is_dataset:
        problem = "A Hugging Face dataset yields examples, and each item of a list becomes a row"
        if len(sizes) > 1 or any(_rows(value) is None for value in items[0]):
            raise ArgumentError(f"{problem} if they are taken for batches. {_REMEDY}")
        warnings.warn(f"{problem} here, as if they were batches. {_REMEDY}", stacklevel=4)
    elif len(sizes) >= _SIZES_OF_EXAMPLES and all(all(map(_is_flat_list, each)) for each in items):
        warnings.warn(
            "These dicts hold flat lists of many lengths, as examples do, and each item of a list "
            f"becomes a row. {_REMEDY}",
            stacklevel=4,
        )


def _rows(value: Any) -> int | None:
    if isinstance(value, (list, tuple)) and not hasattr(value, "shape"):
        return len(value)
    return next(iter(getattr(value, "shape", ())), None)


def _is_flat_list(value: Any) -> bool:
    scalars = (numbers.Number, str, bytes)
    return type(value) is list and all(issubclass(kind, scalars) for kind in set(map(type, value)))
