"""What the first prompt of a run shares with every prompt that it calls."""

import time

from promptforge.contract.errors import PromptError
from promptforge.contract.events import Emit
from promptforge.contract.setup import Setup
from promptforge.engine.bound_prompt import BoundPrompt
from promptforge.engine.images import Images
from promptforge.engine.library import Library
from promptforge.engine.scheduler import Scheduler
from promptforge.engine.shown_var import Allowance
from promptforge.engine.state import Task, Walk
from promptforge.engine.vm import VmPool
from promptforge.prompt.tree import Section


class Shared:
    def __init__(self, library: Library, setup: Setup, emit: Emit, walk: Walk, root: Task) -> None:
        self.library, self.limits, self.emit, self.walk = library, setup.limits, emit, walk
        self.prompts = {name: BoundPrompt(library, file, setup) for name, file in library.files.items() if file.prompt}
        self.var_allowance = Allowance(setup.shows_all_var)
        self.scheduler = Scheduler(root, setup.edition)
        self.vms = VmPool()
        self.images = Images(setup.seed)
        # By id, with their section and its file: the arms that ran out of rounds, until Lua reads that they did.
        self.unnoticed_arms: dict[str, tuple[Section, str | None]] = {}

        self.halted: PromptError | None = None
        self.running_since: float | None = None
        self.running_at: tuple[str | None, int | None] = None, None  # a prompt's file, and a position

    def overdue(self, grace: float = 0) -> PromptError | None:
        since = self.running_since
        if since is None or time.monotonic() - since <= self.limits.lua_seconds + grace:
            return None
        error = self.limits.exceeded("lua_seconds", "Lua running without a suspending call")
        error.file, error.line = self.library.place(*self.running_at)
        return error
