"""The text in pages, PDFs, Office files and text files. Everything here blocks, so call it from a thread.

A file's kind is told by its content, since a download or a run's input has no telling name.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from promptforge.contract.effects import EffectError

Warn = Callable[[str], None]

_IMAGE_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_HTML_START = re.compile(
    r"\ufeff?\s*+(?:<\?xml[^>]*+>\s*+)?(?:<!--.*?-->\s*+)*+<(?:!doctype\s+html|html)[\s>]", re.IGNORECASE | re.DOTALL
)
_HTML_EXTENSIONS = (".html", ".htm", ".xhtml")
_HTML_START_BYTES = 65536
_PDF_HEADER = re.compile(rb"%PDF-\d\.\d")
_PDF_EDGE_BYTES = 1024  # PDF readers look this far for the header, and for the end marker
_OFFICE_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")  # a zip, and the container that came before


@dataclass(frozen=True, slots=True)
class Page:
    number: int | None  # from 1, in a PDF. Any other file is one page with no number
    text: str
    is_whole: bool = True  # it shows nothing that its text lacks
    has_text: bool = True  # without any, `text` is a line that says so


@dataclass(frozen=True, slots=True)
class Reading:
    pages: list[Page]
    unread: list[str]  # what could not be read, such as "pictures on page 2"

    @property
    def text(self) -> str:
        return "\n\n".join(page.text for page in self.pages)

    def warning(self, name: str) -> str | None:
        return f"some of {name} was not read: {'; '.join(self.unread)}" if self.unread else None


def image_type(data: bytes) -> str | None:
    """The media type of an image, by its first bytes; None for anything else."""
    return next((mime for mime, signature in _IMAGE_SIGNATURES.items() if signature.match(data)), None)


def is_tiff(data: bytes) -> bool:
    """No model takes this kind of image as it is."""
    return data.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


def looks_like_html(text: str) -> bool:
    """Whether the text starts as a page does. Source code with tags further on is not taken for one."""
    return _HTML_START.match(text) is not None


def is_document(data: bytes) -> bool:
    """Whether this is a PDF, or may be an Office file."""
    return is_pdf(data) or data.startswith(_OFFICE_SIGNATURES)


def read_document(name: str, data: bytes, keeps_markup: bool = False) -> Reading:
    """A file's text by page, with what could not be read. Raises `EffectError` for a file that has no text.

    A web page becomes Markdown, unless `keeps_markup` is set.
    """
    if is_pdf(data):
        from promptforge.documents.pdf import read_pdf

        reading = read_pdf(data)
        if not any(page.has_text for page in reading.pages):
            hint = "a scan needs OCR first, or a model that sees images and `files.pages`"
            raise EffectError("PDF text extraction failed: its pages hold no text that can be read", hint=hint)
        return reading
    if data.startswith(_OFFICE_SIGNATURES):
        from promptforge.documents.office import read_office

        return read_office(name, data)
    return Reading([Page(None, _unpaged_text(name, data, keeps_markup))], [])


def file_text(name: str, data: bytes, keeps_markup: bool = False, warn: Warn | None = None) -> str:
    """The text of all pages. `warn` is told what could not be read."""
    reading = read_document(name, data, keeps_markup)
    if warn and (warning := reading.warning(name)):
        warn(warning)
    return reading.text


def _unpaged_text(name: str, data: bytes, keeps_markup: bool) -> str:
    if image_type(data) or is_tiff(data):
        raise EffectError(f"{name} is an image, which has no text")

    from promptforge.documents.decoding import decode, page_encoding

    is_page = name.lower().endswith(_HTML_EXTENSIONS) or looks_like_html(data[:_HTML_START_BYTES].decode("latin-1"))
    text = decode(name, data, page_encoding(data) if is_page else "utf-8")
    if keeps_markup or not (is_page or looks_like_html(text)):
        return text

    from promptforge.documents.html import html_text

    return html_text(text)


def is_pdf(data: bytes) -> bool:
    """Bytes may come before the header. Text that only mentions one does not also end as a PDF does."""
    if data.startswith(b"%PDF"):
        return True
    return bool(_PDF_HEADER.search(data, 0, _PDF_EDGE_BYTES)) and data[-_PDF_EDGE_BYTES:].rstrip().endswith(b"%%EOF")
