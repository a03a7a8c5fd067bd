"""A progress bar where someone is watching, and none in a log."""

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm


def progress_bar(
    wanted: bool | None, description: str, total: int | None, unit: str = " rows"
) -> "tqdm":
    """Return a tqdm bar that counts rows, or None. `wanted=None` shows one if it can be seen."""
    if not (_is_watched() if wanted is None else wanted):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Without widgets, a notebook gets the plain bar.
        from tqdm.auto import tqdm
    return tqdm(desc=description, total=total, unit=unit, unit_scale=True, dynamic_ncols=True)


@contextlib.contextmanager
def counting(
    wanted: bool | None, description: str, total: int | None, unit: str = " rows"
) -> Iterator[Callable[[int], object]]:
    """Yield the function that advances a `progress_bar`, or that does nothing if there is none."""
    if (bar := progress_bar(wanted, description, total, unit)) is None:
        yield lambda count: None
        return
    with bar:
        yield bar.update


def _is_watched() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") or (sys.stderr is not None and sys.stderr.isatty())
