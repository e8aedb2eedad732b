"""What a call will probably cost and the most that it can, going by the earlier calls from its line.

The most is known only because a reply has an output limit. A model's own limit is so high that few calls would fit in
a budget at once. So a call may go with a lower limit, and the rare reply that meets it is asked for again.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec import Struct

from promptforge.config.settings import ModelSpec, Prices
from promptforge.contract.chat import Usage
from promptforge.cost.prices import cost_of
from promptforge.models.providers import provider_of

REPLY_TOKENS = 300  # assumed until there are replies to go by
BYTES_PER_TOKEN = 4

_FEWEST_BYTES_PER_TOKEN = 2  # allowed for until there are replies to go by
_LONGEST_REPLY = 128_000  # tokens, from a model that is sent no limit
_LOWEST_LIMIT = 256
_LOWEST_THINKING_LIMIT = 16_384  # below it, Claude would get a smaller budget for thinking
_LOWEST_QUOTA_LIMIT = 4096
_EARLY_LIMIT = 16_384  # divided by the number of replies so far, since the short ones arrive first
_HEADROOM, _GROWTH = 3, 8  # a limit over the longest reply so far, and over a limit that proved too low
_LIMIT_FIELDS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}
_FIELDS_THAT_MAY_HOLD_A_LIMIT = {"thinking", "reasoning", "inferenceConfig", "additionalModelRequestFields", "options"}

_provider_of = lru_cache(maxsize=8)(provider_of)  # it is asked for every call


class Sample(Struct):
    """Sums over the replies to one line of a file from one model, which are taken to be alike."""

    count: int = 0
    size: int = 0  # of their requests, in bytes
    input_tokens: int = 0
    output_tokens: int = 0
    cache_saving: float = 0.0
    longest: int = 0
    refused_limit: int | None = None  # the server finds it too high, so its replies are shorter

    def add(self, size: int, usage: Usage) -> None:
        if "input_tokens" in usage and "output_tokens" in usage:
            self.count += 1
            self.size += size
            self.input_tokens += usage["input_tokens"]
            self.output_tokens += usage["output_tokens"]
            self.cache_saving += usage.get("cache_saving", 0)
            self.longest = max(self.longest, usage["output_tokens"])


class OutputLimits(Struct):
    own: int  # that a request has unless we lower it
    lowest: int  # to which lowering it changes nothing but where a reply is cut
    counts_against_quota: bool = False

    @classmethod
    def of(cls, model: ModelSpec, request: Mapping[str, Any]) -> "OutputLimits":
        provider, extra = _provider_of(model), model.extra_body
        given = [extra[name] for name in _LIMIT_FIELDS & extra.keys() if type(extra[name]) is int]
        own = max(given, default=request.get("max_tokens") or model.max_tokens or provider.default_limit)
        own = own or min(model.context or _LONGEST_REPLY, _LONGEST_REPLY)
        thinks = request.get("thinking")
        # OpenRouter gives some models a share of the limit to think with.
        is_in_use = _FIELDS_THAT_MAY_HOLD_A_LIMIT & extra.keys() or (thinks and model.provider == "openrouter")
        if given or is_in_use or model.function:
            return cls(own, own)
        lowest = _LOWEST_THINKING_LIMIT if thinks and provider.wire == "messages" else _LOWEST_LIMIT
        return cls(own, lowest, model.provider == "bedrock" and own == provider.default_limit)


class Call(Struct):
    """One model call, as a budget sees it."""

    sample: Sample
    size: int  # of the request, in bytes
    limits: OutputLimits
    prices: Prices | None = None
    limit: int | None = None  # the lower limit that it goes with, if any
    is_planned: bool = False  # the limit is in a request, so it stays

    @property
    def input_tokens(self) -> float:
        return self._input_tokens(BYTES_PER_TOKEN)

    @property
    def output_tokens(self) -> float:
        usual = self.sample.output_tokens / self.sample.count if self.sample.count else REPLY_TOKENS
        return min(usual, self.limit or self.limits.own)

    def likely_cost(self) -> float:
        assert self.prices
        sample = self.sample
        saving = sample.cache_saving * self.size / sample.size if sample.size else 0
        output_tokens = self.output_tokens if sample.count else 0  # only a reply can show that none is affordable
        return max(0, cost_of(self.input_tokens, output_tokens, self.prices) - saving)

    def plan(self, fair_share: float, must_fit: bool) -> float:
        """Chooses the limit, which is as high as `fair_share` pays for, and gives the most that the call can cost."""
        assert self.prices
        prices, count = self.prices, self.sample.count
        input_cost = self._input_tokens(_FEWEST_BYTES_PER_TOKEN) * prices.dearest_input / 1e6
        if not self.is_planned:
            self.limit = None
            if prices.output and (count or must_fit):
                affordable = int((fair_share - input_cost) * 1e6 / prices.output)
                self._lower_to(max(affordable, 0 if must_fit else _EARLY_LIMIT // count))
            self.spare_quota()
        return input_cost + cost_of(0, self.limit or self._highest_limit, prices)

    def plan_alone(self, left: float) -> float:
        """With no other call under way, a lower limit could only waste money."""
        if not self.is_planned:
            self.limit = None
            self.spare_quota()
        return left

    def spare_quota(self) -> None:
        """Bedrock takes the whole limit from the minute's quota of tokens until the reply ends."""
        if self.limits.counts_against_quota and not self.limit:
            self._lower_to(_LOWEST_QUOTA_LIMIT)

    def raise_limit(self, cut_at: int) -> None:
        """For another attempt, after a reply that met a lower limit."""
        self.sample.longest = max(self.sample.longest, cut_at)
        self.limits.lowest = max(self.limits.lowest, cut_at * _GROWTH)

    def keep_own_limit(self) -> None:
        self.limits.lowest = self.limits.own

    @property
    def _highest_limit(self) -> int:
        return min(self.limits.own, self.sample.refused_limit or self.limits.own)

    def _lower_to(self, tokens: int) -> None:
        limit = max(tokens, self.limits.lowest, _HEADROOM * self.sample.longest)
        self.limit = limit if limit < self._highest_limit else None

    def _input_tokens(self, bytes_per_token: int) -> float:
        sample = self.sample
        return self.size * sample.input_tokens / sample.size if sample.size else self.size / bytes_per_token


class RunCosts(Struct):
    """Sums over the runs of one file on the same models, which are taken to be alike."""

    count: int = 0
    size: int = 0
    cost: float = 0.0
    dearest: float = 0.0
    too_little: float = 0.0  # the largest allowance that one has run out of

    def add(self, size: int, cost: float) -> None:
        self.count += 1
        self.size += size
        self.cost += cost
        self.dearest = max(self.dearest, cost)


class WholeRun(Struct):
    """A run on one of Temporal's workers, whose calls are out of sight. The worker keeps it within an allowance."""

    costs: RunCosts
    size: int  # of what it is given, in bytes
    least_allowance: float = 0.0
    is_alone: bool = False  # its allowance is all that is left

    def likely_cost(self) -> float:
        return self.costs.cost / self.costs.count if self.costs.count else 0

    def plan(self, fair_share: float, must_fit: bool) -> float:
        """Gives the allowance. The first run goes alone."""
        costs = self.costs
        if not costs.count:
            return float("inf")
        times_usual_size = max(1, self.size * costs.count / costs.size)
        return max(fair_share, self.least_allowance, 2 * costs.too_little, _HEADROOM * costs.dearest * times_usual_size)

    def plan_alone(self, left: float) -> float:
        self.is_alone = True
        return left
