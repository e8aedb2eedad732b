"""Rules about calls that the Engine would refuse: for their arguments, or for what the frontmatter does not declare.

The frontmatter declares Plugins, tool aliases, model roles and the output file.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

from promptforge.contract.errors import Finding, did_you_mean
from promptforge.contract.finding_codes import FindingCode
from promptforge.engine.analysis.lua import Use, Value
from promptforge.engine.analysis.usage import Block, PromptUsage
from promptforge.engine.analysis.vocabulary import ARITY_WITHOUT_HANDLE, TOOLS_OF_PLUGIN
from promptforge.engine.faults import Fault
from promptforge.engine.store_paths import check_path
from promptforge.prompt.tree import Section

_TAKES_PATH = tuple(
    ("store", name) for name in ("write", "append", "str_replace", "delete", "read", "read_numbered", "exists")
)


def check_declarations(usage: PromptUsage) -> Iterator[Finding]:
    for rule in (_plugins, _slots, _offered_aliases, _called_tools, _roles, _model_calls, _output):
        yield from rule(usage)


def _plugins(usage: PromptUsage) -> Iterator[Finding]:
    for plugin in usage.front.plugins:
        if plugin.id.startswith("promptforge/") and plugin.id not in TOOLS_OF_PLUGIN and not plugin.optional:
            hint = did_you_mean(plugin.id, TOOLS_OF_PLUGIN)
            yield Finding(
                "warning", f"`{plugin.id}` is not a built-in Plugin", plugin.line, 1, hint, code="unknown-plugin"
            )
    for name in sorted(usage.plugin_tables):
        if declared := usage.front.tools.get(name) or usage.front.models.get(name):
            message = f"`{name}` is also the global of a declared Plugin"
            yield Finding("error", message, declared.line, 1, "choose another name", code="name-clash")


def _slots(usage: PromptUsage) -> Iterator[Finding]:
    for slot in usage.front.tools.values():
        if slot.plugin not in usage.plugins:
            message = f"the Plugin `{slot.plugin}` of this tool is not declared"
            yield Finding(
                "error", message, slot.line, 1, f"add `{slot.plugin}` under `plugins:`", code="undeclared-plugin"
            )
        elif slot.plugin in TOOLS_OF_PLUGIN and slot.path not in (paths := _built_in_tools(slot.plugin)):
            yield Finding(
                "warning",
                f"there is no tool `{slot.path}`",
                slot.line,
                1,
                did_you_mean(slot.path, paths),
                code="unknown-tool",
            )


def _built_in_tools(plugin: str) -> list[str]:
    return [f"{plugin}/{name}" for name in TOOLS_OF_PLUGIN[plugin]]


def _unknown(
    code: FindingCode, block: Block, use: Use, value: Value, message: str, known: Collection[str], fix: str
) -> Finding:
    return block.finding(code, not use.protected, message, value.offset, did_you_mean(value.text or "", known) or fix)


def _offered_aliases(usage: PromptUsage) -> Iterator[Finding]:
    for block, use, value, name in _offers(usage):
        plugin = name.removesuffix("/*")
        if plugin == name and name not in usage.front.tools:
            yield _unknown(
                "unknown-tool",
                block,
                use,
                value,
                f"`{name}` is not a tool alias",
                usage.front.tools,
                "declare it under `tools:`",
            )
        elif plugin != name and plugin not in usage.plugins:
            message, known = f"the Plugin `{plugin}` is not declared", [f"{declared}/*" for declared in usage.plugins]
            yield _unknown("undeclared-plugin", block, use, value, message, known, f"add `{plugin}` under `plugins:`")
        elif plugin != name and TOOLS_OF_PLUGIN.get(plugin) == ():
            yield block.finding("unknown-tool", False, f"the Plugin `{plugin}` has no tools", value.offset, None)


def _offers(usage: PromptUsage) -> Iterator[tuple[Block, Use, Value, str]]:
    """Each string literal that names tools to offer."""
    for _, block, use in usage.calls(("tools", "add"), ("tools", "always")):
        if not use.arguments:
            continue
        first = use.arguments[0]
        for value in first.items or [first]:
            if value.text is not None:
                yield block, use, value, value.text


def _called_tools(usage: PromptUsage) -> Iterator[Finding]:
    local = {use.arguments[0].text for *_, use in usage.calls(("tools", "add_local")) if use.arguments}
    if None in local or usage.whole.is_loose("tools", "add_local"):
        return
    known = {*usage.front.tools, *filter(None, local)}
    known.update(path for plugin in TOOLS_OF_PLUGIN.keys() & usage.plugins for path in _built_in_tools(plugin))
    offered_whole = {name.removesuffix("/*") for *_, name in _offers(usage) if name.endswith("/*")}
    # These tools go by names that only another file or a running Plugin can tell.
    has_unknown_names = usage.whole.may_use("prompts", "offer") or not offered_whole <= TOOLS_OF_PLUGIN.keys()
    for plugin in offered_whole & TOOLS_OF_PLUGIN.keys():
        for tool in TOOLS_OF_PLUGIN[plugin]:  # under either name that engine/tool_names.py may give it
            known.update((tool, f"{plugin.partition('/')[2]}_{tool}"))
    for _, block, use in usage.calls(("tools", "call")):
        if not use.arguments or (name := use.arguments[0].text) is None or name in known:
            continue
        plugin = name.rpartition("/")[0]
        if plugin and plugin not in usage.plugins:
            message = f"the Plugin `{plugin}` of this tool is not declared"
            yield _unknown(
                "undeclared-plugin", block, use, use.arguments[0], message, (), f"add `{plugin}` under `plugins:`"
            )
        elif plugin in TOOLS_OF_PLUGIN or not (plugin or has_unknown_names):
            message = f"there is no tool `{name}`"
            finding = _unknown(
                "unknown-tool", block, use, use.arguments[0], message, sorted(known), "declare it under `tools:`"
            )
            may_be_local = usage.has_foreign_plugin and not plugin  # a prelude can add local tools
            yield replace(finding, severity="warning") if may_be_local else finding


def _roles(usage: PromptUsage) -> Iterator[Finding]:
    for _, block, use in usage.calls(("models", "use"), ("models", "default"), ("models", "get")):
        if use.arguments and (label := use.arguments[0].text) is not None and label not in usage.front.models:
            fix = f"declare it under `models:` as `{label}: {{}}`"
            yield _unknown(
                "unknown-role", block, use, use.arguments[0], f"`{label}` is not a model role", usage.front.models, fix
            )


def _model_calls(usage: PromptUsage) -> Iterator[Finding]:
    for section, block, use in usage.calls(*ARITY_WITHOUT_HANDLE):
        may_have_handle = _may_have_handle(use)
        if use.name not in usage.given:
            continue
        if may_have_handle and (label := use.arguments[0].text) in usage.front.models:
            yield block.at(
                "bad-argument", use, True, "a model call takes a handle, not a label", f"write models.get('{label}')"
            )
        elif not usage.front.models:
            hint = "declare `models: {writer: {}}`, and call models.default('writer') under the title"
            yield block.at(
                "no-model", use, section is not None, "this model call has no model: the prompt declares no role", hint
            )
        elif not may_have_handle and not _may_select_role(usage, section):
            hint = f"call models.default('{next(iter(usage.front.models))}') under the title"
            yield block.at(
                "no-model", use, section is not None, "this model call has no model: no role is selected here", hint
            )


def _may_have_handle(call: Use) -> bool:
    if len(call.arguments) > ARITY_WITHOUT_HANDLE[call.path]:
        return True
    return bool(call.arguments) and call.arguments[-1].is_spread


def _may_select_role(usage: PromptUsage, section: Section | None) -> bool:
    scope = usage.scopes[section] if section else usage.whole
    selects = scope.may_use("models", "use") or usage.library.may_use("models", "use")
    return selects or usage.whole.may_use("models", "default")


def _output(usage: PromptUsage) -> Iterator[Finding]:
    output, given = usage.front.output, usage.front.input
    if not output or usage.has_foreign_plugin or (given and given.path == output.path):
        return
    writers = ("write", "append")
    calls = usage.calls(*(("store", writer) for writer in writers))
    paths = {use.arguments[0].text for *_, use in calls if use.arguments}
    if paths & {None, output.path} or any(usage.whole.is_loose("store", writer) for writer in writers):
        return
    hint = did_you_mean(output.path, sorted(filter(None, paths))) or f"call store.write('{output.path}', text)"
    yield Finding(
        "warning", f"nothing writes the declared output `{output.path}`", output.line, 1, hint, code="unwritten-output"
    )


def check_arguments(usage: PromptUsage) -> Iterator[Finding]:
    for rule in (_store_paths, _collections, _questions):
        yield from rule(usage)


def _store_paths(usage: PromptUsage) -> Iterator[Finding]:
    valid: set[str] = set()
    for _, block, use in usage.calls(*_TAKES_PATH):
        if use.arguments and (path := use.arguments[0]).text is not None and path.text not in valid:
            try:
                check_path(path.text)
                valid.add(path.text)
            except Fault as fault:
                hint = "store paths are plain relative names, such as notes/a.md"
                yield block.finding("bad-argument", not use.protected, fault.message, path.offset, hint)


def _collections(usage: PromptUsage) -> Iterator[Finding]:
    for _, block, use in usage.calls(("fanout",)):
        if len(use.arguments) > 1 and (collection := use.arguments[1]).text is not None:
            message, hint = "fanout's second parameter is a collection", "for a list section use list_from_section"
            yield block.finding("bad-argument", not use.protected, message, collection.offset, hint)


def _questions(usage: PromptUsage) -> Iterator[Finding]:
    for _, block, use in usage.calls(("input", "ask")):
        if use.arguments and "input" in usage.plugin_tables:
            hint = "to show a question, use tools.call('promptforge/user-input/question', {text = ...})"
            yield block.at("bad-argument", use, True, "input.ask takes no arguments", hint)
