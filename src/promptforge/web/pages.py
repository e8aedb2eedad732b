"""A web page as text for a model: what `promptforge/web/fetch` returns."""

import re
from email.message import Message
from typing import Literal

import webencodings

from promptforge.base.threads import in_thread
from promptforge.contract.effects import EffectError
from promptforge.documents import extract
from promptforge.documents.decoding import decode, page_encoding
from promptforge.web.fetcher import Page, Resolve, get, system_resolve
from promptforge.web.policy import Policy, SoftError, shown

_MEDIA_TYPE = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)/([\w!#$%&'*+.^`|~-]+)\s*(?:;|$)", re.ASCII)
_DOCUMENTS = re.compile(r"pdf|msword|vnd\.ms-(?:excel|powerpoint)|vnd\.openxmlformats-officedocument\..*")
_SHORTEST_ARTICLE_BYTES = 100

Form = Literal["html", "structured", "flat", "document"]


async def page_text(
    url: str,
    max_chars: int,
    raw: bool,
    policy: Policy,
    resolve: Resolve = system_resolve,
    warn: extract.Warn | None = None,
) -> str:
    """The text under a short header. A `SoftError` is returned as text; any other `FetchError` is raised."""
    try:
        async with get(url, policy, resolve) as page:
            form = _form(page)
            if form == "flat":  # the start of flat text is of use, but half a JSON document is not
                body, cut = await page.read_start()
            else:
                body, cut = await page.read_whole(), False
        extraction = "plain"
        text = await _document_text(body, page, warn) if form == "document" else _decode(body, page, form, cut)
    except SoftError as error:
        return error.message
    if form == "html":
        text, extraction = await in_thread(_markdown, text, page.url.href, raw)
    truncated = "true" if cut or len(text) > max_chars else "false"
    return f"url: {page.url.href}\ntruncated: {truncated}\nextraction: {extraction}\n\n{text[:max_chars]}"


def _form(page: Page) -> Form:
    if page.content_type is None:
        raise SoftError(
            f"response from {shown(page.url)} declared no content type; refusing to guess its format; "
            "try a different URL"
        )
    parsed = _MEDIA_TYPE.match(page.content_type.lower())
    kind, subtype = parsed.groups() if parsed else ("", "")
    if (kind, subtype) in (("text", "html"), ("application", "xhtml+xml")):
        return "html"
    if kind in ("application", "text") and subtype.rpartition("+")[2] in ("json", "xml"):
        return "structured"
    if kind == "text":
        return "flat"
    if kind == "application" and _DOCUMENTS.fullmatch(subtype):
        return "document"
    raise SoftError(
        f"content type {page.content_type} from {shown(page.url)} cannot be returned as text; "
        "try an HTML version of the page or a different URL"
    )


def _decode(body: bytes, page: Page, form: Form, is_cut: bool) -> str:
    header = Message()
    header["Content-Type"] = page.content_type or ""
    label = str(header.get_param("charset") or (page_encoding(body) if form == "html" else "utf-8"))
    if webencodings.lookup(label) is None:
        raise SoftError(f"response from {shown(page.url)} declared unknown charset {label}; cannot decode its text")
    try:
        return decode(f"response from {shown(page.url)}", body, label, is_cut)
    except EffectError as error:
        raise SoftError(f"{error.message}; try a different URL") from None


async def _document_text(body: bytes, page: Page, warn: extract.Warn | None) -> str:
    try:
        reading = await in_thread(extract.read_document, "the file", body)
    except EffectError as error:
        raise SoftError(f"response from {shown(page.url)} cannot be returned as text: {error.message}") from None
    if warn and (warning := reading.warning(shown(page.url))):
        warn(warning)
    return reading.text


def _markdown(html: str, url: str, raw: bool) -> tuple[str, str]:
    """The page's article, or else all of it, with the name that the language gives to that extraction."""
    from promptforge.documents.html import article_text, html_text

    if not raw:
        article = article_text(html, url)
        if len(article.encode()) >= _SHORTEST_ARTICLE_BYTES:
            return article, "readability"
    return html_text(html, url), "raw-html"
