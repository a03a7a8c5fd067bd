"""The files of one format, among the descriptions, pictures and other formats beside them."""

import functools
import posixpath
import re

from tfxio_lite.formats.detection import format_by_name, is_in_format
from tfxio_lite.storage.discovery import DataFile, Picker
from tfxio_lite.storage.filesystems import Location

_BINARY_FORMATS = ("parquet", "arrow", "tfrecord")
_DESCRIPTION = re.compile(
    r"(readme|licen[cs]e)(\.(txt|md|rst))?"
    r"|(dataset_infos?|dataset_dict|dataset-metadata|datapackage)\.json"
)
# Among other files that end in .json, these may be rows too.
_USUAL_DESCRIPTION = re.compile(r"(meta(data)?|schema|config|info|manifest|state|features)\.json")
_NO_ROWS = re.compile(
    r".*\.(md|rst|cff|pdf|html|xml|ya?ml|toml|ini|cfg|pbtxt|py|sh|ipynb|png|jpe?g|gif|svg"
    r"|crc|md5|sha\d*|idx|index)"
)
_CACHE = re.compile(r"cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow")
# Tables of text are often given these names.
_PLAIN_TEXT = re.compile(r".*\.(txt|text|log)")


def files_in(format: str) -> Picker:
    """Return what leaves out all that a folder or glob holds besides the format's files.

    Only a name that says so makes a file a sidecar, so a damaged shard is still an error.
    """
    return functools.partial(_without_sidecars, format)


def _without_sidecars(format: str, files: list[DataFile]) -> list[DataFile]:
    loose = [file for file in files if file.manifest is None]
    others = [file for file in loose if _is_named_otherwise(file.location, format)]
    own = [_name(f.location) for f in loose if format_by_name(f.location) == format]
    if format in _BINARY_FORMATS:
        others = _not_in_format(others, format)
    elif not own:  # The names do not tell which files are meant.
        others = [file for file in others if _DESCRIPTION.fullmatch(_name(file.location))]
    elif not all(name.endswith(".json") for name in own):
        others += [file for file in loose if _USUAL_DESCRIPTION.fullmatch(_name(file.location))]
    sidecars = {file.location.path for file in (*others, *_caches(loose))}
    return [file for file in files if file.location.path not in sidecars] or files


def _caches(files: list[DataFile]) -> list[DataFile]:
    """Return what Hugging Face's `map` and `shuffle` left in the folders of saved datasets."""
    saved = {file.location.parent.path for file in files if file.location.name == "state.json"}
    named = (file for file in files if saved and _CACHE.fullmatch(file.location.name))
    return [file for file in named if file.location.parent.path in saved]


def _not_in_format(files: list[DataFile], format: str) -> list[DataFile]:
    """A binary format shows in a file's first bytes. One file stands for all of its extension."""
    groups: dict[str, list[DataFile]] = {}
    for file in files:
        groups.setdefault(posixpath.splitext(file.location.name)[1], []).append(file)
    foreign = (group for group in groups.values() if not is_in_format(group[0], format))
    return [file for group in foreign for file in group]


def _name(location: Location) -> str:
    return location.name.lower()


def _is_named_otherwise(location: Location, format: str) -> bool:
    name = _name(location)
    if _DESCRIPTION.fullmatch(name) or _NO_ROWS.fullmatch(name):
        return True
    if _PLAIN_TEXT.fullmatch(name):
        return format in _BINARY_FORMATS
    return format_by_name(location) not in (None, format)
