"""The one folder walker: what folders hold, and what a path or glob names among that."""

import contextlib
import contextvars
import fnmatch
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow.fs as pafs

from tfxio_lite.errors import NotFoundError, StorageError
from tfxio_lite.storage.filesystems import Location, is_hidden

_WILDCARD = re.compile(r"[*?]|\[.+\]")
# Where Beam's file sinks and TFDS write until they finish. A job that dies leaves these behind.
_TEMPORARY = re.compile(r"beam-temp-.*-[0-9a-f]{4,32}|incomplete\.([0-9A-Z]{6}_|[0-9a-f]{32}\.).*")
_TEMPORARY_PREFIXES = ("beam-temp", "incomplete.")
_EXTENSION = re.compile(r"\.[A-Za-z]\w*$")
# Past this many subfolders, one deep listing of a store is quicker than a request for each.
_MOST_LISTED_APART = 8

# The names of a glob that are still to be matched, one for each level of folders.
Steps = tuple[str, ...]


class Tree:
    """What folders hold. Each is listed once, and a store's subfolders all in one listing."""

    def __init__(self) -> None:
        shared = _shared_tree.get()
        self._entries: dict[str, list[pafs.FileInfo]] = shared._entries if shared else {}
        self._listed_deeply: set[str] = shared._listed_deeply if shared else set()
        # The broken links that a glob would have searched, had they led to folders.
        self.broken_ways: list[str] = []

    def entries(self, folder: Location) -> list[pafs.FileInfo]:
        """Return a folder's entries, sorted. A broken link is one of the type `NotFound`."""
        if folder.path not in self._entries:
            self._entries[folder.path] = _by_path([*folder.children(), *_broken_links(folder)])
        return self._entries[folder.path]

    def expect_all_below(self, folder: Location) -> None:
        """Spare an object store a request for each subfolder."""
        if not folder.is_object_store or not folder.path or folder.path in self._listed_deeply:
            return
        held: dict[str, list[pafs.FileInfo]] = {folder.path: []}

        def entries_of(path: str) -> list[pafs.FileInfo]:
            if path not in held:  # A store need not list the folders that its names imply.
                held[path] = []
                entries_of(posixpath.dirname(path)).append(_folder_info(path))
            return held[path]

        for info in folder.children(recursive=True):
            if info.is_file:
                entries_of(posixpath.dirname(info.path)).append(info)
            else:
                entries_of(info.path)
        self._entries.update((path, _by_path(infos)) for path, infos in held.items())
        self._listed_deeply.update(held)


_shared_tree = contextvars.ContextVar[Tree | None]("shared_tree", default=None)


@contextlib.contextmanager
def remembered() -> Iterator[None]:
    """Let the trees made inside the block, all of one filesystem, share what they have listed."""
    token = _shared_tree.set(Tree())
    try:
        yield
    finally:
        _shared_tree.reset(token)


class Match(NamedTuple):
    """A file or folder, and the glob of one name by which it was chosen among its neighbours."""

    info: pafs.FileInfo
    name_glob: str = "*"


class Matches(NamedTuple):
    """What a path or glob names, sorted.

    Attributes:
        root: the path itself, or the folder before the first wildcard.
        searched: by folder, the globs that its names were matched with. A plain path has none.
    """

    root: Location
    found: list[Match]
    searched: dict[str, set[str]]


def matches(tree: Tree, pattern: Location) -> Matches:
    """Return the files and folders that a path or glob names. A name that exists is no glob."""
    info = pattern.input_info()
    if info.type != pafs.FileType.NotFound:
        return Matches(pattern, [Match(info)], {})
    root, steps = _split_glob(pattern)
    if not steps:
        if pattern.is_local and os.path.islink(pattern.path):
            raise _broken_link(pattern)
        raise NotFoundError(f"{pattern} does not exist. Check the path.")
    found: list[Match] = []
    searched: dict[str, set[str]] = {}
    if root.is_folder():
        plain = tuple(map(_with_plain_brackets, steps))
        found = list(_glob(tree, root, {plain}, searched))
        if not found and plain != steps:
            found = list(_glob(tree, root, {steps}, searched))
    if not found:
        cause = tree.broken_ways[0] if tree.broken_ways else "Check the pattern."
        raise NotFoundError(f"No file matches {pattern}. {cause}")
    return Matches(root, sorted(found, key=lambda match: match.info.path), searched)


def visible_entries(
    tree: Tree, folder: Location, skips: Callable[[pafs.FileInfo], bool] | None = None
) -> Iterator[pafs.FileInfo]:
    """Yield the files and subfolders that are read with a folder. `skips` replaces the rule."""
    for info in tree.entries(folder):
        if not (_is_skipped(info, "*") if skips is None else skips(info)):
            _require_readable(folder, info)
            _refuse_loop(folder, info)
            yield info


def fits_glob(names: Sequence[str], steps: Sequence[str]) -> bool:
    """Match the names along a path that is listed already. Hidden ones count as any other."""
    reached = {0}  # How many names the steps so far can stand for.
    for step in steps:
        if step == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            rest = (count for count in reached if count < len(names))
            reached = {count + 1 for count in rest if fnmatch.fnmatchcase(names[count], step)}
        if not reached:
            return False
    return len(names) in reached


def _split_glob(pattern: Location) -> tuple[Location, Steps]:
    """Return the folder before the first wildcard, and the names from there on."""
    names = pattern.path.split("/")
    for depth, name in enumerate(names):
        if _WILDCARD.search(name) and not _is_folder_with_brackets(pattern, names[: depth + 1]):
            root = "/".join(names[:depth]) or ("/" if depth else "")
            return pattern.at(root), tuple(re.sub(r"\*{3,}", "**", n) for n in names[depth:])
    return pattern, ()


def _is_folder_with_brackets(pattern: Location, names: list[str]) -> bool:
    return "[" in names[-1] and pattern.at("/".join(names)).is_folder()


def _with_plain_brackets(step: str) -> str:
    return step.replace("[", "[[]")


def _glob(
    tree: Tree, folder: Location, globs: set[Steps], searched: dict[str, set[str]]
) -> Iterator[Match]:
    """Yield what any of the globs names below a folder, but nothing inside a matched folder."""
    globs = {spelled for steps in globs for spelled in _spelled_out(steps)}
    if any(steps[0] == "**" for steps in globs):
        tree.expect_all_below(folder)
    entries = tree.entries(folder)
    choices = [(_name_glob(steps[0], entries), steps) for steps in sorted(globs)]
    searched[folder.path] = {glob for glob, steps in choices if len(steps) == 1}
    matched, deeper = [], []
    for info in entries:
        fitting = [(glob, steps) for glob, steps in choices if _fits(info, glob)]
        if last := [glob for glob, steps in fitting if len(steps) == 1]:
            _require_readable(folder, info)
            matched.append(Match(info, last[0]))
        elif fitting and _may_have_been_folder(info):
            tree.broken_ways.append(f"{_broken_link(folder.at(info.path))} Rows may be missing.")
        elif fitting and info.type == pafs.FileType.Directory:
            if any(glob == "**" for glob, _ in fitting):
                _refuse_loop(folder, info)
            rests = {steps if glob == "**" else steps[1:] for glob, steps in fitting}
            deeper.append((folder.at(info.path), rests))
    if len(deeper) + sum(not match.info.is_file for match in matched) > _MOST_LISTED_APART:
        tree.expect_all_below(folder)
    yield from matched
    for subfolder, rests in deeper:
        yield from _glob(tree, subfolder, rests, searched)


def _spelled_out(steps: Steps) -> Iterator[Steps]:
    """Yield the globs that together mean the same, and whose first step is for one name.

    A step of `**` stands for any number of folders. Inside a name, as in `**.tfrecord`, it stands
    for any characters, slashes too, as it does in Beam.
    """
    first, rest = steps[0], steps[1:]
    if first == "**":
        yield steps
        if rest:
            yield from _spelled_out(rest)
    elif "**" in first:
        before, after = first.split("**", 1)
        yield from _spelled_out((f"{before}*{after}", *rest))
        yield (f"{before}*", "**", f"*{after}", *rest)
    else:
        yield steps


def _name_glob(step: str, entries: list[pafs.FileInfo]) -> str:
    """Brackets are plain characters if that names something in this folder."""
    plain = _with_plain_brackets(step)
    return plain if plain != step and any(_fits(info, plain) for info in entries) else step


def _fits(info: pafs.FileInfo, glob: str) -> bool:
    return fnmatch.fnmatchcase(info.base_name, glob) and not _is_skipped(info, glob)


def _is_skipped(info: pafs.FileInfo, glob: str) -> bool:
    """Hidden and temporary names are read only by a glob that starts as they do."""
    if is_hidden(info.base_name):
        return not is_hidden(glob)
    return bool(_TEMPORARY.fullmatch(info.base_name)) and not glob.startswith(_TEMPORARY_PREFIXES)


def _may_have_been_folder(info: pafs.FileInfo) -> bool:
    """Only its name tells what a broken link led to."""
    return info.type == pafs.FileType.NotFound and not _EXTENSION.search(info.base_name)


def _require_readable(folder: Location, info: pafs.FileInfo) -> None:
    if info.type == pafs.FileType.NotFound:
        raise _broken_link(folder.at(info.path))
    if info.type == pafs.FileType.Unknown:
        folder.at(info.path).input_info()  # It explains why a pipe cannot be read.


def _refuse_loop(folder: Location, info: pafs.FileInfo) -> None:
    if info.is_file or not folder.is_local or not os.path.islink(info.path):
        return
    target = Path(info.path).resolve()
    if any(above.resolve().is_relative_to(target) for above in Path(info.path).parents):
        raise StorageError(
            f"{info.path} is a link to {target}, which holds it, so its files would be read again "
            "and again. Remove the link, or choose the files by a glob without **."
        )


def _broken_links(folder: Location) -> list[pafs.FileInfo]:
    """Return what pyarrow's listing of a disk leaves out without a word."""
    if not folder.is_local:
        return []
    try:
        with folder.errors("list"), os.scandir(folder.path) as entries:
            links = [entry.path for entry in entries if entry.is_symlink()]
    except NotFoundError:
        return []
    return [pafs.FileInfo(p, pafs.FileType.NotFound) for p in links if not os.path.exists(p)]


def _broken_link(link: Location) -> NotFoundError:
    return NotFoundError(
        f"{link} is a broken link: {os.readlink(link.path)} does not exist. Restore that, or "
        "remove the link."
    )


def _folder_info(path: str) -> pafs.FileInfo:
    return pafs.FileInfo(path, pafs.FileType.Directory)


def _by_path(infos: Iterable[pafs.FileInfo]) -> list[pafs.FileInfo]:
    return sorted(infos, key=lambda info: info.path)
