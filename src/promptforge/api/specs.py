"""Turns a call's keyword arguments into what the runtime takes."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from pathlib import Path
from typing import Any

from promptforge.api.options import (
    Plugin,
    SharedOptions,
    function_name,
    models_by_role,
)
from promptforge.base.threads import in_thread, on_loop
from promptforge.config.settings import Config, ModelSpec, PluginSpec
from promptforge.contract.chat import Message
from promptforge.contract.errors import usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.plugins import BUILT_IN
from promptforge.contract.program import Program
from promptforge.contract.spec import RunSpec
from promptforge.formats import load_program
from promptforge.models.in_process import function_model
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.options import Given, run_spec
from promptforge.runtime.runtime import Runtime


async def config_and_program(runtime: Runtime, file: Path | Program) -> tuple[Config, Program]:
    config = runtime.config_in(Path(file if isinstance(file, Path) else file.path).parent)
    return config, load_program(file, config.limits) if isinstance(file, Path) else file


async def spec_for(program: Program, given: Given, limits: Limits) -> RunSpec:
    if given.get("files"):  # a folder may take long to read
        return await in_thread(run_spec, program, given, limits)
    return run_spec(program, given, limits)


def job_hooks(options: SharedOptions) -> Hooks:
    """The caller's own models and Plugins, for every row. Its async functions run on the current loop."""
    return Hooks(plugins=plugin_specs(options), models=function_models(options), tool_loop=asyncio.get_running_loop())


def with_functions(config: Config, hooks: Hooks) -> Config:
    return replace(config, models={**config.models, **hooks.models}, plugins={**config.plugins, **hooks.plugins})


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
        function_model(function_name(model, role), partial(_call_on, loop, model))
        for role, model in models_by_role(options.get("model")).items()
        if not isinstance(model, str)
    ]
    return {spec.name: spec for spec in specs}


async def _call_on(loop: asyncio.AbstractEventLoop, function: Callable[..., Any], messages: list[Message]) -> object:
    if iscoroutinefunction(function):
        return await on_loop(loop, partial(function, messages))
    reply = await in_thread(function, messages)
    return await on_loop(loop, lambda: reply) if isawaitable(reply) else reply
