"""Scores and `--fail-if` must see a result's exact text, and no key may enter Temporal's history.

So a worker that has to mask a result judges it too. It puts what came of each expression in the line's `judged`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import Struct

from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.jobs.data.rows import Row, digest
from promptforge.jobs.results import Line
from promptforge.redaction.secrets import Secrets
from promptforge.runtime.threads import Workers
from promptforge.runtime.verdict import Verdict, data_of, verdict_on

if TYPE_CHECKING:  # scores load Lua, which a batch of a pipeline does without
    from promptforge.jobs.evals.scores import LuaScore, Scored

JUDGED = "judged"
JUDGED_MASKED = "the result held a key, and was judged here with that masked"


class Checks(Struct, forbid_unknown_fields=True):
    """What a row's result is judged by. Whatever would itself send a key is left out."""

    fail_if: str | None = None
    scores: dict[str, str] = {}  # each expression by its name
    cells: dict[str, Any] = {}  # those of the row that the scores read
    has_semicolons: bool = False

    def add_fail_if(self, text: str | None, secrets: Secrets) -> None:
        if text is not None and secrets.mask(text) == text:
            self.fail_if = text

    def add_score(self, score: LuaScore, row: Row, secrets: Secrets) -> None:
        cells = {column: row.columns.get(column) for column in score.columns}
        if secrets.mask_data([score.text, cells]) == [score.text, cells]:
            self.scores[score.name] = score.text
            self.cells |= cells
            self.has_semicolons = row.has_semicolons

    async def judge(self, result: str, program: Program, limits: Limits, threads: Workers) -> Line:
        from promptforge.jobs.evals.scores import LuaScore

        judged: Line = {}
        if self.fail_if is not None:
            word, error, warning = await verdict_on(result, self.fail_if, program, limits)
            judged[_name_of(self.fail_if)] = {"word": word, "error": error and error.to_json(), "warning": warning}
        row = Row(columns=self.cells, has_semicolons=self.has_semicolons)
        for name, text in self.scores.items():
            score = LuaScore(name, text)
            score.match_columns(list(self.cells))
            try:
                scored = await score.value(result, data_of(result), row, limits, threads)
                judged[_name_of(text)] = {"value": scored.value, "compared": scored.compared}
            except PromptError as error:
                judged[_name_of(text)] = {"error": error.to_json()}
        return judged


def workers_verdict(line: Line, fail_if: str) -> Verdict | None:
    if JUDGED not in line or not (found := line[JUDGED].get(_name_of(fail_if))):
        return None
    return Verdict(found["word"], found["error"] and _error_from(found["error"]), found["warning"])


def workers_score(line: Line, score: LuaScore) -> Scored | None:
    """Raises the error that the score met there."""
    if JUDGED not in line or not (found := line[JUDGED].get(_name_of(score.text))):
        return None
    from promptforge.jobs.evals.scores import Scored

    if "error" in found:
        raise _error_from(found["error"])
    return Scored(found["value"], found["compared"])


def _name_of(expression: str) -> str:
    return f"{digest(expression):016x}"


def _error_from(error: Line) -> PromptError:
    return PromptError(error["kind"], error["message"], detail=error["detail"], hint=error["hint"])
