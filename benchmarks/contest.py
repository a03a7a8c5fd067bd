"""Checks the sides of one comparison, times them in turn, and works out the ratios."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

from benchmarks import memory
from benchmarks.values import WrongValuesError

# Quick contests get more rounds than the least, as their single timings are the noisiest.
_LEAST_ROUNDS = 3
_MOST_ROUNDS = 15
_ENOUGH_SECONDS = 2.0


@dataclasses.dataclass(frozen=True)
class Settings:
    batch_size: int
    peer_seconds: float


@dataclasses.dataclass
class Side:
    """One way to do a job.

    Attributes:
        run: does the job once and returns the seconds that all of the contest's rows take.
        check: raises WrongValuesError unless the job gives the workload's values. It also warms up.
        timed_rows: set if `run` works from a timing of fewer rows.
    """

    name: str
    run: Callable[[], float]
    check: Callable[[], object]
    disk_bytes: int | None = None
    timed_rows: int | None = None


@dataclasses.dataclass(frozen=True)
class Contest:
    """Each of `ours` is set against the fastest of `peers`, or with `each_peer`, against each."""

    ours: list[Side]
    peers: list[Side]
    each_peer: bool = False
    measures_memory: bool = True


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def drain(items: Iterable[Any]) -> None:
    for _ in items:
        pass


def hold(contest: Contest, rows: int | None, repeats: int | None) -> list[dict[str, Any]]:
    """Return one comparison for each pair of sides. A ratio above 1 means that ours is faster."""
    sides = [*contest.ours, *contest.peers]
    for side in sides:
        try:
            side.check()
        except WrongValuesError as error:
            raise WrongValuesError(f"{side.name}: {error}.") from None
    seconds, peaks = _time_in_turn(sides, repeats, contest.measures_memory)

    def record(side: Side) -> dict[str, Any]:
        median = statistics.median(seconds[side.name])
        return {
            "name": side.name,
            "seconds": seconds[side.name],
            "median_seconds": median,
            "rows_per_second": rows and rows / median,
            "timed_rows": side.timed_rows or rows,
            "added_peak_bytes": peaks.get(side.name),
            "disk_bytes": side.disk_bytes,
        }

    peers = [record(side) for side in contest.peers]
    if contest.each_peer:
        return [_compare(record(side), peer, []) for side in contest.ours for peer in peers]
    fastest, *slower = sorted(peers, key=lambda peer: peer["median_seconds"])
    return [_compare(record(side), fastest, slower) for side in contest.ours]


def _time_in_turn(
    sides: list[Side], repeats: int | None, measures_memory: bool
) -> tuple[dict[str, list[float]], dict[str, int]]:
    seconds: dict[str, list[float]] = {side.name: [] for side in sides}
    peaks = {}
    start = time.perf_counter()
    for round_number in range(repeats or _MOST_ROUNDS):
        has_enough = round_number >= _LEAST_ROUNDS and time.perf_counter() - start > _ENOUGH_SECONDS
        if repeats is None and has_enough:
            break
        for side in reversed(sides) if round_number % 2 else sides:
            # Resetting makes a side fault its pages in again, so it disturbs one round only.
            resident = memory.reset_peak() if measures_memory and round_number == 0 else None
            seconds[side.name].append(side.run())
            if resident is not None:
                peaks[side.name] = max(0, (memory.peak_bytes() or 0) - resident)
    return seconds, peaks


def _compare(ours: dict[str, Any], peer: dict[str, Any], slower: list[Any]) -> dict[str, Any]:
    ratios = [theirs / own for own, theirs in zip(ours["seconds"], peer["seconds"], strict=True)]
    return {
        "ratio": statistics.median(ratios),
        "spread": [min(ratios), max(ratios)],
        "ours": ours,
        "peer": peer,
        "slower_peers": slower,
    }
