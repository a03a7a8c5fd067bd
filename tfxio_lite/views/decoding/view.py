"""A source whose images and audio are decoded, row by row as they are read."""

import dataclasses
from collections.abc import Sequence

import pyarrow as pa

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.errors import ArgumentError
from tfxio_lite.features.pixels import ImageDecoder
from tfxio_lite.metadata.layout import Layout, by_name
from tfxio_lite.metadata.stamps import stamp
from tfxio_lite.sources.source import Source
from tfxio_lite.typing import DecodeLike, Json
from tfxio_lite.views.base import View
from tfxio_lite.views.decoding.choosing import Decoder, chosen_decoders
from tfxio_lite.views.decoding.columns import AudioColumns, DecodedColumns, ImageColumns


def decoded(source: Source, decode: DecodeLike) -> Source:
    """Return the source with pixels and samples in the place of the files that `decode` names."""
    chosen = chosen_decoders(source, decode)
    if not chosen:
        return source
    made = [
        ImageColumns(encoded, source.schema, decoder)
        if isinstance(decoder, ImageDecoder)
        else AudioColumns(encoded, source.schema, decoder)
        for encoded, decoder in chosen
    ]
    layouts = [new for layout in source.layouts.values() for new in _replacing(layout, made)]
    schema = pa.schema(_fields(source, layouts, made), source.schema.metadata)
    view = Decode(source, stamp(schema, layouts), made)
    declared = {name: data for name, data in source.declared.items() if name not in view.makers}
    return dataclasses.replace(Source.of(view, by_name(layouts)), declared=declared)


def _replacing(layout: Layout, made: Sequence[DecodedColumns]) -> list[Layout]:
    """Return what stands in a tensor's place. The `path` beside decoded `bytes` goes."""
    for each in made:
        if layout == each.encoded.layout:
            return each.layouts
        if each.encoded.in_struct and layout.values[:-1] == each.encoded.fields:
            return []
    return [layout]


def _fields(
    source: Source, layouts: Sequence[Layout], made: Sequence[DecodedColumns]
) -> list[pa.Field]:
    own = [layout for layout in layouts if source.layouts.get(layout.name) is layout]
    needed = {column for layout in own for column in layout.columns}
    used_up = {column for each in made for column in each.encoded.layout.columns} - needed
    fields = []
    for field in source.schema:
        fields += [] if field.name in used_up else [field]
        for each in made:
            fields += each.fields if each.encoded.layout.values[0] == field.name else []
    names = [field.name for field in fields]
    if taken := [name for name in names if names.count(name) > 1]:
        raise ArgumentError(
            f"Decoding makes a column {taken[0]!r}, and there is one already. Leave that one out, "
            "with columns=."
        )
    return fields


def _changed_settings(decoder: Decoder) -> Json:
    """Defaults are left out, so that a new setting changes no fingerprint."""
    defaults = {field.name: field.default for field in dataclasses.fields(decoder)}
    return sorted((name, value) for name, value in vars(decoder).items() if value != defaults[name])


class Decode(View):
    """Its fragments keep their encoded sizes, so rows are shuffled as they are without it."""

    kind = "decode"
    decodes_media = True

    def __init__(self, parent: Source, schema: pa.Schema, made: Sequence[DecodedColumns]) -> None:
        super().__init__([parent], schema)
        self.makers = {field.name: each for each in made for field in each.fields}
        self.recipe = [(each.layouts[0].name, _changed_settings(each.decoder)) for each in made]

    def parent_columns(self, columns: Sequence[str]) -> Sequence[str]:
        needed = (
            self.makers[name].encoded.layout.columns if name in self.makers else [name]
            for name in columns
        )
        return list(dict.fromkeys(name for names in needed for name in names))

    def convert(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        arrays = dict(zip(self.parent_columns(columns), batch.columns, strict=True))
        for maker in dict.fromkeys(self.makers[name] for name in columns if name in self.makers):
            arrays |= zip((field.name for field in maker.fields), maker(batch), strict=True)
        return make_batch([arrays[name] for name in columns], self.schema_of(columns), len(batch))
