"""What the first prompt of a run shares with every prompt that it calls."""

import re
import time
from dataclasses import replace
from hashlib import blake2b

from promptforge.contract.errors import PromptError
from promptforge.contract.events import Emit
from promptforge.contract.limits import Limits
from promptforge.contract.plugins import WITH_GLOBALS
from promptforge.contract.program import qualified
from promptforge.contract.setup import ActivePlugin, Setup
from promptforge.engine.faults import prelude_fault
from promptforge.engine.library import File, Library
from promptforge.engine.scheduler import Scheduler
from promptforge.engine.shown_var import Allowance
from promptforge.engine.state import Task, Walk
from promptforge.engine.vm import VmPool
from promptforge.prompt.compiler import LuaSyntaxError, compile_chunk
from promptforge.prompt.placeholders import Placeholder
from promptforge.prompt.tree import LuaBlock, Prompt, Section

_HANDLE = re.compile(r"promptforge-image:[0-9a-f]{32}")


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


class BoundPrompt:
    """A prompt with the models and Plugins that it has in one run. All the calls of that prompt share this."""

    def __init__(self, library: Library, source: File, setup: Setup) -> None:
        assert source.prompt
        self.source, self.prompt, self.file = source, source.prompt, library.file_field(source)
        if len(library.files) > 1:
            setup = _declared_part(setup, self.prompt, self.file)
        self.setup = setup
        self.catalog = {f"{plugin.id}/{tool.name}": tool for plugin in setup.plugins for tool in plugin.tools}
        self.slots = {alias: slot.path for alias, slot in self.prompt.front.tools.items() if slot.path in self.catalog}
        self.alias_globals = " ".join([*map("model {}".format, setup.roles), *map("tool {}".format, self.slots)])
        self.tool_paths: dict[str, str] = {}  # by the name that a `*` offers it under; filled by the first `*`
        self.preludes: dict[str, bytes | None] = {}  # Plugin id -> bytecode
        self.blocks_by_line: dict[int, LuaBlock] = {}  # those that have started
        self.scanned_prose: dict[int, tuple[list[Placeholder], str]] = {}  # by the line of its block

    def compile_preludes(self) -> None:
        for plugin in self.setup.plugins:
            if plugin.prelude is not None or plugin.id in WITH_GLOBALS:
                self.preludes[plugin.id] = _compile_prelude(plugin)


def _declared_part(setup: Setup, prompt: Prompt, file: str | None) -> Setup:
    """A prompt sees only the roles and Plugins that it declares, so it behaves the same whoever calls it."""
    active = {plugin.id: plugin for plugin in setup.plugins}
    return replace(
        setup,
        roles={label: setup.roles[qualified(label, file)] for label in prompt.front.models},
        plugins=[active[plugin.id] for plugin in prompt.front.plugins if plugin.id in active],
    )


def _compile_prelude(plugin: ActivePlugin) -> bytes | None:
    if plugin.prelude is None:
        return None
    try:
        return compile_chunk(plugin.prelude.encode(), f"@plugin:{plugin.id}".encode())
    except LuaSyntaxError as error:
        raise prelude_fault(plugin.id, str(error)).to_error() from None


class Images:
    """Keeps images out of Lua's heap. Lua holds a short handle in place of an image's `data:` URL."""

    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._urls: dict[str, str] = {}  # by handle
        self._pages: dict[str, tuple[str, int]] = {}  # a file's name and a page's number, by handle
        self._drawn: set[tuple[str, str]] = set()  # a chain and a handle
        self._incomplete: set[str] = set()  # the handles of pages that show something which their text lacks

    def handle_for_page(self, name: str, number: int, is_incomplete: bool) -> str:
        """It has no URL until the page is drawn."""
        handle = self._handle(f"page {number} of {name}")
        self._pages[handle] = name, number
        if is_incomplete:
            self._incomplete.add(handle)
        return handle

    def pages_to_draw(self, chain: str, text: str) -> list[tuple[str, str, int]]:
        """Each as a handle, a name and a number. A chain draws its own, so that its effects depend on no other's."""
        handles = dict.fromkeys(_HANDLE.findall(text) if self._pages else ())
        return [(own, *self._pages[own]) for own in handles if own in self._pages and (chain, own) not in self._drawn]

    def add_drawing(self, chain: str, handle: str, url: str) -> None:
        self._drawn.add((chain, handle))
        self._urls[handle] = url

    def unseen_pages(self) -> dict[str, list[int]]:
        """By file, those whose text is incomplete and whose image went nowhere."""
        unseen: dict[str, list[int]] = {}
        for name, number in sorted(self._pages[handle] for handle in self._incomplete - self._urls.keys()):
            unseen.setdefault(name, []).append(number)
        return unseen

    def handle_for(self, url: str) -> str:
        handle = self._handle(url)
        self._urls.setdefault(handle, url)
        return handle

    def _handle(self, image: str) -> str:
        """The seed keeps a page or a model from writing a handle of its own."""
        return "promptforge-image:" + blake2b((self._seed + image).encode(), digest_size=16).hexdigest()

    def put_into(self, json_text: str) -> str:
        """JSON on its way to a model or a tool, with each handle replaced by its URL, which needs no escapes."""
        if not self._urls:
            return json_text
        return _HANDLE.sub(lambda handle: self._urls.get(handle[0], handle[0]), json_text)

    def put_into_output(self, text: str, limits: Limits) -> str:
        """The same for a store file or the result. It is measured first, since a few handles can stand for much."""
        if self._urls and sum(len(self._urls.get(handle, "")) for handle in _HANDLE.findall(text)) > limits.store_bytes:
            raise limits.exceeded("store_bytes", "the text with its images")
        return self.put_into(text)
