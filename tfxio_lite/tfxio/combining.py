"""Sources made of other sources."""

from collections.abc import Iterable, Sequence
from typing import Literal

from tfxio_lite.errors import ArgumentError
from tfxio_lite.loader.order import checked_seed
from tfxio_lite.sources.source import Source, source_of
from tfxio_lite.tfxio.base import TFXIO, OpenSource
from tfxio_lite.views.concat import Concat
from tfxio_lite.views.mix import Mix
from tfxio_lite.views.zip import Zip


def zip_sources(*sources: TFXIO | Iterable[TFXIO]) -> TFXIO:
    """Return the sources side by side, as far as the shortest goes.

    A loader yields a tuple with one batch for each input. They stay aligned under shuffling.

    >>> import pyarrow as pa, tfxio_lite as tl
    >>> a, b = tl.open_dataset(pa.table({"x": [1, 2, 3]})), tl.open_dataset(pa.table({"x": [7, 8]}))
    >>> list(tl.Loader(zip_sources(a, b), 2, framework="numpy"))
    [({'x': array([1, 2])}, {'x': array([7, 8])})]
    """
    return _opened(Zip(_inputs("zip_sources", sources)))


def concat_sources(*sources: TFXIO | Iterable[TFXIO]) -> TFXIO:
    """Return the rows of each source in turn. All must have the same tensors.

    >>> import pyarrow as pa, tfxio_lite as tl
    >>> a = tl.open_dataset(pa.table({"x": [1, 2]}))
    >>> concat_sources(a, a).take(range(4)).to_pydict()
    {'x': [1, 2, 1, 2]}
    """
    return _opened(Concat(_inputs("concat_sources", sources)))


def mix_sources(
    sources: Iterable[TFXIO],
    weights: Sequence[float] | None = None,
    seed: int = 0,
    *,
    stop: Literal["first_exhausted", "all_exhausted"] = "first_exhausted",
) -> TFXIO:
    """Return the sources' rows, interleaved at random in the proportion of `weights`.

    No row is repeated. By default the mixture ends when one source runs out, so the weights hold
    throughout, and the others' later rows are left out. With "all_exhausted" the others go on.

    >>> import pyarrow as pa, tfxio_lite as tl
    >>> a, b = (tl.open_dataset(pa.table({"x": [value] * 6})) for value in "ab")
    >>> len(mix_sources([a, b], [3, 1])), len(mix_sources([a, b], [3, 1], stop="all_exhausted"))
    (8, 12)
    """
    return _opened(
        Mix(_inputs("mix_sources", [sources]), weights, checked_seed("seed", seed), stop)
    )


def _inputs(function: str, sources: Sequence[object]) -> list[Source]:
    only = sources[0] if len(sources) == 1 else None
    if isinstance(only, Iterable) and not isinstance(only, (str, TFXIO)):  # A source iterates too.
        sources = list(only)
    if not sources:
        raise ArgumentError(f"{function} needs at least one source.")
    return [source_of(source) for source in sources]


def _opened(combined: Zip | Concat | Mix) -> TFXIO:
    return OpenSource(Source.of(combined, combined.layouts))
