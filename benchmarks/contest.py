"""Checks the sides of one comparison, times them in turn, and works out the ratios."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

from benchmarks import memory
from benchmarks.values import WrongValuesError

# What is saved as JSON.
Result = dict[str, Any]

# Quick contests get more rounds than the least, as their single timings are the noisiest.
_LEAST_ROUNDS = 3
_MOST_ROUNDS = 15
_ENOUGH_SECONDS = 1.0
# Timings this long even out their own noise, so two rounds do.
_LONG_ROUND_SECONDS = 10.0


@dataclasses.dataclass(frozen=True)
class Settings:
    """`epochs` is how many a job that reads files takes in one round."""

    batch_size: int
    peer_seconds: float
    epochs: int = 3


@dataclasses.dataclass
class Side:
    """One way to do a job.

    Attributes:
        run: does the job once and returns the seconds that all of the contest's rows take.
        check: raises WrongValuesError unless the job gives the workload's values. It also warms up.
        timed_rows: set if `run` works from a timing of fewer rows.
        first_batch_seconds: where `run` leaves out the wait for its first batch, it notes it here.
        gil_share: does the job once more, and returns the GIL's share of its CPU time.
    """

    name: str
    run: Callable[[], float]
    check: Callable[[], object]
    disk_bytes: int | None = None
    timed_rows: int | None = None
    first_batch_seconds: list[float] = dataclasses.field(default_factory=list)
    gil_share: Callable[[], float | None] | None = None


@dataclasses.dataclass(frozen=True)
class Contest:
    """Each of `ours` is set against the fastest of `peers`. `limit` is timed beside them."""

    ours: list[Side]
    peers: list[Side]
    measures_memory: bool = True
    limit: Side | None = None


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def drain(items: Iterable[object]) -> None:
    for _ in items:
        pass


def hold(contest: Contest, rows: int | None, repeats: int | None) -> list[Result]:
    """Return one comparison for each pair of sides. A ratio above 1 means that ours is faster."""
    sides = [*contest.ours, *contest.peers, *filter(None, [contest.limit])]
    for side in sides:
        try:
            side.check()
        except WrongValuesError as error:
            raise WrongValuesError(f"{side.name}: {error}.") from None
    seconds, peaks = _time_in_turn(sides, repeats, contest.measures_memory)

    def record(side: Side) -> Result:
        median, waits = statistics.median(seconds[side.name]), side.first_batch_seconds
        return {
            "name": side.name,
            "seconds": seconds[side.name],
            "median_seconds": median,
            "rows_per_second": rows and rows / median,
            "timed_rows": side.timed_rows or rows,
            "added_peak_bytes": peaks.get(side.name),
            "disk_bytes": side.disk_bytes,
            "first_batch_seconds": statistics.median(waits) if waits else None,
            "gil_share": side.gil_share and side.gil_share(),
        }

    peers = [record(side) for side in contest.peers]
    limit = {"limit": contest.limit and record(contest.limit)}
    fastest, *slower = sorted(peers, key=lambda peer: peer["median_seconds"])
    return [_compare(record(side), fastest, slower) | limit for side in contest.ours]


def _time_in_turn(
    sides: list[Side], repeats: int | None, measures_memory: bool
) -> tuple[dict[str, list[float]], dict[str, int]]:
    seconds: dict[str, list[float]] = {side.name: [] for side in sides}
    peaks = {}
    start = time.perf_counter()
    for round_number in range(repeats or _MOST_ROUNDS):
        if repeats is None and _is_enough(round_number, time.perf_counter() - start):
            break
        for side in reversed(sides) if round_number % 2 else sides:
            # Resetting makes a side fault its pages in again, so it disturbs one round only.
            resident = memory.reset_peak() if measures_memory and round_number == 0 else None
            seconds[side.name].append(side.run())
            if resident is not None:
                peaks[side.name] = max(0, (memory.peak_bytes() or 0) - resident)
    return seconds, peaks


def _is_enough(rounds: int, seconds: float) -> bool:
    if rounds >= _LEAST_ROUNDS:
        return seconds > _ENOUGH_SECONDS
    return rounds >= 2 and seconds > rounds * _LONG_ROUND_SECONDS


def _compare(ours: Result, peer: Result, slower: list[Result]) -> Result:
    ratios = [theirs / own for own, theirs in zip(ours["seconds"], peer["seconds"], strict=True)]
    return {
        "ratio": statistics.median(ratios),
        "spread": [min(ratios), max(ratios)],
        "ours": ours,
        "peer": peer,
        "slower_peers": slower,
    }
