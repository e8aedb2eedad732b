"""One run's deferred calls: each is taken up where an earlier session left it, or else joins the next wave."""

import math
from hashlib import blake2b
from time import monotonic

from promptforge.base.json import to_canonical_json
from promptforge.base.words import counted
from promptforge.config.settings import ModelSpec
from promptforge.contract import events
from promptforge.contract.chat import ChatReply, ChatRequest
from promptforge.contract.effects import Effect, EffectError
from promptforge.contract.errors import PromptError
from promptforge.contract.events import Emit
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
from promptforge.runtime.deferred.idle import Activity
from promptforge.runtime.deferred.pool import SPLIT, Lane, Pool
from promptforge.runtime.deferred.tracker import OutOfReach
from promptforge.runtime.ledger import Ledger
from promptforge.runtime.routes import Routes
from promptforge.runtime.threads import Stepper

_LONGEST_ID = "x" * 32


def require_deferrable(spec: RunSpec, routes: Routes) -> None:
    if not spec.is_recorded:
        clash = f"{spelled('is_deferred')} cannot go with {spelled('is_recorded')}"
        raise PromptError("Usage", f"{clash}: only the record leads back to a batch that is paid for")
    for model in routes.models_and_fallbacks():
        batch_api_of(model)


class DeferredCalls:
    def __init__(self, pool: Pool, client: ModelClient, run_id: str, assume_yes: bool, publish: Emit) -> None:
        self._pool, self._client, self._run_id, self._publish = pool, client, run_id, publish
        self._assume_yes = assume_yes
        self._earlier: dict[str, Entry] = {}  # those of earlier sessions, by effect
        self._earlier_submissions: set[str] = set()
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
        self._earlier_submissions = {entry.submission for entry in self._earlier.values()}
        self._submitted = set(self._earlier)

    def on_event(self, event: events.Event) -> None:
        self._activity.on_event(event)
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
        self._pool.stop_telling(self._run_id)

    def model_sent_to(self, effect: Effect) -> str | None:
        """The name of the model to which an earlier session sent this call."""
        entry = self._earlier.get(effect.id)
        return entry.model if entry and entry.digest == _digest_of(effect) else None

    async def let_sent_calls_count(self) -> None:
        """A budget has to know of all that earlier sessions sent, for any row, before it admits more."""
        await self._pool.idle.wait()

    async def complete(self, model: ModelSpec, request: ChatRequest, ledger: Ledger) -> ChatReply | None:
        effect = ledger.effect
        node, http = await self._client.access(model)
        lane, dialect = self._pool.lane_for(node, http), node.model.dialect
        entry = self._take_earlier(effect, node)
        failures, may_mark, planned = 0, True, -math.inf
        while True:
            body, plan = dialect.body(request), None
            may_be_marked = True
            try:
                if not entry:
                    await ledger.before_attempt()
                    await self._pool.idle.wait()  # so that each plan knows of all the calls that share its prefix
                    plan = await lane.marks.plan(body, monotonic() - planned) if may_mark else None
                    planned = monotonic()
                    sent = plan.applied_to(body) if plan else body
                    may_be_marked = sent is not body
                    entry = await self._submit(lane, model, effect, sent)
                if reply := await self._reply_to(entry, lane, node, ledger, plan):
                    return reply
            except RoundError as error:
                failure = explained(error, node)
                ledger.attempt_failed(failure)
                if error.transient:
                    failures += 1
                    if failures >= model.attempts:
                        raise failure from None
                elif not adapt(node, request, body, error):
                    if not (may_be_marked and error.phrase == REJECTED and error.status in (400, 422)):
                        raise failure from None
                    may_mark = False
            finally:
                if plan:
                    plan.close()
            entry = None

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

    async def _submit(self, lane: Lane, model: ModelSpec, effect: Effect, body: Body) -> Entry:
        body = {name: value for name, value in body.items() if name not in ("stream", "stream_options")}
        size = len(lane.api.entry(_LONGEST_ID, body)) + 1
        if size > lane.api.most_bytes:
            raise EffectError(REJECTED, f"the request has {size:,} bytes, which is more than a batch may hold")
        entry = Entry(self._run_id, effect.id, _digest_of(effect), model.name, "", "")
        entry = await self._pool.submit(lane, entry, body, size)
        self._submitted.add(effect.id)
        return entry

    async def _reply_to(
        self, entry: Entry, lane: Lane, node: Node, ledger: Ledger, plan: Plan | None
    ) -> ChatReply | None:
        """None if the call is to be sent again, through no failure of its own."""
        ledger.attempt_started(entry.model)
        started = monotonic()
        try:
            result = await self._pool.result_of(lane, entry, self._publish)
        except OutOfReach as error:
            self._get_leave_to_pay_again(error, node, entry.submission in self._earlier_submissions)
            result = SPLIT
        if result is SPLIT:
            ledger.attempt_failed(EffectError("the call goes into another batch"))
            return None
        reply = reply_in(result, node.model.dialect)
        usage = reply.get("usage", {})
        if plan:
            lane.marks.answered(plan, usage, monotonic() - started)
        return reply

    def _get_leave_to_pay_again(self, error: OutOfReach, node: Node, is_earlier: bool) -> None:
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
