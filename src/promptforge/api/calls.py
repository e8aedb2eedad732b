"""Each call of the API, written once."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, Unpack, cast

from promptforge.api.background import CallBack
from promptforge.api.batch import BatchCall, BatchResult
from promptforge.api.callbacks import Callbacks, function_hooks
from promptforge.api.estimates import BatchEstimate, DryRun, dry_run_of
from promptforge.api.evaluation import EvalResult, run_eval
from promptforge.api.hosts import Host, OwnHost, absolute
from promptforge.api.options import (
    Arguments,
    BatchOptions,
    CallbackOptions,
    DryRunOptions,
    EvalOptions,
    Model,
    Options,
    ResumeOptions,
    StrPath,
    TuneOptions,
    check_count,
    check_pruning,
    field_values,
    models_by_role,
)
from promptforge.api.prompt import Prompt, config_and_program, file_and_config, spec_for
from promptforge.api.result import Data, Result, in_python_terms, result_of
from promptforge.api.stream import Feed, Stream
from promptforge.api.tuning import TuneResult, run_tuning, with_writer
from promptforge.api.typed import output_type_for
from promptforge.base.threads import in_thread
from promptforge.contract.errors import Waiting, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.spec import DRY_RUN, EVAL, RESUME, RUN, TUNE, UPDATE
from promptforge.cost.usage import Totals
from promptforge.formats import load_program
from promptforge.journal.journal import RunSummary
from promptforge.runtime import runtime as inner
from promptforge.runtime.hooks import Hooks, given_answer
from promptforge.runtime.options import Given, run_fields
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.waiting import waiting_of

Start = Callable[[Hooks, inner.Runtime], Awaitable[Outcome]]
_Options = TypeVar("_Options", bound=Mapping[str, Any])


@dataclass(frozen=True, slots=True)
class RunInfo:
    id: str
    run_id: str | None  # the caller's name for it
    name: str
    status: str  # running, done, failed, waiting, interrupted or killed
    started: datetime
    seconds: float | None  # these two are known once it has stopped
    usage: Totals | None
    error: dict[str, Any] | None
    waiting: Waiting | None


@dataclass(frozen=True, slots=True)
class FileFinding:
    path: str
    severity: Literal["error", "warning"]
    message: str
    line: int | None
    column: int | None
    hint: str | None
    code: str = ""
    end_line: int | None = None
    end_column: int | None = None


@dataclass(frozen=True, slots=True)
class Removed:
    count: int
    kept: list[Path]  # folders that stay, because each may hold the only copy of an output or of a replaced file


class Calls:
    def __init__(self, host: Host, call_back: CallBack | None = None) -> None:
        """With `call_back`, plain callbacks are called in the thread that waits."""
        self._host, self._call_back = host, call_back
        self._model: Model | Mapping[str, Model] | None = None

    async def arun(
        self,
        file: StrPath | Prompt,
        args: Arguments = None,
        *,
        output_type: type[Data] | None = None,
        **options: Unpack[Options],
    ) -> Result[Data]:
        """Runs a prompt or a pipeline to its end. `args` is a raw string, or the declared arguments by name.

        With `output_type`, the result's `data` is validated as that Pydantic model, dataclass or `TypedDict`.

        Raises `PromptError` if it fails. `run` calls plain callbacks in the calling thread, and Ctrl-C cancels it.
        `arun` runs callbacks and async tools on the caller's loop, and cancelling the task cancels it.
        """
        return await self._run(file, args, output_type, options, None)

    def astream(
        self,
        file: StrPath | Prompt,
        args: Arguments = None,
        *,
        output_type: type[Data] | None = None,
        **options: Unpack[Options],
    ) -> Stream[Data]:
        """A run as an `async with` block, in which the stream yields its events and then has its `result`."""
        return Stream(partial(self._run, file, args, output_type, options))

    async def aresume(
        self, run: str, *, output_type: type[Data] | None = None, **options: Unpack[ResumeOptions]
    ) -> Result[Data]:
        """Goes on with a recorded run, named by its id or its `run_id`.

        `answer` is for the question whose id is `question`, and `reason` tells the model why the answer is no.
        """

        async def start(hooks: Hooks, runtime: inner.Runtime) -> Outcome:
            stopped = await runtime.find(await _id_of(run, runtime))
            return await runtime.resume(stopped, changes, hooks.replace(answer=answer))

        with in_python_terms():
            options, typed = self._with_own_model(options), output_type_for(output_type)
            config = absolute(options.get("config")) or self._host.config_path
            changes = run_fields(field_values(RESUME, options) | {"config": config})
            answer = given_answer(options.get("answer"), options.get("question"), options.get("reason"))
            return result_of(await self._outcome(start, options, options.get("config")), typed)

    async def adry_run(
        self, file: StrPath | Prompt, args: Arguments = None, **options: Unpack[DryRunOptions]
    ) -> DryRun:
        """Lists the requests that a run would make, and estimates their cost. It calls no model, tool or command.

        Raises `PromptError` for a failure before the first request. A later one is the result's `error`.
        """

        async def start(hooks: Hooks, runtime: inner.Runtime) -> Outcome:
            config, program = await config_and_program(runtime, source)
            return await runtime.dry_run(await spec_for(program, given, config.limits), hooks)

        with in_python_terms():
            options = self._with_own_model(options)
            given = field_values(DRY_RUN, {**options, "args": args})
            source, named = file_and_config(file, options.get("config"))
            return dry_run_of(await self._outcome(start, options, named))

    async def areplay(self, recording: StrPath) -> Result:
        """Runs the file that a recording names against that recording. Raises `PromptError` on any difference."""
        with in_python_terms():
            return result_of(await self._host.use(None, lambda runtime: runtime.replay(Path(recording))))

    async def arerecord(self, recording: StrPath, **options: Unpack[CallbackOptions]) -> None:
        """Does what `promptforge test --update` does for one recording. Raises `PromptError` if that fails."""

        async def start(hooks: Hooks, runtime: inner.Runtime) -> Outcome:
            return await runtime.record_again(Path(recording), changes, hooks)

        with in_python_terms():
            options = self._with_own_model(options)
            changes = run_fields(field_values(UPDATE, options) | {"config": None})
            outcome = await self._outcome(start, options, options.get("config"))
            if "recording" not in outcome.saved:  # else any failure is the one that the recording expects
                result_of(outcome)  # which raises the failure

    async def abatch(
        self, file: StrPath | Prompt, data: StrPath, *, out: StrPath, **options: Unpack[BatchOptions]
    ) -> BatchResult:
        """Runs a file for each row of `data` that has no success in `out` yet. A row's failure raises nothing."""
        with in_python_terms():
            source, config = file_and_config(file, options.get("config"))
            callbacks = Callbacks({"on_event": options.get("on_event")}, None, None)
            call = BatchCall(source, Path(data), Path(out), self._with_own_model(options), callbacks.hooks().on_event)
            return await callbacks.report_events_of(self._host.use(config, call.run))

    async def aestimate_batch(
        self, file: StrPath | Prompt, data: StrPath, *, out: StrPath, **options: Unpack[BatchOptions]
    ) -> BatchEstimate:
        """What `batch` would cost with the same arguments, from dry runs of some of its rows. It writes nothing."""
        with in_python_terms():
            source, config = file_and_config(file, options.get("config"))
            call = BatchCall(source, Path(data), Path(out), self._with_own_model(options))
            return await self._host.use(config, call.estimate)

    async def aevaluate(self, path: StrPath, **options: Unpack[EvalOptions]) -> EvalResult:
        """Runs an eval file, paying only for what has changed. An unmet `require` only leaves `ok` false."""
        with in_python_terms():
            options = self._with_own_model(options)
            callbacks = Callbacks({"on_event": options.get("on_event")}, None, None)
            hooks = function_hooks(options).replace(on_event=callbacks.hooks().on_event)
            work = partial(run_eval, Path(path), field_values(EVAL, options), hooks)
            return await callbacks.report_events_of(self._host.use(options.get("config"), work))

    async def atune(self, path: StrPath, *, writer: Model, **options: Unpack[TuneOptions]) -> TuneResult:
        """Has `writer` rewrite the prose of an eval's first variant. Only a proven gain is written, to a new file."""
        with in_python_terms():
            options = self._with_own_model(options)
            callbacks = Callbacks({"on_event": options.get("on_event")}, None, None)
            name, hooks = with_writer(writer, function_hooks(options).replace(on_event=callbacks.hooks().on_event))
            work = partial(run_tuning, Path(path), field_values(TUNE, {**options, "writer": name}), hooks)
            return await callbacks.report_events_of(self._host.use(options.get("config"), work))

    async def acheck(self, *paths: StrPath, config: StrPath | None = None, fix: bool = False) -> list[FileFinding]:
        """Finds the mistakes in these files and folders, running nothing. `fix` first makes the certain edits."""
        with in_python_terms():
            return await in_thread(_findings, list(map(Path, paths)), absolute(config) or self._host.config_path, fix)

    async def aruns(
        self, limit: int | None = 20, *, waiting: bool = False, file: StrPath | None = None
    ) -> list[RunInfo]:
        """The latest recorded runs, newest first. With `waiting`, only those that wait for an answer.

        With `file`, only the runs of that file, and none that an eval made.
        """
        with in_python_terms():
            check_count("limit", limit, 0)
            if file is not None:
                path = str(Path(file).absolute())
                of_file = await self._host.use(None, lambda runtime: runtime.journal.runs_of(path, limit, waiting))
                return list(map(_info, of_file))
            count = -1 if limit is None else limit
            found = await self._host.use(None, lambda runtime: runtime.journal.latest(count, waiting))
        return list(map(_info, found))

    async def areport(self, run: str, *, html: StrPath | None = None) -> dict[str, Any]:
        """All that happened in a recorded run, as `promptforge runs show --json` prints it. `html` gets a page."""
        from promptforge.reports.recorded import read_run
        from promptforge.reports.report import report_json

        async def read(runtime: inner.Runtime) -> dict[str, Any]:
            recorded = await read_run(runtime, await _id_of(run, runtime))
            if html:
                from promptforge.view.page import run_page, save_page

                await in_thread(lambda: save_page(Path(html), run_page(recorded)))
            return await in_thread(report_json, recorded)

        with in_python_terms():
            return await self._host.use(None, read)

    async def aremove_runs(self, *runs: str) -> Removed:
        """Removes these runs with their folders. If one is unknown or running, it removes none."""
        from promptforge.journal.removal import remove_named

        async def remove(runtime: inner.Runtime) -> Removed:
            removed = await remove_named(runtime.journal, [await _id_of(run, runtime) for run in runs])
            return Removed(removed.count_of_runs, removed.replaced)

        with in_python_terms():
            return await self._host.use(None, remove)

    async def aprune_runs(
        self, *, older_than: timedelta | None = None, keep: int | None = None, outputs: bool = False
    ) -> Removed:
        """Removes the runs that are older than `older_than` and not among the latest `keep`, by default after 30 days.

        Runs that are running or waiting stay. So does one with an output or a replaced file, unless `outputs` is set.
        """
        from promptforge.journal.removal import prune

        with in_python_terms():
            check_pruning(older_than, keep)
            days = None if older_than is None else older_than / timedelta(days=1)
            pruned = await self._host.use(None, lambda runtime: prune(runtime.journal, days, keep, outputs))
        return Removed(pruned.count_of_runs, pruned.outputs + pruned.replaced)

    async def _run(
        self, file: StrPath | Prompt, args: Arguments, output_type: object, options: Options, feed: Feed | None
    ) -> Result:
        with in_python_terms():
            options, typed = self._with_own_model(options), output_type_for(output_type)
            given = field_values(RUN, {**options, "args": args})
            source, config = file_and_config(file, options.get("config"))
            start = partial(_start, source, given, options.get("replay"))
            return result_of(await self._outcome(start, options, config, feed), typed)

    def _with_own_model(self, options: _Options) -> _Options:
        return cast(_Options, {**options, "model": self._model}) if self._model else options

    async def _outcome(
        self, start: Start, options: CallbackOptions, config: StrPath | None, feed: Feed | None = None
    ) -> Outcome:
        """The run is on its host's loop, and the caller's async functions are on the current one."""
        callbacks = Callbacks(options, self._call_back, feed)
        return await callbacks.report_events_of(self._host.use(config, partial(start, callbacks.hooks())))


class Runtime(Calls):
    """The async calls, with connections, a journal and a thread that end with its block."""

    def __init__(self, config: StrPath | None = None, *, model: Model | Mapping[str, Model] | None = None) -> None:
        """`model` serves every call, in place of any that the call names, so that a test can replace a service's."""
        models_by_role(model)  # which refuses a wrong type
        self._own = OwnHost(config)
        super().__init__(self._own)
        self._model = model

    async def __aenter__(self) -> Self:
        with in_python_terms():
            self._own.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._own.close()

    # Nothing may block its owner's loop, so the plain names are awaited too.
    run, resume, replay, stream = Calls.arun, Calls.aresume, Calls.areplay, Calls.astream
    batch, check, runs, report = Calls.abatch, Calls.acheck, Calls.aruns, Calls.areport
    evaluate, dry_run, estimate_batch = Calls.aevaluate, Calls.adry_run, Calls.aestimate_batch
    rerecord, remove_runs, prune_runs = Calls.arerecord, Calls.aremove_runs, Calls.aprune_runs
    tune = Calls.atune


async def _start(
    file: Path | Program, given: Given, recording: StrPath | None, hooks: Hooks, runtime: inner.Runtime
) -> Outcome:
    if recording:  # it needs no model, so its project needs no trust
        program = load_program(file, Limits()) if isinstance(file, Path) else file
        return await runtime.replay(Path(recording), await spec_for(program, given, Limits()), hooks)
    config, program = await config_and_program(runtime, file)
    return await runtime.run(await spec_for(program, given, config.limits), hooks.replace(config=config))


async def _id_of(name: str, runtime: inner.Runtime) -> str:
    """Only a whole id counts. The command line takes a part, but a service's `17` must not find another's run."""
    if not isinstance(name, str):
        raise TypeError(f"a run is named by a string, not {type(name).__name__}")
    found = await runtime.journal.find_exactly(name)
    if not found:
        raise usage_error(f"there is no recorded run `{name}`", "`promptforge.runs()` lists them")
    return found.id


def _info(run: RunSummary) -> RunInfo:
    ending, usage = run.ending, None
    if "usage" in ending:
        usage = Totals()
        usage.add(ending["usage"])
    started = datetime.fromtimestamp(run.started, UTC)
    seconds, error, waiting = ending.get("seconds"), ending.get("error"), waiting_of(run)
    return RunInfo(run.id, run.key, run.name, run.status, started, seconds, usage, error, waiting)


def _findings(paths: list[Path], config: Path | None, fix: bool) -> list[FileFinding]:
    from promptforge.checks.files import find_files
    from promptforge.checks.fixes import fix_files
    from promptforge.jobs.evals.checking import check_paths

    if not paths:
        raise TypeError("`check` takes at least one file or folder")
    for path in paths:
        if not path.exists():
            raise usage_error(f"{path} does not exist")
    if fix:
        fix_files(list(find_files(paths)), config)
    return [
        FileFinding(
            str(checked.path),
            own.severity,
            own.message,
            own.line,
            own.column,
            own.hint,
            own.code,
            own.end_line,
            own.end_column,
        )
        for checked in check_paths(paths, config)[1]
        for own in checked.findings
    ]
