"""Chooses the cheapest way for a deferred call to go: in a batch with cache marks, in one without, or live.

A batch costs half, but a live call reads its prefix from the cache for a tenth, and a batch finds that prefix only some
of the time. So a few calls go first as a trial, and their usage shows how often. Trials may lose no more than a small
share of what the calls with that prefix would cost otherwise.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from math import sqrt
from typing import NamedTuple

from promptforge.config.settings import Prices
from promptforge.contract.chat import Usage
from promptforge.cost.forecast import Call
from promptforge.cost.prices import cost_of
from promptforge.models.caching.cache import Plan

ALLOWED_LOSS = 0.07
_WORST_MISS_RATE = 0.7  # Anthropic's guide to batch processing gives 30% to 98% for hits
_USUAL_READ_SHARE = 0.1  # of the price of input
_SMALLEST_TRIAL = 4  # calls
_MOST_TRIALS = 4  # waves, each of which may take a day

Way = Enum("Way", "MARKED UNMARKED LIVE")


class Costs(NamedTuple):
    """What one call would cost in each case."""

    live: float
    unmarked: float
    hit: float
    miss: float

    @classmethod
    def of(cls, call: Call, live: Prices, cached_size: int, sharers: float) -> "Costs":
        """The live calls that share a prefix of `cached_size` bytes pay for one write between them."""
        batch = call.prices or live.times(0.5)
        prefix = call.input_tokens * min(1, cached_size / (call.size or 1))
        output_tokens = call.output_tokens if call.sample.count else 0  # a guess would favour the batch

        def cost(prices: Prices, prefix_price: float | None) -> float:
            prefix_price = prices.input if prefix_price is None else prefix_price
            return cost_of(call.input_tokens - prefix, output_tokens, prices) + prefix * prefix_price / 1e6

        read, hit = (cost(prices, prices.cached or prices.input * _USUAL_READ_SHARE) for prices in (live, batch))
        write, unmarked, miss = cost(live, live.cache_write), cost(batch, None), cost(batch, batch.cache_write)
        return cls(read + (write - read) / sharers, unmarked, hit, miss)

    @property
    def safe_way(self) -> Way:
        return Way.UNMARKED if self.unmarked <= self.live else Way.LIVE

    @property
    def safe_cost(self) -> float:
        return min(self.unmarked, self.live)

    def loss_at(self, miss_rate: float) -> float:
        """Of going marked, against the safe way."""
        return self.hit + (self.miss - self.hit) * miss_rate - self.safe_cost


class CacheTrials:
    """What one endpoint's batches have shown of its cache."""

    def __init__(self) -> None:
        self._reads = self._misses = self._waves = 0
        self._lost = self._at_risk = 0.0  # dollars, by the calls that are back and by those that are out
        self._out = 0
        self._all_back = asyncio.Event()

    async def choose(self, plan: Plan, costs: Costs) -> Way:
        """It may wait for a trial to end. A call that is a trial must go inside `watching`, and at once."""
        while True:
            lowest, highest = self._miss_rates()
            if costs.loss_at(lowest) > 0:
                return costs.safe_way
            room = ALLOWED_LOSS * costs.safe_cost * plan.sharers - self._lost - self._at_risk
            if plan.writes:  # which pays only if others can follow
                followers = min(plan.sharers - 1, _SMALLEST_TRIAL) * max(0, costs.loss_at(highest))
                return Way.MARKED if costs.loss_at(1) + followers <= max(0, room) else costs.safe_way
            if costs.loss_at(highest) <= max(0, room):
                return Way.MARKED
            if not self._out:
                return costs.safe_way
            await self._all_back.wait()

    @property
    def finding(self) -> str:
        if not self._reads:
            return "they share a long prefix, which a batch may not find in the cache"
        return "batches found the prefix that they share in the cache too seldom"

    def is_trial(self, plan: Plan, costs: Costs) -> bool:
        return plan.writes or costs.loss_at(self._miss_rates()[1]) > 0

    @contextmanager
    def watching(self, plan: Plan, costs: Costs) -> Iterator[None]:
        risk = max(0, costs.loss_at(1 if plan.writes else self._miss_rates()[1]))
        self._at_risk += risk
        self._out += 1
        try:
            yield
        finally:
            self._at_risk -= risk
            self._out -= 1
            if not self._out:
                self._waves += not plan.writes
                self._all_back.set()
                self._all_back = asyncio.Event()

    def note_usage(self, plan: Plan, costs: Costs, usage: Usage) -> None:
        has_missed = plan.writes or not usage.get("cached_tokens")
        self._lost += costs.loss_at(has_missed)
        if not plan.writes:
            self._reads += 1
            self._misses += has_missed

    def _miss_rates(self) -> tuple[float, float]:
        """The lowest and the highest that are likely. After the last trial, both are the rate that was seen."""
        if not self._reads:
            return 0, _WORST_MISS_RATE
        misses = self._misses
        if self._waves >= _MOST_TRIALS:
            return misses / self._reads, misses / self._reads
        return (misses - sqrt(misses)) / self._reads, min(1, (misses + 1.5 * sqrt(misses + 1) + 0.5) / self._reads)
