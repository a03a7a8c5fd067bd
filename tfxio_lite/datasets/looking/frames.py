"""Examples as a pandas frame, which a notebook shows with pictures and class names."""

from typing import TYPE_CHECKING

from tfxio_lite.datasets.features import Dataset, FeatureConnector, FeaturesDict
from tfxio_lite.datasets.features.containers import Wrapper
from tfxio_lite.datasets.info.dataset_info import DatasetInfo
from tfxio_lite.datasets.read.numpy_views import as_numpy
from tfxio_lite.errors import import_optional

if TYPE_CHECKING:
    import pandas as pd
    import tensorflow as tf


def as_dataframe(ds: "tf.data.Dataset", ds_info: DatasetInfo | None = None) -> "pd.DataFrame":
    """Return all of a dataset's examples as a frame. Call `take` on a large dataset first.

    Args:
        ds: a dataset of single examples.
        ds_info: names the parts of `as_supervised` tuples, and lets a notebook show images and
            class names.

    Returns:
        A row for each example, and a column of NumPy values for each tensor, sorted by name.
        Nested names are joined with `/`.

    Raises:
        MissingDependencyError: pandas is not installed.
    """
    import_optional("pandas", "pandas")
    from tfxio_lite.datasets.looking.shown_frame import ShownFrame

    names = list(by_name(ds.element_spec, ds_info))
    frame = ShownFrame([by_name(example, ds_info) for example in as_numpy(ds)], columns=names)
    frame._features = {} if ds_info is None else features_by_name(ds_info.features)
    return frame


def by_name(example: object, info: DatasetInfo | None) -> dict[str, object]:
    """Return an example's tensors by their whole names. `as_supervised` is undone."""
    if isinstance(example, tuple) and info is not None and info.supervised_keys:
        keys, values = dict(_leaves(info.supervised_keys)), _leaves(example)
        if len(example) == len(info.supervised_keys):
            named = {_renamed(name, keys): value for name, value in values}
            return {name: named[name] for name in sorted(named)}
    return dict(_leaves(example))


def _renamed(position: str, keys: dict[str, object]) -> str:
    for start, key in keys.items():
        if f"{position}/".startswith(f"{start}/"):
            return f"{key}{position.removeprefix(start)}"
    return position


def _leaves(tree: object, name: str = "") -> list[tuple[str, object]]:
    if not isinstance(tree, (dict, tuple)):
        return [(name, tree)]
    items = sorted(tree.items()) if isinstance(tree, dict) else enumerate(tree)
    return [leaf for key, x in items for leaf in _leaves(x, f"{name}/{key}" if name else str(key))]


def features_by_name(feature: FeatureConnector, name: str = "") -> dict[str, FeatureConnector]:
    """Return the feature of each tensor. One in a sequence stands for all of its items."""
    if isinstance(feature, Wrapper) and not isinstance(feature, Dataset):
        return features_by_name(feature.feature, name)
    if not isinstance(feature, FeaturesDict):
        return {name: feature}
    below = (features_by_name(x, f"{name}/{key}" if name else key) for key, x in feature.items())
    return {name: leaf for leaves in below for name, leaf in leaves.items()}
