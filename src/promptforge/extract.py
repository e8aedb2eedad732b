"""The text in pages, PDFs and other files. Everything here blocks, so call it from a thread."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from promptforge.effects import EffectError
from promptforge.errors import install_hint

MISSING_EXTRA = "missing extra"  # the `reason` of a failure that no other input would avoid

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

# These libraries log each flaw that they work around, and Python would print that when nobody has set up logging.
for _library in ("pypdf", "readability"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def image_type(data: bytes) -> str | None:
    return next((mime for mime, signature in _IMAGE_SIGNATURES.items() if signature.match(data)), None)


def looks_like_html(text: str) -> bool:
    """Only the start counts, so that source code with tags in it is not taken for a page."""
    return _HTML_START.match(text) is not None


def file_text(name: str, data: bytes) -> str:
    if data.startswith(b"%PDF"):
        return _pdf_text(data)
    text = decode(data)
    return html_text(text) if name.lower().endswith(_HTML_EXTENSIONS) or looks_like_html(text) else text


def decode(data: bytes) -> str:
    """UTF-8, unless a byte order mark says UTF-16. The mark is dropped."""
    import webencodings

    text: str = webencodings.decode(data, "utf-8")[0]
    return text


def html_text(html: str, url: str | None = None) -> str:
    """The whole page as Markdown. Links are made absolute when its `url` is known."""
    with _extra("web", "reading HTML"):
        from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=url,
        extract_metadata=False,
        compact_tables=True,
        exclude_selectors=["svg", 'img[src^="data:"]'],  # they would come out as pages of base64
        preprocessing=PreprocessingOptions(enabled=False),
    )
    try:
        return (convert(html, options).content or "").strip()
    except Exception as error:
        raise EffectError(f"HTML text extraction failed: {error}") from None


def article_text(html: str, url: str) -> str:
    """The page's main article as Markdown; empty when none is found."""
    with _extra("web", "reading HTML"):
        from readability.readability import Document, Unparseable

    try:
        return html_text(Document(html).summary(), url)
    except Unparseable:
        return ""


def _pdf_text(data: bytes) -> str:
    with _extra("pdf", "reading a PDF"):
        from pypdf import PdfReader

    try:
        text = "\n\n".join(page.extract_text() for page in PdfReader(io.BytesIO(data)).pages)
    except Exception as error:  # a damaged file can trip the parser in any way
        raise EffectError(f"PDF text extraction failed: {error}") from None
    if not text.strip():
        raise EffectError("PDF text extraction failed: its pages hold no text", hint="a scan needs OCR first")
    return text.encode(errors="replace").decode()


@contextmanager
def _extra(name: str, job: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        message = f"{job} needs the `{name}` extra"
        raise EffectError(message, detail=str(error), hint=install_hint(name), reason=MISSING_EXTRA) from None
