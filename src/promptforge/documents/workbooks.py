"""The cells of an Excel workbook, as text."""

import datetime
import io
import re
from dataclasses import dataclass
from typing import cast
from zipfile import ZipFile

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from promptforge.base.text import plain_number
from promptforge.contract.effects import EffectError
from promptforge.documents.archives import MOST_EXPANDED_BYTES, check_expansion, open_archive
from promptforge.documents.cells import CodeCell, ErrorCell, TypedCell
from promptforge.documents.sheet_parts import SheetParts, column_number

_MOST_CELLS = 20_000_000
_EXCEL_DIGITS = 15
_FILLED_CELL = re.compile(rb""" r=["']([A-Za-z]+)([0-9]+)["'][^<>]*+(?<!/)>""")
_SHARED_STRING = re.compile(rb"<(?:\w+:)?si[ />]")
_SHARED_STRING_USE = re.compile(rb"""t=["']s["'][^<>]*+>\s*<(?:\w+:)?v>([0-9]+)<""")
# A formula whose result is the empty text has the type `str`.
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?: s="\d+")?><f[ >][^<]*+</f>(?:<v ?/>|<v></v>)?</c>')
# XlsxWriter, and so pandas, writes 0 as every formula's result, and asks the next program to work them all out.
_WANTS_CALCULATING = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_RESULT_OF_ZERO = re.compile(rb'<c r="(\w+)"[^<>]*+><f[ >][^<]*+</f><v>0</v>')


@dataclass(frozen=True, slots=True)
class Sheet:
    name: str
    rows: list[list[str]]  # from cell A1
    is_hidden: bool
    remarks: list[str]  # on what is in no cell: pictures, text boxes, notes and links
    hidden_rows: list[int]  # from 1


def read_workbook(name: str, data: bytes) -> list[Sheet]:
    """The sheets that hold anything. Raises `EffectError`."""
    try:
        _check(name, archive := open_archive(name, data))
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        parts = SheetParts(archive)
        sheets = [
            _sheet(workbook.get_sheet_by_name(about.name, load_merged_cells=True), about.visible, parts)
            for about in workbook.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet
        ]
        # A merged cell's rows share one string here, but each gets a copy of it in a text or a batch.
        check_expansion(name, sum(sum(map(len, row)) for sheet in sheets for row in sheet.rows), MOST_EXPANDED_BYTES)
    except (EffectError, MemoryError):
        raise
    except Exception as error:  # a damaged file can trip either reader in any way
        hint = "it may be damaged, have a password, or be in another format; save it again as .xlsx"
        raise EffectError(f"{name} cannot be read as an Excel workbook: {error}", hint=hint) from None
    return [sheet for sheet in sheets if sheet.remarks or any(map(any, sheet.rows))]


def _check(name: str, archive: ZipFile) -> None:
    """Calamine makes room for a sheet's whole rectangle and copies each shared string, and aborts if it cannot."""
    parts = archive.namelist()
    strings = b"".join(archive.read(part) for part in parts if part.lower().endswith("sharedstrings.xml"))
    lengths = [len(string) for string in _SHARED_STRING.split(strings)[1:]]
    is_stale = any(_WANTS_CALCULATING.search(archive.read(part)) for part in parts if part.endswith("workbook.xml"))
    cells = text_bytes = 0
    for part in parts:
        if b"sheetData" not in (xml := archive.read(part)):
            continue
        cells += _rectangle(xml)
        text_bytes += sum(lengths[int(use[1])] for use in _SHARED_STRING_USE.finditer(xml))
        if b"</f>" in xml and (cell := _uncalculated_cell(xml, is_stale)):
            message = f"{name} holds no result for the formula in {cell.decode()}"
            raise EffectError(message, hint="open it in a spreadsheet program, recalculate it and save it")
    check_expansion(name, text_bytes, MOST_EXPANDED_BYTES)
    if cells > _MOST_CELLS:
        message = f"{name} spans {cells:,} cells, and the most that are read is {_MOST_CELLS:,}"
        raise EffectError(message, hint="delete any stray cell far from the data, or save the sheet as CSV")


def _uncalculated_cell(xml: bytes, is_stale: bool) -> bytes | None:
    if formula := _UNCALCULATED.search(xml):
        return formula[1]
    zeros: list[bytes] = _RESULT_OF_ZERO.findall(xml) if is_stale else []
    return zeros[0] if len(zeros) == xml.count(b"</f>") else None


def _rectangle(xml: bytes) -> int:
    """The number of cells from A1 to the last row and column that hold anything."""
    columns, height = set(), 0
    for cell in _FILLED_CELL.finditer(xml):
        columns.add(cell[1])
        height = max(height, int(cell[2]))
    return height * max((column_number(letters.decode()) for letters in columns), default=0)


def _sheet(sheet: CalamineSheet, visibility: SheetVisibleEnum, parts: SheetParts) -> Sheet:
    rows = _rows(sheet, parts)
    links = list(parts.links(sheet.name))
    shown = {cell for row in rows for cell in row} if links else set()
    remarks = [
        *parts.remarks(sheet.name),
        *(f"[Link at {place}: {address}]" for place, address in links if address.removeprefix("mailto:") not in shown),
    ]
    hidden = [number for number in parts.hidden_rows(sheet.name) if 0 < number <= len(rows) and any(rows[number - 1])]
    return Sheet(sheet.name, rows, visibility != SheetVisibleEnum.Visible, remarks, hidden)


def _rows(sheet: CalamineSheet, parts: SheetParts) -> list[list[str]]:
    """A cell that is merged down several rows is repeated in each, since it applies to each."""
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [list(map(_cell_text, row)) for row in values]
    for y, x, number_format in parts.coded_cells(sheet.name):
        value = values[y][x] if y < len(values) and x < len(values[y]) else None
        if type(value) in (int, float) and (shown := number_format.code_for(cast(float, value))):
            code = CodeCell(shown)
            code.number, rows[y][x] = rows[y][x], code
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and any(row):
                row[left] = rows[top][left]
    return rows


def _cell_text(value: object) -> str:
    match value:
        case str():
            return value
        case bool():
            return _typed("TRUE" if value else "FALSE", value)
        case float():  # the digits past those that Excel shows are noise, as in 0.30000000000000004
            return plain_number(value if value.is_integer() else float(f"{value:.{_EXCEL_DIGITS}g}"))
        case CellError():
            return ErrorCell(value.value)
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            sign = "-" if value.total_seconds() < 0 else ""
            return _typed(f"{sign}{minutes // 60}:{minutes % 60:02}:{seconds:02}", value)
        case datetime.date() | datetime.time():
            return _typed(str(value), value)
    return str(value)


def _typed(text: str, value: datetime.date | datetime.time | datetime.timedelta | bool) -> TypedCell:
    cell = TypedCell(text)
    cell.value = value
    return cell
