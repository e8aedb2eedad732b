"""The account of one paid call. Every attempt passes through here, is priced once, and counts against the budget.

An answer carries its own usage. Any other attempt that the provider bills is a `Charged` event: one that failed, was
cancelled, or met a limit that we had lowered. What such an attempt did not report is estimated.
"""

from __future__ import annotations

from collections.abc import Sequence
from time import monotonic
from typing import TYPE_CHECKING

from msgspec import structs

from promptforge.config.settings import ModelSpec, Prices
from promptforge.contract import events
from promptforge.contract.chat import Usage
from promptforge.contract.effects import Effect, EffectError
from promptforge.contract.events import Emit
from promptforge.cost.forecast import Call
from promptforge.cost.prices import PriceList, add_cost, cost_of

if TYPE_CHECKING:
    from promptforge.cost.budget import Budget

_NO_TOKENS: Usage = {"input_tokens": 0, "output_tokens": 0}


class Ledger:
    """It is the model client's `RoundWatcher`, and publishes what that says."""

    def __init__(
        self,
        effect: Effect,
        models: Sequence[ModelSpec],
        call: Call,
        prices: PriceList,
        publish: Emit,
        budget: Budget | None,
        rank: int,
    ) -> None:
        self.effect, self.call = effect, call
        self.is_deferred = False
        self.attempt_start = monotonic()
        self._models, self._price_list, self._publish, self._budget, self._rank = models, prices, publish, budget, rank
        self._model = models[0]  # of the latest attempt
        self._is_in_flight = False
        self._unpriced: Usage | None = None  # of an attempt that has failed
        self._set_aside: float | None = None

    def look_up_prices(self) -> None:
        """Any of the models may answer, so the call is planned for the dearest."""
        tokens = int(self.call.input_tokens)
        listed = (self._price_list.prices(model, tokens, self.is_deferred) for model in self._models)
        self.call.prices = max(filter(None, listed), key=lambda prices: prices.output, default=None)
        if self.is_deferred and (prices := self.call.prices) and self._model.provider == "anthropic":
            self.call.prices = structs.replace(prices, cache_write=prices.long_cache_write or 2 * prices.input)

    async def live_prices(self) -> Prices | None:
        """For comparing with `call.prices`, which this brings up to date."""
        await self._load_prices()
        self.look_up_prices()
        return self._price_list.prices(self._model, int(self.call.input_tokens))

    async def before_attempt(self) -> None:
        await self.charge_failure()
        if self._budget and self._set_aside is None:
            self._set_aside = await self._budget.admit(self.call, self._rank)

    def count_in(self) -> None:
        """For a call that an earlier session sent, with a limit that is not on record."""
        if self._budget:
            self._set_aside = self._budget.count_in(self.call.plan(self._budget.bound, must_fit=False))

    def attempt_started(self, model: str) -> None:
        self._model = next((spec for spec in self._models if spec.name == model), self._model)
        self.attempt_start, self._is_in_flight = monotonic(), True
        estimate = None if self.is_deferred else self._estimate()  # a kill loses no deferred reply
        self._publish(events.AttemptStarted(text=model, chain=self.effect.chain, effect=self.effect, estimate=estimate))

    def reply_began(self) -> None:
        self._publish(events.ReplyBegan(chain=self.effect.chain, effect=self.effect))

    def delayed(self, model: str, cause: str) -> None:
        self._publish(events.Delayed(text=f"Waiting for {model}: {cause}.", chain=self.effect.chain))

    def text_arrived(self, text: str) -> None:
        self._publish(events.TextArrived(text=text, chain=self.effect.chain, effect=self.effect))

    def attempt_failed(self, error: EffectError) -> None:
        self._is_in_flight, self._unpriced = False, error.usage
        self._publish(
            events.AttemptFailed(text=error.message, chain=self.effect.chain, effect=self.effect, error=error)
        )

    async def answered(self, usage: Usage) -> None:
        """Adds the cost to `usage`."""
        await self._load_prices()
        self._is_in_flight = False
        self._price(usage)
        self.call.sample.add(self.call.size, usage)
        self._settle(usage.get("cost", self._estimate() or 0))

    async def charge_failure(self) -> None:
        if self._unpriced is not None:
            await self._load_prices()
            self._charge(self._unpriced)

    def abandon(self) -> None:
        """Nobody will come back for the reply, even if it is a deferred one."""
        if self._is_in_flight:
            self._is_in_flight, self._unpriced = False, {}

    def close(self, parked_as: str | None = None) -> None:
        """Ends the account of a request. `parked_as` is the id of a run that will come back for its deferred reply."""
        if self._unpriced is not None:
            self._charge(self._unpriced)
        elif self._is_in_flight and not self.is_deferred:
            self._charge({})
        elif self._is_in_flight and parked_as and self._budget and self._set_aside:
            self._budget.hold(parked_as, self._set_aside)
        elif self._is_in_flight:  # the record will have its cost when a resumed run collects it
            self._settle(self._estimate() or 0)
        self._is_in_flight = False
        self._settle(0)

    def _charge(self, reported: Usage) -> None:
        """The cost allows for tokens that were not reported, but the counts do not."""
        self._unpriced = None
        guessed: Usage = {
            "input_tokens": round(self.call.input_tokens),
            "output_tokens": round(self.call.output_tokens),
        }
        priced = guessed | reported
        self._price(priced)
        if "cost" in priced or reported:
            usage = priced | _NO_TOKENS | reported
            usage.pop("terms", None)
            effect = self.effect
            self._publish(events.Charged(text=self._model.name, chain=effect.chain, effect=effect, usage=usage))
        self._settle(priced.get("cost", self._estimate() or 0))

    def _estimate(self) -> float | None:
        call = self.call
        return cost_of(call.input_tokens, call.output_tokens, call.prices) if call.prices else None

    def _price(self, usage: Usage) -> None:
        terms = usage.pop("terms", {})
        if prices := self._price_list.prices(self._model, usage.get("input_tokens", 0), self.is_deferred, terms):
            add_cost(usage, prices)

    async def _load_prices(self) -> None:
        if self._price_list.lacks(self._model):
            await self._price_list.load(self._model)

    def _settle(self, cost: float) -> None:
        if self._budget and self._set_aside is not None:
            set_aside, self._set_aside = self._set_aside, None
            self._budget.settle(set_aside, cost)
