"""Builds small pipelines and drives their core, with the real machine and a stand-in model."""

import asyncio
import json
import sys
from pathlib import Path

import psutil
from support.cores import echo

from promptforge.config.settings import Config
from promptforge.contract.effects import EffectError
from promptforge.contract.limits import Limits
from promptforge.contract.setup import Setup
from promptforge.pipeline.core import PipelineCore
from promptforge.pipeline.load import parse_pipeline
from promptforge.system.session import SystemSession


def source_of(*actions, **top):
    """JSON is YAML, and has no quoting to get wrong."""
    data = {"version": "0.0.2", "name": "t", "about": "d", "actions": list(actions), **top}
    return json.dumps(data, indent=1, ensure_ascii=False)


def step(tag, run, action, *val, **more):
    return {"tag": tag, "run": run, "action": action, "val": list(val), **more}


def val(name, data, **more):
    return {"name": name, "data": data, **more}


def core_of(source, events=None, **setup):
    pipeline = parse_pipeline(source, "t.yaml", Limits())
    return PipelineCore(
        pipeline, Setup("t.yaml", source, "00", 0, "run", **setup), ([] if events is None else events).append
    )


def run(source, answer=echo, config=None, run_folder=Path, **setup):
    """`answer` gives the answers to model calls and questions."""
    config = config or Config()
    session = SystemSession(config, run_folder)

    async def perform(effect):
        try:
            if effect.kind == "command":
                return await session.command(effect.request)
            return await session.perform(effect.request) if effect.kind == "system" else answer(effect)
        except EffectError as error:
            return error

    async def drive():
        core = core_of(source, limits=config.limits, **setup)
        latest = core.start()
        pending = list(latest.effects)
        while latest.result is None:
            effect = pending.pop()
            latest = core.deliver(effect, await perform(effect))
            pending += latest.effects
        return latest.result

    return asyncio.run(drive())


def piped(mods, text, **options):
    """What the operators make of `text`."""
    return run(
        source_of(step("out", "value", "{v}", val("v", "query_raw", when="contains", mods=mods))), query=text, **options
    )


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def print_file(path):
    """A command that prints a file of one line. Like the next, it starts no program, which Wine's shell cannot do."""
    return f'read -r line < {path}; printf %s "$line"'


def wait_for_file(path):
    """A command that waits until the file is there, for about half a minute at most."""
    if sys.platform == "win32":
        return f"until [ -e {path} ] || [ $SECONDS -gt 30 ]; do :; done"
    return f"i=0; until [ -e {path} ] || [ $i = 600 ]; do sleep 0.05; i=$((i+1)); done"
