"""Lays result lines out as a table: the data's own columns, `result`, the fields of `data`, and `error`."""

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from promptforge.jobs.data import DataSet
from promptforge.jobs.output.formats import Cell, cell_of, is_workbook, table_bytes
from promptforge.jobs.results import Line
from promptforge.jobs.table import distinct
from promptforge.redaction.secrets import Secrets

_MOST_FIELDS = 1000  # a model may make up keys without end. `result` has them all
_DECIMAL = re.compile(r"-?\d+([.,])\d+")
_PLAIN_NUMBER = re.compile(r"0|-?[1-9]\d{0,9}|-?(0|[1-9]\d{0,8})\.\d{0,5}[1-9]")  # shown just as it is written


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
