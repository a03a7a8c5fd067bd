"""Which of a folder's files are images or audio, among all that lies beside them."""

import dataclasses
import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator

import pyarrow.fs as pafs

from tfxio_lite.formats.detection import format_by_name
from tfxio_lite.prepared.contract import Folder
from tfxio_lite.storage.filesystems import listing

# Some of these cannot be decoded. They are rows all the same, so that none is lost without a word.
_EXTENSIONS = {
    "image": "jpg jpeg jpe jfif png apng webp gif bmp tif tiff ppm pgm pbm pnm jp2 avif heic heif",
    "audio": "wav wave flac ogg oga opus mp3 aif aiff aifc au caf w64 sph m4a aac wma",
}
_MEDIUM_OF = {f".{end}": medium for medium, ends in _EXTENSIONS.items() for end in ends.split()}
METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
# Notes, scripts, archives, album art, and what editors, labelling tools and file browsers leave.
_SIDECAR = re.compile(
    r".*\.(txt|md|rst|pdf|html?|xml|json|ya?ml|toml|ini|db|log|py|sh|ipynb|zip|tar|t?gz|md5|sha256"
    r"|xmp|aae|dvc|cache|lab|textgrid|cue|m3u|asd|bak|url|identifier)"
    r"|(readme|licen[cs]e|copying|notice|citation).*|icon\r|.*~",
    re.IGNORECASE | re.DOTALL,
)
_ALBUM_ART = re.compile(r"(.*/)?(cover|folder|albumart[^/]*)\.\w+", re.IGNORECASE)
_SYSTEM_FOLDERS = ("@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
# Each is a request on an object store, and every plain folder is looked at.
_MOST_PROBED_FOLDERS = 16


@dataclasses.dataclass
class Listing:
    """A folder's files at any depth, by their paths below it, sorted.

    Attributes:
        files: for "image" and for "audio", the size of each such file.
        metadata: the files with one of `METADATA_NAMES`.
        others: the size of each file that is none of those, and no sidecar either.
    """

    files: dict[str, dict[str, int]]
    metadata: list[str]
    others: dict[str, int]

    @property
    def medium(self) -> str:
        """What most of the files are. Album art does not make a folder one of images."""
        pictures = sum(not _ALBUM_ART.fullmatch(path) for path in self.files["image"])
        return "audio" if len(self.files["audio"]) >= max(pictures, 1) else "image"

    @property
    def unexpected(self) -> list[str]:
        """The files that are not of `medium`, and that someone may have meant to be read."""
        other = self.files["audio" if self.medium == "image" else "image"]
        return [*self.others, *(path for path in other if not _ALBUM_ART.fullmatch(path))]


def list_media(folder: Folder, only: Iterable[str] | None = None) -> Listing:
    """List a folder, or `only` some of its files and subfolders. Hidden ones are left out."""
    if only is None:
        found = list(_walk(folder, ""))
    else:
        names = set(only)
        found = [(name, size) for name, size in folder.files.items() if name in names]
        for name in names.intersection(folder.folders):
            found += _walk(folder / name, f"{name}/")
    result = Listing({medium: {} for medium in _EXTENSIONS}, [], {})
    for path, size in sorted(found):
        name = posixpath.basename(path)
        if medium := medium_of(name):
            result.files[medium][path] = size
        elif name in METADATA_NAMES:
            result.metadata.append(path)
        elif not (_SIDECAR.fullmatch(name) or name.startswith("_")) or is_table(folder, name):
            result.others[path] = size
    return result


def medium_of(name: str) -> str | None:
    return _MEDIUM_OF.get(name[name.rfind(".") :].lower())


def is_table(folder: Folder, name: str) -> bool:
    """Return whether a name is that of rows. Beside media, a `.json` file is an annotation."""
    return format_by_name(folder.location / name) is not None and not name.endswith(".json")


def may_hold_media(folder: Folder) -> bool:
    """Look down the first few folders, and stop at the first that holds only tables."""
    for each in itertools.islice(_folders_in(folder), _MOST_PROBED_FOLDERS):
        names = [name for name in each.files if not name.startswith(".")]
        if any(map(medium_of, names)):
            return True
        is_last = not any(subfolders(each))
        if is_last and any(is_table(each, name) and name not in METADATA_NAMES for name in names):
            return False
    return False


def _folders_in(folder: Folder) -> Iterator[Folder]:
    yield folder
    for name in subfolders(folder):
        if "=" not in name:  # Partitions hold tables.
            yield from _folders_in(folder / name)


def subfolders(folder: Folder) -> Iterator[str]:
    for info in folder.tree.entries(folder.location):
        if info.type == pafs.FileType.Directory and not _is_hidden(info):
            yield info.base_name


def _walk(folder: Folder, prefix: str) -> Iterator[tuple[str, int]]:
    folder.tree.expect_all_below(folder.location)
    for info in listing.visible_entries(folder.tree, folder.location, _is_hidden):
        if info.is_file:
            yield prefix + info.base_name, info.size
        else:
            yield from _walk(folder / info.base_name, f"{prefix}{info.base_name}/")


def _is_hidden(info: pafs.FileInfo) -> bool:
    """One underscore hides nothing here: cameras write `_DSC0001.JPG`, and classes start so too."""
    name = info.base_name
    if info.is_file:
        return name.startswith(".")
    return name.startswith((".", "__")) or name in _SYSTEM_FOLDERS
