"""A grid of a dataset's images, with their labels."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from tfxio_lite.datasets.features import ClassLabel, FeatureConnector, Image
from tfxio_lite.datasets.info.dataset_info import DatasetInfo
from tfxio_lite.datasets.looking.frames import by_name, features_by_name
from tfxio_lite.errors import ArgumentError, import_optional, unknown_name, whole_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def show_examples(
    ds: Iterable[object],
    ds_info: DatasetInfo,
    is_batched: bool = False,
    *,
    rows: int = 3,
    cols: int = 3,
    plot_scale: float = 3.0,
    image_key: str | None = None,
    label_key: str | None = None,
) -> "Figure":
    """Show the first images of a dataset with Matplotlib, each above its label.

    Args:
        ds: a `tf.data.Dataset` or a data source, of dicts or of `as_supervised` tuples.
        ds_info: the dataset's info.
        is_batched: whether each element is a batch.
        rows: of the grid.
        cols: of the grid.
        plot_scale: the inches of one cell.
        image_key: which image to show, if there are several.
        label_key: which `ClassLabel` to show. By default, the only one.

    Returns:
        The figure.

    Raises:
        ArgumentError: the dataset has no image, or several and no `image_key`.
        MissingDependencyError: Matplotlib is not installed.
    """
    if isinstance(ds, DatasetInfo):
        raise ArgumentError("The dataset comes first: show_examples(ds, info).")
    features = features_by_name(ds_info.features)
    image_key = _chosen(features, Image, image_key)
    label_key = _chosen(features, ClassLabel, label_key)
    if image_key is None:
        images = [name for name, feature in features.items() if isinstance(feature, Image)]
        advice = f"Pass one of {images} as image_key." if images else "Use as_dataframe."
        raise ArgumentError(f"{ds_info.name} has {len(images)} image features. {advice}")
    pyplot = import_optional("matplotlib.pyplot", "matplotlib")
    count = whole_number("rows", rows) * whole_number("cols", cols)
    examples = list(
        itertools.islice(_examples(ds, ds_info, is_batched, image_key, label_key), count)
    )
    figure = pyplot.figure(figsize=(plot_scale * cols, plot_scale * rows), layout="constrained")
    for position, (pixels, label) in enumerate(examples, 1):
        axes = figure.add_subplot(rows, cols, position, xticks=[], yticks=[])
        axes.imshow(as_picture(pixels, features[image_key]), cmap="gray", vmin=0, vmax=255)
        if label_key is not None and label.dtype.kind in "iu" and not label.ndim:
            name = label_text(features[label_key], int(label)) or "no class"
            axes.set_xlabel(f"{name} ({label})", parse_math=False)
    pyplot.show()
    return figure


def _chosen(features: Mapping[str, FeatureConnector], kind: type, key: str | None) -> str | None:
    names = [name for name, feature in features.items() if isinstance(feature, kind)]
    if key is not None and key not in names:
        raise unknown_name(f"{kind.__name__} feature", key, names)
    return key or (names[0] if len(names) == 1 else None)


def _examples(
    dataset: Iterable[object],
    info: DatasetInfo,
    is_batched: bool,
    image_key: str,
    label_key: str | None,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for element in dataset:
        named = by_name(element, info)
        if image_key not in named:
            raise unknown_name("tensor in the dataset", image_key, named)
        pixels, labels = np.asarray(named[image_key]), np.asarray(named.get(label_key or ""))
        if pixels.ndim != 3 + is_batched:
            raise ArgumentError(
                f"{image_key!r} has the shape {pixels.shape}, which is not that of "
                f"{'a batch of images' if is_batched else 'one image'}. Check is_batched."
            )
        if is_batched:
            yield from zip(
                pixels, labels if labels.ndim else itertools.repeat(labels), strict=False
            )
        else:
            yield pixels, labels


def label_text(feature: FeatureConnector, label: int) -> str:
    """Return a class's name, or nothing for a number that has none, such as -1."""
    if isinstance(feature, ClassLabel) and 0 <= label < (feature.num_classes or 0):
        return feature.int2str(label)
    return ""


def as_picture(pixels: np.ndarray, feature: FeatureConnector) -> np.ndarray:
    """Return uint8 pixels. Masks, depths and normalised images are stretched to be seen."""
    if pixels.dtype != np.uint8 or getattr(feature, "use_colormap", False):
        values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
        pixels = np.round(255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8)
    return pixels[..., 0] if pixels.shape[-1] < 3 else pixels
