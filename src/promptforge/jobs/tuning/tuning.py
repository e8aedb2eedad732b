"""One tuning, from its refusals to its verdict.

It is one job in the records, whose rows and writer's calls are an evaluation's runs. It keeps no state of its own: the
search is seeded, so after a kill it takes the same steps again, and pays only for what is not on record.
"""

import difflib
import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from promptforge.base.paths import readable_path
from promptforge.base.words import counted
from promptforge.config.settings import Config
from promptforge.contract.errors import PromptError, install_hint, usage_error
from promptforge.contract.spec import RunSpec, spelled
from promptforge.jobs.data.rows import Note
from promptforge.jobs.evals.evaluation import Evaluation
from promptforge.jobs.evals.figures import Samples, extremes
from promptforge.jobs.evals.report import Reporter
from promptforge.jobs.results import Line
from promptforge.jobs.runs import TUNING
from promptforge.jobs.tuning.bound import Bound, OutOfBounds
from promptforge.jobs.tuning.split import split_rows
from promptforge.jobs.tuning.versions import Version, Versions, WriterFailing
from promptforge.jobs.tuning.writer import writer_program
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.options import Given
from promptforge.runtime.routes import routes_for
from promptforge.runtime.runtime import Runtime

_MOST_NOTED_FAULTS = 3


class TuningReport(Struct):
    """The fields are those of `tune --json`."""

    written: str | None
    held_out: dict[str, Any]  # `rows`, the mean `before` and `after`, `p`, and the rows that got `better` and `worse`
    paid: dict[str, Any]  # now, with the writer's and a judge's calls
    score: str
    cost_per_1000_rows: dict[str, float | None]  # `before` and `after`
    rewrites: int  # that were run
    diff: str  # of the best one, whether or not it was written. Empty if none beat the original in the search
    notes: list[str]


class Progress(NamedTuple):
    calls: int  # with those that were answered from the records
    rewrites: int
    best: float | None  # the highest mean on the validation rows


class Tuning:
    """Making one raises every refusal that needs no call."""

    def __init__(self, path: Path, given: Given, config: Config, hooks: Hooks, note: Note) -> None:
        if not find_spec("gepa"):
            raise usage_error("tuning needs the `tune` extra", install_hint("tune"))
        # Here the bound on calls is of the whole job, and not of each run.
        self.evaluation = Evaluation(path, {**given, "max_calls": None}, config, hooks, note, TUNING)
        plan, self._limits = self.evaluation.plan, config.limits
        variant = plan.variants[0]
        self._program = variant.shared.program
        if not self._program.prose_blocks:
            hint = "only the prose above a Lua block, or the `action` of a model step, is rewritten"
            raise usage_error(f"{variant.file} has no prose that reaches a model", hint)
        for shared in (variant.shared, *(judge.shared for judge in plan.judges)):
            _refuse_acting(shared, config)
        self._writer = RunSpec(
            writer_program(path.parent, config.limits),
            arguments={},
            models=(self.evaluation.options.writer or "",),
            max_cost=variant.shared.max_cost,
            warns_of_findings=False,
        )
        routes_for(self._writer, config)  # which refuses an unknown model
        if not os.access(Path(self._program.path).parent, os.W_OK):
            raise usage_error(f"cannot write {self._destination(1)}: its folder is read-only")
        self.split = split_rows(plan)
        self.evaluation.kept_rows = self.split.rows
        self.bound = Bound(given.get("max_calls"), variant.shared.max_cost, len(self.split.held_out))
        self._require_room_for_a_rewrite(2 * len(self.split.validation))
        self._progress = Progress(0, 0, None)
        self._on_progress: Callable[[Progress], None]

    @property
    def announcement(self) -> str:
        plan, held_out = self.evaluation.plan, len(self.split.held_out)
        searched = len(self.split.rows) - held_out
        return (
            f"Tuning {plan.variants[0].file} for `{plan.scores[0].name}` on {counted(searched, 'row')}, "
            f"with {held_out:,} more held out. The bound is {self.bound}."
        )

    async def run(self, runtime: Runtime, on_progress: Callable[[Progress], None]) -> TuningReport:
        evaluation, self._on_progress = self.evaluation, on_progress
        evaluation.on_run = self._count_run
        async with evaluation.opened(runtime, [self._writer]):
            job = evaluation.record.job
            job.total = 0  # it grows, since nobody knows where the search will end
            async with evaluation.recording():
                versions = Versions(
                    evaluation, runtime, self._writer, self.split, self.bound, self._destination(1), self._limits
                )
                notes = await self._search(versions)
                report = await self._verdict(versions, notes)
                job.ending = {"tuning": msgspec.structs.asdict(report), "usage": report.paid, "exit_status": 0}
        return report

    def _count_run(self, line: Line) -> None:
        self.bound.count(line)
        if self.bound.is_passed:
            self.evaluation.stop(self.bound.passed())
        self._tell(calls=self.bound.calls)

    def _tell(self, **news: Any) -> None:
        self._progress = self._progress._replace(**news)
        self._on_progress(self._progress)

    def _require_room_for_a_rewrite(self, rows: int) -> None:
        try:
            self.bound.require_room(rows, rewrites=1)
        except OutOfBounds:
            raise self.bound.too_low(rows) from None

    async def _search(self, versions: Versions) -> list[str]:
        """Gives what a reader of the result should know about it."""
        from promptforge.jobs.tuning.search import Search

        def on_step() -> None:
            self._tell(rewrites=versions.rewrite_count, best=versions.validation_mean(versions.best()))

        original = versions.original
        await versions.measure(original, self.split.validation)
        if all(own.value is None for own in original.rows.values()) and self._samples(original).is_broken:
            raise self._unscorable(original)
        blocks = await versions.sent_blocks()
        self._require_room_for_a_rewrite(len(self.split.validation))
        on_step()
        notes = []
        try:
            await Search(versions, blocks, on_step).run()
        except OutOfBounds:
            notes.append(f"The search ended at its bound of {self.bound}. With a larger one it goes on from there.")
        except WriterFailing as failure:
            if not versions.rewrite_count:
                hint = f"choose another {spelled('writer')}, or change that model's settings"
                raise PromptError("Completion", f"the writer keeps failing: {failure}", hint=hint) from None
            notes.append(f"The search ended early, because the writer kept failing: {failure}.")
        faults = versions.dropped.most_common(_MOST_NOTED_FAULTS)
        return [f"Dropped {counted(times, 'rewrite')}, because {fault}." for fault, times in faults] + notes

    async def _verdict(self, versions: Versions, notes: list[str]) -> TuningReport:
        """The one look at the held-out rows. Each version is entered anew, so that its figures hold no other rows."""
        plan, best = self.evaluation.plan, versions.best()
        before = after = await versions.enter(self._program, "before")
        await versions.measure(before, self.split.held_out)
        # A judge's failure is not the original's, and as the worst score it would flatter the rewrite.
        rows = [row for row in self.split.held_out if not (plan.judges and before.rows[row].is_score_error)]
        if not rows:
            raise self._unscorable(before)
        if best is not versions.original:
            after = await versions.enter(best.program, "after")
            await versions.measure(after, rows)
        figures = [before.entrant.figures, after.entrant.figures]
        change = Reporter(plan, figures, {}, None).difference(self._samples(after), self._samples(before))
        worst, _ = extremes(map(self._samples, (before, after)))
        filled = [self._samples(own).filled(worst) for own in (before, after)]
        mean_before, mean_after = (fmean(values[row - 1] for row in rows) for values in filled)
        held_out = {"rows": len(rows), "before": mean_before, "after": mean_after, "p": change.p}
        cost_before, cost_after = (own.cost_per_run and 1000 * own.cost_per_run for own in figures)
        written = self._save(best.program.source) if change.mean > 0 and not change.within_noise else None
        mask = self.evaluation.secrets.mask
        return TuningReport(
            written=readable_path(written) if written else None,
            held_out=held_out | {"better": change.better, "worse": change.worse},
            paid=self.bound.paid.to_json(),
            score=plan.scores[0].name,
            cost_per_1000_rows={"before": cost_before, "after": cost_after},
            rewrites=versions.rewrite_count,
            diff=mask(self._diff(best.program.source, written)),
            notes=list(map(mask, notes)),
        )

    def _samples(self, version: Version) -> Samples:
        [samples] = version.entrant.figures.scores.values()
        return samples

    def _unscorable(self, version: Version) -> PromptError:
        cause = next(own.outcome["Error"] for _, own in sorted(version.rows.items()) if own.is_score_error)
        return PromptError("Score", f"the score `{self._samples(version).name}` fails on every row: {cause}")

    def _diff(self, source: str, written: Path | None) -> str:
        old, new = (text.replace("\r\n", "\n").split("\n") for text in (self._program.source, source))
        names = readable_path(self._program.path), readable_path(written or "the best rewrite")
        return "\n".join(difflib.unified_diff(old, new, *names, lineterm=""))

    def _destination(self, number: int) -> Path:
        path = Path(self._program.path)
        return path.with_name(f"{path.stem}.tuned{f'-{number}' if number > 1 else ''}{path.suffix}")

    def _save(self, source: str) -> Path:
        """Under the first name that is free, or that has this very text from an earlier run."""
        data, number = source.encode(), 1
        while True:
            path = self._destination(number)
            try:
                if not (path.is_file() and path.read_bytes() == data):
                    with path.open("xb") as file:
                        file.write(data)
                return path
            except FileExistsError:
                number += 1
            except OSError as error:
                raise PromptError("Output", f"cannot write {path}: {error.strerror}") from None


def _refuse_acting(shared: RunSpec, config: Config) -> None:
    """Only a tool's own server can say that it merely reads, so any tool that is not built in may act."""
    program = shared.program
    with_tools = [
        declared.id
        for declared in program.plugins
        if (own := config.plugins.get(declared.id)) and (own.python or own.functions or own.command or own.url)
    ]
    if not shared.assume_yes and (program.acting_step or with_tools):
        actor = f"the tools of {with_tools[0]}" if with_tools else f"the step `{program.acting_step}`"
        message = f"{actor} in {program.name} may act, and tuning runs it hundreds of times with untried prompts"
        raise usage_error(message, f"pass {spelled('assume_yes')} if that is safe")
