"""A recorded run as it is shown, and what the terminal and the pages both conclude from it."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from promptforge.base.json import from_json
from promptforge.journal.history import History
from promptforge.journal.journal import RunSummary
from promptforge.journal.outline import RecordedCall, Visit
from promptforge.redaction.secrets import Secrets
from promptforge.reports.trace import Trace, complete_trace
from promptforge.runtime.packing import USED_FILE
from promptforge.runtime.runtime import Runtime
from promptforge.runtime.stopped import check_spec_is_known

RecordedStep = Visit | RecordedCall

_JSON_CHARACTER = re.compile(r"([^\\]|\\u....|\\[^u])|\\.*")  # an escape that was cut in two matches as nothing


@dataclass(slots=True)
class RecordedRun:
    summary: RunSummary
    history: History
    trace: Trace
    secrets: Secrets  # to be masked in all that is shown of it
    is_read: bool = True  # else the record has more rows than have been read so far
    _waiting: set[RecordedStep] = field(default_factory=set, init=False)
    _waiting_as_of: tuple[int, str] | None = field(default=None, init=False)  # the rows read, and the run's status

    def now(self) -> float:
        """How many seconds the run has lasted, which is how far a step that has not ended has got."""
        if self.summary.status != "running" or not self.is_read:
            return self.history.seconds
        stopped = sum(resumption.stopped_seconds for resumption in self.history.resumptions)
        return max(self.history.seconds, time.time() - self.summary.started - stopped)

    def status_of(self, step: RecordedStep) -> str:
        """How a step ended or stands, in the words that the terminal, JSON and the pages all use."""
        if step in self.waiting_steps():
            return "waiting"
        if isinstance(step, Visit):
            return step.status
        if step.is_answered:
            return "failed" if step.failed else "rejected" if step.rejection else "done"
        if step.ended is not None:
            return "unanswered" if step.is_open else "cancelled"
        stage = "queued" if step.never_left_the_queue else "in flight"
        is_live = step.lost_at is None and self.summary.status == "running"
        return stage if is_live else f"{stage} when killed"

    def waiting_steps(self) -> set[RecordedStep]:
        """The open questions, the tool calls that they hold up, and the sections around them."""
        as_of = self.history.row_count, self.summary.status
        if as_of != self._waiting_as_of:
            self._waiting_as_of = as_of
            self._waiting = {step for row in self._waiting_rows() for step in self._path_to(row)}
        return self._waiting

    def _waiting_rows(self) -> Iterator[int]:
        if self.summary.status not in ("running", "waiting"):
            return
        outline = self.trace.outline
        latest = {
            step.id: (row, step)
            for row, step in enumerate(outline.rows)
            if isinstance(step, RecordedCall) and step.kind in ("question", "tool")
        }
        if not latest:
            return
        awaited = self.summary.ending.get("awaited", "") if self.summary.status == "waiting" else ""
        last_start = self.history.calls[-1].started
        for row, call in latest.values():
            # A section that ended while the run went on, as at a timeout, no longer wants its answer.
            ended = outline.rows[outline.parents[row]].ended if outline.parents[row] >= 0 else None
            is_wanted = ended is None or (bool(awaited) and ended >= last_start)
            if (call.is_open and is_wanted) or call.id in (awaited, awaited.rpartition("#")[0]):
                yield row

    def failure_path(self) -> list[RecordedStep]:
        """The step at which the run failed, after the sections around it. Empty if no step is to blame."""
        error, cause = self.summary.ending.get("error"), self.summary.ending.get("cause")
        if not error or self.summary.status == "done":
            return []
        outline = self.trace.outline
        row = self._row_of_call(cause) if cause else None
        if row is None:
            return _failed_sections(outline.steps, error["line"])
        return self._path_to(row)

    def _path_to(self, row: int) -> list[RecordedStep]:
        path = []
        while row >= 0:
            path.append(self.trace.outline.rows[row])
            row = self.trace.outline.parents[row]
        return path[::-1]

    def _row_of_call(self, call_id: str) -> int | None:
        rows = self.trace.outline.rows
        for row in reversed(range(len(rows))):
            if isinstance(rows[row], RecordedCall) and rows[row].id == call_id:
                return row
        return None

    def source_line(self, file: str | None, number: int | None) -> str | None:
        """That line of the file, as it was when the run began."""
        lines = self.history.source(file and USED_FILE + file).removeprefix("\ufeff").split("\n") if number else []
        return lines[number - 1].rstrip("\r") if number and number <= len(lines) else None


async def read_run(runtime: Runtime, name: str | None) -> RecordedRun:
    """The whole of a run, with what only a core can find."""
    summary = await runtime.journal.find(name)
    history = await runtime.journal.history(summary)
    check_spec_is_known(summary.id, history)
    trace = await complete_trace(history, summary.status == "done", runtime.resources.workers)
    return RecordedRun(summary, history, trace, runtime.secrets(history))


def _failed_sections(steps: list[RecordedStep], line: int | None) -> list[RecordedStep]:
    """An error passes up through the sections with its line. One with another line was caught on the way."""
    path: list[RecordedStep] = []
    while True:
        failed = [step for step in steps if isinstance(step, Visit) and step.status == "failed"]
        fitting = [visit for visit in failed if visit.line == line] or ([] if path else failed)
        if not fitting:
            return path
        path.append(fitting[-1])
        steps = fitting[-1].steps


def model_as_sent(call: RecordedCall, head: dict[str, Any]) -> dict[str, Any]:
    """The model of a call's last attempt. The record has the id and the settings of a role's first model only."""
    if not call.model:
        return {}
    answered_by = call.answer["model"] if call.is_answered and not call.failed else None
    name = call.attempts[-1].model if call.attempts else answered_by or call.model.name
    if name != call.model.name or not call.model.model_id:
        return {"name": name}
    settings = {key: head.get(key, value) for key, value in call.model.settings.items()}
    return {"name": name, "id": call.model.model_id, "provider": call.model.provider, "settings": settings}


def member_text(visit: Visit) -> str | None:
    """An arm's member for a person: a text without JSON's quotes and escapes, even if the record has cut it short."""
    item = visit.item
    if item is None or not item.startswith('"'):
        return item
    if item.endswith('"'):
        return str(from_json(item))
    return str(from_json("".join(_JSON_CHARACTER.findall(item.removesuffix("…"))) + '…"'))


def verdict_text(run: RunSummary) -> str | None:
    """Why the command failed, though the run is `done`."""
    return {"fail": "--fail-if holds", "error": "--fail-if could not judge it"}.get(run.ending.get("verdict", ""))


def was_reused(call: RecordedCall) -> bool:
    return call.is_copy and not (call.kind == "tool" and call.failed)  # a refusal is not performed either
