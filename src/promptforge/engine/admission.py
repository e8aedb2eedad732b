"""Decides which queued tasks may run.

A running task holds one slot at its owner and at every chain above it. Tasks that are back from a
wait go first, then new ones in spawn order. One that does not fit is held back at the chain that is
full, and is not looked at again until that chain has room, so no pass rescans the queue.

Spawn order goes through nested fan-outs level by level, and each task that waits for its children keeps
its Lua state. So while many wait, tasks start one at a time, and the children of those go first, the
deepest before the others. Runaway recursion then meets its depth limit before it fills the memory.
"""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count

from promptforge.engine.state import Chain, Task

_RESUMING, _NEW = 0, 1
_MANY_WAITING = 256


class Admission:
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
