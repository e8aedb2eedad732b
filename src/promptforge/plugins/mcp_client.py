"""An MCP server as a Plugin, through the official SDK."""

import asyncio
import logging
import math
from contextvars import ContextVar, copy_context
from functools import partial

import anyio
from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from promptforge.config.settings import PluginSpec
from promptforge.contract.effects import EffectError
from promptforge.contract.limits import Limits
from promptforge.contract.setup import Tool
from promptforge.plugins.mcp_forms import fill_in
from promptforge.plugins.mcp_link import McpLink
from promptforge.plugins.mcp_oauth import remember_scopes
from promptforge.plugins.mcp_results import simplify
from promptforge.plugins.tool import CALLER, Arguments, Runnable, fit, path_names

# The SDK logs tracebacks for faults that reach the user as failures anyway.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())

_USUAL_SECONDS = 120
_SHOWN_SCOPES = 200
_WIRE_FACTOR = 4  # a result's text may come twice in its message, and with escapes
_NO_ANSWER = types.ErrorData(code=types.INVALID_REQUEST, message="The user cannot be asked now")


class _Call:
    """A tool call in flight. Its time limit does not run while the operator is being asked."""

    def __init__(self, seconds: float) -> None:
        self.caller, self._context, self._seconds = CALLER.get(), copy_context(), seconds
        self.scope = anyio.CancelScope(deadline=anyio.current_time() + seconds)
        self.failure: Exception | None = None  # of a question, which ends the call
        self.questions: set[asyncio.Task[types.ElicitResult]] = set()

    async def elicit(
        self, form: types.ElicitRequestFormParams, is_certainly_its_own: bool
    ) -> types.ElicitResult | types.ErrorData:
        assert self.caller
        question = asyncio.create_task(fill_in(form, self.caller.ask), context=self._context.copy())
        self.questions.add(question)
        self.scope.deadline = math.inf
        try:
            await asyncio.wait([question])
            return _NO_ANSWER if question.cancelled() else question.result()
        except Exception as error:
            # To wait, the call has to be given up and made again later. That must not befall another call.
            if is_certainly_its_own or not isinstance(error, EffectError):
                self.failure = error
                self.scope.cancel()
            return _NO_ANSWER
        finally:
            question.cancel()
            self.questions.remove(question)
            if not self.questions:
                self.scope.deadline = anyio.current_time() + self._seconds

    async def end(self) -> None:
        for question in self.questions:
            question.cancel()
        if self.questions:
            await asyncio.wait(self.questions)


_CURRENT_CALL: ContextVar[_Call | None] = ContextVar("mcp_call", default=None)


class McpServer:
    """The SDK's client must be entered and left in one task, so each server has a task that holds it open."""

    def __init__(self, plugin_id: str, spec: PluginSpec, limits: Limits) -> None:
        self.plugin_id, self.spec, self._limits = plugin_id, spec, limits
        self._link = McpLink(spec, _WIRE_FACTOR * limits.response_bytes)
        self._has_broken = False
        self._client: Client | None = None
        self._listed: list[types.Tool] = []
        self._calls: list[_Call] = []
        self._fault: BaseException | None = None
        self._settled = asyncio.Event()  # it is ready, or never will be
        # Unlike Task.cancel, a cancel scope lets the SDK finish stopping the process.
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._hold_open())

    @property
    def is_usable(self) -> bool:
        """Whether it is starting or running, as far as we know."""
        return not (self._task.done() or self._scope.cancel_called or self._has_broken)

    @property
    def _seconds(self) -> float:
        return self.spec.timeout_seconds or _USUAL_SECONDS

    async def start(self) -> list[Runnable]:
        """Waits until the server is ready, and gives its tools."""
        try:
            await asyncio.wait_for(self._settled.wait(), self._seconds)
        except TimeoutError as error:
            self._scope.cancel()
            raise self._failure(error) from None
        if self._client is None:
            raise self._failure(self._fault)
        names = path_names([tool.name for tool in self._listed])
        return [self._runnable(name, tool) for name, tool in zip(names, self._listed, strict=True)]

    async def close(self) -> None:
        self._scope.cancel()
        await asyncio.wait([self._task])
        self._link.close()

    async def _hold_open(self) -> None:
        try:
            with self._scope:
                await self._connect_in_any_mode()
        except Exception as error:
            self._fault = error
        finally:
            self._client = None
            self._settled.set()

    async def _connect_in_any_mode(self) -> None:
        """Older servers exit or hang if anything comes before `initialize`, so a command is greeted with that first."""
        if self.spec.command:
            try:
                await self._stay_connected("legacy")
            except Exception as error:
                cause = _first_of(error)
                if self._client or isinstance(cause, ConnectionClosedError) or not isinstance(cause, MCPError):
                    raise
        await self._stay_connected("auto")

    async def _stay_connected(self, mode: str) -> None:
        transport = self._link.transport()
        async with Client(
            transport,
            mode=mode,
            cache=None,
            middleware=[simplify],
            validate_tool_results=False,
            elicitation_callback=self._elicit,
            elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
        ) as client:
            self._listed = await _list_tools(client)
            self._client = client
            self._settled.set()
            await anyio.sleep_forever()

    def _runnable(self, name: str, listed: types.Tool) -> Runnable:
        read_only = bool(listed.annotations and listed.annotations.read_only_hint)
        allowed = self.spec.allow or False
        if not isinstance(allowed, bool):
            allowed = name in allowed or listed.name in allowed
        needs_approval = not read_only and not allowed
        tool = Tool(name, listed.description or "", listed.input_schema, read_only=read_only)
        return Runnable(tool, partial(self._call, listed), self.spec.trusted, needs_approval)

    async def _call(self, tool: types.Tool, arguments: Arguments) -> str:
        if self._client is None:
            raise self._failure(self._fault)
        result = await self._result_of(self._client, tool.name, fit(arguments, tool.input_schema))
        text = "".join(block.text for block in result.content if isinstance(block, types.TextContent))
        if len(text.encode()) > self._limits.response_bytes:
            refusal = self._limits.exceeded("response_bytes", f"the result of {tool.name}")
            raise EffectError(refusal.message, hint=refusal.hint)
        if result.is_error:
            raise EffectError(self._link.masked(text) or f"{tool.name} failed, and gave no reason")
        return self._link.without_oauth_tokens(text)

    async def _result_of(self, client: Client, name: str, arguments: Arguments) -> types.CallToolResult:
        self._calls.append(call := _Call(self._seconds))
        token, result = _CURRENT_CALL.set(call), None
        try:
            with call.scope:
                result = await client.call_tool(name, arguments)
        except Exception as error:
            if not call.failure:
                raise self._failure(error) from None
        finally:
            _CURRENT_CALL.reset(token)
            self._calls.remove(call)
            await call.end()
        if call.failure:
            raise call.failure
        if result is None:
            raise self._failure(TimeoutError())
        return result

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        """Before protocol 2026-07-28 a server does not say which call asks, and no run may see another's question."""
        current = _CURRENT_CALL.get()
        suspects = [current] if current in self._calls and current else self._calls
        runs = {call.caller and call.caller.run for call in suspects}
        if len(runs) != 1 or None in runs or not isinstance(params, types.ElicitRequestFormParams):
            return _NO_ANSWER
        form = params.model_copy(update={"message": self._link.masked(params.message)})
        return await min(suspects, key=lambda call: len(call.questions)).elicit(form, len(suspects) == 1)

    def _failure(self, error: BaseException | None) -> EffectError:
        error, status = _first_of(error), self._link.refusal
        # With a 404 the server has forgotten our session.
        self._has_broken |= status == 404 or (isinstance(error, ConnectionClosedError) and not self.spec.url)
        server = f"the MCP server of {self.plugin_id}"
        if isinstance(error, TimeoutError):
            message = f"{server} did not answer within {self._seconds:g} s"
            return EffectError(message, self._link.stderr_tail(), "raise `timeout_seconds` in its configuration")
        if error is None or isinstance(error, ConnectionClosedError):
            cause = self._link.masked(str(error.__cause__)) if error and error.__cause__ else None
            ending = "cannot be reached" if self.spec.url else "has stopped"
            return EffectError(f"{server} {ending}", self._link.stderr_tail() or cause)
        reason = self._link.masked(str(error)) or type(error).__name__
        if isinstance(error, AuthorizationRequiredError) or status in (401, 403):
            hint = f"sign in with `promptforge login {self.plugin_id}` at a terminal, or set `api_key_env`"
            if self.spec.has_key:
                hint = "check the key that its configuration gives it"
            challenge = error.challenge if isinstance(error, AuthorizationRequiredError) else None
            if challenge and challenge.scopes:
                remember_scopes(challenge)
            if challenge and challenge.insufficient_scope:
                scopes = self._link.masked(" ".join(challenge.scopes)[:_SHOWN_SCOPES])
                hint = f"sign in again with `promptforge login {self.plugin_id}`, which will ask for that"
                return EffectError(f"{server} needs the scope `{scopes}` (HTTP 403)", hint=hint)
            return EffectError(f"{server} refused us access (HTTP {status or 401})", hint=hint)
        if status:
            reason += f" (HTTP {status})"
        return EffectError(f"{server} failed: {reason}", None if self._client else self._link.stderr_tail())


def _first_of(error: BaseException | None) -> BaseException | None:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


async def _list_tools(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools
