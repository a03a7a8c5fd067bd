"""A `DatasetInfo` in a notebook."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from tensorflow_metadata.proto.v0.statistics_pb2 import FeatureNameStatistics

from tfxio_lite.datasets.features.connector import FeatureConnector, shown_dtype
from tfxio_lite.datasets.features.containers import FeaturesDict, Wrapper
from tfxio_lite.datasets.features.labels import ClassLabel
from tfxio_lite.datasets.info.dataset_info import DatasetInfo
from tfxio_lite.datasets.info.finding import find_readable
from tfxio_lite.datasets.read.config import ReadConfig
from tfxio_lite.datasets.read.selecting import select
from tfxio_lite.errors import Error
from tfxio_lite.sources.display.preview import describe_failure, source_html
from tfxio_lite.sources.display.tables import (
    escape,
    format_bytes,
    format_count,
    format_number,
    html_panel,
    html_table,
    shortened,
)
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.tensors.nesting import flatten, name_of

_CELL_WIDTH = 60


def info_html(info: DatasetInfo) -> str:
    facts = ["not built yet"]
    sections = {"Description": _paragraphs(info.description)} if info.description else {}
    if info.features is not None:
        header = ["feature", "kind", "shape", "dtype", "notes"]
        sections["Features"] = html_table(header, _feature_rows(info.features, (), ()))
    if info.splits:
        examples = format_count(info.splits.total_num_examples, "example")
        facts = [examples, format_bytes(info.dataset_size)]
        sections["Splits"] = splits_table(info, html_table)
        name, first = next(iter(info.splits.items()))
        if first.statistics.features:
            header = ["feature", "missing", "min", "mean", "max", "most frequent"]
            rows = map(_statistics_row, first.statistics.features)
            sections[f"Statistics of {name}"] = html_table(header, rows)
        if info._prepared_in is not None:
            sections["Stored rows"] = _stored_rows(info._prepared_in, name)
    for caption in ("homepage", "license", "citation"):
        if text := getattr(info, caption):
            sections[caption.capitalize()] = _paragraphs(text)
    return html_panel(info.full_name, [*facts, info.data_dir], sections)


def splits_table(
    info: DatasetInfo, table: Callable[[list[str], Iterable[Sequence[object]]], str]
) -> str:
    rows = (
        [name, f"{split.num_examples:,}", split.num_shards, format_bytes(split.num_bytes)]
        for name, split in info.splits.items()
    )
    return table(["split", "examples", "shards", "size"], rows)


def _stored_rows(folder: Location, split: str) -> str:
    try:
        if (stored := find_readable(folder)) is None:
            return _paragraphs("The prepared data has been removed.")
        return source_html(split, select(folder, stored, split, ReadConfig()).source)
    except Error as error:  # A display that raises would hide the rest.
        return _paragraphs(describe_failure(error))


def _paragraphs(text: str) -> str:
    return "<p>" + "<br>".join(map(escape, text.split("\n"))) + "</p>"


def _feature_rows(
    feature: FeatureConnector, path: tuple[str, ...], outer: tuple[Wrapper, ...]
) -> Iterator[Sequence[object]]:
    if isinstance(feature, FeaturesDict):
        for name, item in feature.items():
            yield from _feature_rows(item, (*path, name), outer)
    elif isinstance(feature, Wrapper):
        yield from _feature_rows(feature.feature, path, (*outer, feature))
    else:
        kind = " of ".join(type(each).__name__ for each in (*outer, feature))
        notes = [feature.doc.desc or ""]
        if isinstance(feature, ClassLabel):
            notes.append(f"{feature.num_classes} classes: {', '.join(feature.names[:20])}")
        lengths = tuple(getattr(each, "_length", None) for each in outer)
        for below, tensor in flatten({name_of(path): feature.get_tensor_info()}).items():
            shape, note = lengths + tensor.shape, shortened(" ".join(notes).strip(), 200)
            yield name_of(below), kind, shape, shown_dtype(tensor.np_dtype), note


def _statistics_row(feature: FeatureNameStatistics) -> list[str]:
    kind = feature.WhichOneof("stats")
    stats = getattr(feature, kind)
    numbers = ["-"] * 3
    if kind == "num_stats":
        numbers = [format_number(number) for number in (stats.min, stats.mean, stats.max)]
    top = ", ".join(each.value for each in getattr(stats, "top_values", [])[:3])
    missing = f"{stats.common_stats.num_missing:,}"
    return [".".join(feature.path.step), missing, *numbers, shortened(top, _CELL_WIDTH)]
