"""Results as CSV, TSV or an Excel workbook: the data's own columns, `result`, the fields of `data`, and `error`.

Text stays text: no cell becomes a formula or a link.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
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

Cell = str | bool | int | float | date | time | timedelta | None
Field = tuple[str, ...]  # the keys that lead to a value of `data`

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
_DATE_FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}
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
    fields = _Fields()
    numeric = set(data.header) if is_workbook(path) and data.has_only_text else set()
    has_types = is_workbook(path) and bool(data.typed)
    decimal_marks: set[str] = set()  # in the data's own numbers
    for line in lines():
        fields.add(_fields_of(line.get("data")))
        numeric = {name for name in numeric if _PLAIN_NUMBER.fullmatch(line["values"].get(name) or "0")}
        if data.separator == ";":
            decimal_marks.update(found[1] for text in line["values"].values() if (found := _DECIMAL.fullmatch(text)))
    shown_fields = fields.with_a_column()

    def cells_of(line: Line) -> list[Cell]:
        values, own_fields, extra = line["values"], _fields_of(line.get("data")), line.get("cells", ())
        numbers = {name: float(values[name]) for name in numeric if values.get(name)}
        typed = {
            name: data.typed[name, text] for name, text in values.items() if has_types and (name, text) in data.typed
        }
        cells = [
            *map((values | numbers | typed).get, data.header),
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
    names = (".".join(field) for field in shown_fields)
    field_names = [f"data.{name}" if name.casefold() in taken else name for name in names]
    header = secrets.mask_data(distinct([*data.header, *before, "result", *field_names, *after, "error"]))
    return table_bytes(path, header, map(cells_of, lines()), data.separator)


def _with_decimal_comma(cell: Any) -> Any:
    """A spreadsheet that expects decimal commas reads 1.234 as 1234."""
    return f"{Decimal(repr(cell)):f}".replace(".", ",") if isinstance(cell, float) else cell


class _Fields:
    """Those of all rows, in an order that agrees with each row's own."""

    def __init__(self) -> None:
        self._ordered: list[Field] = []
        self._has_value: dict[Field, bool] = {}

    def add(self, fields: dict[Field, Any]) -> None:
        if not fields.keys() <= self._has_value.keys():
            self._place(list(fields))
        for field, value in fields.items():
            if value not in (None, {}) and field in self._has_value:
                self._has_value[field] = True

    def _place(self, fields: list[Field]) -> None:
        """A new field goes before the next one of its row that is known, or else last."""
        waiting: list[Field] = []
        for field in fields:
            if field in self._has_value and waiting:
                at = self._ordered.index(field)
                self._ordered[at:at], waiting = waiting, []
            elif field not in self._has_value and len(self._has_value) < _MOST_FIELDS:
                self._has_value[field] = False
                waiting.append(field)
        self._ordered += waiting

    def with_a_column(self) -> list[Field]:
        """An object that some rows leave empty needs none beside those of its fields."""
        objects = {field[:length] for field in self._ordered for length in range(1, len(field))}
        return [field for field in self._ordered if self._has_value[field] or field not in objects]


def _fields_of(data: Any, path: Field = ()) -> dict[Field, Any]:
    fields: dict[Field, Any] = {}
    for name, value in data.items() if isinstance(data, dict) else ():
        field = (*path, name)
        fields |= _fields_of(value, field) or {field: value}
    return fields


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
        formats = {kind: book.add_format({"num_format": code}) for kind, code in _DATE_FORMATS.items()}
        sheet.freeze_panes(1, 0)
        sheet.set_row(0, None, bold)
        widths = [_write_cell(sheet, 0, column, name, formats) for column, name in enumerate(header)]
        for number, row in enumerate(rows, 1):
            for column, cell in enumerate(row):
                widths[column] = max(widths[column], _write_cell(sheet, number, column, cell, formats))
        for column, width in enumerate(widths):
            sheet.set_column(column, column, min(max(width + 2, _NARROWEST), _WIDEST))
    return data.getvalue()


def _write_cell(sheet: Any, row: int, column: int, cell: Cell, formats: dict[type, Any]) -> int:
    """Gives the length of its text, if it has any."""
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, int | float):
        sheet.write_number(row, column, cell)
    elif isinstance(cell, date | time | timedelta):
        sheet.write_datetime(row, column, cell, formats[type(cell)])
        return len(str(cell))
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
