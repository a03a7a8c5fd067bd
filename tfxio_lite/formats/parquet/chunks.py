"""Where a Parquet file keeps each column of a row group."""

import pyarrow.parquet as pq


def chunk_range(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    """Return the bytes of its file that a Parquet reader fetches for one column chunk."""
    start, dictionary = chunk.data_page_offset, chunk.dictionary_page_offset
    if dictionary is not None and 0 < dictionary < start:
        start = dictionary
    return start, start + chunk.total_compressed_size


def leaves_by_column(reader: pq.ParquetReader) -> dict[str, list[int]]:
    """Return each column's leaves. pyarrow's own lookup takes the name "a.b" for a path."""
    leaves: dict[str, list[int]] = {}
    for index, path in enumerate(reader.column_paths):
        leaves.setdefault(path[0], []).append(index)
    return leaves
