"""A model of how providers limit their callers, and the providers that the benchmarks use. It does no I/O.

`simulation.py` runs it in virtual time, and `rough.py` behind a socket. It follows providers' documents and their
users' reports, and was never compared with a live service.
"""

import asyncio
import math
import random
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass
class Limit:
    """`amount` of `unit` in `seconds`."""

    unit: str  # requests or tokens
    amount: float
    seconds: float
    window: str = "bucket"  # or sliding, or fixed
    headers: str = "none"  # or true; or minute, which always shows a whole minute's worth; or tenfold
    retry_after: bool = True

    def __post_init__(self):
        self.used, self.at, self.log = 0.0, 0.0, deque()

    def wait_for(self, need, now):
        if self.window == "bucket":
            self.used, self.at = max(0.0, self.used - (now - self.at) * self.amount / self.seconds), now
            return max(0.0, self.used + need - self.amount) * self.seconds / self.amount
        while self.log and self.log[0][0] <= now:
            self.used -= self.log.popleft()[1]
        excess = self.used + need - self.amount
        if excess <= 0:
            return 0.0
        for expiry, amount in self.log:
            excess -= amount
            if excess <= 0:
                return expiry - now
        return self.seconds

    def take(self, need, now):
        self.used += need
        if self.window != "bucket":
            start = now if self.window == "sliding" else now // self.seconds * self.seconds
            self.log.append((start + self.seconds, need))

    def stated(self):
        if self.headers == "none":
            return {}
        limit = round(self.amount * 60 / self.seconds) * (10 if self.headers == "tenfold" else 1)
        remaining = max(0, int(self.amount - self.used)) if self.headers == "true" else limit - 1
        return {f"x-ratelimit-limit-{self.unit}": str(limit), f"x-ratelimit-remaining-{self.unit}": str(remaining)}


class Row(NamedTuple):
    """One call."""

    tokens: int
    thinking: float  # seconds until the reply begins
    writing: float = 0.0  # from then until it ends


class Verdict(NamedTuple):
    status: int  # 0 for a dropped connection
    headers: dict[str, str]


@dataclass
class Provider:
    """One provider, and one job for it. Times are seconds since the job's first request."""

    rows: list[Row]
    limits: list[Limit] = field(default_factory=list)
    cap: int = 0  # on calls at once. The others get `cap_status`
    cap_status: int = 502
    slots: int = 0  # calls that are worked on at once. The others queue in silence
    fails: Callable[[int], bool] = lambda number: False  # whatever the load
    outage: tuple[float, float] = (0, 0)
    fault_status: int = 529
    network: float = 0.01  # seconds, each way
    is_hosted: bool = True

    def __post_init__(self):
        self.counts, self.open, self.most_open = Counter(), 0, 0
        self.turns = asyncio.Semaphore(self.slots or len(self.rows) * 100)

    def judge(self, row, now):
        """Counts a request against the limits, unless it is refused."""
        number = self.counts.total()
        if self.outage[0] <= now < self.outage[1] or self.fails(number):
            self.counts["faults"] += 1
            return Verdict(self.fault_status, {})
        if self.cap and self.open >= self.cap:
            self.counts["refused"] += 1
            return Verdict(self.cap_status, {})
        waits = [limit.wait_for(need_of(row, limit), now) for limit in self.limits]
        if not any(waits):
            for limit in self.limits:
                limit.take(need_of(row, limit), now)
        headers = {name: value for limit in self.limits for name, value in limit.stated().items()}
        if any(waits) and self.limits[waits.index(max(waits))].retry_after:
            headers["retry-after"] = str(math.ceil(max(waits)))
        self.counts["refused" if any(waits) else "taken"] += 1
        return Verdict(429 if any(waits) else 200, headers)

    async def work(self, row, begin):
        """Spends the time of a call that was taken. `begin` is awaited when its reply begins."""
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        try:
            async with self.turns:
                await asyncio.sleep(row.thinking)
                await begin()
                await asyncio.sleep(row.writing)
        finally:
            self.open -= 1

    def least_seconds(self, width):
        """For a caller who knows every limit, and sends each row in order at the first moment that it is taken."""
        limits = [Limit(limit.unit, limit.amount, limit.seconds, limit.window) for limit in self.limits]
        ends, now = [0.0] * min(width, self.cap or width, self.slots or width), 0.0
        for row in (row for row in self.rows if all(need_of(row, limit) <= limit.amount for limit in limits)):
            now = max(now, min(ends))
            while True:
                now = self.outage[1] if self.outage[0] <= now < self.outage[1] else now
                wait = max((limit.wait_for(need_of(row, limit), now) for limit in limits), default=0)
                if not wait:
                    break
                now += wait + 1e-9
            for limit in limits:
                limit.take(need_of(row, limit), now)
            ends[ends.index(min(ends))] = now + row.thinking + row.writing
        return max(ends)


def need_of(row, limit):
    return 1 if limit.unit == "requests" else row.tokens


def rough():
    """Six ways in which real providers are reported to be rough, each with the goal for our time over the least."""

    def rows(count, seconds):
        return [Row(20, seconds)] * count

    def steady():
        return [Limit("requests", 100, 2, headers="true")]

    silent = Limit("requests", 100, 60, "sliding", retry_after=False)
    strict = Limit("requests", 20, 1, "sliding", "minute")
    thinkers = [Row(20, 0.5)] + [Row(20, random.Random(n).uniform(10, 20)) for n in range(1, 200)]
    return {
        "A minute's window, and no headers": (Provider(rows(180, 1), [silent]), 1.3),
        "A minute stated, a second enforced": (Provider(rows(600, 2), [strict]), 1.3),
        "A gateway with a cap on connections": (Provider(rows(300, 3), cap=20), 1.3),
        "One call in twenty overloaded": (Provider(rows(1000, 3), steady(), fails=lambda n: n % 20 == 19), 1.3),
        "An outage of 15 seconds": (Provider(rows(1000, 2), steady(), outage=(4, 19)), 1.3),
        "Slow thinking, and no headers": (Provider(thinkers), 2),
    }


def drawn(seed):
    """A provider at random, with a job that keeps it busy for some minutes at most."""
    draw = random.Random(seed)

    def between(low, high):
        return math.exp(draw.uniform(math.log(low), math.log(high)))

    def limit(unit, per_second, least):
        seconds = draw.choice([1, 2, 10, 60, 60])
        window = draw.choice(["bucket", "bucket", "sliding", "fixed"])
        headers = draw.choice(["true", "true", "minute", "tenfold", "none", "none"])
        return Limit(unit, max(least, round(per_second * seconds)), seconds, window, headers, draw.random() < 0.6)

    thinking, writing, tokens = between(0.2, 8), between(0.1, 10), between(50, 1000)
    spread, rate = draw.choice([1.1, 1.5, 3]), between(0.5, 40)

    def near(value):
        return value * between(1 / spread, spread)

    rows = [Row(round(near(tokens)), near(thinking), near(writing)) for _ in range(int(min(800, 40 + rate * 100)))]
    provider = {"network": between(0.005, 0.1), "fault_status": draw.choice([500, 503, 529, 0])}
    kinds = draw.choice(["requests", "requests", "tokens", "requests tokens", "cap", "requests cap", "slots", ""])
    limits, width = [], math.ceil(rate * (thinking + writing))
    if "requests" in kinds:
        limits.append(limit("requests", rate, 1))
    if "tokens" in kinds:
        limits.append(limit("tokens", rate * tokens * between(0.7, 1.4), max(row.tokens for row in rows) * 2))
    if "cap" in kinds:
        provider |= {"cap": width, "cap_status": draw.choice([429, 502, 503, 0])}
    if "slots" in kinds:
        provider["slots"] = width
    if draw.random() < 0.3:
        share = between(0.005, 0.05)
        provider["fails"] = lambda number: draw.random() < share
    if draw.random() < 0.25:
        start = max(row.thinking + row.writing for row in rows[:8]) + between(1, 20)  # once it has answered
        provider["outage"] = start, start + between(5, 200)
    return Provider(rows, limits, is_hosted="slots" not in kinds and draw.random() < 0.7, **provider)
