"""Runs an eval: each variant, for each row and repeat, in one runtime, so that all share the pacing and the budget.

Every command is a new job. `runs.py` says which earlier runs it takes results and replies from.
"""

import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from promptforge.base.json import to_json
from promptforge.base.paths import path_to_text
from promptforge.config.settings import Config
from promptforge.contract.errors import PromptError, interrupted, usage_error
from promptforge.contract.reasons import OUTAGE, STILL_RUNNING
from promptforge.contract.spec import ANY, Origin, RunSpec, spelled
from promptforge.cost.usage import Totals
from promptforge.jobs import identity
from promptforge.jobs.data.rows import Note, Row, digest, repeated_among
from promptforge.jobs.evals.file import EvalFile
from promptforge.jobs.evals.plan import Plan
from promptforge.jobs.evals.report import Report, VariantFigures, report_of
from promptforge.jobs.evals.scores import Judge, LuaScore, Value
from promptforge.jobs.released import import_eval
from promptforge.jobs.results import Line
from promptforge.jobs.runner import RowWarnings, Runner, Task, name_of
from promptforge.jobs.runs import EVAL, MICROSECONDS, RowResult, failure, spec_for, without_fallbacks
from promptforge.jobs.temporal import REFUSED
from promptforge.journal.jobs import Job, JobRecord, latest_job
from promptforge.models.binding import split_choice
from promptforge.redaction.secrets import secrets_of
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.options import Given, job_spec
from promptforge.runtime.routes import routes_for
from promptforge.runtime.runtime import Runtime
from promptforge.runtime.threads import Workers
from promptforge.runtime.verdict import data_of

_KEPT = ("ok", "result", "data", "error", "run")  # of a run's line
_MOST_RUNS = 50_000_000  # each takes a few numbers in memory from the start


class _Version(NamedTuple):
    """A variant or a judge, as it is where its runs will be."""

    shared: RunSpec
    uses: identity.Uses
    digest: int  # of all that its results depend on, beside the row
    row_files: identity.RowFiles


class Evaluation:
    """Making one finds the faults of the eval file, its programs and its data before anything is spent."""

    def __init__(self, path: Path, given: Given, config: Config, hooks: Hooks, note: Note) -> None:
        """`given` has the options, since each file makes its own spec of them. `config` includes those of `hooks`."""
        self._config, self._interruption, self._note = config, hooks.interruption, note
        job = self.options = job_spec(given)
        plan = self.plan = Plan(EvalFile(path, config.limits), given, config, note)
        uses_listed_models = not job.temporal and all(split_choice(own)[0] for own in given.get("models") or ())
        if faults := plan.faults + (plan.unknown_models() if uses_listed_models else []):
            raise faults[0]
        self.row_count = min(len(plan.data.digests), job.limit or len(plan.data.digests))
        self.run_count = self._left = self.row_count * job.repeat * len(plan.variants)
        if self.run_count > _MOST_RUNS:
            message = f"an eval holds {_MOST_RUNS:,} runs, and this one has {self.run_count:,}"
            raise usage_error(message, f"pass a smaller {spelled('repeat')} or {spelled('limit')}")
        sources = [source for program in plan.programs for source in program.sources.values()]
        self.secrets = secrets_of(config).without_dummies_in(*sources).for_results()
        specs = [variant.shared for variant in plan.variants]
        self._shared = specs[0]  # for the options that all have alike
        self._runner = Runner(EVAL, specs, job, config, without_fallbacks(hooks, config), note)
        if self._shared.is_deferred:
            from promptforge.runtime.deferred.calls import require_deferrable

            for judge in plan.judges:
                require_deferrable(judge.shared, routes_for(judge.shared, config))
        self.figures: list[VariantFigures] = []
        self._versions: list[_Version] = []
        self._judges: dict[str, _Version] = {}
        self._warnings = [RowWarnings(note) for _ in plan.variants]
        self._judging = Totals()
        self._broken_scores: dict[str, None] = {}
        self._threads = Workers()  # for the scores
        self.record: JobRecord

    @asynccontextmanager
    async def opened(self, runtime: Runtime) -> AsyncIterator[None]:
        """The eval runs inside this, and its record can be read until it ends."""
        async with self._runner.connected(runtime):
            self.record = JobRecord(self._runner.journal, await self._new_job())
            scores = [score.name for score in self.plan.scores]
            for variant in self.plan.variants:
                version, models = await self._version_of(variant.shared)
                model = variant.model or ", ".join(dict.fromkeys(models)) or None
                self._versions.append(version)
                self.figures.append(VariantFigures(variant.file, model, scores, self.row_count, self.options.repeat))
            for judge in self.plan.judges:
                self._judges[judge.name], _ = await self._version_of(judge.shared)
            if self._shared.max_cost is not None:  # it bounds what is paid now, so earlier results are free
                await self._runner.bound_cost([own.shared for own in (*self._versions, *self._judges.values())], {})
            with closing(self._threads):
                yield

    async def run(self, on_line: Callable[[int, Line], None]) -> Report:
        """`on_line` is given the number of a variant and each of its scored lines.

        Raises `PromptError` if it stops early, since figures over the rows that happened to end would mislead.
        """
        runner, repeat = self._runner, self.options.repeat
        async with runner.recording(self.record):
            await runner.run_all(list(map(self._tasks, range(len(self.figures)))), partial(self._run_task, on_line))
            if runner.error and (self._left or runner.error.reason != OUTAGE):
                raise runner.error
            if self._left or runner.is_interrupted:
                raise interrupted(self._interruption.by if self._interruption else None)
            report = report_of(self.plan, self.figures, repeat, [*self._broken_scores], self._judging, self.secrets)
            self.record.job.ending = {"figures": msgspec.structs.asdict(report), "exit_status": report.exit_status}
        return report

    async def _new_job(self) -> Job:
        """Its notes have `since`: in microseconds, the time before which no reply may be reused.

        Each run's key has that time too, so the job need only pass it on to the rows that a stopped fresh eval never
        reached, and for Temporal, whose submitter has no runs.
        """
        path, journal, now = self.plan.file.path, self._runner.journal, time.time()
        group = f"{EVAL}-{digest(os.path.realpath(path)):016x}"
        await import_eval(journal, group)
        latest = await latest_job(journal, run_group=group)
        earlier = latest.notes if latest else {}
        is_passed_on = latest and (earlier.get("keeps_since") or "figures" not in latest.ending)
        since = earlier.get("since", 0) if is_passed_on else 0
        notes = {
            "since": int(now * MICROSECONDS) if self.options.is_fresh or not self._shared.is_recorded else since,
            "keeps_since": bool(self.options.temporal or earlier.get("keeps_since")),
            "first_started": earlier.get("first_started", now),
        }
        file = path_to_text(os.path.realpath(path))
        return Job(f"{group}-{os.urandom(8).hex()}", EVAL, name_of(path), file, group, now, self.run_count, notes=notes)

    async def _version_of(self, shared: RunSpec) -> tuple[_Version, list[str]]:
        """With the names of its models."""
        uses, models = await self._runner.describe(shared)
        shared_digest = identity.shared_digest(shared, uses)
        if not self.options.temporal and identity.has_functions(shared, self._config):
            shared_digest = digest(shared_digest, self.record.job.id)  # so no earlier result stands for it
        return _Version(shared, uses, shared_digest, identity.RowFiles(shared, ())), models

    def _tasks(self, index: int) -> Iterator[Task]:
        """A task's key is its series. A row is known by what its run is given, so it may move in the data."""
        variant, occurrences = self.plan.variants[index], Counter[int]()
        repeated = repeated_among(variant.data.digests)
        # The first role's model stands for the configured ones, so that a change of a later role's keeps the series.
        model = variant.model or (self.figures[index].model or "").partition(", ")[0]
        for number, row in islice(variant.data.rows(lambda _: True), self.row_count):
            row_digest = variant.data.digests[number - 1]
            if row_digest in repeated:
                occurrences[row_digest] += 1
            name = row_digest, occurrences.get(row_digest, 1)
            for sample in range(self.options.repeat):
                series = digest(os.path.normpath(variant.file), model, name, sample)
                yield Task(row, number, f"{self.record.job.run_group}:{series:016x}", sample, index)

    async def _run(self, version: _Version, row: Row, series: str, task: Task, paid: Totals) -> RowResult:
        """Every eval gives a row the same seed and time, so that `math.random` and `sys.when` do not defeat reuse."""
        notes, row_digest = self.record.job.notes, row.digest()
        key = f"{series}:{notes['since']}-{digest(version.digest, row_digest, version.row_files.digest_now(row)):016x}"
        seed = f"{row_digest:016x}{digest(task.sample):016x}"
        spec = msgspec.structs.replace(
            spec_for(row, version.shared, key),
            reuse=ANY if version.shared.is_recorded else None,
            sample=task.sample,
            reuses_bad_replies=True,
            origin=Origin(seed, int(notes["first_started"] * 1000), seed),
        )
        result = await self._runner.run(spec, version.uses, task.variant)
        if "paid" in result.line:
            paid.add(result.line["paid"])
        return result

    async def _run_task(self, on_line: Callable[[int, Line], None], task: Task) -> None:
        row, figures = task.row, self.figures[task.variant]
        if row.fault:
            result = failure(row.fault)
        else:
            result = await self._run(self._versions[task.variant], row, task.key, task, figures.paid)
        figures.add_run(result.line)
        self._warnings[task.variant].notice(f"{figures.file}, row {task.number}", result.line["warnings"])
        line: Line = {"file": figures.file, "model": figures.model, "row": task.number, "repeat": task.sample + 1}
        line |= {key: result.line[key] for key in _KEPT if key in result.line}
        line["scores"] = dict.fromkeys(figures.scores)
        if line["ok"]:
            await self._score(task, result.exact or "", line)
        else:
            figures.add_problem(task.number, None, line["error"]["message"], line["error"].get("hint"))
        line["values"] = self.secrets.mask_data(row.columns)
        await self.record.add(task.job_row(line, to_json(line), result.line["usage"]["cost"]))
        self._left -= 1
        on_line(task.variant, line)

    async def _score(self, task: Task, result: str, line: Line) -> None:
        figures, data = self.figures[task.variant], data_of(result)
        for score in self.plan.scores:
            try:
                if isinstance(score, LuaScore):
                    value = await score.value(result, data, task.row, self._config.limits, self._threads)
                else:
                    value = await self._ask_judge(score, task, result, line)
            except PromptError as error:
                if error.reason in (STILL_RUNNING, REFUSED):
                    raise
                line.setdefault("score_errors", {})[score.name] = message = self.secrets.mask(error.message)
                figures.add_problem(task.number, score.name, message, error.hint)
                lacks_data = isinstance(score, LuaScore) and score.reads_data and data is None
                if not lacks_data:  # that is the variant's failing, and not the score's
                    self._broken_scores[score.name] = None
            else:
                line["scores"][score.name] = value
                figures.scores[score.name].set((task.number - 1) * self.options.repeat + task.sample, value)

    async def _ask_judge(self, judge: Judge, task: Task, result: str, line: Line) -> Value:
        row, series = judge.row_for(result, task.row), f"{task.key}-{digest(judge.file):016x}"
        judged = await self._run(self._judges[judge.name], row, series, task, self._judging)
        line.setdefault("judge_runs", {})[judge.name] = judged.line["run"]
        return judge.value(judged.line)
