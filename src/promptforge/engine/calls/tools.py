"""Which tools a section offers the model, and calling one."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import count
from typing import Any

from promptforge.base.json import from_json, to_json
from promptforge.base.text import quoted
from promptforge.contract.chat import ToolOffer
from promptforge.contract.effects import Answer, Effect, EffectError
from promptforge.contract.envelope import wrap_untrusted
from promptforge.contract.errors import did_you_mean
from promptforge.contract.plugins import USER_INPUT
from promptforge.engine.arguments import for_lua, parse_json
from promptforge.engine.calls.model_tasks import BUILT_INS, built_in_offers
from promptforge.engine.calls.pages import draw_pages
from promptforge.engine.faults import Fault
from promptforge.engine.state import Parking, SectionEntry
from promptforge.prompt.names import NAME_GRAMMAR, is_name

_PARAMETER_TYPES = ("string", "integer", "number", "boolean")
_FAILED = "tool call failure: "
_NO_OPERATOR = "User input is unavailable in this host; continue without it."

_OUTSIDE_THE_GRAMMAR = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_STEM = 60  # leaves room for a number


def check_alias(alias: str) -> None:
    if not is_name(alias):
        raise Fault(f"invalid alias {quoted(alias)}: expected {NAME_GRAMMAR}")


def _listed(names: Iterable[str]) -> str:
    return "[" + ", ".join(map(quoted, sorted(names))) + "]"


def _check_bound(entry: SectionEntry, call: str, alias: str) -> None:
    check_alias(alias)
    if alias not in entry.run.slots:
        hint = did_you_mean(alias, entry.run.slots) or "bind the alias under `tools:` in the frontmatter"
        raise Fault(f"{call} alias {quoted(alias)} is not a bound tool slot", hint=hint)


def _named_by(entry: SectionEntry, call: str, alias: str, description: str | None) -> list[str]:
    """The alias itself, or for `OWNER/PLUGIN/*` the names of all that Plugin's tools."""
    run, plugin = entry.run, alias.removesuffix("/*")
    if plugin == alias or run.setup.edition < 2:
        _check_bound(entry, call, alias)
        return [alias]
    declared = [declared_plugin.id for declared_plugin in run.prompt.front.plugins]
    if plugin not in declared:
        hint = did_you_mean(plugin, declared) or "declare it under `plugins:` in the frontmatter"
        raise Fault(f"{call}: the Plugin {quoted(plugin)} is not declared", hint=hint)
    if description is not None:
        raise Fault(f"{call}: {quoted(alias)} stands for several tools, so it takes no description")
    if not run.bound.tool_paths:
        run.bound.tool_paths = {name: path for path, name in _names_of_tools(run.catalog, run.slots, BUILT_INS).items()}
    return sorted(name for name, path in run.bound.tool_paths.items() if path.startswith(f"{plugin}/"))


def _path_of(entry: SectionEntry, name: str) -> str:
    """The path behind an alias, or behind a name that a `*` has offered here. Any other name may be a path itself."""
    run = entry.run
    if name in run.slots:
        return run.slots[name]
    return run.bound.tool_paths[name] if name in entry.added_tools or name in run.always_offered else name


def _scope(overrides: dict[str, str | None], alias: str, description: str | None) -> None:
    overrides[alias] = overrides.get(alias) if description is None else description


def add_tools(entry: SectionEntry, description: str | None, *aliases: str) -> None:
    names = [name for alias in aliases for name in _named_by(entry, "tools.add", alias, description)]
    for name in names:
        _scope(entry.added_tools, name, description)


def always_offer(entry: SectionEntry, alias: str, description: str | None) -> None:
    for name in _named_by(entry, "tools.always", alias, description):
        _scope(entry.run.always_offered, name, description)


def add_local_tool(entry: SectionEntry, alias: str, description: str, specs: str) -> None:
    check_alias(alias)
    if alias in entry.run.slots:
        raise Fault(f"tools.add_local alias {quoted(alias)} duplicates a bound tool slot")
    if alias in entry.local_tools:
        raise Fault(f"tools.add_local alias {quoted(alias)} is already registered")
    properties = {name: _property(name, spec) for name, spec in from_json(specs).items()}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    entry.local_tools[alias] = {"name": alias, "description": description, "parameters": schema}


def _property(name: str, spec: Any) -> dict[str, str]:
    subject = f"tools.add_local param {quoted(name)}"
    match spec:
        case str(kind) | [str(kind)]:
            described = {"type": kind}
        case [str(kind), str(description), *_]:
            described = {"type": kind, "description": description}
        case _:
            raise Fault(f"{subject} must be a type string or a {{type, description}} array")
    if kind not in _PARAMETER_TYPES:
        expected = 'expected "string", "integer", "number", or "boolean"'
        raise Fault(f"{subject} has unsupported type {quoted(kind)}: {expected}")
    return described


def tool_fields(entry: SectionEntry, alias: str) -> bytes:
    tool = entry.run.catalog[entry.run.slots[alias]]
    fields = {"name": alias, "description": tool.description, "wire_name": tool.name}
    return to_json({**fields, "parameters": {}, "untrusted": False})


def offers(entry: SectionEntry) -> list[ToolOffer]:
    scoped = entry.run.always_offered | entry.added_tools
    offered = [_bound_offer(entry, alias) for alias in scoped if alias not in entry.local_tools]
    offered += entry.local_tools.values()
    if entry.offers_tasks:
        return [offer for offer in offered if offer["name"] not in BUILT_INS] + built_in_offers(entry.task_targets)
    return offered


def _bound_offer(entry: SectionEntry, alias: str) -> ToolOffer:
    run = entry.run
    tool = run.catalog[_path_of(entry, alias)]
    if not isinstance(tool.parameters, dict):
        raise Fault(f"model-facing schema build failure for tool alias {quoted(alias)}", "internal", {}, "Binding")
    descriptions = (entry.added_tools.get(alias), run.always_offered.get(alias), tool.description)
    description = next(text for text in descriptions if text is not None)
    return {"name": alias, "description": description, "parameters": tool.parameters}


def out_of_scope(entry: SectionEntry, name: str, offered: set[str]) -> Fault:
    """The fault for a model's call to a tool that it was not offered."""
    message = f"tool {quoted(name)} is not in this section's scope; in-scope aliases: {_listed(offered)}"
    if name in entry.run.slots:
        message += " (alias is a bound tool slot but was not added to this section's scope)"
    return Fault(message, "out_of_scope_tool", {"name": name})


def route_tool_call(entry: SectionEntry, name: str, by: str) -> str:
    """Counts the call, and says who runs it: `task`, `local` or `plugin`."""
    run = entry.run
    if name in BUILT_INS and by == "model":
        return "task"
    counts = _begin_counting(entry)
    is_known = name in entry.local_tools or _path_of(entry, name) in run.catalog
    if name in BUILT_INS or not is_known:
        return "plugin"  # which refuses it
    counts[name] = counts.get(name, 0) + 1
    return "local" if name in entry.local_tools else "plugin"


def _begin_counting(entry: SectionEntry) -> dict[str, int]:
    run = entry.run
    if entry.call_counts is None:
        entry.call_counts = {}
        label = entry.selection.label if entry.selection else run.default_role
        entry.model_id = label and run.setup.roles[label].model_id
    for alias in run.always_offered | entry.added_tools:
        entry.call_counts.setdefault(alias, 0)
    return entry.call_counts


def call_tool(entry: SectionEntry, name: str, arguments: str, by: str) -> Parking[tuple[str | bytes, bool]]:
    """The result, and whether it is JSON for Lua to decode."""
    run = entry.run
    path = _path_of(entry, name)
    if name in BUILT_INS or path not in run.catalog:
        message = f"tool {quoted(name)} is not bound in this run; bound aliases: {_listed(run.slots)}"
        raise Fault(message, "unbound_tool", {"name": name}, hint=did_you_mean(name, [*run.slots, *entry.local_tools]))
    tool = run.catalog[path]
    yield from draw_pages(entry, arguments)
    given = from_json(run.images.put_into(arguments)) or {}
    if path.startswith(f"{USER_INPUT}/"):
        effect, answer = yield from _ask_operator(entry, given.get("text") if tool.name == "question" else "", by)
    else:
        request = {"path": path, "arguments": given, "by": by}
        effect, answer = yield from run.perform(entry, "tool", request, acts=not tool.read_only)
    if isinstance(answer, EffectError):
        if by == "model":
            return wrap_untrusted(answer.message, run.setup), False
        raise Fault.of_effect(effect, answer, "tool", _FAILED)
    text = answer["text"] if answer["trusted"] else wrap_untrusted(answer["text"], run.setup)
    if by == "model" or not tool.structured:
        return text, False
    try:
        return for_lua("result", to_json(parse_json(text, run.setup.edition)), run.setup.edition), True
    except ValueError:
        raise Fault(f"{_FAILED}structured tool {quoted(name)} returned invalid JSON", "tool", cause=effect.id) from None


def _ask_operator(entry: SectionEntry, text: Any, by: str) -> Parking[tuple[Effect, Answer]]:
    """Asks a question, and gives its answer as a trusted tool would."""
    effect, answer = yield from entry.run.perform(
        entry, "question", {"form": "message", "text": text}, may_be_caught=by != "model"
    )
    if isinstance(answer, EffectError):
        return effect, answer
    return effect, {"text": _NO_OPERATOR if answer is None else answer, "trusted": True}


def call_count(entry: SectionEntry, alias: str) -> int:
    counts = entry.call_counts or {}
    if alias in counts:
        return counts[alias]
    message = f"tools.calls: {quoted(alias)} has no seeded count; seeded aliases: {_listed(counts)}"
    if alias in entry.run.slots:
        message += " (alias is a bound tool slot but was neither added to this section's scope"
        message += " nor dispatched by tools.call)"
    elif counts:
        message += " - check for typos or add it via tools.add"
    raise Fault(message)


def call_counts_json(entry: SectionEntry) -> bytes:
    return to_json(entry.call_counts)


def _names_of_tools(paths: Collection[str], slots: Mapping[str, str], reserved: Collection[str]) -> dict[str, str]:
    """The distinct name under which `OWNER/PLUGIN/*` offers each path. It depends on the declarations alone.

    That is the tool's alias if it has one. Otherwise it is its own name, or `PLUGIN_NAME` where that is ambiguous.
    """
    names = {path: alias for alias, path in reversed(list(slots.items()))}
    plain_names = {path: _OUTSIDE_THE_GRAMMAR.sub("_", path.rpartition("/")[2]) for path in paths if path not in names}
    uses = Counter([*plain_names.values(), *slots, *reserved])
    names |= {path: name for path, name in plain_names.items() if uses[name] == 1 and is_name(name)}
    taken = set(uses)
    for path in sorted(plain_names.keys() - names.keys()):
        stem = _OUTSIDE_THE_GRAMMAR.sub("_", path.partition("/")[2])
        stem = (stem if stem[0].isalpha() else f"tool_{stem}")[:_LONGEST_STEM]
        candidates = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        names[path] = next(name for name in candidates if name not in taken)
        taken.add(names[path])
    return names


CALLS = (add_tools, always_offer, add_local_tool, tool_fields, route_tool_call, call_tool, call_count, call_counts_json)
