"""PyTorch's DataLoader, served without importing PyTorch."""

import inspect
import sys
import warnings
from typing import NamedTuple

from tfxio_lite.errors import ArgumentError

_SPLIT_REMEDY = (
    "Pass split_workers=True to the Loader, so that each process gets its own batches, or "
    "split_workers=False if the wrapper divides the work itself."
)


class IterableForTorch:
    """DataLoader iterates over instances, where it would otherwise index them."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # `isinstance` reads this first, so it works however late PyTorch is imported.
        base = getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None)
        if base is not None:
            base.register(IterableForTorch)
        return type(self)


class Turn(NamedTuple):
    """A process makes the batch `first` of a pass, and then one in every `processes`."""

    first: int = 0
    processes: int = 1


class Process(NamedTuple):
    """One of a DataLoader's processes.

    Attributes:
        loop: a number that it has in common with those that were started with it.
        dataset: its copy of what the DataLoader was given.
    """

    number: int
    processes: int
    loop: int
    dataset: object

    @property
    def is_wrapper(self) -> bool:
        return not isinstance(self.dataset, IterableForTorch)


def this_process() -> Process | None:
    """Return None outside a DataLoader's processes."""
    torch_data = sys.modules.get("torch.utils.data")
    info = None if torch_data is None else torch_data.get_worker_info()
    if info is None:
        return None
    loop = hash((info.seed - info.id, info.num_workers))
    return Process(info.id, info.num_workers, loop, info.dataset)


def turn_of(loader: object, split: bool | None, *, is_copy: bool, is_sharded: bool) -> Turn:
    """Return which batches of `loader` this process is to make.

    Args:
        split: the loader's `split_workers`.
        is_copy: whether the loader was made in the main process.
    """
    process = this_process()
    if process is None or process.processes == 1 or split is False:
        return Turn()
    if split or _passes_on(process.dataset, loader):
        return Turn(process.number, process.processes)
    # A dataset that is indexed has its work divided by the DataLoader's sampler.
    if isinstance(process.dataset, sys.modules["torch.utils.data"].IterableDataset):
        _check_wrapper(process, is_copy, is_sharded)
    return Turn()


def _passes_on(dataset: object, loader: object) -> bool:
    """Whether the dataset is the loader, or is known to yield all that the loader does."""
    if dataset is loader:
        return True
    chain = sys.modules["torch.utils.data"].ChainDataset
    if not isinstance(dataset, chain) or type(dataset).__iter__ is not chain.__iter__:
        return False
    # Looking into a generator of datasets would use it up.
    parts = dataset.datasets if isinstance(dataset.datasets, list | tuple) else ()
    return any(_passes_on(part, loader) for part in parts)


def _check_wrapper(process: Process, is_copy: bool, is_sharded: bool) -> None:
    """Splitting here would lose rows if the wrapper splits too, so its author must choose."""
    asks = _caller_asks_for_process()
    if asks and not is_copy:  # It made this loader for this process.
        return
    wrapper = f"{type(process.dataset).__name__} wraps a Loader"
    problem = f"each of the DataLoader's {process.processes} processes reads all its batches"
    if not asks and (is_copy or not is_sharded):
        raise ArgumentError(f"{wrapper}, so {problem}, and rows repeat. {_SPLIT_REMEDY}")
    warnings.warn(f"{wrapper}, so {problem}, and rows may repeat. {_SPLIT_REMEDY}", stacklevel=4)


def _caller_asks_for_process() -> bool:
    """Whether any function that led here asks PyTorch which process it is in."""
    frame = inspect.currentframe()
    while frame is not None and "get_worker_info" not in frame.f_code.co_names:
        frame = frame.f_back
    return frame is not None
