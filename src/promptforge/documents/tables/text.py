"""Tables in text files: CSV, TSV and JSON Lines, in UTF-8 or in UTF-16 with a byte order mark."""

import csv
import io
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from promptforge.base.json import from_json
from promptforge.contract.errors import PromptError, usage_error
from promptforge.documents.decoding import SAVE_AS_UTF8, encoding_of
from promptforge.documents.tables.layout import Expected, Layout, Record, find_layout, is_empty, new_record, readings_of
from promptforge.documents.tables.table import Table, TableRow

File = Path | bytes

_HEAD_LINES = 500
_QUOTING = 'a cell that starts with a quote must end with one, and a quote inside it is written ""'
_UNDECODABLE = re.compile("[\0\udc80-\udcff]")
_HINT = f'{SAVE_AS_UTF8}, which a spreadsheet calls "CSV UTF-8"'


def text_table(file: File, is_tsv: bool, expected: Expected) -> Table | None:
    """None if the file is empty."""
    csv.field_size_limit(2**31 - 1)
    head = list(islice(text_lines(file), _HEAD_LINES))
    layout = find_layout(readings_of(head, "\t" if is_tsv else ","), expected)
    return TextTable(file, layout, is_tsv) if layout else None


def json_rows(file: File) -> Iterator[TableRow]:
    return (_json_row(number, line.strip()) for number, line in enumerate(text_lines(file), 1) if line.strip())


def _json_row(number: int, line: str) -> TableRow:
    try:
        value = from_json(line)
    except ValueError as error:
        hint = "JSON Lines has one whole object on each line"
        return TableRow(number, fault=usage_error(f"the line is not JSON: {error}", hint))
    if isinstance(value, dict):
        return TableRow(number, value)
    string = value if isinstance(value, str) else None
    return TableRow(number, fault=usage_error("the line is not a JSON object"), string=string)


class TextTable(Table):
    """A CSV or TSV file, which is never all in memory."""

    def __init__(self, file: File, layout: Layout, is_tsv: bool) -> None:
        super().__init__(layout)
        self._file = file
        self._has_tabs = layout.separator == "\t" or (not self.separator and is_tsv)

    def _body(self) -> Iterator[str]:
        return islice(text_lines(self._file), self.layout.header.last_line, None)

    @cached_property
    def _quotes_are_text(self) -> bool:
        """Spreadsheets quote the cells of a TSV, and most other programs do not. A file does one or the other."""
        if not self._has_tabs:
            return False
        try:
            for _ in csv.reader(self._body(), delimiter="\t", strict=True):
                pass
        except csv.Error:
            return all(self._is_whole_row(line) for line in self._body() if line.strip())
        return False

    def _is_whole_row(self, line: str) -> bool:
        return line.count("\t") + 1 == self.layout.header.width

    def _records(self) -> Iterator[Record | TableRow]:
        layout, above = self.layout, self.layout.header.last_line
        reader = csv.reader(
            self._body(),
            delimiter=layout.separator,
            skipinitialspace=layout.is_spaced,
            quoting=csv.QUOTE_NONE if self._quotes_are_text else csv.QUOTE_MINIMAL,
            strict=True,
        )
        while True:
            line = above + reader.line_num + 1
            try:
                cells = next(reader, None)
            except csv.Error as error:
                fault = usage_error(f"a quoted cell is malformed: {error}", _QUOTING)
                if above + reader.line_num > line:  # so it is not clear where the row ends
                    fault.line = line
                    raise fault from None
                yield TableRow(line, fault=fault)
                continue
            if cells is None:
                return
            if not is_empty(cells):
                record = new_record(line, above + reader.line_num, cells)
                if layout.separator == "\t" and record.last_line > line:
                    self._refuse_swallowed_rows(record)
                yield record

    def _refuse_swallowed_rows(self, record: Record) -> None:
        """In a TSV that quotes nothing, two stray quotes would make one cell of all the rows between them."""
        lines = "\t".join(record.cells).split("\n")
        if sum(self._is_whole_row(line) and not line.startswith("\t") for line in lines) > 1:
            message = f"cannot tell whether the quote here is text, or opens a cell up to line {record.last_line}"
            raise PromptError("Usage", message, line=record.line, hint=f"{_QUOTING}; or save the data as CSV or .xlsx")


def text_lines(file: File) -> Iterator[str]:
    """Each ends in a line feed, whatever the file has. A file in another encoding is refused."""
    with _opened(file) as start:
        encoding = encoding_of(start.read(4))
    try:
        with io.TextIOWrapper(_opened(file), encoding, errors="surrogateescape") as text:
            for number, line in enumerate(text, 1):
                if _UNDECODABLE.search(line):
                    raise _not_text(line, number)
                yield line.lstrip("\ufeff")  # files that were joined have a mark at the start of each
    except UnicodeDecodeError as error:
        raise usage_error(f"the file is not {encoding.upper()} text: {error.reason}", _HINT) from None


def _not_text(line: str, number: int) -> PromptError:
    message = "the file is not UTF-8 text"
    if "\0" in line:
        message += ": it has a NUL character, as a workbook does, or UTF-16 with no byte order mark"
    return PromptError("Usage", message, line=number, hint=_HINT)


def _opened(file: File) -> BinaryIO:
    return file.open("rb") if isinstance(file, Path) else io.BytesIO(file)
