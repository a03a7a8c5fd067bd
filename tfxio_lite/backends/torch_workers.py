"""PyTorch's DataLoader, served without importing PyTorch."""

import sys
from typing import Any


def accept_as_dataset(iterable_class: type) -> None:
    """Make DataLoader iterate over instances, where it would otherwise index them."""
    torch_data = sys.modules.get("torch.utils.data")
    if torch_data is not None:
        torch_data.IterableDataset.register(iterable_class)


def turn_of(dataset: Any) -> tuple[int, int]:
    """Return which DataLoader process this is, and of how many, if they all read `dataset`.

    A dataset that merely wraps it does its own splitting.
    """
    torch_data = sys.modules.get("torch.utils.data")
    process = None if torch_data is None else torch_data.get_worker_info()
    if process is None or process.dataset is not dataset:
        return 0, 1
    return process.id, process.num_workers
