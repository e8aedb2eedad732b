"""What surrounds a model round: its fallback models, its price and its share of a budget."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import TYPE_CHECKING

from promptforge.config.settings import ModelSpec, Prices
from promptforge.contract import events
from promptforge.contract.chat import ChatReply, Usage
from promptforge.contract.effects import Effect, EffectError
from promptforge.contract.errors import usage_error
from promptforge.contract.events import Emit
from promptforge.contract.reasons import OF_THE_PROVIDER
from promptforge.contract.spec import spelled
from promptforge.cost.prices import DEFERRED_SHARE, PriceList, add_cost, size_of
from promptforge.runtime.routes import Routes

if TYPE_CHECKING:
    from promptforge.cost.budget import Budget
    from promptforge.runtime.deferred.calls import DeferredCalls

Send = Callable[[Sequence[ModelSpec]], Awaitable[ChatReply]]  # one round, with its retries, on any of those models

_REST_SECONDS = 60.0  # for which a model that failed goes behind its fallbacks
_HEAD_START_SECONDS = 0.25  # that a first request has before the price list competes with it


class Rounds:
    """Serves one run."""

    def __init__(self, routes: Routes, prices: PriceList, resting: dict[ModelSpec, float], publish: Emit) -> None:
        """`resting` holds the time until which each model is passed over, for all runs."""
        self._routes, self._prices, self._resting, self._publish = routes, prices, resting, publish
        self._budget: Budget | None = None
        self._rank = 0
        self.deferred: DeferredCalls | None = None
        self._announced: set[ModelSpec] = set()

    async def keep_to(self, budget: Budget) -> None:
        await require_prices(self._routes, self._prices)
        self._budget, self._rank = budget, budget.new_rank()

    async def complete(self, effect: Effect, send: Send) -> ChatReply:
        role = effect.request["role"]
        first_choices = self._routes.by_role[role]
        if not (fallbacks := self._routes.fallbacks.get(role)):
            return await self._paid_round(effect, first_choices, send)
        failures: dict[ModelSpec, EffectError] = {}
        now = monotonic()
        sent_to = self._sent_to(effect)
        for model in sorted(
            [*first_choices, *fallbacks], key=lambda m: (m.name != sent_to, self._resting.get(m, 0) > now)
        ):
            try:
                reply = await self._paid_round(effect, [model], send)
            except EffectError as error:
                if error.reason not in OF_THE_PROVIDER:
                    raise
                failures[model], self._resting[model] = error, monotonic() + _REST_SECONDS
            else:
                self._resting.pop(model, None)
                if model in fallbacks:
                    reply["is_fallback"] = True
                    self._announce(model, first_choices[0], failures.get(first_choices[0]))
                return reply
        raise _all_failed(failures.pop(first_choices[0]), failures)

    def _sent_to(self, effect: Effect) -> str | None:
        return self.deferred.model_sent_to(effect) if self.deferred else None

    def _announce(self, fallback: ModelSpec, first: ModelSpec, failure: EffectError | None) -> None:
        if fallback not in self._announced:
            self._announced.add(fallback)
            why = f"failed: {failure.message}" if failure else "failed a moment ago"
            text = f"{fallback.name} answered in place of {first.name}, which {why}"
            self._publish(events.Warned(text=text, hint=failure.hint if failure else None))

    async def _paid_round(self, effect: Effect, models: Sequence[ModelSpec], send: Send) -> ChatReply:
        is_deferred = self.deferred is not None and effect.kind == "chat"  # embeddings go live, at the full price
        if not self._budget:
            return await self._priced_round(models, send, is_deferred)
        from promptforge.cost.budget import Call

        model, size = models[0], size_of(effect.request)
        prices = self._prices.prices(model, size // 4)
        assert prices
        place = model, effect.section, effect.line
        call = Call(place, size, effect.request.get("max_tokens") or model.max_tokens, prices)
        if is_deferred:
            call.prices = Prices(prices.input * DEFERRED_SHARE, prices.output * DEFERRED_SHARE)
        if self._sent_to(effect) == model.name:
            self._budget.count_in(call)
        else:
            if self.deferred:
                await self.deferred.let_sent_calls_count()
            await self._budget.admit(call, self._rank)
        usage: Usage | None = None
        try:
            reply = await self._priced_round(models, send, is_deferred)
            usage = reply.get("usage", {})
            return reply
        finally:
            self._budget.settle(call, usage)

    async def _priced_round(self, models: Sequence[ModelSpec], send: Send, is_deferred: bool) -> ChatReply:
        if self._prices.lacks(models[0]):
            asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, self._prices.start_loading, models[0])
        reply = await send(models)
        if usage := reply.get("usage"):
            model = next((model for model in models if model.name == reply["model"]), models[0])
            if self._prices.lacks(model):
                await self._prices.load(model)
            if prices := self._prices.prices(model, usage.get("input_tokens", 0)):
                add_cost(usage, prices)
            if is_deferred:
                for name in ("cost", "cache_saving"):
                    if name in usage:
                        usage[name] *= DEFERRED_SHARE
        return reply


async def require_prices(routes: Routes, prices: PriceList) -> None:
    """Refuses a budget that could not be kept."""
    for model in routes.every_model():
        if prices.lacks(model):
            await prices.load(model)
        if not prices.prices(model):
            hint = "set its `prices` in the configuration, in dollars per million tokens: { input = 3, output = 15 }"
            raise usage_error(f"{spelled('max_cost')} needs the price of `{model.name}`, which is not known", hint)


def _all_failed(first: EffectError, others: dict[ModelSpec, EffectError]) -> EffectError:
    lines = [
        first.detail,
        *(f"its fallback {model.name} failed too: {error.message}" for model, error in others.items()),
    ]
    return EffectError(first.message, "\n".join(line for line in lines if line), first.hint, first.reason)
