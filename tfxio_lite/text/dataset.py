"""Sentences and labels as padded tf.data batches."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from tfxio_lite.errors import ArgumentError, whole_number
from tfxio_lite.loader.batches.padding import Pad
from tfxio_lite.loader.loader import Loader
from tfxio_lite.loader.tf_dataset import needs_own_share
from tfxio_lite.sources.source import Source, source_of
from tfxio_lite.text.held_out import warn_if_held_out
from tfxio_lite.text.token_ids import TokenIds
from tfxio_lite.text.tokenizing import Sentences
from tfxio_lite.text.vocabulary import Vocabulary
from tfxio_lite.tfxio.base import TFXIO, OpenSource
from tfxio_lite.tfxio.opening import Openable, open_dataset
from tfxio_lite.typing import (
    PathLike,
    PathText,
)

if TYPE_CHECKING:
    import tensorflow as tf

    from tfxio_lite.datasets.read.config import SplitLike

Overflow = Literal["error", "truncate", "drop"]


class TextDataset:
    """Batches of `token_ids`, `length` and `label`.

    Args:
        source: anything that `open_dataset` takes or, with `split`, a builder's name.
        vocab_path: a saved vocabulary, or the object. Without one, it is built from this source,
            with a warning if its name is that of held-out data, which needs the ids of training.
        text_key: the column that holds the sentences.
        label_key: None gives no label.
        split: which split of a builder's dataset.
        data_dir: where that dataset is built.
        tokenizer: splits one `str` into tokens, in place of splitting on whitespace.
        batch_tokenizer: the same in bulk, from an Arrow array of strings to one of lists.
        add_markers: put the begin and end ids around each sentence. `length` counts them. A
            `<s>`, `</s>` or `<pad>` that a sentence spells out is an unknown word.
        min_freq: for a vocabulary that is built from this source.

    Attributes:
        vocabulary: the one in use.
        source: the ragged `token_ids` and the `label`, for a `Loader` or for Beam.
        loader: the one behind the latest batches. It counts truncated and dropped rows.

    >>> table = pa.table({"sentence": ["b a b", "a"], "label": [1, 0]})
    >>> next(TextDataset(table).get_batches(2).as_numpy_iterator())["token_ids"].tolist()
    [[2, 5, 4, 5, 3], [2, 4, 3, 0, 0]]
    """

    def __init__(
        self,
        source: Openable,
        vocab_path: PathLike | Vocabulary | None = None,
        text_key: str = "sentence",
        label_key: str | None = "label",
        *,
        split: "SplitLike | None" = None,
        data_dir: PathText | None = None,
        tokenizer: Callable[[str], Sequence[str | bytes]] | None = None,
        batch_tokenizer: Callable[[pa.Array], pa.Array] | None = None,
        add_markers: bool = True,
        min_freq: int = 1,
    ) -> None:
        opened = source_of(_open(source, split, data_dir))
        sentences = Sentences(opened, text_key, label_key, tokenizer, batch_tokenizer)
        if vocab_path is None:
            warn_if_held_out(opened.format.description)
            self.vocabulary = Vocabulary._of_counts(sentences.count_tokens(), min_freq)
        elif isinstance(vocab_path, Vocabulary):
            self.vocabulary = vocab_path
        else:
            self.vocabulary = Vocabulary.load(vocab_path)
        self.source: TFXIO = OpenSource(
            Source.of(TokenIds(sentences, self.vocabulary, add_markers))
        )
        self.loader: Loader | None = None

    def __len__(self) -> int:
        return len(self.source)

    def get_batches(
        self,
        batch_size: int,
        shuffle: bool = False,
        fixed_pad_length: int | None = None,
        *,
        shuffle_seed: int | None = None,
        drop_remainder: bool = False,
        overflow: Overflow = "error",
    ) -> "tf.data.Dataset":
        """Return one epoch, padded to each batch's longest row or to the fixed length.

        Args:
            batch_size: the sentences in one batch.
            shuffle: whether each epoch has a new, random order.
            fixed_pad_length: pad every batch to this length.
            shuffle_seed: fixes the shuffled order. None draws a new one.
            drop_remainder: leave out the last batch, if it is short.
            overflow: what becomes of a sentence that is too long: "error", "truncate" or "drop".
        """
        if fixed_pad_length is not None:
            whole_number("fixed_pad_length", fixed_pad_length)
        pad = Pad(fixed_pad_length, overflow=overflow, length_key="length")
        return self._batches(batch_size, shuffle, shuffle_seed, drop_remainder, pad, None)

    def get_bucketed_batches(
        self,
        batch_size: int,
        bucket_size: int,
        max_input_length: int,
        shuffle: bool = False,
        *,
        shuffle_seed: int | None = None,
        drop_remainder: bool = False,
        overflow: Overflow = "error",
    ) -> "tf.data.Dataset":
        """Return one epoch, in batches of similar lengths padded to a multiple of `bucket_size`.

        Args:
            batch_size: the sentences in one batch.
            bucket_size: batches are padded to a multiple of this.
            max_input_length: the most tokens that a sentence may have.
            shuffle: whether each epoch has a new, random order.
            shuffle_seed: fixes the shuffled order. None draws a new one.
            drop_remainder: leave out the last batch, if it is short.
            overflow: what becomes of a sentence that is too long: "error", "truncate" or "drop".
        """
        pad = Pad(
            multiple=whole_number("bucket_size", bucket_size),
            max_length=whole_number("max_input_length", max_input_length),
            overflow=overflow,
            length_key="length",
        )
        return self._batches(batch_size, shuffle, shuffle_seed, drop_remainder, pad, "token_ids")

    def _batches(
        self,
        batch_size: int,
        shuffle: bool,
        seed: int | None,
        drop_remainder: bool,
        pad: Pad,
        bucket_by: str | None,
    ) -> "tf.data.Dataset":
        from tfxio_lite.backends.tf_data import draw_seed

        self.loader = Loader(
            self.source,
            batch_size,
            shuffle,
            draw_seed() if seed is None else seed,
            drop_remainder=drop_remainder,
            pad={"token_ids": pad},
            bucket_by=bucket_by,
        )
        asks_for_share = needs_own_share(self.loader._order, is_seed_drawn=seed is None)
        return self.loader._tf_dataset(reshuffle_each_iteration=True, asks_for_share=asks_for_share)


def _open(source: Openable, split: "SplitLike | None", data_dir: PathText | None) -> TFXIO:
    if split is None:
        if data_dir is not None:
            raise ArgumentError('data_dir is for a builder\'s name. Add a split, such as "train".')
        return open_dataset(source)
    if not isinstance(source, str) or os.path.isabs(source):
        raise ArgumentError(f"split= needs a builder's name as the source, not {source!r:.80}.")
    from tfxio_lite import datasets

    builder = datasets.builder(source, data_dir=data_dir)
    builder.download_and_prepare()
    return builder.as_source(split)
