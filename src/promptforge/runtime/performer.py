"""Does what each kind of effect asks, for real."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import Awaitable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from promptforge.base.threads import in_thread
from promptforge.config.settings import Config, ModelSpec
from promptforge.contract import events
from promptforge.contract.chat import ChatReply
from promptforge.contract.effects import Answer, Effect, EffectError, Unanswered
from promptforge.contract.events import Emit
from promptforge.contract.setup import Setup
from promptforge.contract.spec import RunSpec
from promptforge.journal.folders import RunFolder
from promptforge.plugins.files import PassedFiles
from promptforge.plugins.session import PluginSession
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.resources import Resources
from promptforge.runtime.rounds import Rounds
from promptforge.runtime.routes import Routes
from promptforge.runtime.waiting import OpenQuestions

if TYPE_CHECKING:
    from promptforge.system.session import SystemSession

_NO_PLACE = nullcontext()


class Performer:
    """Serves one run. A failure that the core should hear of is raised as `EffectError`."""

    def __init__(
        self,
        resources: Resources,
        spec: RunSpec,
        hooks: Hooks,
        config: Config,
        setup: Setup,
        routes: Routes,
        folder: RunFolder,
        publish: Emit,
        questions: OpenQuestions,
    ) -> None:
        self._files = PassedFiles(
            setup.files,
            lambda: resources.indexes.index_of(setup.files, may_store=spec.is_recorded),
            lambda text: publish(events.Warned(text=text)),
        )
        has_operator = hooks.operator is not None or setup.has_operator
        self.plugins = PluginSession(config, has_operator, hooks.tool_loop, resources.servers, self._files.tools)
        self.rounds = Rounds(routes, resources.prices, resources.resting, publish)
        self._spec, self._hooks, self._config, self._setup = spec, hooks, config, setup
        self._questions = questions
        self._watchdog = resources.watchdog
        self._routes, self._folder, self._publish = routes, folder, publish
        self._client, self._call_places = resources.client(config.limits), resources.call_places
        self._chosen_concurrency = spec.concurrency or config.concurrency
        # Arms are as many as model calls can use. Tools, commands and fetches are not paced, so they are fewer.
        most_actions = spec.concurrency or config.limits.concurrency
        self._action_places = resources.action_places or asyncio.Semaphore(most_actions)

    def place_for(self, effect: Effect) -> AbstractAsyncContextManager[None]:
        """What to hold from before the effect's start is recorded: one that only waited its turn has not acted."""
        return _NO_PLACE if effect.kind in ("chat", "timer", "question") else self._action_places

    async def perform(self, effect: Effect) -> Answer:
        request = effect.request
        match effect.kind:
            case "chat":
                return await self._chat(effect)
            case "tool":
                return await self.plugins.call(request)
            case "timer":
                return await self._questions.sleep(effect)
            case "file" if request["form"] == "search":
                return await self._files.search(request["query"], request["count"])
            case "file":
                return await in_thread(_read_file, request["name"], self._setup.files[request["name"]], request["form"])
            case "question":
                return await self._question(request)
            case "command":
                return await self._system.command(request, partial(self._publish_stderr, effect))
            case "system":
                return await self._system.perform(request)

    def _publish_stderr(self, effect: Effect, text: str) -> None:
        self._publish(events.StderrPrinted(text=text, chain=effect.chain, effect=effect))

    async def _chat(self, effect: Effect) -> Answer:
        watcher = _RoundEvents(effect, self._publish)
        on_text = watcher.text_arrived if self._hooks.streams_text else None

        def send(models: Sequence[ModelSpec]) -> Awaitable[ChatReply]:
            return self._client.complete(models, effect.request, on_text, watcher, self._chosen_concurrency)

        if deferred := self.rounds.deferred:  # such a call holds no connection
            reply = await self.rounds.complete(effect, lambda models: deferred.complete(models[0], effect))
        else:
            async with self._call_places:
                reply = await self.rounds.complete(effect, send)
        usage = reply.get("usage", {})
        self._publish(events.Replied(text=reply["model"], chain=effect.chain, effect=effect, usage=usage))
        return reply

    async def _question(self, request: dict[str, Any]) -> bool | str | None:
        operator, form, text = self._hooks.operator, request["form"], request["text"]
        if not isinstance(text, str):
            raise EffectError("question: text must be a string")
        if form == "confirm":
            if self._spec.assume_yes:
                return True
            if operator is None:
                raise Unanswered("Confirm failed: nobody is there to ask", hint="pass --yes to agree in advance")
            return await operator.confirm(request["tag"], text)
        if form == "line":
            return await self._line(text)
        if operator:
            return await operator.ask(text)
        if self._setup.has_operator:  # it had one when it started
            raise Unanswered("nobody is there to answer")
        return None

    async def _line(self, text: str) -> str:
        """A pipeline asks for a query that it was not given. It can do without one, so this does not wait."""
        if not self._hooks.operator:
            raise EffectError(f"nobody is there to answer `{text}`")
        try:
            return await self._hooks.operator.ask(text)
        except Unanswered as unanswered:
            raise EffectError(unanswered.message, hint=unanswered.hint) from None

    @cached_property
    def _system(self) -> SystemSession:
        from promptforge.system.session import SystemSession

        return SystemSession(
            self._config, self._folder.path, self._spec.use_clipboard, self._spec.folder, self._watchdog
        )


class _RoundEvents:
    """Publishes what the model client says of one round."""

    def __init__(self, effect: Effect, publish: Emit) -> None:
        self._effect, self._publish = effect, publish

    def attempt_started(self, model: str) -> None:
        self._publish(events.AttemptStarted(text=model, chain=self._effect.chain, effect=self._effect))

    def reply_began(self) -> None:
        self._publish(events.ReplyBegan(chain=self._effect.chain, effect=self._effect))

    def text_arrived(self, text: str) -> None:
        self._publish(events.TextArrived(text=text, chain=self._effect.chain, effect=self._effect))

    def attempt_failed(self, error: EffectError) -> None:
        effect = self._effect
        self._publish(events.AttemptFailed(text=error.message, chain=effect.chain, effect=effect, error=error))


def _read_file(name: str, data: bytes, form: str) -> str:
    from promptforge.documents.extract import file_text, image_type

    media_type = image_type(data)
    if form == "text":
        if media_type:
            raise EffectError(f"{name} is an image, which has no text", hint="use files.image")
        return file_text(name, data)
    if not media_type:
        raise EffectError(f"{name} is not a PNG, JPEG, GIF or WebP image")
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
