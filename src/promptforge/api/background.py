"""The event loop behind `run` and `arun`: one for the process, in a thread of its own.

So `run` works where a loop is already running, as in a notebook, and all threads and loops share its connections.
"""

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from promptforge.base.environment import environment_state
from promptforge.base.threads import LoopTask
from promptforge.config.reader import default_path, load_config, named_project
from promptforge.contract.errors import usage_error
from promptforge.runtime.runtime import Runtime

T = TypeVar("T")
CallBack = Callable[[Callable[[], Any]], Awaitable[Any]]  # has the thread that waits call a function

_THREAD_NAME = "promptforge-loop"
_CLOSING_SECONDS = 2
_MOST_KEPT = 4
_WAKE_SECONDS = 0.1 if sys.platform == "win32" else None  # there Ctrl-C does not interrupt a wait for a lock


class LoopThread:
    """An event loop that runs in a thread of its own until it is stopped."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name=_THREAD_NAME, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


class Background(LoopThread):
    """A running loop and the runtimes on it."""

    def __init__(self) -> None:
        super().__init__()
        self.runtimes = RuntimePool()
        self.callers = 0

    def close(self) -> None:
        with suppress(TimeoutError):
            LoopTask(self.loop, self.runtimes.close).ended.result(_CLOSING_SECONDS)
            self.stop()


class SharedBackground:
    """Owns the process's `Background`, which it starts on first use and closes at exit."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._background: Background | None = None
        self._inherited: Background | None = None
        atexit.register(self._close)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._before_fork, after_in_parent=self._lock.release, after_in_child=self._reset
            )

    def borrow(self) -> Background:
        with self._lock:
            self._background = self._background or Background()
            self._background.callers += 1
            return self._background

    def give_back(self, background: Background) -> None:
        with self._lock:
            background.callers -= 1

    def _close(self) -> None:
        if self._background:
            self._background.close()
            self._background = None

    def _before_fork(self) -> None:
        """A child must inherit neither sockets nor an open database. The parent's next run opens them again."""
        self._lock.acquire()
        if self._background and not self._background.callers:
            self._close()

    def _reset(self) -> None:
        self._inherited, self._background = self._background, None  # kept, since closing it would harm the parent's
        self._lock.release()


_shared = SharedBackground()


@contextmanager
def background() -> Iterator[Background]:
    borrowed = _shared.borrow()
    try:
        yield borrowed
    finally:
        _shared.give_back(borrowed)


def run_blocking(work: Callable[[CallBack], Awaitable[T]]) -> T:
    """Waits for `work`. Ctrl-C, or an exception in a function that it calls back, cancels it and is raised."""
    if threading.current_thread().name == _THREAD_NAME:
        raise usage_error("`run` cannot be called from an async tool or callback", "use `await promptforge.arun(...)`")
    inbox: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()

    async def call_back(function: Callable[[], Any]) -> Any:
        answer: Future[Any] = Future()
        inbox.put((function, answer))
        return await asyncio.wrap_future(answer)

    with background() as own:
        task = LoopTask(own.loop, partial(work, call_back))
        try:
            task.ended.add_done_callback(lambda _: inbox.put(None))
            while request := _next_in(inbox):
                function, answer = request
                if answer.set_running_or_notify_cancel():
                    answer.set_result(function())
        except BaseException as error:
            task.cancel("Ctrl-C" if isinstance(error, KeyboardInterrupt) else None)
            task.ended.result()  # so that its commands are ended and its record is complete
            raise
    return task.result()


def _next_in(inbox: SimpleQueue[T]) -> T:
    while True:
        with suppress(Empty):
            return inbox.get(timeout=_WAKE_SECONDS)


@dataclass(slots=True, eq=False)
class _Kept:
    runtime: Runtime
    basis: object
    users: int = 0


class RuntimePool:
    """For one event loop. A runtime is replaced when its configuration or the environment has changed."""

    def __init__(self) -> None:
        self._kept: dict[Path, _Kept] = {}  # the one used longest ago comes first
        self._retired: list[_Kept] = []  # each is closed when its last run ends

    @asynccontextmanager
    async def use(self, config: str | PathLike[str] | None) -> AsyncIterator[Runtime]:
        kept = self._current(config)
        kept.users += 1
        try:
            yield kept.runtime
        finally:
            kept.users -= 1
            while unused := next((retired for retired in self._retired if not retired.users), None):
                self._retired.remove(unused)
                await unused.runtime.close()

    async def close(self) -> None:
        everything, self._kept, self._retired = [*self._kept.values(), *self._retired], {}, []
        for kept in everything:
            await kept.runtime.close()

    def _current(self, config: str | PathLike[str] | None) -> _Kept:
        named = config or os.environ.get("PROMPTFORGE_CONFIG")
        path = Path(os.path.expanduser(named)).absolute() if named else default_path()
        basis, kept = _basis(path), self._kept.get(path)
        if config and named_project(path):  # the user's own file lies under it
            basis = basis, _basis(Path(os.environ.get("PROMPTFORGE_CONFIG") or default_path()).expanduser())
        if not kept or kept.basis != basis:
            kept = _Kept(Runtime(load_config(path if config else None)), basis)
        if (before := self._kept.pop(path, kept)) is not kept:
            self._retired.append(before)
        self._kept[path] = kept
        if len(self._kept) > _MOST_KEPT:
            self._retired.append(self._kept.pop(next(iter(self._kept))))
        return kept


def _basis(path: Path) -> object:
    """All that a runtime is built from. Keys, proxies and the records' place come from the environment."""
    try:
        return path.read_bytes(), environment_state()
    except OSError as error:
        return error.errno, environment_state()
