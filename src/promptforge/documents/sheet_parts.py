"""What calamine does not tell of a workbook, read from its XML: formats, links, hidden rows, pictures and notes."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from html import unescape
from string import digits
from xml.parsers import expat
from zipfile import ZipFile

from promptforge.documents.archives import Element, Package, attribute
from promptforge.documents.number_formats import NumberFormat
from promptforge.documents.pictures import is_decoration, size_of_shape, unread

_HIDDEN_ROW = re.compile(rb"""<(?:\w+:)?row [^<>]*hidden=["'](?:1|true)["'][^<>]*>""")
_ROW_NUMBER = re.compile(rb""" r=["']([0-9]+)""")
_LINK = re.compile(rb"<(?:\w+:)?hyperlink [^<>]*>")
_ATTRIBUTE = re.compile(rb"""(\w+)=(["'])(.*?)\2""")
_CELL_WITH_PICTURE = re.compile(rb'<(?:\w+:)?c r="(\w+)"[^<>]* vm="[^<>]*>(?:<f[ >][^<]*</f>)?<v>#VALUE!')


class SheetParts:
    def __init__(self, archive: ZipFile) -> None:
        package = self._package = Package(archive)
        self._workbook = package.main_part("xl/workbook.xml")
        parts = package.related(self._workbook, "worksheet")
        self._sheets = {
            sheet.get("name"): parts.get(attribute(sheet, "id"), "")
            for sheet in package.tree(self._workbook).iterfind("{*}sheets/{*}sheet")
        }

    def hidden_rows(self, sheet: str) -> list[int]:
        """The numbers of those that a filter, or the author, has hidden."""
        rows = _HIDDEN_ROW.findall(self._package.read(self._sheets[sheet]))
        return [int(number[1]) for number in map(_ROW_NUMBER.search, rows) if number]

    def links(self, sheet: str) -> Iterator[tuple[str, str]]:
        """The place and the address of each link that leads out of the workbook."""
        part = self._sheets[sheet]
        if addresses := self._package.targets(part, "hyperlink"):
            for tag in _LINK.findall(self._package.read(part)):  # a sheet is too large to make a tree of
                link = {key.decode(): unescape(value.decode()) for key, _, value in _ATTRIBUTE.findall(tag)}
                if address := addresses.get(link.get("id", "")):
                    yield link.get("ref", ""), f"{address}#{link['location']}" if "location" in link else address

    def coded_cells(self, sheet: str) -> list[tuple[int, int, NumberFormat]]:
        """The row and column, from 0, of each cell whose format is for codes. Most workbooks have no such format."""
        formats = self._code_formats
        cells: list[tuple[int, int, NumberFormat]] = []
        row = column = -1

        def on_element(tag: str, attributes: dict[str, str]) -> None:
            nonlocal row, column
            if tag == "c" or tag.endswith(":c"):  # one that gives no place follows the one before
                if place := attributes.get("r"):
                    letters = place.rstrip(digits)
                    row, column = int(place[len(letters) :]) - 1, column_number(letters) - 1
                else:
                    column += 1
                if own := formats.get(attributes.get("s", "0")):
                    cells.append((row, column, own))
            elif tag == "row" or tag.endswith(":row"):
                row, column = int(attributes.get("r", row + 2)) - 1, -1

        if formats:
            parser = expat.ParserCreate()
            parser.StartElementHandler = on_element
            parser.Parse(self._package.read(self._sheets[sheet]), True)
        return cells

    def remarks(self, sheet: str) -> Iterator[str]:
        """A line for each thing on the sheet that is in no cell's value."""
        part = self._sheets[sheet]
        for drawing in self._package.related(part, "drawing").values():
            for anchor in self._package.tree(drawing):
                yield from _drawn_at(anchor)
        if any("richdata/" in name for name in self._package.parts):
            yield from (unread(f"in {cell.decode()}") for cell in _CELL_WITH_PICTURE.findall(self._package.read(part)))
        for comments in self._package.related(part, "comments").values():
            for comment in self._package.tree(comments).iterfind(".//{*}comment"):
                yield f"[Note on {comment.get('ref')}: {_text_in(comment)}]"

    @cached_property
    def _code_formats(self) -> dict[str, NumberFormat]:
        """By the number of the style, as a cell gives it. None of the built-in formats is for codes."""
        styles = self._package.tree(
            next(iter(self._package.related(self._workbook, "styles").values()), "xl/styles.xml")
        )
        formats = {
            own.get("numFmtId"): NumberFormat(own.get("formatCode", ""))
            for own in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        used = (formats.get(style.get("numFmtId")) for style in styles.iterfind("{*}cellXfs/{*}xf"))
        return {str(number): own for number, own in enumerate(used) if own and own.is_for_codes}


@cache
def column_number(letters: str) -> int:
    """From 1, for `A`."""
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number


def _column_letters(number: int) -> str:
    before, last = divmod(number - 1, 26)
    return (_column_letters(before) if before > 0 else "") + chr(ord("A") + last)


def _drawn_at(anchor: Element) -> Iterator[str]:
    column, row = anchor.findtext(".//{*}from/{*}col"), anchor.findtext(".//{*}from/{*}row")
    place = f"at {_column_letters(int(column) + 1)}{int(row) + 1}" if column and row else "on this sheet"
    if anchor.find(".//{*}blip") is not None and not is_decoration(size_of_shape(anchor)):
        yield unread(place)
    for box in anchor.iterfind(".//{*}txBody"):
        if text := " ".join(filter(None, map(_text_in, box))):
            yield f"[Text box {place}: {text}]"


def _text_in(element: Element) -> str:
    return " ".join("".join(text.text or "" for text in element.iterfind(".//{*}t")).split())
