"""A run as an async iterator of its events."""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Generic, Self

from promptforge.api.result import Data, Result
from promptforge.base.threads import on_loop
from promptforge.contract import events
from promptforge.contract.errors import usage_error
from promptforge.contract.events import Event

_FAR_BEHIND = 1000  # unread events
_MOST_UNREAD = 10_000


class Feed:
    """Events on their way from the run's thread to the reader's loop.

    Memory stays bounded however slow the reader is. Once it is far behind, the run starts no more calls, and a
    reply's adjacent pieces are joined. Lua can pass through sections with no call, so in the end those go unreported.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._unread: deque[Event] = deque()
        self._unreported_chains: set[str] = set()
        self._is_over = False
        self._has_news, self._has_room = asyncio.Event(), asyncio.Event()

    def put(self, event: Event) -> None:
        """Safe from any thread."""
        with self._lock:
            if self._is_joined(event) or self._is_left_out(event):
                return
            self._unread.append(event)
            is_first = len(self._unread) == 1
        if is_first and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._has_news.set)

    def end(self) -> None:
        self._is_over = True
        self._has_news.set()

    async def take(self) -> Event | None:
        """None after the last."""
        while not self._unread:
            if self._is_over:
                return None
            self._has_news.clear()
            await self._has_news.wait()
        with self._lock:
            event = self._unread.popleft()
        if len(self._unread) < _FAR_BEHIND // 2:
            self._has_room.set()
        return event

    async def wait_for_reader(self) -> None:
        if len(self._unread) >= _FAR_BEHIND:
            await on_loop(self._loop, self._wait_for_room)

    async def _wait_for_room(self) -> None:
        while len(self._unread) >= _FAR_BEHIND:
            self._has_room.clear()
            await self._has_room.wait()

    def _is_joined(self, event: Event) -> bool:
        """Only to the last event: text that is taken back is counted from the end, so its order must stay."""
        if len(self._unread) < _FAR_BEHIND or not isinstance(event, events.TextArrived):
            return False
        last = self._unread[-1]
        if not isinstance(last, events.TextArrived) or last.effect is not event.effect:
            return False
        last.text += event.text
        return True

    def _is_left_out(self, event: Event) -> bool:
        if isinstance(event, events.SectionEnded) and event.chain in self._unreported_chains:
            self._unreported_chains.remove(event.chain)
            return True
        if len(self._unread) < _MOST_UNREAD:
            return False
        if isinstance(event, events.SectionStarted):
            self._unreported_chains.add(event.chain)
        return isinstance(event, events.SectionStarted | events.Progressed)


class Stream(Generic[Data]):
    """Entering it starts the run, and leaving it cancels a run that has not ended."""

    def __init__(self, run: Callable[[Feed], Awaitable[Result[Data]]]) -> None:
        self._run = run
        self._started: tuple[Feed, asyncio.Future[Result]] | None = None

    async def __aenter__(self) -> Self:
        if self._started:
            raise usage_error("a stream can be entered only once")
        feed = Feed()
        task = asyncio.ensure_future(self._run(feed))
        task.add_done_callback(lambda _: feed.end())
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # the reader may have left
        self._started = feed, task
        return self

    async def __aexit__(self, *_: object) -> None:
        task = self._parts()[1]
        if task.cancel("the reader of its stream"):
            await asyncio.wait([task])

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        """Raises the run's failure after its last event."""
        feed, task = self._parts()
        if event := await feed.take():
            return event
        task.result()
        raise StopAsyncIteration

    @property
    def result(self) -> Result[Data]:
        """Once the events have been read. Raises the run's failure."""
        task = self._parts()[1]
        if not task.done() or task.cancelled():
            raise usage_error("the run has no result yet", "read the stream to its end, inside its block")
        return task.result()

    def _parts(self) -> tuple[Feed, asyncio.Future[Result]]:
        if not self._started:
            raise usage_error("the stream has not started", "use `async with promptforge.astream(...) as stream`")
        return self._started
