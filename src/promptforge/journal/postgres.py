"""The records in PostgreSQL, which several machines share.

The event loop never waits for the server. Reads go to threads. One more thread sends all the writes that have gathered
as one transaction, in one trip, and renews this process's lease. An owner is alive until its lease ends by the
server's clock.
"""

from __future__ import annotations

import asyncio
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from promptforge.base.threads import in_thread
from promptforge.contract.errors import PromptError
from promptforge.journal.database import Change, Database, Query, Row, T, UnreachableError, change

if TYPE_CHECKING:
    from promptforge.journal.postgres_pool import Pool

LEASE_SECONDS = 30.0
PATIENCE_SECONDS = 60.0  # for a server that has answered before, and may be restarting
_RENEWALS_A_LEASE = 6
_PAUSE_SECONDS = 0.1
_CLOSING_SECONDS = 3.0
_READERS = 8
_GROUP_BYTES = 16 * 1024 * 1024

_RENEW = """INSERT INTO leases SELECT ?, clock_timestamp() + ? * interval '1 second'
    ON CONFLICT (owner) DO UPDATE SET ends = excluded.ends"""
_END_LEASE = "DELETE FROM leases WHERE owner = ? OR ends < now() - interval '1 day'"


@dataclass(slots=True, eq=False)
class _Write:
    changes: Sequence[Change]
    check: Change | None
    is_for_one_run: bool
    outcome: asyncio.Future[Row | None]
    deadline: float

    def size(self) -> int:
        values = (value for _, rows in self.changes for row in rows for value in row)
        return sum(len(value) for value in values if isinstance(value, bytes | memoryview))


_Outcomes = dict[_Write, Row | Exception | None]


class PostgresDatabase(Database):
    is_shared = True

    def __init__(self, address: str) -> None:
        self.safe_seconds = LEASE_SECONDS / 2
        self._address, self._name = address, os.urandom(8).hex()
        self._opened: Pool | None = None
        self._opening = threading.Lock()
        self._readers = asyncio.Semaphore(_READERS)
        self._writes: deque[_Write] = deque()
        self._tidying: deque[Change] = deque()
        self._wake = threading.Event()
        self._writer: threading.Thread | None = None
        self._writer_ended: Future[None] = Future()
        self._writer_ended.set_running_or_notify_cancel()
        self._renewal_due = math.inf  # until this is an owner
        self._is_closed = False

    @property
    def owner(self) -> str:
        if self._renewal_due == math.inf:
            self._renewal_due = -math.inf
        return self._name

    async def look_up(self, check: Change) -> Row | None:
        """It goes with the next writes, which spares each run a thread and a trip of its own."""
        return await self._write_in_turn((), check, is_for_one_run=True)

    async def use(self, work: Callable[[Query], T]) -> T:
        async with self._readers:
            return await in_thread(work, self.query)

    def query(self, sql: str, *values: object) -> list[Row]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return self._pool().read(sql, values)
            except UnreachableError:
                if not self._is_worth_waiting(deadline):
                    raise
            time.sleep(_PAUSE_SECONDS)

    async def write(self, *changes: Change, check: Change | None = None, for_run: str | None = None) -> Row | None:
        return await self._write_in_turn(changes, check, is_for_one_run=for_run is not None)

    async def _write_in_turn(
        self, changes: tuple[Change, ...], check: Change | None, is_for_one_run: bool
    ) -> Row | None:
        if self._is_closed:
            raise PromptError("Record", "the records have been closed")
        outcome = asyncio.get_running_loop().create_future()
        self._writes.append(_Write(changes, check, is_for_one_run, outcome, time.monotonic() + PATIENCE_SECONDS))
        if not self._writer:
            self._writer = threading.Thread(target=self._keep_writing, name="promptforge-records", daemon=True)
            self._writer.start()
        self._wake.set()
        row: Row | None = await outcome
        return row

    def write_eventually(self, change: Change) -> None:
        self._tidying.append(change)
        self._wake.set()

    async def sync(self) -> None:
        """Each commit has waited for the server's disk."""

    async def give_back_space(self) -> None:
        """The server's autovacuum does that."""

    def version(self) -> object:
        return self.query("SELECT CAST(txid_current_snapshot() AS TEXT)")

    def number_in_ending(self, path: str) -> str:
        return f"number_in(ending, '{path}')"

    def damaged(self, problem: object) -> PromptError:
        return self._pool().failure(f"are damaged: {problem}")

    def close(self) -> None:
        self._is_closed = True
        self._wake.set()
        if self._opened and not self._writer:
            self._opened.close()

    async def wait_closed(self) -> None:
        """If the server is away, the lease ends by itself."""
        if self._writer:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(self._writer_ended), _CLOSING_SECONDS)

    def _pool(self) -> Pool:
        """Only threads call this, since importing the driver takes a fifth of a second."""
        with self._opening:
            if not self._opened:
                try:
                    from promptforge.journal.postgres_pool import Pool
                except ImportError:
                    hint = "pip install 'promptforge-py[postgres]'"
                    raise PromptError("Record", "records in PostgreSQL need the extra `postgres`", hint=hint) from None
                self._opened = Pool(self._address)
            return self._opened

    def _is_worth_waiting(self, deadline: float) -> bool:
        has_answered = self._opened is not None and self._opened.has_answered
        return has_answered and not self._is_closed and time.monotonic() < deadline

    def _keep_writing(self) -> None:
        try:
            while self._writes or not self._is_closed:
                if not self._writes:
                    self._wake.wait(LEASE_SECONDS / _RENEWALS_A_LEASE / 4)
                self._wake.clear()
                tidying_count = len(self._tidying)  # their writes are in the queue by now
                self._write_those_waiting()
                self._keep_house(tidying_count)
            if self._opened and self._opened.has_answered:
                with suppress(PromptError):
                    self._opened.write([*self._tidying, change(_END_LEASE, self._name)], is_alone=False)
                self._opened.close()
        finally:
            self._writer_ended.set_result(None)

    def _write_those_waiting(self) -> None:
        """Each of them has its outcome when this returns."""
        waiting = deque(self._writes.popleft() for _ in range(len(self._writes)))
        while waiting:
            group, size = [], 0
            while waiting and size < _GROUP_BYTES:
                group.append(waiting.popleft())
                size += group[-1].size()
            self._write_group(group)

    def _keep_house(self, tidying_count: int) -> None:
        """Tidies up, and renews the lease while there is nothing to write."""
        tidying = list(self._tidying)[:tidying_count]
        if not tidying and time.monotonic() < self._renewal_due:
            return
        try:
            self._send(tidying, is_alone=False)
        except UnreachableError:
            return
        except PromptError:  # it would fail in the same way again
            pass
        for _ in tidying:
            self._tidying.popleft()

    def _write_group(self, group: list[_Write]) -> None:
        while group:
            try:
                _deliver(self._commit(group))
                return
            except UnreachableError as error:
                failed = {write for write in group if not self._is_worth_waiting(write.deadline)}
                # Each gets an error of its own, to which its run adds.
                _deliver({write: PromptError("Record", error.message, hint=error.hint) for write in failed})
                if group := [write for write in group if write not in failed]:
                    time.sleep(_PAUSE_SECONDS)
            except Exception as error:
                if len(group) == 1:
                    _deliver({group[0]: error})
                else:  # one run's fault, such as a name that is too long, must not fail the others
                    for write in group:
                        self._write_group([write])
                return

    def _commit(self, group: list[_Write]) -> _Outcomes:
        """Writes that have the same statements share them. They are of different runs, so their order is free."""
        alike: dict[object, list[_Write]] = {}
        for write in group:
            statements = tuple(sql for sql, _ in write.changes), write.check and write.check.sql
            alike.setdefault(statements if write.is_for_one_run else write, []).append(write)
        changes: list[Change] = []
        checks = []
        for writes in alike.values():
            changes += map(_merged, zip(*(write.changes for write in writes), strict=True))
            if writes[0].check:
                changes.append(_merged([write.check for write in writes if write.check]))
                checks.append(writes)
        answers = self._send(changes, is_alone=not all(write.is_for_one_run for write in group))
        outcomes: _Outcomes = dict.fromkeys(group)
        for writes, answer in zip(checks, answers, strict=True):
            by_first_value = {row[0]: row for row in answer}
            outcomes |= {write: by_first_value.get(write.check.rows[0][0]) for write in writes if write.check}
        return outcomes

    def _send(self, changes: list[Change], is_alone: bool) -> list[list[Row]]:
        """So a write that succeeds leaves most of a lease, counted from when it was sent."""
        now = time.monotonic()
        if now < self._renewal_due:
            return self._pool().write(changes, is_alone)
        answers = self._pool().write([change(_RENEW, self._name, LEASE_SECONDS), *changes], is_alone)
        self._renewal_due = now + LEASE_SECONDS / _RENEWALS_A_LEASE
        return answers


def _deliver(outcomes: _Outcomes) -> None:
    if outcomes:
        with suppress(RuntimeError):  # the loop has been closed
            next(iter(outcomes)).outcome.get_loop().call_soon_threadsafe(_settle, outcomes)


def _merged(changes: Sequence[Change]) -> Change:
    return Change(changes[0].sql, [row for _, rows in changes for row in rows])


def _settle(outcomes: _Outcomes) -> None:
    for write, outcome in outcomes.items():
        if write.outcome.done():  # it was cancelled
            continue
        if isinstance(outcome, Exception):
            write.outcome.set_exception(outcome)
        else:
            write.outcome.set_result(outcome)
