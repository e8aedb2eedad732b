"""`--max-cost`: one sum of money for a run, or for all the runs of a batch.

A call sets aside what it may cost, on the high side, and waits while the calls in flight leave no room for that. With
none in flight it goes if what it will probably cost fits, and otherwise the budget is spent. So calls narrow to one at
a time as the bound nears, and a high estimate costs only time.

The calls of Temporal's workers are out of sight, so there a whole run takes the place of a call.
"""

import asyncio
import heapq
from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count

from promptforge.base.words import dollars
from promptforge.config.settings import Prices
from promptforge.contract.chat import Usage
from promptforge.contract.errors import PromptError
from promptforge.contract.reasons import OVER_BUDGET
from promptforge.contract.spec import spelled
from promptforge.cost.prices import cost_of

_UNSEEN_REPLY_TOKENS = 8192  # what is allowed for a place's first replies. It shrinks as they arrive
_UNSEEN_TOKENS_PER_BYTE = 1 / 3


@dataclass(slots=True)
class Call:
    place: Hashable  # calls from one line to one model are taken to be alike
    size: int  # of the request, in bytes
    most_output: int | None
    prices: Prices
    set_aside: float = 0.0
    has_ended: bool = False


@dataclass(slots=True)
class WholeRun:
    place: Hashable  # runs of one file on the same models are taken to be alike
    size: int  # of what it is given, in bytes
    set_aside: float = 0.0
    has_ended: bool = False


@dataclass(slots=True)
class _Replies:
    """Sums over those of one place."""

    count: int = 0
    size: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    longest: int = 0
    cache_saving: float = 0.0
    cost: float = 0.0  # this and the next are for whole runs
    dearest: float = 0.0
    # Short replies arrive first. If each made room for another call, those in flight would soon all be long ones. So a
    # call keeps what it set aside, and is no sample of what to expect, until those sent before it have ended too.
    open_calls: deque[Call | WholeRun] = field(default_factory=deque)
    closed: int = 0


class Budget:
    def __init__(self, bound: float, spent: float = 0.0) -> None:
        self.bound, self.spent = bound, spent
        self._set_aside, self._in_flight = 0.0, 0
        self._replies: dict[Hashable, _Replies] = defaultdict(_Replies)
        self._waiting: list[tuple[int, int, Call | WholeRun, asyncio.Future[bool]]] = []  # a heap
        self._numbers = count()
        self._is_spent = False

    def new_rank(self) -> int:
        """For a run. Earlier runs go first, so that the money finishes some rows rather than starting all."""
        return next(self._numbers)

    async def admit(self, call: Call | WholeRun, rank: int) -> None:
        """Waits until the call may go. It must then be settled. Raises `PromptError` if it never may."""
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (rank, next(self._numbers), call, turn))
        self._admit_waiting()
        try:
            is_admitted = await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and turn.result():
                self._end(call, 0)
            raise
        if not is_admitted:
            message = f"{dollars(self.spent)} is spent, and the next call would pass the bound of {dollars(self.bound)}"
            raise PromptError("Limit", message, hint=f"pass a larger {spelled('max_cost')}", reason=OVER_BUDGET)

    def count_in(self, call: Call) -> None:
        """For a call that an earlier session sent, which costs the same whether or not there is room for it."""
        self._set_aside_for(call, self._estimates(call)[1])

    def settle(self, call: Call, usage: Usage | None) -> None:
        """`usage` is None if there was no reply. One whose cost is unknown is charged what was set aside."""
        self._learn(call, usage or {})
        self._end(call, 0.0 if usage is None else usage.get("cost", call.set_aside))

    def settle_run(self, run: WholeRun, cost: float, typical_cost: float | None) -> None:
        """`typical_cost` is what it shows that such a run costs, if it shows that."""
        if typical_cost is not None:
            seen = self._replies[run.place]
            seen.count += 1
            seen.size += run.size
            seen.cost += typical_cost
            seen.dearest = max(seen.dearest, typical_cost)
        self._end(run, cost)

    def _end(self, call: Call | WholeRun, cost: float) -> None:
        self._in_flight -= 1
        self.spent += cost
        self._release(call, min(cost, call.set_aside))
        call.has_ended = True
        replies = self._replies[call.place]
        while replies.open_calls and replies.open_calls[0].has_ended:
            oldest = replies.open_calls.popleft()
            self._release(oldest, oldest.set_aside)
            replies.closed += 1
        self._admit_waiting()

    def _release(self, call: Call | WholeRun, amount: float) -> None:
        call.set_aside -= amount
        self._set_aside -= amount

    def _learn(self, call: Call, usage: Usage) -> None:
        if "input_tokens" in usage and "output_tokens" in usage:
            replies = self._replies[call.place]
            replies.count += 1
            replies.cache_saving += usage.get("cache_saving", 0)
            replies.size += call.size
            replies.input_tokens += usage["input_tokens"]
            replies.output_tokens += usage["output_tokens"]
            replies.longest = max(replies.longest, usage["output_tokens"])

    def _admit_waiting(self) -> None:
        while self._waiting:
            *_, call, turn = self._waiting[0]
            if not turn.done():
                likely, high = self._estimates(call)
                if self._in_flight and self._set_aside + high > self._room():
                    return
                self._is_spent = self._is_spent or self.spent + likely > self.bound
                if not self._is_spent:
                    self._set_aside_for(call, high)
                turn.set_result(not self._is_spent)
            heapq.heappop(self._waiting)

    def _set_aside_for(self, call: Call | WholeRun, amount: float) -> None:
        self._replies[call.place].open_calls.append(call)
        call.set_aside = amount
        self._set_aside += amount
        self._in_flight += 1

    def _room(self) -> float:
        """What calls in flight may set aside. If they all cost twice that, the bill is still within a tenth."""
        left = self.bound - self.spent
        return min(left, (left + self.bound / 10) / 2)

    def _estimates(self, call: Call | WholeRun) -> tuple[float, float]:
        """What the call will probably cost, and what it may."""
        seen = self._replies[call.place]
        if isinstance(call, WholeRun):
            return self._estimates_of_run(call, seen)
        input_tokens = call.size * (seen.input_tokens / seen.size if seen.size else _UNSEEN_TOKENS_PER_BYTE)
        usual = seen.output_tokens / seen.count if seen.count else 0
        longest = max(seen.longest, _UNSEEN_REPLY_TOKENS / (min(seen.count, seen.closed) + 1))
        longest = min(longest, call.most_output or longest)
        saving = seen.cache_saving * call.size / seen.size if seen.size else 0
        return max(0, cost_of(input_tokens, usual, call.prices) - saving), cost_of(input_tokens, longest, call.prices)

    def _estimates_of_run(self, run: WholeRun, seen: _Replies) -> tuple[float, float]:
        """The first goes alone. A run that is given more than the others is taken to cost that much more."""
        unseen = self.bound / 2 / (min(seen.count, seen.closed) + 1)
        if not seen.count:
            return 0, unseen
        times_usual_size = run.size * seen.count / seen.size
        return seen.cost / seen.count, max(unseen, seen.dearest * max(1, times_usual_size))
