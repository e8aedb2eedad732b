"""Web search through Brave's API or a SearXNG instance."""

import asyncio
import os
import random
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from ada_url import URL

from promptforge.base.json import from_json, is_too_deep, to_json
from promptforge.base.text import escape_controls, trim
from promptforge.config.settings import WebSettings
from promptforge.contract.effects import EffectError
from promptforge.models.network import certificates, proxy_for
from promptforge.web.fetcher import USER_AGENT, read_at_most
from promptforge.web.query import QUERY_CHARS, search_error

BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"
_BRAVE_QUERY_WORDS = 50
_DEADLINE_SECONDS = 30
_LONGEST_WAIT_SECONDS = 10  # a longer one means that the month's quota is spent
_BODY_BYTES = 262144
_ERROR_BYTES = 2000
_MALFORMED = "malformed search response"
_SEARXNG_RANGES = {"pd": "day", "pw": "week", "pm": "month", "py": "year"}
_SEARXNG_FILTERS = {"off": 0, "moderate": 1, "strict": 2}

# Where Brave's codes differ from the usual ones.
_BRAVE_LANGUAGES = {
    "en-gb": "en-gb",
    "ja": "jp",
    "no": "nb",
    "pt": "pt-pt",
    "pt-br": "pt-br",
    "zh": "zh-hans",
    "zh-hant": "zh-hant",
    "zh-hk": "zh-hant",
    "zh-mo": "zh-hant",
    "zh-tw": "zh-hant",
}


@dataclass(frozen=True, slots=True)
class _Request:
    url: str
    parameters: dict[str, Any]
    key: str = field(default="", repr=False)


async def search(query: dict[str, Any], settings: WebSettings) -> str:
    """The results of a checked query, as JSON text."""
    if settings.search is None:
        raise search_error('no search provider is configured; set `search` under [web] to "brave" or "searxng"')
    if settings.search == "brave":
        rows = _brave_rows(_parse(await _send(_brave_request(query, settings))))
    else:
        rows = _searxng_rows(_parse(await _send(_searxng_request(query, settings))))
    results = [_result(row, index) for index, row in enumerate(rows)]
    wanted = [result for result in results if _is_wanted(result["url"], query)]
    return to_json({"query": query["query"], "results": wanted[: query.get("count")]}).decode()


def _brave_request(query: dict[str, Any], settings: WebSettings) -> _Request:
    key = os.environ.get(settings.search_key_env, "").strip()
    if not key:
        raise search_error(f"the environment variable {settings.search_key_env} holds no Brave Search key")
    parameters = {name: query.get(name) for name in ("count", "freshness", "safesearch")}
    if "country" in query:
        parameters["country"] = _brave_country(query["country"])
    if "search_lang" in query:
        parameters["search_lang"] = _brave_language(query["search_lang"], query.get("country"))
    parameters |= {"q": _with_sites(query), "result_filter": "web", "text_decorations": "false"}
    return _Request(settings.search_url or BRAVE_URL, parameters, key)


def _searxng_request(query: dict[str, Any], settings: WebSettings) -> _Request:
    if not settings.search_url:
        raise search_error("SearXNG needs its address; set `search_url` under [web]")
    language = query.get("search_lang")
    if language and "country" in query and "-" not in language:
        language += "-" + query["country"].upper()
    parameters = {
        "q": _with_sites(query),
        "format": "json",
        "language": language,
        "time_range": _SEARXNG_RANGES.get(query.get("freshness", "")),
        "safesearch": _SEARXNG_FILTERS.get(query.get("safesearch", "")),
    }
    return _Request(settings.search_url.rstrip("/").removesuffix("/search") + "/search", parameters)


def _with_sites(query: dict[str, Any]) -> str:
    """The query's text with `site:` terms for its domains, if they fit.

    Neither provider has a parameter for sites, and filtering one page of general results would leave few.
    """
    sites = " OR ".join(f"site:{domain}" for domain in query.get("include_domains", ()))
    narrowed = f"{query['query']} {sites}"
    fits = len(narrowed) <= QUERY_CHARS and len(narrowed.split()) <= _BRAVE_QUERY_WORDS
    return narrowed if sites and fits else str(query["query"])


async def _send(request: _Request) -> bytes:
    headers = {"User-Agent": USER_AGENT, "Accept": "application/json"}
    if request.key:
        headers["X-Subscription-Token"] = request.key
    parameters = {name: value for name, value in request.parameters.items() if value is not None}
    try:
        proxy, authorities = proxy_for(request.url), certificates()
    except EffectError as error:
        raise search_error("request failed", error.detail, error.hint) from None
    clock = asyncio.get_running_loop().time
    deadline = clock() + _DEADLINE_SECONDS
    try:
        async with aiohttp.ClientSession(headers=headers, proxy=proxy) as session:
            while True:
                async with session.get(
                    request.url,
                    params=parameters,
                    ssl=authorities or True,
                    timeout=aiohttp.ClientTimeout(max(deadline - clock(), 1)),
                    allow_redirects=False,  # a redirect would carry the key to another address
                ) as response:
                    wait = _retry_wait(response)
                    if wait is None or clock() + wait > deadline:
                        return await _body(response, request.key)
                await asyncio.sleep(wait)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise search_error("request failed", type(error).__name__) from None


def _retry_wait(response: aiohttp.ClientResponse) -> float | None:
    """The seconds until a throttled search may go again. None for any other response, and for a spent quota."""
    if response.status != 429:
        return None
    # Brave lists its limits side by side, for the second and for the month: `X-RateLimit-Reset: 1, 1419704`.
    limits, remaining, resets = (
        response.headers.get(f"X-RateLimit-{name}", "").replace(",", " ").split()
        for name in ("Limit", "Remaining", "Reset")
    )
    spent = [reset for limit, left, reset in zip(limits, remaining, resets, strict=False) if left == "0" != limit]
    stated = [int(wait) for wait in (*spent, response.headers.get("Retry-After", "")) if wait.isdecimal()]
    wait = max(stated, default=1)
    return wait + random.uniform(0.1, 0.5) if wait <= _LONGEST_WAIT_SECONDS else None


async def _body(response: aiohttp.ClientResponse, key: str) -> bytes:
    succeeded = 200 <= response.status < 300
    try:
        body = await read_at_most(response, _BODY_BYTES + 1 if succeeded else _ERROR_BYTES + len(key))
    except (aiohttp.ClientError, OSError):
        unread = f"backend returned {response.status}, and its error body could not be read"
        raise search_error("reading response failed" if succeeded else unread) from None
    if len(body) > _BODY_BYTES:
        raise search_error(f"response body exceeded {_BODY_BYTES} bytes")
    if key:
        body = body.replace(key.encode(), b"*" * len(key))
    if not succeeded:
        hint = "SearXNG must list `json` under `search.formats`" if response.status == 403 and not key else None
        excerpt = escape_controls(body[:_ERROR_BYTES].decode(errors="replace")) or "(empty body)"
        raise search_error(f"backend returned {response.status}: {excerpt}", hint=hint)
    return body


def _parse(body: bytes) -> Any:
    try:
        reply = from_json(body.decode())
    except UnicodeDecodeError:
        raise search_error("response body was not valid UTF-8") from None
    except ValueError:
        raise search_error(_MALFORMED) from None
    if is_too_deep(reply):
        raise search_error(_MALFORMED)
    return reply


def _brave_rows(reply: Any) -> list[Any]:
    if _member(reply, "type") == "search" and reply.get("web") is None:  # how Brave says that it found nothing
        return []
    return _rows(_member(reply, "web"))


def _searxng_rows(reply: Any) -> list[Any]:
    """SearXNG answers 200 even when its engines have failed, and some engines give results with no address."""
    rows = _member(reply, "results")
    if not isinstance(rows, list):
        raise search_error(_MALFORMED)
    if not rows and (failed := reply.get("unresponsive_engines")):
        engines = escape_controls(to_json(failed).decode()[:_ERROR_BYTES])
        raise search_error(f"nothing was found, and these engines did not answer: {engines}")
    return [row for row in rows if isinstance(url := _member(row, "url"), str) and trim(url)]


def _rows(reply: Any) -> list[Any]:
    rows = _member(reply, "results")
    if not isinstance(rows, list) or not all(isinstance(_member(row, "url"), str) for row in rows):
        raise search_error(_MALFORMED)
    return rows


def _result(row: dict[str, Any], index: int) -> dict[str, Any]:
    """One row of either provider. Where two names are tried, the first is Brave's and the second SearXNG's."""
    if not trim(row["url"]):
        raise search_error(f"{_MALFORMED}: result {index} has an empty url")
    optional = {
        "age": row.get("age") or row.get("publishedDate"),
        "site_name": _member(row.get("profile"), "name"),
        "extra_snippets": row.get("extra_snippets"),
    }
    description = row.get("description") or row.get("content") or ""
    result = {"title": row.get("title") or "", "url": row["url"], "description": description}
    return result | {name: value for name, value in optional.items() if value}


def _member(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _is_wanted(url: str, query: dict[str, Any]) -> bool:
    """Whether the query's lists of domains let this result through."""
    host = "." + _hostname(url)

    def is_listed(name: str) -> bool:
        return any(host.endswith("." + _hostname(f"https://{domain}")) for domain in query.get(name, ()))

    if query.get("include_domains") and not is_listed("include_domains"):
        return False
    return not is_listed("exclude_domains")


def _hostname(url: str) -> str:
    return URL(url).hostname.strip(".") if URL.can_parse(url) else url


def _brave_language(language: str, country: str | None) -> str:
    """Brave's code for a tag such as `ja`, `de-AT` or `zh_TW`. The country settles a bare `pt` or `zh`."""
    base, *subtags = language.strip().lower().replace("_", "-").split("-")
    if not subtags and country and base in ("pt", "zh"):
        subtags = [country.lower()]
    return _BRAVE_LANGUAGES.get("-".join([base, *subtags[:1]])) or _BRAVE_LANGUAGES.get(base, base)


def _brave_country(country: str) -> str:
    code = country.strip().upper()
    return "GB" if code == "UK" else code
