"""PyTorch's DataLoader, served without importing PyTorch."""

import sys


class IterableForTorch:
    """DataLoader iterates over instances, where it would otherwise index them."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # `isinstance` reads this first, so it works however late PyTorch is imported.
        base = getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None)
        if base is not None:
            base.register(IterableForTorch)
        return type(self)


def turn_of(dataset: object) -> tuple[int, int]:
    """Return which DataLoader process this is, and of how many, if they all read `dataset`.

    A dataset that merely wraps it does its own splitting.
    """
    torch_data = sys.modules.get("torch.utils.data")
    process = None if torch_data is None else torch_data.get_worker_info()
    if process is None or process.dataset is not dataset:
        return 0, 1
    return process.id, process.num_workers
