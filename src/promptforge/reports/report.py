"""A recorded run as JSON data, for `runs show` in all its forms."""

import base64
from datetime import UTC, datetime
from typing import Any

from promptforge.base.json import encodable
from promptforge.base.paths import path_from_text
from promptforge.journal.journal import RunSummary
from promptforge.journal.outline import Attempt, RecordedCall, Visit
from promptforge.reports.recorded import RecordedRun, member_text, model_as_sent, was_cancelled, was_reused
from promptforge.runtime.outcome import usage_of

Json = dict[str, Any]


def summary_json(run: RunSummary) -> Json:
    started = datetime.fromtimestamp(run.started, UTC).isoformat(timespec="milliseconds")
    ending = {name: run.ending.get(name) for name in ("seconds", "usage", "error")}
    if run.status == "waiting":
        ending["waiting"] = run.ending.get("waiting")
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
    own = {name: getattr(attempt, name) for name in ("model", "started", "first_token", "ended")}
    return own | {"error": attempt.error.to_json()} if attempt.error else own


class _Steps:
    def __init__(self, recorded: RecordedRun) -> None:
        self._history, self._now = recorded.history, recorded.now()
        self._rounds: dict[str, tuple[int | None, int]] = {}  # each chain's latest: its last message, and their count

    def to_json(self, steps: list[Visit | RecordedCall]) -> list[Json]:
        return [self._visit(step) if isinstance(step, Visit) else self._call(step) for step in steps]

    def _visit(self, visit: Visit) -> Json:
        own = {name: getattr(visit, name) for name in ("name", "id", "chain", "started", "ended", "status", "var")}
        if visit.file:
            own["file"] = visit.file
        for name in ("member", "action", "output"):
            if (value := getattr(visit, name)) is not None:
                own[name] = value
        if visit.item is not None:
            own["item"] = member_text(visit)
        if visit.caught:
            own["caught"] = list(visit.caught)
        if visit.error is not None:
            own["error"] = _located(visit.error, visit.line, visit.error_file)
        if not visit.var_is_whole:
            own["var_changes_only"] = True
        return {"kind": "section", **own, "steps": self.to_json(visit.steps)}

    def _call(self, call: RecordedCall) -> Json:
        own = {name: getattr(call, name) for name in ("kind", "id", "chain", "section", "line", "started", "ended")}
        own["seconds"] = call.seconds(self._now)
        own |= self._request(call)
        if model := model_as_sent(call, own["request"]):
            own["model"] = model
        if call.stderr:
            own["stderr"] = call.stderr
        if call.file:
            own["file"] = call.file
        if call.attempts:
            own["attempts"] = [_attempt_json(attempt) for attempt in call.attempts]
        if call.failed:
            own["error"] = call.answer.to_json()
        elif call.is_answered:
            own["answer"] = call.answer
        marks = {
            "reused": was_reused(call),
            "retried": call.is_retried,
            "cancelled": was_cancelled(call),
            "repeated": call.is_repeat and not call.is_copy,
        }
        return own | {name: True for name, holds in marks.items() if holds}

    def _request(self, call: RecordedCall) -> Json:
        """A round that `continues` its chain's previous one has only the messages since."""
        head = self._history.head(call)
        if call.kind != "chat":
            return {"request": head}
        previous, count = self._rounds.get(call.chain, (None, 0))
        if previous == call.last_message:  # the same request again
            previous = None
        continues, messages = self._history.messages_since(call, previous)
        own: Json = {"request": head | {"messages": messages}}
        if continues:
            own["continues"] = count
        self._rounds[call.chain] = call.last_message, own.get("continues", 0) + len(messages)
        return own
