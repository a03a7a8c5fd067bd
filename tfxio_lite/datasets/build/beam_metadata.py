"""Metadata that a pipeline computes. It reaches the launcher through the build's folder."""

import json

import apache_beam as beam

from tfxio_lite.datasets.info.metadata import BeamMetadataDict, to_json
from tfxio_lite.errors import DataError
from tfxio_lite.storage.filesystems import Location


def add_writes(metadata: object, scratch: Location) -> dict[str, Location]:
    """Have each PCollection among the values written to a file, and return those by key."""
    files: dict[str, Location] = {}
    for key, value in metadata.items() if isinstance(metadata, BeamMetadataDict) else ():
        if isinstance(value, beam.PCollection):
            files[key] = scratch / f"_metadata-{len(files)}.json"
            listed = value | f"ListMetadata[{key}]" >> beam.combiners.ToList()
            _ = listed | f"WriteMetadata[{key}]" >> beam.Map(_write, files[key])
    return files


def _write(values: list[object], file: Location) -> None:
    file.write_bytes(to_json(values).encode())


def computed_value(key: str, file: Location) -> object:
    values = json.loads(file.read_bytes()) if file.exists() else []
    file.delete()
    if len(values) != 1:
        raise DataError(f"the metadata {key!r} has {len(values)} elements. Combine them into one.")
    return values[0]
