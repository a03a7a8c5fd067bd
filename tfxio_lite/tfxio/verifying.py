"""`verify`: check stored data against its checksums, whichever format has them."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any, Optional, Union

from tfxio_lite.errors import ArgumentError, CorruptionError
from tfxio_lite.formats.tfrecord.framing import all_frames, is_tfrecord, record_stream
from tfxio_lite.prepared.built import Built
from tfxio_lite.prepared.contract import Prepared
from tfxio_lite.prepared.plain import PlainFolder
from tfxio_lite.prepared.split_expressions import parse
from tfxio_lite.storage.discovery import DataFile, Found, NoFilesError, find_files, summary_of
from tfxio_lite.storage.documents.manifest import MANIFEST_NAME, Summary
from tfxio_lite.storage.filesystems import Location, resolve, resolve_all
from tfxio_lite.storage.filesystems.listing import Tree, matches
from tfxio_lite.storage.verify import check_each, verify_dataset
from tfxio_lite.tfxio.opening import prepared_at

_SHARD_SUFFIXES = (".parquet", ".arrow")


# Beam fails on protocols in the hints of a function that a user maps over paths.
# Older Beam cannot map a function that has an option annotated with `|`.
def verify(
    path: Any,
    filesystem: Any = None,
    *,
    version: Union[int, str, None] = None,  # noqa: UP007
    split: Optional[str] = None,  # noqa: UP045
    config: Optional[str] = None,  # noqa: UP045
) -> Summary:
    """Read every byte, and raise an error that names each damaged or missing file.

    A gap among numbered shards is an error, and so are the shards of two exports.

    Args:
        path: a dataset's folder, one of its shards, a TFRecord file or a folder of them; or a glob
            or list of these.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
        version: check the shards of this version of one dataset.
        split: which splits of a prepared dataset, ours or TFDS's. By default all are checked.
        config: which config of a prepared dataset, where it has several.

    Returns:
        The `rows`, `shards` and `bytes` that were checked.

    Raises:
        CorruptionError: a file is damaged or missing.
        NotFoundError: there is no data at that path.
        ArgumentError: the data has no such thing as a split, a config or a version.

    >>> import tempfile, tfxio_lite as tl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tl.write_examples(folder, [{"x": 1}]) == verify(folder)
    True
    """
    # Unless a split is asked for, a folder of another kind is checked as the files that it holds.
    kind = Built if split is None else None
    prepared = prepared_at(path, kind, filesystem=filesystem, config=config, version=version)
    if prepared is not None and not (isinstance(prepared, PlainFolder) and split == "all"):
        return _verify_splits(prepared, split or "all")
    if config is not None or (split is not None and prepared is None):
        raise ArgumentError("This input has no splits or configs. Leave out split= and config=.")
    if isinstance(version, str):
        raise ArgumentError(f"This dataset's version is a number, not {version!r:.60}.")
    if version is not None:
        return verify_dataset(resolve(path, filesystem), version)
    places = [place for pattern in resolve_all(path, filesystem) for place in _places(pattern)]
    loose = [_loose_files(place) for place in places]
    files = [file for each in loose for file in each.files]
    if all(each.files for each in loose) and any(map(_holds_records, files)):
        _require_whole([fault for each in loose for fault in each.faults])
        return check_each(_verify_records, files, f"{len(files)} TFRecord files")
    locations = [place if isinstance(place, Location) else place.location for place in places]
    if len(locations) == 1:
        return verify_dataset(locations[0])
    return check_each(verify, locations, f"{len(locations)} paths")


def _verify_splits(prepared: Prepared, split: str) -> Summary:
    def check(name: str) -> Summary:
        if isinstance(prepared, PlainFolder):
            _require_whole(prepared.gaps_in(name))
            return verify(list(prepared.paths_of(name)))
        if (summary := prepared.verify_split(name)) is None:
            raise CorruptionError(f"The files of {name!r} have no checksums to check.")
        return summary

    if (names := parse(split)._whole_splits(prepared.splits)) is None:
        raise ArgumentError(
            f"Whole splits are checked, and {split!r:.60} does not name any. Choose among: "
            f"{', '.join(prepared.splits)}."
        )
    return check_each(check, list(dict.fromkeys(names)), f"the splits of {prepared.kind}")


def _places(pattern: Location) -> Sequence[Location | DataFile]:
    """Return the folders that a path or glob names or, if it names any file, all its files."""
    found = matches(Tree(), pattern).found
    if not any(match.info.is_file for match in found):
        return [pattern.at(match.info.path) for match in found]
    files, faults, doubts = find_files(pattern)
    _require_whole(faults)
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
    return files


def _loose_files(place: Location | DataFile) -> Found:
    """Return none for a dataset's folder, where only the manifest can tell what is missing."""
    if isinstance(place, DataFile):
        return Found([place], [], [])
    if not (place / MANIFEST_NAME).exists():
        with contextlib.suppress(NoFilesError):
            return find_files(place, as_records=True)
    return Found([], [], [])


def _require_whole(faults: Sequence[str]) -> None:
    if faults:
        raise CorruptionError(summary_of(faults))


def _holds_records(file: DataFile) -> bool:
    """A damaged file may be known only by its name, or by the sound files beside it."""
    name = file.location.name.lower()
    if name.endswith(_SHARD_SUFFIXES):
        return False
    return "tfrec" in name or name.endswith((".gz", ".zst", ".bz2")) or is_tfrecord(file.location)


def _verify_records(file: DataFile) -> Summary:
    stream = record_stream(file.location, file.size)
    rows = sum(len(frames.joined()) for frames in all_frames(stream))
    return Summary(rows, 1, file.size)
