"""A recorded run as JSON data, for `runs show` in all its forms."""

import base64
from datetime import UTC, datetime
from typing import Any

from promptforge.base.json import encodable
from promptforge.base.paths import path_from_text
from promptforge.contract.effects import TRAITS
from promptforge.journal.journal import RunSummary
from promptforge.journal.outline import Attempt, RecordedCall, Visit
from promptforge.reports.recorded import RecordedRun, member_text, model_as_sent, was_reused
from promptforge.runtime.outcome import usage_of
from promptforge.runtime.waiting import waiting_of

Json = dict[str, Any]


def summary_json(run: RunSummary) -> Json:
    started = datetime.fromtimestamp(run.started, UTC).isoformat(timespec="milliseconds")
    ending = {name: run.ending.get(name) for name in ("seconds", "usage", "error")}
    if run.status == "waiting":
        ending["waiting"] = waiting_of(run)
    if run.key:
        ending["run_id"] = run.key
    return {"id": run.id, "name": run.name, "status": run.status, "started": started, **ending}


def report_json(recorded: RecordedRun) -> Json:
    run, history, trace = recorded.summary, recorded.history, recorded.trace
    setup, error = history.setup, run.ending.get("error") or {}
    report = summary_json(run) | {
        "seconds": run.ending.get("seconds", recorded.now()),
        "usage": usage_of(history.calls).to_json(),
        "writer": history.header.writer,
        "path": encodable(setup.path),
        "folder": encodable(path_from_text(history.spec.options.get("folder") or "")),
        "arguments": setup.args or setup.options or None,
        "query": setup.query,
        "models": {role: model.name for role, model in history.binding.items()},
        "resumes": [resumption._asdict() for resumption in history.resumptions],
        "steps": _Steps(recorded).to_json(trace.outline.steps),
        "logs": trace.logs,
        "result": trace.result,
        "store": {name: _file_json(data) for name, data in sorted(trace.store.items())},
        "incomplete": trace.gap,
        "warnings": [_located(warning.text, warning.line, warning.file) for warning in history.warnings],
        "failed_at": [step.id for step in recorded.failure_path()],
        "failed_line": recorded.source_line(error.get("file"), error.get("line")),
    }
    masked: Json = recorded.secrets.mask_data(report)
    return masked


def _located(message: str, line: int | None, file: str | None) -> Json:
    return {"message": message, "line": line} | ({"file": file} if file else {})


def _file_json(data: bytes | bytearray) -> str | dict[str, str]:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def _attempt_json(attempt: Attempt) -> Json:
    fields = {name: getattr(attempt, name) for name in ("model", "started", "first_token", "ended")}
    return fields | {"error": attempt.error.to_json()} if attempt.error else fields


class _Steps:
    def __init__(self, recorded: RecordedRun) -> None:
        self._recorded, self._history, self._now = recorded, recorded.history, recorded.now()
        self._rounds: dict[str, tuple[int | None, int]] = {}  # each chain's latest: its last message, and their count

    def to_json(self, steps: list[Visit | RecordedCall]) -> list[Json]:
        return [self._visit(step) if isinstance(step, Visit) else self._call(step) for step in steps]

    def _visit(self, visit: Visit) -> Json:
        fields = {name: getattr(visit, name) for name in ("name", "id", "chain", "started", "ended", "status", "var")}
        if visit.file:
            fields["file"] = visit.file
        for name in ("member", "action", "arguments", "output"):
            if (value := getattr(visit, name)) is not None:
                fields[name] = value
        if visit.item is not None:
            fields["item"] = member_text(visit)
        if self._recorded.status_of(visit) == "waiting":
            fields["waiting"] = True
        if visit.caught:
            fields["caught"] = list(visit.caught)
        if visit.error is not None:
            fields["error"] = _located(visit.error, visit.line, visit.error_file)
        if not visit.var_is_whole:
            fields["var_changes_only"] = True
        return {"kind": "section", **fields, "steps": self.to_json(visit.steps)}

    def _call(self, call: RecordedCall) -> Json:
        fields = {name: getattr(call, name) for name in ("kind", "id", "chain", "section", "line", "started", "ended")}
        fields["seconds"], fields["status"] = call.seconds(self._now), self._recorded.status_of(call)
        fields |= self._request(call)
        if model := model_as_sent(call, fields["request"]):
            fields["model"] = model
        if call.stderr:
            fields["stderr"] = call.stderr
        if call.rejection:
            fields["rejection"] = call.rejection
        if call.file:
            fields["file"] = call.file
        if call.attempts:
            fields["attempts"] = [_attempt_json(attempt) for attempt in call.attempts]
        if call.failed:
            fields["error"] = call.answer.to_json()
        elif call.is_answered:
            fields["answer"] = call.answer
        marks = {
            "reused": was_reused(call),
            "retried": call.is_retried,
            "cancelled": call.ended is not None and not call.is_answered,
            "repeated": call.is_repeat and not call.is_copy,
        }
        return fields | {name: True for name, holds in marks.items() if holds}

    def _request(self, call: RecordedCall) -> Json:
        """A round that `continues` its chain's previous one has only the messages since."""
        head = self._history.head(call)
        if not TRAITS[call.kind].has_messages:
            return {"request": head}
        previous, count = self._rounds.get(call.chain, (None, 0))
        if previous == call.last_message:  # the same request again
            previous = None
        continues, messages = self._history.messages_since(call, previous)
        fields: Json = {"request": head | {"messages": messages}}
        if continues:
            fields["continues"] = count
        self._rounds[call.chain] = call.last_message, fields.get("continues", 0) + len(messages)
        return fields
