"""The `tasks` functions, and `fanout`, whose arms are tasks."""

import re
from dataclasses import replace
from typing import Any, Literal

from promptforge.base.json import from_json, to_json
from promptforge.contract.events import Progressed
from promptforge.engine.calls.control import check_depth, resolved
from promptforge.engine.calls.section import item_text, result_text
from promptforge.engine.faults import Fault
from promptforge.engine.scheduler import Wait, timer_for
from promptforge.engine.state import Parking, SectionEntry, Task
from promptforge.prompt.tree import resolve_worker

_TASK_ID = re.compile(r"0*[0-9]{1,10}(?:\.0*[0-9]{1,10})*+")
_RESULT_OBJECT_BYTES = 200  # what each arm's result costs the Lua heap, which is not the author's to pay
_SHOWN_ITEM_LENGTH = 200


def canonical_id(text: str) -> str | None:
    numbers = [int(part.lstrip("0") or 0) for part in text.split(".")] if _TASK_ID.fullmatch(text) else []
    return ".".join(map(str, numbers)) if numbers and max(numbers) < 2**32 else None


def is_timeout(seconds: Any) -> bool:
    return type(seconds) in (int, float) and 0 <= seconds < 2**64


def _checked_id(text: str) -> str:
    if (task_id := canonical_id(text)) is None:
        raise Fault(f"`{text}` is not a task id: required a dot-separated path such as `0.1`")
    return task_id


def _owned(entry: SectionEntry, text: str, or_self: bool = False) -> Task:
    task_id = _checked_id(text)
    if task := entry.chain.tasks.get(task_id):
        return task
    enclosing = entry.chain.task
    if or_self and enclosing.id == task_id and enclosing.owner and enclosing.run is entry.run:
        return enclosing
    raise Fault(f"task `{task_id}` is not a task this chain owns", "task_not_owned", {"task": task_id})


def start_task(entry: SectionEntry, reference: str, input: str | None, origin: Literal["author", "model"]) -> Task:
    check_depth(entry.chain, "call")
    return entry.run.spawn(entry.chain, resolved(reference, entry.section, rule=resolve_worker), input, origin)


def spawn(entry: SectionEntry, reference: str, input: str | None, item: str | None, index: int | None) -> str:
    task = start_task(entry, reference, input, "author")
    task.item, task.index = item, index
    return task.id


def _deliver(entry: SectionEntry, task: Task) -> None:
    task.delivered = task.state == "done"
    entry.run.join(task)


def join(entry: SectionEntry, ids: str, timeout: float | None, for_all: bool) -> Parking[bytes]:
    """The set of the ids, as they were spelled, whose tasks this wait delivers."""
    if timeout is not None and not is_timeout(timeout):
        raise Fault(f"timeout must be a non-negative finite number of seconds, got {result_text(timeout)}")
    timer = timer_for(entry, timeout)
    spellings = {text: _checked_id(text) for text in from_json(ids)}
    members = [_undelivered(entry, task_id) for task_id in dict.fromkeys(spellings.values())]
    delivered: set[str] = set()
    with Wait(entry, members, timer) as wait:
        while len(delivered) < (len(members) if for_all else 1) and (task := (yield from wait.next_ended())):
            _deliver(entry, task)
            delivered.add(task.id)
    return to_json({text: True for text, task_id in spellings.items() if task_id in delivered})


def _undelivered(entry: SectionEntry, task_id: str) -> Task:
    task = _owned(entry, task_id)
    if task.delivered:
        message = f"task `{task_id}` was already delivered: a task's result is taken by one wait"
        raise Fault(message, "task_consumed", {"task": task_id})
    return task


def task_outcome(entry: SectionEntry, text: str) -> tuple[bool, str] | tuple[bool, bytes, bytes]:
    task = _owned(entry, text)
    if task.result is not None:
        return True, task.result
    fault = task.fault or Fault(f"task `{task.id}` was cancelled", "cancelled", {"task": task.id})
    return False, *replace(fault, worded=True).to_lua()


def task_is_ready(entry: SectionEntry, text: str) -> bool:
    return not _owned(entry, text).live


def status_of(task: Task) -> dict[str, Any]:
    chain = task.chain
    status = {
        "target": task.target.name,
        "origin": task.origin,
        "state": task.state,
        "ok": None if task.live else task.result is not None,
        "section": chain and chain.section and chain.section.name,
        "blocked": "call" if chain and chain.calling and task.blocked != "queued" else task.blocked,
        "turns": task.turns,
        "tasks": list(chain.live_tasks) if chain else [],
        "depth": task.depth,
        "note": task.note,
    }
    return {name: value for name, value in status.items() if value is not None}


def task_status(entry: SectionEntry, text: str) -> bytes:
    return to_json(status_of(_owned(entry, text, or_self=True)))


def pending_tasks(entry: SectionEntry, origin: str | None) -> bytes:
    if origin not in (None, "author", "model"):
        raise Fault(f"pending filter origin must be `author` or `model`, got `{origin}`")
    return to_json([{"task": task.id} for task in entry.chain.live_tasks.values() if origin in (None, task.origin)])


def note_task(entry: SectionEntry, text: str) -> None:
    entry.chain.task.note = text


def cancel_task(entry: SectionEntry, text: str) -> None:
    task = _owned(entry, text)
    if task.live:
        entry.run.stop(task, "cancelled")
        entry.run.notify(task, "was canceled: the author cancelled it")


def task_concurrency(entry: SectionEntry, limit: float | None) -> int:
    chain = entry.chain
    if limit is not None:
        if limit >= 2**64:
            raise Fault(f"concurrency limit must be a positive whole number in 64-bit range, got {result_text(limit)}")
        chain.limit = min(int(limit), chain.parent.limit if chain.parent else entry.run.limits.concurrency)
        entry.run.scheduler.admission.reconsider(chain)
    return chain.limit


def edition(entry: SectionEntry) -> int:
    return entry.run.setup.edition


def begin_fanout(entry: SectionEntry, size: int) -> None:
    if size > entry.run.limits.fanout_items:
        error = entry.run.limits.exceeded("fanout_items", f"a fan-out of {size} members")
        _, error.line = entry.run.shared.running_at
        entry.run.locate_error(error)
        raise error
    entry.members = []


def add_member(entry: SectionEntry, item: str) -> None:
    entry.members.append(item)


def fanout(entry: SectionEntry, reference: str, problem: str | None) -> Parking[int]:
    """The child number of the first arm. `problem` is why the member after the last has no JSON form."""
    first_arm = entry.chain.children
    arms = _spawn_arms(entry, reference) if entry.members else []
    try:
        if problem:
            detail = f"in member {len(arms) + 1}, item{problem}"
            raise Fault("item must be a JSON-representable value", detail=detail)
        yield from _gather(entry, arms)
    except Fault:
        for arm in arms:
            entry.run.stop(arm, "cancelled")
            arm.delivered = arm.state == "done"
        raise
    for arm in arms:
        if arm.fault:
            entry.run.shared.unnoticed_arms[arm.id] = arm.target, entry.run.file
    entry.vm.grow_heap(_RESULT_OBJECT_BYTES * len(arms))
    return first_arm


def _spawn_arms(entry: SectionEntry, reference: str) -> list[Task]:
    members, entry.members = entry.members, []
    check_depth(entry.chain, "fanout")
    worker = resolved(reference, entry.section, rule=resolve_worker)
    arms = [entry.run.spawn(entry.chain, worker, None, "author") for _ in members]
    for index, (arm, item) in enumerate(zip(arms, members, strict=True), 1):
        arm.item, arm.index = item, index
    return arms


def _gather(entry: SectionEntry, arms: list[Task]) -> Parking[None]:
    worker = arms[0].target.name
    with Wait(entry, arms) as wait:
        for done in range(len(arms)):
            entry.run.emit(Progressed(text=worker, chain=entry.chain.id, done=done, total=len(arms)))
            arm = yield from wait.next_ended()
            assert arm
            _deliver(entry, arm)
            if arm.fault and arm.fault.kind != "tool_loop_exhausted":
                member = f"fanout member {arm.index}: {(arm.item or '')[:_SHOWN_ITEM_LENGTH]}"
                raise replace(arm.fault, detail=f"{arm.fault.detail}; {member}" if arm.fault.detail else member)
    entry.run.emit(Progressed(text=worker, chain=entry.chain.id, done=len(arms), total=len(arms)))


def arm_result(entry: SectionEntry, child_number: int, reads_outcome: bool) -> tuple[str, bool]:
    arm = entry.chain.tasks[f"{entry.chain.id}.{child_number}"]
    if reads_outcome:
        entry.run.shared.unnoticed_arms.pop(arm.id, None)
    if arm.result is not None:
        return arm.result, True
    return f"## {item_text(arm.item or '')}\n\nUNKNOWN\n\n(section incomplete: tool loop exhausted)", False


CALLS = (
    *(spawn, join, task_outcome, task_is_ready, task_status, pending_tasks, note_task, cancel_task, task_concurrency),
    *(edition, begin_fanout, add_member, fanout, arm_result),
)
