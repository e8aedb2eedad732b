"""One run of a prompt, as the runtime sees it."""

from collections import Counter

from promptforge.base.words import counted, page_list
from promptforge.contract.effects import Answer, Effect, Step, StoreFiles
from promptforge.contract.errors import PromptError, did_you_mean
from promptforge.contract.events import Emit, Warned
from promptforge.contract.setup import Setup
from promptforge.engine.arguments import derive_arguments
from promptforge.engine.library import Library
from promptforge.engine.run import Run
from promptforge.engine.shared import BoundPrompt, Shared
from promptforge.engine.state import Task
from promptforge.engine.walk import walk
from promptforge.prompt.parse import check_version

# How long past its limit Lua gets to notice by itself. It cannot while it is inside a pattern match.
_GRACE_SECONDS = 1


class PromptCore:
    def __init__(self, library: Library, setup: Setup, emit: Emit) -> None:
        prompt = library.first.prompt
        assert prompt
        arguments = derive_arguments(prompt.front, setup.args, setup.edition)
        self._root = Task("0", prompt.title, None, arguments, {}, setup.limits.concurrency)
        self._shared = Shared(library, setup, emit, walk, self._root)
        self._run = self._root.run = Run(self._shared, library.first, setup.files)

    def start(self) -> Step:
        check_version(self._run.prompt.front)
        for bound in self._shared.prompts.values():
            self._warn_of_unbound_slots(bound)
            bound.compile_preludes()
        return self._advance()

    def deliver(self, effect: Effect, answer: Answer) -> Step:
        self._run.scheduler.deliver(effect, answer)
        return self._advance()

    def halt(self, reason: PromptError) -> None:
        self._shared.halted = reason

    def overdue(self) -> PromptError | None:
        return self._shared.overdue(_GRACE_SECONDS)

    def files(self) -> StoreFiles:
        return self._run.store.files()

    def used_files(self) -> set[str]:
        return self._run.store.used

    def close(self) -> None:
        self._run.stop(self._root, "abandoned")
        self._run.vms.close()

    def _advance(self) -> Step:
        step = self._run.scheduler.advance()
        if fault := self._root.fault:
            self._run.locate(fault)
            raise fault.to_error()
        if step.result is not None:
            self._warn_of_unnoticed_arms()
            self._warn_of_unseen_pages()
            step.result = self._run.images.put_into_output(step.result, self._run.limits)
        return step

    def _warn_of_unseen_pages(self) -> None:
        for name, numbers in self._run.images.unseen_pages().items():
            message = f"some of {name} was not read: what is not text on {page_list(numbers)}"
            self._shared.emit(Warned(text=message, hint="send the `image` of such a page to the model"))

    def _warn_of_unnoticed_arms(self) -> None:
        for (worker, file), count in Counter(self._shared.unnoticed_arms.values()).items():
            message = (
                f"`{worker.heading}` ran out of tool rounds for {counted(count, 'item')}, so the result is incomplete"
            )
            hint = "raise `max_tool_iterations`, or check each fanout result's `ok`"
            self._shared.emit(Warned(text=message, line=worker.line, hint=hint, file=file))

    def _warn_of_unbound_slots(self, bound: BoundPrompt) -> None:
        for alias, slot in bound.prompt.front.tools.items():
            if alias not in bound.slots:
                message = f"tool alias `{alias}` is not bound: Plugin {slot.plugin} has no tool {slot.path}"
                hint = did_you_mean(slot.path, bound.catalog)
                self._shared.emit(Warned(text=message, line=slot.line, hint=hint, file=bound.file))
