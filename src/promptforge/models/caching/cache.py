"""What one endpoint's prompt cache holds, as far as we can tell, and what each request should read and write.

A write costs a quarter more than plain input and a read nine tenths less, so a prefix is worth writing if there is one
chance in three that it is read. A request is first announced, so that others can see what they share with it. Its plan
then marks the longest prefix that is cached already, and up to three to write: four marks, the most that is allowed.
"""

import asyncio
from collections import Counter
from time import monotonic

from promptforge.contract.chat import ChatRequest
from promptforge.models.caching.layout import Prefix, Style, prefixes_in, with_marks
from promptforge.models.providers import Body

LIFE_SECONDS = 290  # providers keep a prefix for at least five minutes from its last use
_MOST_REMEMBERED = 100_000  # prefixes, in each of two generations
_LEAST_GAIN = 1024  # bytes that a prefix must add to a shorter one, to be worth a write and a wait of its own
_MOST_WARMERS = 3  # that fail in turn, before all who wait are let go
_MOST_LOST_BETS = 4
_DEEPEST_ROUND = 3  # later rounds of a tool loop count as this one


class _CachedPrefix:
    """A prefix that the provider has cached, or is about to."""

    def __init__(self, cuts: frozenset[bytes], is_bet: bool) -> None:
        self.cuts = cuts  # the cache matches whole blocks, so every reader must cut its text as the writer did
        self.is_bet = is_bet  # no request was waiting to read it, and none has yet
        self.expires = 0.0
        self.warming: asyncio.Event | None = None  # set when its writer's reply begins, or never will
        self.failed_warmers = 0


class PromptCache:
    def __init__(self, style: Style) -> None:
        self.style = style
        self.is_refused = False  # the server does not take our marks
        self._seen: Counter[bytes] = Counter()  # recent requests, by each of their prefixes
        self._seen_before: Counter[bytes] = Counter()
        self._turned_at = monotonic()
        self._unplanned: Counter[bytes] = Counter()  # the same, of the requests that have no plan yet
        self._entries: dict[bytes, _CachedPrefix] = {}
        self._lost_bets = 0
        # For each round of a tool loop, how often another has followed.
        self._goes_on = [0.0] + [1.0] * _DEEPEST_ROUND

    async def plan(self, body: Body, request: ChatRequest, is_retry: bool) -> "Plan":
        """Waits while another request warms a prefix of this one. The caller must `close` the plan."""
        prefixes = prefixes_in(body, self.style)
        digests = [prefix.digest for prefix in prefixes]
        if not is_retry:
            self._remember(digests)
        self._unplanned.update(digests)
        try:
            await asyncio.sleep(0)  # the arms that started with this one are announced too
            while (cached := self._longest_cached(prefixes)) and (warming := self._entries[cached.digest].warming):
                await warming.wait()
        finally:
            for digest in digests:
                if left := self._unplanned.pop(digest) - 1:
                    self._unplanned[digest] = left
        return self._plan(prefixes, cached, request)

    def round_ended(self, request: ChatRequest, calls_tools: bool) -> None:
        if request.get("tools"):
            depth = _depth(request)
            self._goes_on[depth] += (calls_tools - self._goes_on[depth]) / 4

    def _remember(self, digests: list[bytes]) -> None:
        now = monotonic()
        age = now - self._turned_at
        if age > LIFE_SECONDS / 2 or len(self._seen) > _MOST_REMEMBERED:
            self._seen_before = self._seen if age < LIFE_SECONDS else Counter()
            self._seen, self._turned_at = Counter(), now
            self._entries = {key: kept for key, kept in self._entries.items() if kept.warming or kept.expires > now}
        self._seen.update(digests)

    def _longest_cached(self, prefixes: list[Prefix]) -> Prefix | None:
        now = monotonic()
        for prefix in reversed(prefixes):
            if (entry := self._entries.get(prefix.digest)) and (entry.warming or entry.expires > now):
                return prefix
        return None

    def _plan(self, prefixes: list[Prefix], cached: Prefix | None, request: ChatRequest) -> "Plan":
        plan, cuts = Plan(self.style, prefixes), frozenset[bytes]()
        if cached:
            entry = self._entries[cached.digest]
            if entry.is_bet:
                entry.is_bet, self._lost_bets = False, 0
            cuts = entry.cuts
            plan.read(cached, entry)
        depth = _depth(request)
        # A loop's later rounds share their history with their own earlier ones, which says nothing of the future.
        written = [] if depth else self._worth_writing(prefixes, cached.size if cached else 0)
        expects_more = request.get("tools") and self._goes_on[depth] > 1 / 3
        history = prefixes[-1] if prefixes and expects_more else None
        if history and history != cached and history not in written:
            written.append(history)
        for prefix in written:
            cuts = cuts if prefix.offset is None else cuts | {prefix.digest}
            entry = _CachedPrefix(cuts, is_bet=prefix != history and prefix.digest not in self._unplanned)
            if earlier := self._entries.get(prefix.digest):
                entry.failed_warmers = earlier.failed_warmers
            self._lost_bets += entry.is_bet  # until it is read
            self._entries[prefix.digest] = entry
            plan.write(prefix, entry)
        plan.cuts = [prefix for prefix in prefixes if prefix.digest in cuts]
        return plan

    def _worth_writing(self, prefixes: list[Prefix], cached_size: int) -> list[Prefix]:
        """Of the prefixes after which other requests part from this one, the first and the last."""
        sharers = [self._seen[prefix.digest] + self._seen_before[prefix.digest] for prefix in prefixes]
        # That a prefix came twice suggests a third time, unless such bets have kept on losing.
        enough = 2 if self._lost_bets < _MOST_LOST_BETS else 3
        partings, size = [], cached_size
        for prefix, count, next_count in zip(prefixes, sharers, [*sharers[1:], 0], strict=False):
            is_wanted = count >= enough or prefix.digest in self._unplanned
            if is_wanted and count > next_count and prefix.size >= size + _LEAST_GAIN:
                partings.append(prefix)
                size = prefix.size
        return partings if len(partings) <= 2 else [partings[0], partings[-1]]


class Plan:
    """The marks of one request."""

    def __init__(self, style: Style, prefixes: list[Prefix]) -> None:
        self.cuts: list[Prefix] = []
        self.exempt_tokens = 0  # about how many will not count against the rate limit
        self.writes = False
        self._style = style
        self._key = prefixes[0].digest.hex() if prefixes else None  # the same for all that share any prefix
        self._marks: list[Prefix] = []
        self._read: list[_CachedPrefix] = []
        self._written: list[_CachedPrefix] = []

    def read(self, prefix: Prefix, entry: _CachedPrefix) -> None:
        self._marks.append(prefix)
        self._read.append(entry)
        self.exempt_tokens = 0 if self._style.is_openais else prefix.size // 4

    def write(self, prefix: Prefix, entry: _CachedPrefix) -> None:
        self._marks.append(prefix)
        self._written.append(entry)
        self.writes = True
        if entry.failed_warmers < _MOST_WARMERS:
            entry.warming = asyncio.Event()

    def applied_to(self, body: Body) -> Body:
        """The body to send, which is `body` itself if there is nothing to add."""
        style = self._style
        if self._marks and style.mark:
            body = with_marks(body, style, self.cuts, self._marks)
        if style.is_openais and style.mark:
            # Otherwise the provider marks the last block, and charges for writing it.
            body = body | {"prompt_cache_options": {"mode": "explicit"}}
        if style.is_openais and self._marks:
            body = {"prompt_cache_key": self._key} | body
        return body

    def reply_began(self) -> None:
        """From now on, what this request wrote can be read."""
        for entry in self._read + self._written:
            entry.expires, entry.failed_warmers = monotonic() + LIFE_SECONDS, 0
        self._release()

    def close(self) -> None:
        """If the reply never began, one of the requests that waited for it takes over."""
        for entry in self._written:
            entry.failed_warmers += 1
        self._release()

    def _release(self) -> None:
        for entry in self._written:
            if entry.warming:
                entry.warming.set()
                entry.warming = None
        self._written = []


def _depth(request: ChatRequest) -> int:
    """How many rounds of tool calls lead straight up to this request."""
    depth = 0
    for message in reversed(request["messages"]):
        if message["role"] == "user" or depth == _DEEPEST_ROUND:
            break
        depth += "tool_calls" in message
    return depth
