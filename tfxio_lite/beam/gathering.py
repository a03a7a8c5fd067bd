"""Bring what each bundle has found to one worker, with steps that every runner has."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from tfxio_lite.errors import UnsupportedError

_Keyed = tuple[int, Any]


class Gather(beam.PTransform):
    """Give all of a few small elements as one list, which is empty if there are none."""

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        keyed = elements | "Key" >> beam.Map(_keyed).with_output_types(_Keyed)
        seed = elements.pipeline | "Seed" >> beam.Create([(0, None)]).with_output_types(_Keyed)
        return (
            (keyed, seed)
            | "Flatten" >> beam.Flatten()
            | "Group" >> beam.GroupByKey()
            | "List" >> beam.Map(_without_seed).with_output_types(Any)
        )


def _keyed(element: object) -> _Keyed:
    return 0, element


def _without_seed(group: tuple[int, Iterable[Any]]) -> list[Any]:
    return [element for element in group[1] if element is not None]


def in_one_window(elements: beam.PCollection, user: str) -> beam.PCollection:
    """Return a bounded PCollection in the global window, where it has exactly one pane."""
    if not elements.is_bounded:
        raise UnsupportedError(f"{user} needs all of its input, so it cannot take a stream.")
    if elements.windowing.is_default():
        return elements
    once = beam.WindowInto(
        GlobalWindows(),
        trigger=beam.trigger.DefaultTrigger(),
        accumulation_mode=beam.trigger.AccumulationMode.DISCARDING,
    )
    return elements | "OneWindow" >> once
