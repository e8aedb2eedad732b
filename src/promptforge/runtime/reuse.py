"""Answers the model requests that have been paid for already, by other runs or in a recording."""

from __future__ import annotations

import asyncio
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from promptforge.contract import events
from promptforge.contract.effects import TRAITS, Answer, Effect, EffectError, program_order
from promptforge.contract.endings import was_stopped_by_provider
from promptforge.contract.errors import PromptError
from promptforge.contract.fingerprint import Fingerprinter
from promptforge.contract.spec import ANY, Origin
from promptforge.journal import format1
from promptforge.journal.header import ModelRecord
from promptforge.journal.history import History
from promptforge.journal.journal import Journal
from promptforge.journal.replies import ReplyIndex, request_key, serves_other_runs
from promptforge.runtime.routes import Routes
from promptforge.runtime.session import NO_ANSWER, Session, Source

if TYPE_CHECKING:
    from promptforge.recordings.recording import Recording

T = TypeVar("T")
_Request = tuple[bytes, int]  # its key, and how often its run had made it before
_MOST_NAMED_RUNS = 100  # each is read whole
_OLDEST_EDITION = 2  # that a new run may have


class Pairing(Generic[T]):
    """Pairs requests with the identical ones of an earlier run, by occurrence.

    Whatever the timing, a chain gets the answers that the earlier chain with the same id got. An edit may renumber
    the chains, though. So once a chain has asked for something that the earlier one did not, that earlier chain's
    answers go to whichever chain asks for them next.
    """

    def __init__(self) -> None:
        self._left: dict[bytes, OrderedDict[str, deque[T]]] = {}  # by digest, then chain
        self._changed_chains: set[str] = set()

    def add(self, chain: str, digest: bytes, call: T) -> None:
        """The earlier calls are added in the order of the file."""
        self._left.setdefault(digest, OrderedDict()).setdefault(chain, deque()).append(call)

    def take(self, chain: str, digest: bytes) -> T | None:
        if not (chains := self._left.get(digest)):
            self._changed_chains.add(chain)
            return None
        source = next(iter(chains))
        if chain in chains and source not in self._changed_chains:
            source = chain
        if source != chain:
            self._changed_chains.add(chain)
        call = chains[source].popleft()
        if not chains[source]:
            del chains[source]
        return call


class SharedReplies:
    """The index, and what it does not have yet: the requests of the runs under way that reuse any reply."""

    def __init__(self, journal: Journal) -> None:
        self.index = ReplyIndex(journal)
        self.under_way: dict[_Request, asyncio.Future[Answer]] = {}
        self._seekers: Counter[bytes] = Counter()  # by the key of the request
        self._indexed: dict[bytes, list[_Request]] = {}  # those that stay under way only for their seekers
        self._users = 0
        self._is_caught_up = False
        self._catching_up = asyncio.Lock()

    def join(self) -> None:
        self._users += 1

    def leave(self) -> None:
        self._users -= 1
        if not self._users:
            self._is_caught_up = False
            self.index.forget_histories()

    @contextmanager
    def seeking(self, key: bytes) -> Iterator[None]:
        """A look into the index takes time, and may just miss a reply. So meanwhile that stays in `under_way`."""
        self._seekers[key] += 1
        try:
            yield
        finally:
            self._seekers[key] -= 1
            if not self._seekers[key]:
                del self._seekers[key]
                for request in self._indexed.pop(key, ()):
                    del self.under_way[request]

    def note_indexed(self, request: _Request) -> None:
        key, _ = request
        if key in self._seekers:
            self._indexed.setdefault(key, []).append(request)
        else:
            del self.under_way[request]

    async def catch_up(self) -> None:
        """Once for all the runs of a job."""
        async with self._catching_up:
            if not self._is_caught_up:
                await self.index.catch_up()
                self._is_caught_up = True


class NamedRun(NamedTuple):
    """A run that is reused by name. With its origin and edition, an unchanged file makes its requests again."""

    id: str
    origin: Origin
    edition: int
    sample: int
    numbers: list[int]  # its own, that of the run that it reused, and so on
    models: list[tuple[str, ModelRecord]]  # that those runs had, with their roles


class _CalledOffError(Exception):
    """The run whose reply was awaited has none to share."""


class EarlierReplies:
    """One run's use of the index: of the whole of it, or of what a named run put there."""

    _routes: Routes

    def __init__(self, session: Session, named: NamedRun | None) -> None:
        self.named, self._session, self._shared = named, session, session.resources.replies
        self._sample = named.sample if named else session.spec.sample
        self._fingerprinter = Fingerprinter()
        self._pairing: Pairing[dict[str, Any]] = Pairing()
        self._looking_up = asyncio.Lock()
        self._looked_up: set[bytes] = set()
        self._occurrences: Counter[bytes] = Counter()
        self._asked_before: dict[bytes, list[str]] = defaultdict(list)  # the chains, in a resumed run's past
        self._leading: dict[Effect, _Request] = {}  # the calls whose replies other runs may be waiting for
        self._led: list[_Request] = []

    def source_for(self, routes: Routes, past: History | None = None) -> Source:
        """`past` is the record of a resumed run, which has used up what it asked for before it stopped."""
        session, self._routes = self._session, routes
        self._shared.join()
        session.afterwards.callback(self._close)
        session.subscribers.append(self._share_answer)
        if self.named and session.spec.warns_of_findings:  # an eval's rows do not, and they reuse unasked
            self._warn_of_other_models(self.named)
        if past:
            asked = {(call.id, past.digest(call)): call for call in past.answered if TRAITS[call.kind].is_reusable}
            for call in asked.values():
                key = self._keys(past.head(call), past.last_message_hash(call))[0]
                self._asked_before[key].append(call.chain)
                self._occurrences[key] += 1
        return self._answer

    def _warn_of_other_models(self, named: NamedRun) -> None:
        unchanged = {role for role, model in named.models if self._routes.still_has(role, model)}
        for role in sorted({role for role, _ in named.models if role in self._routes.by_role} - unchanged):
            self._session.warn(f"role `{role}` has another model or other settings now, so its replies are not reused")

    def _keys(self, head: dict[str, Any], last_message_hash: bytes) -> list[bytes]:
        """Format 1 does not name a model's server, so only a run that is asked for by name is trusted without that."""
        hashes = [self._routes.binding[head["role"]].hash]
        if self.named:
            hashes.append(format1.model_hash(self._routes.by_role[head["role"]]))
        return [request_key(model_hash, head, last_message_hash, self._sample) for model_hash in hashes]

    async def _answer(self, effect: Effect) -> Answer:
        if not (TRAITS[effect.kind].is_reusable and serves_other_runs(self._routes.binding[effect.request["role"]])):
            return NO_ANSWER
        head, _, _, message_hashes = self._fingerprinter.fingerprint(effect.chain, effect.kind, effect.request)
        keys = self._keys(head, message_hashes[-1] if message_hashes else b"")
        key = keys[0]
        request = key, self._occurrences[key]
        self._occurrences[key] += 1
        with self._shared.seeking(key):
            async with self._looking_up:
                if key not in self._looked_up:
                    await self._look_up(keys)
            if reply := self._pairing.take(effect.chain, key):
                self._session.outcome.count_reply(reply, is_copy=True)
                return self._session.copy(effect, reply)
            return NO_ANSWER if self.named else await self._follow_or_lead(effect, request)

    async def _look_up(self, keys: list[bytes]) -> None:
        spec, index = self._session.spec, self._shared.index
        if not self.named:
            await self._shared.catch_up()
        runs = self.named.numbers if self.named else ()
        found = [reply for key in keys for reply in await index.find(key, runs, spec.reuses_since)]
        for earlier in sorted(found, key=lambda reply: program_order(reply.chain, reply.number)):
            stands = spec.reuses_bad_replies and not was_stopped_by_provider(earlier.reply.get("finish_reason"))
            if stands or not earlier.failed_its_run:
                self._pairing.add(earlier.chain, keys[0], earlier.reply)
        for chain in self._asked_before.pop(keys[0], ()):
            self._pairing.take(chain, keys[0])
        self._looked_up.add(keys[0])

    async def _follow_or_lead(self, effect: Effect, request: _Request) -> Answer:
        """Waits for the reply of a run that is making the same request. With none, this run makes it for all."""
        session, under_way = self._session, self._shared.under_way

        async def follow(_: Effect) -> Answer:
            session.publish(events.CallJoined(effect=effect, chain=effect.chain))
            answer = await asyncio.shield(under_way[request])
            if answer is NO_ANSWER:
                raise _CalledOffError
            if isinstance(answer, EffectError):
                raise EffectError(**answer.to_json())
            session.outcome.count_reply(answer, is_copy=True)
            return answer

        while request in under_way:
            try:
                return await session.call(effect, follow, is_copy=True)
            except _CalledOffError:
                continue
        under_way[request] = asyncio.get_running_loop().create_future()
        self._leading[effect] = request
        return NO_ANSWER

    def _share_answer(self, event: events.Event) -> None:
        if isinstance(event, events.CallAnswered | events.CallCancelled) and event.effect in self._leading:
            request, under_way = self._leading.pop(event.effect), self._shared.under_way
            answer = event.answer if isinstance(event, events.CallAnswered) else NO_ANSWER
            if not isinstance(answer, dict):
                under_way.pop(request).set_result(answer)
            elif answer.get("is_fallback"):
                under_way.pop(request).set_result(NO_ANSWER)
            else:  # it stays until this run's record has put it in the index
                under_way[request].set_result(answer)
                self._led.append(request)

    def _close(self) -> None:
        session, under_way = self._session, self._shared.under_way
        for request in self._leading.values():
            under_way.pop(request).set_result(NO_ANSWER)
        for request in self._led:
            if session.outcome.error:  # the reply may be to blame
                del under_way[request]
            else:
                self._shared.note_indexed(request)
        self._shared.leave()
        session.subscribers.remove(self._share_answer)
        if (outcome := session.outcome).run:
            outcome.notes.append(f"Replies reused: {outcome.reused:,}; model calls made: {outcome.usage.calls:,}")


async def earlier_replies(session: Session, name: str) -> EarlierReplies | None:
    """`name` is a run, `last` for the program's latest, or `any`. None if there is no last run."""
    journal, spec, word = session.resources.journal, session.spec, name.strip().lower()
    if word == ANY:
        return EarlierReplies(session, None)
    if word == "last":
        run = await journal.latest_of(spec.absolute_program_path(), spec.program.name)
    else:
        run = await journal.find(name)
    if run is None:
        session.warn("this file has no earlier run, so no reply is reused")
        return None
    history = await journal.history(run, with_files=False)
    setup = history.header.setup
    origin, edition = Origin(setup.seed, setup.started_ms, setup.execution), max(setup.edition, _OLDEST_EDITION)
    named = NamedRun(run.id, origin, edition, history.sample, [], [])
    while len(named.numbers) < _MOST_NAMED_RUNS:
        await session.resources.replies.index.add(run, history)
        named.numbers.append(run.number)
        named.models.extend([*history.header.binding.items(), *history.binding.items()])
        if not history.header.reused_run:
            break
        try:
            run = await journal.find(history.header.reused_run)
            history = await journal.history(run, with_files=False)
        except PromptError:  # it has been removed, or is damaged
            break
    return EarlierReplies(session, named)


class RecordedReplies:
    """Those of a recording, for the roles that still have its models. Another machine may have paid for them."""

    def __init__(self, session: Session, routes: Routes, recording: Recording) -> None:
        self._session = session
        self._fingerprinter = Fingerprinter()
        self._pairing: Pairing[dict[str, Any]] = Pairing()
        unchanged = {
            role
            for role, model in session.setup.roles.items()
            if role in recording.setup.roles
            and recording.setup.roles[role].model_id == model.model_id
            and serves_other_runs(routes.binding[role])
        }
        for exchange in sorted(recording.exchanges, key=lambda call: program_order(call.chain, call.number)):
            is_reply = TRAITS[exchange.kind].is_paid and isinstance(exchange.answer, dict)
            if is_reply and exchange.request["role"] in unchanged:
                digest = self._fingerprinter.digest(exchange.chain, exchange.kind, exchange.request)
                self._pairing.add(exchange.chain, digest, exchange.answer)

    async def answer(self, effect: Effect) -> Answer:
        if not (reply := self._pairing.take(effect.chain, self._fingerprinter.digest_of(effect))):
            return NO_ANSWER
        self._session.outcome.count_reply(reply, is_copy=True)
        return self._session.copy(effect, reply)
