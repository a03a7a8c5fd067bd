"""The shards of a dataset that TFDS prepared, as a format for each split."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence

from tfxio_lite.datasets.features.connector import FeatureConnector
from tfxio_lite.datasets.info.splits import SplitInfo
from tfxio_lite.datasets.tfds_folders.columns import FeatureColumns
from tfxio_lite.errors import NotFoundError, UnsupportedError
from tfxio_lite.formats.counted.array_record import ArrayRecordShard
from tfxio_lite.formats.counted.format import CountedRecords
from tfxio_lite.formats.counted.parquet import ParquetShard
from tfxio_lite.formats.counted.shard import Shard
from tfxio_lite.formats.counted.tfrecord import TfRecordShard
from tfxio_lite.sources.contract import Format
from tfxio_lite.storage.documents.manifest import Summary
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.verify import check_each
from tfxio_lite.tensors.nesting import KeyPath

_SHARDS: dict[str, type[Shard]] = {
    "tfrecord": TfRecordShard,
    "array_record": ArrayRecordShard,
    "parquet": ParquetShard,
}


@dataclasses.dataclass(frozen=True)
class TfdsFiles:
    """What reading takes besides the features and the splits.

    Attributes:
        sizes: of the shards that exist, by their paths below the folder.
        encodings, missing_code: what `FeatureReader` noted.
    """

    folder: Location
    file_format: str
    sizes: Mapping[str, int]
    encodings: Mapping[KeyPath, str]
    missing_code: Sequence[str]

    def open(self, split: SplitInfo, features: FeatureConnector) -> Format:
        """Return a split's rows. Nothing is read yet."""
        if self.missing_code:
            warnings.warn(
                f"{self.folder} has features whose code is not here: "
                f"{'; '.join(self.missing_code)}. Import the dataset's builder and use load().",
                stacklevel=2,
            )
        columns = FeatureColumns.of(features, self.encodings)
        row_bytes = max(columns.least_row_bytes, split.num_bytes // max(split.num_examples, 1))
        shards = [self._shard(*each, row_bytes) for each in _filled_shards(split)]
        return CountedRecords(f"{self.folder} ({split.name})", self.file_format, shards, columns)

    def verify(self, split: SplitInfo) -> Summary | None:
        """Check each record's checksum, and their number. TFDS's Parquet has no checksums."""

        def check(name_and_count: tuple[str, int]) -> Summary:
            shard = self._shard(*name_and_count, 0)
            rows = sum(len(shard.read(part)) for part in range(shard.num_parts))
            return Summary(rows, 1, shard.size)

        if self.file_format == "parquet":
            return None
        shards = _filled_shards(split)
        return check_each(check, shards, f"the {len(shards)} shards of {split.name!r}")

    def _shard(self, name: str, count: int, row_bytes: int) -> Shard:
        if self.file_format not in _SHARDS:
            raise UnsupportedError(
                f"{self.folder} holds {self.file_format} files, and only {', '.join(_SHARDS)} are "
                "read. Convert them with `tfds convert_format`."
            )
        if name not in self.sizes:
            raise NotFoundError(
                f"{self.folder / name} is missing, though dataset_info.json lists it. Restore it."
            )
        return _SHARDS[self.file_format](self.folder / name, self.sizes[name], count, row_bytes)


def _filled_shards(split: SplitInfo) -> list[tuple[str, int]]:
    return [(name, n) for name, n in zip(split.filenames, split.shard_lengths, strict=True) if n]
