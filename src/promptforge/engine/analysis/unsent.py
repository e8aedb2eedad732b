"""Rules about what an author meant the model to get, and it never does: instructions, a question, or options."""

import re
from collections.abc import Iterator
from functools import cache, partial

from promptforge.contract.errors import Finding
from promptforge.engine.analysis.flow import Flow
from promptforge.engine.analysis.lua import Use
from promptforge.engine.analysis.old_forms import INFER_METHOD
from promptforge.engine.analysis.usage import Block, PromptUsage, with_descendants
from promptforge.engine.analysis.vocabulary import ARITY_WITHOUT_HANDLE
from promptforge.prompt.placeholders import scan
from promptforge.prompt.tree import Prose, Section

_COMMENTS_AND_BREAKS = re.compile(r"(?:\s++|<!--.*?-->|^(?:[-*_][ \t]*+){3,}+$)*+", re.DOTALL | re.MULTILINE)
_HANDLE_OF_ROLE = re.compile(rb"""(\w++)\s*+,|models\.get\s*+\(\s*+["']([\w-]++)["']""")


def check_unsent(usage: PromptUsage, flow: Flow) -> Iterator[Finding]:
    if _may_ask_a_model(usage):
        yield from _under_own_headings(usage, flow)
        yield from _above_breaks(usage)
        yield from _ignored_options(usage)
    else:
        yield from _unasked_model(usage)


def _may_ask_a_model(usage: PromptUsage) -> bool:
    whole = usage.whole
    if whole.is_loose("_G") or any(whole.may_use(*filter(None, path)) for path in ARITY_WITHOUT_HANDLE):
        return True
    return bool(INFER_METHOD.search(usage.all_lua))


def _start_of_words(prose: Prose | None) -> tuple[int, int] | None:
    """The line and column at which the prose first holds more than HTML comments and thematic breaks."""
    if prose is None or not (skipped := _COMMENTS_AND_BREAKS.match(prose.text)) or skipped.end() == len(prose.text):
        return None
    return prose.place(skipped.end())


def _under_own_headings(usage: PromptUsage, flow: Flow) -> Iterator[Finding]:
    """Sections of text alone, above one that sends its own prose."""
    waiting: list[Section] = []
    for section, scope in usage.scopes.items():
        if not section.blocks:
            waiting.append(section)
            continue
        if waiting and any(block.lua.prose and reads_prose(usage, section, block) for block in scope.blocks):
            for unsent in waiting:
                if _looks_like_instructions(flow, unsent) and (place := _start_of_words(unsent.trailing)):
                    message = f"the text under `{unsent.heading}` is never sent to the model"
                    hint = (
                        f"a heading starts a new section, and a block reads only its own section's text: move this "
                        f"under `{section.heading}`, and write its heading as **{unsent.name}**"
                    )
                    yield Finding("warning", message, *place, hint, code="unsent-prose")
        waiting = []


def _looks_like_instructions(flow: Flow, section: Section) -> bool:
    if section.level == 1 or section.trailing is None or flow.entered_by.get(section):
        return False
    if section.items is not None:
        return not flow.may_read_any_list() and section.heading not in flow.usage.all_lua
    has_own_warning = any(each.fault in (None, "NotATable") for each in scan(section.trailing.text)[0])
    return not has_own_warning and not any(child.blocks for child in with_descendants(section))


def reads_prose(usage: PromptUsage, section: Section, block: Block) -> bool:
    return any(use.name == "prose" for use in block.code.uses) or usage.may_reach(section, block, "prose")


def _above_breaks(usage: PromptUsage) -> Iterator[Finding]:
    """Under the title, text above a break is taken for the prompt's description."""
    for section, scope in usage.scopes.items():
        if section.level == 1:
            continue
        for block in scope.blocks:
            prose = block.lua.prose
            if prose is None or prose.above_break is None:
                continue
            if (place := _start_of_words(prose.above_break)) and reads_prose(usage, section, block):
                message = "this text is never sent to the model: `prose` starts below the last --- or *** line"
                hint = "remove that line to send it, or put the text between <!-- and --> if it is a note"
                yield Finding("warning", message, *place, hint, code="unsent-prose")


def _unasked_model(usage: PromptUsage) -> Iterator[Finding]:
    """Text that no block reads, in a prompt with no model call that has a role, or that has no Lua at all."""
    if usage.whole.blocks and not usage.front.models:
        return
    if usage.prompt.near_misses:  # one of which is the likelier cause, and has its own warning
        return
    if not (place := next(filter(None, map(_start_of_words, _unread_texts(usage))), None)):
        return
    label, role = next(iter(usage.front.models.items()), ("writer", None))
    hint = f"text is not sent by itself: below it, add a `lua` block with models.infer(models.get('{label}'), prose)"
    if role:
        message = f"the role `{label}` is declared, but no block asks a model"
        yield Finding("warning", message, role.line, 1, hint, code="unasked-model")
    else:
        message, hint = "this prompt has no Lua, so it asks no model", f"{hint}, and declare `models: {{writer: {{}}}}`"
        yield Finding("warning", message, *place, hint, code="unasked-model")


def _unread_texts(usage: PromptUsage) -> Iterator[Prose | None]:
    for section, scope in usage.scopes.items():
        if section.level > 1 or (usage.front.models and not section.children):  # else it describes the prompt
            yield from (block.lua.prose for block in scope.blocks if not reads_prose(usage, section, block))
            if section.items is None:
                yield section.trailing


def _ignored_options(usage: PromptUsage) -> Iterator[Finding]:
    """`models.use(label, options)` in a section whose every model call names that role's plain handle."""
    only_role = cache(partial(_only_role_passed, usage))
    for section, block, use in usage.calls(("models", "use")):
        label = use.arguments[0].text if len(use.arguments) > 1 else None
        if section is None or label is None or "models" in usage.library.in_functions or usage.may_set(section, label):
            continue
        if only_role(section) == label:
            message = f"these options of models.use are ignored: each call here passes the plain handle of `{label}`"
            hint = "leave the handle out of the call, or pass the one that models.use returns"
            yield block.finding("ignored-options", False, message, use.offset, hint)


def _only_role_passed(usage: PromptUsage, section: Section) -> str | None:
    """The label, if every model call of the section passes one role's plain handle."""
    uses = usage.scopes[section].uses()
    labels = {_role_passed(block, use) for block, use in uses if use.path in ARITY_WITHOUT_HANDLE}
    return labels.pop() if len(labels) == 1 else None


def _role_passed(block: Block, call: Use) -> str | None:
    """The label, if the call's handle is written `label` or `models.get('label')`."""
    if len(call.arguments) <= ARITY_WITHOUT_HANDLE[call.path]:
        return None
    found = _HANDLE_OF_ROLE.match(block.data, call.arguments[0].offset)
    if not found or (found[1] or b"").decode() in block.code.local_names:
        return None
    return (found[1] or found[2]).decode()
