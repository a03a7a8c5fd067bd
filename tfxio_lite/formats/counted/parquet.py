"""A Parquet shard whose one column holds serialized records."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.arrow import access
from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.formats.counted.shard import Shard
from tfxio_lite.storage.documents.parsing import damaged
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import splits_of

_COLUMN = "data"


class ParquetShard(Shard):
    _footer: tuple[pq.FileMetaData, np.ndarray] | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_footer": None}

    def read(self, part: int) -> JoinedRecords:
        rows = self.rows_of(part)
        with self._open() as file, self.location.errors("read"):
            try:
                metadata, starts = self._footer = self._footer or self._read_footer(file)
                first = int(starts.searchsorted(rows.start, "right")) - 1
                groups = range(first, int(starts.searchsorted(rows.stop)))
                reader = pq.ParquetFile(
                    file, metadata=metadata, pre_buffer=not self.location.is_local
                )
                table = reader.read_row_groups(groups, [_COLUMN], use_threads=False)
            except pa.ArrowInvalid as error:
                raise damaged(self.location, f"it is not sound Parquet ({error!s:.200})") from None
        column = table[0].slice(rows.start - starts[first], len(rows)).cast(pa.large_binary())
        if column.null_count or len(column) != len(rows):
            raise damaged(self.location, "some of its records are missing")
        offsets, data = ByteStrings(access.plain_array(column)).buffers()
        return JoinedRecords(data, np.diff(offsets))

    def _read_footer(self, file: pa.NativeFile) -> tuple[pq.FileMetaData, np.ndarray]:
        """Return it with the first row of each row group."""
        metadata = pq.read_metadata(file)
        if metadata.schema.names != [_COLUMN]:
            raise damaged(self.location, f"it should have just the column {_COLUMN!r}")
        if metadata.num_rows != self.count:
            raise self._miscounted(f"{metadata.num_rows:,}")
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        return metadata, splits_of([group.num_rows for group in groups])
