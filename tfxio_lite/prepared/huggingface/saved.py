"""The folder that `save_to_disk` writes, for a `Dataset` or a `DatasetDict`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self, TypeVar

import msgspec

from tfxio_lite.errors import DataError, NotFoundError, UnsupportedError
from tfxio_lite.formats.arrow_ipc import ArrowIpcFormat
from tfxio_lite.formats.memory import MemoryFormat
from tfxio_lite.prepared.contract import Folder, Prepared, Request
from tfxio_lite.prepared.huggingface.typed import empty_table, typed_source
from tfxio_lite.prepared.split_expressions import SPLIT_NAME
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.discovery import DataFile

_STATE, _INFO, _SPLITS = "state.json", "dataset_info.json", "dataset_dict.json"
_Document = TypeVar("_Document")


class _File(msgspec.Struct):
    filename: str


class _State(msgspec.Struct, rename=lambda name: f"_{name}"):
    data_files: list[_File]
    split: str | None = None
    indices_data_files: list[_File] | None = None


class _Splits(msgspec.Struct):
    splits: list[str]


class SavedDataset(Prepared):
    """Its state lists the data. Any other Arrow file there is a cache of `map` or `filter`."""

    kind = "a saved Hugging Face dataset"

    def __init__(self, folders: Mapping[str, Folder]) -> None:
        self._folders = folders

    @classmethod
    def recognise(cls, folder: Folder, request: Request) -> Self | None:
        if _SPLITS in folder.files:
            names = _read(folder, _SPLITS, _Splits).splits
            for name in names:
                _require(folder, name, folder.folders, _SPLITS)
            return cls({name: folder / name for name in names})
        has_arrow = any(name.endswith(".arrow") for name in folder.files)
        if _STATE in folder.files and (_INFO in folder.files or has_arrow):
            return cls({split_name(_read(folder, _STATE, _State).split): folder})
        return None

    @property
    def splits(self) -> Sequence[str]:
        return list(self._folders)

    def open_split(self, name: str) -> Source:
        folder = self._folders[name]
        state = _read(folder, _STATE, _State)
        if state.indices_data_files:
            raise UnsupportedError(
                f"{folder} keeps its choice of rows in a file of indices, as the earliest releases "
                "did. Load it with load_from_disk, and pass that Dataset or save it again."
            )
        names = [file.filename for file in state.data_files]
        for each in names:
            _require(folder, each, folder.files, _STATE)
        noted = folder.read_json(_INFO).get("features") if _INFO in folder.files else None
        features = noted if isinstance(noted, dict) else {}
        if not names:  # A dataset without rows is saved without files.
            return typed_source(MemoryFormat(empty_table(features)), features)
        files = [DataFile(folder.location / each, folder.files[each]) for each in names]
        return typed_source(ArrowIpcFormat.listed(files, str(folder)), features)


def split_name(noted: object) -> str:
    """A dataset notes the expression that it was loaded with, which need not be a name."""
    is_name = noted is not None and SPLIT_NAME.fullmatch(str(noted)) and str(noted) != "all"
    return str(noted) if is_name else "train"


def _require(folder: Folder, name: str, present: Collection[str], listed_in: str) -> None:
    if name not in present:
        raise NotFoundError(f"{folder} lacks {name!r}, which its {listed_in} lists. Restore it.")


def _read(folder: Folder, name: str, model: type[_Document]) -> _Document:
    try:
        return msgspec.convert(folder.read_json(name), model)
    except msgspec.ValidationError as error:
        raise DataError(
            f"it is not as save_to_disk writes it: {error}. Restore it, or pass format= to read "
            "the files beside it.",
            origin=str(folder.location / name),
        ) from None
