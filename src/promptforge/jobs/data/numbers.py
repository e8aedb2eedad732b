"""Numbers in a table: their decimal mark, and a row of their totals."""

import math
import re
from collections.abc import Iterable

from promptforge.contract.errors import usage_error

_EITHER_WAY = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")  # its mark could be for decimals or for thousands
_WITH_COMMA = re.compile(r"[-+]?(?:[0-9]*|[0-9]{1,3}(?:\.[0-9]{3})+),[0-9]+(?:[eE][-+]?[0-9]+)?")
_WITH_POINT = re.compile(r"[-+]?[0-9]*\.[0-9]+")
_TOTAL = re.compile(r"(?:grand )?totals?|sum|summe|gesamt|totale|totaal|somme|итого|合計|合计", re.IGNORECASE)


class Numbers:
    """Reads the cells of a table's number columns, having seen all of them."""

    def __init__(self, cells: Iterable[str], has_semicolons: bool) -> None:
        self._has_semicolons = has_semicolons
        self._has_decimal_commas = has_semicolons
        self._has_decimal_points = False
        for cell in map(str.strip, cells):
            if not _EITHER_WAY.fullmatch(cell):
                self._has_decimal_commas |= bool(_WITH_COMMA.fullmatch(cell))
                self._has_decimal_points |= bool(_WITH_POINT.fullmatch(cell))

    def with_point(self, cell: str) -> str:
        """The number as an argument takes it. Raises a usage error if it could be read in two ways."""
        number = cell.strip()
        if unclear := _EITHER_WAY.fullmatch(number):
            mark = unclear[1]
            if self._has_decimal_commas if mark == "." else self._has_decimal_points:
                whole = number.replace(mark, "")
                message = f"cannot tell whether `{number}` is {whole} or has three decimals"
                raise usage_error(message, f"write {whole} or {number}0")
        if self._has_semicolons and _WITH_COMMA.fullmatch(number):
            return number.replace(".", "").replace(",", ".").removesuffix(".00")
        return cell


def are_totals(cells: list[str], rows_above: Iterable[list[str]]) -> bool:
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
