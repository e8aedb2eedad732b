"""Drives a `Runtime` in this process, and stops its runs at chosen points."""

import asyncio
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from support.postgres import sql

from promptforge.contract.effects import Effect
from promptforge.contract.limits import Limits
from promptforge.contract.spec import RunSpec
from promptforge.formats import load_program
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.runtime import Runtime


class Person:
    """An operator who gives these answers in turn, and never answers once they have run out."""

    def __init__(self, *answers):
        self.answers, self.questions = list(answers), []

    async def ask(self, text):
        self.questions.append(text)
        return self.answers.pop(0) if self.answers else await asyncio.Future()

    async def confirm(self, tag, text):
        return await self.ask(f"{tag}: {text}")


def run(path, operator=None, plugins=None, stop_when=None, **spec):
    """The outcome and the events. The run is cancelled once `stop_when` holds for an event."""
    spec = RunSpec(load_program(Path(path), Limits()), **spec)
    return _go(lambda runtime, hooks: runtime.run(spec, hooks), operator, plugins, stop_when)


def resume(operator=None, plugins=None, stop_when=None, **changes):
    """As `run`, for the latest run."""

    async def start(runtime, hooks):
        return await runtime.resume(await runtime.find(None), changes, hooks)

    return _go(start, operator, plugins, stop_when)


def in_records(statement):
    """Its rows, from whichever database holds the test's records."""
    if address := os.environ.get("PROMPTFORGE_RECORDS"):
        return sql(address, statement)
    with closing(sqlite3.connect(Path(os.environ["PROMPTFORGE_HOME"], "records.db"), isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def kill(monkeypatch, path, when, **options):
    """Leaves the records as a kill would have, just after `when` held for an event."""
    home = Path(os.environ["PROMPTFORGE_HOME"])
    copy = Path(tempfile.mkdtemp(dir=home))
    shutil.copy(home / "config.toml", copy)

    async def copy_records(runtime):
        if runtime.journal.database.is_shared:  # nothing is copied there: the run loses its claim and its owner
            for _ in range(3):  # lets the writes that are due arrive
                await runtime.journal.database.write()
            in_records("UPDATE runs SET claim = 0, owner = NULL WHERE status = 'running'")
            return
        with (
            closing(sqlite3.connect(home / "records.db")) as records,
            closing(sqlite3.connect(copy / "records.db")) as backup,
        ):
            records.backup(backup)

    spec = RunSpec(load_program(Path(path), Limits()))
    operator, plugins = options.get("operator"), options.get("plugins")
    _go(lambda runtime, hooks: runtime.run(spec, hooks), operator, plugins, when, copy_records)
    monkeypatch.setenv("PROMPTFORGE_HOME", str(copy))


def _go(start, operator, plugins, stop_when, before_stopping=None):
    events, outcomes = [], []

    async def main():
        is_due = asyncio.Event()

        def on_event(event):
            events.append(event)
            if stop_when and stop_when(event):
                is_due.set()

        async with Runtime() as runtime, asyncio.timeout(60):
            task = asyncio.create_task(start(runtime, Hooks(operator, on_event, True, outcomes.append, plugins or {})))
            task.add_done_callback(lambda _: is_due.set())
            await is_due.wait()
            if not task.done():
                await asyncio.sleep(0)  # lets the journal write what is due
                if before_stopping:
                    await before_stopping(runtime)
                task.cancel("the test")
            with suppress(asyncio.CancelledError):
                await task

    asyncio.run(main())
    return outcomes[0], events


def call_of(kind):
    """For `stop_when`: an effect of this kind has started."""
    return lambda event: event.kind == "call" and event.effect.kind == kind


def change_effects(monkeypatch, change):
    """Applies `change` to each effect that a core makes. The runtime's own questions have a `#` in their chain."""
    build = Effect.__init__

    def build_changed(effect, *arguments, **named):
        build(effect, *arguments, **named)
        if "#" not in effect.chain:
            change(effect)

    monkeypatch.setattr(Effect, "__init__", build_changed)
