"""One address, key and model, which is what providers count their limits and keep their caches by."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from promptforge.contract.chat import ChatReply, ChatRequest
from promptforge.models.failures import REJECTED, RoundError
from promptforge.models.pacing.gate import Gate
from promptforge.models.pacing.pacer import Ticket
from promptforge.models.providers import Body

if TYPE_CHECKING:
    from promptforge.models.caching.cache import Plan, PromptCache
    from promptforge.models.wire.dialect import Dialect

_TOO_SMALL_TO_CACHE = 2048  # bytes
_IMAGE_TOKENS = 1000


class Endpoint:
    def __init__(self) -> None:
        self.gate = Gate()
        self._caches: dict[Dialect, PromptCache | None] = {}

    def cache_for(self, dialect: Dialect) -> PromptCache | None:
        """None if requests in that dialect are sent as they are."""
        if dialect not in self._caches:
            from promptforge.models.caching.cache import PromptCache
            from promptforge.models.caching.layout import style_of

            style = style_of(dialect.spec, dialect.provider.wire)
            alike = (cache for cache in self._caches.values() if cache and cache.style == style)
            self._caches[dialect] = next(alike, None) or (PromptCache(style) if style else None)
        cache = self._caches[dialect]
        return None if cache is None or cache.is_refused else cache


class Passage:
    """One round's way through the prompt cache and the pacer, for each of its attempts in turn.

    An attempt calls `wait_for_turn`, tells what happens, and calls `close` whatever has.
    """

    def __init__(self, request: ChatRequest, at_once: int, on_reply: Callable[[], None] | None) -> None:
        self._request, self._at_once, self._on_reply = request, at_once, on_reply
        self._gate: Gate | None = None  # that of the latest attempt
        self._ticket: Ticket | None = None
        self._cache: PromptCache | None = None
        self._plan: Plan | None = None
        self._is_marked = False
        self._suspect: PromptCache | None = None  # its marks may be why the round was rejected

    async def wait_for_turn(self, endpoint: Endpoint, dialect: Dialect, body: Body, data: bytes) -> Body:
        """Gives what to send: `body`, or a copy with cache marks. `data` is `body` encoded."""
        is_retry, self._gate = self._gate is endpoint.gate, endpoint.gate
        cache = self._cache = endpoint.cache_for(dialect) if len(data) > _TOO_SMALL_TO_CACHE else None
        tokens = _tokens_in(self._request) if b"base64" in data else len(data) // 4
        if cache and cache is not self._suspect:
            self._plan = await cache.plan(body, self._request, is_retry)
            tokens = max(0, tokens - self._plan.exempt_tokens)
        self._ticket = await endpoint.gate.enter(tokens, self._at_once or dialect.spec.concurrency or 0, is_retry)
        sent = self._plan.applied_to(body) if self._plan and cache and not cache.is_refused else body
        self._is_marked = sent is not body
        return sent

    def headers_arrived(self, headers: Mapping[str, str]) -> None:
        assert self._gate and self._ticket
        self._gate.headers_arrived(self._ticket, headers)

    def reply_began(self) -> None:
        assert self._gate and self._ticket
        if self._suspect and self._suspect is self._cache:
            self._suspect.is_refused = True
        self._gate.reply_began(self._ticket)
        if self._plan:
            self._plan.reply_began()
        if self._on_reply:
            self._on_reply()

    def answered(self, reply: ChatReply) -> None:
        if self._cache and self._plan:
            self._cache.note_usage(self._plan, reply.get("usage", {}))
        if self._cache:
            self._cache.round_ended(self._request, calls_tools=bool(reply.get("tool_calls")))

    def failed(self, error: RoundError, usual_wait: float) -> None:
        assert self._gate and self._ticket
        self._gate.failed(self._ticket, error, usual_wait)

    def drops_marks(self, error: RoundError) -> bool:
        """Whether to try again without marks. Servers word their refusal in many ways, so only that can tell."""
        if self._is_marked and error.phrase == REJECTED and error.status in (400, 422):
            self._suspect = self._cache
            return True
        return False

    def close(self) -> None:
        if self._plan:
            self._plan.close()
        if self._gate and self._ticket:
            self._gate.leave()
        self._plan = self._ticket = None


def _tokens_in(request: ChatRequest) -> int:
    """A rough count for a request that may hold images, whose bytes say little of their cost."""
    tokens = 0
    for message in request["messages"]:
        content = message["content"]
        if isinstance(content, str):
            tokens += len(content) // 4
        else:
            tokens += sum(len(part["text"]) // 4 if part["type"] == "text" else _IMAGE_TOKENS for part in content)
    return tokens
