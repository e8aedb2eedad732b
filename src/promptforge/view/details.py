"""All that a page says about one step, or about the run as a whole."""

from collections.abc import Iterator
from heapq import nlargest
from typing import Any

from promptforge.base.json import to_json
from promptforge.base.words import cost_text, counted, duration, spending
from promptforge.contract.effects import EMBEDDINGS_ROLE, TRAITS
from promptforge.contract.errors import place_text
from promptforge.journal.outline import RecordedCall, Visit
from promptforge.reports.recorded import RecordedRun, model_as_sent
from promptforge.runtime.waiting import waiting_of
from promptforge.view.blocks import Block, Blocks
from promptforge.view.labels import Labels

Json = dict[str, Any]

_NOTABLE = 3  # how many of the slowest and of the dearest calls are named


class Details:
    """A detail has a `title`, `facts` as pairs of texts, `links` to rows, and `blocks`."""

    def __init__(self, run: RecordedRun, blocks: Blocks, labels: Labels) -> None:
        self._run, self._history, self._blocks, self._labels = run, run.history, blocks, labels

    def of_row(self, row: int, label: Json | None = None) -> Json:
        """`earlier` is the message that a round's own follow, if any. `label` saves making that again."""
        step, parent = self._run.trace.outline.rows[row], self._labels.parent_of(row)
        label, blocks = label or self._labels.label(row), self._blocks.of_step(step)
        seconds = label["seconds"]
        facts = [("State", ", ".join(label["marks"])), ("Took", "" if seconds is None else duration(seconds))]
        detail: Json = {"title": self._labels.full_title(row), "links": []}
        if label["failed"]:
            blocks += self._source_line(step.error_file if isinstance(step, Visit) else step.file, step.line)
        if isinstance(step, Visit) and step.var is None and not step.var_is_whole:
            facts.append(("Left out", "`var`, which was too large to record; `promptforge runs show` works it out"))
        if isinstance(step, RecordedCall):
            facts += self._call_facts(step, label["queued"])
            blocks = [*self._preamble(step, parent), *blocks]
            if own_messages := self._blocks.own_messages(step):
                detail["earlier"] = self._history.messages[own_messages[0]].follows
        where = ", ".join(
            filter(None, (step.id, place_text(step.file, step.line if isinstance(step, RecordedCall) else None)))
        )
        facts.append(("Started", f"{duration(step.started)} into the run ({where})"))
        return detail | {"facts": self._shown(facts), "blocks": blocks}

    def _call_facts(self, call: RecordedCall, queued: float) -> Iterator[tuple[str, str]]:
        if not TRAITS[call.kind].is_paid:
            return
        yield "Queued", duration(queued)
        head = self._history.head(call)
        model = model_as_sent(call, head)
        yield "Model", model.get("name", "")
        yield "Sent as", " at ".join(filter(None, (model.get("id"), model.get("provider"))))
        if call.kind == "chat":
            settings = model.get("settings", {}) | {key: own for key, own in head.items() if _is_setting(key, own)}
            yield "Settings", ", ".join(f"{name} = {to_json(value).decode()}" for name, value in settings.items())
        if call.usage is not None:
            yield "Usage", spending(call.usage)
            yield "Ending", call.answer.get("finish_reason") or ""
        for number, attempt in enumerate(call.attempts, 1):
            took = "unfinished" if attempt.ended is None else duration(attempt.ended - attempt.started)
            parts = [
                f"{attempt.model} at {duration(attempt.started)}",
                f"failed after {took}" if attempt.error else took,
            ]
            if attempt.first_token is not None:
                parts.append(f"first token after {duration(attempt.first_token - attempt.started)}")
            yield f"Attempt {number}", ", ".join(parts)

    def _preamble(self, call: RecordedCall, parent: Visit | None) -> Iterator[Block]:
        if call.kind == "command" and parent and parent.action:
            yield self._blocks.block("as written", parent.action, "request")
        if call.kind == "chat":
            for name, value in self._history.head(call).items():
                if isinstance(value, dict | list):
                    yield self._blocks.block(name, value, "folded")

    def of_run(self) -> Json:
        path = self._history.header.setup.path
        return {
            "title": self._blocks.shown(path),
            "facts": self._shown(list(self._run_facts())),
            "links": list(self._notable_links()) if self._run.is_read else [],
            "blocks": list(self.run_blocks()),
        }

    def _run_facts(self) -> Iterator[tuple[str, str]]:
        for role, model in self._history.binding.items():
            is_renamed = model.model_id not in (None, model.name)
            yield role_title(role), f"{model.name} ({model.model_id})" if is_renamed else model.name
        for resumption in self._history.resumptions:
            yield "Resumed", f"at {duration(resumption.at)}, after a stop of {duration(resumption.stopped_seconds)}"
        yield "Reused", self._history.header.reused_run or ""
        yield "Left out", self._run.trace.gap or ""

    def _notable_links(self) -> Iterator[tuple[str, str, int]]:
        rows, now = self._run.trace.outline.rows, self._run.now()
        calls = [(row, step) for row, step in enumerate(rows) if isinstance(step, RecordedCall)]
        if waiting := self._run.waiting_steps():
            for row in [row for row, call in calls if call.kind == "question" and call in waiting][:_NOTABLE]:
                yield "Waiting at", self._labels.full_title(row), row
        elif path := self._run.failure_path():
            row = rows.index(path[-1])
            yield "Failed at", self._labels.full_title(row), row
        for seconds, row in nlargest(_NOTABLE, ((call.seconds(now), row) for row, call in calls)):
            yield "Slowest", f"{duration(seconds)}, {self._labels.full_title(row)}", row
        costs = (((call.usage or {}).get("cost") or 0, row) for row, call in calls)
        for cost, row in nlargest(_NOTABLE, costs):
            if cost:
                yield "Dearest", f"{cost_text(cost)}, {self._labels.full_title(row)}", row

    def run_blocks(self) -> Iterator[Block]:
        block, history, trace = self._blocks.block, self._history, self._run.trace
        error = self._run.summary.ending.get("error")
        if error and (waiting := waiting_of(self._run.summary)):
            yield block("waiting for an answer", waiting["question"], "question")
            if error.get("hint"):
                yield block("to go on", error["hint"], "question")
        elif error:
            yield self._blocks.error("error", error, "failure")
            yield from self._source_line(error.get("file"), error["line"])
        if trace.result is not None:
            yield block("result", trace.result, "reply")
        setup = history.header.setup
        if arguments := history.value(setup.args) or history.value(setup.options):
            yield block("arguments", arguments, "request")
        if query := history.value(setup.query):
            yield block("query", query, "request")
        if history.warnings:
            lines = [
                f"{place_text(own.file, own.line)}: {own.text}" if own.line else own.text for own in history.warnings
            ]
            yield block(counted(len(lines), "warning"), "\n".join(lines), "note")
        if trace.logs:
            yield block("log", "\n".join(trace.logs), "note")
        for name, data in sorted(trace.store.items()):
            yield block(f"store file {name}", _text_of(data), "folded")

    def _source_line(self, file: str | None, number: int | None) -> Iterator[Block]:
        if (text := self._run.source_line(file, number)) is not None:
            yield self._blocks.block(place_text(file, number), text, "source")

    def _shown(self, facts: list[tuple[str, str]]) -> list[tuple[str, str]]:
        return [(self._blocks.shown(name), self._blocks.shown(text)) for name, text in facts if text]


def role_title(role: str) -> str:
    return "Embeddings" if role == EMBEDDINGS_ROLE else f"Role {role}"


def _is_setting(name: str, value: Any) -> bool:
    return name != "role" and not isinstance(value, dict | list)


def _text_of(data: bytes | bytearray) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"({counted(len(data), 'byte')} that are not text)"
