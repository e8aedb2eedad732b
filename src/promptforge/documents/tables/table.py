"""What all kinds of table share: a header, and rows below it, of which the last may be no data."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any

from promptforge.contract.errors import PromptError, usage_error
from promptforge.documents.tables.layout import NO_SEPARATOR, Layout, Record

_FENCE = "```"
_TOTAL = re.compile(r"(?:grand )?totals?|sum|summe|gesamt|totale|totaal|somme|итого|合計|合计", re.IGNORECASE)


@dataclass(slots=True)
class TableRow:
    line: int  # where it starts in the file, or its number in a sheet
    columns: dict[str, Any] = field(default_factory=dict)  # by name, in the file's order
    fault: PromptError | None = None  # why its cells cannot be trusted
    width: int = 0  # how many cells the file gives it
    string: str | None = None  # all that a line of JSON Lines holds, if it is a string


class Table(ABC):
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.names = [cell.strip() for cell in layout.header.cells]
        self.header = distinct(self.names)
        self.separator = None if layout.separator == NO_SEPARATOR else layout.separator

    def rows(self, note: Callable[[str], None]) -> Iterator[TableRow]:
        """`note` is told of a last line that is skipped."""
        for record, following in pairwise(chain(self._records(), [None])):
            if isinstance(record, TableRow):
                yield record
            elif record and not following and self._closes_fence(record):
                note(f"Line {record.line} closes the code fence round the table, so it is skipped.")
            elif record and not following and self._is_totals(record):
                note(f"Line {record.line} holds the totals of the rows above it, so it is skipped.")
            elif record:
                yield self._row(record)

    def cells_at(self, positions: list[int]) -> Iterator[str]:
        """Those of some columns, from every line below the header."""
        records = (record for record in self._records() if isinstance(record, Record))
        return (record.cells[at] for record in records for at in positions if at < len(record.cells))

    @abstractmethod
    def _records(self) -> Iterator[Record | TableRow]:
        """Those below the header that are not empty. One that cannot be cut into cells is a row with a fault."""

    def _closes_fence(self, last: Record) -> bool:
        """A table that was copied from a chat may still have its Markdown fence."""
        is_opened = any(record.cells[0].startswith(_FENCE) for record in self.layout.above if record.cells)
        return is_opened and "".join(map(str, last.cells)).strip() == _FENCE

    def _is_totals(self, last: Record) -> bool:
        above = (record.cells for record in self._records() if isinstance(record, Record) and record.line < last.line)
        return _are_totals(last.cells, above)

    def _row(self, record: Record) -> TableRow:
        header = self.layout.header.cells
        cells = record.cells + [""] * (len(header) - len(record.cells))
        row = TableRow(record.line, dict(zip(self.header, cells, strict=False)), width=record.width)
        if len(record.cells) > len(header):
            message = f"the row has {len(record.cells)} cells, and the header has {len(header)}"
            row.fault = usage_error(message, "name each column, and put a cell that holds the separator in quotes")
        elif len(header) > 1 and record.cells == header:
            row.fault = usage_error("the row repeats the header")
        return row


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


def _are_totals(cells: list[str], rows_above: Iterable[list[str]]) -> bool:
    """Whether the cells start with a word such as `Total`, and one of them is the sum of its column."""
    label = next(cell.strip() for cell in cells if cell.strip())
    if not _TOTAL.fullmatch(label.rstrip(" :")):
        return False
    sums, count = [0.0] * len(cells), 0
    for row in rows_above:
        count += 1
        for at, cell in enumerate(row[: len(cells)]):
            sums[at] += _amount(cell)
    return count > 1 and any(
        total and math.isclose(total, _amount(cell), abs_tol=0.005) for total, cell in zip(sums, cells, strict=True)
    )


def _amount(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return 0
