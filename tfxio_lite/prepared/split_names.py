"""The split that the name of a file or folder stands for."""

import re

# The words that people use, and the name that Hugging Face gives to each.
STANDARD_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
USUAL_ORDER = ("train", "validation", "test")


def split_words(name: str) -> list[str]:
    """Return the words for splits in one name.

    >>> split_words("mnist-train.tfrecord-00000-of-00001"), split_words("contest.csv")
    (['train'], [])
    """
    return [word for word in re.split(r"[-._ =0-9]+", name.lower()) if word in STANDARD_NAMES]
