"""Where data departs from a TFMD Schema."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.schema.anomalies import Anomaly, size_anomalies
from tfxio_lite.analysis.schema.distinct import DistinctCount
from tfxio_lite.analysis.schema.domains import (
    Rule,
    domain_rules,
    feature_type_of,
    parsed_as,
    resolved_domain,
)
from tfxio_lite.analysis.schema.joint_features import (
    Joint,
    Path,
    breaches,
    schema_joints,
    sparse_joints,
)
from tfxio_lite.analysis.schema.semantic_domains import semantic_rules, sequence_rules
from tfxio_lite.analysis.schema.unchecked import warn_of_unchecked
from tfxio_lite.analysis.statistics.cells import Cells, array_cells
from tfxio_lite.arrow.batches import empty_batch
from tfxio_lite.errors import unknown_name
from tfxio_lite.formats.csv.format import CsvFormat
from tfxio_lite.metadata.tfmd_schema import is_live
from tfxio_lite.sources.display.tables import format_count
from tfxio_lite.sources.source import Source
from tfxio_lite.typing import Scalar

RowsOf = Callable[[np.ndarray], np.ndarray]


@dataclasses.dataclass
class _Tally:
    """What one check has found. `checked` and `failed` count structs' fields or values."""

    is_tolerated: Callable[["_Tally"], bool]
    checked: int = 0
    failed: int = 0
    rows: int = 0
    row: int | None = None
    value: Scalar | None = None


def find_anomalies(
    source: Source, schema: schema_pb2.Schema, progress: bool | None, environment: str | None
) -> list[Anomaly]:
    # CSV does not say what type a value has, so a value fits any type that it can be read as.
    validator = _Validator(schema, environment, is_text=source.format.logical_name == "csv")
    warn_of_unchecked(schema, validator.applies, environment)
    wanted = {feature.name for feature in schema.feature}
    wanted |= {part[0] for joint in schema_joints(schema) for part in joint.parts}
    columns = tuple(name for name in source.columns if name in wanted)
    format = source.format
    if isinstance(format, CsvFormat):  # A domain lists "1.50" or "True" as the file spells it.
        format = format.with_text([f.name for f in schema.feature if f.type == schema_pb2.BYTES])
    narrowed = Source(format, columns or source.columns[:1], {})
    validator.add(empty_batch(narrowed.schema))  # A column can be absent even from no rows.
    for batch in narrowed.scan(progress, "Validating"):
        validator.add(batch)
    validator.finish()
    anomalies = []
    for (path, kind, description), tally in validator.tallies.items():
        if tally.is_tolerated(tally):
            continue
        column = path[0] if path[0] in columns else next(iter(source.columns), "")
        place = (None, None) if tally.row is None else source.locate(tally.row, column)
        found: Any = (tally.rows, tally.row, tally.value, *place)
        anomalies.append(Anomaly(".".join(path), kind, description, *found))
    order = {feature.name: position for position, feature in enumerate(schema.feature)}
    paths = {".".join(path): order.get(path[0], len(order)) for path, _, _ in validator.tallies}
    anomalies.sort(key=lambda anomaly: paths[anomaly.feature])
    return [*size_anomalies(schema.dataset_constraints, validator.rows), *anomalies]


class _Validator:
    def __init__(self, schema: schema_pb2.Schema, environment: str | None, is_text: bool) -> None:
        known = {*schema.default_environment, *_environments(schema.feature)}
        if environment is not None and environment not in known:
            raise unknown_name("environment", environment, sorted(known))
        self._schema, self._environment, self._is_text = schema, environment, is_text
        self._rules: dict[Path, list[Rule]] = {}
        self._joints = schema_joints(schema)
        self._distinct: dict[Path, tuple[schema_pb2.UniqueConstraints, DistinctCount]] = {}
        self.rows = 0
        self.tallies: dict[tuple[Path, str, str], _Tally] = {}

    def add(self, batch: pa.RecordBatch) -> None:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        features, count = self._schema.feature, batch.num_rows
        self._check_all(features, (), columns, count, lambda rows: rows)
        self._check_joints(self._joints, features, (), columns, count, lambda rows: rows)
        self.rows += count

    def finish(self) -> None:
        """Record what only all the rows together can tell."""
        for path, (bounds, distinct) in self._distinct.items():
            count = distinct.result()
            if count < bounds.min:
                problem = f"has {format_count(count, 'distinct value')}, but its "
                problem += f"unique_constraints ask for at least {bounds.min:,}"
            elif bounds.HasField("max") and count > bounds.max:
                problem = f"has more than the {format_count(bounds.max, 'distinct value')} that "
                problem += "its unique_constraints allow"
            else:
                continue
            self.tallies[path, "unique", problem] = _Tally(_never, rows=self.rows)

    def _check_joints(
        self,
        joints: list[Joint],
        features: Sequence[schema_pb2.Feature],
        parent: Path,
        arrays: dict[str, pa.Array],
        count: int,
        rows_of: RowsOf,
    ) -> None:
        skipped = {f.name for f in features if not self.applies(f)} if joints else set()
        for joint in joints:
            if skipped.isdisjoint(part[0] for part in joint.parts):
                for kind, description, rows in breaches(joint, arrays, count):
                    self._note((*parent, joint.name), kind, description, rows_of(rows))

    def _check_all(
        self,
        features: Sequence[schema_pb2.Feature],
        parent: Path,
        arrays: dict[str, pa.Array],
        count: int,
        rows_of: RowsOf,
    ) -> None:
        for feature in filter(self.applies, features):
            path = (*parent, feature.name)
            if feature.name in arrays:
                self._check(feature, path, array_cells(arrays[feature.name]), rows_of)
            elif not _may_be_absent(feature):
                rows = rows_of(np.arange(count))
                self._note(path, "missing", "is not in the data", rows, is_tolerated=_never)

    def applies(self, feature: schema_pb2.Feature) -> bool:
        environment = self._environment
        if environment is None or not is_live(feature):
            return is_live(feature)
        if environment in feature.in_environment or environment in feature.not_in_environment:
            return environment in feature.in_environment
        return environment in self._schema.default_environment

    def _check(
        self, feature: schema_pb2.Feature, path: Path, cells: Cells, rows_of: RowsOf
    ) -> None:
        self._check_presence(feature, path, cells, rows_of)
        self._check_shape(feature, path, cells, rows_of)
        elements, found = cells.elements, feature_type_of(cells.elements.type)
        self._check_embedding(feature, path, cells, rows_of)
        if feature.HasField("unique_constraints") and path not in self._distinct:
            bounds = feature.unique_constraints
            self._distinct[path] = bounds, DistinctCount(max(bounds.min, bounds.max + 1))
        if pa.types.is_null(elements.type):
            fields = feature.struct_domain.feature
            self._check_all(fields, path, {f.name: pa.nulls(0) for f in fields}, 0, rows_of)
            self._check_sequences(feature, path, cells, rows_of)
            return
        present, positions = cells.without_nulls()

        def rows_of_present(items: np.ndarray) -> np.ndarray:
            return rows_of(cells.rows_of(items if positions is None else positions[items]))

        wanted = feature.type or (schema_pb2.STRUCT if feature.HasField("struct_domain") else found)
        name = schema_pb2.FeatureType.Name(wanted or 0)
        if self._is_text and schema_pb2.STRUCT not in (wanted, found):
            stored = present
            present, is_wrong = parsed_as(stored, wanted)
            wrong = np.flatnonzero(is_wrong)
            problem = f"has values that are not {name}"
            self._note(path, "type", problem, rows_of_present(wrong), _first(stored, wrong))
            self._check_domain(feature, path, present, ~is_wrong, rows_of_present)
            self._check_sequences(feature, path, cells, rows_of)
        elif found != wanted:
            every = np.arange(len(present))
            problem = f"holds {elements.type}, not {name}"
            rows = rows_of_present(every)
            # A column of nothing but nulls fits any type.
            self._note(path, "type", problem, rows, _first(present, every))
        elif found == schema_pb2.STRUCT:
            children = dict(zip([f.name for f in present.type], present.flatten(), strict=True))
            fields = feature.struct_domain.feature
            self._check_all(fields, path, children, len(present), rows_of_present)
            joints = sparse_joints(feature.struct_domain.sparse_feature)
            self._check_joints(joints, fields, path, children, len(present), rows_of_present)
        elif found is not None:
            self._check_domain(feature, path, present, True, rows_of_present)
            self._check_sequences(feature, path, cells, rows_of)
        if found == wanted and found in (schema_pb2.STRUCT, None):
            self._distinct.pop(path, None)
            if _constrains_values(feature):
                problem = f"holds {elements.type}, but its constraints are for numbers or text"
                self._note(path, "type", problem, rows_of_present(np.arange(len(present))))

    def _check_presence(
        self, feature: schema_pb2.Feature, path: Path, cells: Cells, rows_of: RowsOf
    ) -> None:
        presence, (offsets, nulls) = feature.presence, cells.levels[0]
        absent = rows_of(np.empty(0, np.int64) if nulls is None else np.flatnonzero(nulls))
        sizes = len(offsets) - 1
        if fraction := 1 if feature.group_presence.required else presence.min_fraction:
            needed = "every row" if fraction >= 1 else f"at least {100 * fraction:g}% of rows"
            problem = f"is absent, but must be in {needed}"
            self._note(path, "missing", problem, absent, None, sizes, _unless_below(fraction))
        if presence.min_count:
            problem = f"is in fewer than {format_count(presence.min_count, 'row')}"

            def has_enough(tally: _Tally) -> bool:
                # The lack of any row, or of the one that `min_fraction` asks for too, is told once.
                is_told = not self.rows or (presence.min_count == 1 and fraction and tally.checked)
                return bool(is_told) or tally.checked - tally.failed >= presence.min_count

            self._note(path, "missing", problem, absent, None, sizes, has_enough)

    def _check_shape(
        self, feature: schema_pb2.Feature, path: Path, cells: Cells, rows_of: RowsOf
    ) -> None:
        def check(depth: int, lengths: np.ndarray, low: float, high: float, problem: str) -> None:
            is_wrong, nulls = (lengths < low) | (lengths > high), cells.levels[depth].nulls
            wrong = np.flatnonzero(is_wrong if nulls is None else is_wrong & ~nulls)
            rows = rows_of(cells.rows_of(wrong, depth))
            self._note(path, "shape", problem, rows, _first_number(lengths, wrong))

        if feature.HasField("shape"):
            sizes = [dim.size for dim in feature.shape.dim]
            if min(sizes, default=0) >= 0:
                size = math.prod(sizes)
                problem = f"does not have the {format_count(size, 'value')} of the shape {sizes}"
                check(0, cells.elements_per_row(), size, size, problem)
            else:
                size = math.prod(size for size in sizes if size >= 0)
                self._check_multiple(path, cells, rows_of, size, f"the shape {sizes}")
            return
        is_flat = feature.HasField("value_count")
        counts = [feature.value_count] if is_flat else feature.value_counts.value_count
        if (
            counts
            and len(counts) != len(cells.levels)
            and not pa.types.is_null(cells.elements.type)
        ):
            problem = f"has {format_count(len(cells.levels), 'list level')}, not {len(counts)}"
            check(0, np.diff(cells.levels[0].offsets), 1, 0, problem)
            return
        for depth, (count, level) in enumerate(zip(counts, cells.levels, strict=False)):
            lengths, where = np.diff(level.offsets), "" if is_flat else f" at level {depth + 1}"
            if count.min:
                problem = f"has fewer than {format_count(count.min, 'value')}{where}"
                check(depth, lengths, count.min, math.inf, problem)
            if count.HasField("max"):
                problem = f"has more than {format_count(count.max, 'value')}{where}"
                check(depth, lengths, 0, count.max, problem)

    def _check_embedding(
        self, feature: schema_pb2.Feature, path: Path, cells: Cells, rows_of: RowsOf
    ) -> None:
        kind, domain = resolved_domain(feature, self._schema)
        if kind == "float_domain" and domain.is_embedding and (size := domain.embedding_dim) > 0:
            self._check_multiple(path, cells, rows_of, size, f"the embedding_dim {size}")

    def _check_multiple(
        self, path: Path, cells: Cells, rows_of: RowsOf, size: int, what: str
    ) -> None:
        lengths = cells.elements_per_row()
        wrong = np.flatnonzero(lengths % size if size else lengths)
        problem = f"has a number of values that does not fit {what}"
        self._note(path, "shape", problem, rows_of(wrong), _first_number(lengths, wrong))

    def _check_sequences(
        self, feature: schema_pb2.Feature, path: Path, cells: Cells, rows_of: RowsOf
    ) -> None:
        for rule in sequence_rules(feature):
            (offsets, nulls), (values, positions) = cells.levels[0], cells.without_nulls()
            counted = np.flatnonzero(rule.is_counted(values))
            owners = cells.rows_of(counted if positions is None else positions[counted])
            counts = np.bincount(owners, minlength=len(offsets) - 1)
            is_present = np.ones(len(counts), bool) if nulls is None else ~nulls
            wrong = np.flatnonzero(((counts < rule.least) | (counts > rule.most)) & is_present)
            found = (rows_of(wrong), _first_number(counts, wrong), int(is_present.sum()))
            self._note(path, "domain", rule.description, *found, _unless_below(rule.min_share))

    def _check_domain(
        self,
        feature: schema_pb2.Feature,
        path: Path,
        values: pa.Array,
        is_checked: np.ndarray | bool,
        rows_of: RowsOf,
    ) -> None:
        if path not in self._rules:
            self._rules[path] = domain_rules(feature, self._schema) + semantic_rules(feature)
        if path in self._distinct:
            self._distinct[path][1].add(values if is_checked is True else values.filter(is_checked))
        for rule in self._rules[path]:
            wrong = np.flatnonzero(rule.breaks(values) & is_checked)
            found = (rows_of(wrong), _first(values, wrong), len(values))
            self._note(path, "domain", rule.description, *found, _unless_below(rule.min_mass))

    def _note(
        self,
        path: Path,
        kind: str,
        description: str,
        rows: np.ndarray,
        value: Scalar | None = None,
        checked: int = 0,
        is_tolerated: Callable[[_Tally], bool] = lambda tally: not tally.failed,
    ) -> None:
        """Record a check. `rows` has, in order, the row of each item that failed it."""
        tally = self.tallies.setdefault((path, kind, description), _Tally(is_tolerated))
        tally.checked += checked
        if len(rows):
            tally.failed += len(rows)
            tally.rows += 1 + int(np.count_nonzero(np.diff(rows)))
            if tally.row is None:
                tally.row, tally.value = self.rows + int(rows[0]), value


def _never(tally: _Tally) -> bool:
    return False


def _unless_below(share: float) -> Callable[[_Tally], bool]:
    return lambda tally: not tally.failed or (tally.checked - tally.failed) / tally.checked >= share


def _constrains_values(feature: schema_pb2.Feature) -> bool:
    has_domain = feature.WhichOneof("domain_info") not in (None, "struct_domain")
    return has_domain or feature.HasField("unique_constraints")


def _may_be_absent(feature: schema_pb2.Feature) -> bool:
    if feature.HasField("group_presence"):
        return not feature.group_presence.required
    presence = feature.presence
    return feature.HasField("presence") and not (presence.min_count or presence.min_fraction)


def _environments(features: Iterable[schema_pb2.Feature]) -> Iterable[str]:
    for feature in features:
        yield from (*feature.in_environment, *feature.not_in_environment)
        yield from _environments(feature.struct_domain.feature)


def _first_number(numbers: np.ndarray, positions: np.ndarray) -> int | None:
    return numbers.item(positions[0]) if len(positions) else None


def _first(values: pa.Array, positions: np.ndarray) -> Scalar | None:
    if not len(positions):
        return None
    value = values[int(positions[0])]
    return value.value if pa.types.is_temporal(values.type) else value.as_py()
