"""What else a builder wants to keep with its dataset."""

import abc
import base64
import json
import re
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from tfxio_lite.errors import DataError
from tfxio_lite.typing import JsonObject, PathText

_JSON_NAME = "metadata.json"
_FILE_NAME = re.compile(r"\w[\w.+ -]{0,200}")


class Metadata(dict[Any, Any], metaclass=abc.ABCMeta):
    """Values that save themselves as small files, which are kept inside the stored info."""

    @abc.abstractmethod
    def save_metadata(self, data_dir: PathText) -> None:
        """Write the metadata as files.

        Args:
            data_dir: the folder to write them in.
        """

    @abc.abstractmethod
    def load_metadata(self, data_dir: PathText) -> None:
        """Read the files that `save_metadata` wrote.

        Args:
            data_dir: the folder that holds them.
        """


class MetadataDict(Metadata):
    """A dict of JSON values. A builder may fill it while it generates."""

    def save_metadata(self, data_dir: PathText) -> None:
        """Write the items as JSON.

        Args:
            data_dir: a local folder.
        """
        Path(data_dir, _JSON_NAME).write_text(to_json(self))

    def load_metadata(self, data_dir: PathText) -> None:
        """Replace the items with the saved ones, if there are any.

        Args:
            data_dir: a local folder.
        """
        if (path := Path(data_dir, _JSON_NAME)).exists():
            self.clear()
            self.update(msgspec.convert(json.loads(path.read_bytes()), JsonObject))


class BeamMetadataDict(MetadataDict):
    """A `MetadataDict` in which a Beam builder may also put a PCollection of one JSON value.

    That value takes the PCollection's place when the pipeline has run.
    """


def to_json(metadata: object) -> str:
    try:
        return json.dumps(metadata, default=_plain_number)
    except (TypeError, ValueError) as error:
        raise DataError(f"the dataset's metadata must be JSON values: {error}") from None


def _plain_number(value: object) -> object:
    if not hasattr(value, "tolist"):
        raise TypeError(f"{value!r:.60} is not one")
    return value.tolist()


def saved_files(metadata: Metadata) -> dict[str, str]:
    """Return the files that metadata saves, in base64."""
    with tempfile.TemporaryDirectory() as folder:
        metadata.save_metadata(Path(folder))
        paths = sorted(Path(folder).iterdir())
        for path in paths:
            if not path.is_file() or not _FILE_NAME.fullmatch(path.name):
                raise DataError(f"metadata must be files with plain names, not {path.name!r}.")
        return {path.name: base64.b64encode(path.read_bytes()).decode() for path in paths}


def load_files(metadata: Metadata, files: dict[str, str]) -> None:
    """Reverse `saved_files`."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            if not _FILE_NAME.fullmatch(name):
                raise ValueError(f"{name!r:.60} is not a plain file name")
            Path(folder, name).write_bytes(base64.b64decode(text, validate=True))
        metadata.load_metadata(Path(folder))
