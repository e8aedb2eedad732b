"""The Plugins of one run: activating them, running their tools and ending them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from promptforge.base.threads import on_loop
from promptforge.config.settings import Config, PluginSpec
from promptforge.contract.effects import EffectError
from promptforge.contract.errors import did_you_mean, install_hint
from promptforge.contract.plugins import BUILT_IN, FILES, USER_INPUT, WEB
from promptforge.contract.program import PluginDeclaration
from promptforge.contract.setup import ActivePlugin
from promptforge.plugins.builtin import built_in_tools, web_tools
from promptforge.plugins.tool import CALLER, Arguments, Caller, Runnable, path_names

if TYPE_CHECKING:
    from promptforge.plugins.mcp_client import McpServer

Choice = bool | Sequence[str]  # all tools, none, or those named


class Activation(Struct):
    active: list[ActivePlugin] = []  # in the order declared
    uninstalled: list[str] = []
    failed: dict[str, str] = {}  # id to reason
    needs_operator: list[str] = []


class PluginSession:
    def __init__(
        self,
        config: Config,
        has_operator: bool,
        tool_loop: asyncio.AbstractEventLoop | None = None,
        shared: SharedServers | None = None,
        file_tools: Callable[[], list[Runnable]] = list,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        """Python tools run on `tool_loop`, if one is given, since they may use objects that belong to it."""
        self._config, self._has_operator, self._tool_loop, self._shared = config, has_operator, tool_loop, shared
        self._file_tools, self._warn = file_tools, warn
        self._tools: dict[str, Runnable] = {}
        self._servers: list[McpServer] = []

    async def activate(self, declared: Sequence[PluginDeclaration]) -> Activation:
        activation = Activation()
        for plugin in declared:
            if plugin.id not in BUILT_IN and plugin.id not in self._config.plugins:
                activation.uninstalled.append(plugin.id)
            elif plugin.id == USER_INPUT and not self._has_operator and not plugin.optional:
                activation.needs_operator.append(plugin.id)
            else:
                try:
                    activation.active.append(await self._activate(plugin.id))
                except EffectError as error:
                    activation.failed[plugin.id] = "\n".join(filter(None, (error.message, error.detail, error.hint)))
        return activation

    async def call(self, request: dict[str, Any], caller: Caller | None = None) -> dict[str, Any]:
        """Answers a `tool` effect."""
        path, arguments = request["path"], request["arguments"]
        runnable = self._tools.get(path)
        if runnable is None:
            raise EffectError(f"no active Plugin has the tool {path}")
        token = CALLER.set(caller)
        try:
            return {"text": await runnable.run(arguments), "trusted": runnable.trusted}
        finally:
            CALLER.reset(token)

    def needs_approval(self, request: dict[str, Any]) -> bool:
        """Whether the operator has to agree to this `tool` effect first."""
        runnable = self._tools.get(request["path"])
        return runnable is not None and (runnable.always_asks or (runnable.needs_approval and request["by"] == "model"))

    async def close(self) -> None:
        servers, self._servers = self._servers, []
        if servers:
            await asyncio.shield(asyncio.gather(*(server.close() for server in servers)))

    async def _activate(self, plugin_id: str) -> ActivePlugin:
        if plugin_id in BUILT_IN:
            if plugin_id == WEB:
                self._add_tools(plugin_id, web_tools(self._config.web, self._warn))
            elif plugin_id == FILES:
                self._add_tools(plugin_id, self._file_tools())
            return ActivePlugin(plugin_id, built_in_tools(plugin_id))
        spec = self._config.plugins[plugin_id]
        prelude = _read_prelude(spec.lua, self._config.limits.file_bytes) if spec.lua else None
        runnables = _with_questions(await self._configured_tools(plugin_id, spec), spec.ask)
        self._add_tools(plugin_id, runnables)
        return ActivePlugin(plugin_id, [runnable.tool for runnable in runnables], prelude)

    def _add_tools(self, plugin_id: str, runnables: list[Runnable]) -> None:
        self._tools.update({f"{plugin_id}/{runnable.tool.name}": runnable for runnable in runnables})

    async def _configured_tools(self, plugin_id: str, spec: PluginSpec) -> list[Runnable]:
        if spec.python or spec.functions:
            from promptforge.plugins.python import python_tools

            runnables = _with_python_limits(await python_tools(spec), spec)
            return [_moved_to(self._tool_loop, tool) for tool in runnables] if self._tool_loop else runnables
        if spec.command or spec.url:
            try:
                from promptforge.plugins.mcp_client import McpServer
            except ImportError as error:
                raise EffectError("an MCP server needs the `mcp` extra", str(error), install_hint("mcp")) from None
            launch = partial(McpServer, plugin_id, spec, self._config.limits)
            if spec.shared and self._shared:
                return await self._shared.server_for(plugin_id, spec, launch).start()
            self._servers.append(server := launch())
            return await server.start()
        return []


def _moved_to(loop: asyncio.AbstractEventLoop, runnable: Runnable) -> Runnable:
    return replace(runnable, run=lambda arguments: on_loop(loop, partial(runnable.run, arguments)))


def _read_prelude(path: Path, most_bytes: int) -> str:
    try:
        if path.stat().st_size > most_bytes:
            raise EffectError(f"{path} exceeds the limit file_bytes = {most_bytes}")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise EffectError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise EffectError(f"{path} is not UTF-8 text (at byte {error.start})", hint="save it as UTF-8") from None


class SharedServers:
    """The MCP servers that all the runs of one runtime use, because their configuration says `shared = true`."""

    def __init__(self) -> None:
        self._servers: list[McpServer] = []
        self._closing: set[asyncio.Task[None]] = set()

    def server_for(self, plugin_id: str, spec: PluginSpec, launch: Callable[[], McpServer]) -> McpServer:
        """The one that is running for this Plugin, or a new one in place of one that has stopped."""
        for server in self._servers:
            if (server.plugin_id, server.spec) == (plugin_id, spec):
                if server.is_usable:
                    return server
                self._retire(server)
                break
        self._servers.append(launch())
        return self._servers[-1]

    async def close(self) -> None:
        for server in list(self._servers):
            self._retire(server)
        if self._closing:
            await asyncio.wait(self._closing)

    def _retire(self, server: McpServer) -> None:
        self._servers.remove(server)
        self._closing.add(task := asyncio.create_task(server.close()))
        task.add_done_callback(self._closing.discard)


def _with_questions(runnables: list[Runnable], ask: Choice) -> list[Runnable]:
    """The tools, with those under `ask` asking whoever calls them. A misspelt name would guard nothing, so it fails."""
    names = [runnable.tool.name for runnable in runnables]
    for name in () if isinstance(ask, bool) else ask:
        if _segment(name) not in names:
            raise EffectError(f"`ask` names `{name}`, which is not one of its tools", hint=did_you_mean(name, names))
    return [replace(tool, always_asks=True) if _is_chosen(tool, ask) else tool for tool in runnables]


def _with_python_limits(runnables: list[Runnable], spec: PluginSpec) -> list[Runnable]:
    """Python tools are the user's own code, so `allow` and `timeout_seconds` bind them only where they are written."""
    if spec.allow is not None:
        runnables = [replace(tool, needs_approval=not _is_chosen(tool, spec.allow)) for tool in runnables]
    if spec.timeout_seconds is not None:
        runnables = [_timed(tool, spec.timeout_seconds) for tool in runnables]
    return runnables


def _is_chosen(runnable: Runnable, choice: Choice) -> bool:
    return choice if isinstance(choice, bool) else runnable.tool.name in map(_segment, choice)


def _segment(name: str) -> str:
    return path_names([name])[0]


def _timed(runnable: Runnable, seconds: float) -> Runnable:
    async def run(arguments: Arguments) -> str:
        try:
            return await asyncio.wait_for(runnable.run(arguments), seconds)
        except TimeoutError:
            message = f"{runnable.tool.name} did not finish within {seconds:g} s, and may still be running"
            raise EffectError(message, hint="raise `timeout_seconds` in its Plugin's configuration") from None

    return replace(runnable, run=run)
