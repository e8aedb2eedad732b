"""The tools of the Plugins that ship with the runtime."""

from collections.abc import Callable
from functools import partial

from promptforge.config.settings import WebSettings
from promptforge.contract.effects import EffectError
from promptforge.contract.plugins import FILES, USER_INPUT, WEB
from promptforge.contract.setup import Tool
from promptforge.plugins.files import FILE_TOOLS
from promptforge.plugins.tool import Arguments, Runnable
from promptforge.web import query

_TEXT_LIMIT = 40000

_FETCH = Tool(
    "fetch",
    "Fetch a web page and return its main content as markdown.",
    {
        "type": "object",
        "properties": {
            "url": {"type": "string", "description": "The page's https URL."},
            "max_chars": {
                "type": "integer",
                "minimum": 1,
                "maximum": _TEXT_LIMIT,
                "description": "Return at most this many characters.",
            },
            "raw": {"type": "boolean", "description": "Convert the whole page, not only its main article."},
        },
        "required": ["url"],
    },
    read_only=True,
)
_SEARCH = Tool(
    "search", "Search the web and return a list of results (title, url, description).", query.SCHEMA, read_only=True
)
_ASK = Tool(
    "ask",
    "Wait for the operator's next message and return its text.",
    {"type": "object", "properties": {}},
    read_only=True,
)
_QUESTION = Tool(
    "question",
    "Show the operator a question and return their answer.",
    {"type": "object", "properties": {"text": {"type": "string", "description": "What to ask."}}, "required": ["text"]},
    read_only=True,
)


def built_in_tools(plugin_id: str) -> list[Tool]:
    """The engine turns a call to a tool of `USER_INPUT` into a question, so those need nothing to run them."""
    return {WEB: [_FETCH, _SEARCH], USER_INPUT: [_ASK, _QUESTION], FILES: FILE_TOOLS}.get(plugin_id, [])


def web_tools(settings: WebSettings, warn: Callable[[str], None] | None) -> list[Runnable]:
    """`warn` is told what could not be read of a fetched document."""
    return [Runnable(_FETCH, partial(_fetch, settings, warn)), Runnable(_SEARCH, partial(_search, settings))]


async def _fetch(settings: WebSettings, warn: Callable[[str], None] | None, arguments: Arguments) -> str:
    url, max_chars, raw = (arguments.get(name) for name in ("url", "max_chars", "raw"))
    if not isinstance(url, str):
        raise EffectError("web_fetch: missing url argument")
    if max_chars is not None and (type(max_chars) is not int or max_chars < 1):
        raise EffectError("web_fetch: max_chars must be a positive integer")
    if raw is not None and not isinstance(raw, bool):
        raise EffectError("web_fetch: raw must be a boolean")

    from promptforge.web.pages import page_text
    from promptforge.web.policy import Policy

    return await page_text(
        url, min(max_chars or _TEXT_LIMIT, _TEXT_LIMIT), bool(raw), Policy(settings.allow), warn=warn
    )


async def _search(settings: WebSettings, arguments: Arguments) -> str:
    checked = query.checked_query(arguments)

    from promptforge.web.search import search

    return await search(checked, settings)
