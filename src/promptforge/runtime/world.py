"""The last source of answers: it does what each kind of effect asks, for real."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from promptforge.base.json import to_json
from promptforge.base.threads import in_thread
from promptforge.config.settings import ModelSpec
from promptforge.contract import events
from promptforge.contract.chat import ChatReply, ChatRequest
from promptforge.contract.effects import EMBEDDINGS_ROLE, TRAITS, Answer, Effect, EffectError, Step, Unanswered
from promptforge.contract.errors import PromptError
from promptforge.contract.setup import ActivePlugin
from promptforge.contract.spec import spelled
from promptforge.cost.budget import DEFERRED_WIDTH, LIVE_WIDTH, Budget
from promptforge.plugins.files import PassedFiles
from promptforge.plugins.session import PluginSession
from promptforge.plugins.tool import Caller
from promptforge.runtime.driver import Driver
from promptforge.runtime.in_flight import InFlight
from promptforge.runtime.ledger import Ledger
from promptforge.runtime.prepare import check_requirements
from promptforge.runtime.rounds import Rounds, with_limit
from promptforge.runtime.routes import Routes
from promptforge.runtime.session import Session
from promptforge.runtime.threads import Stepper
from promptforge.runtime.waiting import question_about

if TYPE_CHECKING:
    from promptforge.runtime.deferred.calls import DeferredCalls
    from promptforge.runtime.embeddings import RunEmbeddings
    from promptforge.system.session import SystemSession

_NO_PERMIT = nullcontext()


class World:
    """Serves one run. A failure that the core should hear of is raised as `EffectError`."""

    def __init__(self, session: Session, routes: Routes) -> None:
        resources, spec, hooks, config = session.resources, session.spec, session.hooks, session.config
        files = session.setup.files
        self._session, self._routes = session, routes
        self._embeddings: RunEmbeddings | None = None
        if EMBEDDINGS_ROLE in routes.by_role:
            from promptforge.runtime.embeddings import RunEmbeddings

            self._embeddings = RunEmbeddings(session, routes.binding[EMBEDDINGS_ROLE].hash)
        # Documents are read in threads. The warning still comes before the answer, which takes the same way back.
        self._warn_of_unread = partial(_on_loop, asyncio.get_running_loop(), session.warn_of_unread)
        self._files = PassedFiles(
            files,
            lambda column: resources.indexes.index_of(files, column, may_store=spec.is_recorded),
            self._warn_of_unread,
            self._embeddings,
            spec.held_out,
        )
        has_operator = hooks.operator is not None or session.setup.has_operator
        self._plugins = PluginSession(
            config, has_operator, hooks.tool_loop, resources.servers, self._files.tools, self._warn_of_unread
        )
        self._rounds = Rounds(session, routes)
        self._client = resources.client(config.limits)
        self._deferred: DeferredCalls | None = None
        self._model_calls = session.outcome.usage.calls
        # Arms are as many as model calls can use. Tools, commands and fetches are not paced, so they are fewer.
        self._action_permits = hooks.action_permits or asyncio.Semaphore(spec.concurrency or config.limits.concurrency)

    async def open(self, spent_earlier: float = 0) -> list[ActivePlugin]:
        """Starts the Plugins. Refuses a program whose requirements are not met."""
        session, spec = self._session, self._session.spec
        if spec.program.runs_commands:
            from promptforge.system.commands import require_shell

            require_shell()
        session.learn_secrets(self._routes.every_model())
        session.afterwards.push_async_callback(self._plugins.close)
        if spec.is_deferred:
            self._defer()
        if session.hooks.budget:
            await self._rounds.keep_to(session.hooks.budget)
        elif spec.max_cost is not None:
            width = DEFERRED_WIDTH if spec.is_deferred else LIVE_WIDTH
            await self._rounds.keep_to(Budget(spec.max_cost, spent_earlier, width))
        plugins = await self._plugins.activate(spec.program.plugins)
        check_requirements(spec.program, plugins, session.setup.roles, session.config)
        for plugin, reason in plugins.failed.items():
            session.warn(f"the optional Plugin {plugin} could not start: {reason}")
        return plugins.active

    def _defer(self) -> None:
        from promptforge.runtime.deferred.calls import DeferredCalls, require_deferrable

        session = self._session
        require_deferrable(session.spec, self._routes)
        pool = session.resources.deferred_pool()
        deferred = DeferredCalls(pool, self._client, session)
        self._deferred = self._rounds.deferred = deferred
        session.subscribers.append(deferred.on_event)
        session.afterwards.push_async_callback(self._stop_deferring, deferred)

    async def _stop_deferring(self, deferred: DeferredCalls) -> None:
        session = self._session
        try:
            if session.has_complete_record:
                session.outcome.notes += await deferred.finish(is_done=session.outcome.result is not None)
        except PromptError as failure:
            session.warn(failure.message, failure.hint)
        finally:
            deferred.leave()
            session.subscribers.remove(deferred.on_event)

    async def drive(self, stepper: Stepper, step: Step) -> str:
        """Goes on from `step` to the result, with each answer on record before the core sees it."""
        session = self._session
        if not session.writer:  # with no record, a late reply would be of no use
            return await Driver(stepper, session.answer, questions=session.questions).drive(step)
        in_flight = InFlight(session.publish)
        driver = Driver(stepper, session.answer, self.commit, in_flight, session.questions)
        if self._deferred:
            await self._deferred.start(stepper)
        else:  # a batch's replies keep, so a deferred run does not wait for them
            session.subscribers.append(in_flight.on_event)
        interruption = session.hooks.interruption
        try:
            if interruption:
                interruption.join(in_flight, driver.interrupt)
            return await driver.drive(step)
        except PromptError as error:
            session.questions.mark_if_waiting(error, session.run_id)
            raise
        finally:
            if not self._deferred:
                session.subscribers.remove(in_flight.on_event)
            if interruption:
                interruption.leave(in_flight)

    async def commit(self) -> None:
        if writer := self._session.writer:
            await (self._deferred.commit(writer) if self._deferred else writer.commit())

    async def answer(self, effect: Effect) -> Answer:
        session, traits = self._session, TRAITS[effect.kind]
        if traits.is_paid:
            self._count_model_call(effect)
        elif effect.kind == "tool" and (refusal := await self._refusal_of(effect)):
            return session.copy(effect, refusal)
        elif effect.kind == "question" and effect.id in session.questions.given_up:
            return await session.call(effect, session.questions.fail)
        if effect.acts and session.hooks.before_acting:
            await session.hooks.before_acting(session.run_id)
        # The permit comes before the effect's start is recorded: one that only waited its turn has not acted.
        async with _NO_PERMIT if traits.only_waits else self._action_permits:
            answer = await session.call(effect, self._perform_once_recorded if effect.acts else self.perform)
        if not traits.is_paid:
            session.record_secrets_in(answer)
        return answer

    async def _perform_once_recorded(self, effect: Effect) -> Answer:
        """A resumed run has to know of whatever may have changed the world."""
        if writer := self._session.writer:
            await writer.commit_before_acting()
        return await self.perform(effect)

    def _count_model_call(self, effect: Effect) -> None:
        self._model_calls += 1
        limits = self._session.setup.limits
        if self._model_calls > limits.model_calls:
            error = limits.exceeded("model_calls", "the number of model calls")
            error.file, error.line = effect.file, effect.line
            error.hint = f"pass a larger {spelled('max_calls')}, or {error.hint}"
            raise error

    async def _refusal_of(self, effect: Effect) -> EffectError | None:
        """Asks the operator about a tool call that needs approval. None means that it may go ahead."""
        path = effect.request["path"]
        if self._session.spec.assume_yes or not self._plugins.needs_approval(effect.request):
            return None
        caller = "the model" if effect.request["by"] == "model" else "the prompt"
        text = f"{caller} calls it with {to_json(effect.request['arguments']).decode()}"
        request = {"form": "confirm", "tag": path, "text": text}
        question = question_about(effect, 0, request)
        try:
            answer = await self._session.answer(question)
        except Unanswered as unanswered:
            unanswered.message = f"{path} needs the operator's approval, and nobody is there to give it"
            raise
        if answer is True:
            return None
        reason = self._session.questions.reasons.get(question.id)
        return EffectError(f"the operator refused this call to {path}" + (f": {reason}" if reason else ""))

    async def perform(self, effect: Effect) -> Answer:
        if not self._embeddings:
            return await self._perform(effect)
        with self._embeddings.serving(effect):  # a prompt searches by one kind of effect, and a model by another
            return await self._perform(effect)

    async def _perform(self, effect: Effect) -> Answer:
        request = effect.request
        match effect.kind:
            case "chat":
                return await self._round(effect, request)
            case "embedding":
                assert self._embeddings
                return await self._embeddings.perform(effect, self._round)
            case "tool":
                return await self._plugins.call(request, Caller(self._session.run_id, self._asker_for(effect)))
            case "timer":
                return await self._session.questions.sleep(effect)
            case "file" if request["form"] == "search":
                return await self._files.search(request["query"], request["count"], request.get("column"))
            case "file":
                data = self._session.setup.files[request["name"]]
                return await in_thread(_read_file, request, data, self._warn_of_unread)
            case "question":
                return await self._question(request)
            case "command":
                return await self._system.command(request, partial(self._publish_stderr, effect))
            case "system":
                return await self._system.perform(request)

    def _asker_for(self, call: Effect) -> Callable[[str], Awaitable[str]]:
        """Asks the questions that a tool has during this call. They are numbered after the call's approval."""
        numbers = itertools.count(1)

        async def ask(text: str) -> str:
            text += "\nIf the run waits for this answer, the tool is called again from its start." if call.acts else ""
            request = {"form": "message", "tag": call.request["path"], "text": self._session.secrets.mask(text)}
            answer = await self._session.answer(question_about(call, next(numbers), request))
            if isinstance(answer, EffectError):
                raise answer
            return str(answer)

        return ask

    def _publish_stderr(self, effect: Effect, text: str) -> None:
        self._session.publish(events.StderrPrinted(text=text, chain=effect.chain, effect=effect))

    async def _round(self, effect: Effect, request: ChatRequest) -> Answer:
        session = self._session
        concurrency = session.spec.concurrency or session.config.concurrency

        async def send(models: Sequence[ModelSpec], limit: int | None, ledger: Ledger) -> ChatReply:
            on_text = ledger.text_arrived if session.hooks.streams_text and not effect.is_internal else None
            return await self._client.complete(models, with_limit(request, limit), on_text, ledger, concurrency)

        reply = await self._rounds.complete(effect, send)
        session.outcome.count_reply(reply, is_copy=False)
        usage = reply.get("usage", {})
        session.publish(events.Replied(text=reply["model"], chain=effect.chain, effect=effect, usage=usage))
        return reply

    async def _question(self, request: dict[str, Any]) -> bool | str | None:
        operator, form, text = self._session.hooks.operator, request["form"], request["text"]
        if not isinstance(text, str):
            raise EffectError("question: text must be a string")
        if form == "confirm":
            if self._session.spec.assume_yes:
                return True
            if operator is None:
                raise Unanswered(
                    "Confirm failed: nobody is there to ask", hint=f"pass {spelled('assume_yes')} to agree in advance"
                )
            return await operator.confirm(request["tag"], text)
        if form == "line":
            return await self._line(text)
        if operator:
            return await operator.ask(f"{request['tag']}: {text}" if "tag" in request else text)
        if self._session.setup.has_operator or "tag" in request:  # it had one when it started, or a tool needs one
            raise Unanswered("nobody is there to answer")
        return None

    async def _line(self, text: str) -> str:
        """A pipeline asks for a query that it was not given. It can do without one, so this does not wait."""
        if not self._session.hooks.operator:
            raise EffectError(f"nobody is there to answer `{text}`")
        try:
            return await self._session.hooks.operator.ask(text)
        except Unanswered as unanswered:
            raise EffectError(unanswered.message, hint=unanswered.hint) from None

    @cached_property
    def _system(self) -> SystemSession:
        from promptforge.system.session import SystemSession

        session, spec = self._session, self._session.spec
        watchdog = session.resources.watchdog
        return SystemSession(
            session.config, session.folder.path, spec.use_clipboard, spec.folder, watchdog, self._warn_of_unread
        )


def _on_loop(loop: asyncio.AbstractEventLoop, warn: Callable[[str], None], message: str) -> None:
    loop.call_soon_threadsafe(warn, message)


def _read_file(request: dict[str, Any], data: bytes, warn: Callable[[str], None]) -> Answer:
    from promptforge.documents.extract import file_text, image_type, is_tiff
    from promptforge.documents.page_images import image_url, page_url, pages_of

    name = request["name"]
    match request["form"]:
        case "pages":
            return pages_of(name, data, warn)
        case "page":
            return page_url(name, data, request["number"])
        case "image":
            return image_url(name, data)
    if image_type(data) or is_tiff(data):
        raise EffectError(f"{name} is an image, which has no text", hint="use files.image")
    return file_text(name, data, warn=warn)
