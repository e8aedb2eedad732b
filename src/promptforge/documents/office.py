"""Word, Excel and PowerPoint files as Markdown."""

import re
import zipfile
from collections import Counter
from typing import Literal
from xml.parsers import expat

from promptforge.base.words import counted
from promptforge.contract.effects import EffectError
from promptforge.contract.errors import install_hint
from promptforge.contract.limits import MIB
from promptforge.documents.archives import Package, check_expansion, open_archive
from promptforge.documents.extract import Page, Reading
from promptforge.documents.pictures import unread
from promptforge.documents.slides import prepare_slides
from promptforge.documents.word import prepare_word

Format = Literal["docx", "xlsx", "pptx", "doc", "xls", "ppt"]

_MOST_XML_BYTES = 64 * MIB  # the reader takes about 15 times as much memory
_UNREAD = re.compile(r"\[A (picture|symbol) [\w ]+ was not read\.\]")
_SLIDE_NUMBER = re.compile(r"^## Slide [0-9]+$", re.MULTILINE)
# The reader escapes what we have written into the XML.
_ESCAPED_UNREAD = re.compile(r"\\?\[(A (?:picture|symbol) [\w ]+ was not read\.)\\?\]")
_ESCAPED_TAG = re.compile(r"\\<(/?su[bp])\\?>")
_TAGS_THAT_MEET = re.compile(r"</(su[bp])><\1>")
_FORMAT_BY_FOLDER: dict[str, Format] = {"word": "docx", "xl": "xlsx", "ppt": "pptx"}
# The formats from before 2007 share one container, whose directory names its main stream in UTF-16.
_FORMAT_BY_STREAM: dict[str, Format] = {"WordDocument": "doc", "PowerPoint Document": "ppt", "Workbook": "xls"}


def read_office(name: str, data: bytes) -> Reading:
    kind = _zip_format(name, data) if data.startswith(b"PK") else _old_format(name, data)
    if kind == "xls":  # the reader of the old formats would give 2.5 as `3 /`, and the postcode 00123 as `123`
        raise EffectError(f"{name} is in Excel's old .xls format, which is not read", hint="save it as .xlsx")
    text = _workbook_text(name, data) if kind == "xlsx" else _document_text(name, data, kind)
    counts = Counter(_UNREAD.findall(text))
    return Reading([Page(None, text)], [counted(count, thing) for thing, count in counts.items()])


def _document_text(name: str, data: bytes, kind: Format) -> str:
    try:
        text = _markdown(name, data, kind) if kind in ("docx", "pptx") else _old_markdown(data, kind)
    except ImportError as error:
        raise EffectError(f"reading {name} needs the `office` extra", str(error), install_hint("office")) from None
    except (EffectError, MemoryError):
        raise
    except Exception as error:  # a damaged file can trip a reader in any way
        raise EffectError(f"{name} cannot be read as a .{kind} file: {error}") from None
    if not _SLIDE_NUMBER.sub("", _UNREAD.sub("", text)).strip():
        raise EffectError(f"{name} holds no text", hint="a scan needs OCR first")
    return text


def _markdown(name: str, data: bytes, kind: Literal["docx", "pptx"]) -> str:
    from anydoc import to_markdown_bytes

    _check_xml(name, archive := open_archive(name, data))
    package = Package(archive)
    (prepare_word if kind == "docx" else prepare_slides)(package)
    text = to_markdown_bytes(package.saved(), kind, ocr="reject")  # the other mode may upload the file
    text = _ESCAPED_TAG.sub(r"<\1>", _ESCAPED_UNREAD.sub(r"[\1]", text))
    return _TAGS_THAT_MEET.sub("", text).strip()


def _old_markdown(data: bytes, kind: Format) -> str:
    """anydoc would leave out a .doc file's headers and footers, and there is no XML to move them in.

    Of a picture this reader tells only the slide that it is on, and neither its place nor its size.
    """
    from office_oxide import Document

    with Document.from_bytes(data, kind) as document:
        blocks = [document.to_markdown().strip()]
        for number, section in enumerate(document.to_ir()["sections"], 1):
            if any(element["type"] == "image" for element in section["elements"]):
                blocks.append(unread(f"on slide {number}" if kind == "ppt" else "in this document"))
    return "\n\n".join(blocks)


def _check_xml(name: str, archive: zipfile.ZipFile) -> None:
    """The reader passes over malformed XML, and over the text in it."""
    parts = [part for part in archive.infolist() if part.filename.endswith(".xml") and part.file_size]
    check_expansion(f"the XML in {name}", sum(part.file_size for part in parts), _MOST_XML_BYTES)
    for part in parts:
        if part.filename.startswith(("word/", "ppt/")):
            expat.ParserCreate().Parse(archive.read(part), True)


def _zip_format(name: str, data: bytes) -> Format:
    try:
        parts = open_archive(name, data).namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise EffectError(f"{name} is a damaged Office file or zip archive: {error}") from None
    folders = {part.partition("/")[0] for part in parts}
    for folder, kind in _FORMAT_BY_FOLDER.items():
        if folder in folders and "[Content_Types].xml" in parts:
            return kind
    raise EffectError(f"{name} is not text: it is a zip archive, and not a Word, Excel or PowerPoint file")


def _old_format(name: str, data: bytes) -> Format:
    if "EncryptedPackage".encode("utf-16-le") in data:
        raise EffectError(f"{name} needs a password", hint="save a copy without one")
    kinds = [kind for stream, kind in _FORMAT_BY_STREAM.items() if f"{stream}\0".encode("utf-16-le") in data]
    if not kinds:
        raise EffectError(f"{name} is not text: it is a binary file, and not a Word, Excel or PowerPoint file")
    # One file may have another inside it.
    return next((kind for kind in kinds if name.lower().endswith(f".{kind}")), kinds[0])


def _workbook_text(name: str, data: bytes) -> str:
    from promptforge.documents.workbooks import read_workbook

    sections = []
    for sheet in read_workbook(name, data):
        sections.append(f"## {sheet.name}{' (hidden)' if sheet.is_hidden else ''}")
        rows = sheet.rows
        for number in sheet.hidden_rows:
            rows[number - 1][0] = f"(hidden) {rows[number - 1][0]}".strip()
        if rows := [row for row in rows if any(row)]:
            sections.append("\n".join(map(_table_line, [rows[0], ["---"] * len(rows[0]), *rows[1:]])))
        sections += sheet.remarks
    return "\n\n".join(sections)


def _table_line(cells: list[str]) -> str:
    escaped = ("<br>".join(cell.replace("|", "\\|").splitlines()) for cell in cells)
    return f"| {' | '.join(escaped)} |"
