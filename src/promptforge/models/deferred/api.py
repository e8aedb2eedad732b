"""Which models have a batch API, and what those APIs have in common. A request that fails raises `RoundError`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar
from urllib.parse import quote

import msgspec

from promptforge.base.json import from_json
from promptforge.config.settings import ModelSpec
from promptforge.contract.errors import usage_error
from promptforge.contract.spec import spelled
from promptforge.models.failures import malformed
from promptforge.models.nodes import Node
from promptforge.models.providers import Body, provider_of

if TYPE_CHECKING:
    from promptforge.models.transport import Transport

T = TypeVar("T")

_PATIENCE_SECONDS = 120
_SLOWEST_UPLOAD = 50_000  # bytes a second


class Result(NamedTuple):
    """What became of one entry. The journal holds these as JSON."""

    kind: str  # reply, error, expired, cancelled, missing, unsent, or crowded if the account's queue had no room
    body: Any = None  # the whole reply, or the provider's report
    status: int | None = None  # of an error, where the provider gives one


class Batch(NamedTuple):
    """A provider's word on one batch."""

    id: str
    created: float  # Unix time
    size: int
    has_ended: bool
    done: int = 0
    label: str | None = None  # ours, where the provider keeps one
    result_paths: Sequence[str] = ()
    rest: Result = Result("missing")  # for the entries that have no line among the results
    input_file: str | None = None


class _Page(msgspec.Struct):
    data: list[Any]
    has_more: bool = False


class BatchApi(ABC):
    """That of one endpoint."""

    path: ClassVar[str]
    cursor: ClassVar[str]  # the parameter that asks for the next page of a list
    most_entries: ClassVar[int]
    most_bytes: ClassVar[int]
    keeps_labels: ClassVar[bool]

    def __init__(self, node: Node, http: Transport) -> None:
        self.node, self._http = node, http

    @abstractmethod
    def entry(self, custom_id: str, body: Body) -> bytes: ...

    @abstractmethod
    async def prepare(self, label: str, entries: Sequence[bytes]) -> bytes:
        """Does all that is free, and gives what `create` takes."""

    @abstractmethod
    def _batch(self, data: Any) -> Batch: ...

    @abstractmethod
    def _result(self, line: Any) -> tuple[str, Result]: ...

    async def create(self, prepared: bytes) -> Batch:
        """The one request that costs money, and so must never be repeated blindly."""
        return self._batch(await self._json("POST", self.path, prepared))

    async def status(self, batch_id: str) -> Batch:
        return self._batch(await self._json("GET", f"{self.path}/{in_path(batch_id)}"))

    async def created_since(self, time: float) -> list[Batch]:
        """Both providers list the newest first."""
        found: list[Batch] = []
        while True:
            after = f"&{self.cursor}={in_path(found[-1].id)}" if found else ""
            page = shaped(await self._json("GET", f"{self.path}?limit=100{after}"), _Page)
            found += map(self._batch, page.data)
            if not page.has_more or not page.data or found[-1].created < time:
                return [batch for batch in found if batch.created >= time]

    async def results(self, batch: Batch) -> AsyncGenerator[tuple[str, Result]]:
        """Each with its custom id, in any order."""
        for path in batch.result_paths:
            async with aclosing(self._request("GET", path)) as pieces:
                async for line in _lines(pieces):
                    yield self._result(_parsed(line))

    async def tidy(self, batch: Batch) -> None:  # noqa: B027
        """Removes what we uploaded."""

    async def _json(self, method: str, path: str, data: bytes | None = None, media_type: str | None = None) -> Any:
        return _parsed(b"".join([piece async for piece in self._request(method, path, data, media_type)]))

    def _request(
        self, method: str, path: str, data: bytes | None = None, media_type: str | None = None
    ) -> AsyncGenerator[bytes]:
        base, _, query = self.node.address.partition("?")
        live = self.node.model.dialect.wire.path(base.rstrip("/"))
        address = live.removesuffix(self._live_path()) + path
        if query:
            address += ("&" if "?" in path else "?") + query
        headers = self.node.headers() | ({"Content-Type": media_type} if media_type else {})
        patience = _PATIENCE_SECONDS + len(data or b"") / _SLOWEST_UPLOAD
        return self._http.fetch(method, self._http.route(address, headers), data, patience)

    def _live_path(self) -> str:
        """Such as `/responses`."""
        return self.node.model.dialect.wire.path("").removeprefix("/v1")


def batch_api_of(model: ModelSpec) -> type[BatchApi]:
    """Raises `PromptError` if it has none that we speak."""
    if model.provider == "anthropic" and provider_of(model).wire == "messages":
        from promptforge.models.deferred.anthropic import AnthropicBatches

        return AnthropicBatches
    if model.provider == "openai" and provider_of(model).wire in ("responses", "chat"):
        from promptforge.models.deferred.openai import OpenAiBatches

        return OpenAiBatches
    defer = spelled("is_deferred")
    hint = f"choose a model whose `provider` is `anthropic` or `openai`, or leave out {defer}"
    raise usage_error(f"{defer} needs a batch API, and none is known for the model `{model.name}`", hint)


def shaped(data: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        raise malformed(f"the batch API's answer has another shape: {error}") from None


def in_path(name: str) -> str:
    return quote(name, safe="")


def _parsed(data: bytes) -> Any:
    try:
        return from_json(data)
    except ValueError:
        raise malformed("the batch API's answer is not JSON", detail=data[:2000].decode(errors="replace")) from None


async def _lines(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    open_line = bytearray()
    async for piece in pieces:
        *endings, rest = piece.split(b"\n")
        for ending in endings:
            if line := (open_line + ending).strip():
                yield bytes(line)
            open_line.clear()
        open_line += rest
    if open_line.strip():
        yield bytes(open_line)
