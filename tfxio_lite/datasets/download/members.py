"""List the members of a zip or tar file, and give each under every name that it has."""

import contextlib
import functools
import os
import stat
import tarfile
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, Self

from tfxio_lite.datasets.download import stopping
from tfxio_lite.datasets.download.links import Member, MemberTree, Skips, inside

_CHUNK_BYTES = 1 << 20
_MAX_LINK_BYTES = 4096

Files = Iterator[tuple[str, IO[bytes]]]


def zip_files(file: IO[bytes], origin: str, cleanup: contextlib.ExitStack, skips: Skips) -> Files:
    archive = cleanup.enter_context(zipfile.ZipFile(file))

    def described(entry: zipfile.ZipInfo) -> Member:
        name = inside(origin, entry.filename)
        if stat.S_ISLNK(entry.external_attr >> 16):  # Its content is the path that it leads to.
            with archive.open(entry) as link:
                return Member(name, target=os.fsdecode(link.read(_MAX_LINK_BYTES)))
        is_folder = entry.filename.endswith(("/", "\\"))
        return Member(name, None if is_folder else functools.partial(archive.open, entry))

    members = [described(entry) for entry in archive.infolist()]
    yield from _files(members, lambda: MemberTree(origin, members, skips).linked_files(), skips)


def tar_files(file: IO[bytes], origin: str, cleanup: contextlib.ExitStack, skips: Skips) -> Files:
    archive = tarfile.open(fileobj=file, tarinfo=_CheckedHeader)  # noqa: SIM115
    cleanup.callback(archive.close)

    @functools.cache
    def described(entry: tarfile.TarInfo) -> Member:
        stopping.check()
        name = inside(origin, entry.name)
        if entry.issym() or entry.islnk():
            return Member(name, target=entry.linkname, is_hard=entry.islnk())
        if entry.isdir() or entry.isdev():
            return Member(name)
        return Member(name, _opener(archive, entry), entry.size)

    def linked_files() -> dict[Member, list[tuple[str, Member]]]:
        members = [described(entry) for entry in archive]
        linked = MemberTree(origin, members, skips).linked_files()
        if archive.fileobj is file:
            return linked
        # To go back in a compressed file is to inflate it from the start. So that this happens
        # once, and not for each link, the files that links lead to are set aside in one pass.
        wanted = {member for files in linked.values() for _, member in files}
        copies = _set_aside([member for member in members if member in wanted], cleanup)
        return {
            link: [(name, copies[member]) for name, member in files]
            for link, files in linked.items()
        }

    yield from _files(map(described, archive), linked_files, skips)
    _require_end(archive, origin)


def _files(
    members: Iterable[Member],
    find_links: Callable[[], dict[Member, list[tuple[str, Member]]]],
    skips: Skips,
) -> Files:
    """Keep the archive's order. One that has no link is read in a single pass."""
    linked_files = functools.cache(find_links)
    for member in members:
        if not skips(member.name):
            files = [(member.name, member)] if member.target is None else linked_files()[member]
            yield from ((name, file.open()) for name, file in files if file.open is not None)


def _opener(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> Callable[[], Any]:
    return functools.partial(archive.extractfile, entry)


def _set_aside(members: list[Member], cleanup: contextlib.ExitStack) -> dict[Member, Member]:
    """Copy files to a temporary tar without compression, and return their members there."""
    spool = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    with tarfile.open(fileobj=spool, mode="w") as writer:
        for member in members:
            stopping.check()
            entry = tarfile.TarInfo("copy")
            entry.size = member.size
            writer.addfile(entry, member.open and member.open())
    spool.seek(0)
    reader = tarfile.open(fileobj=spool, mode="r:")  # noqa: SIM115
    pairs = zip(members, reader, strict=True)
    return {member: Member(member.name, _opener(reader, entry)) for member, entry in pairs}


class _CheckedHeader(tarfile.TarInfo):
    """tarfile takes a cut or damaged header for the end. Here, only the end marker is."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(
                f"it is cut short or damaged at byte {archive.offset:,} ({error}). Fetch it "
                "again. If it only lacks its end marker, unpack it by hand and use manual_dir."
            ) from None


def _require_end(archive: tarfile.TarFile, origin: str) -> None:
    """Read past the end marker. A compressed stream's checksum, too, is tested only there."""
    end = archive.offset + tarfile.BLOCKSIZE
    archive.fileobj.seek(end)
    # The marker is two blocks of zeros. One alone is a header that was wiped.
    has_more_members, has_junk = any(archive.fileobj.read(tarfile.BLOCKSIZE)), False
    while not has_more_members and (chunk := archive.fileobj.read(_CHUNK_BYTES)):
        stopping.check()
        has_more_members = b"ustar" in chunk
        has_junk = has_junk or chunk.count(0) < len(chunk)
    if has_more_members:
        raise tarfile.ReadError(
            f"it goes on after an end marker at byte {archive.offset:,}, so it is damaged there, "
            "or is several archives joined"
        )
    if has_junk:
        warnings.warn(f"{origin} has bytes after its end, which are left out.", stacklevel=2)
