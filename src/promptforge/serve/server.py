"""The MCP server, on standard input and output."""

import asyncio
import os
import secrets
from collections.abc import Sequence
from typing import Any, TextIO

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server

from promptforge.base.threads import in_thread
from promptforge.base.version import VERSION
from promptforge.config.settings import Config
from promptforge.contract.errors import PromptError, did_you_mean
from promptforge.contract.spec import RunSpec
from promptforge.runtime.runtime import Runtime
from promptforge.serve.call import Question, ServedRun
from promptforge.serve.tools import ServedFile, by_name, failed

_ANSWER_SECONDS = 3600  # a client that never comes back with an answer must not keep its run in memory
_QUESTION = "question"

Context = ServerRequestContext[Any]


class _Tools:
    def __init__(self, files: dict[str, ServedFile], runtime: Runtime) -> None:
        self._files, self._runtime = files, runtime
        self._runs: set[asyncio.Task[Any]] = set()
        self._waiting: dict[str, tuple[ServedRun, Question, asyncio.TimerHandle]] = {}  # by request state

    async def list(self, context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[file.tool for file in self._files.values()])

    async def call(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if not (file := self._files.get(params.name)):
            hint = did_you_mean(params.name, self._files)
            raise MCPError(types.INVALID_PARAMS, f"unknown tool `{params.name}`" + (f": {hint}" if hint else ""))
        try:
            call = self._resume(params) if params.request_state else self._start(file, params, context.session)
        except PromptError as error:
            return failed(error)
        try:
            while question := await call.next_question(context.session):
                if not context.session.can_send_request:
                    return self._suspend(call, question)
                _answer(question, await _elicit(context.session, question))
        except BaseException:
            call.run.cancel()
            raise
        return file.result_of(call.run.result())

    async def close(self) -> None:
        for run in self._runs:
            if not run.cancelling():
                run.cancel()
        await asyncio.gather(*self._runs, return_exceptions=True)

    def _start(self, file: ServedFile, params: types.CallToolRequestParams, session: ServerSession) -> ServedRun:
        call = ServedRun(self._runtime, file.spec_for(params.arguments or {}), _takes_forms(session))
        self._runs.add(call.run)
        call.run.add_done_callback(self._runs.discard)
        return call

    def _suspend(self, call: ServedRun, question: Question) -> types.InputRequiredResult:
        """From protocol 2026-07-28 a server sends no requests: the client calls again with the answer."""
        state = secrets.token_urlsafe()
        expiry = asyncio.get_running_loop().call_later(
            _ANSWER_SECONDS, lambda: self._waiting.pop(state)[0].go_on_alone()
        )
        self._waiting[state] = call, question, expiry
        requests = {_QUESTION: types.ElicitRequest(params=question.form)}
        return types.InputRequiredResult(input_requests={**requests}, request_state=state)

    def _resume(self, params: types.CallToolRequestParams) -> ServedRun:
        if params.request_state not in self._waiting:
            raise MCPError(types.INVALID_PARAMS, "no run is waiting for this answer")
        call, question, expiry = self._waiting.pop(params.request_state)
        expiry.cancel()
        if isinstance(reply := (params.input_responses or {}).get(_QUESTION), types.ElicitResult):
            _answer(question, reply)
        return call


def _takes_forms(session: ServerSession) -> bool:
    elicitation = session.client_capabilities.elicitation if session.client_capabilities else None
    return elicitation is not None and (elicitation.form is not None or elicitation.url is None)


async def _elicit(session: ServerSession, question: Question) -> types.ElicitResult | None:
    try:
        return await session.elicit_form(question.form.message, question.form.requested_schema)
    except MCPError:
        return None


def _answer(question: Question, reply: types.ElicitResult | None) -> None:
    if not question.answer.done():  # else the run has withdrawn it
        question.answer.set_result(reply)


class _Lines(anyio.AsyncFile[str]):
    """The SDK's own reader would keep Ctrl-C waiting for the next line."""

    async def readline(self) -> str:
        return await in_thread(self.wrapped.readline)


def _take_standard_streams() -> tuple[TextIO, TextIO]:
    """From here on, whatever a Plugin or a child process prints goes to standard error, and it reads nothing."""
    requests = os.fdopen(os.dup(0), encoding="utf-8", errors="replace")
    responses = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return requests, responses


async def serve(specs: Sequence[RunSpec], config: Config) -> None:
    """Until the client closes the input. Each of `specs` is a tool, and lacks only its arguments."""
    async with Runtime(config) as runtime:
        tools = _Tools(by_name(specs), runtime)
        server = Server("promptforge", version=VERSION, on_list_tools=tools.list, on_call_tool=tools.call)
        requests, responses = _take_standard_streams()
        try:
            async with stdio_server(_Lines(requests), anyio.wrap_file(responses)) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
        finally:
            await tools.close()
