"""The text of a PDF: its pages, with what has been filled in or noted on each."""

from __future__ import annotations

import io
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from promptforge.base.json import encodable
from promptforge.contract.effects import EffectError
from promptforge.contract.errors import install_hint
from promptforge.documents.extract import Page, Reading

if TYPE_CHECKING:
    from pypdf import PageObject

_FAILED = "PDF text extraction failed"
_DEEPEST_FIELD = 32  # a damaged file's fields may be each other's parents
_NOTES = ("/FreeText", "/Text", "/Highlight", "/Underline", "/StrikeOut", "/Stamp")

# pypdf logs each flaw that it works around, and Python would print that when nobody has set up logging.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def read_pdf(data: bytes) -> Reading:
    try:
        from pypdf import PdfReader
        from pypdf.errors import FileNotDecryptedError
    except ImportError as error:
        raise EffectError("reading a PDF needs the `pdf` extra", str(error), install_hint("pdf")) from None

    try:
        reader = PdfReader(io.BytesIO(data[data.index(b"%PDF") :]))
        pages = [_page_text(page) for page in reader.pages]
        is_drawn_from_xml = reader.root_object.get("/NeedsRendering") == True  # noqa: E712 (pypdf's own boolean)
    except FileNotDecryptedError:
        raise EffectError(f"{_FAILED}: it needs a password") from None
    except Exception as error:  # a damaged file can trip the parser in any way
        raise EffectError(f"{_FAILED}: {error}") from None
    if is_drawn_from_xml:
        raise EffectError(f"{_FAILED}: it is an XFA form, whose pages are placeholders", hint="print it to a new PDF")
    if not any(text.strip() for text in pages):
        raise EffectError(f"{_FAILED}: its pages hold no text", hint="a scan needs OCR first")
    named = (
        text if text.strip() else f"[Page {number} has no text. It is blank, or a picture such as a scan.]"
        for number, text in enumerate(pages, 1)
    )
    unread = [f"page {number}, which has no text" for number, text in enumerate(pages, 1) if not text.strip()]
    return Reading([Page(number, encodable(text)) for number, text in enumerate(named, 1)], unread)


def _page_text(page: PageObject) -> str:
    from promptforge.documents.pdf_pictures import text_with_pictures_named

    filled_in = dict.fromkeys(_annotation_lines(page))  # each button of a group has the group's value
    return "\n".join([text_with_pictures_named(page), *filled_in])


def _annotation_lines(page: PageObject) -> Iterator[str]:
    for reference in page.annotations or ():
        annotation = reference.get_object()
        if not isinstance(annotation, dict):
            continue
        if annotation.get("/Subtype") == "/Widget":
            if value := _value_text(_inherited(annotation, "/V")):
                yield f"{_inherited(annotation, '/TU') or _inherited(annotation, '/T') or 'Field'}: {value}"
        elif annotation.get("/Subtype") in _NOTES and (note := _value_text(_inherited(annotation, "/Contents"))):
            yield f"[Note: {note}]"


def _inherited(field: Any, key: str) -> Any:
    for _ in range(_DEEPEST_FIELD):
        if not isinstance(field, dict):
            break
        if key in field:
            return field[key]
        field = field["/Parent"] if "/Parent" in field else None  # noqa: SIM401 (`get` does not follow references)
    return None


def _value_text(value: Any) -> str:
    from pypdf.generic import NameObject, StreamObject, create_string_object

    if isinstance(value, list):
        return ", ".join(_value_text(item.get_object()) for item in value)
    if isinstance(value, StreamObject):  # a long text
        return str(create_string_object(value.get_data()))
    if isinstance(value, NameObject):  # the state of a check box or a group of buttons
        return value.removeprefix("/")
    return value.replace("\r\n", "\n").replace("\r", "\n").strip() if isinstance(value, str) else ""
