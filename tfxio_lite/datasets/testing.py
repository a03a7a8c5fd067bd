"""Test code that reads a dataset, without building the dataset."""

import contextlib
import dataclasses
import enum
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from tfxio_lite.datasets import absent
from tfxio_lite.datasets.info.dataset_info import DatasetInfo
from tfxio_lite.datasets.info.splits import SplitDict, SplitInfo
from tfxio_lite.datasets.info.stored import require_named
from tfxio_lite.datasets.random_examples import RandomExamples
from tfxio_lite.datasets.read.config import ReadConfig, SplitLike
from tfxio_lite.datasets.read.selecting import Selected, selection
from tfxio_lite.errors import whole_number
from tfxio_lite.formats.memory import MemoryFormat
from tfxio_lite.prepared.split_expressions import Rows, parse
from tfxio_lite.typing import PathLike

if TYPE_CHECKING:
    import tensorflow as tf

__all__ = ["MockPolicy", "mock_data"]
__getattr__ = absent.module_getattr("testing")

_USUAL_SPLITS = ("train", "validation", "test")
_mocks: list["_Mock"] = []


class MockPolicy(enum.Enum):
    """Each acts as AUTO: features come from the builder's code, or else from stored info."""

    AUTO = enum.auto()
    USE_CODE = enum.auto()
    USE_FILES = enum.auto()


@contextlib.contextmanager
def mock_data(
    num_examples: int = 1,
    num_sub_examples: int = 1,
    max_value: int | None = None,
    *,
    policy: MockPolicy = MockPolicy.AUTO,
    as_dataset_fn: "Callable[..., tf.data.Dataset] | None" = None,
    data_dir: PathLike | None = None,
) -> Iterator[None]:
    """Within the block, builders build nothing, and every split has the same random examples.

    Args:
        num_examples: how many examples each split has.
        num_sub_examples: the fewest items in a sequence.
        max_value: the largest integer.
        policy: taken for TFDS's sake.
        as_dataset_fn: gets the builder and keyword arguments, and returns a dataset to use instead.
        data_dir: where to find the stored info of a dataset whose builder is not imported.

    Returns:
        A context manager.
    """
    mock = _Mock(
        whole_number("num_examples", num_examples, 0),
        whole_number("num_sub_examples", num_sub_examples, 0),
        None if max_value is None else whole_number("max_value", max_value, 0),
        as_dataset_fn,
        data_dir,
    )
    _mocks.append(mock)
    try:
        yield
    finally:
        _mocks.remove(mock)
        for info in mock.given_splits:
            info.splits = SplitDict()


def active_mock() -> "_Mock | None":
    return _mocks[-1] if _mocks else None


@dataclasses.dataclass(eq=False)
class _Mock:
    num_examples: int
    num_sub_examples: int
    max_value: int | None
    as_dataset_fn: "Callable[..., tf.data.Dataset] | None"
    data_dir: PathLike | None
    given_splits: list[DatasetInfo] = dataclasses.field(default_factory=list)

    def prepare(self, info: DatasetInfo) -> None:
        """Only the builder's hooks would tell the splits, so the usual ones stand in."""
        if not info.splits:
            info.splits = SplitDict(map(self._split, _USUAL_SPLITS))
            self.given_splits.append(info)

    def select(self, info: DatasetInfo, split: SplitLike, config: ReadConfig) -> Selected:
        parse(split)
        features = require_named(info.features)
        examples = RandomExamples(self.num_sub_examples, self.max_value)
        rows = MemoryFormat(examples.table(features, self.num_examples))
        splits, formats = SplitDict([self._split("mock")]), {"mock": rows}
        everything = [Rows("mock", 0, self.num_examples)]
        return selection(f"mocked {info.name}", features, splits, formats, everything, config)

    def _split(self, name: str) -> SplitInfo:
        return SplitInfo(name, [self.num_examples], 0, filenames=["memory"])
