"""One run's deferred calls: each is taken up where an earlier session left it, or else joins the next wave."""

import asyncio
import math
from contextlib import ExitStack
from dataclasses import dataclass
from hashlib import blake2b
from time import monotonic

from promptforge.base.json import to_canonical_json
from promptforge.base.words import counted
from promptforge.config.settings import ModelSpec, Prices
from promptforge.contract import events
from promptforge.contract.chat import ChatReply, ChatRequest
from promptforge.contract.effects import Effect, EffectError
from promptforge.contract.errors import PromptError
from promptforge.contract.reasons import NO_ACCESS
from promptforge.contract.spec import RunSpec, spelled
from promptforge.journal.submissions import Entry
from promptforge.journal.writer import RunWriter
from promptforge.models.adapting import adapt
from promptforge.models.advice import explained
from promptforge.models.caching.cache import Plan
from promptforge.models.client import ModelClient
from promptforge.models.deferred.api import batch_api_of
from promptforge.models.deferred.results import reply_in
from promptforge.models.failures import REJECTED, NoKey, RoundError
from promptforge.models.nodes import Node
from promptforge.models.providers import Body
from promptforge.runtime.deferred.choice import Costs, Way
from promptforge.runtime.deferred.idle import Activity
from promptforge.runtime.deferred.pool import SPLIT, BatchQueue, Pool
from promptforge.runtime.deferred.tracker import UnreadableBatch
from promptforge.runtime.ledger import Ledger
from promptforge.runtime.routes import Routes
from promptforge.runtime.session import Session
from promptforge.runtime.threads import Stepper

_LONGEST_ID = "x" * 32
_USUAL_PRICES = Prices(1, 5, 0.1, 1.25)  # for a model whose own are unknown. Only their ratios matter


def require_deferrable(spec: RunSpec, routes: Routes) -> None:
    if not spec.is_recorded:
        clash = f"{spelled('is_deferred')} cannot go with {spelled('is_recorded')}"
        raise PromptError("Usage", f"{clash}: only the record leads back to a batch that is paid for")
    for model in routes.models_and_fallbacks():
        batch_api_of(model)


@dataclass(slots=True)
class _Call:
    """One call, over all its attempts."""

    node: Node
    queue: BatchQueue
    ledger: Ledger
    live_prices: Prices
    failures: int = 0
    may_mark: bool = True
    may_park: bool = True
    may_be_marked: bool = True  # this and the next two are of the latest attempt
    marks: tuple[Plan, Costs] | None = None
    planned_at: float = -math.inf


class DeferredCalls:
    def __init__(self, pool: Pool, client: ModelClient, session: Session) -> None:
        self._pool, self._client, self._run_id, self._publish = pool, client, session.run_id, session.publish
        self._assume_yes, self._parking = session.spec.assume_yes, session.hooks.parking
        self.is_parked = False
        self._parkable: dict[Effect, asyncio.Task[None] | None] = {}  # each with its batch, or None if it wants money
        self._earlier: dict[str, Entry] = {}  # those of earlier sessions, by effect
        self._submitted: set[str] = set()  # the effects that have an entry and no answer
        self._answered: list[str] = []  # those that have both
        self._said: set[str] = set()
        self._activity = Activity(pool.idle)
        pool.idle.runs.add(self._activity)

    async def start(self, stepper: Stepper) -> None:
        """Call this once the run is in the journal, for each core that it drives."""
        self._activity.stepper = stepper
        await self._pool.journal.mark_deferred(self._run_id)
        self._earlier = {entry.effect: entry for entry in await self._pool.journal.entries_of(self._run_id)}
        self._submitted = set(self._earlier)

    def on_event(self, event: events.Event) -> None:
        self._activity.on_event(event)
        if isinstance(event, events.AttemptFailed | events.CallAnswered | events.CallCancelled):
            self._parkable.pop(event.effect, None)
        if type(event) is events.CallAnswered and event.effect.id in self._submitted:
            self._submitted.remove(event.effect.id)
            self._answered.append(event.effect.id)

    async def commit(self, writer: RunWriter) -> None:
        """An entry is forgotten only once its answer is in the run's record."""
        answered, self._answered = self._answered, []
        await writer.commit()
        if answered:
            await self._pool.journal.forget(self._run_id, answered)

    async def finish(self, is_done: bool) -> list[str]:
        """Call this once the record is complete. Gives a note if calls are left with the provider."""
        await self._pool.journal.forget(self._run_id, [*self._answered, *(self._submitted if is_done else ())])
        if is_done or not self._submitted:
            return []
        return [f"The provider goes on with {counted(len(self._submitted), 'deferred call')}, for a resume to collect."]

    def leave(self) -> None:
        self._pool.idle.runs.discard(self._activity)
        self._pool.unsubscribe(self._run_id)

    def model_sent_to(self, effect: Effect) -> str | None:
        """The name of the model to which an earlier session sent this call."""
        entry = self._earlier.get(effect.id)
        return entry.model if entry and entry.digest == _digest_of(effect) else None

    async def let_sent_calls_count(self) -> None:
        """A budget has to know of all that earlier sessions sent, for any row, before it admits more."""
        await self._pool.idle.wait()

    async def wait_for_held_money(self, effect: Effect) -> None:
        """Parks the run, since it is in the way of those that hold the money. If it is busy, this only pauses."""
        try:
            await self._park(effect, None)
        finally:
            self._parkable.pop(effect, None)

    async def complete(self, model: ModelSpec, request: ChatRequest, ledger: Ledger) -> ChatReply | None:
        """None if the call is cheaper live."""
        node, http = await self._client.access(model)
        queue = self._pool.queue_for(node, http)
        entry = self._take_earlier(ledger.effect, node)
        live_prices = await ledger.live_prices() or _USUAL_PRICES
        # Live, each round of a tool loop reads all the rounds before it from the cache.
        is_loop = not entry and request.get("tools") and queue.marks.could_cache(ledger.call.size)
        if is_loop and Costs.of(ledger.call, live_prices, ledger.call.size, math.inf).safe_way is Way.LIVE:
            self._say_it_goes_live(model, "a batch cannot read a conversation from the cache")
            return None
        call = _Call(node, queue, ledger, live_prices)
        while True:
            body = node.model.dialect.body(request)
            try:
                with ExitStack() as attempt:
                    if not entry:
                        if (sent := await self._marked(call, body, attempt)) is None:
                            self._say_it_goes_live(model, queue.trials.finding)
                            return None
                        call.may_be_marked = sent is not body
                        entry = await self._submit(queue, model, ledger.effect, sent)
                    if reply := await self._reply_to(call, entry):
                        return reply
            except RoundError as error:
                failure = explained(error, node)
                ledger.attempt_failed(failure)
                call.may_park = False  # a resumed run would forget what has been tried
                if error.transient:
                    call.failures += 1
                    if call.failures >= (model.attempts or model.usual_attempts):
                        raise failure from None
                elif not adapt(node, request, body, error):
                    if not (call.may_be_marked and error.phrase == REJECTED and error.status in (400, 422)):
                        raise failure from None
                    call.may_mark = False
            entry = None

    async def _marked(self, call: _Call, body: Body, attempt: ExitStack) -> Body | None:
        """The body with the cache marks that are worth having. None if the call is cheaper live."""
        queue, call.marks = call.queue, None
        await call.ledger.before_attempt()
        await self._pool.idle.wait()  # so that each plan knows of all the calls that share its prefix
        if not call.may_mark or not (plan := await queue.marks.plan(body, monotonic() - call.planned_at)):
            return body
        attempt.callback(plan.close)
        way = Way.UNMARKED
        if plan.marked_size:
            costs = Costs.of(call.ledger.call, call.live_prices, plan.marked_size, plan.sharers)
            if (way := await queue.trials.choose(plan, costs)) is Way.MARKED:
                call.marks = plan, costs
                if queue.trials.is_trial(plan, costs):
                    attempt.enter_context(queue.trials.watching(plan, costs))
                    call.may_park = False  # other calls wait to hear how it went
            else:
                plan.withdraw()
        call.planned_at = monotonic()
        return None if way is Way.LIVE else plan.applied_to(body)

    def _say_it_goes_live(self, model: ModelSpec, reason: str) -> None:
        text = f"Some calls to {model.name} go live, which costs less: {reason}."
        self._say_once(events.Deferred(text=text, batch=None, count=0))

    async def _park(self, effect: Effect, batch: asyncio.Task[None] | None) -> None:
        """Stops the run if that is wanted, and if it only waits for calls that have come here."""
        assert self._parking
        self._parkable[effect] = batch
        await self._pool.idle.wait()
        batches = set(self._parkable.values())
        is_wanted = None in batches or self._parking.is_wanted()
        if is_wanted and not self.is_parked and self._activity.waits_only_for(self._parkable.keys()):
            self.is_parked = True
            self._parking.park(self._run_id, [batch for batch in batches if batch])
            raise PromptError("Cancelled", "the run was set aside until its deferred calls are answered")

    def _take_earlier(self, effect: Effect, node: Node) -> Entry | None:
        sent_to, entry = self.model_sent_to(effect), self._earlier.pop(effect.id, None)
        try:
            node.headers()
        except NoKey as error:
            failure = explained(error, node)
            if sent_to:  # as an answer, the failure would take the place of a reply that is paid for
                raise PromptError("Resume", failure.message, hint=failure.hint, reason=NO_ACCESS) from None
            raise failure from None
        if entry and sent_to != node.spec.name:
            text = f"a call that was deferred to {entry.model} has another model or request now, so it is sent again"
            self._say_once(events.Warned(text=text))
            return None
        return entry

    async def _submit(self, queue: BatchQueue, model: ModelSpec, effect: Effect, body: Body) -> Entry:
        body = {name: value for name, value in body.items() if name not in ("stream", "stream_options")}
        size = len(queue.api.entry(_LONGEST_ID, body)) + 1
        if size > queue.api.most_bytes:
            raise EffectError(REJECTED, f"the request has {size:,} bytes, which is more than a batch may hold")
        entry = Entry(self._run_id, effect.id, _digest_of(effect), model.name, "", "")
        entry = await self._pool.submit(queue, entry, body, size)
        self._submitted.add(effect.id)
        return entry

    async def _reply_to(self, call: _Call, entry: Entry) -> ChatReply | None:
        """None if the call is to be sent again, through no failure of its own."""
        node, queue, ledger = call.node, call.queue, call.ledger
        ledger.attempt_started(entry.model)
        parking = self._parking if call.may_park else None
        if parking and (batch := await self._pool.batch_to_wait_for(queue, entry, parking.on_event)):
            await self._park(ledger.effect, batch)
        try:
            result = await self._pool.result_of(queue, entry, self._publish)
        except UnreadableBatch as error:
            self._require_consent_to_resend(error, node, entry.submission not in self._pool.sent_here)
            result = SPLIT
        if result is SPLIT:
            ledger.attempt_failed(EffectError("the call goes into another batch"))
            return None
        reply = reply_in(result, node.model.dialect)
        if call.marks:
            plan, costs = call.marks
            queue.marks.answered(plan, monotonic() - call.planned_at)
            queue.trials.note_usage(plan, costs, reply.get("usage", {}))
        return reply

    def _require_consent_to_resend(self, error: UnreadableBatch, node: Node, is_earlier: bool) -> None:
        """Only for a batch of an earlier session, or a provider that loses every batch would be paid without end."""
        cause = explained(error.cause, node) if error.cause else None
        problem = f"{error.problem}: {cause.message}" if cause else error.problem
        is_key_refused = error.cause and error.cause.status == 401
        if self._assume_yes and is_earlier and not is_key_refused:
            self._say_once(
                events.Deferred(
                    text=f"Sending calls again, since {problem}.",
                    batch=error.submission.batch,
                    count=error.submission.size,
                )
            )
            return
        yes = spelled("assume_yes")
        hint = f"go on with the key and the address that sent it, or with {yes} to pay for those calls again"
        raise PromptError("Resume", problem, detail=cause.detail if cause else None, hint=hint, reason=NO_ACCESS)

    def _say_once(self, event: events.Event) -> None:
        if event.text not in self._said:
            self._said.add(event.text)
            self._publish(event)


def _digest_of(effect: Effect) -> bytes:
    return blake2b(to_canonical_json(effect.request), digest_size=16).digest()
