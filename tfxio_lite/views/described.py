"""The same rows, with what their columns mean."""

import dataclasses
from collections.abc import Mapping

from tfxio_lite.metadata.meanings import Meaning, with_meanings
from tfxio_lite.sources.source import Source
from tfxio_lite.views.base import View


def described(source: Source, meanings: Mapping[str, Meaning]) -> Source:
    """Return the source with these meanings, which are given by tensor name."""
    by_column = {
        layout.values[0]: meanings[name]
        for name, layout in source.layouts.items()
        if name in meanings
    }
    if not by_column:
        return source
    schema = with_meanings(source.schema, by_column)
    return dataclasses.replace(source, format=_Described([source], schema))


class _Described(View):
    keeps_fingerprint = True
