"""The rows of a table file: CSV, TSV, an Excel workbook or JSON Lines. Everything here blocks."""

from collections.abc import Iterator

from promptforge.contract.effects import EffectError
from promptforge.contract.errors import PromptError
from promptforge.documents.tables.layout import Expected, plain
from promptforge.documents.tables.table import TableRow
from promptforge.documents.tables.text import json_rows, text_table

SEPARATED = (".csv", ".tsv")
WORKBOOKS = (".xlsx", ".xlsm")
JSON_LINES = (".jsonl", ".ndjson")


def is_table(name: str) -> bool:
    return name.lower().endswith((*SEPARATED, *WORKBOOKS, *JSON_LINES))


def table_rows(name: str, data: bytes, column: str | None = None) -> list[TableRow]:
    """The rows of a file that `is_table`, as a batch reads them. A workbook gives those of each visible sheet in turn.

    A `column` that the table should have tells its header from a title. A row that cannot be trusted has a `fault`.
    Raises `EffectError` if the file as a whole cannot be read as a table.
    """
    expected = Expected(frozenset([plain(column)]), is_certain=True) if column else Expected()
    try:
        return list(_rows(name, data, expected))
    except PromptError as error:
        place = f"{name}:{error.line}" if error.line else name
        raise EffectError(f"{place}: {error.message}") from None


def _rows(name: str, data: bytes, expected: Expected) -> Iterator[TableRow]:
    if name.lower().endswith(JSON_LINES):
        yield from json_rows(data)
        return
    if name.lower().endswith(WORKBOOKS):
        from promptforge.documents.tables.sheets import sheet_table, visible_sheets

        tables = [sheet_table(sheet, expected) for sheet in visible_sheets(name, data)]
    else:
        tables = [text_table(data, name.lower().endswith(".tsv"), expected)]
    for table in filter(None, tables):
        for row in table.rows(lambda _: None):
            row.columns = {heading: str(cell) for heading, cell in row.columns.items()}
            yield row
