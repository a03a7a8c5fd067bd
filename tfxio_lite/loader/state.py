"""A loader's saved position: small JSON, with all that the order of rows depends on."""

import functools
from collections.abc import Sequence
from typing import Annotated, NamedTuple, NotRequired, TypedDict, cast

import msgspec
from msgspec import Meta

from tfxio_lite.errors import ArgumentError
from tfxio_lite.loader.order import Order
from tfxio_lite.sources.contract import DatasetVersion
from tfxio_lite.sources.source import Source
from tfxio_lite.typing import JsonObject
from tfxio_lite.versioned import MALFORMED, NewerVersionError, Readers, to_document

_Number = Annotated[int, Meta(ge=0, lt=1 << 62)]


class DataV1(TypedDict):
    """The data that was read."""

    rows: int
    fingerprint: Annotated[str, Meta(description="Of the content and its row groups, not paths.")]


class SettingsV1(TypedDict):
    """All that must match on resuming."""

    shuffle: bool
    seed: NotRequired[Annotated[int, Meta(description="If shuffled.")]]
    global_batch_size: NotRequired[Annotated[int, Meta(description="If shuffled.")]]
    shuffle_buffer_size: NotRequired[Annotated[int, Meta(description="If shuffled.")]]
    batch_size: NotRequired[Annotated[int, Meta(description="Unless shuffled.")]]
    workers: NotRequired[Annotated[int, Meta(description="Unless shuffled.")]]
    drop_remainder: bool
    bucket_by: str | None
    pad: Annotated[
        dict[str, list[int | str | None]],
        Meta(description="For each padded tensor: length, multiple, max_length and overflow."),
    ]


class StateV1(msgspec.Struct, omit_defaults=True, tag_field="version", tag=1):
    """What Loader.state_dict returns."""

    first_epoch: Annotated[_Number, Meta(description="The epoch at which the pass began.")]
    epoch: _Number
    step: Annotated[_Number, Meta(description="How many global batches of the epoch are consumed.")]
    data: DataV1
    settings: SettingsV1
    dataset_versions: Annotated[
        list[_Number], Meta(description="Of each dataset that was read. Only messages use them.")
    ] = []


class StateV2(StateV1, tag=2):
    """The same, for a place in version 2 of the shuffle."""


# A state has the version of the shuffle that it counts in.
_MODELS = {1: StateV1, 2: StateV2}


class Position(NamedTuple):
    """`step` global batches of `epoch` are consumed, in a pass that began at `first_epoch`."""

    first_epoch: int = 0
    epoch: int = 0
    step: int = 0
    shuffle_version: int = 1

    def rewound(self) -> "Position":
        """Return the start of the same pass."""
        return self._replace(epoch=self.first_epoch, step=0)


def data_identity(source: Source) -> JsonObject:
    return {"rows": source.num_rows, "fingerprint": source.fragments_digest[:32]}


def order_settings(order: Order) -> JsonObject:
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


def to_state(position: Position, source: Source, settings: JsonObject) -> JsonObject:
    model, place = _MODELS[position.shuffle_version], position[:3]
    data, versions = data_identity(source), [each.number for each in source.format.versions]
    return to_document(model(*place, cast(DataV1, data), cast(SettingsV1, settings), versions))


def _read(version: int, document: JsonObject) -> tuple[Position, JsonObject, JsonObject, list[int]]:
    state = msgspec.convert(document, _MODELS[version])
    # The model drops a setting that it does not know, but that too must count as a difference.
    return (
        Position(state.first_epoch, state.epoch, state.step, version),
        document["data"],
        document["settings"],
        state.dataset_versions,
    )


READERS = Readers("version", {version: functools.partial(_read, version) for version in _MODELS})


def from_state(state: object, source: Source, settings: JsonObject, epoch_steps: int) -> Position:
    """Return the position, once it is known to be one in this data under these settings."""
    try:
        position, saved_data, saved_settings, saved_versions = READERS.read(state)
    except NewerVersionError as error:
        raise ArgumentError(
            f"The loader state has version {error.version}. Upgrade tfxio_lite."
        ) from None
    except MALFORMED:
        raise ArgumentError(
            f"This is not a loader state: {state!r:.200}. Pass what state_dict() returned."
        ) from None
    data = data_identity(source)
    differences = _differences(saved_data, data) + _differences(saved_settings, settings)
    if differences:
        what = "data" if saved_data != data else "settings"
        advice = _versions_to_open(saved_versions, source.format.versions) * (what == "data")
        raise ArgumentError(
            f"The state is of other {what}: {'; '.join(differences)}. {advice}Use the data and "
            "settings that it was saved with, or start anew."
        )
    if position.epoch < position.first_epoch or position.step >= max(epoch_steps, 1):
        raise ArgumentError(f"The state's {position} lies outside an epoch of {epoch_steps} steps.")
    return position


def _versions_to_open(saved: Sequence[int], current: Sequence[DatasetVersion]) -> str:
    if len(saved) != len(current):
        return ""
    sentences = (
        f"It was saved at version {number}, and {now.dataset} is open at version {now.number}: "
        f"pass version={number} to open_dataset. "
        for number, now in zip(saved, current, strict=True)
        if number != now.number
    )
    return "".join(dict.fromkeys(sentences))


def _differences(saved: JsonObject, current: JsonObject) -> list[str]:
    # The other settings of a shuffled and an unshuffled loader cannot be compared.
    keys = ["shuffle"] if saved.get("shuffle") != current.get("shuffle") else {**current, **saved}
    return [
        f"{key} was {saved.get(key)!r:.200} and is now {current.get(key)!r:.200}"
        for key in keys
        if saved.get(key) != current.get(key)
    ]
