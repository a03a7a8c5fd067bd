"""From the paths, URIs and filesystems that users give to locations."""

import os
import re
import urllib.parse

import pyarrow.fs as pafs

from tfxio_lite.errors import ArgumentError, StorageError
from tfxio_lite.storage.filesystems.failures import without_secrets
from tfxio_lite.storage.filesystems.fsspec_handler import ExactHandler
from tfxio_lite.storage.filesystems.location import Location, LocationText, Origin
from tfxio_lite.storage.filesystems.quirks import fsspec_client, quirks_of
from tfxio_lite.typing import FileSystemLike

_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+(?:::\w+)*)://(.*)", re.DOTALL)
# A `?` starts options only if a `name=value` follows; otherwise it is a wildcard.
_OPTIONS = re.compile(r"\?(\w+=[^?]*)$")
# Options as `LocationText` writes them, which more of the path may follow.
_CLOSED_OPTIONS = re.compile(r"\?(\w+=[^?]*?)&(?=/|$)")
# Azure's shared access signature.
_SIGNATURE_OPTION = re.compile(r"(s[a-z]{1,4})=")
_LOCAL = pafs.LocalFileSystem()


def resolve(path: object, filesystem: FileSystemLike | None = None) -> Location:
    """Return the location of a path or URI, on a pyarrow or fsspec filesystem if one is given."""
    if isinstance(path, Location):
        return path
    if isinstance(path, os.PathLike):  # Its text may remember a location.
        path = os.fspath(path)
    if isinstance(path, LocationText):
        if filesystem is None:
            return path.location.at(_trimmed(path.location.path))
        path = str(path.location)
    if not isinstance(path, (str, os.PathLike)) or not (text := os.fsdecode(path)) or "\0" in text:
        raise ArgumentError(f"Expected a path or a URI, not {without_secrets(repr(path)):.80}.")
    uri = _URI.fullmatch(text)
    scheme, text = (uri[1], uri[2]) if uri else ("", text)
    if filesystem is not None:
        place = _CLOSED_OPTIONS.sub("", text) if scheme else text
        return _on(_arrow_filesystem(filesystem), scheme, place)
    if scheme in ("", "file"):
        return _on(_LOCAL, scheme, text)
    return _from_uri(scheme, text)


def resolve_all(patterns: object, filesystem: FileSystemLike | None = None) -> list[Location]:
    """Resolve one path or a list of them."""
    patterns = patterns if isinstance(patterns, (list, tuple)) else [patterns]
    if not patterns:
        raise ArgumentError("The list of files is empty. Give at least one file, folder or glob.")
    return [resolve(pattern, filesystem) for pattern in patterns]


def _on(filesystem: pafs.FileSystem, scheme: str, path: str) -> Location:
    while isinstance(filesystem, pafs.SubTreeFileSystem):
        path = filesystem.base_path + path.lstrip("/")
        filesystem = _arrow_filesystem(filesystem.base_fs)
    if isinstance(filesystem, pafs.LocalFileSystem):
        if scheme == "file":
            path = urllib.parse.unquote(path.removeprefix("localhost"))
        # Absolute, so that it means the same after a change of directory and in other processes.
        return Location(filesystem, os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/"))
    if scheme and quirks_of(filesystem).is_object_store:
        path = _from_bucket_on(scheme, path)
    if (client := fsspec_client(filesystem)) is not None:
        protocol = scheme.removeprefix("fsspec+")
        path = client._strip_protocol(f"{protocol}://{path}" if protocol else path)
        if quirks_of(filesystem).is_object_store:  # Its listings have no leading slash.
            path = path.lstrip("/")
    return Location(filesystem, _trimmed(path), scheme)


def _from_bucket_on(scheme: str, place: str) -> str:
    """Return `bucket/key`, without what says which server to ask, and as whom."""
    authority, slash, key = place.partition("/")
    user, at, host = authority.rpartition("@")
    if not at:
        return place
    if scheme not in ("abfs", "abfss", "az"):
        return f"{host}{slash}{key}"
    # Either `account@host:port/container/key` or `container@account.domain/key`.
    return key if ":" in host or "." not in host else f"{user.partition(':')[0]}{slash}{key}"


def _trimmed(path: str) -> str:
    return path.rstrip("/") or path


def _arrow_filesystem(filesystem: object) -> pafs.FileSystem:
    if isinstance(filesystem, pafs.FileSystem):
        if type(getattr(filesystem, "handler", None)) is not pafs.FSSpecHandler:
            return filesystem
        filesystem = filesystem.handler.fs
    ancestors = [(kind.__module__, kind.__name__) for kind in type(filesystem).__mro__]
    if ("fsspec.implementations.local", "LocalFileSystem") in ancestors:
        return _LOCAL
    if ancestors[0] == ("fsspec.implementations.arrow", "ArrowFSWrapper"):
        return _arrow_filesystem(getattr(filesystem, "fs", None))
    if ("fsspec.spec", "AbstractFileSystem") in ancestors:
        return pafs.PyFileSystem(ExactHandler(filesystem))
    raise ArgumentError(
        f"filesystem must be a pyarrow or fsspec filesystem, not {type(filesystem).__name__}."
    )


def _from_uri(scheme: str, rest: str) -> Location:
    if scheme == "hf" or scheme.startswith("fsspec+"):
        # pyarrow hands these to fsspec as they are, and unquotes nothing.
        uri, options = f"{scheme}://{rest}", ""
        public = without_secrets(uri)
    else:
        place, options = _split_options(rest)
        authority, slash, key = place.partition("/")
        uri = f"{scheme}://{authority}{slash}{urllib.parse.quote(key)}"
        public = f"{scheme}://{_public_authority(scheme, authority)}{slash}{key}"
    whole = f"{uri}?{options}" if options else uri
    try:
        filesystem, path = pafs.FileSystem.from_uri(whole)
    except Exception as error:  # An fsspec client may connect at once, and raise anything.
        shown = without_secrets(public)
        reason = without_secrets(str(error).replace(whole, shown)).rstrip(".")
        kind = StorageError if isinstance(error, OSError) else ArgumentError
        raise kind(
            f"Cannot open {shown}: {reason}. Pass a pyarrow or fsspec filesystem as filesystem=."
        ) from None
    filesystem, path = _arrow_filesystem(filesystem), _trimmed(path)
    if isinstance(filesystem, pafs.LocalFileSystem):
        return _on(filesystem, "", path)
    origin = Origin(public.rstrip("/"), path.rstrip("/"), _public_options(options))
    return Location(filesystem, path, scheme, origin)


def _split_options(rest: str) -> tuple[str, str]:
    if match := _CLOSED_OPTIONS.search(rest) or _OPTIONS.search(rest):
        return rest[: match.start()] + rest[match.end() :], match[1]
    return rest, ""


def _public_authority(scheme: str, authority: str) -> str:
    """On S3 the user is half of a key. Elsewhere it is an account, a container or `anonymous`."""
    user, at, host = authority.rpartition("@")
    return host if scheme == "s3" else f"{user.partition(':')[0]}{at}{host}"


def _public_options(options: str) -> tuple[str, ...]:
    each = [option for option in options.split("&") if option]
    if any(option.startswith("sig=") for option in each):
        each = [option for option in each if not _SIGNATURE_OPTION.match(option)]
    return tuple(each)
