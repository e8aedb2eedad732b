"""What surrounds a paid call: its fallback models, its output limit, and whether it goes live or is deferred."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from time import monotonic
from typing import TYPE_CHECKING

from promptforge.config.settings import ModelSpec
from promptforge.contract import events
from promptforge.contract.chat import CUT_OFF, ChatRequest
from promptforge.contract.effects import TRAITS, Answer, Effect, EffectError
from promptforge.contract.errors import usage_error
from promptforge.contract.reasons import OF_THE_PROVIDER
from promptforge.contract.spec import spelled
from promptforge.cost.budget import Budget, HeldElsewhere
from promptforge.cost.forecast import Call, OutputLimits
from promptforge.cost.prices import PriceList, size_of
from promptforge.runtime.driver import WITHDRAWN
from promptforge.runtime.ledger import Ledger
from promptforge.runtime.routes import Routes

if TYPE_CHECKING:
    from promptforge.runtime.deferred.calls import DeferredCalls
    from promptforge.runtime.session import Session

# Sends the request live, with its retries, to any of those models, and with that lower output limit if there is one.
Send = Callable[[Sequence[ModelSpec], int | None, Ledger], Awaitable[Answer]]

_REST_SECONDS = 60.0  # for which a model that failed goes behind its fallbacks
_HEAD_START_SECONDS = 0.25  # that a first request has before the price list competes with it


class Rounds:
    """Serves one run."""

    def __init__(self, session: Session, routes: Routes) -> None:
        resources = session.resources
        self._spec, self._routes, self._publish = session.spec, routes, session.publish
        self._run_id = session.run_id
        self._call_permits = session.hooks.call_permits or nullcontext()
        self._connection_permits = resources.connection_permits
        self._prices, self._resting, self._samples = resources.prices, resources.resting, resources.samples
        self._budget: Budget | None = None
        self._rank = 0
        self.deferred: DeferredCalls | None = None
        self._announced: set[ModelSpec] = set()

    async def keep_to(self, budget: Budget) -> None:
        await require_prices(self._routes, self._prices)
        self._budget, self._rank = budget, budget.new_rank()

    async def complete(self, effect: Effect, send: Send) -> Answer:
        role = effect.request["role"]
        first_choices = self._routes.by_role[role]
        if not (fallbacks := self._routes.fallbacks.get(role)):
            return await self._round(effect, first_choices, send)
        failures: dict[ModelSpec, EffectError] = {}
        now = monotonic()
        sent_to = self._sent_to(effect)
        for model in sorted(
            [*first_choices, *fallbacks], key=lambda m: (m.name != sent_to, self._resting.get(m, 0) > now)
        ):
            try:
                reply = await self._round(effect, [model], send)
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

    async def _round(self, effect: Effect, models: Sequence[ModelSpec], send: Send) -> Answer:
        """Asks until the outcome is one that the request's own output limit would have had."""
        model, is_chat = models[0], TRAITS[effect.kind].has_messages
        if self._prices.lacks(model):
            asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, self._prices.start_loading, model)
        place = self._spec.program.path, effect.file, effect.section, effect.line
        sample = self._samples[place, model.name, model.model]
        limits = OutputLimits.of(model, effect.request) if is_chat else OutputLimits(0, 0)
        call = Call(sample, size_of(effect.request), limits)
        ledger = Ledger(effect, models, call, self._prices, self._publish, self._budget, self._rank)
        ledger.is_deferred = is_chat and self.deferred is not None
        refused_limit = None
        while True:
            was_sent = self._sent_to(effect) == model.name  # by an earlier session, perhaps with a lower limit
            try:
                reply = await self._ask(ledger, models, send, was_sent)
                if reply is None:
                    ledger.is_deferred = False
                elif reply.get("finish_reason") == "length" and (cut_at := _lower_limit(call, was_sent, reply)):
                    failure = EffectError(CUT_OFF, f"it had been lowered to {cut_at:,} tokens")
                    failure.usage = reply.get("usage", {"output_tokens": cut_at})
                    ledger.attempt_failed(failure)
                    call.raise_limit(cut_at)
                    await ledger.charge_failure()
                else:
                    reply["seconds"] = round(monotonic() - ledger.attempt_start, 4)
                    sample.refused_limit = refused_limit or sample.refused_limit
                    await ledger.answered(reply.get("usage", {}))
                    return reply
            except EffectError as error:
                await ledger.charge_failure()
                if error.met_output_limit and (cut_at := _lower_limit(call, was_sent, {"usage": error.usage or {}})):
                    call.raise_limit(cut_at)
                elif call.limit and error.usage is None and error.reason not in OF_THE_PROVIDER:
                    refused_limit = call.limit  # it may be more than the model can write, or than fits its window
                    call.keep_own_limit()
                else:
                    raise
            except asyncio.CancelledError as cancellation:
                if cancellation.args == (WITHDRAWN,):
                    ledger.abandon()
                raise
            except HeldElsewhere:
                assert self.deferred
                await self.deferred.wait_for_held_money(effect)
            finally:
                ledger.close(self._run_id if self.deferred and self.deferred.is_parked else None)

    async def _ask(self, ledger: Ledger, models: Sequence[ModelSpec], send: Send, was_sent: bool) -> Answer | None:
        """None if a deferred call is to go live instead."""
        if self.deferred and ledger.is_deferred:  # such a call holds no connection
            request = with_limit(ledger.effect.request, await self._admit(ledger, was_sent))
            return await self.deferred.complete(models[0], request, ledger)
        # The permits come first, or calls that held all the money could wait for those that held all the permits.
        async with self._call_permits, self._connection_permits:
            return await send(models, await self._admit(ledger, was_sent), ledger)

    async def _admit(self, ledger: Ledger, was_sent: bool) -> int | None:
        """Waits until there is money for the call, and gives its lower output limit, if it gets one."""
        call = ledger.call
        call.limit, call.is_planned = None, was_sent
        ledger.look_up_prices()
        if self._budget:
            self._budget.release(self._run_id)  # the calls that it was held for are now counted in
        if was_sent:
            ledger.count_in()
        elif self._budget:
            if self.deferred:
                await self.deferred.let_sent_calls_count()
            await ledger.before_attempt()
        else:
            call.spare_quota()
        call.is_planned = True
        return call.limit


def with_limit(request: ChatRequest, limit: int | None) -> ChatRequest:
    """A copy, since a call is known by its own request in the records."""
    return request | {"max_tokens": limit} if limit else request


def _lower_limit(call: Call, was_sent: bool, reply: Answer) -> int | None:
    """The limit of ours at which a reply was cut off. None if it was the request's own."""
    length: int = reply.get("usage", {}).get("output_tokens", 0)
    return call.limit or (length if was_sent and length < call.limits.own else None)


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
