"""A source's sentences, and their tokens."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow import access
from tfxio_lite.arrow.types import is_binary_like, is_list_like
from tfxio_lite.conversion.codecs.dense import DenseCodec
from tfxio_lite.errors import ArgumentError, DataError, unknown_name
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.specs import DenseSpec
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense, splits_of


@dataclasses.dataclass(frozen=True)
class Sentences:
    """A source's texts and labels, and how a text is split."""

    source: Source
    text_key: str
    label_key: str | None
    tokenizer: Callable[[str], Sequence[str | bytes]] | None
    batch_tokenizer: Callable[[pa.Array], pa.Array] | None

    def __post_init__(self) -> None:
        layouts = self.source.layouts
        for option, name in (("text_key", self.text_key), ("label_key", self.label_key)):
            if name is not None and name not in layouts:
                raise unknown_name(f"tensor in `{option}`", name, layouts)
            if name is not None and (layouts[name].kind == "sparse" or layouts[name].values[1:]):
                raise ArgumentError(f"{option} needs one value a row, not {layouts[name].spec}.")
        if layouts[self.text_key].spec.dtype != STRING:
            raise ArgumentError(f"text_key needs strings, not {layouts[self.text_key].spec}.")
        if self.tokenizer is not None and self.batch_tokenizer is not None:
            raise ArgumentError("Pass a tokenizer or a batch_tokenizer, not both.")

    def scalars(self, batch: pa.RecordBatch, name: str) -> Dense:
        layout = self.source.layouts[name]
        spec = DenseSpec([None], layout.spec.dtype)
        scalar = Layout(layout.path, "dense", spec, layout.values, default=layout.default)
        try:
            return DenseCodec(scalar).decode([batch[layout.values[0]]])
        except DataError as error:
            raise error.located(tensor=name) from None

    def tokens(self, batch: pa.RecordBatch) -> tuple[pa.Array, np.ndarray, pa.Array]:
        """Return the texts of a batch, and the row splits and values of their tokens."""
        strings = cast(ByteStrings, self.scalars(batch, self.text_key))
        try:
            texts = _as_text(strings)
            return texts, *self._tokenized(texts)
        except DataError as error:
            raise error.located(tensor=self.text_key) from None

    def count_tokens(self) -> collections.Counter[bytes]:
        def count(batch: pa.RecordBatch) -> dict[bytes, int]:
            tokens, counts = pc.value_counts(self.tokens(batch)[2]).flatten()
            return dict(zip(tokens.to_pylist(), counts.to_pylist(), strict=True))

        total: collections.Counter[bytes] = collections.Counter()
        for counts in self.source.project([self.text_key]).map_batches(count):
            total.update(counts)
        return total

    def _tokenized(self, texts: pa.Array) -> tuple[np.ndarray, pa.Array]:
        if self.tokenizer is not None:
            lists = _as_lists([*map(self.tokenizer, texts.to_pylist())])
        elif self.batch_tokenizer is not None:
            lists = self.batch_tokenizer(texts)
        else:
            splits, tokens = access.list_parts(pc.utf8_split_whitespace(texts))
            # Arrow gives an empty token for whitespace at either end.
            is_word = pc.greater(pc.binary_length(tokens), 0)
            kept_before = splits_of(access.to_numpy(is_word, np.dtype(bool)))
            return kept_before[splits], tokens.filter(is_word).view(pa.large_binary())
        if isinstance(lists, pa.Array) and is_list_like(lists.type) and len(lists) == len(texts):
            splits, tokens = access.list_parts(lists)
            if not len(tokens) or (is_binary_like(tokens.type) and not tokens.null_count):
                return splits, tokens.cast(pa.large_binary())
        raise ArgumentError("The tokenizer must return one list of strings for each text.")


def _as_lists(results: list[Sequence[str | bytes]]) -> pa.Array | None:
    if not {str, bytes}.isdisjoint(map(type, results)):  # Arrow would split them into characters.
        return None
    try:
        return pa.array(results, pa.large_list(pa.large_binary()))
    except (pa.ArrowException, TypeError):
        return None


def _as_text(strings: ByteStrings) -> pa.Array:
    try:
        return strings.array.cast(pa.large_string())
    except pa.ArrowInvalid:
        texts = strings.to_objects()
        row = next(
            i for i, text in enumerate(texts) if text.decode(errors="ignore").encode() != text
        )
        raise DataError("it is not UTF-8. Convert the text first.", row=row) from None
