"""One address, key and model, which is what providers count their limits and keep their caches by."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

from promptforge.contract.chat import ChatReply, ChatRequest
from promptforge.models.failures import REJECTED, RoundError
from promptforge.models.pacing.allowance import limits_in
from promptforge.models.pacing.gate import Gate, now
from promptforge.models.pacing.pacer import Ticket
from promptforge.models.providers import Body

if TYPE_CHECKING:
    from promptforge.models.caching.cache import Plan, PromptCache
    from promptforge.models.wire.dialect import Dialect

_TOO_SMALL_TO_CACHE = 2048  # bytes
_IMAGE_TOKENS = 1000
_SHORT_QUEUE_SECONDS = 2.0


class Health:
    """What all the rounds of an endpoint have seen of it."""

    def __init__(self) -> None:
        self.answered_at: float | None = None
        self.is_given_up = False  # it was waited for in vain, so later rounds do not wait
        self._first_attempts: deque[Ticket] = deque(maxlen=2)  # the latest

    @property
    def fails_everyone(self) -> bool:
        """Rounds that are tried again prove nothing, since the fault may be their own."""
        return sum(ticket.has_failed for ticket in self._first_attempts) == self._first_attempts.maxlen

    def first_attempt_sent(self, ticket: Ticket) -> None:
        self._first_attempts.append(ticket)

    def answered(self, ticket: Ticket) -> None:
        self.answered_at, self.is_given_up = now(), False
        if self._first_attempts and ticket.number > self._first_attempts[-1].number:
            self._first_attempts.clear()


class Endpoint:
    def __init__(self) -> None:
        self.gate = Gate()
        self.health = Health()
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


class PassageWatcher(Protocol):
    def reply_began(self) -> None: ...

    def delayed(self, model: str, cause: str) -> None:
        """The round has been kept waiting for some seconds, or will be. This may be said many times."""


class Passage:
    """One round's way through the prompt cache and the pacer, for each of its attempts in turn.

    An attempt calls `wait_for_turn`, tells what happens, and calls `close` whatever has.
    """

    def __init__(self, request: ChatRequest, at_once: int, watcher: PassageWatcher | None) -> None:
        self._request, self._at_once, self._watcher = request, at_once, watcher
        self.ticket: Ticket | None = None
        self._endpoint: Endpoint | None = None  # that of the latest attempt
        self._dialect: Dialect
        self._queue_seconds = _SHORT_QUEUE_SECONDS
        self._retries = 0  # in a row, at that endpoint
        self._cache: PromptCache | None = None
        self._plan: Plan | None = None
        self._is_marked = False
        self._suspect: PromptCache | None = None  # its marks may be why the round was rejected

    async def wait_for_turn(
        self, endpoint: Endpoint, dialect: Dialect, body: Body, data: bytes, patience: float
    ) -> Body:
        """Gives what to send: `body`, or a copy with cache marks. `data` is `body` encoded."""
        # A hosted model that is silent is most likely thinking, so it only has to be kept clear of the timeout.
        self._queue_seconds = patience / 2 if dialect.provider.hosted else _SHORT_QUEUE_SECONDS
        self._retries = self._retries + 1 if self._endpoint is endpoint else 0
        self._endpoint, self._dialect = endpoint, dialect
        cache = self._cache = endpoint.cache_for(dialect) if len(data) > _TOO_SMALL_TO_CACHE else None
        tokens = _tokens_in(self._request) if b"base64" in data else len(data) // 4
        if cache and cache is not self._suspect:
            self._plan = await cache.plan(body, self._request, self._retries > 0)
            tokens = max(0, tokens - self._plan.exempt_tokens)
        # A first retry has queued once already. A round that keeps failing must not keep others from trying.
        at_once, goes_first = self._at_once or dialect.spec.concurrency or 0, self._retries == 1
        self.ticket = await endpoint.gate.enter(tokens, at_once, goes_first, self.delayed)
        if not self._retries:
            endpoint.health.first_attempt_sent(self.ticket)
        sent = self._plan.applied_to(body) if self._plan and cache and not cache.is_refused else body
        self._is_marked = sent is not body
        return sent

    def delayed(self, cause: str) -> None:
        if self._watcher:
            self._watcher.delayed(self._dialect.spec.name, cause)

    def headers_arrived(self, headers: Mapping[str, str]) -> None:
        assert self._endpoint and self.ticket
        if limits := limits_in(headers, self._dialect.spec.provider):
            self._endpoint.gate.pacer.stated(self.ticket, limits, now())

    def reply_began(self) -> None:
        assert self._endpoint and self.ticket
        if self._suspect and self._suspect is self._cache:
            self._suspect.is_refused = True
        self._endpoint.gate.pacer.reply_began(self.ticket, now(), self._queue_seconds)
        self._endpoint.gate.dispatch()
        if self._plan:
            self._plan.reply_began()
        if self._watcher:
            self._watcher.reply_began()

    def answered(self, reply: ChatReply) -> None:
        assert self._endpoint and self.ticket
        self._endpoint.health.answered(self.ticket)
        if self._cache and self._plan:
            self._cache.note_usage(self._plan, reply.get("usage", {}))
        if self._cache:
            self._cache.round_ended(self._request, calls_tools=bool(reply.get("tool_calls")))

    def is_over_allowance(self) -> bool:
        """Whether the request is larger than a whole limit on tokens, going by the headers."""
        assert self._endpoint and self.ticket
        allowances = self._endpoint.gate.pacer.allowances.values()
        return any(allowance.can_never_take(self.ticket.tokens) for allowance in allowances)

    def drops_marks(self, error: RoundError) -> bool:
        """Whether to try again without marks. Servers word their refusal in many ways, so only that can tell."""
        if self._is_marked and error.phrase == REJECTED and error.status in (400, 422):
            self._suspect = self._cache
            return True
        return False

    def close(self) -> None:
        if self._plan:
            self._plan.close()
        if self._endpoint and self.ticket:
            self._endpoint.gate.pacer.ended(self.ticket)
            self._endpoint.gate.dispatch()
        self._plan = self.ticket = None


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
