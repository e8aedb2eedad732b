"""One run, from a `Job` to its `Outcome`."""

import asyncio
import os
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

from promptforge.effects import Event
from promptforge.errors import PromptError, interrupted
from promptforge.folders import data_folder
from promptforge.harness.arguments import fill_arguments
from promptforge.harness.driver import Driver
from promptforge.harness.job import Job, Outcome
from promptforge.harness.performer import Performer
from promptforge.harness.requirements import check_requirements
from promptforge.harness.runtime import Runtime
from promptforge.harness.stepper import Stepper
from promptforge.inputs import Setup
from promptforge.limits import Limits
from promptforge.models.binding import bind_roles
from promptforge.prompt.tree import Prompt


def run_folder(run_id: str) -> Path:
    """Holds the files that a run leaves. It is made on first use, for the user alone."""
    runs = data_folder() / "runs"
    runs.mkdir(mode=0o700, parents=True, exist_ok=True)
    (runs / run_id).mkdir(mode=0o700, exist_ok=True)
    return runs / run_id


class Session:
    def __init__(self, runtime: Runtime, job: Job) -> None:
        self.outcome = Outcome()
        self._runtime, self._job = runtime, job
        self._events: deque[Event] = deque()  # the core's, on their way from its thread to the loop's

    async def run(self) -> Outcome:
        """A failure is in the outcome. Cancellation is raised, and leaves `self.outcome` complete."""
        try:
            self.outcome.result = await self._run()
        except PromptError as error:
            self.outcome.error = self._located(error)
        except asyncio.CancelledError:
            self.outcome.error = interrupted()
            raise
        return self.outcome

    def show(self, event: Event) -> None:
        if event.kind == "log":
            self.outcome.logs.append(event.text)
        elif event.kind == "warning":
            line = (event.data or {}).get("line")
            self.outcome.warnings.append(f"line {line}: {event.text}" if line else event.text)
        elif event.kind == "reply":
            self.outcome.usage.add(event.data or {}, event.text)
        if self._job.on_event:
            self._job.on_event(event)

    async def _run(self) -> str:
        runtime, job, setup = self._runtime, self._job, self._new_setup()
        fill_arguments(setup, job)
        performer = Performer(
            job, setup, runtime.config, runtime.client, lambda: run_folder(setup.execution), self.show
        )
        try:
            await self._prepare(setup, performer)
            self.outcome.run = setup.execution
            return await self._drive(setup, performer)
        finally:
            await performer.plugins.close()

    def _new_setup(self) -> Setup:
        job, now = self._job, time.time()
        run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{os.urandom(4).hex()}"
        setup = Setup(job.program.path, job.program.source, os.urandom(16).hex(), int(now * 1000), run_id)
        setup.has_operator = job.operator is not None
        setup.system_text, setup.roles_fell_back = job.system_text, job.roles_fell_back
        return setup

    async def _prepare(self, setup: Setup, performer: Performer) -> None:
        job, config = self._job, self._runtime.config
        routes = job.routes or {
            role: [spec] for role, spec in bind_roles(config, job.program.roles, job.models).items()
        }
        performer.routes = routes
        setup.limits = _limits(
            config.limits, job, [spec.concurrency or 0 for specs in routes.values() for spec in specs]
        )
        setup.roles = {role: await self._runtime.client.describe(specs[0]) for role, specs in routes.items() if specs}
        if isinstance(prompt := job.program.tree, Prompt):
            plugins = await performer.plugins.activate(prompt.front.plugins)
            check_requirements(prompt.front, plugins, setup.roles, config)
            for plugin, reason in plugins.failed.items():
                self.show(Event("warning", f"the optional Plugin {plugin} could not start: {reason}"))
            setup.plugins = plugins.active

    async def _drive(self, setup: Setup, performer: Performer) -> str:
        core = self._job.program.new_core(setup, self._events.append)
        stepper = Stepper(core, self._runtime.workers, self._show_core_events)
        try:
            result = await Driver(stepper, performer.perform, []).drive(await stepper.run(core.start))
        finally:
            if not stepper.abandoned:
                core.close()
            self._show_core_events()
            self.outcome.files = core.files()
        self._collect_output()
        return result

    def _show_core_events(self) -> None:
        for _ in range(len(self._events)):
            self.show(self._events.popleft())

    def _collect_output(self) -> None:
        tree = self._job.program.tree
        if isinstance(tree, Prompt) and (output := tree.front.output):
            self.outcome.output = self.outcome.files.get(output.path)
            if self.outcome.output is None:
                message = f"the declared output {output.path} was not written"
                self.show(Event("warning", message, data={"line": output.line}))

    def _located(self, error: PromptError) -> PromptError:
        program = self._job.program
        if error.kind != "Usage" and error.path in (None, program.path):
            error.path, error.source = program.path, program.source
            error.name = error.name or program.name
            if error.line and not error.column:
                line = program.source.split("\n", error.line)[error.line - 1 :][:1] or [""]
                error.column = len(line[0]) - len(line[0].lstrip(" \t")) + 1
        return error


def _limits(limits: Limits, job: Job, model_concurrencies: list[int]) -> Limits:
    """Unless a limit is set, a run may keep its most capable model busy."""
    is_set = limits.concurrency != Limits().concurrency
    concurrency = limits.concurrency if is_set else max([limits.concurrency, *model_concurrencies])
    most_calls = limits.model_calls if job.max_calls is None else job.max_calls
    return replace(limits, concurrency=job.concurrency or concurrency, model_calls=most_calls)
