"""Runs a file with placeholders for whatever a model, a tool, a command or a person would answer."""

import asyncio
from dataclasses import replace
from typing import Any

import msgspec

from promptforge.base.json import to_json
from promptforge.config.settings import Config
from promptforge.contract.effects import Answer, Effect
from promptforge.contract.errors import PromptError
from promptforge.contract.program import Program
from promptforge.contract.setup import ActivePlugin, Setup, Tool
from promptforge.contract.spec import RunSpec
from promptforge.cost.estimate import Estimate
from promptforge.cost.prices import DEFERRED_SHARE
from promptforge.journal.folders import RunFolder
from promptforge.models.client import bound_model
from promptforge.plugins.session import PluginSession
from promptforge.runtime.driver import Driver
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.listed_windows import add_listed_windows
from promptforge.runtime.performer import Performer
from promptforge.runtime.prepare import limits_for, new_setup
from promptforge.runtime.requirements import check_requirements
from promptforge.runtime.resources import Resources
from promptforge.runtime.routes import Routes, routes_for
from promptforge.runtime.samples import sample_of
from promptforge.runtime.saving import check_destinations
from promptforge.runtime.session import Session
from promptforge.runtime.waiting import OpenQuestions

MOST_REQUESTS = 200  # a loop that waits for a model's verdict never gets one

_ONLY_READ = ("facts", "path", "query_file_path", "query_project_path", "exists", "resolve", "text", "scan")
_LONGEST_WAIT = 0.05  # seconds; every placeholder comes sooner than that
_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


class _EnoughError(Exception):
    pass


class DrySession(Session):
    _setup: Setup
    _reader: Performer
    _routes: Routes

    def __init__(self, resources: Resources, spec: RunSpec, hooks: Hooks) -> None:
        super().__init__(resources, msgspec.structs.replace(spec, program=spec.program.for_placeholders()), hooks)
        self._most = MOST_REQUESTS if spec.max_calls is None else spec.max_calls
        self._estimate = self.outcome.estimate = Estimate()
        self._made_up: set[str] = set()  # placeholders, which name no real file

    async def _run(self) -> str:
        check_destinations(self._spec)
        self._warn_before_starting()
        await self._prepare()
        self._estimate.is_partial = True
        try:
            with self._stepping(self._setup) as stepper:
                driver = Driver(stepper, lambda effect: self._call(effect, self._perform))
                result = await driver.drive(await stepper.run(stepper.core.start))
            self._estimate.is_partial = False
            return result
        except _EnoughError:
            hint = "a loop may be waiting for a real reply; --max-calls shows more"
            self._warn(f"the dry run stopped after {self._most} requests", hint)
            return ""
        except PromptError as error:
            if self.outcome.requests:
                hints = ["this is a dry run, so a placeholder may be the cause", error.hint]
                error.hint = "; ".join(hint for hint in hints if hint)
            raise

    async def _finish(self) -> None:
        for effect in self.outcome.requests:
            if effect.kind == "chat":
                model = self._routes.by_role[effect.request["role"]][0]
                share = DEFERRED_SHARE if self._spec.is_deferred else 1
                await self._estimate.add_request(effect.request, model, self._resources.prices, share)

    async def _prepare(self) -> None:
        spec, hooks = self._spec, self._hooks
        config = self._resources.config_for(spec, hooks)
        setup = self._setup = new_setup(spec, self._run_id, spec.origin, hooks.operator is not None)
        routes = self._routes = routes_for(spec, config)
        self._learn_secrets(config, routes.models())
        setup.limits, setup.roles_fell_back = limits_for(spec, config, routes.models()), routes.fell_back
        setup.roles = {role: bound_model(models[0], models[0].context) for role, models in routes.by_role.items()}
        await add_listed_windows(setup, spec.program, routes, self._resources.prices)
        setup.plugins = await self._plugins(config)
        folder = RunFolder(self._resources.journal, self._run_id)
        self._reader = Performer(
            self._resources, spec, hooks, config, setup, routes, folder, self.publish, OpenQuestions()
        )

    async def _plugins(self, config: Config) -> list[ActivePlugin]:
        """Python files are imported, for their tools' schemas. No MCP server is started."""
        program = self._spec.program
        servers = {name for name, own in config.plugins.items() if own.command or own.url}
        unstarted = {name: replace(own, command=(), url=None) for name, own in config.plugins.items()}
        session = PluginSession(replace(config, plugins=unstarted), self._setup.has_operator)
        plugins = await session.activate(program.plugins)
        plugins.active = [_with_guessed_tools(own, program) if own.id in servers else own for own in plugins.active]
        check_requirements(program, plugins, self._setup.roles, config)
        return plugins.active

    async def _perform(self, effect: Effect) -> Answer:
        request, requests = effect.request, self.outcome.requests
        if effect.kind == "timer":
            return await asyncio.sleep(min(request["seconds"], _LONGEST_WAIT))
        if effect.kind == "file" or (effect.kind == "system" and self._only_reads(request)):
            return await self._reader.perform(effect)
        if len(requests) >= self._most:
            raise _EnoughError
        requests.append(effect)
        text = f"[placeholder for request {len(requests)}]"
        self._made_up.add(text)
        return self._placeholder(effect, text)

    def _only_reads(self, request: dict[str, Any]) -> bool:
        return request["op"] in _ONLY_READ and self._made_up.isdisjoint(request.get("items", ()))

    def _placeholder(self, effect: Effect, text: str) -> Answer:
        match effect.kind, effect.request:
            case "chat", request:
                schema = request.get("schema")
                reply = text if schema is None else to_json(sample_of(schema, text)).decode()
                return {"model": "", "text": reply, "finish_reason": "stop"}
            case "tool", {"path": path}:
                tools = {f"{plugin.id}/{tool.name}": tool for plugin in self._setup.plugins for tool in plugin.tools}
                return {"text": "{}" if tools[path].structured else text, "trusted": True}
            case "question", {"form": "confirm"}:
                return True
            case "system", {"op": "query_image"}:
                return _PIXEL
            case "system", {"op": op, "items": items}:
                return [True if op == "exists" else text for _ in items]
        return text


def request_json(effect: Effect) -> dict[str, Any]:
    """One of the outcome's `requests`, as the front ends give it."""
    own = {name: getattr(effect, name) for name in ("id", "kind", "section", "line", "request")}
    return own | {"file": effect.file} if effect.file else own


def _with_guessed_tools(plugin: ActivePlugin, program: Program) -> ActivePlugin:
    """All that is known of the tools of a server that was not started is what the program calls them."""
    names = {slot.path.rpartition("/")[2] for slot in program.slots.values() if slot.plugin == plugin.id}
    tools = [Tool(name, "[the server describes it]", {"type": "object"}) for name in sorted(names)]
    return replace(plugin, tools=tools)
