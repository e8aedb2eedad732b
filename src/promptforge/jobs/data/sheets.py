"""The sheet of an Excel workbook that holds a batch's data."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from promptforge.base.text import shortened
from promptforge.contract.effects import EffectError
from promptforge.contract.errors import PromptError, usage_error
from promptforge.documents.workbooks import CodeCell, ErrorCell, Sheet, read_workbook
from promptforge.jobs.data.inputs import Inputs
from promptforge.jobs.data.layout import HEAD_RECORDS, NO_SEPARATOR, Layout, Record, find_layout, is_empty, new_record
from promptforge.jobs.data.rows import Note
from promptforge.jobs.data.table import Table

_LONGEST_REMARK = 100


def sheet_table(path: Path, inputs: Inputs, note: Note) -> Table | None:
    """The one visible sheet whose columns fit the inputs. None if the workbook is empty."""
    data = path.read_bytes()
    try:
        sheets = [sheet for sheet in read_workbook("the file", data) if not sheet.is_hidden and sheet.rows]
    except EffectError as error:
        raise usage_error(error.message, error.hint) from None
    tables: dict[str, _SheetTable] = {}
    misfits: list[PromptError] = []
    for sheet in sheets:
        try:
            if layout := find_layout({NO_SEPARATOR: list(islice(_records(sheet, 0), HEAD_RECORDS))}, inputs):
                tables[sheet.name] = _SheetTable(sheet, layout, inputs)
        except PromptError as error:
            misfits.append(error)
    if misfits and not tables:
        raise misfits[0]
    if len(tables) > 1:
        message = f"cannot tell which sheet holds the data: {', '.join(tables)}"
        raise usage_error(message, "hide the other sheets, or save that one alone")
    for name, table in tables.items():
        if len(sheets) > 1:
            note(f"Reading the sheet `{name}`, the only one whose columns fit.")
        if remarks := table.sheet.remarks:
            more = f" and {len(remarks) - 1} more" if len(remarks) > 1 else ""
            note(f"Only the sheet's cells are data. It also has {shortened(remarks[0], _LONGEST_REMARK)}{more}")
        return table
    return None


def _records(sheet: Sheet, below: int) -> Iterator[Record]:
    for number, cells in enumerate(islice(sheet.rows, below, None), below + 1):
        if not is_empty(cells):
            yield new_record(number, number, cells)


class _SheetTable(Table):
    def __init__(self, sheet: Sheet, layout: Layout, inputs: Inputs) -> None:
        super().__init__(layout, inputs)
        self.sheet = sheet

    def _records(self) -> Iterator[Record]:
        return _records(self.sheet, self._layout.header.line)

    def _value(self, name: str, cell: str) -> str:
        if isinstance(cell, ErrorCell):
            raise usage_error(f"the cell for `{name.rstrip(':')}` holds the error {cell}", "correct its formula")
        if isinstance(cell, CodeCell):
            return cell.number if name in self._inputs.numbers else str(cell)
        return super()._value(name, cell)
