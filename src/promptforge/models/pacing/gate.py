"""Holds requests in a queue until their endpoint's pacer lets them go, and tells those that wait long what for."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from promptforge.models.failures import THROTTLED
from promptforge.models.pacing.pacer import Pacer, Ticket

NOTICE_SECONDS = 3.0  # a wait that is longer is told of

_FULL = "the model backend takes no more calls at once"


def now() -> float:
    """The event loop's time, which a simulation can stand in for."""
    return asyncio.get_running_loop().time()


class _Waiter(NamedTuple):
    turn: asyncio.Future[Ticket]
    tokens: int
    at_once: int
    on_wait: Callable[[str], None]


class Gate:
    def __init__(self) -> None:
        self.pacer = Pacer()
        self.cause_of_pause = THROTTLED
        self._queue: deque[_Waiter] = deque()
        self._waiting_for_any: deque[asyncio.Future[None]] = deque()  # rounds that could go to another gate as well
        self._timer: asyncio.TimerHandle | None = None
        self._notice: asyncio.TimerHandle | None = None  # runs from when the queue last moved

    @property
    def has_queue(self) -> bool:
        return bool(self._queue)

    async def enter(self, tokens: int, at_once: int, goes_first: bool, on_wait: Callable[[str], None]) -> Ticket:
        """Waits for a request's turn. `on_wait` is given the cause if the queue stands still."""
        if not self._queue and not self.pacer.wait(tokens, now(), at_once):
            self.wake_if_clear()
            return self.pacer.send(tokens, now(), at_once)
        turn: asyncio.Future[Ticket] = asyncio.get_running_loop().create_future()
        (self._queue.appendleft if goes_first else self._queue.append)(_Waiter(turn, tokens, at_once, on_wait))
        if self._queue[0].turn is turn:
            self.dispatch()
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.pacer.ended(turn.result())
            self.dispatch()
            raise

    def wake_if_clear(self) -> None:
        """If nobody is queueing, wakes one round that is waiting for that."""
        while self._waiting_for_any and not self._queue:
            if not (cleared := self._waiting_for_any.popleft()).done():
                cleared.set_result(None)
                return

    def dispatch(self) -> None:
        """Sends what the pacer allows. Call it whenever the pacer has been told something."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        while self._queue:
            turn, tokens, at_once, _ = self._queue[0]
            if not turn.cancelled():
                if wait := self.pacer.wait(tokens, now(), at_once):
                    if wait < math.inf:
                        self._timer = turn.get_loop().call_later(wait, self.dispatch)
                    self._notice = self._notice or turn.get_loop().call_later(NOTICE_SECONDS, self._report_delay)
                    return
                turn.set_result(self.pacer.send(tokens, now(), at_once))
            self._queue.popleft()
            if self._notice:
                self._notice.cancel()
                self._notice = None
        self.wake_if_clear()

    def _report_delay(self) -> None:
        """It repeats, for the rounds that join the queue later."""
        self._notice = asyncio.get_running_loop().call_later(NOTICE_SECONDS, self._report_delay)
        if self.pacer.paused_until > now():
            cause = self.cause_of_pause
        elif self.pacer.is_full:
            cause = _FULL
        elif self._timer:
            cause = THROTTLED
        else:  # the model is at work, and only slow to begin
            return
        for waiter in list(self._queue):
            waiter.on_wait(cause)


async def until_one_is_clear(gates: Sequence[Gate]) -> None:
    """Waits until one of the gates has let its whole queue go."""
    cleared: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    for gate in gates:
        gate._waiting_for_any.append(cleared)
    try:
        await cleared
    except asyncio.CancelledError:
        for gate in gates:
            gate.wake_if_clear()  # in case it had just been called
        raise
