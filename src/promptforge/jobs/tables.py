"""Results as CSV, TSV or an Excel workbook: the data's own columns, `result`, the fields of `data`, and `error`.

Text stays text: no cell becomes a formula or a link.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from promptforge.base.json import encodable, to_json
from promptforge.base.text import printable
from promptforge.contract.errors import usage_error
from promptforge.contract.spec import spelled
from promptforge.documents.tables.table import distinct
from promptforge.jobs.data import DataSet
from promptforge.jobs.results import Line
from promptforge.redaction.secrets import Secrets

Cell = str | bool | int | float | None

JSON_LINES = (".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", ".xlsx")

_MOST_FIELDS = 1000  # a model may make up keys without end. `result` has them all
_DECIMAL = re.compile(r"-?\d+([.,])\d+")
_PLAIN_NUMBER = re.compile(r"0|-?[1-9]\d{0,9}|-?(0|[1-9]\d{0,8})\.\d{0,5}[1-9]")  # shown just as it is written
_FORMULA = re.compile(r"\s*[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[-+]\d+([.,]\d+)*")
# These are Excel's limits.
_MOST_ROWS = 1_048_575  # below the header
_LONGEST_CELL = 32_767  # UTF-16 units
_EXACT_BELOW = 10**15
_CUT = " [cut short]"
_NARROWEST, _WIDEST = 10, 60  # characters


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLES


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def check_destination(path: Path, rows: int) -> None:
    """Raises a usage error unless that many rows can be written in the format that the name gives."""
    if path.suffix.lower() not in (*JSON_LINES, *TABLES):
        message = f"{spelled('out')} takes a .jsonl, .csv, .tsv or .xlsx file, which {path} is not"
        raise usage_error(message, "the end of the name chooses the format")
    if is_workbook(path) and rows > _MOST_ROWS:
        raise usage_error(f"a workbook holds {_MOST_ROWS:,} rows, and there are {rows:,}", "write a .csv file")


def results_table(
    path: Path,
    lines: Callable[[], Iterable[Line]],
    data: DataSet,
    secrets: Secrets,
    before: Sequence[str] = (),
    after: Sequence[str] = (),
) -> bytes:
    """`lines` is called twice. A line's `cells` fill the columns `before` and `after` its result, in that order."""
    fields: dict[str, None] = {}
    numeric = set(data.header) if is_workbook(path) and data.has_only_text else set()
    decimal_marks: set[str] = set()  # in the data's own numbers
    for line in lines():
        if len(fields) < _MOST_FIELDS:
            fields |= dict.fromkeys(_fields_of(line))
        numeric = {name for name in numeric if _PLAIN_NUMBER.fullmatch(line["values"].get(name) or "0")}
        if data.separator == ";":
            decimal_marks.update(found[1] for text in line["values"].values() if (found := _DECIMAL.fullmatch(text)))
    shown_fields = list(fields)[:_MOST_FIELDS]

    def cells_of(line: Line) -> list[Cell]:
        values, own_fields, extra = line["values"], _fields_of(line), line.get("cells", ())
        numbers = {name: float(values[name]) for name in numeric if values.get(name)}
        cells = [
            *map((values | numbers).get, data.header),
            *extra[: len(before)],
            line.get("result"),
            *map(own_fields.get, shown_fields),
            *extra[len(before) :],
            line["error"]["message"] if "error" in line else None,
        ]
        if decimal_marks == {","} and not is_workbook(path):
            cells = list(map(_with_decimal_comma, cells))
        return list(map(cell_of, secrets.mask_data(cells)))

    taken = {name.casefold() for name in (*data.header, *before, *after, "result", "error")}
    field_names = [f"data.{name}" if name.casefold() in taken else name for name in shown_fields]
    header = secrets.mask_data(distinct([*data.header, *before, "result", *field_names, *after, "error"]))
    return table_bytes(path, header, map(cells_of, lines()), data.separator)


def _with_decimal_comma(cell: Any) -> Any:
    """A spreadsheet that expects decimal commas reads 1.234 as 1234."""
    return f"{Decimal(repr(cell)):f}".replace(".", ",") if isinstance(cell, float) else cell


def _fields_of(line: Line) -> dict[str, Any]:
    data = line.get("data")
    return data if isinstance(data, dict) else {}


def cell_of(value: Any) -> Cell:
    """A JSON value as a cell. A list or an object is its JSON, and a number that Excel would round is text."""
    if isinstance(value, dict | list) or (isinstance(value, int) and abs(value) >= _EXACT_BELOW):
        return to_json(value).decode()
    cell: Cell = value
    return cell


def table_bytes(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]], separator: str | None) -> bytes:
    """The same rows always give the same bytes."""
    if is_workbook(path):
        return _workbook(header, rows)
    return _separated(header, rows, "\t" if path.suffix.lower() == ".tsv" else separator or ",")


def _separated(header: Sequence[str], rows: Iterable[Sequence[Cell]], separator: str) -> bytes:
    data = io.BytesIO()
    # Without the byte order mark, Excel reads the accents in a legacy encoding.
    with io.TextIOWrapper(data, encoding="utf-8-sig", errors="replace", newline="") as text:
        # All text is quoted, so that a spreadsheet which expects another separator starts no cell inside it.
        writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_harmless, header))
        writer.writerows(map(_harmless, row) for row in rows)
        text.flush()
        return data.getvalue()


def _harmless(cell: Cell) -> Cell:
    """CSV has no types, so only a leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def _workbook(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    from xlsxwriter import Workbook

    data = io.BytesIO()
    with Workbook(data, {"constant_memory": True, "use_zip64": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})
        sheet, bold = book.add_worksheet("results"), book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        sheet.set_row(0, None, bold)
        widths = [_write_cell(sheet, 0, column, name) for column, name in enumerate(header)]
        for number, row in enumerate(rows, 1):
            for column, cell in enumerate(row):
                widths[column] = max(widths[column], _write_cell(sheet, number, column, cell))
        for column, width in enumerate(widths):
            sheet.set_column(column, column, min(max(width + 2, _NARROWEST), _WIDEST))
    return data.getvalue()


def _write_cell(sheet: Any, row: int, column: int, cell: Cell) -> int:
    """Gives the length of its text, if it has any."""
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, int | float):
        sheet.write_number(row, column, cell)
    elif cell:
        text = _fitting(encodable(cell))
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for XML of its own
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, column, text)
        return len(text)
    return 0


def _fitting(text: str) -> str:
    units = text.encode("utf-16-le")
    if len(units) <= 2 * _LONGEST_CELL:
        return text
    return units[: 2 * (_LONGEST_CELL - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
