"""Runs an eval: each variant, for each row and repeat, in one runtime, so that all share the pacing and the budget."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self

from promptforge.config.settings import Config
from promptforge.contract.errors import PromptError, interrupted, usage_error
from promptforge.contract.events import Emit
from promptforge.contract.reasons import OUTAGE, STILL_RUNNING
from promptforge.contract.spec import RunSpec
from promptforge.cost.budget import Budget
from promptforge.cost.prices import PriceList
from promptforge.cost.usage import Totals
from promptforge.jobs.admission import Admission, admission_for, admission_for_temporal
from promptforge.jobs.brake import RUN_AGAIN, Brake
from promptforge.jobs.evals.file import EvalFile
from promptforge.jobs.evals.generations import Generation
from promptforge.jobs.evals.plan import Plan, Variant
from promptforge.jobs.evals.remote import EVAL, RemoteTrials
from promptforge.jobs.evals.report import Report, report_of
from promptforge.jobs.evals.scores import Judge, LuaScore, Value
from promptforge.jobs.evals.slots import RowNames, Version, configured_for_eval, group_of
from promptforge.jobs.evals.spool import Spool
from promptforge.jobs.evals.standings import Standing
from promptforge.jobs.evals.trials import Trial, Trials, without_fallbacks
from promptforge.jobs.options import JobOptions
from promptforge.jobs.results import Line
from promptforge.jobs.row_warnings import RowWarnings
from promptforge.jobs.rows import Note, Row, digest
from promptforge.jobs.runner import Job, RowRuntime, failure, run_admitted, spec_for
from promptforge.jobs.temporal.orders import REFUSED
from promptforge.jobs.waves import noting_waves
from promptforge.models.binding import split_choice
from promptforge.redaction.secrets import secrets_of
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.in_flight import Interruption
from promptforge.runtime.rounds import require_prices
from promptforge.runtime.routes import routes_for
from promptforge.runtime.threads import Workers

_KEPT = ("ok", "result", "data", "error", "run")  # of a run's line
_MOST_RUNS = 50_000_000  # each takes a few numbers in memory from the start


@dataclass(frozen=True, slots=True)
class EvalSpec:
    path: Path
    job: JobOptions
    repeat: int = 1
    is_fresh: bool = False


@dataclass(slots=True)
class _Lane:
    """A variant while it runs. Each goes at the pace of its own models."""

    number: int
    variant: Variant
    version: Version
    standing: Standing
    admission: Admission
    brake: Brake
    on_event: Emit  # of its runs and its judges
    warnings: RowWarnings


class Evaluation:
    """Making one finds the faults of the eval file, its programs and its data before anything is spent."""

    def __init__(self, spec: EvalSpec, config: Config, note: Note) -> None:
        config = without_fallbacks(config)
        self._spec, self._config, self._note = spec, config, note
        plan = self.plan = Plan(EvalFile(spec.path, config.limits), spec.job, config, note)
        uses_listed_models = not spec.job.temporal and all(split_choice(own)[0] for own in spec.job.models)
        if faults := plan.faults + (plan.unknown_models() if uses_listed_models else []):
            raise faults[0]
        self.group, self.repeat = group_of(spec.path), spec.repeat
        self.row_count = min(len(plan.data.digests), spec.job.limit or len(plan.data.digests))
        self.run_count = self.row_count * spec.repeat * len(plan.variants)
        if self.run_count > _MOST_RUNS:
            message = f"an eval holds {_MOST_RUNS:,} runs, and this one has {self.run_count:,}"
            raise usage_error(message, "pass a smaller --repeat or --limit")
        sources = [source for program in plan.programs for source in program.sources.values()]
        self.secrets = secrets_of(config).without_dummies_in(*sources)
        self._lanes = [self._lane(number, variant) for number, variant in enumerate(plan.variants)]
        self._judge_versions = {judge.name: self._version_of(judge.shared) for judge in plan.judges}
        if spec.job.defer:
            from promptforge.runtime.deferred.calls import require_deferrable

            for judge in plan.judges:
                require_deferrable(judge.shared, routes_for(judge.shared, config))
        self._generation = Generation(self.group, spec.job, spec.is_fresh)
        self._judging = Totals()
        self._broken_scores: dict[str, None] = {}
        self._left = self.run_count
        self._workers = Workers()  # for the scores
        self._trials: Trials | RemoteTrials
        self._spool: Spool

    def __enter__(self) -> Self:
        self._spool = Spool(len(self._lanes), self.row_count * self.repeat)
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()
        self._workers.close()

    @property
    def standings(self) -> list[Standing]:
        return [lane.standing for lane in self._lanes]

    async def run(self, on_line: Callable[[int, Line], None], interruption: Interruption | None = None) -> Report:
        """`on_line` is given the number of a variant and each of its scored lines.

        Raises `PromptError` if it stops early, since figures over the rows that happened to end would mislead.
        """
        trials = self._trials_on_workers() if self._spec.job.temporal else self._trials_here(interruption)
        async with trials as self._trials:
            self._generation.begin()
            try:
                async with asyncio.TaskGroup() as group:
                    for lane in self._lanes:
                        work = partial(self._run_job, lane, on_line)
                        group.create_task(run_admitted(self._jobs(lane, interruption), lane.admission, work))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
        for lane in self._lanes:
            if lane.brake.error and (self._left or lane.brake.error.reason != OUTAGE):
                raise lane.brake.error
        if self._left or (interruption and interruption.by):
            raise interrupted(interruption.by if interruption else None)
        self._generation.complete()
        return report_of(self.plan, self.standings, self.repeat, [*self._broken_scores], self._judging, self.secrets)

    def rows(self) -> Iterator[tuple[Row, list[Line]]]:
        """Once it has run: for each row and repeat, the row and each variant's line."""
        for number, row in self._wanted_rows(self.plan.variants[0]):
            for index in range((number - 1) * self.repeat, number * self.repeat):
                yield row, [self._spool.get(lane.number, index) for lane in self._lanes]

    def _lane(self, number: int, variant: Variant) -> _Lane:
        job, shared, model = self._spec.job, variant.shared, variant.model
        if job.temporal:
            admission = admission_for_temporal(shared, job.concurrency)
        else:
            admission = admission_for(shared, self._config, job.concurrency)
            model = model or ", ".join(dict.fromkeys(own.name for own in routes_for(shared, self._config).models()))
        names = [score.name for score in self.plan.scores]
        standing = Standing(variant.file, model or None, names, self.row_count, self.repeat)
        again = f"{RUN_AGAIN} without --fresh" if self._spec.is_fresh else RUN_AGAIN  # or all is paid for again
        version, on_event = self._version_of(shared), noting_waves(admission.on_event, self._note, again)
        brake, warnings = Brake("eval", again), RowWarnings(self._note)
        return _Lane(number, variant, version, standing, admission, brake, on_event, warnings)

    def _version_of(self, shared: RunSpec) -> Version:
        """With Temporal it stands in until the workers have been asked."""
        return Version(shared, {} if self._spec.job.temporal else configured_for_eval(shared, self._config))

    def _budget(self) -> Budget | None:
        """It bounds what is paid now. Results that earlier evals paid for are free."""
        return None if self._spec.job.max_cost is None else Budget(self._spec.job.max_cost)

    @asynccontextmanager
    async def _trials_here(self, interruption: Interruption | None) -> AsyncIterator[Trials]:
        if budget := self._budget():
            prices = PriceList()
            for shared in [own.shared for own in self.plan.variants] + [own.shared for own in self.plan.judges]:
                await require_prices(routes_for(shared, self._config), prices)
        async with RowRuntime(self._config, self._spec.job.concurrency) as runtime:
            yield Trials(
                runtime, Hooks(interruption=interruption, budget=budget), self._generation.number, self.secrets
            )

    @asynccontextmanager
    async def _trials_on_workers(self) -> AsyncIterator[RemoteTrials]:
        from promptforge.jobs.temporal.submit import submitter

        job = self._spec.job
        assert job.temporal
        async with submitter(job.temporal, job.task_queue, EVAL, self._note) as workers:
            for lane in self._lanes:
                answer = await workers.ask(lane.variant.shared)
                lane.version = Version(lane.variant.shared, answer.uses)
                lane.standing.model = lane.variant.model or ", ".join(dict.fromkeys(answer.models)) or None
            for judge in self.plan.judges:
                self._judge_versions[judge.name] = Version(judge.shared, (await workers.ask(judge.shared)).uses)
            workers.budget = self._budget()
            yield RemoteTrials(workers, self._generation.number)

    def _wanted_rows(self, variant: Variant) -> Iterator[tuple[int, Row]]:
        return islice(variant.data.rows(lambda _: True), self.row_count)

    def _jobs(self, lane: _Lane, interruption: Interruption | None) -> Iterator[Job]:
        """A job's number counts the repeats of each row from 0, and its key is its slot."""
        variant = lane.variant
        names = RowNames(variant.data.digests)
        # The first role's model stands for the configured ones, so that a change of a later role's keeps the slot.
        model = variant.model or (lane.standing.model or "").partition(", ")[0]
        for number, row in self._wanted_rows(variant):
            name = names.take(variant.data.digests[number - 1])
            for repeat in range(self.repeat):
                if any(own.brake.error for own in self._lanes) or (interruption and interruption.by):
                    return
                slot = digest(os.path.normpath(variant.file), model, name, repeat)
                yield Job((number - 1) * self.repeat + repeat, row, f"{self.group}:{slot:016x}")

    async def _run_job(self, lane: _Lane, on_line: Callable[[int, Line], None], job: Job) -> None:
        row, standing = job.row, lane.standing
        if row.fault:
            trial = Trial(failure(row.fault))
        else:
            spec, slot = spec_for(row, lane.variant.shared), lane.version.slot(job.key, row)
            trial = await self._trials.get(spec, slot, standing.paid, lane.on_event)
            lane.brake.notice(trial.line, had_failed=False)
        standing.add_run(trial)
        number, repeat = divmod(job.number, self.repeat)
        lane.warnings.notice(f"{standing.file}, row {number + 1}", trial.line["warnings"])
        line: Line = {"row": number + 1, "repeat": repeat + 1}
        line |= {key: trial.line[key] for key in _KEPT if key in trial.line}
        line["scores"] = dict.fromkeys(standing.scores)
        if line["ok"]:
            await self._score(lane, job, line)
        else:
            standing.add_problem(line["row"], None, line["error"]["message"], line["error"].get("hint"))
        self._spool.put(lane.number, job.number, line)
        self._left -= 1
        on_line(lane.number, line)

    async def _score(self, lane: _Lane, job: Job, line: Line) -> None:
        for score in self.plan.scores:
            try:
                line["scores"][score.name] = value = await self._value(score, lane, job, line)
            except PromptError as error:
                if error.reason in (STILL_RUNNING, REFUSED):
                    raise
                line.setdefault("score_errors", {})[score.name] = message = self.secrets.mask(error.message)
                lane.standing.add_problem(line["row"], score.name, message, error.hint)
                lacks_data = isinstance(score, LuaScore) and score.reads_data and line["data"] is None
                if not lacks_data:  # that is the variant's failing, and not the score's
                    self._broken_scores[score.name] = None
            else:
                lane.standing.scores[score.name].set(job.number, value)

    async def _value(self, score: LuaScore | Judge, lane: _Lane, job: Job, line: Line) -> Value:
        if isinstance(score, LuaScore):
            return await score.value(line["result"], line["data"], job.row, self._config.limits, self._workers)
        row, name = score.row_for(line["result"], job.row), f"{job.key}-{digest(score.file):016x}"
        spec, slot = spec_for(row, score.shared), self._judge_versions[score.name].slot(name, row)
        trial = await self._trials.get(spec, slot, self._judging, lane.on_event)
        lane.brake.notice(trial.line, had_failed=False)
        line.setdefault("judge_runs", {})[score.name] = trial.line["run"]
        return score.value(trial.line)
