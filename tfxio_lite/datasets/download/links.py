"""An archive's members as a tree, in which links are followed without touching the disk."""

import collections
import dataclasses
import os
import posixpath
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import PureWindowsPath
from typing import IO

from tfxio_lite.datasets.errors import ExtractError

# As Linux follows in one path.
_MAX_HOPS = 40
# Links to folders of links multiply, so that a few hundred bytes can stand for billions of files.
_MAX_COPIES_OF_A_MEMBER = 100
_COPIES_ALWAYS_ALLOWED = 100_000

# Says by its name whether a member is left out.
Skips = Callable[[str], bool]


@dataclasses.dataclass(frozen=True, eq=False)
class Member:
    """A file, which has `open`; a link, which has `target`; or a folder, which has neither.

    A hard link's target starts at the archive's top, and any other at the link's own folder.
    """

    name: str
    open: Callable[[], IO[bytes]] | None = None
    size: int = 0
    target: str | None = None
    is_hard: bool = False


def inside(archive: str, name: str) -> str:
    """Return a member's name in its plain form."""
    plain = os.path.normpath(name.replace("\\", "/")).replace(os.sep, "/")
    if plain.startswith("/") or plain.split("/")[0] == ".." or PureWindowsPath(plain).is_absolute():
        raise ExtractError(f"{archive} has a member that lies outside its folder: {name!r}.")
    return plain


def is_hidden_member(name: str) -> bool:
    """Return whether TFDS leaves out this member, as it does `.DS_Store` and editors' backups."""
    return name.startswith(".") or posixpath.basename(name).startswith(".") or name.endswith("~")


class MemberTree:
    def __init__(self, archive: str, members: Sequence[Member], skips: Skips) -> None:
        self._archive, self._members, self._skips = archive, members, skips
        self._named: dict[str, Member] = {}
        self._children: dict[str, dict[str, None]] = collections.defaultdict(dict)
        self._hard_linked: dict[Member, Member] = {}
        self._budget = max(_COPIES_ALWAYS_ALLOWED, _MAX_COPIES_OF_A_MEMBER * len(members))
        for member in members:
            same = member
            if member.is_hard:  # It means the member that has the name now. A later one may too.
                same = self._named.get(inside(archive, member.target or ""), member)
                self._hard_linked[member] = same
            self._named[member.name] = same
            path = member.name
            while path not in ("", "."):
                path, _, child = path.rpartition("/")
                self._children[path][child] = None

    def linked_files(self) -> dict[Member, list[tuple[str, Member]]]:
        """Return, for each link that is kept, the names that it adds and the file behind each."""
        links = (m for m in self._members if m.target is not None and not self._skips(m.name))
        return {link: list(self._through(link)) for link in links}

    def _through(self, link: Member) -> Iterator[tuple[str, Member]]:
        same = self._hard_linked.get(link, link)
        if same.open is not None:
            yield link.name, same
            return
        folder = posixpath.dirname(link.name)
        start = posixpath.join("" if same.is_hard else folder, same.target or "")
        # Each entry: the name to give, the path that it stands for, and the folders around it.
        stack: list[tuple[str, str, tuple[str, ...]]] = [(link.name, start, (folder,))]
        while stack:
            name, path, around = stack.pop()
            self._spend()
            real = self._real_path(path)
            member = self._named.get(real or "")
            if real is None or (member is None and real not in self._children):
                self._warn(name, "leads to no member")
            elif member is not None and member.open is not None:
                if not self._skips(name):
                    yield name, member
            elif not real or any(f"{outer}/".startswith(f"{real}/") for outer in around):
                self._warn(name, "leads to a folder that holds it")
            else:
                for child in reversed(self._children.get(real, {})):
                    stack.append((f"{name}/{child}", f"{real}/{child}", (*around, real)))

    def _real_path(self, path: str) -> str | None:
        """Follow every link on the way. None says that they go round in a circle."""
        inside(self._archive, path)
        done: list[str] = []
        remaining, hops = path.replace("\\", "/").split("/")[::-1], 0
        while remaining:
            step = remaining.pop()
            if step == "..":
                done = inside(self._archive, "/".join([*done, step])).split("/")
                done = [] if done == ["."] else done
            elif step not in ("", "."):
                member = self._named.get("/".join([*done, step]))
                if member is None or member.target is None:
                    done.append(step)
                    continue
                if (hops := hops + 1) > _MAX_HOPS:
                    return None
                done = [] if member.is_hard else done
                inside(self._archive, posixpath.join(*done, member.target))
                remaining += member.target.replace("\\", "/").split("/")[::-1]
        return "/".join(done)

    def _spend(self) -> None:
        self._budget -= 1
        if self._budget < 0:
            raise ExtractError(
                f"The links in {self._archive} stand for more than {_MAX_COPIES_OF_A_MEMBER} times "
                "as many files as it holds. Unpack it by hand, and use manual_dir."
            )

    def _warn(self, name: str, reason: str) -> None:
        if not self._skips(name):
            message = f"{self._archive}: the link {name!r} {reason}, so it is left out."
            warnings.warn(message, stacklevel=2)
