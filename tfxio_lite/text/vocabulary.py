"""Tokens and their ids."""

import collections
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Self

import msgspec
import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Meta

from tfxio_lite.errors import ArgumentError, CorruptionError, OutOfRangeError, whole_number
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.storage.filesystems.replacing import replace_file
from tfxio_lite.typing import FileSystemLike, JsonObject, PathLike
from tfxio_lite.versioned import MALFORMED, NewerVersionError, Readers, to_document

_RESERVED = (b"<pad>", b"<unk>", b"<s>", b"</s>")


class VocabularyV1(msgspec.Struct, tag_field="version", tag=1):
    """What Vocabulary.save writes."""

    sha256: Annotated[
        str, Meta(description="Of each token's length in 8 little-endian bytes, then its bytes.")
    ]
    tokens: Annotated[
        list[str],
        Meta(
            description="In the order of their ids, from <pad>, <unk>, <s> and </s> on. A byte "
            "that is not UTF-8 stands as U+DC00 plus its value."
        ),
    ]


def _read_version_1(document: JsonObject) -> tuple[list[bytes], str]:
    model = msgspec.convert(document, VocabularyV1)
    return [token.encode(errors="surrogateescape") for token in model.tokens], model.sha256


READERS = Readers("version", {1: _read_version_1})


class Vocabulary:
    """The tokens that occur at least `min_freq` times, most frequent first, after four markers.

    Tokens are bytes; a `str` stands for its UTF-8. Ties go by the bytes, so the ids do not depend
    on the order of the sequences.

    Args:
        tokenized_sequences: a list of tokens for each sentence.
        min_freq: how often a token must occur to get an id.

    Attributes:
        pad_id: the id of padding.
        unk_id: that of every token that is not in the vocabulary.
        bos_id: that of the marker before a sentence.
        eos_id: that of the marker after it.

    Raises:
        ArgumentError: a sequence is one string, or is nested.

    >>> vocabulary = Vocabulary([["to", "be", "or", "not", "to", "be"]], min_freq=2)
    >>> len(vocabulary), vocabulary["be"], vocabulary["or"] == vocabulary.unk_id
    (6, 4, True)
    """

    pad_id = 0
    unk_id = 1
    bos_id = 2
    eos_id = 3

    def __init__(
        self, tokenized_sequences: Iterable[Iterable[str | bytes]], min_freq: int = 1
    ) -> None:
        seen: collections.Counter[str | bytes] = collections.Counter()
        for position, sequence in enumerate(tokenized_sequences):
            tokens = _tokens_of(sequence, f"Sequence {position}")
            try:
                seen.update(tokens)
            except TypeError:
                raise ArgumentError(f"Sequence {position} is nested. Flatten it.") from None
        counts: collections.Counter[bytes] = collections.Counter()
        for token, count in seen.items():
            counts[_as_bytes(token)] += count
        self._set_tokens(_frequent(counts, min_freq))

    @classmethod
    def _of_counts(cls, counts: Mapping[bytes, int], min_freq: int) -> Self:
        return cls._of_tokens(_frequent(counts, min_freq))

    @classmethod
    def _of_tokens(cls, tokens: Sequence[bytes]) -> Self:
        vocabulary = cls.__new__(cls)
        vocabulary._set_tokens(tokens)
        return vocabulary

    def _set_tokens(self, tokens: Sequence[bytes]) -> None:
        self._tokens = tuple(tokens)
        self._ids = {token: index for index, token in enumerate(tokens)}
        self._array = pa.array(tokens, pa.large_binary())

    def __len__(self) -> int:
        return len(self._tokens)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._tokens)

    def __contains__(self, token: str | bytes) -> bool:
        return _as_bytes(token) in self._ids

    def __getitem__(self, token: str | bytes) -> int:
        """Return a token's id, which is `unk_id` for an unknown one."""
        return self._ids.get(_as_bytes(token), self.unk_id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self._tokens == other._tokens

    def __hash__(self) -> int:
        return hash(self._tokens)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self):,} tokens)"

    def encode(self, tokens: Iterable[str | bytes] | pa.Array) -> np.ndarray:
        """Return the int32 id of each token. A null in an Arrow array is an unknown token.

        Args:
            tokens: a list or an Arrow array of text or bytes.

        Raises:
            ArgumentError: a token is of another type.
        """
        if not isinstance(tokens, (pa.Array, pa.ChunkedArray)):
            tokens = pa.array([*map(_as_bytes, _tokens_of(tokens, "The input"))], pa.large_binary())
        try:
            tokens = tokens.cast(pa.large_binary())
        except pa.ArrowNotImplementedError:
            raise ArgumentError(f"A token is bytes or valid text, not {tokens.type}.") from None
        ids = pc.index_in(tokens, value_set=self._array)
        return np.array(ids.fill_null(self.unk_id))

    def decode(self, ids: npt.ArrayLike) -> list[bytes]:
        """Return the token of each id.

        Args:
            ids: an array or a list of integers. It is flattened.

        Raises:
            OutOfRangeError: one of them is no id.
        """
        numbers = np.asarray(ids).reshape(-1).tolist()
        for number in numbers:
            if type(number) is not int or not 0 <= number < len(self):
                raise OutOfRangeError(f"{number!r} is not an id of these {len(self):,} tokens.")
        return [self._tokens[number] for number in numbers]

    def save(self, path: PathLike, *, filesystem: FileSystemLike | None = None) -> None:
        """Write JSON. A failure leaves an earlier file as it was.

        Args:
            path: the file, as a path or a URI.
            filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.

        Raises:
            StorageError: it could not be written.
        """
        tokens = [token.decode(errors="surrogateescape") for token in self._tokens]
        document = to_document(VocabularyV1(digest_of(self), tokens))
        data, location = json.dumps(document, indent=0).encode(), resolve(path, filesystem)
        location.parent.make_folder()
        replace_file(location, data)

    @classmethod
    def load(cls, path: PathLike, *, filesystem: FileSystemLike | None = None) -> Self:
        """Return the vocabulary that `save` wrote.

        Args:
            path: the file, as a path or a URI.
            filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.

        Raises:
            NotFoundError: there is no such file.
            CorruptionError: it is damaged, is no vocabulary, or is of a newer version.
        """
        location = resolve(path, filesystem)
        data = location.read_bytes()
        try:
            tokens, digest = READERS.read(json.loads(data))
            if digest_of(tokens) == digest:
                return cls._of_tokens(tokens)
            problem = "does not match its checksum. Restore it, or build it again"
        except NewerVersionError as error:
            problem = f"has version {error.version}. Upgrade tfxio_lite to read it"
        except MALFORMED as error:
            problem = f"is not a vocabulary ({error!r:.100}). Write one with Vocabulary.save"
        raise CorruptionError(f"{location} {problem}.")


def digest_of(vocabulary: Iterable[bytes]) -> str:
    framed = (len(token).to_bytes(8, "little") + token for token in vocabulary)
    return hashlib.sha256(b"".join(framed)).hexdigest()


def _frequent(counts: Mapping[bytes, int], min_freq: int) -> list[bytes]:
    least = whole_number("min_freq", min_freq, 0)
    kept = [token for token, count in counts.items() if count >= least and token not in _RESERVED]
    return [*_RESERVED, *sorted(kept, key=lambda token: (-counts[token], token))]


def _tokens_of(sequence: object, what: str) -> Iterator[str | bytes]:
    tokens = sequence.numpy() if hasattr(sequence, "numpy") else sequence
    if isinstance(tokens, (str, bytes)):
        raise ArgumentError(f"{what} is one string. Split it into tokens.")
    if not isinstance(tokens, Iterable):
        raise ArgumentError(f"{what} must be a list of tokens, not {sequence!r:.60}.")
    return iter(tokens)


def _as_bytes(token: str | bytes) -> bytes:
    if isinstance(token, bytes):
        return bytes(token)
    try:
        return str.encode(token)
    except (TypeError, UnicodeError):
        raise ArgumentError(f"A token is bytes or valid text, not {token!r:.60}.") from None
