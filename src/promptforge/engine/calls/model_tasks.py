"""The four built-in tools with which a model starts and follows tasks. None of them ever raises."""

from typing import Any

from promptforge.base.json import from_json, to_json
from promptforge.base.text import trim
from promptforge.contract.chat import ToolOffer
from promptforge.engine.calls.section import result_text
from promptforge.engine.calls.tasks import canonical_id, is_timeout, start_task, status_of
from promptforge.engine.faults import Fault
from promptforge.engine.scheduler import Wait, timer_for
from promptforge.engine.state import Parking, SectionEntry, Task

BUILT_INS = ("task", "task_cancel", "task_status", "await_tasks")


def built_in_offers(targets: list[str] | None) -> list[ToolOffer]:
    valid = (
        f"Valid targets: {', '.join(targets)}." if targets else "Name any section by its heading, as in `## Research`."
    )
    task_id = {"id": {"type": "string", "description": "The id that `task` gave."}}
    return [
        _offer(
            "task",
            "Run a section in the background. Answers at once with the task's id; `task_status` checks on it, "
            f"and its result comes later as a notice. {valid}",
            {
                "target": {"type": "string", "description": "The section's heading, with its # marks."},
                "input": {"type": "string", "description": "Replaces the task's arguments."},
            },
            "target",
        ),
        _offer("task_cancel", "Stop one of your tasks. Harmless if it has already ended.", task_id, "id"),
        _offer("task_status", "Report a task's state, what it waits on, and its latest note.", task_id, "id"),
        _offer(
            "await_tasks",
            "Block until one of your tasks ends, and return the results so far. A timeout ends the wait but stops "
            "no task. With nothing running and no timeout, returns at once.",
            {"timeout": {"type": "number", "description": "The most seconds to wait."}},
        ),
    ]


def _offer(name: str, description: str, properties: dict[str, Any], *required: str) -> ToolOffer:
    schema = {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})
    return {"name": name, "description": description, "parameters": schema}


def allow_tasks(entry: SectionEntry, headings: str | None = None) -> None:
    targets = None if headings is None else [trim(heading) for heading in from_json(headings)]
    if targets is not None and not all(targets):
        raise Fault("tools.allow_tasks targets must be non-empty section headings")
    if targets == []:
        advice = "call it with no argument to allow any section"
        raise Fault(f"tools.allow_tasks targets must name at least one section; {advice}")
    entry.offers_tasks, entry.task_targets = True, targets


def _taken_notices(entry: SectionEntry) -> list[str]:
    """Removes and returns the notices of ended tasks, and joins those tasks."""
    notices, entry.chain.notices = entry.chain.notices, []
    for task, _ in notices:
        entry.run.join(task)
    return [text for _, text in notices]


def take_notices(entry: SectionEntry) -> bytes:
    return to_json(_taken_notices(entry))


def task_builtin(entry: SectionEntry, name: str, arguments: str) -> Parking[str]:
    """Runs one of the four tools, and returns the text for the model."""
    fields = from_json(arguments)
    try:
        if name == "task":
            return _start(entry, fields.get("target"), fields.get("input"))
        if name == "await_tasks":
            return (yield from _await(entry, fields.get("timeout")))
        task = _model_task(entry, fields.get("id"))
    except Fault as refusal:
        return f"{name}: {refusal.message}"
    if name == "task_status":
        return _status_line(task)
    entry.run.stop(task, "cancelled")
    return f"Task id={task.id} cancelled"


def _start(entry: SectionEntry, target: Any, input: Any) -> str:
    if not isinstance(target, str):
        raise Fault("`target` must be a string naming a section heading, such as `## Research`")
    if not isinstance(input, str | None):
        raise Fault("`input` must be a string when given")
    if not entry.offers_tasks:
        raise Fault("model tasks are not enabled in this section")
    if entry.task_targets and trim(target) not in entry.task_targets:
        raise Fault(f"target `{target}` is not allowed; allowed targets: {', '.join(entry.task_targets)}")
    return f"Task id={start_task(entry, target, input, 'model').id} started"


def _model_task(entry: SectionEntry, text: Any) -> Task:
    if not isinstance(text, str):
        raise Fault("`id` must be a task id string, exactly as `task` returned it")
    if (task_id := canonical_id(text)) is None:
        raise Fault(f"`{text}` is not a task id; use the id `task` returned")
    task = entry.chain.tasks.get(task_id)
    if not task or task.origin != "model":
        raise Fault(f"no model task with id {task_id}")
    return task


def _status_line(task: Task) -> str:
    status = status_of(task)
    pieces = [f"Task id={task.id} (## {task.target.name}): {task.state}"]
    if task.state == "done":
        pieces.append("ok" if status["ok"] else "failed")
    if "section" in status:
        pieces.append(f"in ## {status['section']}")
    if "blocked" in status:
        pieces.append(f"waiting on {status['blocked']}")
    pieces.append(f"turns {task.turns}")
    if status["tasks"]:
        pieces.append(f"tasks {', '.join(status['tasks'])}")
    if "note" in status:
        pieces.append(f"note: {status['note']}")
    return ", ".join(pieces)


def _await(entry: SectionEntry, timeout: Any) -> Parking[str]:
    if timeout is not None and not is_timeout(timeout):
        raise Fault("`timeout` must be a non-negative number of seconds when given")
    if entry.chain.notices:
        return "\n".join(_taken_notices(entry))
    running = [task for task in entry.chain.live_tasks.values() if task.origin == "model"]
    if not running and timeout is None:
        return "nothing to wait for"
    with Wait(entry, running, timer_for(entry, timeout)) as wait:
        ended = yield from wait.next_ended()
    if not running:
        return f"slept {result_text(timeout)} seconds"
    timed_out = [] if ended else [f"timed out; tasks {', '.join(task.id for task in running)} still running"]
    return "\n".join(_taken_notices(entry) + timed_out)


CALLS = (allow_tasks, take_notices, task_builtin)
