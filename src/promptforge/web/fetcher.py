"""One anonymous GET, for the web Plugin and for pipelines.

Every hop is admitted by the policy, looked up once, and dialled through a connector of its own that knows
only the addresses just checked. So a name cannot change its answer in between, and no approval outlives its hop.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from itertools import count

import aiohttp
import yarl
from ada_url import URL
from aiohttp.abc import AbstractResolver, ResolveResult

from promptforge.base.threads import in_thread
from promptforge.config.settings import WebSettings
from promptforge.web.policy import FetchError, Policy, SoftError, allow_hint, host_of, is_blocked, parse, shown

USER_AGENT = "promptforge-py"
_REDIRECTS = (301, 302, 303, 307, 308)

Resolve = Callable[[str], Awaitable[list[str]]]  # a host's addresses; raises OSError


async def system_resolve(host: str) -> list[str]:
    answers = await in_thread(socket.getaddrinfo, host, None, socket.AF_UNSPEC, socket.SOCK_STREAM)
    return [str(answer[4][0]) for answer in answers]


@dataclass(frozen=True, slots=True)
class Page:
    """A 2xx response whose body is still to be read."""

    url: URL  # after redirects
    response: aiohttp.ClientResponse
    cap: int
    deadline: float

    @property
    def content_type(self) -> str | None:
        return _header(self.response, "Content-Type")

    async def read_start(self) -> tuple[bytes, bool]:
        """The body up to the cap, and whether there was more."""
        try:
            async with asyncio.timeout_at(self.deadline):
                body = await read_at_most(self.response, self.cap + 1)
        except (aiohttp.ClientError, OSError):
            raise SoftError(
                f"the response body from {shown(self.url)} could not be read; try again or use a different URL"
            ) from None
        return body[: self.cap], len(body) > self.cap

    async def read_whole(self) -> bytes:
        """The body, which must not exceed the cap."""
        if (self.response.content_length or 0) <= self.cap:
            body, cut = await self.read_start()
            if not cut:
                return body
        raise SoftError(f"response from {shown(self.url)} exceeds the {self.cap}-byte size cap")


@asynccontextmanager
async def get(text: str, policy: Policy, resolve: Resolve = system_resolve) -> AsyncIterator[Page]:
    """The page at a URL, redirects followed. Raises `FetchError`."""
    requested = parse(text)
    policy.admit(requested)
    deadline = asyncio.get_running_loop().time() + policy.total_seconds
    async with AsyncExitStack() as connection:
        try:
            async with asyncio.timeout_at(deadline):
                url, response = await _follow_redirects(requested, policy, resolve, connection)
        except TimeoutError:
            raise SoftError(f"request to {shown(requested)} timed out; try again or use a different URL") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            message = f"fetch failed for {requested.href}: network error; try a different URL"
            raise SoftError(message, detail=str(error)) from None
        if not 200 <= response.status < 300:
            raise SoftError(f"{shown(url)} answered HTTP {response.status}; try a different URL")
        yield Page(url, response, policy.body_bytes, deadline)


async def read_at_most(response: aiohttp.ClientResponse, size: int) -> bytes:
    """Up to `size` bytes, read in small pieces because aiohttp decompresses as much as is asked for."""
    body = bytearray()
    while len(body) < size and (piece := await response.content.read(min(size - len(body), 65536))):
        body += piece
    return bytes(body)


async def allowed_addresses(url: URL, policy: Policy, resolve: Resolve) -> list[str]:
    """The addresses of the URL's host that may be dialled; never none."""
    host = host_of(url)
    try:
        addresses = await resolve(host)
    except (OSError, UnicodeError):
        raise SoftError(f"dns resolution failed for {host}") from None
    if not policy.exempts(url):
        addresses = [address for address in addresses if not is_blocked(address)]
    if not addresses:
        raise FetchError(f"host {host} has no allowed address", hint=allow_hint(url))
    return addresses


async def _follow_redirects(
    url: URL, policy: Policy, resolve: Resolve, connection: AsyncExitStack
) -> tuple[URL, aiohttp.ClientResponse]:
    for hop in count(1):
        session = await connection.enter_async_context(_session(await allowed_addresses(url, policy, resolve), policy))
        request = session.get(yarl.URL(url.href, encoded=True), allow_redirects=False)
        response = await connection.enter_async_context(request)
        location = _header(response, "Location")
        if response.status not in _REDIRECTS or location is None:
            break
        await connection.aclose()
        url = policy.admit_redirect(url, location, hop)
    return url, response


def _session(addresses: list[str], policy: Policy) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(resolver=_PinnedResolver(addresses), use_dns_cache=False),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=policy.connect_seconds),
        headers={"User-Agent": USER_AGENT},
        cookie_jar=aiohttp.DummyCookieJar(),
        trust_env=False,
        max_field_size=65536,  # real sites send content security policies longer than the default 8 KiB
    )


def _header(response: aiohttp.ClientResponse, name: str) -> str | None:
    value = response.headers.get(name)
    if value is None:
        return None
    return value.encode(errors="surrogateescape").decode(errors="replace")


class _PinnedResolver(AbstractResolver):
    """Resolves any host to the addresses that were checked."""

    def __init__(self, addresses: list[str]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass


@dataclass(frozen=True, slots=True)
class Download:
    url: str  # after redirects
    content_type: str  # the whole header; empty when there was none
    body: bytes


async def download(url: str, settings: WebSettings) -> Download:
    """A URL's bytes, for the pipeline operator `fetch`. Raises `EffectError`, also for a status other than 2xx."""
    policy = Policy(settings.allow, plain_http=True, any_port=True, redirects=10, total_seconds=60)
    async with get(url, policy) as page:
        return Download(page.url.href, page.content_type or "", await page.read_whole())
