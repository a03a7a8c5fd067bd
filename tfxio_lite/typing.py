"""Names for the kinds of input that the whole package takes.

This module imports only the standard library, so other libraries' objects are described by
protocols. Where a function needs one library's own class, it names that class instead.

Beam checks the annotations of a mapped function at run time, and fails on a protocol. So the
first argument of a function that users map over elements, such as `to_arrow`, is annotated plainly.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias, TypeVar

_Leaf = TypeVar("_Leaf")

# Files.


class Located(Protocol):
    """A path that is already resolved, as `storage.filesystems.Location` is."""

    @property
    def filesystem(self) -> "ArrowFileSystem": ...

    @property
    def path(self) -> str: ...


class ArrowFileSystem(Protocol):
    """A `pyarrow.fs.FileSystem`."""

    def get_file_info(self, paths_or_selector: Any, /) -> Any: ...


class FsspecFileSystem(Protocol):
    """An `fsspec.AbstractFileSystem`."""

    def info(self, path: str, /) -> Mapping[str, object]: ...


# A path or a URI, as users write it.
PathText: TypeAlias = str | os.PathLike[str]
# The same, or a location that it was resolved to.
PathLike: TypeAlias = PathText | Located
# One file, folder or glob, or a list of them.
PathsLike: TypeAlias = PathLike | Sequence[PathLike]
# What `filesystem=` takes.
FileSystemLike: TypeAlias = ArrowFileSystem | FsspecFileSystem

# Tables and schemas.


class ArrowStream(Protocol):
    """What exports Arrow batches: a pyarrow table or reader, a pandas or Polars frame."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


class ArrowBatch(Protocol):
    """What exports one Arrow batch or array."""

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...


# Rows in columns, from any library that speaks Arrow.
TableLike: TypeAlias = ArrowStream | ArrowBatch


class Message(Protocol):
    """A protocol buffer message."""

    def SerializeToString(self) -> bytes: ...

    def HasField(self, name: str, /) -> bool: ...


class TfmdSchema(Message, Protocol):
    """TensorFlow Metadata's `Schema`, where it is passed on without importing its module."""

    @property
    def feature(self) -> Sequence[Message]: ...


# Tensors.


class NamedDType(Protocol):
    """A NumPy, TensorFlow or JAX dtype."""

    @property
    def name(self) -> str: ...


# A dtype, its name, or a scalar type such as `np.int64` or `str`.
DTypeLike: TypeAlias = str | type | NamedDType
# A list or tuple of sizes, or a `tf.TensorShape`. None is an open size.
ShapeLike: TypeAlias = Iterable[SupportsIndex | None]


class Tensor(Protocol):
    """A dense, ragged or sparse tensor of any framework."""

    @property
    def shape(self) -> Any:
        """The sizes."""

    @property
    def dtype(self) -> Any:
        """The type of the elements."""


class SpecLike(Protocol):
    """One of our specs, or TensorFlow's dense, ragged or sparse one."""

    @property
    def shape(self) -> ShapeLike: ...

    @property
    def dtype(self) -> DTypeLike: ...


# A Python value of no dimensions.
Scalar: TypeAlias = bool | int | float | complex | str | bytes
# A tensor, or Python values that make one.
TensorLike: TypeAlias = Tensor | Scalar | Sequence["TensorLike"]
# A leaf, or dicts of leaves at any depth.
Nested: TypeAlias = _Leaf | Mapping[str, "Nested[_Leaf]"]
# A batch that is given to us: tensors by name.
Tensors: TypeAlias = Mapping[str, Nested[TensorLike]]
# The specs of such a batch.
Specs: TypeAlias = Mapping[str, Nested[SpecLike]]
# A batch that we return. Its tensors' classes depend on the framework and on the data.
Batch: TypeAlias = dict[str, Any]
# One row that is given to us: values by name. Each value is checked when it is encoded.
Example: TypeAlias = Mapping[str, object]

# Which columns of images and audio to decode: all, or some by name, each perhaps with settings.
DecodeLike: TypeAlias = bool | Mapping[str, bool | str | Mapping[str, object]]

# Documents.

# What `json.dumps` takes.
Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None
# A JSON object that was parsed, and whose values are yet to be checked.
JsonObject: TypeAlias = dict[str, Any]
