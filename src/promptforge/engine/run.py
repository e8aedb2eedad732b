"""One run of one prompt, and the life of its tasks. A child prompt has a `Run` of its own on the same scheduler."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, Literal

from promptforge.contract.effects import Answer, Effect, Kind
from promptforge.contract.envelope import wrap_untrusted
from promptforge.contract.errors import PromptError
from promptforge.contract.events import Warned
from promptforge.contract.program import qualified
from promptforge.engine.arguments import derive_arguments
from promptforge.engine.claims import Claims
from promptforge.engine.faults import Fault
from promptforge.engine.library import File
from promptforge.engine.shared import Shared
from promptforge.engine.state import NO_VAR, Chain, Parking, SectionEntry, Task
from promptforge.engine.store import Store
from promptforge.prompt.tree import Section


class Run:
    def __init__(self, shared: Shared, file: File, store: Mapping[str, bytes], callers: tuple[str, ...] = ()) -> None:
        """`callers` has the place of each `prompts.run` that led here, the nearest first."""
        self.shared, self.callers = shared, callers
        self.limits, self.emit, self.walk = shared.limits, shared.emit, shared.walk
        self.scheduler, self.vms = shared.scheduler, shared.vms
        self.var_allowance, self.images = shared.var_allowance, shared.images

        self.bound = bound = shared.prompts[file.name]
        self.prompt, self.file, self.setup = bound.prompt, bound.file, bound.setup
        self.catalog, self.slots = bound.catalog, bound.slots
        self.blocks_by_line, self.scanned_prose = bound.blocks_by_line, bound.scanned_prose

        self.store = Store(store, self.limits)
        self.claims = Claims()
        self.always_offered: dict[str, str | None] = {}  # alias -> description override
        self.default_role: str | None = None

    def child(self, file: File, store: Mapping[str, bytes], position: int | None) -> Run:
        """The run of a prompt that this one calls at `position`."""
        caller, line = self.place(position)
        return Run(self.shared, file, store, (f"{caller or self.shared.library.first.name}:{line}", *self.callers))

    def result_without_return(self) -> str:
        """A child's store ends with it, so a declared output is handed to its caller."""
        output, files = self.prompt.front.output, self.store.files()
        if self.callers and output and output.path in files:
            return files[output.path].decode()
        return "done"

    def place(self, position: int | None) -> tuple[str | None, int | None]:
        return self.shared.library.place(self.file, position)

    def place_of(self, fault: Fault) -> tuple[str | None, int | None]:
        return (fault.file, fault.line) if fault.is_located else self.place(fault.line)

    def locate(self, fault: Fault) -> None:
        """Gives a fault that leaves this prompt its file, and the calls that led there. The first to do so counts."""
        if not fault.is_located:
            self.locate_error(fault)
            fault.is_located = True

    def locate_error(self, error: Fault | PromptError) -> None:
        error.file, error.line = self.place(error.line)
        if self.callers:
            trail = "called from " + ", ".join(self.callers)
            error.detail = f"{error.detail}; {trail}" if error.detail else trail

    def warn(self, message: str, position: int | None = None, hint: str | None = None) -> None:
        file, line = self.place(position)
        self.emit(Warned(text=message, line=line, hint=hint, file=file))

    def check_may_go_on(self) -> None:
        if error := self.shared.halted or self.shared.overdue():
            raise error

    def perform(
        self, entry: SectionEntry, kind: Kind, request: Any, acts: bool = False, may_be_caught: bool = False
    ) -> Parking[tuple[Effect, Answer]]:
        chain = entry.chain
        if kind == "chat" and self.file:
            request = request | {"role": qualified(request["role"], self.file)}
        file, line = self.place(entry.line)
        effect = Effect(chain.id, chain.effects, kind, request, entry.section.name, line, acts, file, may_be_caught)
        effect.is_internal = chain.works_for_a_compactor
        chain.effects += 1
        blocked = "chat" if kind == "chat" else "tool_call"
        return effect, (yield from self.scheduler.await_answer(chain.task, effect, blocked))

    def spawn(self, owner: Chain, target: Section, input: str | None, origin: Literal["author", "model"]) -> Task:
        arguments = owner.arguments if input is None else derive_arguments(self.prompt.front, input, self.setup.edition)
        task = Task(owner.next_child_id(), target, owner, arguments, owner.var, owner.limit, origin, run=self)
        owner.tasks[task.id] = owner.live_tasks[task.id] = owner.unjoined_tasks[task.id] = task
        self.claims.spawn(task)
        self.scheduler.admission.enqueue(task)
        return task

    def join(self, task: Task) -> None:
        """Orders all that an ended task did in the store before its owner's next step."""
        if task.owner and task.owner.unjoined_tasks.pop(task.id, None):
            self.claims.join(task)

    def stop(self, task: Task, state: Literal["cancelled", "abandoned"]) -> None:
        if task.live:
            task.state = state
            if task.fiber:
                task.fiber.close()
            self._ended(task)

    def end_chain(self, chain: Chain) -> None:
        for task in list(chain.unjoined_tasks.values()):
            self.stop(task, "abandoned")
            self.join(task)
            if task.fault and not task.delivered:
                message = f"task `{task.id}` failed, and nothing waited on it: {task.fault.message}"
                file, line = self.place_of(task.fault)
                self.emit(Warned(text=message, line=line, file=file))
        chain.tasks.clear()

    def notify(self, task: Task, ending: str) -> None:
        if task.origin == "model" and task.owner:
            task.owner.notices.append((task, f"Task id={task.id} (## {task.target.name}) {ending}"))

    def step(self, task: Task, value: Any) -> None:
        """Runs one of its tasks until that parks or ends."""
        if task.fiber is None:
            task.chain = Chain(task.id, task.owner, task, task.arguments, task.var, task.limit, task.depth)
            task.fiber = self.walk(self, task.chain, task.target)
        self.shared.running_since = time.monotonic()
        try:
            self.check_may_go_on()
            task.fiber.send(value)
        except StopIteration as end:
            self._finish(task, end.value, None)
        except Fault as fault:
            self._finish(task, None, fault.with_traceback(None))
        finally:
            self.shared.running_since = None

    def _finish(self, task: Task, result: str | None, fault: Fault | None) -> None:
        task.state, task.result, task.fault = "done", result, fault
        if task.origin == "model":
            ending = f"failed: {fault.message}" if fault else f"completed: {wrap_untrusted(result or '', self.setup)}"
            self.notify(task, ending)
        self._ended(task)

    def _ended(self, task: Task) -> None:
        task.fiber = task.chain = task.blocked = task.run = None
        task.var = NO_VAR
        self.scheduler.admission.release(task)
        if task.owner:
            del task.owner.live_tasks[task.id]
        if task.on_end:
            task.on_end(task)
