"""Runs a file with placeholders for whatever a model, a tool, a command or a person would answer."""

import asyncio
from dataclasses import replace
from typing import Any

from msgspec import structs

from promptforge.base.json import to_json
from promptforge.contract.effects import TRAITS, Answer, Effect
from promptforge.contract.errors import PromptError
from promptforge.contract.program import Program
from promptforge.contract.setup import ActivePlugin, Tool
from promptforge.contract.spec import spelled
from promptforge.cost.estimate import Estimate
from promptforge.models.client import bound_model
from promptforge.plugins.session import PluginSession
from promptforge.runtime.driver import Driver
from promptforge.runtime.outputs import check_destinations
from promptforge.runtime.prepare import add_listed_windows, check_requirements, limits_for, new_setup, with_input_read
from promptforge.runtime.routes import Routes, routes_for
from promptforge.runtime.session import Session
from promptforge.runtime.world import World

MOST_REQUESTS = 200  # a loop that waits for a model's verdict never gets one

_ONLY_READ = ("facts", "path", "query_file_path", "query_project_path", "exists", "resolve", "text", "scan")
_DEEPEST = 8  # of a value made for a schema
_LONGEST_WAIT = 0.05  # seconds; every placeholder comes sooner than that
_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


class _EnoughError(Exception):
    pass


async def dry_run(session: Session) -> str:
    spec, outcome = session.spec, session.outcome
    estimate = outcome.estimate = Estimate()
    check_destinations(spec)
    session.warn_before_starting(lambda: session.config)
    session.spec = await with_input_read(spec)
    for warning in session.spec.unread:
        session.warn_of_unread(warning)
    routes = await _prepare(session)
    session.afterwards.push_async_callback(_estimate_requests, session, routes, estimate)
    most_requests = MOST_REQUESTS if spec.max_calls is None else spec.max_calls
    session.sources.append(_Placeholders(session, World(session, routes), most_requests).answer)
    estimate.is_partial = True
    try:
        with session.stepping() as stepper:
            result = await Driver(stepper, session.answer).drive(await stepper.run(stepper.core.start))
        estimate.is_partial = False
        return result
    except _EnoughError:
        hint = f"a loop may be waiting for a real reply; {spelled('max_calls')} shows more"
        session.warn(f"the dry run stopped after {most_requests} requests", hint)
        return ""
    except PromptError as error:
        if outcome.requests:
            hints = ["this is a dry run, so a placeholder may be the cause", error.hint]
            error.hint = "; ".join(hint for hint in hints if hint)
        raise


async def _prepare(session: Session) -> Routes:
    """Python files are imported, for their tools' schemas. No MCP server is started."""
    spec, config, program = session.spec, session.config, session.spec.program
    setup = session.setup = new_setup(spec, session.run_id, spec.origin, session.hooks.operator is not None)
    routes = routes_for(spec, config)
    session.learn_secrets(routes.every_model())
    setup.limits, setup.roles_fell_back = limits_for(spec, config, routes.models()), routes.fell_back
    roles = routes.of_the_program()
    setup.roles = {role: bound_model(models[0], models[0].context) for role, models in roles.items()}
    await add_listed_windows(setup, routes, session.resources.prices)
    servers = {name for name, plugin in config.plugins.items() if plugin.command or plugin.url}
    unstarted = {name: replace(plugin, command=(), url=None) for name, plugin in config.plugins.items()}
    plugins = await PluginSession(replace(config, plugins=unstarted), setup.has_operator).activate(program.plugins)
    setup.plugins = plugins.active = [
        _with_guessed_tools(plugin, program) if plugin.id in servers else plugin for plugin in plugins.active
    ]
    check_requirements(program, plugins, setup.roles, config)
    return routes


async def _estimate_requests(session: Session, routes: Routes, estimate: Estimate) -> None:
    for effect in session.outcome.requests:
        if TRAITS[effect.kind].is_paid:
            model = routes.by_role[effect.request["role"]][0]
            prices = session.resources.prices
            await estimate.add_request(
                effect.request, model, prices, session.spec.is_deferred and effect.kind == "chat"
            )
            if effect.request.get("of") == "passages":
                estimate.indexing = estimate.indexing or Estimate()
                await estimate.indexing.add_request(effect.request, model, prices, is_deferred=False)


class _Placeholders:
    """Only what reads a file is left to the world."""

    def __init__(self, session: Session, world: World, most_requests: int) -> None:
        self._session, self._world, self._most_requests = session, world, most_requests
        self._made_up: set[str] = set()  # placeholders, which name no real file

    async def answer(self, effect: Effect) -> Answer:
        return await self._session.call(effect, self._perform)

    async def _perform(self, effect: Effect) -> Answer:
        request, requests = effect.request, self._session.outcome.requests
        if effect.kind == "timer":
            return await asyncio.sleep(min(request["seconds"], _LONGEST_WAIT))
        if effect.kind == "file" or (effect.kind == "system" and self._only_reads(request)):
            return await self._world.perform(effect)
        if len(requests) >= self._most_requests:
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
                reply = text if schema is None else to_json(_sample(schema, schema, text, 0)).decode()
                return {"model": "", "text": reply, "finish_reason": "stop"}
            case "embedding", _:
                return {"model": ""}
            case "tool", {"path": path}:
                plugins = self._session.setup.plugins
                tools = {f"{plugin.id}/{tool.name}": tool for plugin in plugins for tool in plugin.tools}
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
    fields = {name: getattr(effect, name) for name in ("id", "kind", "section", "line", "request")}
    return fields | {"file": effect.file} if effect.file else fields


def _with_guessed_tools(plugin: ActivePlugin, program: Program) -> ActivePlugin:
    """All that is known of the tools of a server that was not started is what the program calls them."""
    names = {slot.path.rpartition("/")[2] for slot in program.slots.values() if slot.plugin == plugin.id}
    tools = [Tool(name, "[the server describes it]", {"type": "object"}) for name in sorted(names)]
    return structs.replace(plugin, tools=tools)


def _sample(schema: Any, root: Any, text: str, depth: int) -> Any:
    """A value that satisfies an ordinary schema, with `text` for its strings."""

    def inner(part: Any) -> Any:
        return _sample(part, root, text, depth + 1)

    match schema if depth < _DEEPEST else None:
        case {"const": value} | {"enum": [value, *_]}:
            return value
        case {"$ref": str(pointer)}:
            target = root
            for step in pointer.split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            return inner(target)
        case {"anyOf": [first, *_]} | {"oneOf": [first, *_]} | {"allOf": [first]}:
            return inner(first)
        case {"type": [first, *_]}:
            return inner(schema | {"type": first})
        case {"properties": dict(properties)}:
            return {name: inner(part) for name, part in properties.items()}
        case {"type": "array"}:
            usual = 1 if depth < _DEEPEST // 2 else 0  # a list deep in a recursive schema stays empty
            count = max(schema.get("minItems", 0), usual)
            return [inner(schema.get("items", {}))] * min(count, schema.get("maxItems", 1000))
        case {"type": "integer" | "number"}:
            return schema.get("minimum", schema.get("maximum", schema.get("exclusiveMinimum", 0) + 1))
        case {"type": "object" | "boolean" | "null" as kind}:
            return {"object": {}, "boolean": True, "null": None}[kind]
        case dict():
            return text[: schema.get("maxLength")].ljust(min(schema.get("minLength", 0), 10_000), ".")
    return None
