"""Which tensors of a source are images or audio, and what `decode=` asks for each."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from tfxio_lite.arrow.types import list_levels, plain_type
from tfxio_lite.errors import ArgumentError, unknown_name
from tfxio_lite.features.audio import AudioDecoder
from tfxio_lite.features.pixels import ImageDecoder, PackedFloatDecoder, UnblendedDecoder
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.meanings import Meaning, meaning_of
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.nesting import KeyPath, name_of
from tfxio_lite.typing import DecodeLike

Decoder = ImageDecoder | AudioDecoder

_DECODERS: dict[str, type[Decoder]] = {"image": ImageDecoder, "audio": AudioDecoder}


class Encoded(NamedTuple):
    """A tensor of bytes, which may be files.

    Attributes:
        path: the keys of what it decodes to.
        in_struct: it is the `bytes` of Hugging Face's struct, beside a `path`.
    """

    layout: Layout
    path: KeyPath
    meaning: Meaning
    in_struct: bool

    @property
    def fields(self) -> tuple[str, ...]:
        """The column, then any struct fields down to the one that decoding replaces."""
        return self.layout.values[:-1] if self.in_struct else self.layout.values


def encoded_tensors(source: Source) -> dict[str, Encoded]:
    """Return the tensors of bytes, by the name of what each would decode to."""
    found = {}
    for layout in source.layouts.values():
        if layout.spec.dtype != STRING or layout.kind == "sparse":
            continue
        column, *inner = layout.values
        fields = [source.schema.field(column)]
        for name in inner:
            fields.append(_child(fields[-1], name))
        in_struct = bool(inner) and inner[-1] == "bytes"
        path = layout.path
        if in_struct:
            path = (*path[:-1], str(path[-1]).removesuffix(".bytes").removesuffix("[bytes]"))
        meaning = meaning_of(fields[-2 if in_struct else -1])
        found[name_of(path)] = Encoded(layout, path, meaning, in_struct)
    return found


def _child(field: pa.Field, name: str) -> pa.Field:
    return plain_type(list_levels(field.type)[1]).field(name)


def chosen_decoders(source: Source, decode: DecodeLike) -> list[tuple[Encoded, Decoder]]:
    """Check the argument `decode`, and return each tensor that it asks for, with its decoder."""
    tensors = encoded_tensors(source)
    if decode is True:
        decode = {name: True for name, each in tensors.items() if each.meaning.media in _DECODERS}
        if not decode and tensors and (unmarked := _unmarked(tensors)):
            raise ArgumentError(
                "decode=True finds no column that is marked as images or audio. Name one, as in "
                f"decode={{{unmarked!r}: 'image'}}, or leave decode= out."
            )
    if not isinstance(decode, Mapping):
        raise ArgumentError(
            f"decode must be True, or a dict such as {{'image': {{'size': (224, 224)}}}}, not "
            f"{decode!r:.60}."
        )
    if unknown := [name for name in decode if name not in tensors]:
        raise unknown_name("column of encoded files in `decode`", unknown[0], tensors)
    return [
        (tensors[name], _decoder(name, tensors[name].meaning, asked))
        for name, asked in decode.items()
        if asked is not False
    ]


def _unmarked(tensors: Mapping[str, Encoded]) -> str | None:
    return next((name for name, each in tensors.items() if not each.meaning.text), None)


def _decoder(name: str, meaning: Meaning, asked: object) -> Decoder:
    """The medium is the one that is named, or marked, or the only one that takes the settings."""
    if not (asked is True or isinstance(asked, str | Mapping)):
        raise ArgumentError(
            f"decode[{name!r}] must be True, 'image', 'audio' or a dict, not {asked!r:.60}."
        )
    settings = dict(asked) if isinstance(asked, Mapping) else {}
    media = asked if isinstance(asked, str) else settings.pop("media", meaning.media)
    if not media:
        fitting = [each for each in _DECODERS if settings.keys() <= set(_settings_of(each))]
        if len(fitting) != 1:
            raise ArgumentError(
                f"Nothing says whether {name!r} holds images or audio. Add 'media': 'image' or "
                f"'media': 'audio' to the dict of its settings in decode=."
            )
        (media,) = fitting
    if not isinstance(media, str) or media not in _DECODERS:
        raise unknown_name("medium", media, _DECODERS)
    if unknown := [key for key in settings if key not in _settings_of(media)]:
        raise unknown_name(f"{media} setting", unknown[0], _settings_of(media))
    if media == meaning.media == "image":
        declared = {"channels": meaning.channels, "dtype": meaning.dtype}
        settings = {key: value for key, value in declared.items() if value} | settings
        if meaning.dtype == "float32":
            return PackedFloatDecoder(**settings)  # type: ignore[arg-type]
        if meaning.mask and "mask" not in settings:
            return UnblendedDecoder(**settings)  # type: ignore[arg-type]
    if media == meaning.media == "audio":
        declared = {"channels": meaning.channels, "sample_rate": meaning.sample_rate}
        settings = {key: value for key, value in declared.items() if value} | settings
    return _DECODERS[media](**settings)


@functools.cache
def _settings_of(media: str) -> list[str]:
    return [field.name for field in dataclasses.fields(_DECODERS[media])]
