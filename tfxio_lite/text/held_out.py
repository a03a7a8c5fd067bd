"""Notice a vocabulary that is built from held-out rows, whose ids then differ from training's."""

import re
import warnings

_HELD_OUT = re.compile(r"(test|valid|validation|val|dev|eval)(set|data)?")
# A folder such as `~/dev` or `test_run` says nothing of the files in it.
_FOLDER_OF_SPLIT = re.compile(r"(split=)?(test|valid|validation|val|eval)([-_]?set)?", re.I)
# A built split is described as "folder (split expression)".
_SPLIT = re.compile(r".* \(([^/]+)\)")
# A slice that starts in the second half of a split, or counts from its end.
_TAIL = re.compile(r"\[(-[0-9.]+%?|[5-9][0-9](\.[0-9]+)?%):")


def warn_if_held_out(description: str) -> None:
    if split := _SPLIT.fullmatch(description):
        is_held_out = all(_TAIL.search(part) or _names_it(part) for part in split[1].split("+"))
    else:
        is_held_out = _is_held_out_path(description)
    if is_held_out:
        warnings.warn(
            f"{description} looks like held-out data, but its words are numbered anew, so their "
            "ids differ from the training split's. Pass vocab_path=train.vocabulary, or a saved "
            "vocabulary. If the new ids are meant, save this one and pass it.",
            stacklevel=3,
        )


def _is_held_out_path(path: str) -> bool:
    *folders, name = path.rstrip("/").split("/")
    if name.startswith("*") and folders:
        name = folders.pop()
    if _names_training(name):
        return False
    if folders and _FOLDER_OF_SPLIT.fullmatch(folders[-1]):
        return True
    if "." in name or "*" in name:
        return _names_it(name)
    # A folder called `test_run` is no split, though a file called `test_reviews.csv` is one.
    return _names_it(re.split("[-_=]", re.sub("[-_](set|data)$", "", name))[-1])


def _names_it(name: str) -> bool:
    words = re.findall("[a-z]+", name.lower())
    return not _names_training(name) and any(map(_HELD_OUT.fullmatch, words))


def _names_training(name: str) -> bool:
    return bool(re.search("(?<![a-z])train", name.lower()))
