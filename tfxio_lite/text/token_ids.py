"""A source of sentences seen as a source of token ids."""

import functools
import hashlib
import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.conversion.converter import TensorsToRecordBatchConverter
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, Spec
from tfxio_lite.tensors.values import Dense, RaggedArray
from tfxio_lite.text.markers import spelled_markers
from tfxio_lite.text.tokenizing import Sentences
from tfxio_lite.text.vocabulary import Vocabulary, digest_of
from tfxio_lite.views.base import View


class TokenIds(View):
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
        schema = pa.schema(each.arrow_schema().field(0) for each in self._converters.values())
        parent = sentences.source
        super().__init__([parent], schema, f"token ids of {parent.format.description}")

    @functools.cached_property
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

    def parent_columns(self, columns: Sequence[str]) -> Sequence[str]:
        sentences = self._sentences
        keys = {"token_ids": sentences.text_key, "label": str(sentences.label_key)}
        layouts = [sentences.source.layouts[keys[name]] for name in columns]
        return list(dict.fromkeys(layout.values[0] for layout in layouts))

    def convert(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        arrays = [
            self._converters[name].convert({name: self._value(batch, name)}).column(0)
            for name in columns
        ]
        return make_batch(arrays, self.schema_of(columns), batch.num_rows)

    def _value(self, batch: pa.RecordBatch, name: str) -> Dense | RaggedArray:
        if name == "label":
            return self._sentences.scalars(batch, str(self._sentences.label_key))
        texts, splits, tokens = self._sentences.tokens(batch)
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
