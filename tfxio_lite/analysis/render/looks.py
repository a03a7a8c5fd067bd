"""What the report shows of a source besides its statistics."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfxio_lite.metadata.class_names import class_names_of
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.sources.display.preview import holds_pixels
from tfxio_lite.sources.display.rows import tensor_rows
from tfxio_lite.sources.display.thumbnails import thumbnails
from tfxio_lite.sources.source import Source
from tfxio_lite.sources.take import take
from tfxio_lite.tensors.dtypes import STRING

_SHOWN_IMAGES = 6


class Looks(NamedTuple):
    """By tensor: the names of its classes, and an `<img>` for each of a few of its images."""

    class_names: Mapping[str, Sequence[str]] = {}
    thumbnails: Mapping[str, Sequence[str]] = {}


def looks_of(source: Source) -> Looks:
    """The images come from rows that are spread evenly, since files often lie class by class."""
    names = {name: class_names_of(source.schema, x) for name, x in source.layouts.items()}
    chosen = [name for name, layout in source.layouts.items() if _may_be_images(source, layout)]
    if not chosen or not source.num_rows:
        return Looks(names)
    part = source.project(chosen)
    places = np.unique(np.linspace(0, source.num_rows - 1, _SHOWN_IMAGES).astype(np.int64))
    rows = tensor_rows(take(part, places), part.layouts)
    found = {
        name: [tag for row in rows for tag in thumbnails(row[name], holds_pixels(part, layout))[:1]]
        for name, layout in part.layouts.items()
    }
    return Looks(names, found)


def _may_be_images(source: Source, layout: Layout) -> bool:
    spec = layout.spec
    is_like_pixels = spec.dtype == np.uint8 and len(spec.shape) > 3
    return spec.dtype == STRING or is_like_pixels or holds_pixels(source, layout)
