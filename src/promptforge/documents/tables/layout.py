"""Finds a table's separator and header, in a file that may have empty rows and a title above the header."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from promptforge.contract.errors import PromptError
from promptforge.contract.spec import spelled

HEAD_RECORDS = 20  # the header is among this many that are not empty
NO_SEPARATOR = "\x1f"
_SEPARATORS = ",;\t|"
_EXCEL_SEPARATOR = re.compile(r'"?sep=(.)"?\n')
_WORD_SEPARATORS = re.compile(r"[\s_-]+")


@dataclass(frozen=True, slots=True)
class Expected:
    """The columns that a reader hopes to find, which tell the header from a title above it."""

    names: frozenset[str] = frozenset()  # as `plain` gives them
    is_certain: bool = False  # the user has named one, or one is required


@dataclass(slots=True)
class Record:
    line: int
    last_line: int
    cells: list[str]  # without the empty ones at its end
    width: int  # with them


@dataclass(slots=True)
class Layout:
    separator: str
    header: Record
    above: list[Record]
    is_spaced: bool = False  # typed by hand, with a space after each separator


def plain(name: str) -> str:
    """A column's name without its case, padding and kind of word separator."""
    return _WORD_SEPARATORS.sub("_", name.strip().casefold())


def is_empty(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def new_record(line: int, last_line: int, cells: list[str]) -> Record:
    end = len(cells)
    while not cells[end - 1].strip():
        end -= 1
    return Record(line, last_line, cells[:end], len(cells))


def readings_of(head: list[str], usual: str) -> dict[str, list[Record]]:
    """The first records of a text file under each separator that it may have, the usual one first."""
    stated = _EXCEL_SEPARATOR.fullmatch(head[0]) if head else None
    lines = ["\n", *head[1:]] if stated else head
    return {separator: _sample(lines, separator) for separator in (stated[1] if stated else usual + _SEPARATORS)}


def find_layout(readings: Mapping[str, list[Record]], expected: Expected) -> Layout | None:
    """The reading and the record that look most like a header. None for an empty table."""
    if not all(readings.values()):
        return None
    known = expected.names
    candidates = [(separator, at) for separator, records in readings.items() for at in range(len(records))]

    titles = {at for records in readings.values() for at in _named_like_a_column(records, known)}

    def merit(candidate: tuple[str, int]) -> tuple[int, int, int]:
        records, at = readings[candidate[0]], candidate[1]
        may_be = (at not in titles or len(records[at].cells) > 1) and _may_be_header(records, at, expected)
        return may_be * len(known.intersection(map(plain, records[at].cells))), -records[at].line, records[at].width

    separator, at = best = max(candidates, key=merit)
    records = readings[separator]
    if records[at].width == 1:
        if not merit(best)[0]:
            _refuse_a_likely_title(readings.values())
        separator = NO_SEPARATOR  # a spreadsheet quotes only its own separator, and one column shows none
    return Layout(separator, records[at], records[:at], _is_spaced([records[at]]))


def _sample(lines: list[str], separator: str) -> list[Record]:
    reader, records, line = csv.reader(lines, delimiter=separator), [], 1
    for cells in reader:
        if not is_empty(cells):
            records.append(new_record(line, reader.line_num, cells))
        if len(records) == HEAD_RECORDS:
            break
        line = reader.line_num + 1
    return records


def _named_like_a_column(records: list[Record], known: frozenset[str]) -> Iterator[int]:
    """A title such as `Review`, directly above the header `id,review`."""
    for at, (first, second) in enumerate(pairwise(records)):
        if len(first.cells) == 1 < len(second.cells) and not known.isdisjoint(map(plain, second.cells)):
            yield at


def _may_be_header(records: list[Record], at: int, expected: Expected) -> bool:
    """Keeps a cell of the data that happens to say `input` or `query` from passing for the header."""
    return expected.is_certain or all(len(record.cells) < len(records[at].cells) for record in records[:at])


def _refuse_a_likely_title(readings: Iterable[list[Record]]) -> None:
    for first, *rest in readings:
        is_set_apart = rest and rest[0].line > first.last_line + 1
        widths = {record.width for record in rest}
        if is_set_apart or (len(rest) > 1 and len(widths) == 1 and widths != {1} and not _is_spaced(rest)):
            message = f"cannot tell whether `{first.cells[0][:80]}` is a title or the name of the only column"
            hint = (
                f"give the columns the names of the file's arguments, or name the one to use with {spelled('column')}"
            )
            raise PromptError("Usage", message, line=first.line, hint=hint)


def _is_spaced(records: list[Record]) -> bool:
    later_cells = [cell for record in records for cell in record.cells[1:]]
    return bool(later_cells) and all(cell.startswith(" ") for cell in later_cells)
