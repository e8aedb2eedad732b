"""What one endpoint's prompt cache holds, as far as we can tell, and what each request should read and write.

A write costs a quarter more than plain input and a read nine tenths less, so a prefix is worth writing if there is one
chance in three that it is read. A request is first announced, so that others can see what they share with it. Its plan
then marks the longest prefix that is cached already, and up to three to write: four marks, the most that is allowed.
"""

import asyncio
from collections import Counter
from time import monotonic
from zlib import crc32

from promptforge.base.json import to_json
from promptforge.contract.chat import ChatRequest, Usage
from promptforge.models.caching.layout import Prefix, Style, prefixes_in, with_marks
from promptforge.models.providers import Body

_MOST_REMEMBERED = 100_000  # prefixes, in each of two generations
_LEAST_GAIN = 1024  # bytes that a prefix must add to a shorter one, to be worth a write and a wait of its own
_MOST_WARMERS = 3  # that fail in turn, before all who wait are let go
_MOST_LOST_BETS = 4
_DEEPEST_ROUND = 3  # later rounds of a tool loop count as this one
_LEAST_HIT_RATE = 0.2  # below it, the writes cost more than the reads save
_REQUESTS_PER_KEY = 15  # in a minute. OpenAI's models before GPT-5.6 send the others to machines that lack the prefix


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
        self._hit_rate, self._paused_until = 1.0, 0.0
        self._minute = 0
        self._key_uses: Counter[str] = Counter()  # in this minute, and in the one before
        self._key_uses_before: Counter[str] = Counter()
        # For each round of a tool loop, how often another has followed.
        self._goes_on = [0.0] + [1.0] * _DEEPEST_ROUND

    async def plan(self, body: Body, request: ChatRequest, is_retry: bool) -> "Plan":
        """Waits while another request warms a prefix of this one. The caller must `close` the plan."""
        if monotonic() < self._paused_until:
            return Plan(self.style, [])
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

    def note_usage(self, plan: "Plan", usage: Usage) -> None:
        """Marks stop for a while if what was written is not found, as behind a gateway with many accounts."""
        if plan.reads and (usage.get("cached_tokens") or usage.get("cache_write_tokens")):
            self._hit_rate += (bool(usage.get("cached_tokens")) - self._hit_rate) / 8
            if self._hit_rate < _LEAST_HIT_RATE:
                self._hit_rate, self._paused_until = 2 * _LEAST_HIT_RATE, monotonic() + self.style.life_seconds

    def round_ended(self, request: ChatRequest, calls_tools: bool) -> None:
        if request.get("tools"):
            depth = _depth(request)
            self._goes_on[depth] += (calls_tools - self._goes_on[depth]) / 4

    def _remember(self, digests: list[bytes]) -> None:
        now = monotonic()
        age = now - self._turned_at
        if age > self.style.life_seconds / 2 or len(self._seen) > _MOST_REMEMBERED:
            self._seen_before = self._seen if age < self.style.life_seconds else Counter()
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
        if longest := (written[-1] if written else cached):
            seen = self._seen[longest.digest] + self._seen_before[longest.digest]
            plan.marked_size, plan.sharers = longest.size, max(seen, self._unplanned[longest.digest] + 1)
        if plan.key and self.style.is_openais and not self.style.mark:
            plan.key = self._spread(plan.key, request)
        return plan

    def _spread(self, key: str, request: ChatRequest) -> str:
        """One of as many keys as the pace needs. The rounds of one conversation keep to the same."""
        if (minute := int(monotonic() // 60)) != self._minute:
            self._key_uses_before = self._key_uses if minute == self._minute + 1 else Counter()
            self._minute, self._key_uses = minute, Counter()
        self._key_uses[key] += 1
        uses = max(self._key_uses[key], self._key_uses_before[key])
        key_count = 1 << ((uses - 1) // _REQUESTS_PER_KEY).bit_length()
        opening = next((message for message in request["messages"] if message["role"] == "user"), None)
        number = crc32(to_json(opening)) % key_count if opening else 0
        return f"{key}-{number}" if number else key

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
        self.reads = self.writes = False
        self.marked_size = self.sharers = 0  # of its longest marked prefix: the bytes, and the requests that have it
        self._style = style
        self.key = prefixes[0].digest.hex() if prefixes else None  # the same for all that share any prefix
        self._marks: list[Prefix] = []
        self._read: list[_CachedPrefix] = []
        self._written: list[_CachedPrefix] = []

    def read(self, prefix: Prefix, entry: _CachedPrefix) -> None:
        self._marks.append(prefix)
        self._read.append(entry)
        self.reads = True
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
            body = {"prompt_cache_key": self.key} | body
        return body

    def reply_began(self) -> None:
        """From now on, what this request wrote can be read."""
        for entry in self._read + self._written:
            entry.expires, entry.failed_warmers = monotonic() + self._style.life_seconds, 0
        self._release()

    def withdraw(self) -> None:
        """Takes the marks out before the request is sent."""
        self._marks, self._read, self.reads, self.writes = [], [], False, False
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
