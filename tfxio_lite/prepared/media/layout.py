"""The splits and classes that the folders in files' paths stand for."""

import collections
import posixpath
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from tfxio_lite.prepared.split_names import STANDARD_NAMES, USUAL_ORDER, split_words

# A folder that is alone and has such a name only wraps the files, and is no class.
_WRAPPERS = frozenset(
    "image images img imgs jpg jpeg png photos audio audios wav wavs clips data unknown".split()  # noqa: SIM905
)


def standard_split(folder_name: str) -> str | None:
    """Return "train", "validation" or "test" for a name such as `val`, `seg_test` or `Train1`."""
    names = {STANDARD_NAMES[word] for word in split_words(folder_name)}
    return names.pop() if len(names) == 1 else None


def are_siblings(name: str, other: str) -> bool:
    """Return whether two folders are named as splits of one dataset, as `seg_train`, `seg_test`."""
    split, stem = standard_split(other), _stem(name)
    if name == other or split is None or _stem(other) != stem:
        return False
    return not stem or split != standard_split(name)


def _stem(name: str) -> list[str]:
    words = re.findall(r"[^\W\d_]+", name.lower())
    return [word for word in words if word not in (*STANDARD_NAMES, *_WRAPPERS, "set", "split")]


def split_folders(paths: Collection[str]) -> dict[str, str]:
    """Return the folder of each split, with its last slash. Without splits, "train" is "".

    `train` may be a class too, as may `test_tube`. So folders are splits only if all that hold
    files are named so, or those that are have two such names, or one holds classes of its own.
    """
    root = _shared_folder(paths)
    inside = _by_folder(paths, root)
    named = {name: split for name in inside if name and (split := standard_split(name))}
    others = [name for name in inside if name and name not in named]
    plain = [name for name in named if name.lower() in STANDARD_NAMES]
    has_classes = any(len(_by_folder(inside[name], f"{root}{name}/")) > 1 for name in named)
    has_several = len(set(named.values())) > 1
    is_mostly_splits = len(named) >= len(others) and (has_several or has_classes)
    if not (is_mostly_splits or (plain and not others and len(plain) == len(named))):
        return {"train": ""}
    uses = collections.Counter(named.values())
    order = [*USUAL_ORDER, None]
    ranked = sorted([*named, *others], key=lambda name: (order.index(named.get(name)), name))
    return {named[n] if uses[named.get(n, "")] == 1 else n: f"{root}{n}/" for n in ranked}


def inner_splits(paths: Sequence[str], classes: Collection[str]) -> dict[str, list[int]]:
    """Return the positions of each split's files, as in `cat/train/1.jpg` or `cat/train_1.jpg`.

    There are none unless most files have such a name, and "train" is one of several splits.
    """
    start, known = len(_shared_folder(paths)), set(classes)
    found: dict[str, list[int]] = {split: [] for split in USUAL_ORDER}
    for position, path in enumerate(paths):
        names = (name for name in path[start:].split("/") if name not in known)
        if split := next(filter(None, map(standard_split, names)), None):
            found[split].append(position)
    found = {split: own for split, own in found.items() if own}
    are_most = 2 * sum(map(len, found.values())) > len(paths)
    return found if are_most and "train" in found and len(found) > 1 else {}


def wraps_split(name: str, parent_name: str) -> bool:
    """Return whether a folder only wraps its parent's split: `test/images` or `test/test`."""
    return bool(standard_split(parent_name)) and _is_wrapper(name, parent_name)


def _is_wrapper(name: str, parent_name: str) -> bool:
    return name == parent_name or name.lower() in _WRAPPERS


def classes_of(paths: Sequence[str], folder: str) -> dict[str, str]:
    """Return the class of each file below a split's folder: the first folder that tells them apart.

    Where most of the files lie in no such folder, none has a class.
    """
    is_split = bool(folder)
    while len(inside := _by_folder(paths, folder)) == 1 and (name := next(iter(inside))):
        parent_name = posixpath.basename(folder.rstrip("/"))
        is_wrapper = _is_wrapper(name, parent_name) or name.lower() in STANDARD_NAMES
        # A split may have just one of the classes.
        holds_classes = len(_by_folder(paths, f"{folder}{name}/").keys() - {""}) > 1
        if is_split and not is_wrapper and not holds_classes:
            break
        folder += f"{name}/"
    if 2 * len(inside.pop("", ())) >= len(paths):
        return {}
    # macOS spells accents apart, and other systems do not.
    names = {name: unicodedata.normalize("NFC", name) for name in inside}
    return {path: names[name] for name, own in inside.items() for path in own}


def class_names(by_split: Mapping[str, Collection[str]]) -> tuple[str, ...]:
    """Return the sorted names of all splits' classes.

    Those that only a folder such as `extra` has come last, so that they move no other's number.
    """
    usual = {name for split, names in by_split.items() if standard_split(split) for name in names}
    rest = {name for names in by_split.values() for name in names} - usual
    return (*sorted(usual), *sorted(rest))


def _shared_folder(paths: Collection[str]) -> str:
    """Return the folders that an archive wrapped everything in."""
    folder = ""
    while len(inside := _by_folder(paths, folder)) == 1:
        name = next(iter(inside))
        if not name or name.lower() in STANDARD_NAMES:
            break
        folder += f"{name}/"
    return folder


def _by_folder(paths: Collection[str], folder: str) -> dict[str, list[str]]:
    """Group paths by their next folder below this one. Those that lie right in it are under ""."""
    groups = collections.defaultdict(list)
    for path in paths:
        name, slash, _ = path[len(folder) :].partition("/")
        groups[name if slash else ""].append(path)
    return groups
