"""Finds store accesses that nothing orders, from the run's structure and never from its timing.

Two accesses conflict if they touch the same path, one of them writes, and neither is sure to come first.
Tasks form a tree, and only two things order one task's work against another's:

- A spawn: what the owner did before it comes before all that the new task does.
- A join: all that the task did comes before what its owner does next.

So one clock is enough. When a task is joined, its accesses count as its owner's, made at the time of the
join. An access then comes first if it is the task's own, or if an ancestor made it before the spawn that
leads to the task. Only each task's latest access to a path is kept, so the sets of claims stay small.
"""

from collections import defaultdict
from itertools import count

from msgspec import Struct

from promptforge.contract.errors import PromptError
from promptforge.engine.state import SectionEntry, Task
from promptforge.engine.store_paths import Glob, folders_above


class _Access(Struct):
    claim: str  # "read" or "write"
    path: str
    task: Task
    section: str
    line: int | None
    time: int


_ClaimSet = dict[Task, tuple[int, _Access]]  # the latest access that counts as each task's, and from when


class Claims:
    def __init__(self) -> None:
        self._clock = count(1)
        self._unjoined = 0
        self._reads: dict[str, _ClaimSet] = defaultdict(dict)
        self._writes: dict[str, _ClaimSet] = defaultdict(dict)
        self._writes_below: dict[str, _ClaimSet] = defaultdict(dict)
        self._written_below: dict[str, set[str]] = defaultdict(set)
        self._globs: dict[str, dict[str, tuple[Glob, _ClaimSet]]] = defaultdict(dict)  # by base, then pattern

    def spawn(self, task: Task) -> None:
        task.spawned_at = next(self._clock)
        self._unjoined += 1

    def join(self, task: Task) -> None:
        task.joined_at = next(self._clock)
        self._unjoined -= 1

    def read(self, entry: SectionEntry, path: str) -> None:
        if access := self._access(entry, "read", path):
            _check(access, self._writes.get(path), self._writes_below.get(path))
            _add(access, self._reads[path])

    def write(self, entry: SectionEntry, path: str) -> None:
        if not (access := self._access(entry, "write", path)):
            return
        _check(access, self._writes.get(path), self._reads.get(path), self._writes_below.get(path))
        _add(access, self._writes[path])
        for folder in ("", *folders_above(path)):
            globs = self._globs.get(folder, {}).values()
            _check(access, self._writes.get(folder), self._reads.get(folder))
            _check(access, *(claims for glob, claims in globs if _covers(glob, path)))
            self._written_below[folder].add(path)
            if folder:
                _add(access, self._writes_below[folder])

    def glob(self, entry: SectionEntry, glob: Glob) -> None:
        if access := self._access(entry, "read", glob.pattern):
            _check(access, *(self._writes[path] for path in self._written_below[glob.base] if _covers(glob, path)))
            _add(access, self._globs[glob.base].setdefault(glob.pattern, (glob, {}))[1])

    def _access(self, entry: SectionEntry, claim: str, path: str) -> _Access | None:
        if not self._unjoined:  # the main walk is alone: all else came before this, or will come after
            return None
        return _Access(claim, path, entry.chain.task, entry.section.name, entry.line, next(self._clock))


def _covers(glob: Glob, written: str) -> bool:
    """Whether writing this path can change what the glob finds."""
    return glob.matches(written) or (glob.wants_folders and any(map(glob.matches, folders_above(written))))


def _add(access: _Access, claims: _ClaimSet) -> None:
    claims[access.task] = access.time, access


def _check(access: _Access, *claim_sets: _ClaimSet | None) -> None:
    """Raises if any of the claims is not sure to come before `access`."""
    for claims in claim_sets:
        if claims:
            _carry_up(claims)
            for holder, (time, earlier) in claims.items():
                if not _precedes(holder, time, access.task):
                    raise _conflict(access, earlier)


def _carry_up(claims: _ClaimSet) -> None:
    """Hands the claims of joined tasks to their owners."""
    for joined in [task for task in claims if task.joined_at]:
        holder, (time, access) = joined, claims.pop(joined)
        while holder.joined_at and holder.owner:
            time = holder.joined_at
            holder = holder.owner.task
        if holder not in claims or claims[holder][0] < time:
            claims[holder] = time, access


def _precedes(holder: Task, time: int, task: Task) -> bool:
    """Whether what `holder` did at `time` is sure to come before what `task` does now."""
    if holder is task:
        return True
    while task.owner:
        if task.owner.task is holder:
            return time < task.spawned_at
        task = task.owner.task
    return False


def _conflict(later: _Access, earlier: _Access) -> PromptError:
    return PromptError(
        "Determinism",
        f"store determinism violation: {later.claim} on {later.path} by task {later.task.id} "
        f"conflicts with a {earlier.claim} claim by task {earlier.task.id}",
        line=later.line,
        detail=f"section `{later.section}` uses {later.path}, and section `{earlier.section}` uses {earlier.path}",
        hint="give each fanout item or task a path of its own, or wait on the task before using what it wrote",
    )
