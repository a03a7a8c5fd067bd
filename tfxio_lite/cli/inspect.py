"""`tfxio-lite inspect`: a dataset's size, splits and tensors."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.inputs.opening import find_splits, open_input
from tfxio_lite.cli.inputs.options import PATH_HELP, add_input_options
from tfxio_lite.cli.output import add_json_option, add_progress_option, print_json
from tfxio_lite.sources.display.tables import format_bytes, printable, text_table
from tfxio_lite.typing import Json

if TYPE_CHECKING:
    from tfxio_lite.sources.source import Source

_SIZE_HEADER = ("rows", "files", "size")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: tfxio-lite inspect data/train"
    parser.add_argument("path", metavar="PATH", help=PATH_HELP)
    add_json_option(parser, "one JSON object, which also lists the stored columns")
    add_progress_option(parser)
    add_input_options(parser)


@in_terms_of_flags()
def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.sources.display.preview import TENSOR_HEADER, tensor_table
    from tfxio_lite.storage.filesystems import without_secrets

    source, splits, configs = _opened(arguments)
    size = _size_of(list(splits.values()) or [source])
    tensors = tensor_table(source.layouts)
    facts: dict[str, Json] = {
        "path": without_secrets(arguments.path) if splits else source.format.description,
        "format": source.format.logical_name,
    }
    split_sizes = {name: _size_of([each]) for name, each in splits.items()}
    if arguments.json:
        keys = ("name", *TENSOR_HEADER[1:])
        listed = [dict(zip(keys, tensor, strict=True)) for tensor in tensors]
        columns = {field.name: str(field.type) for field in source.schema}
        parts: dict[str, Json] = {"splits": split_sizes, "configs": list(configs)} if splits else {}
        print_json({**facts, **size, **parts, "tensors": listed, "columns": columns})
        return 0
    facts |= dict(zip(_SIZE_HEADER, _shown(size), strict=True))
    facts |= {"configs": ", ".join(configs)} if configs else {}
    for name, value in facts.items():
        print(f"{name:8}{printable(str(value))}")
    if splits:
        rows = [(name, *_shown(each)) for name, each in split_sizes.items()]
        print(f"\n{text_table(['split', *_SIZE_HEADER], rows)}")
    print(f"\n{text_table(TENSOR_HEADER, tensors)}")
    used = {column for layout in source.layouts.values() for column in layout.columns}
    if unused := [(field.name, field.type) for field in source.schema if field.name not in used]:
        print(f"\n{text_table(['column with no tensor', 'type'], unused)}")
    return 0


class _Opened(NamedTuple):
    """The source whose tensors are shown. Where there are splits, it is the first of them."""

    shown: "Source"
    splits: "dict[str, Source]"
    configs: Sequence[str]


def _opened(arguments: argparse.Namespace) -> _Opened:
    from tfxio_lite.prepared.plain import PlainFolder
    from tfxio_lite.sources.source import source_of

    def open_split(name: str | None) -> "Source":
        chosen = argparse.Namespace(**vars(arguments) | {"split": name})
        return source_of(open_input(arguments.path, chosen))

    prepared = find_splits(arguments.path, arguments) if arguments.split is None else None
    is_partly_split = isinstance(prepared, PlainFolder) and not prepared.is_all_in_splits
    if prepared is None or is_partly_split or not prepared.splits:
        return _Opened(open_split(arguments.split), {}, ())
    first, *others = prepared.splits
    splits = {first: open_split(first)}
    open_other = prepared.open_split if arguments.where is None else open_split
    splits |= {name: open_other(name) for name in others}
    return _Opened(splits[first], splits, prepared.configs)


def _size_of(sources: "Sequence[Source]") -> dict[str, int | None]:
    sizes = [source.format.stored_bytes for source in sources]
    return {
        "rows": sum(source.num_rows for source in sources),
        "files": _count_files(sources),
        "bytes": None if None in sizes else sum(filter(None, sizes)),
    }


def _count_files(sources: "Sequence[Source]") -> int:
    if all(source.format.physical_name == "file_per_row" for source in sources):
        return sum(source.num_rows for source in sources)
    return len({each.path for source in sources for each in source.format.fragments})


def _shown(size: dict[str, int | None]) -> tuple[str, str, str]:
    stored = "-" if size["bytes"] is None else format_bytes(size["bytes"])
    return f"{size['rows']:,}", str(size["files"]), stored
