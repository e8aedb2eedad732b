"""Decides when a batch starts another row.

A row that only waits takes memory and gains nothing. So beyond the first few, a row starts only when the rows under way
are in model calls that have been sent, which shows that the endpoint has room for more. Deferred rows are the
exception: all that wait go in one wave.
"""

import asyncio
from collections import Counter

from promptforge.config.settings import Config
from promptforge.contract import events
from promptforge.contract.effects import Effect
from promptforge.contract.errors import usage_error
from promptforge.contract.spec import RunSpec, spelled
from promptforge.jobs.data.rows import Row
from promptforge.jobs.temporal import require_temporal
from promptforge.runtime.prepare import DEFERRED_CEILING, usual_concurrency
from promptforge.runtime.routes import routes_for

_SUBMITTED_ROWS = 200  # at once, to Temporal
_MOST_BYTES = 32 * 1024 * 1024  # of the rows under way and their requests, which exist in several copies
_MOST_DEFERRED_BYTES = 128 * 1024 * 1024
_CALL_UNDER_WAY = (events.AttemptStarted, events.CallJoined)  # one that joins another row's is in no queue
_CALL_ENDINGS = (events.CallAnswered, events.CallCancelled)


class Admission:
    def __init__(self, fewest: int, most: int, shared_bytes: int = 0, is_deferred: bool = False) -> None:
        """`fewest` rows may always be under way. Each row has its own copy of `shared_bytes`."""
        self._fewest, self._most, self._shared_bytes = fewest, most, shared_bytes
        self._is_deferred, self._most_bytes = is_deferred, _MOST_DEFERRED_BYTES if is_deferred else _MOST_BYTES
        self._rows = self._bytes = 0
        self._calls: dict[Effect, int] = {}  # the model calls under way, with their bytes
        self._calls_by_run: Counter[str] = Counter()
        self._unsent: set[Effect] = set()
        self._room = asyncio.Event()

    async def wait_for_room(self) -> None:
        while not self._has_room():
            self._room.clear()
            await self._room.wait()

    def row_started(self, row: Row) -> int:
        """What it returns goes to `row_ended`."""
        size = self._shared_bytes + sum(map(_size_of, row.values.values()))
        self._rows += 1
        self._bytes += size
        return size

    def row_ended(self, size: int) -> None:
        self._rows -= 1
        self._bytes -= size
        self._room.set()

    def on_event(self, event: events.Event) -> None:
        """Follows the model calls of every row."""
        if type(event) is events.CallStarted and event.effect.kind == "chat":
            size = sum(_size_of(message["content"]) for message in event.effect.request["messages"])
            self._calls[event.effect] = size
            self._bytes += size
            self._calls_by_run[event.run] += 1
            self._unsent.add(event.effect)
        elif isinstance(event, _CALL_UNDER_WAY):
            self._unsent.discard(event.effect)
        elif type(event) is events.AttemptFailed:
            self._unsent.add(event.effect)
        elif isinstance(event, _CALL_ENDINGS) and event.effect in self._calls:
            self._bytes -= self._calls.pop(event.effect)
            self._unsent.discard(event.effect)
            if left := self._calls_by_run.pop(event.run) - 1:
                self._calls_by_run[event.run] = left
        else:
            return
        if self._has_room():
            self._room.set()

    def _has_room(self) -> bool:
        if self._rows < self._fewest:
            return True
        not_calling = self._rows - len(self._calls_by_run)
        held_up = not_calling if self._is_deferred else not_calling + len(self._unsent)
        return self._rows < self._most and held_up < self._fewest and self._bytes < self._most_bytes


def admission_for(shared: RunSpec, config: Config) -> Admission:
    """For rows that run in this process."""
    routes, concurrency = routes_for(shared, config), shared.concurrency
    most = concurrency or usual_concurrency(config, routes.models())
    if shared.is_deferred:
        from promptforge.runtime.deferred.calls import require_deferrable

        require_deferrable(shared, routes)
        most = concurrency or config.concurrency or DEFERRED_CEILING
    fewest = concurrency or config.limits.concurrency
    if has_own_servers(shared, config):
        most = fewest
    shared_bytes = len(shared.input or b"") + sum(map(len, shared.files.values()))
    return Admission(fewest, most, shared_bytes, shared.is_deferred)


def has_own_servers(shared: RunSpec, config: Config) -> bool:
    """Whether each row has an MCP server or session of its own."""
    plugins = (config.plugins.get(declared.id) for declared in shared.program.plugins)
    return any(plugin and (plugin.command or plugin.url) and not plugin.shared for plugin in plugins)


def admission_for_temporal(shared: RunSpec) -> Admission:
    """For rows that workers run. Raises `PromptError` if they cannot be handed out."""
    if shared.is_deferred:
        reason = "a wave gathers the calls of one process"
        raise usage_error(f"{spelled('is_deferred')} cannot go with {spelled('temporal')}: {reason}")
    require_temporal()
    width = shared.concurrency or _SUBMITTED_ROWS
    return Admission(width, width)


def _size_of(value: object) -> int:
    return len(value if isinstance(value, str | bytes) else repr(value))
