"""The decimal mark of the numbers in a table."""

import re
from collections.abc import Iterable

from promptforge.contract.errors import usage_error

_EITHER_WAY = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")  # its mark could be for decimals or for thousands
_WITH_COMMA = re.compile(r"[-+]?(?:[0-9]*|[0-9]{1,3}(?:\.[0-9]{3})+),[0-9]+(?:[eE][-+]?[0-9]+)?")
_WITH_POINT = re.compile(r"[-+]?[0-9]*\.[0-9]+")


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
                decimal = number if self._has_semicolons else number.replace(",", ".")
                raise usage_error(message, f"write {whole} or {decimal}0")
        if self._has_semicolons and _WITH_COMMA.fullmatch(number):
            return _with_point(number)
        return cell


def readings_between_semicolons(cells: Iterable[str]) -> dict[str, str]:
    """For each cell that has a decimal comma, the number with a point. One that has two readings gets empty text."""
    readings = {}
    for cell in cells:
        if _EITHER_WAY.fullmatch(number := cell.strip()):
            readings[cell] = ""
        elif _WITH_COMMA.fullmatch(number):
            readings[cell] = _with_point(number)
    return readings


def _with_point(number: str) -> str:
    return number.replace(".", "").replace(",", ".").removesuffix(".00")
