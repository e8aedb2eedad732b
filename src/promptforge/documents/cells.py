"""The cells of a workbook that are more than their text."""

import datetime


class ErrorCell(str):
    """Such as `#DIV/0!`, where a formula failed."""


class CodeCell(str):
    """A number as its format shows it, such as `00123` for a postcode."""

    number: str  # without the format


class TypedCell(str):
    """A date, a time or a boolean, which a workbook of results should hold as one again."""

    value: datetime.date | datetime.time | datetime.timedelta | bool
