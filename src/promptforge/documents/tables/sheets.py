"""A sheet of an Excel workbook as a table."""

from collections.abc import Iterator
from itertools import islice

from promptforge.documents.tables.layout import (
    HEAD_RECORDS,
    NO_SEPARATOR,
    Expected,
    Layout,
    Record,
    find_layout,
    is_empty,
    new_record,
)
from promptforge.documents.tables.table import Table
from promptforge.documents.workbooks import Sheet, read_workbook


def visible_sheets(name: str, data: bytes) -> list[Sheet]:
    """Raises `EffectError`."""
    return [sheet for sheet in read_workbook(name, data) if not sheet.is_hidden and sheet.rows]


def sheet_table(sheet: Sheet, expected: Expected) -> Table | None:
    """None if its cells are empty."""
    layout = find_layout({NO_SEPARATOR: list(islice(_records(sheet, 0), HEAD_RECORDS))}, expected)
    return _SheetTable(sheet, layout) if layout else None


def _records(sheet: Sheet, below: int) -> Iterator[Record]:
    for number, cells in enumerate(islice(sheet.rows, below, None), below + 1):
        if not is_empty(cells):
            yield new_record(number, number, cells)


class _SheetTable(Table):
    def __init__(self, sheet: Sheet, layout: Layout) -> None:
        super().__init__(layout)
        self._sheet = sheet

    def _records(self) -> Iterator[Record]:
        return _records(self._sheet, self.layout.header.line)
