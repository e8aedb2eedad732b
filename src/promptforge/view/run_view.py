"""One run as its page asks for it: first an outline of numbers, then the texts of the rows in sight.

A step is known by its row: its place in the order in which the steps started. That never changes as a run goes on.
"""

from typing import Any

from promptforge.base.words import counted, spending
from promptforge.journal.outline import RecordedCall, Visit
from promptforge.reports.recorded import RecordedRun, RecordedStep, verdict_text
from promptforge.runtime.outcome import usage_of
from promptforge.view.blocks import Block, Blocks
from promptforge.view.details import Details
from promptforge.view.labels import Labels, is_troubled

Json = dict[str, Any]

SECTION, ARM, CALL = range(3)  # as in tree.js
WHOLE_RUN = -1  # among the rows that a search finds, as in search.js


class RunView:
    def __init__(self, run: RecordedRun) -> None:
        self.run = run
        self.blocks = Blocks(run)
        self.labels = Labels(run, self.blocks)
        self.details = Details(run, self.blocks, self.labels)

    def summary(self) -> Json:
        run, history = self.run.summary, self.run.history
        return {
            "id": run.id,
            "name": self.labels.brief(run.name),
            "status": run.status,
            "started": run.started,
            "seconds": max(run.ending.get("seconds", 0), self.run.now()),
            "readTo": history.seconds,
            "isRead": self.run.is_read,
            "facts": self._facts(),
            "resumes": [resumption.at for resumption in history.resumptions],
        }

    def _facts(self) -> list[str]:
        """Until the record has been read, only the sums that a run wrote at its end are known."""
        history = self.run.history
        if not self.run.is_read:
            usage = self.run.summary.ending.get("usage")
            return _usage_facts(usage, requests=0) if usage else []
        facts = _usage_facts(usage_of(history.calls).to_json(), sum(len(call.attempts) for call in history.calls))
        if history.resumptions:
            facts.append(f"resumed {counted(len(history.resumptions), 'time')}")
        if verdict := verdict_text(self.run.summary):
            facts.append(verdict)
        return facts

    def outline(self, known: int = 0, since: float = 0.0) -> Json:
        """The rows after the first `known`, and those of the others that had not ended by the time `since`."""
        steps, parents = self.run.trace.outline.rows, self.run.trace.outline.parents
        changed = [row for row, step in enumerate(steps[:known]) if step.ended is None or step.ended >= since]
        now, status_of = self.run.now(), self.run.status_of
        rows = [
            (row, parents[row], *_figures(steps[row], status_of(steps[row]), now))
            for row in (*changed, *range(known, len(steps)))
        ]
        return {"summary": self.summary(), "rows": rows}

    def conversation(self, last: int) -> list[list[Block]]:
        """The blocks of each message up to the one with this number."""
        messages: list[list[Block]] = []
        number: int | None = last
        while number is not None:
            messages.append(list(self.blocks.of_message(number)))
            number = self.run.history.messages[number].follows
        return messages[::-1]

    def search(self, text: str, only_replies: bool) -> list[int]:
        """The rows whose texts hold this one, in any letter case. A saved page has the same rule in source.js."""
        text = text.lower()
        rows = range(WHOLE_RUN, len(self.run.trace.outline.rows))
        return [row for row in rows if text in self._searched_text(row, only_replies).lower()]

    def _searched_text(self, row: int, only_replies: bool) -> str:
        if row == WHOLE_RUN:
            blocks = [block for block in self.details.run_blocks() if block.tone != "source"]
            return "\n".join([_searched(block) for block in blocks if block.tone == "reply" or not only_replies])
        step = self.run.trace.outline.rows[row]
        if not only_replies:
            blocks = [block for block in self.blocks.of_step(step) if block.tone != "image"]
            return "\n".join([self.labels.title(row), *map(_searched, blocks)])
        answer = self.blocks.of_answer(step) if isinstance(step, RecordedCall) else self.blocks.of_step(step)
        return "\n".join([_searched(block) for block in answer if block.tone == "reply"])


def _usage_facts(usage: Json, requests: int) -> list[str]:
    calls = counted(usage["calls"], "model call")
    if requests > usage["calls"]:
        calls += f" answered, of {counted(requests, 'request')}"
    return [calls, spending(usage)] if usage["calls"] or usage.get("unanswered") else [calls]


def _figures(step: RecordedStep, status: str, now: float) -> tuple[int, int, int, float]:
    """Its kind, whether it is troubled, its microseconds and its cost."""
    if isinstance(step, Visit):
        return SECTION if step.member is None else ARM, int(is_troubled(step, status)), 0, 0
    return CALL, int(is_troubled(step, status)), int(step.seconds(now) * 1e6), (step.usage or {}).get("cost") or 0


def _searched(block: Block) -> str:
    return block.text if block.values is None else block.values
