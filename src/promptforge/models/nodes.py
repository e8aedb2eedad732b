"""Shares rounds between models and their replicas, and remembers which of them are in trouble."""

import asyncio
import os
from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from promptforge.models.endpoint import Endpoint
from promptforge.models.failures import NoKey
from promptforge.models.pacing.gate import now, until_one_is_clear
from promptforge.models.providers import key_variable, needs_key
from promptforge.models.wire.dialect import Dialect

_LONGEST_REST = 30.0


class Server(Struct):
    """The state of one address, shared by all the models there."""

    rounds: int = 0  # in flight, or waiting for their turn
    in_flight: int = 0
    failures: int = 0  # in a row
    resting_until: float = 0.0  # passed over, if there is another to go to

    def __enter__(self) -> None:
        """Counts a request as in flight."""
        self.in_flight += 1

    def __exit__(self, *_: object) -> None:
        self.in_flight -= 1

    def rest(self) -> None:
        """Notes a failure. Other servers are preferred for a time that doubles with each one in a row."""
        if now() >= self.resting_until:  # rounds that were in flight together are one failure
            self.resting_until = now() + min(_LONGEST_REST, 0.5 * 2 ** min(self.failures, 10))
            self.failures += 1


# By address, key and model id.
Endpoints = dict[tuple[str, str, str], Endpoint]


class Model:
    """A model's replicas, and the queue for its `concurrency`."""

    def __init__(self, dialect: Dialect, concurrency: int | None) -> None:
        self.dialect = dialect
        self.nodes: list[Node] = []
        self.free = concurrency or float("inf")
        self.waiting: deque[asyncio.Future[Model]] = deque()

    def give_back(self) -> None:
        """Hands a slot to whoever has waited longest, so that a newcomer cannot jump the queue."""
        while self.waiting:
            if not (turn := self.waiting.popleft()).done():
                turn.set_result(self)
                return
        self.free += 1


class Node:
    """One model at one address."""

    def __init__(self, model: Model, address: str, server: Server, endpoints: Endpoints) -> None:
        self.model, self.address, self.server = model, address, server
        self.spec = model.dialect.spec
        self.key_variable = None if self.spec.api_key else key_variable(self.spec, address)
        self.key = (self.spec.api_key or os.environ.get(self.key_variable or "", "")).strip()
        self.endpoint = endpoints.setdefault((address, self.key, self.spec.model), Endpoint())
        self.window: int | None = self.spec.context
        self.window_in_use = 0  # what Ollama was last told to allocate

    def headers(self) -> dict[str, str]:
        """The headers of a request, the user's own over ours. Raises `NoKey` if there is no key fit to send."""
        dialect = self.model.dialect
        if not self.key and self.key_variable and needs_key(self.spec):
            hint = f"set {self.key_variable} to the API key for `{self.spec.name}`"
            raise NoKey(f"missing environment variable: {self.key_variable}", hint=hint)
        if not (self.key.isascii() and self.key.isprintable()):
            raise NoKey(f"the API key in {self.key_variable or 'the configuration'} has characters that no key has")
        overridden = {name.lower() for name in self.spec.headers}
        ours = {"Content-Type": "application/json", **dialect.wire.headers(self.key)}
        return {name: value for name, value in ours.items() if name.lower() not in overridden} | self.spec.headers

    def is_ready(self) -> bool:
        """Whether it has neither failed just now, nor asked its callers to wait."""
        return max(self.server.resting_until, self.endpoint.gate.pacer.paused_until) <= now()

    def release(self) -> None:
        """Gives back the slot that `take` gave."""
        self.server.rounds -= 1
        self.endpoint.gate.wake_if_clear()
        self.model.give_back()


async def take(nodes: Sequence[Node]) -> Node:
    """Waits for a slot on the least busy of the nodes that are ready, or of them all if none is."""
    while True:
        usable = _usable(nodes)
        if len(nodes) > 1:
            # The choice is made late, so that a slow replica does not collect a queue while a fast one stands idle.
            while all(node.endpoint.gate.has_queue for node in usable):
                await until_one_is_clear([node.endpoint.gate for node in usable])
                usable = _usable(nodes)
        if free := [node for node in usable if node.model.free]:
            node = min(free, key=_load)
            node.model.free -= 1
            break
        model = await _wait_for_slot({node.model for node in usable})
        if free := [node for node in _usable(nodes) if node.model is model]:
            node = min(free, key=_load)
            break
        model.give_back()  # it failed while we waited
    node.server.rounds += 1
    return node


def _usable(nodes: Sequence[Node]) -> Sequence[Node]:
    """The nodes that are ready, else those that are only paused, else all."""
    if len(nodes) == 1:
        return nodes
    ready = [node for node in nodes if node.is_ready()]
    return ready or [node for node in nodes if node.server.resting_until <= now()] or nodes


def _load(node: Node) -> tuple[bool, int]:
    return node.endpoint.gate.has_queue, node.server.rounds


async def _wait_for_slot(models: set[Model]) -> Model:
    """Queues for all the models, and gives the first that hands over a slot."""
    turn: asyncio.Future[Model] = asyncio.get_running_loop().create_future()
    for model in models:
        model.waiting.append(turn)
    try:
        return await turn
    except asyncio.CancelledError:
        if turn.done() and not turn.cancelled():
            turn.result().give_back()
        raise
