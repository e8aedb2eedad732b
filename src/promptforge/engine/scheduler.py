"""Runs tasks one at a time, each until it parks.

The order never varies: ready tasks first, then those that admission lets in, then one task parked on
the store, and only when none is left does the runtime get to hand over an answer.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import count
from typing import Any, Self

from promptforge.contract.effects import Answer, Effect, Step
from promptforge.engine.state import Chain, Parking, SectionEntry, Task

# A task may poll the store while it waits for another's model call, so the store cannot always go first.
_STORE_TURNS_BETWEEN_ANSWERS = 256

_RESUMING, _NEW = 0, 1
_MANY_WAITING = 256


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


class Admission:
    """Decides which queued tasks may run.

    A running task holds one slot at its owner and at every chain above it. Tasks that are back from a
    wait go first, then new ones in spawn order. One that does not fit is held back at the chain that is
    full, and is not looked at again until that chain has room, so no pass rescans the queue.

    Spawn order goes through nested fan-outs level by level, and each task that waits for its children keeps
    its Lua state. So while many wait, tasks start one at a time, and the children of those go first, the
    deepest before the others. Runaway recursion then meets its depth limit before it fills the memory.
    """

    def __init__(self, edition: int) -> None:
        self._may_go_deep = edition >= 3
        self._turns = count()
        self._queue: list[tuple[tuple[int, int, int], Task, Chain | None]] = []  # last: the chain that held it back
        self._waiting: set[Task] = set()  # those that have started, and given up their slots

    def enqueue(self, task: Task) -> None:
        task.blocked = "queued"
        if task.fiber:
            order = _RESUMING, 0, next(self._turns)
        else:
            order = _NEW, -task.owner.task.children_priority if task.owner else 0, next(self._turns)
        heappush(self._queue, (order, task, None))

    def admit(self, root: Chain) -> list[Task]:
        """Takes from the queue the tasks that now fit, and gives them their slots."""
        admitted: list[Task] = []
        goes_deep = self._may_go_deep and len(self._waiting) > _MANY_WAITING
        while self._queue and root.slots_in_use < root.limit and not (goes_deep and admitted):
            order, task, held_by = heappop(self._queue)
            if task.live:
                full = next((chain for chain in _chains_above(task) if chain.slots_in_use >= chain.limit), None)
                if full:
                    heappush(full.held_back, (order, task, full))
                else:
                    if goes_deep and not task.fiber:
                        task.children_priority = task.id.count(".")  # its depth, counted through child prompts too
                    self._take_slots(task)
                    admitted.append(task)
            if held_by:
                self.reconsider(held_by)
        return admitted

    def release(self, task: Task) -> None:
        """Takes back the slots of a task that has ended or is about to wait."""
        if not task.live:
            self._waiting.discard(task)
        elif task.holds_slot:
            self._waiting.add(task)
        if task.holds_slot:
            task.holds_slot = False
            for chain in _chains_above(task):
                chain.slots_in_use -= 1
                self.reconsider(chain)

    def reconsider(self, chain: Chain) -> None:
        """If `chain` has room, requeues the first task that it holds back. `admit` then does the same for the next."""
        if chain.held_back and chain.slots_in_use < chain.limit:
            heappush(self._queue, heappop(chain.held_back))

    def _take_slots(self, task: Task) -> None:
        task.holds_slot = True
        self._waiting.discard(task)
        for chain in _chains_above(task):
            chain.slots_in_use += 1


def _chains_above(task: Task) -> Iterator[Chain]:
    chain = task.owner
    while chain:
        yield chain
        chain = chain.parent


def timer_for(entry: SectionEntry, seconds: float | None) -> Effect | None:
    """A timer counts as a child of the chain, whether or not it turns out to be needed."""
    if seconds is None:
        return None
    file, line = entry.run.place(entry.line)
    return Effect(entry.chain.next_child_id(), 0, "timer", {"seconds": seconds}, entry.section.name, line, file=file)


class Wait:
    """One wait of a chain on some of its tasks, with or without a timeout."""

    def __init__(self, entry: SectionEntry, members: Sequence[Task], timer: Effect | None = None) -> None:
        self._scheduler = entry.run.scheduler
        self._waiter = entry.chain.task
        self._members = members
        self._positions = {task: position for position, task in enumerate(members)}
        self._ended = [position for position, task in enumerate(members) if not task.live]  # a heap
        self._timer = timer
        self._expired = False
        self._parked = False

    def __enter__(self) -> Self:
        member_ended = self._member_ended
        for task in self._members:
            task.on_end = member_ended
        if self._timer:
            self._scheduler.send(self._timer, self._expire)
        return self

    def __exit__(self, *_: object) -> None:
        for task in self._members:
            task.on_end = None
        if self._timer:
            self._scheduler.withdraw(self._timer)

    def next_ended(self) -> Parking[Task | None]:
        """The first ended member not yet given, or None when the time is up."""
        if not self._ended and not self._expired:
            if self._members:
                self._scheduler.admission.release(self._waiter)
            self._waiter.blocked, self._parked = "tasks", True
            yield
        return self._members[heappop(self._ended)] if self._ended else None

    def _member_ended(self, task: Task) -> None:
        heappush(self._ended, self._positions[task])
        self._wake()

    def _expire(self, _: Answer) -> None:
        self._expired = True
        self._wake()

    def _wake(self) -> None:
        if self._parked:
            self._parked = False
            self._scheduler.wake(self._waiter)
