"""All the findings of one prompt, less those that its comments silence."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyromark

from promptforge.contract.errors import Finding, PromptError
from promptforge.contract.finding_codes import LONG_TEXT, ORDER_HINT, order_note
from promptforge.contract.limits import Limits
from promptforge.contract.silencing import DIRECTIVE, MARK, Comment, Silencer, comments_at, yaml_comments
from promptforge.engine.analysis.declarations import check_arguments, check_declarations
from promptforge.engine.analysis.flow import Flow
from promptforge.engine.analysis.lua import syntax_tree
from promptforge.engine.analysis.names import Problem, check_names
from promptforge.engine.analysis.old_forms import check_infer_methods
from promptforge.engine.analysis.prose import check_prose, located
from promptforge.engine.analysis.unsent import check_unsent
from promptforge.engine.analysis.usage import PromptUsage, with_descendants
from promptforge.engine.library import SPAN, is_in_module
from promptforge.prompt.dialects import version_hint
from promptforge.prompt.parse import parse_prompt
from promptforge.prompt.placeholders import scan
from promptforge.prompt.tree import LuaBlock, Prompt, Prose

# Placing a finding and guessing its fix cost time by the file's size, so their number is bounded.
MOST_FINDINGS = 100
_MOST_WITH_SILENCED = 2000

_IN_MARKDOWN = re.compile(b"<!--" + DIRECTIVE.encode())
_IN_LUA = re.compile(b"--" + DIRECTIVE.encode())
_WHOLE_PROMPT = range(1, SPAN)


def prompt_findings(prompt: Prompt, modules: Sequence[LuaBlock] = ()) -> list[Finding]:
    """The faults and near misses of a parsed prompt and the Lua files that it requires, in order."""
    if prompt.front.version:  # another dialect, in which our rules and fixes may be wrong
        return []
    silencer = silencer_of(prompt, modules)
    found = silencer.unsilenced(bounded(_analysis(prompt, modules), _MOST_WITH_SILENCED))
    return _in_order([*bounded(found), *_near_misses(prompt, silencer)])


def _near_misses(prompt: Prompt, silencer: Silencer) -> list[Finding]:
    return [*islice(silencer.unsilenced(prompt.near_misses), MOST_FINDINGS), *silencer.faults()]


def source_findings(source: str, limits: Limits) -> list[Finding]:
    """The same for a prompt's text, with its parse errors."""
    prompt, faults = _parsed(source, limits)
    findings = list(bounded(map(Finding.of, faults)))
    if prompt is None:
        return _in_order(findings)
    # Declarations or blocks that were lost would make good code look wrong.
    if any(fault.parse_kind in ("Frontmatter", "Fence") for fault in faults):
        return _in_order(findings + _near_misses(prompt, silencer_of(prompt)))
    return _in_order([*findings, *version_findings(prompt), *prompt_findings(prompt)])


def _parsed(source: str, limits: Limits) -> tuple[Prompt | None, list[PromptError]]:
    faults: list[PromptError] = []

    def collect(fault: PromptError) -> None:
        faults.append(fault)
        if len(faults) > MOST_FINDINGS:
            raise _EnoughError

    try:
        with suppress(_EnoughError):
            return parse_prompt(source, limits, collect), faults
    except PromptError as fault:
        faults.append(fault)
    return None, faults


class _EnoughError(Exception):
    pass


def version_findings(prompt: Prompt) -> Iterator[Finding]:
    if (version := prompt.front.version) is None:
        yield Finding(
            "error", "not a promptforge prompt: no promptforge version", 1, 1, "add `promptforge: 0`", code="version"
        )
    elif version:
        message = f"unsupported promptforge version: {version} (this build supports major 0)"
        yield Finding("error", message, 1, 1, version_hint(version), code="version")


def _analysis(prompt: Prompt, modules: Sequence[LuaBlock]) -> Iterator[Finding]:
    usage = PromptUsage(prompt, modules)
    flow = Flow(usage)
    for finding in chain(flow.check_targets(), check_declarations(usage)):
        # A module may have functions for prompts with other sections, roles and tools.
        yield replace(finding, severity="warning") if is_in_module(finding.line) else finding
    yield from check_arguments(usage)
    yield from check_names(usage, flow)
    yield from check_prose(usage, flow)
    yield from check_infer_methods(usage)
    yield from check_unsent(usage, flow)
    yield from flow.check_paths()


def bounded(findings: Iterable[Finding], most: int = MOST_FINDINGS) -> Iterator[Finding]:
    rest = iter(findings)
    yield from islice(rest, most)
    if unseen := next(rest, None):
        message = f"stopped after {most} findings"
        yield Finding(
            "warning", message, unseen.line, unseen.column, "fix these, then check again", code="too-many-findings"
        )


def _in_order(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (finding.line is None, finding.line or 0, finding.column or 0))


def silencer_of(prompt: Prompt | None, modules: Sequence[LuaBlock] = ()) -> Silencer:
    in_modules = (_lua_comments(module, range(module.line, module.line + SPAN - 1)) for module in modules)
    return Silencer(chain(_prompt_comments(prompt) if prompt else (), *in_modules))


def _prompt_comments(prompt: Prompt) -> Iterator[Comment]:
    header = prompt.front.header
    yield from yaml_comments(header, 2, _WHOLE_PROMPT)
    if MARK not in prompt.body:
        return
    offsets = _in_characters(prompt.body, _html_comments(prompt.body))
    yield from comments_at(prompt.body, offsets, header.count("\n") + 3, _WHOLE_PROMPT)
    blocks = [block for section in with_descendants(prompt.title) for block in section.blocks]
    for block in [prompt.shared, *blocks] if prompt.shared else blocks:
        yield from _lua_comments(block, _WHOLE_PROMPT)


def _html_comments(body: str) -> Iterator[int]:
    data = body.encode()
    events: Any = pyromark.events_with_range(body.replace("\r", "\n"))
    for event, span in events:
        if type(event) is dict and ("Html" in event or "InlineHtml" in event):
            yield from (found.start() for found in _IN_MARKDOWN.finditer(data, span["start"], span["end"]))


def _lua_comments(block: LuaBlock, whole_file: range) -> Iterator[Comment]:
    if MARK in block.source:
        offsets = _in_characters(block.source, _lua_comment_offsets(block.source))
        yield from comments_at(block.source, offsets, block.line, whole_file)


def _lua_comment_offsets(source: str) -> Iterator[int]:
    root = syntax_tree(source)
    for found in _IN_LUA.finditer(source.encode()):
        node = root.named_descendant_for_byte_range(found.start(), found.end())
        if node and node.type == "comment" and node.start_byte == found.start():
            yield found.start()


def _in_characters(text: str, byte_offsets: Iterator[int]) -> Iterator[int]:
    """The same rising offsets, counted in characters."""
    data, position, characters = text.encode(), 0, 0
    for offset in byte_offsets:
        characters += len(data[position:offset].decode())
        position = offset
        yield characters


def caching_notes(prompt: Prompt) -> Iterator[Finding]:
    """Prose whose order spoils the provider's prompt cache. For `check` alone: such a run is right, but costs more."""
    texts = [block.prose for section in with_descendants(prompt.title) for block in section.blocks if block.prose]
    notes = [note for prose in texts if len(prose.text) >= LONG_TEXT for note in _item_before_long_text(prose)]
    if notes:
        yield from silencer_of(prompt).unsilenced(notes)


def _item_before_long_text(prose: Prose) -> Iterator[Finding]:
    """`item` is the one placeholder that surely differs from arm to arm."""
    placeholders, last_text = scan(prose.text)
    for index, placeholder in enumerate(placeholders):
        if placeholder.path.partition(".")[0] == "item":
            fixed = len(last_text) + sum(len(later.before) for later in placeholders[index + 1 :])
            if fixed >= LONG_TEXT:
                message = order_note(f"`{{{{ {placeholder.path} }}}}`", fixed)
                yield located(prose, placeholder, Problem("cache-order", False, message, ORDER_HINT))
            return
