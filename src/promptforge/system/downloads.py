"""What `fetch` brings, kept as a file in the run's folder."""

import mimetypes
from codecs import BOM_UTF8
from email.message import Message
from pathlib import Path

import webencodings

from promptforge.config.settings import WebSettings
from promptforge.contract.effects import EffectError
from promptforge.documents.decoding import decode, page_encoding
from promptforge.documents.extract import image_type, is_document
from promptforge.system.paths import abridged, new_file
from promptforge.web.fetcher import Download, download


async def get(url: str, settings: WebSettings) -> Download:
    try:
        return await download(url, settings)
    except EffectError as error:
        raise EffectError(f"Failed to fetch URL '{abridged(url)}': {error.message}", error.detail, error.hint) from None


def save(page: Download, run_folder: Path) -> Path:
    """Text is saved as UTF-8, because the header that named its encoding is not kept."""
    header = Message()
    header["Content-Type"] = page.content_type or "unknown/unknown"
    body, charset = page.body, header.get_content_charset()
    if charset and webencodings.lookup(charset) and not (is_document(body) or image_type(body)):
        body = _in_utf8(body, charset, header.get_content_type())
    extension = mimetypes.guess_extension(header.get_content_type()) or ".tmp"
    path = new_file(run_folder / "fetched", "download" + extension)
    path.write_bytes(body)
    return path


def _in_utf8(body: bytes, charset: str, media_type: str) -> bytes:
    try:
        text = decode("the download", body, charset).encode()
    except EffectError:
        return body  # some servers name a charset for everything; `text` refuses it if it is not text
    # A page's `<meta>` may name another encoding, and only a byte order mark outranks that.
    return BOM_UTF8 + text if "html" in media_type and page_encoding(text) != "utf-8" else text
