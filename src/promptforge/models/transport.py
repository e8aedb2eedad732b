"""HTTP for model rounds. This is the only module here that imports aiohttp."""

import asyncio
import os
import ssl
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any, Protocol

import aiohttp
from yarl import URL

from promptforge.base.json import from_json, to_json
from promptforge.config.settings import ModelSpec
from promptforge.contract.effects import EffectError
from promptforge.models import network
from promptforge.models.failures import CONNECTION, TIMEOUT, RoundError, Unreachable, from_status, oversized
from promptforge.models.wire.reader import Reader

_CONNECT_SECONDS = 10
_PROBE_SECONDS = 3
_LINGER_SECONDS = 0.5  # for a body to end after its last event, which keeps the connection usable


@dataclass(frozen=True, slots=True)
class Route:
    """Everything about a request that is the same each time."""

    url: URL
    options: dict[str, Any]


class Progress(Protocol):
    """Is told how far a request has come."""

    def headers_arrived(self, headers: Mapping[str, str]) -> None: ...

    def reply_began(self) -> None: ...


class Transport:
    def __init__(self, response_bytes: int) -> None:
        self.cap = response_bytes
        self.loop = asyncio.get_running_loop()
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        )

    @cached_property
    def _certificates(self) -> ssl.SSLContext | None:
        return network.certificates()

    def route(self, address: str, headers: dict[str, str]) -> Route:
        try:
            url, proxy = URL(address), network.proxy_for(address)
            # A redirect is never followed: it would carry the key, and the prompt, to an address nobody chose.
            options = {"headers": {"User-Agent": "promptforge-py", **headers}, "allow_redirects": False}
            if proxy:
                options["proxy"] = URL(proxy)
        except ValueError:
            raise EffectError(CONNECTION, f"{network.shown(address)}, or its proxy, is not a valid address") from None
        if url.scheme == "https" and self._certificates:
            options["ssl"] = self._certificates
        return Route(url, options)

    async def stream(
        self,
        route: Route,
        body: bytes,
        reader: Reader,
        patience: float,
        progress: Progress,
        unwrap: Callable[[bytes], bytes] | None = None,
    ) -> None:
        """Posts `body` and feeds the reply to `reader`. `patience` is the longest silence, in seconds."""
        try:
            async with (
                asyncio.timeout(patience) as clock,
                self.session.post(route.url, data=body, **route.options) as response,
            ):
                progress.headers_arrived(response.headers)
                if response.status >= 300:
                    raise from_status(response.status, response.headers, await self._whole(response))
                size, content = 0, response.content
                while data := await content.readany():
                    if not size:
                        progress.reply_began()
                    if (size := size + len(data)) > self.cap:
                        raise oversized("response stream", self.cap)
                    had_ended = reader.ended
                    reader.feed(unwrap(data) if unwrap else data)
                    if content.at_eof():
                        break
                    if not had_ended:
                        clock.reschedule(self.loop.time() + (_LINGER_SECONDS if reader.ended else patience))
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if reader.finish_reason is None:  # after that, only the token counts can be missing
                raise _failure(error, route, patience) from None

    async def fetch(self, method: str, route: Route, body: bytes | None, patience: float) -> AsyncGenerator[bytes]:
        """The pieces of a response of any size. `patience` is the longest silence, in seconds."""
        data = BytesIO(body) if body else None  # which is sent a piece at a time
        try:
            async with asyncio.timeout(patience):
                response = await self.session.request(method, route.url, data=data, **route.options)
            async with response:
                if response.status >= 300:
                    report = await asyncio.wait_for(self._whole(response), patience)
                    raise from_status(response.status, response.headers, report)
                while piece := await asyncio.wait_for(response.content.readany(), patience):
                    yield piece
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _failure(error, route, patience) from None

    async def probe(self, route: Route, body: Any = None) -> Any:
        """A server's JSON answer to a question about itself, or None if it has none."""
        method, data = ("POST", to_json(body)) if body else ("GET", None)
        try:
            async with (
                asyncio.timeout(_PROBE_SECONDS),
                self.session.request(method, route.url, data=data, **route.options) as response,
            ):
                return from_json(await self._whole(response)) if response.status == 200 else None
        except (aiohttp.ClientError, OSError, ValueError, RoundError):
            return None

    async def close(self) -> None:
        await self.session.close()

    async def _whole(self, response: aiohttp.ClientResponse) -> bytes:
        if (response.content_length or 0) > self.cap:
            raise oversized(f"response body of {response.content_length} bytes", self.cap)
        body = bytearray()
        while data := await response.content.readany():
            body += data
            if len(body) > self.cap:
                raise oversized("response body", self.cap)
        return bytes(body)


def _failure(error: Exception, route: Route, patience: float) -> RoundError:
    where = network.shown(str(route.url.origin()))
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        proxy = network.shown(str(route.options["proxy"]))
        why = f"answered {error.status}" if isinstance(error, aiohttp.ClientHttpProxyError) else "cannot be reached"
        return RoundError(CONNECTION, f"the proxy {proxy} {why}", hint="check HTTPS_PROXY, HTTP_PROXY and NO_PROXY")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        hint = "to trust a private authority, set SSL_CERT_FILE to its certificate"
        return _final(RoundError(CONNECTION, f"{where}: {error.certificate_error}", hint=hint))
    if isinstance(error, aiohttp.ClientSSLError):
        return RoundError(CONNECTION, f"{where}: {error.os_error}", hint="does the server speak plain http://?")
    if isinstance(error, aiohttp.ClientConnectorError):
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error.strerror)
        return Unreachable(CONNECTION, f"cannot connect to {where}: {why}")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return Unreachable(CONNECTION, f"cannot connect to {where} within {_CONNECT_SECONDS} s")
    if isinstance(error, TimeoutError):
        return RoundError(TIMEOUT, f"{where} sent nothing for {patience:g} s", hint=_slow_model_hint)
    failure = RoundError(CONNECTION, f"{where}: {getattr(error, 'message', None) or error}")
    return _final(failure) if isinstance(error, ValueError) else failure


def _slow_model_hint(model: ModelSpec) -> str:
    patience, concurrency = model.key_name("receive_seconds"), model.key_name("concurrency")
    return f"if the model is slow, raise its {patience} or lower its {concurrency} in the configuration"


def _final(error: RoundError) -> RoundError:
    error.transient = False
    return error
