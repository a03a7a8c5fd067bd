"""What validation reports."""

import dataclasses
from collections.abc import Iterator

from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.sources.display.tables import format_count
from tfxio_lite.typing import Scalar


@dataclasses.dataclass(frozen=True)
class Anomaly:
    """One way in which a feature, or the data as a whole, departs from its schema.

    Attributes:
        feature: its name, with a dot before each field of a struct. "" for the whole data.
        kind: "missing", "type", "shape", "domain", "unique" or "size".
        count: how many rows are affected.
        row: the first of them, as `source.take` counts. None if no one row is at fault.
        value: what is wrong in that row: a value, or a number of values.
        file: the file that holds that row, and `file_row` its place there.
    """

    feature: str
    kind: str
    description: str
    count: int
    row: int | None = None
    value: Scalar | None = None
    file: str | None = None
    file_row: int | None = None

    def __str__(self) -> str:
        if self.kind == "size":
            return f"The data {self.description}"
        found = "" if self.value is None else f": {self.value!r:.80}"
        example = "" if self.row is None else f", such as row {self.row}{found}"
        return f"{self.feature!r} {self.description} ({format_count(self.count, 'row')}{example})"


def size_anomalies(constraints: schema_pb2.DatasetConstraints, rows: int) -> Iterator[Anomaly]:
    has = f"has {format_count(rows, 'row')}"
    least, most = constraints.min_examples_count, constraints.max_examples_count
    if not rows and not constraints.HasField("min_examples_count"):
        yield Anomaly("", "size", "has no rows", rows)
    if rows < least:
        yield Anomaly("", "size", f"{has}, but min_examples_count is {least:,}", rows)
    if constraints.HasField("max_examples_count") and rows > most:
        yield Anomaly("", "size", f"{has}, but max_examples_count is {most:,}", rows)
