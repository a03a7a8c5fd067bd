"""CSV and TSV files as people save them, as columns of plain values."""

import copy
from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa

from tfxio_lite.coders.text_records import Records
from tfxio_lite.errors import DataError, unknown_name
from tfxio_lite.formats.csv.doubts import HeaderWatch, warn_of_swallowed_rows, warn_of_total
from tfxio_lite.formats.csv.layout import CsvLayout, CsvOptions, detect_layout
from tfxio_lite.formats.csv.types import (
    NULL_MARKERS,
    ColumnPlan,
    ColumnSurvey,
    as_written,
    plan_columns,
)
from tfxio_lite.formats.text_files import Extent
from tfxio_lite.formats.text_format import InferredText, Survey
from tfxio_lite.storage.filesystems import resolve_all
from tfxio_lite.typing import FileSystemLike, PathsLike

_ADVICE = (
    ", or pass delimiter=, header_line= or comment= if the file is laid out otherwise, or "
    'format="text" for a row a line'
)


class CsvFormat(InferredText):
    """Each file may be written in its own way, and hold the columns in its own order.

    The columns in `declared_text` keep their digits as text. Unlike `text_columns`, this leaves
    the same cells null as they would be otherwise.
    """

    logical_name = file_format = "csv"

    def __init__(
        self,
        patterns: PathsLike,
        filesystem: FileSystemLike | None,
        options: CsvOptions,
        declared_text: Collection[str] = (),
    ) -> None:
        super().__init__(resolve_all(patterns, filesystem), options.encoding)
        self._options, self._declared_text = options, frozenset(declared_text)
        self._layouts: dict[int, CsvLayout] = {}
        self._plans: dict[str, ColumnPlan] = {}

    def _take_survey(self) -> Survey:
        options, layouts = self._options, self._detect_layouts()
        names = dict.fromkeys(name for layout in layouts.values() for name in layout.names)
        if unknown := [name for name in options.text_columns if name not in names]:
            raise unknown_name("column to read as text", unknown[0], names)
        markers = NULL_MARKERS if options.null_values is None else options.null_values
        texts = set(options.text_columns)
        columns = {name: ColumnSurvey(markers, name in texts, options.accounting) for name in names}
        guesses_header = options.header_line is None and options.column_names is None
        # The files agree on their first row, so one of them stands for all.
        watched = min(layouts) if guesses_header else None
        extents = [
            (index, extent, rows)
            for index, layout in layouts.items()
            for extent, rows in self._survey_file(index, layout, columns, index == watched)
        ]
        for name in {name for layout in layouts.values() for name in layout.unnamed}:
            if not columns[name].has_cells:  # A separator ends each line.
                del columns[name]
        has_semicolons = any(layout.syntax.delimiter == ";" for layout in layouts.values())
        usual_decimal, are_given = "," if has_semicolons else ".", options.null_values is not None
        plans = plan_columns(
            columns, options.decimal, usual_decimal, are_given, self._declared_text
        )
        self._layouts, self._plans = layouts, plans
        with_nulls = (n for n, plan in plans.items() if plan.null_values or columns[n].has_blanks)
        return Survey(extents, _schema_of(plans), frozenset(with_nulls))

    def _survey_file(
        self, index: int, layout: CsvLayout, columns: dict[str, ColumnSurvey], doubts_header: bool
    ) -> Iterator[tuple[Extent, int]]:
        """Add a file's cells to `columns`, and yield each extent with its number of rows."""
        file, rows = self._files[index], None
        header = HeaderWatch(layout) if doubts_header else None
        doubts_quotes = self._options.quoting is None
        for extent, data in file.extents(layout.syntax.record_ends, layout.preamble):
            rows = self._rows(index, layout, extent, data)
            cells = dict(zip(columns, _cells(layout, rows, list(columns)), strict=True))
            for name, column in columns.items():
                column.add(cells[name], rows)
            doubts_quotes = doubts_quotes and not warn_of_swallowed_rows(layout, rows)
            if header:
                header.add(cells, len(rows))
            yield extent, len(rows)
        if header:
            header.warn(file.name)
        if rows:
            warn_of_total(rows)

    def with_text(self, names: Collection[str]) -> "CsvFormat":
        """Return these rows as if `names` had been declared as text, without another pass."""
        survey, changed = self._survey, copy.copy(self)
        changed._plans = as_written(self._plans, names)
        changed._survey = survey._replace(schema=_schema_of(changed._plans))
        for derived in ("schema", "fingerprint"):
            vars(changed).pop(derived, None)
        return changed

    def _detect_layouts(self) -> dict[int, CsvLayout]:
        found = (detect_layout(file, self._options) for file in self._files)
        layouts = {index: layout for index, layout in enumerate(found) if layout is not None}
        if not layouts:
            raise DataError("it is empty: there is not even a header.", origin=self.description)
        named = {index: set(layout.names) - layout.unnamed for index, layout in layouts.items()}
        # Columns may have been added. Any other change looks like a new name, or a missing header.
        widest = max(named, key=lambda index: len(named[index]))
        for index, names in named.items():
            if extra := names - named[widest]:
                raise DataError(
                    f"it has the column {min(extra)!r}, which {self._files[widest].name} lacks, "
                    f"and lacks {min(named[widest] - names)!r}. Open the files separately, or give "
                    "them the same header. If they have none, pass column_names=[...].",
                    origin=self._files[index].name,
                )
        return layouts

    def _rows(self, index: int, layout: CsvLayout, extent: Extent, data: bytes) -> Records:
        records = layout.syntax.records(data, self._files[index].name, extent.first_line)
        skipped = records.starting_with(self._options.comment)
        if self._options.skip_blank_lines:
            skipped |= records.made_of(" \t" + layout.syntax.delimiter)
        return records.without(skipped)

    def _decode(self, index: int, extent: Extent, columns: Sequence[str]) -> Sequence[pa.Array]:
        layout = self._layouts[index]
        rows = self._rows(index, layout, extent, self._files[index].read(extent))
        cells = zip(columns, _cells(layout, rows, columns), strict=True)
        return [self._plans[name].convert(column) for name, column in cells]


def _schema_of(plans: dict[str, ColumnPlan]) -> pa.Schema:
    return pa.schema((name, plan.type) for name, plan in plans.items())


def _cells(layout: CsvLayout, rows: Records, names: Sequence[str]) -> list[pa.Array]:
    position = {name: index for index, name in enumerate(layout.names)}
    present = [name for name in names if name in position]
    chosen = [position[name] for name in present]
    found = dict(
        zip(present, layout.syntax.columns(rows, len(position), chosen, _ADVICE), strict=True)
    )
    blank = pa.nulls(len(rows), pa.large_string())
    return [found.get(name, blank) for name in names]
