"""The way to an MCP server, by command or URL, and the secrets that go with it."""

import os
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TextIO, cast

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from promptforge.base.text import printable
from promptforge.config.settings import PluginSpec
from promptforge.contract.effects import EffectError
from promptforge.plugins.mcp_oauth import stored_auth
from promptforge.plugins.supervisor import without_half_characters
from promptforge.redaction.secrets import SERVER_MASK, Secrets, given_to_plugin

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_STDERR_TAIL_BYTES = 2000
_SHORTEST_TOKEN = 8  # masking a value such as "1" would only garble the message
_CONNECT_SECONDS = 10


class McpLink:
    """Makes the SDK's transport to one server, and keeps that server's secrets out of messages."""

    def __init__(self, spec: PluginSpec, most_bytes: int) -> None:
        """A message of over `most_bytes` breaks the connection."""
        self._spec, self._most_bytes = spec, most_bytes
        self.refusal: int | None = None  # the HTTP status of the latest request, if that was turned away
        self._secrets, self._oauth_tokens = given_to_plugin(spec), Secrets()
        self._env = {name: os.environ[name] for name in spec.pass_env if name in os.environ} | spec.env
        self._headers = dict(spec.headers)
        if spec.api_key_env:
            if not (key := os.environ.get(spec.api_key_env, "").strip()):
                raise EffectError(f"the environment variable {spec.api_key_env} holds no key")
            self._headers["Authorization"] = f"Bearer {key}"
        self._stderr = tempfile.TemporaryFile("a+b")  # noqa: SIM115

    def transport(self) -> Any:
        return self._over_http(self._spec.url) if self._spec.url else self._over_pipes()

    def close(self) -> None:
        self._stderr.close()

    def stderr_tail(self) -> str | None:
        """The end of the server's standard error."""
        if self._stderr.closed:
            return None
        start = max(0, self._stderr.seek(0, os.SEEK_END) - 32 * _STDERR_TAIL_BYTES)
        self._stderr.seek(start)  # early enough to see a secret whole before the cut
        text = self.masked(self._stderr.read().decode(errors="replace"))
        return printable(text[-_STDERR_TAIL_BYTES:]).strip() or None

    def masked(self, text: str) -> str:
        """The text with `***` for each variable, token and query that the server was given."""
        return self.without_oauth_tokens(self._secrets.mask(text, SERVER_MASK))

    def without_oauth_tokens(self, text: str) -> str:
        """Nothing else in the program knows these, so nothing else could mask them."""
        return self._oauth_tokens.mask(text, SERVER_MASK)

    def _over_pipes(self) -> Any:
        words = ["-I", "-S", str(_SUPERVISOR), str(os.getpid()), str(self._most_bytes), *self._spec.command]
        # The SDK adds the basic variables (HOME, PATH and the like) and no others.
        server = StdioServerParameters(command=sys.executable, args=words, env=self._env, cwd=self._spec.folder)
        return stdio_client(server, cast(TextIO, self._stderr))

    @asynccontextmanager
    async def _over_http(self, url: str) -> AsyncIterator[Any]:
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)  # each call has its own time limit
        headers = {"Accept-Encoding": "identity", **self._headers}  # so that a reply's size is its size on the wire
        auth = None if self._spec.has_key else stored_auth(self._spec)
        async with (
            httpx2.AsyncClient(
                headers=headers, auth=auth, timeout=timeout, event_hooks={"response": [self._watch]}
            ) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=self._most_bytes, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def _watch(self, response: httpx2.Response) -> None:
        token = response.request.headers.get("Authorization", "").rpartition(" ")[2]
        if not self._spec.has_key and len(token) >= _SHORTEST_TOKEN:
            self._oauth_tokens = self._oauth_tokens.including([token])
        if response.request.method == "POST":
            self.refusal = response.status_code if response.is_error else None
        if isinstance(response.stream, httpx2.AsyncByteStream):
            response.stream = _CheckedBody(response, response.stream, self._most_bytes)


class _CheckedBody(httpx2.AsyncByteStream):
    """Does for a reply over HTTP what the supervisor does for one through a pipe."""

    def __init__(self, response: httpx2.Response, body: httpx2.AsyncByteStream, most_bytes: int) -> None:
        self._body, self._most_bytes = body, most_bytes
        self._has_events = response.headers.get("Content-Type", "").startswith("text/event-stream")
        self._is_compressed = response.headers.get("Content-Encoding", "identity") != "identity"

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pending = bytearray()
        async for piece in self._body:
            pending += piece
            if len(pending) > self._most_bytes:
                raise httpx2.ReadError(f"it sent a message of over {self._most_bytes} bytes")
            if self._has_events and (self._is_compressed or piece.endswith((b"\n", b"\r"))):
                yield self._mended(pending)
                pending.clear()
            elif self._has_events and b"\n" in piece:
                whole, _, pending = pending.rpartition(b"\n")
                yield self._mended(whole + b"\n")
        yield self._mended(pending)

    async def aclose(self) -> None:
        await self._body.aclose()

    def _mended(self, data: bytearray) -> bytes:
        return bytes(data) if self._is_compressed else without_half_characters(bytes(data))
