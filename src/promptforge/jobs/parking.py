"""Lets a deferred batch send all its rows together, without keeping them in memory.

A row whose calls are all with the provider stops, as if it were interrupted, and its record has all that it needs to go
on. Its task waits in a temporary file, and starts again when the replies have come. A row also stops if the money that
it needs is set aside for such rows, and tries again after them.
"""

import asyncio
import pickle
import sys
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from typing import Generic, TypeVar

from promptforge.contract.events import Emit
from promptforge.cost.budget import Budget

T = TypeVar("T")
Batches = Collection[asyncio.Task[None]]  # each task ends when its batch has

_ROWS_BETWEEN_TRIMS = 500


class RowParked(Exception):
    """Ends the work on a row, which has no result yet."""

    def __init__(self, batches: Batches) -> None:
        self.batches = batches


class ParkedRows(Generic[T]):
    """It is the runs' `Parking`, and the runner's source of tasks."""

    def __init__(self, on_event: Emit, budget: Budget | None) -> None:
        self.on_event, self._budget = on_event, budget
        self._stopping: dict[str, Batches] = {}  # by run
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._queue: deque[tuple[int, Batches]] = deque()  # each with its place in the file
        self._wanting_money = 0  # of those in the queue
        self._running = self._ended = 0
        self._has_new_rows = True
        self._watched: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()  # a row or a batch has ended

    def is_wanted(self) -> bool:
        return self._has_new_rows or bool(self._queue or self._stopping)

    def park(self, run_id: str, batches: Batches) -> None:
        self._stopping[run_id] = batches

    def raise_if_parked(self, run_id: str | None) -> None:
        if run_id in self._stopping:
            raise RowParked(self._stopping.pop(run_id))

    def add(self, task: T, batches: Batches) -> None:
        self._queue.append((self._file.seek(0, 2), batches))
        self._wanting_money += not batches
        pickle.dump(task, self._file)
        for batch in set(batches) - self._watched:
            self._watched.add(batch)
            batch.add_done_callback(lambda _: self._changed.set())

    def row_ended(self) -> None:
        self._running -= 1
        self._ended += 1
        if self._ended % _ROWS_BETWEEN_TRIMS == 0:
            _return_free_memory()
        self._changed.set()

    async def tasks(self, new_tasks: Iterator[T], has_stopped: Callable[[], bool]) -> AsyncIterator[T]:
        """The new ones first, unless they too would only find that there is no money."""
        retries = 0
        while (self._has_new_rows or self._queue or self._running) and not has_stopped():
            task, wanting_replies = None, len(self._queue) - self._wanting_money
            if self._has_new_rows and not (self._wanting_money and wanting_replies):
                task = next(new_tasks, None)
                self._has_new_rows = task is not None
            elif (wanting_replies or retries) and all(batch.done() for batch in self._queue[0][1]):
                task, retries = self._take_first(), max(0, retries - 1)
            elif self._budget and not wanting_replies and not self._running:
                self._budget.release_all()  # what is still held is for rows that this command leaves out
                retries = len(self._queue)
            else:
                self._changed.clear()
                await self._changed.wait()
            if task is not None:
                self._running += 1
                yield task

    def close(self) -> None:
        self._file.close()

    def _take_first(self) -> T:
        place, batches = self._queue.popleft()
        self._wanting_money -= not batches
        self._file.seek(place)
        task: T = pickle.load(self._file)
        return task


def _return_free_memory() -> None:
    """glibc keeps a heap for each thread, so each worker thread would come to hold as much as a whole wave."""
    if sys.platform == "linux":
        import ctypes

        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
