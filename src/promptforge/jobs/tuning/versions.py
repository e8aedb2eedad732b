"""The versions of the program that a search has made: scoring one on some rows, and having the writer make the next."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import msgspec

from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.reasons import OF_THE_PROVIDER
from promptforge.contract.spec import RunSpec, worded
from promptforge.formats.rewriting import RewriteError, with_prose
from promptforge.jobs.data.rows import Row, digest
from promptforge.jobs.evals.evaluation import Entrant, Evaluation
from promptforge.jobs.evals.figures import brief
from promptforge.jobs.evals.scores import Judge, LuaScore, Value
from promptforge.jobs.results import Line
from promptforge.jobs.tuning import writer
from promptforge.jobs.tuning.bound import Bound
from promptforge.jobs.tuning.exchanges import exchange_of, reaches_a_tool
from promptforge.jobs.tuning.split import Split
from promptforge.journal.history import History
from promptforge.runtime.runtime import Runtime

_TRIES = 2  # the second is told why the first was dropped
_MOST_WRITER_FAILURES = 3  # in a row


class WriterFailing(Exception):
    """Its last few calls failed, through no fault of its provider. The text is the last cause."""


class RowScore(NamedTuple):
    value: Value | None  # None if the run or its score failed
    run: str | None
    outcome: dict[str, str]  # for the writer
    is_score_error: bool


@dataclass(slots=True, eq=False)
class Version:
    entrant: Entrant
    rows: dict[int, RowScore] = field(default_factory=dict)  # those that it has been run on

    @property
    def program(self) -> Program:
        return self.entrant.variant.shared.program


class Versions:
    """Its evaluation must be open. `path` is where a rewrite would be saved."""

    def __init__(
        self,
        evaluation: Evaluation,
        runtime: Runtime,
        writer_spec: RunSpec,
        split: Split,
        bound: Bound,
        path: Path,
        limits: Limits,
    ) -> None:
        self._evaluation, self._runtime, self._writer = evaluation, runtime, writer_spec
        self.split, self.bound, self._path, self._limits = split, bound, path, limits
        self._score = evaluation.plan.scores[0].name
        self.original = Version(evaluation.entrants[0])
        self._by_source = {self.original.program.source: self.original}
        self.worst = 0.0  # what a failure counts as. Like an eval's, it is no more than any score
        self.dropped: Counter[str] = Counter()  # rewrites, by their faults
        self._writer_failures = 0
        self._held_out_texts = split.held_out_texts()  # a search among examples may put them into a request

    @property
    def rewrite_count(self) -> int:
        return len(self._by_source) - 1

    def best(self) -> Version:
        """By the validation rows. Of equals, it is the earliest."""
        ranked = [own for own in self._by_source.values() if all(row in own.rows for row in self.split.validation)]
        return max(ranked, key=self.validation_mean, default=self.original)

    def validation_mean(self, version: Version) -> float:
        return fmean(self.values(version, self.split.validation))

    def values(self, version: Version, rows: Sequence[int]) -> list[float]:
        values = (version.rows[row].value for row in rows)
        return [self.worst if value is None else float(value) for value in values]

    async def enter(self, program: Program, suffix: str) -> Version:
        first = self.original.entrant.variant
        file = str(Path(first.file).with_name(Path(program.path).name))
        variant = replace(first, file=file, shared=msgspec.structs.replace(first.shared, program=program))
        return Version(await self._evaluation.enter(variant, 0, suffix))

    async def measure(self, version: Version, rows: Sequence[int]) -> None:
        """Scores those of the rows that it has not been run on."""
        bound, outages = self.bound, list[Line]()

        def keep(_: int, line: Line) -> None:
            version.rows[line["row"]] = scored = self._row_score(line)
            self.worst = min(self.worst, scored.value or 0)
            if _was_failed_by_provider(line):
                outages.append(line)

        if new := set(rows) - version.rows.keys():
            calls, cost = bound.calls, bound.cost
            self._evaluation.record.job.total += len(new)
            await self._evaluation.measure([version.entrant], new, keep)
            bound.note_rows(len(new), bound.calls - calls, bound.cost - cost)
        if outages:  # counted as the worst, it could make a rewrite look better than the version before it
            raise _stopped_by(outages[0])

    async def sent_blocks(self) -> list[int]:
        """The original's blocks that reach a model and no tool, on the validation rows. Raises if there is none."""
        blocks, sent, handed_to_tools = self.original.program.prose_blocks, set(), set()
        for scored in self.original.rows.values():
            if history := await self._history_of(scored):
                sent |= {index for index, block in enumerate(blocks) if exchange_of(block, history)}
                handed_to_tools |= {index for index, block in enumerate(blocks) if reaches_a_tool(block, history)}
        if not sent - handed_to_tools:
            errors = [own.outcome["Error"] for _, own in sorted(self.original.rows.items()) if "Error" in own.outcome]
            hint = f"a row failed: {errors[0]}" if errors else "prose that a tool is given too is never rewritten"
            raise usage_error(f"no prose of {self.original.entrant.variant.file} reached a model alone", hint)
        return sorted(sent - handed_to_tools)

    async def rewrite(self, parent: Version, index: int, rows: Sequence[int]) -> Version | None:
        """The parent with one block rewritten from these rows. None if no usable rewrite came of them."""
        block, original = parent.program.prose_blocks[index], self.original.program.prose_blocks[index]
        examples = [example for row in rows if (example := await self._example(parent, index, row))]
        known = [parent.program.source, *(piece for own in parent.program.prose_blocks for piece in own.fixed)]
        fault = None
        for _ in range(_TRIES if examples else 0):
            self.bound.require_room(len(rows), rewrites=1)
            try:
                reply = await self._ask_writer(writer.request_for(block, original, examples, fault))
                program = with_prose(parent.program, index, writer.text_in(reply), self._path, self._limits)
                writer.check_rewrite(program.prose_blocks[index], original, known, examples)
            except RewriteError as error:
                fault = str(error)
                self.dropped[fault] += 1
                continue
            if program.prose_blocks[index].text == block.text:
                return None
            if program.source not in self._by_source:
                self._by_source[program.source] = await self.enter(program, f"rewrite {digest(program.source):016x}")
            return self._by_source[program.source]
        return None

    async def _ask_writer(self, request: Row) -> str:
        line = await self._evaluation.run_helper(self._writer, request)
        self.bound.note_rewrite(line["usage"]["cost"])
        self._writer_failures = 0 if line["ok"] else self._writer_failures + 1
        if _was_failed_by_provider(line):
            raise _stopped_by(line)
        if self._writer_failures >= _MOST_WRITER_FAILURES:
            raise WriterFailing(line["error"]["message"])
        if not line["ok"]:
            raise RewriteError(f"the call failed: {line['error']['message']}")
        return str(line["result"])

    async def _example(self, version: Version, index: int, row: int) -> writer.Example | None:
        scored = version.rows[row]
        history = await self._history_of(scored)
        if not history or not (exchange := exchange_of(version.program.prose_blocks[index], history)):
            return None
        secrets = self._runtime.secrets(history)

        def shown(text: str) -> str:
            for held_out in self._held_out_texts:
                text = text.replace(held_out, "[another row]")
            return secrets.mask(text)

        request, reply = exchange
        outcome = {name: shown(text) for name, text in scored.outcome.items() if (name, text) != ("Result", reply)}
        return writer.Example(shown(request), shown(reply), outcome)

    async def _history_of(self, scored: RowScore) -> History | None:
        journal = self._runtime.journal
        return await journal.history(await journal.find(scored.run), with_files=False) if scored.run else None

    def _row_score(self, line: Line) -> RowScore:
        value, score_error = line["scores"][self._score], line.get("score_errors", {}).get(self._score)
        compared = line.get("compared", {}).get(self._score)
        score = self._evaluation.plan.scores[0]
        outcome = {
            "Result": line.get("result"),
            "Error": line["error"]["message"] if "error" in line else score_error,
            # A score that is no plain comparison has no one expected value, so its columns stand for that.
            "Expected": compared["expected"] if compared else _cells(line, score) or None,
            "Reason": line.get("reasons", {}).get(self._score),
            "Score": "none" if value is None else f"{value:g}",
        }
        shown = {name: brief(own) for name, own in outcome.items() if own is not None}
        return RowScore(value, line.get("run"), shown, bool(score_error))


def _cells(line: Line, score: LuaScore | Judge) -> dict[str, Any]:
    return {column: line["values"].get(column) for column in score.columns}


def _was_failed_by_provider(line: Line) -> bool:
    return not line["ok"] and line["error"].get("reason") in OF_THE_PROVIDER


def _stopped_by(line: Line) -> PromptError:
    cause = line["error"]
    hint = ", then ".join(filter(None, (cause["hint"], f"{worded('run the command', 'call it')} again to go on")))
    message = f"the tuning has stopped: {cause['message']}"
    return PromptError(cause["kind"], message, detail=cause["detail"], hint=hint, reason=cause.get("reason"))
