"""Rules about Lua from earlier versions of the language. A finding has edits only where they cannot be wrong."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from promptforge.contract.errors import Edit, Finding
from promptforge.contract.plugins import USER_INPUT
from promptforge.engine.analysis.lua import Use, syntax_tree
from promptforge.engine.analysis.usage import Block, PromptUsage
from promptforge.prompt.dialects import declaring_plugin, fix_hint
from promptforge.prompt.tree import Section

if TYPE_CHECKING:
    from tree_sitter import Node

INFER_METHOD = re.compile(r":\s*+infer\b")

_TASKS_FANOUT = re.compile(rb"tasks\s*+\.\s*+fanout\b")
_OWN_INFER = re.compile(r"""\binfer\s*+=|\bfunction\s++[\w.:]*infer\b|["']infer["']|\b__index\b""")
_GIVES_HANDLE = r"models\.(?:get|use|default)\b"
_BEFORE_ARGUMENT = re.compile(rb"\s*+:\s*+infer\s*+(\(?)")


def old_name(usage: PromptUsage, section: Section | None, block: Block, use: Use) -> Finding | None:
    """The finding for a use of `tasks.fanout` or `user_input`, which the caller knows not to exist."""
    if use.path == ("tasks", "fanout") and not use.with_colon:
        edits = _fanout_edits(usage, section, block, use)
        return _old(block.at("old-form", use, True, "`tasks.fanout` does not exist"), "it is now `fanout`", edits)
    if use.path == ("user_input",) and use.action == "call":
        hint = f"it is now input.ask(), with `{USER_INPUT}` under `plugins:`"
        finding = block.at("old-form", use, True, "unknown global `user_input`")
        return _old(finding, hint, _input_edits(usage, block, use))
    return None


def _old(finding: Finding, hint: str, edits: tuple[Edit, ...]) -> Finding:
    return replace(finding, hint=f"{hint}; {fix_hint()}" if edits else hint, edits=edits)


def _fanout_edits(usage: PromptUsage, section: Section | None, block: Block, use: Use) -> tuple[Edit, ...]:
    written = _TASKS_FANOUT.match(block.data, use.offset)
    if not written or "fanout" in use.locals or usage.may_set(section, "fanout"):
        return ()
    return (block.edit(use.offset, written.end(), "fanout"),)


def _input_edits(usage: PromptUsage, block: Block, use: Use) -> tuple[Edit, ...]:
    front = usage.front
    is_taken = "input" in {*use.locals, *front.tools, *front.models} or usage.whole.may_set("input")
    if is_taken or use.arguments or not block.data.startswith(b"user_input", use.offset):
        return ()
    renaming = block.edit(use.offset, use.offset + len("user_input"), "input.ask")
    if USER_INPUT in usage.plugins:
        return (renaming,)
    if block.is_module or not front.yaml:  # a finding's edits are all in its own file
        return ()
    declaring = declaring_plugin(front.header, front.yaml, USER_INPUT)
    return (declaring, renaming) if declaring else ()


def check_infer_methods(usage: PromptUsage) -> Iterator[Finding]:
    """`handle:infer(text)`. Handles have no methods, but a table of the author's own may have this one."""
    suspects = [block for block in usage.whole.blocks if block.code.readable and INFER_METHOD.search(block.lua.source)]
    if not suspects or _OWN_INFER.search(usage.all_lua):
        return
    handles = {*usage.front.models, *re.findall(rf"\b(\w++)\s*+=\s*+{_GIVES_HANDLE}", usage.all_lua)}
    for block in suspects:
        for call, receiver, arguments in _infer_calls(block):
            name = block.data[receiver.start_byte : receiver.end_byte].decode()
            is_handle = name in handles or re.match(_GIVES_HANDLE, name)
            if is_handle or not (usage.has_foreign_plugin or name in ("models", "json")):
                message = "a model handle has no method `infer`"
                finding = block.finding("old-form", not _is_protected(call), message, call.start_byte)
                is_hidden = "models" in block.code.local_names or ("models",) in usage.whole.written
                edits = () if is_hidden else _infer_edits(block, receiver, arguments)
                yield _old(finding, "it is now models.infer(handle, text)", edits)


def _infer_calls(block: Block) -> Iterator[tuple[Node, Node, Node]]:
    """Each call of a method `infer`, with what stands before its colon and with its arguments."""
    root = syntax_tree(block.lua.source)
    for word in re.finditer(rb"\binfer\b", block.data):
        name = root.named_descendant_for_byte_range(*word.span())
        method = name.parent if name else None
        if method and method.type == "method_index_expression" and method.end_byte == word.end():
            call, receiver = method.parent, method.child_by_field_name("table")
            if call and receiver and (arguments := call.child_by_field_name("arguments")):
                yield call, receiver, arguments


def _is_protected(node: Node) -> bool:
    while node.parent:
        node = node.parent
        if node.type == "function_call" and node.children[0].text in (b"pcall", b"xpcall"):
            return True
    return False


def _infer_edits(block: Block, receiver: Node, arguments: Node) -> tuple[Edit, ...]:
    given = [child for child in arguments.named_children if not child.is_extra]
    between = _BEFORE_ARGUMENT.match(block.data, receiver.end_byte)
    if len(given) != 1 or not between or between.start(1) != arguments.start_byte:
        return ()
    follows_keyword = block.data[: receiver.start_byte][-1:].isalnum()  # as in return(w):infer(text)
    opening = block.edit(
        receiver.start_byte, receiver.start_byte, " models.infer(" if follows_keyword else "models.infer("
    )
    closing = block.edit(given[0].end_byte, given[0].end_byte, ")")
    comma = "," if block.data[between.end() : between.end() + 1].isspace() else ", "
    if not between[1]:  # as in handle:infer 'text'
        return opening, block.edit(*between.span(), comma), closing
    if given[0].type in ("function_call", "vararg_expression"):  # models.infer would refuse a second value
        return opening, block.edit(*between.span(), ", ("), closing
    return opening, block.edit(*between.span(), comma)
