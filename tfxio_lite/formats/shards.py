"""One version of a dataset of ours, in whichever file format it has."""

from tfxio_lite.formats.arrow_ipc import ArrowIpcFormat
from tfxio_lite.formats.columnar import ColumnarFormat
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.storage.documents.manifest import Manifest
from tfxio_lite.storage.filesystems import Location


def format_of(folder: Location, manifest: Manifest) -> ColumnarFormat:
    kind = ParquetFormat if manifest.format == "parquet" else ArrowIpcFormat
    return kind(folder, manifest=manifest)
