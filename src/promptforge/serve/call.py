"""One call of a tool: its run, its progress, and the questions that it puts to the client's user."""

import asyncio
from dataclasses import dataclass

from mcp import types
from mcp.server.session import ServerSession

from promptforge.base.text import printable
from promptforge.contract.effects import EffectError, Unanswered
from promptforge.contract.events import Delayed, Event, Logged, Progressed, SectionStarted
from promptforge.contract.spec import RunSpec
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.runtime import Runtime

_PROGRESS_SECONDS = 0.1
_QUIET_SECONDS = 10  # many clients give up on a call that reports nothing for long


@dataclass(slots=True)
class Question:
    form: types.ElicitRequestFormParams
    answer: asyncio.Future[types.ElicitResult | None]  # None: the client could not ask


class ServedRun:
    """It is the run's operator. A request may leave while a question is open, and a later one go on waiting."""

    def __init__(self, runtime: Runtime, spec: RunSpec, can_ask: bool) -> None:
        hooks = Hooks(operator=self if can_ask else None, on_event=self._note)
        self._question: Question | None = None
        self._is_alone = False
        self._turn = asyncio.Lock()
        self._news = asyncio.Event()
        self._status, self._reports = spec.program.name, 0
        self.run: asyncio.Task[Outcome] = asyncio.create_task(runtime.run(spec, hooks))
        self.run.add_done_callback(lambda _: self._news.set())

    async def next_question(self, session: ServerSession) -> Question | None:
        """Reports progress until the run asks something, or has ended."""
        while not self.run.done():
            if self._question and not self._question.answer.done():
                return self._question
            self._news.clear()
            self._reports += 1  # the total is never known, and the protocol wants a number that only grows
            await session.report_progress(self._reports, message=self._status)
            await asyncio.wait([self.run], timeout=_PROGRESS_SECONDS)
            try:
                await asyncio.wait_for(self._news.wait(), _QUIET_SECONDS)
            except TimeoutError:
                continue
        return None

    def go_on_alone(self) -> None:
        """The client is gone. The run does what it can, and is then left waiting."""
        self._is_alone = True
        if self._question and not self._question.answer.done():
            self._question.answer.set_result(None)

    async def ask(self, text: str) -> str:
        reply = await self._elicit(text or "The prompt is waiting for your input.", "answer", "string")
        if not isinstance(reply, str):
            raise EffectError("the operator gave no answer")
        return reply

    async def confirm(self, tag: str, text: str) -> bool:
        return await self._elicit(f"{tag}: {text}\n\nGo ahead?", "confirm", "boolean") is True

    async def _elicit(self, message: str, name: str, kind: str) -> object:
        schema = {"type": "object", "properties": {name: {"type": kind, "title": name.title()}}, "required": [name]}
        form = types.ElicitRequestFormParams(message=printable(message), requested_schema=schema)
        async with self._turn:
            if self._is_alone:
                raise Unanswered("the client has not come back with an answer")
            self._question = Question(form, asyncio.get_running_loop().create_future())
            self._news.set()
            reply = await self._question.answer
        if reply is None:
            raise Unanswered("the client could not put the question to its user")
        return (reply.content or {}).get(name) if reply.action == "accept" else None

    def _note(self, event: Event) -> None:
        if isinstance(event, SectionStarted | Logged | Progressed | Delayed):
            count = f" {event.done}/{event.total}" if isinstance(event, Progressed) else ""
            self._status = event.text[:200] + count
            self._news.set()
