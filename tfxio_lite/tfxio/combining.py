"""Sources made of other sources."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from tfxio_lite.errors import ArgumentError
from tfxio_lite.loader.order import checked_seed
from tfxio_lite.sources.source import Source, source_of
from tfxio_lite.tfxio.base import TFXIO, OpenSource
from tfxio_lite.views.concat import Concat
from tfxio_lite.views.mix import Mix
from tfxio_lite.views.zip import Zip


class _Default(str):
    """An argument's value, where the caller did not choose it."""


_DEFAULT_STOP: Any = _Default("first_exhausted")


def zip_sources(*sources: TFXIO | Iterable[TFXIO]) -> TFXIO:
    """Return the sources side by side, as far as the shortest goes.

    A loader yields a tuple with one batch for each input. They stay aligned under shuffling.

    Args:
        *sources: the sources, or one list of them.

    Raises:
        ArgumentError: there are none, or one of them is no source.

    >>> import pyarrow as pa, tfxio_lite as tl
    >>> a, b = tl.open_dataset(pa.table({"x": [1, 2, 3]})), tl.open_dataset(pa.table({"x": [7, 8]}))
    >>> list(tl.Loader(zip_sources(a, b), 2, framework="numpy"))
    [({'x': array([1, 2])}, {'x': array([7, 8])})]
    """
    return _opened(Zip(_inputs("zip_sources", sources)))


def concat_sources(*sources: TFXIO | Iterable[TFXIO]) -> TFXIO:
    """Return the rows of each source in turn. All must have the same tensors.

    Args:
        *sources: the sources, or one list of them.

    Raises:
        ArgumentError: there are none, or their tensors differ.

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
    stop: Literal["first_exhausted", "all_exhausted", "repeat"] = _DEFAULT_STOP,
) -> TFXIO:
    """Return the sources' rows, interleaved at random in the proportion of `weights`.

    Args:
        sources: a list of sources with the same tensors.
        weights: a number for each source. By default they are equal.
        seed: chooses how the rows are interleaved.
        stop: "first_exhausted" ends when one source runs out, and leaves out the others' later
            rows. Unless you pass it yourself, a warning says when that is most of a source. With
            "all_exhausted" the others go on. "repeat" starts a source again whenever it runs out,
            until all rows of all have been used, so the weights hold throughout.

    Raises:
        ArgumentError: the sources' tensors differ, the weights are not valid, or a source that
            is to be repeated is empty.

    >>> import pyarrow as pa, tfxio_lite as tl
    >>> a, b = (tl.open_dataset(pa.table({"x": range(rows)})) for rows in (6, 4))
    >>> [len(mix_sources([a, b], stop=s)) for s in ("first_exhausted", "all_exhausted", "repeat")]
    [8, 10, 12]
    """
    inputs, warns = _inputs("mix_sources", [sources]), stop is _DEFAULT_STOP
    chosen = "first_exhausted" if warns else stop
    return _opened(Mix(inputs, weights, checked_seed("seed", seed), chosen, warns))


def _inputs(function: str, sources: Sequence[object]) -> list[Source]:
    only = sources[0] if len(sources) == 1 else None
    if isinstance(only, Iterable) and not isinstance(only, (str, TFXIO)):  # A source iterates too.
        sources = list(only)
    if not sources:
        raise ArgumentError(f"{function} needs at least one source.")
    return [source_of(source) for source in sources]


def _opened(combined: Zip | Concat | Mix) -> TFXIO:
    return OpenSource(Source.of(combined, combined.layouts))
