"""Runs an eval: each variant, for each row and repeat, in one runtime, so that all share the pacing and the budget.

Every command is a new job. `runs.py` says which earlier runs it takes results and replies from. A variant is first
`enter`ed and then `measure`d, and so is any other version of it, such as that of an earlier revision.
"""

import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Container, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from promptforge.base.json import cell_text, to_json
from promptforge.base.paths import path_to_text
from promptforge.base.threads import in_thread
from promptforge.config.settings import Config
from promptforge.contract.errors import PromptError, interrupted, usage_error
from promptforge.contract.plugins import FILES
from promptforge.contract.reasons import OUTAGE, STILL_RUNNING
from promptforge.contract.spec import ANY, Origin, RunSpec, spelled
from promptforge.cost.usage import Totals
from promptforge.documents.tables import is_table
from promptforge.jobs import identity
from promptforge.jobs.data.rows import Note, Row, digest, repeated_among
from promptforge.jobs.evals.figures import Labels, VariantFigures
from promptforge.jobs.evals.file import EvalFile
from promptforge.jobs.evals.plan import Plan, Variant
from promptforge.jobs.evals.report import Baselines, Report, Reporter
from promptforge.jobs.evals.revision import Revision
from promptforge.jobs.evals.scores import Judge, LuaScore, Scored
from promptforge.jobs.released import import_eval
from promptforge.jobs.results import Line
from promptforge.jobs.runner import RowWarnings, Runner, Task, name_of
from promptforge.jobs.runs import EVAL, MICROSECONDS, TUNING, RowResult, failure, spec_for, without_fallbacks
from promptforge.jobs.temporal import REFUSED
from promptforge.jobs.temporal.judging import JUDGED, JUDGED_MASKED, Checks, workers_score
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


class Entrant(NamedTuple):
    """A variant of the plan, or another version of one, that can be measured."""

    number: int  # as `variant` in the job's rows. The plan's variants come first
    paced_as: int  # the number of the plan's variant
    variant: Variant
    version: _Version
    series: tuple[object, ...]  # what tells its runs from those of the others
    figures: VariantFigures
    warnings: RowWarnings


OnLine = Callable[[int, Line], None]  # is given the number of an entrant and each of its scored lines


def _held_out(row: Row, shared: RunSpec) -> tuple[str, ...]:
    """What keeps a variant from finding this row, with its label, among the examples that it searches."""
    if not any(map(is_table, shared.files)) or all(plugin.id != FILES for plugin in shared.program.plugins):
        return ()
    inputs = [cell_text(value) for value in row.values.values() if not isinstance(value, bytes)]
    others = [text for text in map(cell_text, row.columns.values()) if text.strip() and text not in inputs]
    return (max(inputs, key=len), *others) if inputs else ()


class Evaluation:
    """Making one finds the faults of the eval file, its programs and its data before anything is spent."""

    def __init__(self, path: Path, given: Given, config: Config, hooks: Hooks, note: Note, kind: str = EVAL) -> None:
        """`given` has the options, since each file makes its own spec of them. `config` includes those of `hooks`.

        A job of the `kind` TUNING has only the first variant and score, and a history apart from the file's evals.
        """
        self._config, self._interruption, self._note, self._kind = config, hooks.interruption, note, kind
        job = self.options = job_spec(given)
        plan = self.plan = Plan(EvalFile(path, config.limits), given, config, note)
        uses_listed_models = not job.temporal and all(split_choice(own)[0] for own in given.get("models") or ())
        if faults := plan.faults + (plan.unknown_models() if uses_listed_models else []):
            raise faults[0]
        if kind == TUNING:
            plan.keep_first()
        self._revision = None if job.against is None else Revision(job.against, path.parent, config.limits)
        self._incomparable: dict[int, str] = {}  # why a variant cannot run as the revision has it
        self._older = self._older_versions(self._revision) if self._revision else {}
        self.row_count = plan.row_count
        self.run_count = self.row_count * job.repeat * (len(plan.variants) + len(self._older))
        if self.run_count > _MOST_RUNS:
            message = f"an eval holds {_MOST_RUNS:,} runs, and this one has {self.run_count:,}"
            raise usage_error(message, f"pass a smaller {spelled('repeat')} or {spelled('limit')}")
        sources = [source for program in plan.programs for source in program.sources.values()]
        self.secrets = secrets_of(config).without_dummies_in(*sources).for_results()
        specs = [variant.shared for variant in plan.variants]
        self._shared = specs[0]  # for the options that all have alike
        self._runner = Runner(kind, specs, job, config, without_fallbacks(hooks, config), note)
        if self._shared.is_deferred:
            from promptforge.runtime.deferred.calls import require_deferrable

            for judge in plan.judges:
                require_deferrable(judge.shared, routes_for(judge.shared, config))
        self.entrants: list[Entrant] = []
        self._judges: dict[str, _Version] = {}
        self._labels: dict[str, Labels] = {judge.name: {} for judge in plan.judges if judge.label}
        self._judging = Totals()
        self.kept_rows: dict[int, Row] = {}  # if any, `measure` takes its rows from these and reads no data
        self.on_run: Callable[[Line], None] | None = None  # is given the line of each run, a judge's too
        self._previous: dict[str, Any] = {}  # the figures of the last eval of this file that has any
        self._left = 0
        self._threads = Workers()  # for the scores
        self.record: JobRecord

    def _older_versions(self, revision: Revision) -> dict[int, Variant]:
        """Those that differ from the variant of that number."""
        older = {}
        for index, variant in enumerate(self.plan.variants):
            try:
                version = self.plan.as_of(revision, variant)
            except PromptError as error:
                self._incomparable[index] = error.message
                continue
            if _texts_of(version) != _texts_of(variant):
                older[index] = version
        return older

    @asynccontextmanager
    async def opened(self, runtime: Runtime, helpers: Sequence[RunSpec] = ()) -> AsyncIterator[None]:
        """The eval runs inside this, and its record can be read until it ends. `helpers` are for `run_helper`."""
        async with self._runner.connected(runtime):
            self.record = JobRecord(self._runner.journal, await self._new_job())
            for index, variant in enumerate(self.plan.variants):
                await self.enter(variant, index)
            for index, variant in self._older.items():
                await self.enter(variant, index, f"at {self.options.against}")
            for judge in self.plan.judges:
                self._judges[judge.name], _ = await self._version_of(judge.shared)
            if self._shared.max_cost is not None:  # it bounds what is paid now, so earlier results are free
                versions = (*(own.version for own in self.entrants), *self._judges.values())
                await self._runner.bound_cost([*(own.shared for own in versions), *helpers], {})
            with closing(self._threads):
                yield

    async def enter(self, variant: Variant, paced_as: int, suffix: str = "") -> Entrant:
        """`suffix` sets another version of the plan's variant apart from it, in its name and in the records."""
        version, models = await self._version_of(variant.shared)
        model = ", ".join(dict.fromkeys(models)) or None
        # The first role's model stands for the configured ones, so that a change of a later role's keeps the series.
        series: tuple[object, ...] = os.path.normpath(variant.file), variant.model or "".join(models[:1])
        if self.plan.file.shape.variants:
            series += variant.name, variant.shared.models, variant.shared.arguments
        if suffix:
            name, series = f"{self.entrants[paced_as].figures.name} {suffix}", (*series, suffix)
        else:
            name = self._name_for(variant, model)
        figures = VariantFigures(name, variant.file, model, self.plan.scores, self.row_count, self.options.repeat)
        warnings = self.entrants[paced_as].warnings if suffix else RowWarnings(self._note)
        entrant = Entrant(len(self.entrants), paced_as, variant, version, series, figures, warnings)
        self.entrants.append(entrant)
        return entrant

    def _name_for(self, variant: Variant, model: str | None) -> str:
        """It names the models that answer, unless the eval file has its own name for just those."""
        name = variant.name or variant.file
        if model and (variant.is_overridden or not variant.name):
            name += f" on {model}"
        is_taken = any(own.figures.name == name for own in self.entrants)
        return f"{name} ({len(self.entrants) + 1})" if is_taken else name

    def recording(self) -> AbstractAsyncContextManager[None]:
        """The job is running for the length of the block, which fills in its `ending`."""
        return self._runner.recording(self.record)

    def stop(self, error: PromptError) -> None:
        """No more rows start, and `measure` raises this once those under way have ended."""
        self._runner.error = self._runner.error or error

    async def run(self, on_line: OnLine) -> Report:
        """Raises `PromptError` if it stops early, since figures over the rows that happened to end would mislead."""
        async with self.recording():
            await self.measure(self.entrants, range(1, self.row_count + 1), on_line)
            await self.record.flush()
            figures, count = [own.figures for own in self.entrants], len(self.plan.variants)
            older = {own.paced_as: own.figures for own in self.entrants[count:]}
            baselines = Baselines(self._revision, older, self._incomparable, self.record) if self._revision else None
            reporter = Reporter(self.plan, figures[:count], self._labels, baselines)
            report = await in_thread(reporter.report, self._previous, self._judging, self.secrets)  # it reads rows
            self.record.job.ending = {
                "figures": msgspec.structs.asdict(report),
                "exit_status": report.exit_status,
                "differences": await in_thread(reporter.all_differences),
                "versions": [f"{own.version.digest:016x}" for own in self.entrants[:count]],
                "older": list(older),  # the variant of which each further one among the rows is an older version
                "is_limited": self.row_count < len(self.plan.data.digests),
            }
        return report

    async def measure(self, entrants: Sequence[Entrant], rows: Container[int], on_line: OnLine) -> None:
        """Runs and scores the rows with these numbers, into each entrant's figures. Raises as `run` does."""
        runner = self._runner
        self._left = len(entrants) * self.options.repeat * sum(row in rows for row in range(1, self.row_count + 1))
        tasks: list[Iterator[Task]] = [
            chain(*(self._tasks(own, rows) for own in entrants if own.paced_as == index))
            for index in range(len(self.plan.variants))
        ]
        await runner.run_all(tasks, partial(self._run_task, on_line))
        self._raise_if_stopped()

    async def run_helper(self, shared: RunSpec, row: Row) -> Line:
        """A run of a prompt that is no variant, recorded, paced and paid for like the others. It follows `measure`."""
        version, _ = await self._version_of(shared)
        series = f"{self.record.job.run_group}:{digest(shared.program.name, row.digest()):016x}"
        result = await self._run(version, row, series, Task(row, 0, series), Totals())
        self._raise_if_stopped()
        return result.line

    def _raise_if_stopped(self) -> None:
        runner = self._runner
        if runner.error and (self._left or runner.error.reason != OUTAGE):
            raise runner.error
        if self._left or runner.is_interrupted:
            raise interrupted(self._interruption.by if self._interruption else None)

    async def _new_job(self) -> Job:
        """Its notes have `since`: in microseconds, the time before which no reply may be reused.

        Each run's key has that time too, so the job need only pass it on to the rows that a stopped fresh eval never
        reached, and for Temporal, whose submitter has no runs.
        """
        path, journal, now = self.plan.file.path, self._runner.journal, time.time()
        group = f"{self._kind}-{digest(os.path.realpath(path)):016x}"
        await import_eval(journal, group)
        latest = await latest_job(journal, run_group=group)
        finished = await latest_job(journal, run_group=group, finished=True)
        self._previous = finished.ending.get("figures", {}) if finished else {}
        earlier = latest.notes if latest else {}
        is_passed_on = latest and (earlier.get("keeps_since") or "figures" not in latest.ending)
        since = earlier.get("since", 0) if is_passed_on else 0
        notes = {
            "since": int(now * MICROSECONDS) if self.options.is_fresh or not self._shared.is_recorded else since,
            "keeps_since": bool(self.options.temporal or earlier.get("keeps_since")),
            "first_started": earlier.get("first_started", now),
        }
        file = path_to_text(os.path.realpath(path))
        job_id = f"{group}-{os.urandom(8).hex()}"
        return Job(job_id, self._kind, name_of(path), file, group, now, self.run_count, notes=notes)

    async def _version_of(self, shared: RunSpec) -> tuple[_Version, list[str]]:
        """With the names of its models."""
        uses, models = await self._runner.describe(shared)
        shared_digest = identity.shared_digest(shared, uses)
        if not self.options.temporal and identity.has_functions(shared, self._config):
            shared_digest = digest(shared_digest, self.record.job.id)  # so no earlier result stands for it
        return _Version(shared, uses, shared_digest, identity.RowFiles(shared, ())), models

    def _tasks(self, entrant: Entrant, rows: Container[int]) -> Iterator[Task]:
        """A task's key is its series. A row is known by what its run is given, so it may move in the data."""
        data, occurrences = entrant.variant.data, Counter[int]()
        repeated = repeated_among(data.digests)
        for number, row in self.kept_rows.items() or self.plan.rows(data):
            row_digest = data.digests[number - 1]
            if row_digest in repeated:
                occurrences[row_digest] += 1
            name = row_digest, occurrences.get(row_digest, 1)
            for sample in range(self.options.repeat if number in rows else 0):
                series = digest(*entrant.series, name, sample)
                yield Task(row, number, f"{self.record.job.run_group}:{series:016x}", sample, entrant.number)

    async def _run(
        self, version: _Version, row: Row, series: str, task: Task, paid: Totals, checks: Checks | None = None
    ) -> RowResult:
        """Every eval gives a row the same seed and time, so that `math.random` and `sys.when` do not defeat reuse."""
        notes, row_digest = self.record.job.notes, row.digest()
        held_out = _held_out(row, version.shared)
        row_version = digest(version.digest, row_digest, version.row_files.digest_now(row), *held_out)
        key = f"{series}:{notes['since']}-{row_version:016x}"
        seed = f"{row_digest:016x}{digest(task.sample):016x}"
        spec = msgspec.structs.replace(
            spec_for(row, version.shared, key),
            reuse=ANY if version.shared.is_recorded else None,
            sample=task.sample,
            reuses_bad_replies=True,
            held_out=held_out,
            origin=Origin(seed, int(notes["first_started"] * 1000), seed),
        )
        result = await self._runner.run(spec, version.uses, checks, self.entrants[task.variant].paced_as)
        if (spent := result.line.get("paid")) and (spent["calls"] or spent["cost"]):
            paid.add(spent)
        if self.on_run:
            self.on_run(result.line)
        return result

    async def _run_task(self, on_line: OnLine, task: Task) -> None:
        row, entrant = task.row, self.entrants[task.variant]
        figures = entrant.figures
        if row.fault:
            result = failure(row.fault)
        else:
            result = await self._run(entrant.version, row, task.key, task, figures.paid, self._checks_for(row))
        entrant.warnings.notice(f"{figures.file}, row {task.number}", result.line["warnings"])
        line: Line = {"variant": figures.name, "file": figures.file, "model": figures.model}
        line |= {"row": task.number, "repeat": task.sample + 1}
        line |= {key: result.line[key] for key in _KEPT if key in result.line}
        line["scores"] = dict.fromkeys(figures.scores)
        figures.add_run(task, result.line)
        exact = (result.exact or "") if line["ok"] else None
        data = data_of(exact)
        for score in self.plan.scores:
            await self._score(score, task, exact, data, line, result.line)
        line["values"], compared = self.secrets.mask_data([row.columns, line.pop("compared", None)])
        if compared:
            line["compared"] = compared
        for score in self.plan.scores:
            if score.name not in line.get("unlabelled", ()):
                label = score.expected_in(line["values"]) if isinstance(score, LuaScore) else None
                figures.scores[score.name].add(task, line, label)
        await self.record.add(task.job_row(line, to_json(line), result.line["usage"]["cost"]))
        self._left -= 1
        on_line(task.variant, line)

    def _checks_for(self, row: Row) -> Checks:
        checks = Checks()
        for score in self.plan.scores if self.options.temporal else ():
            if isinstance(score, LuaScore):
                checks.add_score(score, row, self.secrets)
        return checks

    async def _score(
        self, score: LuaScore | Judge, task: Task, result: str | None, data: Any, line: Line, run_line: Line
    ) -> None:
        """Adds one score to the line, and any problem with it to the figures. `result` is None if the run failed."""
        figures = self.entrants[task.variant].figures
        if isinstance(score, LuaScore) and score.lacks_label(task.row) and not task.row.fault:
            line.setdefault("unlabelled", []).append(score.name)
            figures.leave_out(score, task)
            return
        if JUDGED in run_line and (isinstance(score, Judge) or score.name not in self._checks_for(task.row).scores):
            row_name = f"{figures.file}, row {task.number}, `{score.name}`"
            self.entrants[task.variant].warnings.notice(row_name, [JUDGED_MASKED])
        scored = None
        try:
            if isinstance(score, Judge):
                scored = await self._judge(score, task, result, line)
            elif result is not None and not (scored := workers_score(run_line, score)):
                scored = await score.value(result, data, task.row, self._config.limits, self._threads)
        except PromptError as error:
            if error.reason in (STILL_RUNNING, REFUSED):
                raise
            line.setdefault("score_errors", {})[score.name] = message = self.secrets.mask(error.message)
            lacks_data = isinstance(score, LuaScore) and score.reads_data and data is None
            figures.add_error(score.name, task, message, error.hint, is_the_variants=lacks_data)
        if scored:
            line["scores"][score.name] = scored.value
            if scored.compared:
                line.setdefault("compared", {})[score.name] = scored.compared
            if scored.reason:
                line.setdefault("reasons", {})[score.name] = scored.reason

    async def _judge(self, judge: Judge, task: Task, result: str | None, line: Line) -> Scored | None:
        """A label is of the data's own `result`, or else of the first variant's. The judge scores that text too."""

        async def ask_about(text: str) -> Line:
            row, series = judge.row_for(text, task.row), f"{task.key}-{digest(judge.file):016x}"
            return (await self._run(self._judges[judge.name], row, series, task, self._judging)).line

        scored = None
        if result is not None:
            judged = await ask_about(result)
            line.setdefault("judge_runs", {})[judge.name] = judged["run"]
            scored = judge.value(judged)
        if (label := judge.label_in(task.row)) is not None and task.variant == task.sample == 0:
            text = judge.labelled_text(task.row)
            of_labelled = scored if text is None or text == result else judge.value(await ask_about(text))
            if of_labelled:
                self._labels[judge.name][task.number] = of_labelled.value, label
                line.setdefault("labels", {})[judge.name] = {"people": label, "judge": of_labelled.value}
        return scored


def _texts_of(variant: Variant) -> dict[str, str]:
    """Git may have changed the line endings on the way to the working tree."""
    return {name: text.replace("\r\n", "\n") for name, text in variant.shared.program.sources.items()}
