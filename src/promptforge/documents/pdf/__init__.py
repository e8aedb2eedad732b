"""The text of a PDF by page. liteparse lays it out, and pypdf finds what that leaves out."""

import io
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from promptforge.base.json import encodable
from promptforge.base.words import page_list
from promptforge.contract.effects import EffectError
from promptforge.contract.errors import install_hint
from promptforge.documents.extract import Page, Reading

_FAILED = "PDF text extraction failed"
_NO_CAP = 2**31  # liteparse would stop at 1,000 pages without a word

# pypdf logs each flaw that it works around, and Python would print that when nobody has set up logging.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def read_pdf(data: bytes) -> Reading:
    """Raises `EffectError` for a file that cannot be opened, but not for one that has no text."""
    pages, unread = [], defaultdict(list)
    with explained():
        for number, (text, gaps) in enumerate(_pages(from_header(data)), 1):
            shown = encodable(text) or f"[Page {number} has no text. It is blank, or a picture such as a scan.]"
            pages.append(Page(number, shown, is_whole=not gaps, has_text=bool(text)))
            for gap in gaps:
                unread[gap].append(number)
    return Reading(pages, [f"{gap} {page_list(numbers)}" for gap, numbers in unread.items()])


def from_header(data: bytes) -> bytes:
    return data[data.index(b"%PDF") :]


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise EffectError("reading a PDF needs the `pdf` extra", str(error), install_hint("pdf")) from None
    except (EffectError, MemoryError):
        raise
    except Exception as error:  # a damaged file can trip a parser in any way
        cause = "it needs a password" if "password" in str(error) else error
        raise EffectError(f"{_FAILED}: {cause}") from None


def _pages(data: bytes) -> Iterator[tuple[str, list[str]]]:
    from liteparse import LiteParse
    from pypdf import PdfReader

    from promptforge.documents.pdf.layout import page_text

    parser = LiteParse(
        ocr_enabled=False,
        quiet=True,
        max_pages=_NO_CAP,
        output_format="markdown",
        image_mode="off",
        extract_links=False,
        keep_headers_footers=True,
        keep_clipped_text=True,
        preserve_very_small_text=True,
        include_complexity=True,
        extract_blocks=True,
    )
    batches = parser.parse_batches(data)  # so that only a few pages' letters are in memory at once
    reader = PdfReader(io.BytesIO(data))
    if reader.root_object.get("/NeedsRendering") == True:  # noqa: E712 (pypdf's own boolean)
        raise EffectError(f"{_FAILED}: it is an XFA form, whose pages are placeholders", hint="print it to a new PDF")
    laid_out = (page for batch in batches for page in batch.result.pages)
    for page, source in zip(laid_out, reader.pages, strict=True):
        yield page_text(page, source)
