"""A loader's saved position: small JSON, with all that the order of rows depends on."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfxio_lite.errors import ArgumentError
from tfxio_lite.loader.order import Order
from tfxio_lite.sources.source import Source

VERSION = 1


class Position(NamedTuple):
    """`step` global batches of `epoch` are consumed, in a pass that began at `first_epoch`."""

    first_epoch: int = 0
    epoch: int = 0
    step: int = 0


def data_identity(source: Source) -> dict[str, Any]:
    sizes = [(fragment.num_rows, fragment.num_bytes) for fragment in source.fragments]
    digest = hashlib.sha256(f"{source.format.fingerprint} {sizes}".encode())
    return {"rows": source.num_rows, "fingerprint": digest.hexdigest()[:32]}


def order_settings(order: Order) -> dict[str, Any]:
    """Return what must match on resuming. Shuffled, that is not the number of workers."""
    if order.shuffle:
        settings = {
            "seed": order.seed,
            "global_batch_size": order.global_batch_size,
            "shuffle_buffer_size": order.shuffle_buffer_size,
        }
    else:
        settings = {"batch_size": order.batch_size, "workers": order.workers}
    return {"shuffle": order.shuffle, **settings, "drop_remainder": order.drop_remainder}


def to_state(position: Position, data: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    return {"version": VERSION, **position._asdict(), "data": data, "settings": settings}


def from_state(
    state: Any, data: dict[str, Any], settings: dict[str, Any], epoch_steps: int
) -> Position:
    """Return the position, once it is known to be one in this data under these settings."""
    version = state.get("version") if isinstance(state, Mapping) else None
    if type(version) is int and version > VERSION:
        raise ArgumentError(f"The loader state has version {version}. Upgrade tfxio_lite.")
    if version != VERSION or not _is_well_formed(state):
        raise ArgumentError(
            f"This is not a loader state: {state!r:.200}. Pass what state_dict() returned."
        )
    differences = _differences(state["data"], data) + _differences(state["settings"], settings)
    if differences:
        what = "data" if state["data"] != data else "settings"
        raise ArgumentError(
            f"The state is of other {what}: {'; '.join(differences)}. Use the data and settings "
            "that it was saved with, or start anew."
        )
    position = Position(*(state[field] for field in Position._fields))
    if position.epoch < position.first_epoch or position.step >= max(epoch_steps, 1):
        raise ArgumentError(f"The state's {position} lies outside an epoch of {epoch_steps} steps.")
    return position


def _is_well_formed(state: Mapping[str, Any]) -> bool:
    numbers = [state.get(field) for field in Position._fields]
    has_parts = all(isinstance(state.get(part), Mapping) for part in ("data", "settings"))
    return has_parts and all(type(number) is int and 0 <= number < 2**62 for number in numbers)


def _differences(saved: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    # The other settings of a shuffled and an unshuffled loader cannot be compared.
    keys = ["shuffle"] if saved.get("shuffle") != current.get("shuffle") else {**current, **saved}
    return [
        f"{key} was {saved.get(key)!r:.200} and is now {current.get(key)!r:.200}"
        for key in keys
        if saved.get(key) != current.get(key)
    ]
