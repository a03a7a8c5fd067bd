"""The column for a named index that pandas describes in a file's metadata, and does not store."""

import warnings

from tfxio_lite.arrow.pandas_index import RangeIndex
from tfxio_lite.formats.columnar_files import Outline

_REMEDY = "write the data again with index=True, or with pyarrow's preserve_index=True"


def with_index_columns(outlines: list[Outline], origin: str) -> list[Outline]:
    """Add each file's index to its schema, unless that would leave some rows without theirs."""
    names = sorted({each.range_index.name for each in outlines if each.range_index})
    left_out = [name for name in names if not _is_kept(name, outlines)]
    for name in left_out:
        warnings.warn(
            f"{origin}: the pandas index {name!r} is left out. It is only in metadata, which does "
            f"not describe the rows of every file. To keep it, {_REMEDY}.",
            stacklevel=2,
        )

    def settled(outline: Outline) -> Outline:
        if (index := outline.range_index) is None or index.name in left_out:
            return outline._replace(range_index=None)
        return outline._replace(schema=index.added_to(outline.schema))

    return [settled(each) for each in outlines] if names else outlines


def warn_of_trusted_index(index: RangeIndex, origin: str) -> None:
    """A file cannot tell whether its table was reordered after the range was noted."""
    warnings.warn(
        f"{origin}: the column {index.name!r} is made from the range that pandas noted for its "
        "index. That is wrong if the rows were sorted or shuffled in Arrow afterwards. Leave it "
        f"out of columns=, or {_REMEDY}.",
        stacklevel=2,
    )


def _is_kept(name: str, outlines: list[Outline]) -> bool:
    """Where some file stores the column, it is null in the files that lack it, as any other is."""
    if any(name in each.schema.names for each in outlines):
        outlines = [each for each in outlines if each.range_index and each.range_index.name == name]
    return all(_has_column(each, name) for each in outlines)


def _has_column(outline: Outline, name: str) -> bool:
    if (index := outline.range_index) is not None and index.name == name:
        return len(index.values) == sum(group.rows for group in outline.row_groups)
    return name in outline.schema.names
