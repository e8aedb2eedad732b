"""Threads for Lua, so that Lua which never stops cannot stall the event loop.

Nearly every piece of work takes microseconds. So the loop's thread simply blocks for a moment, which is much cheaper
than a trip through the loop, and only work that outlasts the moment is awaited. Waking a thread still costs as much as
such a piece, so while several runs are under way, the work of one pass of the loop goes over together.
"""

import asyncio
import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from promptforge.contract.effects import Core
from promptforge.contract.errors import interrupted

T = TypeVar("T")

_MOMENT_SECONDS = 0.005
_POLL_SECONDS = 0.004
_WATCH_SECONDS = 0.05
_HALT_SECONDS = 0.5
_MOST_IDLE = 4
_MOST_TOGETHER = 16  # about as many as end within the moment


class Work(Generic[T]):
    """One call of a function."""

    def __init__(self, function: Callable[[], T]) -> None:
        self.thread: _Thread | None = None  # set if it has outlasted the moment
        self._function, self._context = function, copy_context()
        self._value: T
        self._error: BaseException | None = None

    def run(self) -> None:
        try:
            self._value = self._context.run(self._function)
        except BaseException as error:
            self._error = error

    def result(self) -> T:
        """Once it has ended."""
        if self._error:
            try:
                raise self._error
            finally:
                self._error = None  # its traceback refers to this object
        return self._value


class _Thread:
    def __init__(self) -> None:
        self.done = threading.Lock()  # released when the work in hand has ended
        self.done.acquire()
        # Work to start with, and more that the loop may take back.
        self.inbox: SimpleQueue[tuple[Work[Any], deque[Work[Any]]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="promptforge-core", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while handed := self.inbox.get():
            _run_in_turn(*handed)
            del handed
            self.done.release()

    async def ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self.done.acquire(blocking=False):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(_POLL_SECONDS)
        return True

    def abandon(self) -> None:
        """Nothing can stop a Lua pattern match. It is left to end by itself, behind all other work."""
        self.inbox.put(None)
        if sys.platform == "linux" and self._thread.native_id:
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, self._thread.native_id, 19)


class Workers:
    """The threads of one event loop."""

    def __init__(self) -> None:
        self.run_count = 0  # of the runs that have a core
        self._idle: list[_Thread] = []
        self._waiting: deque[tuple[Work[Any], asyncio.Future[None]]] = deque()

    async def start(self, work: Work[Any]) -> None:
        """Returns once the work has ended, or goes on in its `thread`. That can be so after a cancellation too."""
        if self.run_count <= 1:
            self._hand_over([work])
        else:
            await self._turn_for(work)

    async def call(self, function: Callable[[], T]) -> T:
        """For short Lua outside a core, of which there is much at once. Cancelling the task abandons the thread."""
        work = Work(function)
        try:
            await self._turn_for(work)
            if work.thread:
                await work.thread.ends_within(math.inf)
                self.give_back(work.thread)
        except BaseException:
            if work.thread:
                work.thread.abandon()
            raise
        return work.result()

    def give_back(self, thread: _Thread) -> None:
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(thread)
        else:
            thread.inbox.put(None)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().inbox.put(None)

    def _turn_for(self, work: Work[Any]) -> asyncio.Future[None]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._start_waiting)
        turn: asyncio.Future[None] = loop.create_future()
        self._waiting.append((work, turn))
        return turn

    def _start_waiting(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_TOGETHER))]
        if wanted := [(work, turn) for work, turn in taken if not turn.cancelled()]:
            started = self._hand_over([work for work, _ in wanted])
            for _, turn in wanted[:started]:
                turn.set_result(None)
            self._waiting.extendleft(reversed(wanted[started:]))
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._start_waiting)

    def _hand_over(self, works: list[Work[Any]]) -> int:
        """Gives how many have started. Slow work keeps the thread, and what was behind it is taken back."""
        thread, others = self._idle.pop() if self._idle else _Thread(), deque(works[1:])
        thread.inbox.put((works[0], others))
        if thread.done.acquire(timeout=_MOMENT_SECONDS):
            self.give_back(thread)
            return len(works)
        started = len(works)
        with suppress(IndexError):  # the thread takes from the other end meanwhile
            while others.pop():
                started -= 1
        works[started - 1].thread = thread
        return started


def _run_in_turn(first: Work[Any], others: deque[Work[Any]]) -> None:
    first.run()
    while others:
        with suppress(IndexError):  # the loop has just taken the last one back
            others.popleft().run()


class Stepper:
    """Runs a core's steps on those threads, and stops one that goes on for too long."""

    def __init__(self, core: Core, workers: Workers, publish_events: Callable[[], None]) -> None:
        self.core = core
        self.abandoned = False  # a thread is still inside the core, so nobody may touch it again
        self.is_busy = False  # with a step that waits for a thread, or is slow
        self._workers = workers
        self._publish_events = publish_events

    async def run(self, step: Callable[[], T]) -> T:
        """Calls `step`, which drives the core."""
        work, self.is_busy = Work(step), True
        try:
            await self._workers.start(work)
            if work.thread:
                while not await work.thread.ends_within(_WATCH_SECONDS):
                    self._publish_events()
                    if error := self.core.overdue():
                        raise error
                self._workers.give_back(work.thread)
        except BaseException:
            await self._halt(work)
            raise
        finally:
            self.is_busy = False
        self._publish_events()
        return work.result()

    async def _halt(self, work: Work[Any]) -> None:
        if work.thread:
            self.core.halt(interrupted())
            self.abandoned = True
            work.thread.abandon()
            self.abandoned = not await work.thread.ends_within(_HALT_SECONDS)
