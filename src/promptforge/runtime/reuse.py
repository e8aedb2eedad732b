"""Answers the model requests that earlier runs have already paid for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from promptforge.base.json import to_canonical_json
from promptforge.contract.effects import Effect, program_order
from promptforge.contract.errors import PromptError
from promptforge.contract.fingerprint import Fingerprinter
from promptforge.contract.spec import Origin, RunSpec
from promptforge.journal.history import History
from promptforge.journal.journal import Journal, RunSummary
from promptforge.journal.outline import RecordedCall
from promptforge.runtime.pairing import Pairing
from promptforge.runtime.routes import Routes

_LONGEST_CHAIN = 100  # runs; each is read whole


@dataclass(slots=True)
class _Reply:
    role: str
    digest: bytes
    call: RecordedCall


class Reuse:
    """The replies of one run, of the run that it reused, and so on."""

    def __init__(self, run_id: str, origin: Origin) -> None:
        self.run_id, self.origin = run_id, origin
        self._replies: list[_Reply] = []  # the newest run's come first
        self._seen: Counter[tuple[bytes, bytes]] = Counter()  # by request and reply
        self._pairing: Pairing[RecordedCall] = Pairing()
        self._fingerprinter = Fingerprinter()

    def add(self, run: RunSummary, history: History) -> None:
        """Adds the replies that no newer run has copied. One that made a run fail is never reused."""
        own: Counter[tuple[bytes, bytes]] = Counter()
        for call in _replies_in(history):
            key = history.digest(call), to_canonical_json(call.answer)
            own[key] += 1
            is_own = not call.answer.get("is_fallback")  # else it would pass for a reply of the role's model
            is_usable = is_own and not call.is_retried and call.id != run.ending.get("cause")
            if is_usable and own[key] > self._seen[key]:
                self._replies.append(_Reply(history.head(call)["role"], key[0], call))
        self._seen |= own

    def keep_for(self, routes: Routes) -> list[str]:
        """Keeps the replies of the models that serve their roles now. Returns the roles that are left with none."""
        verdicts: dict[tuple[str, str], bool] = {}
        for reply in self._replies:
            model = reply.call.model
            assert model
            if (reply.role, model.hash) not in verdicts:
                verdicts[reply.role, model.hash] = routes.still_has(reply.role, model)
            if verdicts[reply.role, model.hash]:
                self._pairing.add(reply.call.chain, reply.digest, reply.call)
        served = {role for (role, _), is_kept in verdicts.items() if is_kept}
        return sorted({role for role, _ in verdicts if role in routes.by_role} - served)

    def pass_over(self, history: History) -> None:
        """Uses up what a resumed run had asked for before it was stopped."""
        asked = {(call.id, history.digest(call)): call for call in history.answered if call.kind == "chat"}
        for (_, digest), call in asked.items():
            self._pairing.take(call.chain, digest)

    def take(self, effect: Effect) -> RecordedCall | None:
        return self._pairing.take(effect.chain, self._fingerprinter.digest_of(effect))


async def load_reuse(journal: Journal, name: str, spec: RunSpec) -> Reuse | None:
    """`name` is a run, or `last` for the program's latest. None if it has not run before."""
    is_last = name.strip().lower() == "last"
    run = await (journal.latest_of(spec.absolute_program_path(), spec.program.name) if is_last else journal.find(name))
    if run is None:
        return None
    history = await journal.history(run, with_files=False)
    setup = history.header.setup
    reuse = Reuse(run.id, Origin(setup.seed, setup.started_ms, setup.execution))
    reuse.add(run, history)
    for _ in range(_LONGEST_CHAIN - 1):
        if not history.header.reused_run:
            break
        try:
            run = await journal.find(history.header.reused_run)
            history = await journal.history(run, with_files=False)
        except PromptError:  # it has been removed, or is damaged
            break
        reuse.add(run, history)
    return reuse


def _replies_in(history: History) -> Iterator[RecordedCall]:
    replies = (call for call in history.answered if call.kind == "chat" and not call.failed and not call.is_moved)
    # A reply that was tried again comes after the one that took its place.
    return iter(sorted(replies, key=lambda call: (call.is_retried, program_order(call.chain, call.number))))
