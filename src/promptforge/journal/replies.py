"""The index of the replies on record, which says whether a request has been paid for.

A reply is known by its model, its request, its run's sample, and its count among that run's identical requests. The
file and the role play no part. The index only points into the runs' logs, so it can always be made again from them. A
run adds its replies as it ends. Those of a run that was killed, resumed or written by an earlier release are added when
they are first wanted.
"""

from __future__ import annotations

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from promptforge.contract.effects import TRAITS
from promptforge.contract.errors import PromptError
from promptforge.contract.fingerprint import hash_head
from promptforge.journal.database import STATUS, Change, Query, change, marks
from promptforge.journal.header import ModelRecord
from promptforge.journal.rows import Claim, if_claimed
from promptforge.models.in_process import FUNCTION

if TYPE_CHECKING:
    from promptforge.journal.history import History
    from promptforge.journal.journal import Journal, RunSummary

_NEWEST = """SELECT runs.id, call, failed_its_run FROM replies JOIN runs ON runs.number = run
    WHERE key = ? AND {condition} ORDER BY run DESC LIMIT 1"""
# A run has entries already if it was reused while it ran.
_INSERT = f"""INSERT INTO replies SELECT number, column3, column4, column5 {if_claimed(3)}
    ON CONFLICT (run, call) DO UPDATE SET key = excluded.key, failed_its_run = excluded.failed_its_run"""
_DELETE = "DELETE FROM replies WHERE run IN (SELECT number FROM runs WHERE claim = ? AND id = ?)"
# Only a run that has stopped, and is still as it was read, is there whole.
_MARK = f"UPDATE runs SET is_indexed = CASE WHEN {STATUS} = ? THEN ? ELSE 0 END WHERE claim = ? AND id = ?"
_HISTORIES_KEPT = 128


def request_key(model_hash: str, head: dict[str, Any], last_message_hash: bytes, sample: int) -> bytes:
    """Equal for requests that one reply may answer."""
    without_role = {name: value for name, value in head.items() if name != "role"}
    return _hash(f"{model_hash} {sample} ".encode() + hash_head(without_role) + last_message_hash)


def _reply_key(request: bytes, occurrence: int) -> bytes:
    return _hash(request + b"%d" % occurrence) if occurrence else request


def _hash(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()


def serves_other_runs(model: ModelRecord) -> bool:
    """One Python function cannot be told from another."""
    return model.provider != FUNCTION


class RunReplies:
    """One run's entries for the index."""

    def __init__(self, sample: int) -> None:
        self._sample = sample
        self._occurrences: Counter[bytes] = Counter()
        self._entries: list[tuple[int, bytes, str]] = []  # the call's position, the key, and the effect's id

    def key_for(self, model: ModelRecord, head: dict[str, Any], last_message_hash: bytes) -> bytes | None:
        return request_key(model.hash, head, last_message_hash, self._sample) if serves_other_runs(model) else None

    def add(self, position: int, effect_id: str, request: bytes, reply: dict[str, Any], may_be_recorded: bool) -> None:
        """A fallback's reply would pass for one of the role's model, and so would an edited one from a recording.

        `may_be_recorded` is for a copy. Of those, only a recording's have no `seconds`.
        """
        is_from_a_recording = may_be_recorded and "seconds" not in reply
        if not reply.get("is_fallback") and not is_from_a_recording:
            self._entries.append((position, _reply_key(request, self._occurrences[request]), effect_id))
            self._occurrences[request] += 1

    def insertion(self, claim: Claim, cause: object) -> Change:
        """`cause` is the id of the effect that failed the run."""
        return Change(_INSERT, [(*claim, call, key, int(effect == cause)) for call, key, effect in self._entries])


class EarlierReply(NamedTuple):
    chain: str
    number: int
    reply: dict[str, Any]
    failed_its_run: bool


class ReplyIndex:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._histories: OrderedDict[str, asyncio.Future[History]] = OrderedDict()  # by run, the latest used last

    async def catch_up(self) -> None:
        """Adds the runs that have stopped and are not in the index."""
        journal = self._journal
        for run in await journal.runs("WHERE is_indexed = 0"):
            if run.status != "running":
                history = None
                with suppress(PromptError):  # a damaged record has nothing to give
                    history = await journal.history(run, with_files=False)
                await self.add(run, history)
                await asyncio.sleep(0)

    async def add(self, run: RunSummary, history: History | None) -> None:
        """Takes the place of whatever the index had of that run."""
        replies = _replies_in(history) if history else RunReplies(0)
        claim = Claim(run.claim, run.id)  # so nothing is written if the run has been resumed since
        await self._journal.database.write(
            change(_DELETE, *claim),
            replies.insertion(claim, run.ending.get("cause")),
            change(_MARK, run.status, int(run.status != "running"), *claim),
        )
        self._histories.pop(run.id, None)

    async def find(self, request: bytes, runs: Sequence[int] = (), since: float = 0) -> list[EarlierReply]:
        """The newest reply for each time that one run has made the request. With `runs`, only from those."""
        sql = _NEWEST.format(condition=f"run IN ({marks(len(runs))})" if runs else "started >= ?")
        bounds: Sequence[float] = runs or (since,)

        def look_up(query: Query) -> list[tuple[str, int, int]]:
            found = []
            for occurrence in count():
                if not (newest := query(sql, _reply_key(request, occurrence), *bounds)):
                    break
                found += newest
            return found

        replies = []
        for run_id, position, failed_its_run in await self._journal.database.use(look_up):
            with suppress(PromptError, IndexError):  # the run has been damaged, removed or resumed since
                call = (await self._history_of(run_id)).calls[position]
                reply = {"seconds": call.latency} | call.answer
                replies.append(EarlierReply(call.chain, call.number, reply, bool(failed_its_run)))
        return replies

    def forget_histories(self) -> None:
        self._histories.clear()

    async def _history_of(self, run_id: str) -> History:
        """Many rows may draw on one large run, which is read once."""

        async def read() -> History:
            return await self._journal.history(await self._journal.find(run_id), with_files=False)

        if run_id not in self._histories:
            self._histories[run_id] = asyncio.ensure_future(read())
            if len(self._histories) > _HISTORIES_KEPT:
                self._histories.popitem(last=False)
        self._histories.move_to_end(run_id)
        return await asyncio.shield(self._histories[run_id])


def _replies_in(history: History) -> RunReplies:
    replies = RunReplies(history.sample)
    for call in history.standing():
        if TRAITS[call.kind].is_reusable and call.model and not call.failed:
            request = replies.key_for(call.model, history.head(call), history.last_message_hash(call))
            if request:
                replies.add(call.position, call.id, request, call.answer, call.is_copy and history.format > 2)
    return replies
