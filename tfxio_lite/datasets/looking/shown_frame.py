"""The frame that `as_dataframe` returns. Importing this module loads pandas."""

from typing import ClassVar

import numpy as np
import pandas as pd

from tfxio_lite.datasets.features import ClassLabel, FeatureConnector, Image
from tfxio_lite.datasets.looking.pictures import as_picture, label_text
from tfxio_lite.sources.display.tables import escape, shortened
from tfxio_lite.sources.display.thumbnails import small_png

_THUMBNAIL_PIXELS = 128
_SHOWN_ITEMS = 8
_CELL_CHARACTERS = 300


class ShownFrame(pd.DataFrame):
    """A frame whose cells a notebook shows by what their features mean."""

    _metadata: ClassVar[list[str]] = ["_features"]
    _features: dict[str, FeatureConnector]

    def _repr_html_(self) -> str:
        shown = self.head(pd.get_option("display.max_rows") or len(self))
        features = getattr(self, "_features", {})
        header = "".join(f"<th>{escape(str(name))}</th>" for name in ["", *shown.columns])
        columns = [[_cell(x, features.get(name)) for x in cells] for name, cells in shown.items()]
        rows = "".join(
            f"<tr><th>{escape(str(index))}</th><td>{'</td><td>'.join(cells)}</td></tr>"
            for index, *cells in zip(shown.index, *columns, strict=True)
        )
        rest = f"<p>{len(shown):,} of {len(self):,} rows</p>" if len(shown) < len(self) else ""
        return f'<table class="dataframe"><tr>{header}</tr>{rows}</table>{rest}'


def _cell(value: object, feature: FeatureConnector | None) -> str:
    if isinstance(feature, Image) and isinstance(value, np.ndarray) and value.ndim >= 3:
        return _thumbnail(value, feature) if value.ndim == 3 else _items(value, feature)
    if isinstance(feature, ClassLabel) and isinstance(value, (int, np.integer)):
        name = label_text(feature, int(value))
        return escape(f"{value} ({name})" if name else str(value))
    if isinstance(feature, ClassLabel) and isinstance(value, np.ndarray) and value.ndim:
        return _items(value, feature)
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return escape(shortened(text, _CELL_CHARACTERS))


def _items(values: np.ndarray, feature: FeatureConnector) -> str:
    more = f" … {len(values):,} in all" if len(values) > _SHOWN_ITEMS else ""
    return " ".join(_cell(item, feature) for item in values[:_SHOWN_ITEMS]) + more


def _thumbnail(pixels: np.ndarray, feature: Image) -> str:
    return f'<img src="{small_png(as_picture(pixels, feature), _THUMBNAIL_PIXELS)}" alt="">'
