"""TFDS's `ImageFolder`: a builder over `root/split/label/image`, which reads the files in place."""

import functools
import hashlib
import os
import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.conversion.examples.encoder import ExampleEncoder
from tfxio_lite.datasets.build.encoding import schema_of
from tfxio_lite.datasets.builders import DatasetBuilder
from tfxio_lite.datasets.features import ClassLabel, Image, Text
from tfxio_lite.datasets.info.dataset_info import DatasetInfo
from tfxio_lite.datasets.info.splits import SplitDict, SplitInfo
from tfxio_lite.datasets.info.stored import StoredInfo, checked_split_name
from tfxio_lite.datasets.read.config import ReadConfig, SplitLike
from tfxio_lite.datasets.read.selecting import Selected, selection
from tfxio_lite.errors import NotFoundError
from tfxio_lite.prepared.contract import Folder
from tfxio_lite.sources.contract import Format, Fragment
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.typing import DTypeLike, FileSystemLike, PathLike, ShapeLike

# TFDS takes these, and skips any other file.
_ENDINGS = (".jpg", ".jpeg", ".png")
# Few enough that the first example comes soon, and that threads share the reading.
_FRAGMENT_FILES = 32


class _File(NamedTuple):
    split: str
    label: str
    name: str
    size: int

    @property
    def path(self) -> str:
        return f"{self.split}/{self.label}/{self.name}"


class ImageFolder(DatasetBuilder, skip_registration=True):
    """The JPEG and PNG files in `root_dir/split/label/`, with nothing to prepare.

    Its features are `image`, `label` and `image/filename`. Labels are numbered in the order of
    their names, and a split's files are in the same shuffled order as in TFDS.

    Args:
        root_dir: a folder or URI.
        shape: of the images. By default (None, None, 3).
        dtype: of their pixels. By default uint8.
        filesystem: the pyarrow or fsspec filesystem of `root_dir`.

    Raises:
        NotFoundError: no image lies two folders deep.
    """

    VERSION = "1.0.0"

    def __init__(
        self,
        root_dir: PathLike,
        *,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        filesystem: FileSystemLike | None = None,
    ) -> None:
        super().__init__(data_dir=root_dir, filesystem=filesystem)
        self._image = Image(shape=shape, dtype=dtype)
        self._files, self._labels = _listed(Folder(self._root))

    def _info(self) -> DatasetInfo:
        label = ClassLabel(names=self._labels)
        info = DatasetInfo(
            builder=self,
            description="Images in a folder for each class.",
            features={"image": self._image, "label": label, "image/filename": Text()},
            supervised_keys=("image", "label"),
        )
        info.splits = SplitDict(
            SplitInfo(name, [len(files)], sum(file.size for file in files), filenames=[name])
            for name, files in self._files.items()
        )
        return info

    @functools.cached_property
    def info(self) -> DatasetInfo:
        """The features, and the splits that the folder had when this builder was made."""
        return self._info()

    def is_prepared(self) -> bool:
        """Return True: the files are read where they lie."""
        return True

    def download_and_prepare(self, **options: object) -> None:
        """Do nothing, since the images are read where they lie.

        Args:
            **options: taken for TFDS's sake.
        """

    def _below(self, root: Location) -> Location:
        return root

    def _prepared(self, just_seen: StoredInfo | None = None) -> StoredInfo:
        return self.info._stored()

    def _select(self, split: SplitLike, config: ReadConfig) -> Selected:
        features, splits = self.info.features, self.info.splits
        rows, schema = splits._rows(split), schema_of(features)
        formats = {
            name: _ImageFiles(self._root, self._files[name], self._labels, schema)
            for name in dict.fromkeys(each.split for each in rows)
        }
        selected = selection(f"{self._root} ({split})", features, splits, formats, rows, config)
        # Each file is a shard, as far as `shuffle_files` goes.
        return selected._replace(num_shards=selected.source.num_rows)


def _listed(root: Folder) -> tuple[dict[str, list[_File]], list[str]]:
    """Return each split's files, and the labels. As in TFDS, an empty class keeps its number."""
    root.tree.expect_all_below(root.location)
    splits: dict[str, list[_File]] = {}
    labels = set()
    for split in _visible(root.folders):
        for label in _visible((root / split).folders):
            labels.add(label)
            sizes = (root / split / label).files
            for name in _visible(sizes):
                if name.lower().endswith(_ENDINGS):
                    file = _File(checked_split_name(split), label, name, sizes[name])
                    splits.setdefault(split, []).append(file)
    if not splits:
        raise NotFoundError(
            f"{root} has no image at split/label/name.jpg or .png. Check the path. open_dataset "
            "takes other layouts."
        )
    for split, files in splits.items():
        random.Random(split).shuffle(files)
    return splits, sorted(labels)


def _visible(names: Iterable[str]) -> list[str]:
    """Leave out what macOS and notebooks add, which would shift the labels."""
    return sorted(name for name in names if not name.startswith((".", "__MACOSX")))


class _ImageFiles(Format):
    """One split. A row's file is read only if its `image` is asked for."""

    is_cheap_to_count = True

    def __init__(
        self, root: Location, files: list[_File], labels: list[str], schema: pa.Schema
    ) -> None:
        self._root, self._files, self._schema = root, files, schema
        self._numbers = {label: number for number, label in enumerate(labels)}

    @property
    def description(self) -> str:
        return str(self._root / self._files[0].split)

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        starts = range(0, len(self._files), _FRAGMENT_FILES)
        runs = ((start, self._files[start : start + _FRAGMENT_FILES]) for start in starts)
        return [
            Fragment(self.description, start, len(run), sum(file.size for file in run))
            for start, run in runs
        ]

    @functools.cached_property
    def fingerprint(self) -> str:
        listed = [(file.path, file.size, self._numbers[file.label]) for file in self._files]
        return hashlib.sha256(repr(listed).encode()).hexdigest()

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        return self.take(fragment, np.arange(fragment.num_rows), columns)

    def take(self, fragment: Fragment, rows: np.ndarray, columns: Sequence[str]) -> pa.RecordBatch:
        files = (self._files[fragment.first_row + row] for row in rows.tolist())
        examples = [
            {
                "image": (self._root / file.path).read_bytes() if "image" in columns else b"",
                "label": self._numbers[file.label],
                "image/filename": os.fsencode((self._root / file.path).uri),
            }
            for file in files
        ]
        return ExampleEncoder(self._schema).encode(examples).select(columns)
