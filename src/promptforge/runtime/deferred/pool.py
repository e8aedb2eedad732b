"""Gathers the deferred calls of all a runtime's runs, and sends each endpoint's as a wave."""

import asyncio
import os
from collections.abc import Coroutine, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from promptforge.base.json import from_json
from promptforge.contract.events import Emit
from promptforge.journal.database import Database
from promptforge.journal.submissions import Entry, Submission, Submissions
from promptforge.models.deferred.api import BatchApi, Result, batch_api_of
from promptforge.models.deferred.marks import Marks
from promptforge.models.nodes import Node
from promptforge.models.providers import Body
from promptforge.models.transport import Transport
from promptforge.runtime.deferred.choice import CacheTrials
from promptforge.runtime.deferred.idle import IdleWatch
from promptforge.runtime.deferred.tracker import Tracker, account_of

SPLIT = Result("split")  # no failure of the call's: it only has to go again, in a smaller batch


class QueuedCall(NamedTuple):
    """A call that is ready for the next wave."""

    entry: Entry  # with no submission or custom id yet
    body: Body
    size: int  # of the entry, in bytes
    turn: asyncio.Future[Entry]  # done once the entry is in the journal


@dataclass(eq=False)
class BatchQueue:
    """The calls that wait for one endpoint's next wave, and what is known of its batches."""

    api: BatchApi
    marks: Marks
    trials: CacheTrials = field(default_factory=CacheTrials)
    waiting: list[QueuedCall] = field(default_factory=list)
    sender: asyncio.Task[None] | None = None
    # Set once the account's queue has proved too small for a batch. From then on they go one at a time.
    size_limit: int | None = None


class Pool:
    def __init__(self, database: Database) -> None:
        self.journal, self.idle = Submissions(database), IdleWatch()
        self.sent_here: set[str] = set()  # the submissions of this process
        self._followed: set[str] = set()  # those that have had a tracker
        self._queues: dict[Hashable, BatchQueue] = {}
        self._tracked: dict[str, tuple[Tracker, asyncio.Task[None]]] = {}  # by submission
        self._tasks: set[asyncio.Task[None]] = set()

    def queue_for(self, node: Node, http: Transport) -> BatchQueue:
        dialect = node.model.dialect
        key = node.endpoint, dialect.provider.wire, tuple(node.spec.headers.items()), tuple(node.spec.extra_body)
        if key not in self._queues:
            self._queues[key] = BatchQueue(batch_api_of(node.spec)(node, http), Marks(dialect))
        return self._queues[key]

    async def submit(self, queue: BatchQueue, entry: Entry, body: Body, size: int) -> Entry:
        """Waits for the next wave, and gives the entry as the journal has it."""
        turn: asyncio.Future[Entry] = asyncio.get_running_loop().create_future()
        queue.waiting.append(QueuedCall(entry, body, size, turn))
        self.idle.note_activity()
        if not queue.sender or queue.sender.done():
            queue.sender = self._start(self._send_waves(queue))
        return await turn

    async def batch_to_wait_for(self, queue: BatchQueue, entry: Entry, publish: Emit) -> asyncio.Task[None] | None:
        """A task that ends when the entry's result is in the journal. None if it is there, or could not be had."""
        if entry.submission not in self._followed:
            submission = await self.journal.get(entry.submission)
            if submission.rest is None and submission.id not in self._followed:  # another call may have come first
                self._track(Tracker(submission, queue.api, self.journal), [])
        if entry.submission not in self._tracked:
            return None
        tracker, task = self._tracked[entry.submission]
        tracker.listeners[""] = publish  # for no run in particular
        return task

    async def result_of(self, queue: BatchQueue, entry: Entry, publish: Emit) -> Result:
        """Waits for the entry's batch, which an earlier process may have sent. Raises `UnreadableBatch`."""
        submission = await self.journal.get(entry.submission)
        if submission.rest is None:
            if submission.id not in self._tracked:
                self._track(Tracker(submission, queue.api, self.journal), [])
            tracker, task = self._tracked[submission.id]
            tracker.listeners[entry.run] = publish
            await asyncio.shield(task)
            submission = tracker.submission
        result = Result(*from_json(await self.journal.result_of(entry) or submission.rest or b""))
        if result.kind == "crowded" and submission.size > 1:
            queue.size_limit = min(queue.size_limit or submission.size, submission.size // 2)
            return SPLIT
        return result

    def unsubscribe(self, run_id: str) -> None:
        for tracker, _ in self._tracked.values():
            tracker.listeners.pop(run_id, None)

    async def close(self) -> None:
        """The batches go on at their providers."""
        self.idle.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _send_waves(self, queue: BatchQueue) -> None:
        while queue.waiting:
            await self.idle.wait()  # at which the calls that have just come get their cache marks
            await self.idle.wait()
            wave, queue.waiting = queue.waiting, []
            for calls in _split(wave, queue):
                if (task := await self._submit(queue, calls)) and queue.size_limit:
                    await asyncio.wait([task])

    async def _submit(self, queue: BatchQueue, calls: list[QueuedCall]) -> asyncio.Task[None] | None:
        if not (calls := [call for call in calls if not call.turn.done()]):
            return None
        name = os.urandom(12).hex()
        self.sent_here.add(name)
        submission = Submission(name, len(calls), account_of(queue.api.node, name))
        entries = [call.entry._replace(submission=name, custom_id=f"{name}-{n}") for n, call in enumerate(calls)]
        try:
            lines = [queue.api.entry(entry.custom_id, call.body) for entry, call in zip(entries, calls, strict=True)]
            await self.journal.add(submission, entries)
        except Exception as error:
            for call in calls:
                if not call.turn.done():
                    call.turn.set_exception(error)
            return None
        for entry, call in zip(entries, calls, strict=True):
            if not call.turn.done():
                call.turn.set_result(entry)
        return self._track(Tracker(submission, queue.api, self.journal), lines)

    def _track(self, tracker: Tracker, unsent: list[bytes]) -> asyncio.Task[None]:
        async def send_and_follow() -> None:
            try:
                if unsent:
                    await tracker.send(unsent)
                    unsent.clear()
                await tracker.follow()
            finally:
                del self._tracked[tracker.submission.id]

        task = self._start(send_and_follow())
        self._followed.add(tracker.submission.id)
        self._tracked[tracker.submission.id] = tracker, task
        return task

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled():
                task.exception()  # it is for the calls that still wait, and there may be none

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(ended)
        return task


def _split(wave: list[QueuedCall], queue: BatchQueue) -> Iterator[list[QueuedCall]]:
    calls: list[QueuedCall] = []
    size = 0
    for call in wave:
        if calls and (
            len(calls) >= (queue.size_limit or queue.api.most_entries) or size + call.size > queue.api.most_bytes
        ):
            yield calls
            calls, size = [], 0
        calls.append(call)
        size += call.size
    yield calls
