"""A source of sentences seen as a source of token ids."""

import collections
import dataclasses
import hashlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.arrow.types import is_binary_like, is_list_like
from tfxio_lite.conversion.codecs.dense import DenseCodec
from tfxio_lite.conversion.converter import TensorsToRecordBatchConverter
from tfxio_lite.errors import ArgumentError, DataError, unknown_name
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.sources.contract import Format, Fragment
from tfxio_lite.sources.prefetch import map_ahead
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.snapshots import Snapshot
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, Spec
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import Dense, RaggedArray, splits_of
from tfxio_lite.text.markers import spelled_markers
from tfxio_lite.text.vocabulary import Vocabulary, digest_of


@dataclasses.dataclass(frozen=True)
class Sentences:
    """A source's texts and labels, and how a text is split."""

    source: Source
    text_key: str
    label_key: str | None
    tokenizer: Callable[[str], Sequence[Any]] | None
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

    def scalars(self, fragment: Fragment, name: str) -> Dense:
        layout = self.source.layouts[name]
        column = self.source.format.read(fragment, layout.values).column(0)
        spec = DenseSpec([None], layout.spec.dtype)
        scalar = Layout(layout.path, "dense", spec, layout.values, default=layout.default)
        try:
            return DenseCodec(scalar).decode([column])
        except DataError as error:
            raise self._located(error, fragment, name) from None

    def tokens(self, fragment: Fragment) -> tuple[pa.Array, np.ndarray, pa.Array]:
        """Return the texts of a fragment, and the row splits and values of their tokens."""
        strings = cast(ByteStrings, self.scalars(fragment, self.text_key))
        try:
            texts = _as_text(strings)
            return texts, *self._split(texts)
        except DataError as error:
            raise self._located(error, fragment, self.text_key) from None

    def count_tokens(self) -> collections.Counter[bytes]:
        def count(fragment: Fragment) -> dict[bytes, int]:
            tokens, counts = pc.value_counts(self.tokens(fragment)[2]).flatten()
            return dict(zip(tokens.to_pylist(), counts.to_pylist(), strict=True))

        total: collections.Counter[bytes] = collections.Counter()
        for counts in map_ahead(count, self.source.fragments):
            total.update(counts)
        return total

    def _split(self, texts: pa.Array) -> tuple[np.ndarray, pa.Array]:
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

    def _located(self, error: DataError, fragment: Fragment, name: str) -> DataError:
        column = self.source.layouts[name].values[0]
        path, row = self.source.format.locate(fragment, error.row or 0, column)
        return error.located(tensor=name, origin=path, row=row)


def _as_lists(results: list[Any]) -> pa.Array | None:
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


class TokenIds(Format):
    """The columns `token_ids` and `label`."""

    def __init__(self, sentences: Sentences, vocabulary: Vocabulary, add_markers: bool) -> None:
        self._sentences, self._vocabulary, self._add_markers = sentences, vocabulary, add_markers
        specs: dict[str, Spec] = {"token_ids": RaggedSpec([None, None], "int32")}
        if sentences.label_key is not None:
            label_dtype = sentences.source.layouts[sentences.label_key].spec.dtype
            specs["label"] = DenseSpec([None], label_dtype)
        self._converters = {
            name: TensorsToRecordBatchConverter({name: spec}) for name, spec in specs.items()
        }

    @property
    def description(self) -> str:
        return f"token ids of {self._sentences.source.format.description}"

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(each.arrow_schema().field(0) for each in self._converters.values())

    @property
    def fragments(self) -> Sequence[Fragment]:
        return self._sentences.source.fragments

    @property
    def snapshots(self) -> Sequence[Snapshot]:
        return self._sentences.source.format.snapshots

    @property
    def fingerprint(self) -> str:
        sentences = self._sentences
        tokenizer = sentences.tokenizer or sentences.batch_tokenizer
        parts = [
            sentences.source.format.fingerprint,
            sentences.text_key,
            getattr(tokenizer, "__qualname__", type(tokenizer).__qualname__),
            digest_of(self._vocabulary),
            self._add_markers,
        ]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        arrays = [
            self._converters[name].convert({name: self._value(fragment, name)}).column(0)
            for name in columns
        ]
        schema = pa.schema([self.schema.field(name) for name in columns])
        return make_batch(arrays, schema, fragment.num_rows)

    def locate(self, fragment: Fragment, row: int, column: str) -> tuple[str, int]:
        source = self._sentences.source
        return source.format.locate(
            fragment, row, source.layouts[self._sentences.text_key].values[0]
        )

    def _value(self, fragment: Fragment, name: str) -> Any:
        if name == "label":
            return self._sentences.scalars(fragment, str(self._sentences.label_key))
        texts, splits, tokens = self._sentences.tokens(fragment)
        ids = self._vocabulary.encode(tokens)
        spelled = spelled_markers(texts, splits, ids, ends_are_markers=not self._add_markers)
        ids[spelled] = self._vocabulary.unk_id  # No vocabulary has an id for them as words.
        if not self._add_markers:
            if len(spelled):
                warnings.warn(
                    "A sentence spells out <s>, </s> or <pad> between its ends, where it is read "
                    "as an unknown word. If it marks an end, give each sentence a row of its own. "
                    "If it is text, pass add_markers=True.",
                    stacklevel=2,
                )
            return RaggedArray(ids, splits)
        ends = np.stack([splits[:-1], splits[1:]], axis=1).reshape(-1)
        markers = np.tile([self._vocabulary.bos_id, self._vocabulary.eos_id], len(splits) - 1)
        return RaggedArray(np.insert(ids, ends, markers), splits + 2 * np.arange(len(splits)))
