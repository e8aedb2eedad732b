"""What one row of the timeline says about its step."""

from typing import Any

from promptforge.base.json import as_text
from promptforge.base.plain_words import in_plain_words
from promptforge.base.text import shortened
from promptforge.base.words import cost_text, counted
from promptforge.contract.effects import TRAITS
from promptforge.journal.outline import RecordedCall, Visit
from promptforge.reports.recorded import RecordedRun, RecordedStep, member_text, was_reused
from promptforge.runtime.waiting import question_of
from promptforge.view.blocks import Blocks, embedded_text

Json = dict[str, Any]

_LONGEST_NOTE, _LONGEST_MEMBER = 120, 30


def is_troubled(step: RecordedStep, status: str) -> bool:
    """Whether anything went wrong in it, even if the run went on."""
    if isinstance(step, Visit):
        return status == "failed" or bool(step.caught)
    return status in ("failed", "rejected", "cancelled", "in flight when killed") or len(step.attempts) > 1


class Labels:
    def __init__(self, run: RecordedRun, blocks: Blocks) -> None:
        self._run, self._blocks = run, blocks

    def parent_of(self, row: int) -> Visit | None:
        outline = self._run.trace.outline
        parent = outline.rows[outline.parents[row]] if outline.parents[row] >= 0 else None
        return parent if isinstance(parent, Visit) else None

    def label(self, row: int) -> Json:
        """`spans` are the parts of its bar: a start, an end, and what went on between them."""
        step, parent = self._run.trace.outline.rows[row], self.parent_of(row)
        label = self._of_visit(step, parent) if isinstance(step, Visit) else self._of_call(step, parent)
        label["note"] = self.brief(label["note"])
        if step.ended is None and not self._run.is_read:  # its end may be in the part that is still to be read
            label |= {"marks": [], "seconds": None}
        return label | {"title": self.title(row), "place": self._place(parent) if parent else ""}

    def title(self, row: int) -> str:
        step = self._run.trace.outline.rows[row]
        if isinstance(step, Visit):
            return self.brief(_section_title(step))
        field = {"chat": "role", "tool": "path", "system": "op"}.get(step.kind)
        return self.brief(self._run.history.head(step)[field] if field else step.kind)

    def full_title(self, row: int) -> str:
        """With the section or arm that it is, or that it is in."""
        step, parent = self._run.trace.outline.rows[row], self.parent_of(row)
        if isinstance(step, Visit):
            return self._place(step)
        return f"{self.title(row)} in {self._place(parent)}" if parent else self.title(row)

    def _place(self, visit: Visit) -> str:
        title, member = self.brief(_section_title(visit)), _member_note(visit)
        return title if member is None else f"{title}: {self.brief(member, _LONGEST_MEMBER)}"

    def brief(self, text: str, length: int = _LONGEST_NOTE) -> str:
        """Masked before it is cut, so that no half of a key is left."""
        start = self._blocks.shown(text).lstrip()[: 4 * length]
        return shortened(" ".join(start.split()), length)

    def _of_visit(self, visit: Visit, parent: Visit | None) -> Json:
        end = self._run.now() if visit.ended is None else visit.ended
        status = self._run.status_of(visit)
        marks = []
        if status == "failed":
            marks.append(_failure_mark(parent))
        elif status == "unfinished":
            marks.append("running" if self._run.summary.status == "running" else "unfinished")
        elif status != "done":
            marks.append(status)
        if visit.caught:
            marks.append("caught an error" if len(visit.caught) == 1 else "caught errors")
        return {
            "kind": "section",
            "note": self._visit_note(visit, status),
            "marks": marks,
            "failed": status == "failed",
            "seconds": end - visit.started,
            "spans": [(visit.started, end, "failed" if status == "failed" else "section")],
        }

    def _visit_note(self, visit: Visit, status: str) -> str:
        if visit.arguments is not None:
            call = f"{visit.file or ''}({self.brief(visit.arguments, _LONGEST_MEMBER)})"
            return call if visit.output is None else f"{call} → {visit.output}"
        error = in_plain_words(visit.error, visit.line) if visit.error and status == "failed" else None
        notes = _member_note(visit), error, visit.output, *map(in_plain_words, visit.caught[:1])
        return next((note for note in notes if note is not None), "")

    def _of_call(self, call: RecordedCall, parent: Visit | None) -> Json:
        now, usage = self._run.now(), call.usage
        seconds, status = call.seconds(now), self._run.status_of(call)
        return {
            "kind": call.kind,
            "note": self._call_note(call, parent),
            "marks": self._call_marks(call, status, parent),
            "failed": status == "failed",
            "seconds": seconds,
            "queued": call.end(now) - call.started - seconds,
            "cost": "" if usage is None else cost_text(usage.get("cost")),
            "spans": _spans(call, status, now),
        }

    def _call_note(self, call: RecordedCall, parent: Visit | None) -> str:
        if call.kind == "command":
            return parent.action if parent and parent.action else str(self._run.history.head(call)["script"])
        if call.kind == "question" and (call.answer is None or call.failed):
            return question_of(self._run.history.head(call))
        if call.failed:
            return str(call.answer.message)
        if call.kind == "embedding":
            return embedded_text(self._run.history.head(call))
        if call.answer is None:
            return ""
        if call.kind in ("chat", "tool"):
            tools = ", ".join(f"calls {own['name']}" for own in call.answer.get("tool_calls", ()))
            return tools or str(call.answer["text"])
        return as_text(call.answer)

    def _call_marks(self, call: RecordedCall, status: str, parent: Visit | None) -> list[str]:
        marks = []
        if status == "failed":
            marks.append("failed" if call.is_retried else _failure_mark(parent))
        elif status != "done":
            marks.append(status)
        if len(call.attempts) > 1:
            marks.append(counted(len(call.attempts), "attempt"))
        if was_reused(call):
            marks.append("reused")
        elif call.is_repeat:
            marks.append("again after resume")
        return marks


def _failure_mark(parent: Visit | None) -> str:
    return "failed, caught" if parent and parent.caught and parent.status == "done" else "failed"


def _section_title(visit: Visit) -> str:
    return visit.name if visit.member is None else f"{visit.name}, member {visit.member}"


def _member_note(visit: Visit) -> str | None:
    return None if visit.member is None or visit.item == str(visit.member) else member_text(visit)


def _kind_of_bar(call: RecordedCall, status: str) -> str:
    if status == "failed":
        return "failed"
    if status not in ("done", "rejected"):
        return "lost"
    return "chat" if TRAITS[call.kind].is_paid else "other"


def _spans(call: RecordedCall, status: str, now: float) -> list[tuple[float, float, str]]:
    end, work = call.end(now), _kind_of_bar(call, status)
    if not call.attempts:
        return [(call.started, end, work if call.seconds(now) or call.is_answered else "queued")]
    spans = [(call.started, call.attempts[-1].started, "queued")]
    for attempt in call.attempts:
        spans.append(
            (attempt.started, end if attempt.ended is None else attempt.ended, "failed" if attempt.error else work)
        )
    return spans
