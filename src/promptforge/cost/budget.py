"""`--max-cost`: one sum of money for a run, or for all the runs of a job.

Before it is sent, a call sets aside the most that it can cost, and waits while the calls under way leave no room for
that. With none under way it goes if what it will probably cost fits, and otherwise the budget is spent. So only a call
that goes alone can take the bill past the bound.
"""

import asyncio
import heapq
from itertools import count
from typing import Protocol

from promptforge.base.words import dollars
from promptforge.contract.errors import PromptError
from promptforge.contract.reasons import OVER_BUDGET
from promptforge.contract.spec import spelled

LIVE_WIDTH, DEFERRED_WIDTH = 1024, 100_000  # how many calls may want money at once


class Spender(Protocol):
    """See `forecast.py`."""

    def likely_cost(self) -> float: ...

    def plan(self, fair_share: float, must_fit: bool) -> float: ...

    def plan_alone(self, left: float) -> float: ...


class HeldElsewhere(Exception):
    """There may be money for the call, but only once parked runs have been taken up again."""


class Budget:
    def __init__(self, bound: float, spent: float = 0.0, width: int = LIVE_WIDTH, is_allowance: bool = False) -> None:
        """An allowance is a part of another budget, so not even a call that goes alone may pass it."""
        self.bound, self.spent, self._width, self._is_allowance = bound, spent, width, is_allowance
        self._set_aside, self._under_way = 0.0, 0
        self._held: dict[str, float] = {}  # for the deferred calls of runs that are not running, by run
        self._held_in_all = 0.0
        self._waiting: list[tuple[int, int, Spender, asyncio.Future[float]]] = []  # a heap
        self._numbers = count()
        self._is_spent = False

    def new_rank(self) -> int:
        """For a run. Earlier runs go first, so that the money finishes some rows rather than starting all."""
        return next(self._numbers)

    async def admit(self, call: Spender, rank: int) -> float:
        """Waits until the call may go, and gives what is set aside for `settle`. Raises `PromptError` if it may not."""
        turn: asyncio.Future[float] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (rank, next(self._numbers), call, turn))
        self._admit_waiting()
        try:
            return await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                self._admit_waiting()
            elif not turn.exception():
                self.settle(turn.result(), 0)
            raise

    def count_in(self, amount: float) -> float:
        """For a call that an earlier session sent, which costs the same whether or not there is room for it."""
        self._set_aside += amount
        self._under_way += 1
        return amount

    def settle(self, set_aside: float, cost: float) -> None:
        self._under_way -= 1
        self._set_aside -= set_aside
        self.spent += cost
        self._admit_waiting()

    def hold(self, run_id: str, amount: float) -> None:
        """Keeps money for a run's deferred calls until it goes on, and counts them in."""
        self._held[run_id] = self._held.get(run_id, 0) + amount
        self._held_in_all += amount

    def release(self, run_id: str) -> None:
        if run_id in self._held:
            self._held_in_all -= self._held.pop(run_id)

    def release_all(self) -> None:
        self._held, self._held_in_all = {}, 0.0

    def _admit_waiting(self) -> None:
        while self._waiting:
            *_, call, turn = self._waiting[0]
            if not turn.done():
                try:
                    if (amount := self._amount_for(call)) is None:
                        return
                    turn.set_result(self.count_in(amount))
                except (PromptError, HeldElsewhere) as refusal:
                    turn.set_exception(refusal)
            heapq.heappop(self._waiting)

    def _amount_for(self, call: Spender) -> float | None:
        """None if the call has to wait."""
        left = self.bound - self.spent
        if not self._is_spent:
            most = call.plan(left / self._width, self._is_allowance)
            if self._set_aside + self._held_in_all + most <= left:
                return most
            if self._under_way:
                return None
            if self._held:
                raise HeldElsewhere
            if call.likely_cost() <= left and not self._is_allowance:
                return call.plan_alone(left)
        self._is_spent = True
        message = f"{dollars(self.spent)} is spent, and the next call would pass the bound of {dollars(self.bound)}"
        raise PromptError("Limit", message, hint=f"pass a larger {spelled('max_cost')}", reason=OVER_BUDGET)
