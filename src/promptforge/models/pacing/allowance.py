"""The limits that a provider states in its headers, and our running copy of each."""

from collections.abc import Mapping
from typing import NamedTuple

# Requests reach the server a little later than we count them, and not quite in order.
_RESERVE = 0.08
_DAY = 86400

# The unit, the names of the headers with `limit` or `remaining` left out, and the seconds that the limit is for.
_HEADERS = [
    ("requests", "x-ratelimit-{}-requests", 60),  # OpenAI, and most others
    ("tokens", "x-ratelimit-{}-tokens", 60),
    ("tokens", "x-ratelimit-{}-project-tokens", 60),
    ("requests", "anthropic-ratelimit-requests-{}", 60),
    ("tokens", "anthropic-ratelimit-tokens-{}", 60),
    ("tokens", "anthropic-ratelimit-input-tokens-{}", 60),
    ("output", "anthropic-ratelimit-output-tokens-{}", 60),
    ("requests", "x-ratelimit-{}-req-minute", 60),  # Mistral
    ("tokens", "x-ratelimit-{}-tokens-minute", 60),
    ("requests", "x-ratelimit-{}", 1),  # Together
    ("tokens", "x-tokenlimit-{}", 1),
]
_NAMES = [(unit, form.format("limit"), form.format("remaining"), seconds) for unit, form, seconds in _HEADERS]


class Stated(NamedTuple):
    """One limit, as it stood when the server had counted a request."""

    unit: str
    limit: int
    seconds: int
    remaining: int

    @property
    def per_second(self) -> float:
        return self.limit / self.seconds

    def share_of(self, tokens: int) -> int:
        """What a request takes. Its output is not known yet, so that limit only has to have some left."""
        return {"requests": 1, "tokens": tokens, "output": 0}[self.unit]


def limits_in(headers: Mapping[str, str], provider: str | None) -> dict[str, Stated]:
    """The limits that a response states, by the name of their header."""
    limits = {}
    for unit, name, remaining_name, seconds in _NAMES:
        if name in headers:
            limit, remaining = _count(headers[name]), _count(headers.get(remaining_name, ""))
            if limit and remaining is not None:
                is_daily = provider == "groq" and unit == "requests"
                limits[name] = Stated(unit, limit, _DAY if is_daily else seconds, remaining)
    return limits


def _count(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 19 else None


class Allowance:
    """A bucket that refills steadily, as most providers' do. Each response corrects its level."""

    def __init__(self, stated: Stated, now: float) -> None:
        self.stated = stated
        self._size = stated.remaining + 1.0  # providers do not state it, so it is the most that was seen
        self._level = float(stated.remaining)
        self._filled_at = now
        self._corrections = 0.0

    def wait_for(self, tokens: int, now: float) -> float:
        """The seconds until there is room for a request. One over the bucket's size has to find it full."""
        self._refill(now)
        needed = min(self._size, self.stated.share_of(tokens) + _RESERVE * self._size)
        return max(0.0, needed - self._level) / self.stated.per_second

    def can_never_take(self, tokens: int) -> bool:
        """Our count of tokens is rough, so this goes only by a limit of a minute that was all but unused."""
        stated = self.stated
        return stated.seconds > 1 and stated.share_of(tokens) > stated.limit and stated.remaining > 0.95 * stated.limit

    def take(self, tokens: int, now: float) -> float:
        """Counts a request. What it returns goes to `correct`, with that request's response."""
        self._refill(now)
        self._level -= min(self.stated.share_of(tokens), self.stated.limit)
        return self._level - self._corrections

    def correct(self, stated: Stated, expected: float, now: float) -> None:
        """Moves the level by as much as it was wrong when that request was counted."""
        self._refill(now)
        error = stated.remaining - (expected + self._corrections)
        self.stated = stated
        self._size = max(self._size, stated.remaining + 1.0)
        self._corrections += error
        self._level += error

    def _refill(self, now: float) -> None:
        self._level = min(self._size, self._level + (now - self._filled_at) * self.stated.per_second)
        self._filled_at = now
