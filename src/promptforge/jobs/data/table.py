"""Gives the columns of a CSV, a TSV or an Excel workbook to a file's inputs."""

import re
from functools import cached_property
from pathlib import Path

from promptforge.base.text import shortened
from promptforge.base.words import counted
from promptforge.contract.effects import EffectError
from promptforge.contract.errors import PromptError, usage_error
from promptforge.documents.cells import CodeCell, ErrorCell, TypedCell
from promptforge.documents.tables import SEPARATED
from promptforge.documents.tables.table import Table, TableRow
from promptforge.documents.tables.text import text_table
from promptforge.jobs.data.inputs import Inputs
from promptforge.jobs.data.numbers import Numbers
from promptforge.jobs.data.rows import Note, Row, Rows

_LONGEST_REMARK = 100
_FORMULA_GUARD = re.compile(r"^'(?=\s*[=+\-@])")  # as `tables.py` writes it


class MatchedTable:
    """Making one matches the table's columns to the inputs, or raises a usage error."""

    def __init__(self, table: Table, inputs: Inputs) -> None:
        self._table, self._inputs = table, inputs
        self.separator = table.separator
        # A table of recorded runs must give each run's own text again, so its guards against formulas come off.
        self._has_guards = bool(table.separator) and list(table.names[:1]) == ["run"] and "result" in table.names
        self.typed: dict[tuple[str, str], object] = {}  # a workbook's dates and booleans, by column and text
        try:
            self._positions = inputs.match(table.names)
        except PromptError as error:
            error.line = table.layout.header.line
            raise

    def rows(self, note: Note) -> Rows:
        return map(self._row, self._table.rows(note))

    def note_layout(self, note: Note) -> None:
        layout, names = self._table.layout, self._table.names
        if layout.above:
            note(f"The header is on line {layout.header.line}; what is above it is skipped.")
        if unused := [name for at, name in enumerate(names) if name and at not in self._positions.values()]:
            note(f"Columns that the file does not take: {', '.join(unused)}")
        if len(names) == 1:
            note(f"Reading the column `{names[0][:80]}`.")

    def _row(self, read: TableRow) -> Row:
        columns = read.columns
        if self._has_guards:
            columns = {name: _FORMULA_GUARD.sub("", cell) for name, cell in columns.items()}
        cells = list(columns.values())
        row = Row(line=read.line, columns={name: str(cell) for name, cell in columns.items()})
        row.has_semicolons = self.separator == ";"
        self.typed |= {(name, cell): cell.value for name, cell in read.columns.items() if isinstance(cell, TypedCell)}
        for name, at in self._positions.items():
            # An empty cell leaves an optional argument to its default.
            if at < read.width and (cells[at] or name in self._inputs.required):
                try:
                    row.values[name] = self._value(name, cells[at])
                except PromptError as error:
                    row.fault = error
        row.fault = read.fault or row.fault
        if not row.values and not row.fault and self._inputs.texts:
            row.fault = usage_error("the row's cell is empty")
        return row

    def _value(self, name: str, cell: str) -> str:
        """What a cell gives to the input of that name. Raises a usage error."""
        if isinstance(cell, ErrorCell):
            raise usage_error(f"the cell for `{name.rstrip(':')}` holds the error {cell}", "correct its formula")
        if name not in self._inputs.numbers:
            return str(cell)
        return cell.number if isinstance(cell, CodeCell) else self._numbers.with_point(cell)

    @cached_property
    def _numbers(self) -> Numbers:
        columns = [at for name, at in self._positions.items() if name in self._inputs.numbers]
        return Numbers(self._table.cells_at(columns), self.separator == ";")


def open_table(path: Path, inputs: Inputs, note: Note) -> MatchedTable | None:
    """None if the file is empty."""
    suffix = path.suffix.lower()
    if suffix in SEPARATED:
        table = text_table(path, suffix == ".tsv", inputs.expected_columns())
        matched = MatchedTable(table, inputs) if table else None
    else:
        matched = _fitting_sheet(path, inputs, note)
    if matched:
        matched.note_layout(note)
    return matched


def _fitting_sheet(path: Path, inputs: Inputs, note: Note) -> MatchedTable | None:
    """The one visible sheet whose columns fit the inputs."""
    from promptforge.documents.tables.sheets import sheet_table, visible_sheets

    try:
        sheets = {sheet.name: sheet for sheet in visible_sheets("the file", path.read_bytes())}
    except EffectError as error:
        raise usage_error(error.message, error.hint) from None
    tables: dict[str, MatchedTable] = {}
    misfits: list[PromptError] = []
    for name, sheet in sheets.items():
        try:
            if table := sheet_table(sheet, inputs.expected_columns()):
                tables[name] = MatchedTable(table, inputs)
        except PromptError as error:
            misfits.append(error)
    if misfits and not tables:
        raise misfits[0]
    if len(tables) > 1:
        message = f"cannot tell which sheet holds the data: {', '.join(tables)}"
        raise usage_error(message, "hide the other sheets, or save that one alone")
    for name, matched in tables.items():
        if len(sheets) > 1:
            note(f"Reading the sheet `{name}`, the only one whose columns fit.")
        if hidden := sheets[name].hidden_rows:
            note(
                f"The data includes {counted(len(hidden), 'row')} that the sheet hides, from line {hidden[0]} on. "
                "To run only what a filter shows, copy that to another workbook."
            )
        if remarks := sheets[name].remarks:
            more = f" and {len(remarks) - 1} more" if len(remarks) > 1 else ""
            note(f"Only the sheet's cells are data. It also has {shortened(remarks[0], _LONGEST_REMARK)}{more}")
        return matched
    return None
