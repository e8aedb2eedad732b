"""Runs tasks one at a time, each until it parks.

The order never varies: ready tasks first, then those that admission lets in, then one task parked on
the store, and only when none is left does the runtime get to hand over an answer.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

from promptforge.contract.effects import Answer, Effect, Step
from promptforge.engine.admission import Admission
from promptforge.engine.state import Parking, Task

# A task may poll the store while it waits for another's model call, so the store cannot always go first.
_STORE_TURNS_BETWEEN_ANSWERS = 256


class Scheduler:
    def __init__(self, root: Task, edition: int) -> None:
        self.admission = Admission(edition)
        self._root = root
        self._ready: deque[tuple[Task, Any]] = deque([(root, None)])
        self._parked_on_store: deque[Task] = deque()
        self._store_turns = 0
        self._store_pauses = 0
        self._pause: Effect | None = None
        self._pending: dict[Effect, Callable[[Answer], None]] = {}
        self._unsent: dict[Effect, None] = {}
        self._withdrawn: list[Effect] = []

    def advance(self) -> Step:
        """Runs tasks until none can go on, and returns what they now want from outside."""
        while self._root.live and (self._ready or self._admit() or self._release_from_store()):
            task, value = self._ready.popleft()
            if task.run:  # it has none once it has ended
                task.blocked = None
                task.run.step(task, value)
        step = Step(list(self._unsent), self._withdrawn, self._root.result)
        self._unsent, self._withdrawn = {}, []
        return step

    def deliver(self, effect: Effect, answer: Answer) -> None:
        if on_answer := self._pending.pop(effect, None):
            on_answer(answer)

    def send(self, effect: Effect, on_answer: Callable[[Answer], None]) -> None:
        self._pending[effect] = on_answer
        self._unsent[effect] = None

    def withdraw(self, effect: Effect) -> None:
        if self._pending.pop(effect, None):
            if effect in self._unsent:
                del self._unsent[effect]
            else:
                self._withdrawn.append(effect)

    def await_answer(self, task: Task, effect: Effect, blocked: str) -> Parking[Answer]:
        """Asks for `effect` and parks `task` until it is answered. `blocked` is what its status shows meanwhile."""
        self.send(effect, lambda answer: self._answered(task, answer))
        task.blocked = blocked
        try:
            return (yield)
        finally:
            self.withdraw(effect)

    def park_on_store(self, task: Task) -> Parking[None]:
        """Lets the other tasks have a turn after a store operation."""
        self._parked_on_store.append(task)
        task.blocked = "store"
        yield

    def wake(self, task: Task) -> None:
        if task.holds_slot or task is self._root:
            self._ready.append((task, None))
        else:
            self.admission.enqueue(task)

    def _answered(self, task: Task, answer: Answer) -> None:
        self._store_turns = 0
        self._ready.append((task, answer))

    def _admit(self) -> bool:
        assert self._root.chain
        self._ready.extend([(task, None) for task in self.admission.admit(self._root.chain)])
        return bool(self._ready)

    def _release_from_store(self) -> bool:
        """Makes one task that is parked on the store ready, and says whether it did."""
        if not self._parked_on_store or self._pause:
            return False
        if self._pending and self._store_turns >= _STORE_TURNS_BETWEEN_ANSWERS:
            # As an effect, the pause takes its place in the record among the answers that it lets in.
            self._pause = Effect("store", self._store_pauses, "timer", {"seconds": 0})
            self._store_pauses += 1
            self.send(self._pause, self._end_pause)
            return False
        self._store_turns += 1
        self._ready.append((self._parked_on_store.popleft(), None))
        return True

    def _end_pause(self, _: Answer) -> None:
        self._pause, self._store_turns = None, 0
