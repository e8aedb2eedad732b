"""Cuts files into the passages that a search finds: a table into its rows, and any other file's text into pieces."""

from collections.abc import Iterator
from typing import Any, NotRequired, TypedDict

from promptforge.base.json import cell_text
from promptforge.contract.effects import EffectError
from promptforge.documents.extract import Warn, file_text, image_type, is_document, read_document
from promptforge.documents.tables import is_table, table_rows
from promptforge.documents.tables.table import TableRow

_LONGEST = 1000  # characters
_SHORTEST = 200  # unless the text ends
_BOUNDARIES = (("\n#", 1), ("\n\n", 2), ("\n", 1), (". ", 2), ("。", 1), (" ", 1))  # best first, and where to cut each
_SNIFFED_BYTES = 8192


class Passage(TypedDict):
    name: str
    line: int
    text: str
    page: NotRequired[int]  # of a PDF
    row: NotRequired[dict[str, Any]]  # of a table: its cells by column


def citable_text(name: str, data: bytes, warn: Warn | None = None) -> str:
    """A file's text, with the lines that an editor shows: a page keeps its markup. Raises `EffectError`."""
    return file_text(name, data, keeps_markup=True, warn=warn).replace("\r\n", "\n")


class FileCutter:
    """With a `column`, it passes over all but tables, and a row's text is that one cell."""

    def __init__(self, column: str | None) -> None:
        self._column = column
        self.columns: dict[str, None] = {}  # of all the tables so far
        self.unread: list[str] = []  # what seems to hold text, which could not be read

    def passages_in(self, name: str, data: bytes) -> Iterator[Passage]:
        try:
            if is_table(name) and (rows := self._rows_in(name, data)):
                yield from self._row_passages(name, rows)
            elif self._column is None:
                yield from self._text_passages(name, data)
        except EffectError:
            if is_document(data) or not (image_type(data) or b"\0" in data[:_SNIFFED_BYTES]):
                self.unread.append(name)

    def _rows_in(self, name: str, data: bytes) -> list[TableRow]:
        """None for a file that is a table only by its name, whose text can still be searched."""
        try:
            rows = table_rows(name, data, self._column)
        except EffectError:
            if self._column is not None:
                raise
            return []
        return rows if any(row.columns and not row.fault for row in rows) else []

    def _row_passages(self, name: str, rows: list[TableRow]) -> Iterator[Passage]:
        for row in rows:
            if row.fault:
                self.unread.append(f"{name}:{row.line}")
                continue
            self.columns.update(dict.fromkeys(row.columns))
            if (text := self._text_of(row)).strip():
                yield Passage(name=name, line=row.line, text=text, row=row.columns)

    def _text_of(self, row: TableRow) -> str:
        if self._column is not None:
            return cell_text(row.columns.get(self._column))
        cells = {column: " ".join(cell_text(cell).split()) for column, cell in row.columns.items()}
        return row.string or " | ".join(f"{column}: {cell}" for column, cell in cells.items() if cell)

    def _text_passages(self, name: str, data: bytes) -> Iterator[Passage]:
        reading, lines_before = read_document(name, data, keeps_markup=True), 0
        self.unread += [f"{name} ({part})" for part in reading.unread]
        for page in reading.pages:
            for line, text in passages_of(page.text.replace("\r\n", "\n") if page.has_text else ""):
                passage = Passage(name=name, line=lines_before + line, text=text)
                if page.number is not None:
                    passage["page"] = page.number
                yield passage
            lines_before += page.text.count("\n") + 2  # the file's text has an empty line between two pages


def passages_of(text: str) -> Iterator[tuple[int, str]]:
    """Each with the number of its first line."""
    start, line = 0, 1
    while start < len(text):
        end = len(text) if len(text) - start <= _LONGEST else _cut(text, start)
        piece = text[start:end]
        if not piece.isspace():
            body = piece.lstrip("\n")
            yield line + len(piece) - len(body), body.rstrip()
        start, line = end, line + piece.count("\n")


def _cut(text: str, start: int) -> int:
    for mark, kept in _BOUNDARIES:
        if (at := text.rfind(mark, start + _SHORTEST, start + _LONGEST)) >= 0:
            return at + kept
    return start + _LONGEST
