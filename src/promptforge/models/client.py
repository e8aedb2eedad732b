"""Runs model rounds. The HTTP library and the embedded model are loaded by the first round that needs them."""

from __future__ import annotations

import asyncio
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from promptforge.base.json import to_json
from promptforge.config.settings import ModelSpec
from promptforge.contract.chat import ChatReply, ChatRequest
from promptforge.contract.effects import EffectError
from promptforge.contract.limits import Limits
from promptforge.contract.setup import BoundModel
from promptforge.models import windows
from promptforge.models.advice import explained
from promptforge.models.binding import is_file
from promptforge.models.endpoint import Passage, PassageWatcher
from promptforge.models.failures import NO_ACCESS, REJECTED, THROTTLED, RoundError, Unreachable
from promptforge.models.in_process import reply_of
from promptforge.models.nodes import Endpoints, Model, Node, Server, take
from promptforge.models.providers import PROVIDERS, addresses
from promptforge.models.retries import Retries
from promptforge.models.wire.dialect import Dialect

if TYPE_CHECKING:
    from promptforge.models.clouds.access import Clouds
    from promptforge.models.transport import Route, Transport

OnText = Callable[[str], None]


class RoundWatcher(PassageWatcher, Protocol):
    """Is told of each request that a round makes, and so keeps the account of what is billed."""

    async def before_attempt(self) -> None:
        """Waits until there is money for an attempt. The caller holds no replica's slot and no turn meanwhile."""

    def attempt_started(self, model: str) -> None: ...

    def attempt_failed(self, error: EffectError) -> None:
        """Follows every started attempt that fails. `error.usage` is what it was billed for."""


def bound_model(spec: ModelSpec, window: int | None) -> BoundModel:
    is_on_disk = spec.provider == "local" and is_file(spec.model)  # its folder must not reach a recording
    model_id = os.path.basename(spec.model) if is_on_disk else spec.model
    return BoundModel(model_id, window, spec.description, spec.thinking)


class ModelClient:
    """One for each event loop, shared by all its runs."""

    def __init__(
        self,
        limits: Limits,
        confirm_download: Callable[[str], Awaitable[bool]] | None = None,
        endpoints: Endpoints | None = None,
        transport: Transport | None = None,
    ) -> None:
        """Clients that are given the same `endpoints` keep one pace between them."""
        self._limits = limits
        self._endpoints = {} if endpoints is None else endpoints
        self._confirm_download = confirm_download
        self._transport = transport
        self._clouds: Clouds | None = None
        self._models: dict[ModelSpec, Model] = {}
        self._servers: dict[str, Server] = defaultdict(Server)
        self._routes: dict[Node, Route] = {}
        self._asked: set[Node] = set()  # for their window
        self._locks: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._refused: dict[ModelSpec, EffectError] = {}

    async def describe(self, spec: ModelSpec) -> BoundModel:
        """What a core may know of the model. The window is None unless it is configured or every replica tells."""
        window = spec.context
        if window is None and spec.provider != "local" and (spec.provider or "vllm") in PROVIDERS:
            nodes = (await self._model(spec)).nodes
            told = [window for window in await asyncio.gather(*map(self._window, nodes)) if window]
            window = min(told) if len(told) == len(nodes) else None
        return bound_model(spec, window)

    async def complete(
        self,
        specs: Sequence[ModelSpec],
        request: ChatRequest,
        on_text: OnText | None = None,
        watcher: RoundWatcher | None = None,
        at_once: int | None = None,
    ) -> ChatReply:
        """One round on any of `specs`. `on_text` sees the text as it arrives, that of a failed attempt included.

        `at_once` is the concurrency that the user chose, if any. The pacer lets that many go without trying fewer.
        """
        if specs and specs[0].function:
            return await _complete_in_process(specs[0], request, on_text, watcher)
        nodes = [node for spec in specs for node in (self._models.get(spec) or await self._model(spec)).nodes]
        if not nodes:
            raise EffectError(NO_ACCESS)
        passage = Passage(request, at_once or 0, watcher)
        retries = Retries(nodes)
        while True:
            if watcher:
                await watcher.before_attempt()
            node = await take(retries.untried() or nodes)
            try:
                return await self._attempt(node, request, on_text, watcher, passage)
            except RoundError as error:
                if (wait := retries.wait_after(node, passage.ticket, error)) is None:
                    self._forget_if_ended(node, error)
                    raise explained(error, node) from None
                if retries.is_long(wait):
                    passage.delayed(error.phrase)
            finally:
                passage.close()
                node.release()
            await asyncio.sleep(wait)

    async def access(self, spec: ModelSpec) -> tuple[Node, Transport]:
        """The model's first replica and the way to it, for requests other than rounds."""
        return (await self._model(spec)).nodes[0], self._http()

    async def close(self) -> None:
        if self._transport:
            await self._transport.close()
        self._transport = self._clouds = None

    async def _attempt(
        self, node: Node, request: ChatRequest, on_text: OnText | None, watcher: RoundWatcher | None, passage: Passage
    ) -> ChatReply:
        spec, server, dialect = node.spec, node.server, node.model.dialect
        body = dialect.body(request)
        if dialect.provider.wire == "ollama":
            await self._window(node)
            body["options"].setdefault("num_ctx", windows.window_for(node, request))
        data, http = encoded(body), self._http()  # loading the library must not count as the server's time
        patience = spec.receive_seconds or self._limits.receive_seconds
        sent = await passage.wait_for_turn(node.endpoint, dialect, body, data, patience)
        reader = dialect.wire.Stream(dialect.origin, on_text)
        if dialect.provider.queues:
            patience *= server.in_flight + 1
        if dialect.provider.is_cloud:
            cloud = await self._cloud_access().model(node).prepare(sent, encoded)
            route, data, unwrap = cloud.route, cloud.data, cloud.unwrap
        else:
            cloud = None
            route, unwrap = self._routes.get(node) or self._route(node), None
            data = data if sent is body else encoded(sent)
        if watcher:
            watcher.attempt_started(spec.name)
        try:
            with server:
                await http.stream(route, data, reader, patience, passage, unwrap)
            reply = reader.reply(spec.name)
            if reader.cuts_prompts:
                windows.refuse_if_it_may_be_cut(node, request)
        except RoundError as error:
            from promptforge.models.adapting import adapt

            error.usage = reader.billed_usage(error)
            if error.phrase == THROTTLED and passage.is_over_allowance():
                error.mark_as_over_allowance()
            has_new_credentials = cloud and cloud.note_failure(error)
            if watcher:
                watcher.attempt_failed(explained(error, node))
            if has_new_credentials or adapt(node, request, body, error) or passage.drops_marks(error):
                passage.close()
                return await self._attempt(node, request, on_text, watcher, passage)
            raise
        passage.answered(reply)
        server.failures = 0
        return reply

    def _http(self) -> Transport:
        if self._transport is None:
            from promptforge.models.transport import Transport

            self._transport = Transport(self._limits.response_bytes)
        return self._transport

    def _cloud_access(self) -> Clouds:
        if self._clouds is None:
            from promptforge.models.clouds.access import Clouds

            self._clouds = Clouds(self._http())
        return self._clouds

    def _route(self, node: Node) -> Route:
        base, mark, query = node.address.partition("?")
        headers = node.headers()
        self._routes[node] = self._http().route(node.model.dialect.wire.path(base.rstrip("/")) + mark + query, headers)
        return self._routes[node]

    async def _model(self, spec: ModelSpec) -> Model:
        if spec.provider and spec.provider not in PROVIDERS:
            raise EffectError(f"Unknown provider: {spec.provider}")
        served = await self._embedded(spec) if spec.provider == "local" else spec
        if spec not in self._models:
            model = self._models[spec] = Model(Dialect(served), served.concurrency)
            model.nodes = [
                Node(model, address, self._servers[address], self._endpoints) for address in addresses(served)
            ]
        return self._models[spec]

    async def _embedded(self, spec: ModelSpec) -> ModelSpec:
        from promptforge.models.embedded.start import serve

        queued = self._locks[spec].locked()
        async with self._locks[spec]:
            # Rounds that waited for a failed start share its failure, and nobody is asked twice about a download.
            if (queued or spec.implicit) and spec in self._refused:
                raise self._refused[spec]
            self._refused.pop(spec, None)
            try:
                return await serve(spec, self._confirm_download)
            except EffectError as error:
                self._refused[spec] = error
                raise

    def _forget_if_ended(self, node: Node, error: RoundError) -> None:
        """An embedded model that has crashed is started again by the next round."""
        if node.spec.provider == "local" and isinstance(error, Unreachable):
            self._models = {spec: model for spec, model in self._models.items() if model is not node.model}

    async def _window(self, node: Node) -> int | None:
        async def probe(address: str, body: Any) -> Any:
            try:
                return await self._http().probe(self._http().route(address, node.headers()), body)
            except (EffectError, RoundError):  # a missing key is for the first round to report
                return None

        if node.window is None and node not in self._asked and windows.can_tell(node):
            async with self._locks[node]:
                if node not in self._asked:
                    node.window = await windows.ask_window(node, probe)
                    self._asked.add(node)
        return node.window


async def _complete_in_process(
    spec: ModelSpec, request: ChatRequest, on_text: OnText | None, watcher: RoundWatcher | None
) -> ChatReply:
    if watcher:
        await watcher.before_attempt()
        watcher.attempt_started(spec.name)
    await asyncio.sleep(0)  # an endless conversation must not keep the event loop to itself
    reply = await reply_of(spec, request)
    if on_text and reply["text"]:
        on_text(reply["text"])
    return reply


def encoded(body: dict[str, Any]) -> bytes:
    try:
        return to_json(body)
    except (TypeError, ValueError, RecursionError) as error:
        raise EffectError(REJECTED, f"the request has no JSON form: {error}") from None
