"""Reads CSV, TSV and Excel workbooks as rows for a batch."""

import csv
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path

from promptforge.contract.errors import PromptError, usage_error
from promptforge.jobs.data.inputs import Inputs
from promptforge.jobs.data.layout import NO_SEPARATOR, Layout, Record, find_layout, is_empty, new_record, readings_of
from promptforge.jobs.data.numbers import Numbers, are_totals
from promptforge.jobs.data.rows import Note, Row, Rows, text_lines

_HEAD_LINES = 500
_FENCE = "```"
_QUOTING = 'a cell that starts with a quote must end with one, and a quote inside it is written ""'


class Table(ABC):
    """Making one matches its columns to the inputs, or raises a usage error."""

    def __init__(self, layout: Layout, inputs: Inputs) -> None:
        self._layout, self._inputs = layout, inputs
        self._names = [cell.strip() for cell in layout.header.cells]
        self.header = distinct(self._names)
        self.separator = None if layout.separator == NO_SEPARATOR else layout.separator
        try:
            self._positions = inputs.match(self._names)
        except PromptError as error:
            error.line = layout.header.line
            raise

    def rows(self, note: Note) -> Rows:
        for record, following in pairwise(chain(self._records(), [None])):
            if isinstance(record, Row):
                yield record
            elif record and not following and self._closes_fence(record):
                note(f"Line {record.line} closes the code fence round the table, so it is skipped.")
            elif record and not following and self._is_totals(record):
                note(f"Line {record.line} holds the totals of the rows above it, so it is skipped.")
            elif record:
                yield self._row(record)

    def note_layout(self, note: Note) -> None:
        if self._layout.above:
            note(f"The header is on line {self._layout.header.line}; what is above it is skipped.")
        if unused := [name for at, name in enumerate(self._names) if name and at not in self._positions.values()]:
            note(f"Columns that the file does not take: {', '.join(unused)}")
        if len(self._names) == 1:
            note(f"Reading the column `{self._names[0][:80]}`.")

    @abstractmethod
    def _records(self) -> Iterator[Record | Row]:
        """Those below the header that are not empty. One that cannot be cut into cells is a failed row."""

    def _value(self, name: str, cell: str) -> str:
        """What a cell gives to the input of that name. Raises a usage error."""
        return self._numbers.with_point(cell) if name in self._inputs.numbers else cell

    @cached_property
    def _numbers(self) -> Numbers:
        columns = [at for name, at in self._positions.items() if name in self._inputs.numbers]
        records = (record for record in self._records() if isinstance(record, Record))
        cells = (record.cells[at] for record in records for at in columns if at < len(record.cells))
        return Numbers(cells, self.separator == ";")

    def _closes_fence(self, last: Record) -> bool:
        """A table that was copied from a chat may still have its Markdown fence."""
        is_opened = any(record.cells[0].startswith(_FENCE) for record in self._layout.above if record.cells)
        return is_opened and "".join(map(str, last.cells)).strip() == _FENCE

    def _is_totals(self, last: Record) -> bool:
        above = (record.cells for record in self._records() if isinstance(record, Record) and record.line < last.line)
        return are_totals(last.cells, above)

    def _row(self, record: Record) -> Row:
        header = self._layout.header.cells
        cells = record.cells + [""] * (max(record.width, len(header)) - len(record.cells))
        row = Row(line=record.line, columns=dict(zip(self.header, map(str, cells), strict=False)))
        for name, at in self._positions.items():
            # An empty cell leaves an optional argument to its default.
            if at < record.width and (cells[at] or name in self._inputs.required):
                try:
                    row.values[name] = self._value(name, cells[at])
                except PromptError as error:
                    row.fault = error
        if len(record.cells) > len(header):
            message = f"the row has {len(record.cells)} cells, and the header has {len(header)}"
            row.fault = usage_error(message, "name each column, and put a cell that holds the separator in quotes")
        elif len(header) > 1 and record.cells == header:
            row.fault = usage_error("the row repeats the header")
        elif not row.values and not row.fault and self._inputs.texts:
            row.fault = usage_error("the row's cell is empty")
        return row


def open_table(path: Path, inputs: Inputs, note: Note) -> Table | None:
    """None if the file is empty."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        csv.field_size_limit(2**31 - 1)
        head = list(islice(text_lines(path), _HEAD_LINES))
        layout = find_layout(readings_of(head, "\t" if suffix == ".tsv" else ","), inputs)
        table: Table | None = _TextTable(path, layout, inputs) if layout else None
    else:
        from promptforge.jobs.data.sheets import sheet_table

        table = sheet_table(path, inputs, note)
    if table:
        table.note_layout(note)
    return table


def distinct(names: list[str]) -> list[str]:
    """A name that comes again gets a number, as in `notes (2)`."""
    taken: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in taken:
            number += 1
            candidate = f"{name} ({number})".lstrip()
        taken[candidate] = None
    return list(taken)


class _TextTable(Table):
    """A CSV or TSV file, which is never all in memory."""

    def __init__(self, path: Path, layout: Layout, inputs: Inputs) -> None:
        super().__init__(layout, inputs)
        self._path = path
        self._has_tabs = layout.separator == "\t" or (not self.separator and path.suffix.lower() == ".tsv")

    def _body(self) -> Iterator[str]:
        return islice(text_lines(self._path), self._layout.header.last_line, None)

    @cached_property
    def _quotes_are_text(self) -> bool:
        """Spreadsheets quote the cells of a TSV, and most other programs do not. A file does one or the other."""
        if not self._has_tabs:
            return False
        try:
            for _ in csv.reader(self._body(), delimiter="\t", strict=True):
                pass
        except csv.Error:
            return all(self._is_whole_row(line) for line in self._body() if line.strip())
        return False

    def _is_whole_row(self, line: str) -> bool:
        return line.count("\t") + 1 == self._layout.header.width

    def _records(self) -> Iterator[Record | Row]:
        layout, above = self._layout, self._layout.header.last_line
        reader = csv.reader(
            self._body(),
            delimiter=layout.separator,
            skipinitialspace=layout.is_spaced,
            quoting=csv.QUOTE_NONE if self._quotes_are_text else csv.QUOTE_MINIMAL,
            strict=True,
        )
        while True:
            line = above + reader.line_num + 1
            try:
                cells = next(reader, None)
            except csv.Error as error:
                fault = usage_error(f"a quoted cell is malformed: {error}", _QUOTING)
                if above + reader.line_num > line:  # so it is not clear where the row ends
                    fault.line = line
                    raise fault from None
                yield Row(line=line, fault=fault)
                continue
            if cells is None:
                return
            if not is_empty(cells):
                record = new_record(line, above + reader.line_num, cells)
                if layout.separator == "\t" and record.last_line > line:
                    self._refuse_swallowed_rows(record)
                yield record

    def _refuse_swallowed_rows(self, record: Record) -> None:
        """In a TSV that quotes nothing, two stray quotes would make one cell of all the rows between them."""
        lines = "\t".join(record.cells).split("\n")
        if sum(self._is_whole_row(line) and not line.startswith("\t") for line in lines) > 1:
            message = f"cannot tell whether the quote here is text, or opens a cell up to line {record.last_line}"
            raise PromptError("Usage", message, line=record.line, hint=f"{_QUOTING}; or save the data as CSV or .xlsx")
