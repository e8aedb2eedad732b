"""Turns a call's keyword arguments into what the runtime takes."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from promptforge.api.options import (
    Arguments,
    BatchOptions,
    Content,
    EvalOptions,
    Model,
    Options,
    Plugin,
    ResumeOptions,
    SharedOptions,
    StartOptions,
    StrPath,
)
from promptforge.base.code_digest import code_digest
from promptforge.base.json import to_json
from promptforge.base.threads import in_thread, on_loop
from promptforge.checks.plugin_globals import without_plugin_globals
from promptforge.config.settings import Config, ModelSpec, PluginSpec
from promptforge.contract.chat import Message
from promptforge.contract.errors import usage_error, with_place
from promptforge.contract.limits import Limits
from promptforge.contract.plugins import BUILT_IN
from promptforge.contract.program import Program
from promptforge.contract.spec import RunSpec
from promptforge.formats import load_program, store_path_fault
from promptforge.models.in_process import FUNCTION, function_model
from promptforge.runtime.files import GatheredFiles, gather_files, read_input
from promptforge.runtime.runtime import Runtime
from promptforge.runtime.stopped import Changes

if TYPE_CHECKING:
    from promptforge.jobs.batch import BatchSpec


async def config_and_program(runtime: Runtime, file: Path | Program) -> tuple[Config, Program]:
    config = runtime.config_in(Path(file if isinstance(file, Path) else file.path).parent)
    return config, load_program(file, config.limits) if isinstance(file, Path) else file


async def spec_for(program: Program, args: Arguments, options: Options, limits: Limits) -> RunSpec:
    record = options.get("record", True)
    return msgspec.structs.replace(
        await shared_spec(program, args, options, limits),
        fail_if=options.get("fail_if"),
        is_recorded=bool(record),
        recording=_path(record) if isinstance(record, str | PathLike) else None,
        expects_failure=options.get("expect_failure", False),
        reuse=options.get("reuse"),
        key=options.get("run_id"),
        output=_path(options.get("output")),
        save=_path(options.get("save")),
    )


async def shared_spec(program: Program, args: Arguments, options: StartOptions, limits: Limits) -> RunSpec:
    """With what a run and the rows of a batch have alike."""
    given, named_files = options.get("input"), options.get("files")
    files, skipped_files = await in_thread(_store_files, named_files, limits) if named_files else ({}, None)
    spec = RunSpec(
        program,
        _with_json_texts(args, program),
        input=None if given is None else _bytes_of(given, "the input", limits),
        files=files,
        skipped_files=skipped_files,
        concurrency=options.get("concurrency"),
    )
    return with_shared_options(spec, options)


def with_shared_options(spec: RunSpec, options: SharedOptions) -> RunSpec:
    return msgspec.structs.replace(
        spec,
        models=model_choices(options),
        max_calls=options.get("max_calls"),
        max_cost=options.get("max_cost"),
        is_deferred=options.get("defer", False),
        assume_yes=options.get("yes", False),
    )


async def batch_spec(
    program: Program, data: Path, out: Path, config: Config, options: BatchOptions
) -> tuple["BatchSpec", list[str]]:
    """The batch, and the warnings that are given once for all of its rows."""
    from promptforge.jobs.batch import BatchSpec

    shared = await shared_spec(program, options.get("args") or {}, options, config.limits)
    warnings = [shared.skipped_files] if shared.skipped_files else []
    findings = without_plugin_globals(program.findings, config)
    warnings += [with_place(own.message, own.file, own.line) for own in findings]
    shared = msgspec.structs.replace(
        shared, skipped_files=None, concurrency=None, warns_of_findings=False, is_recorded=options.get("record", True)
    )
    spec = BatchSpec(
        shared,
        data,
        out,
        column=options.get("column"),
        keep_earlier=options.get("keep_earlier", False),
        limit=options.get("limit"),
        concurrency=options.get("concurrency"),
        temporal=options.get("temporal"),
        task_queue=options.get("task_queue", "promptforge"),
    )
    return spec, warnings


def changes_for(options: ResumeOptions, config: Path | None) -> Changes:
    return Changes(
        config=config,
        models=model_choices(options),
        max_calls=options.get("max_calls"),
        max_cost=options.get("max_cost"),
        is_deferred=options.get("defer", False),
        fail_if=options.get("fail_if"),
        assume_yes=options.get("yes", False),
        output=_path(options.get("output")),
        save=_path(options.get("save")),
    )


def with_functions(config: Config, options: BatchOptions | EvalOptions) -> Config:
    """With the caller's own models and Plugins, for every row."""
    models, plugins = function_models(options), plugin_specs(options)
    if options.get("temporal") and (models or plugins):
        raise usage_error("functions cannot be sent to Temporal's workers", "put them in the workers' configuration")
    return replace(config, models=config.models | models, plugins=config.plugins | plugins)


def plugin_specs(options: SharedOptions) -> dict[str, PluginSpec]:
    specs = {}
    for name, given in (options.get("plugins") or {}).items():
        plugin = given if isinstance(given, Plugin) else Plugin(given)
        if not isinstance(plugin.functions, Sequence) or not all(map(callable, plugin.functions)):
            raise TypeError(f"the Plugin {name} must be a list of functions")
        if name in BUILT_IN:
            raise usage_error(f"{name} is built in, and cannot be replaced")
        ask = plugin.ask if isinstance(plugin.ask, bool) else tuple(plugin.ask)
        specs[name] = PluginSpec(functions=plugin.functions, trusted=plugin.trusted, ask=ask)
    return specs


def function_models(options: SharedOptions) -> dict[str, ModelSpec]:
    """Like tools, async ones run on the current loop and plain ones in threads."""
    loop = asyncio.get_running_loop()
    specs = [
        function_model(_name_of(model, role), partial(_call_on, loop, model), code_digest(model))
        for role, model in _models_by_role(options).items()
        if not isinstance(model, str)
    ]
    return {spec.name: spec for spec in specs}


async def _call_on(loop: asyncio.AbstractEventLoop, function: Callable[..., Any], messages: list[Message]) -> object:
    if iscoroutinefunction(function):
        return await on_loop(loop, partial(function, messages))
    reply = await in_thread(function, messages)
    return await on_loop(loop, lambda: reply) if isawaitable(reply) else reply


def _models_by_role(options: SharedOptions) -> dict[str | None, Model]:
    given = options.get("model") or {}
    models: dict[str | None, Model] = dict(given.items()) if isinstance(given, Mapping) else {None: given}
    for model in models.values():
        if not isinstance(model, str) and not callable(model):
            raise TypeError(f"a model is a name or a function, not {type(model).__name__}")
    return models


def model_choices(options: SharedOptions) -> tuple[str, ...]:
    choices = []
    for role, model in _models_by_role(options).items():
        name = model if isinstance(model, str) else f"{FUNCTION}:{_name_of(model, role)}"
        choices.append(name if role is None else f"{role}={name}")
    return tuple(choices)


def _name_of(function: object, role: str | None) -> str:
    """The role tells two lambdas apart."""
    name = str(getattr(function, "__name__", type(function).__name__)).strip("<>")
    return f"{name}.{role}" if role else name


def _with_json_texts(args: Arguments, program: Program) -> Arguments:
    """A list or a dict that is given for a string argument goes as its JSON."""
    if not isinstance(args, Mapping):
        return args
    parameters, values = program.signature.parameters, dict(args)
    for name, value in args.items():
        if isinstance(value, list | tuple | dict) and name in parameters and parameters[name].type == "string":
            try:
                values[name] = to_json(value).decode()
            except (TypeError, ValueError, RecursionError) as error:
                raise usage_error(f"argument `{name}` has no JSON form: {error}") from None
    return values


def paths_in(files: Iterable[StrPath]) -> tuple[Path, ...]:
    """One path alone counts as a list of one."""
    return tuple(map(Path, [files] if isinstance(files, str | PathLike) else files))


def _path(path: StrPath | None) -> Path | None:
    return Path(path) if path else None


def _store_files(files: Mapping[str, Content] | Iterable[StrPath], limits: Limits) -> GatheredFiles:
    if not isinstance(files, Mapping):
        return gather_files(paths_in(files), limits)
    for name in files:
        if fault := store_path_fault(name):
            raise usage_error(f"{name} cannot be in the store: {fault}")
    return GatheredFiles({name: _bytes_of(content, name, limits) for name, content in files.items()}, None)


def _bytes_of(content: Content, what: str, limits: Limits) -> bytes:
    if isinstance(content, PathLike):
        return read_input(Path(content), limits)
    if not isinstance(content, str | bytes):
        raise TypeError(f"{what} must be text, bytes or a Path, not {type(content).__name__}")
    try:
        return content.encode() if isinstance(content, str) else content
    except UnicodeEncodeError:
        raise usage_error(f"{what} is not valid UTF-8") from None
