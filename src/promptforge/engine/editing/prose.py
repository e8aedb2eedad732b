"""Lists the prose that a prompt's Lua reads, and puts other text in its place."""

import re
from collections.abc import Iterator

from promptforge.base.text import with_span_replaced
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.contract.program import ProseBlock
from promptforge.engine.analysis.lua import parser
from promptforge.engine.analysis.unsent import reads_prose
from promptforge.engine.analysis.usage import Block, PromptUsage, with_descendants
from promptforge.prompt.parse import parse_prompt
from promptforge.prompt.placeholders import scan
from promptforge.prompt.tree import Prompt, Prose, Section

_TOOL_CALL = re.compile(rb"(?:pcall\s*\(\s*)?tools\.call\b")
_MODEL_CALL = re.compile(rb"(?:models|json)\.infer\b")


def prose_blocks(prompt: Prompt, uses_files: bool) -> list[ProseBlock]:
    blocks = []
    for section, prose in _read_prose(prompt, uses_files):
        text = prose.text
        found, tail = scan(text)
        spellings = tuple("".join(text[each.offset :].partition("}}")[:2]) for each in found)
        blocks.append(ProseBlock(section.name, text, spellings, (*(each.before for each in found), tail)))
    return blocks


def source_with_prose(
    source: str, prompt: Prompt, uses_files: bool, index: int, text: str, limits: Limits
) -> str | None:
    _, prose = list(_read_prose(prompt, uses_files))[index]
    lines = source.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
    start = sum(len(line) + 1 for line in lines[: prose.line - 1]) + prose.column - 1
    rewritten = with_span_replaced(source, start, start + len(prose.text), text)
    try:
        reread = parse_prompt(rewritten, limits)
    except PromptError:
        return None
    return rewritten if list(_parts(reread)) == list(_parts(prompt, prose, text)) else None


def _read_prose(prompt: Prompt, uses_files: bool) -> Iterator[tuple[Section, Prose]]:
    """A function of another file may read any block's. Prose with the shared library in its midst is left out."""
    usage = PromptUsage(prompt, ())
    for section, scope in usage.scopes.items():
        for block in scope.blocks:
            prose = block.lua.prose
            is_in_one_piece = prose and not (prompt.shared and prose.line < prompt.shared.line < _last_line(prose))
            is_read = uses_files or reads_prose(usage, section, block)
            if prose and is_in_one_piece and is_read and not _hands_prose_to_a_tool(block):
                yield section, prose


def _hands_prose_to_a_tool(block: Block) -> bool:
    """Whether `prose` stands among the arguments of `tools.call`, other than inside a model call."""
    root = parser().parse(block.data).root_node
    for offset in (use.offset for use in block.code.uses if use.name == "prose"):
        node = root.descendant_for_byte_range(offset, offset + 1)
        while node and not (node.type == "function_call" and _MODEL_CALL.match(node.text or b"")):
            if node.type == "function_call" and _TOOL_CALL.match(node.text or b""):
                return True
            node = node.parent
    return False


def _last_line(prose: Prose) -> int:
    return prose.line + prose.text.count("\n")


def _parts(prompt: Prompt, replaced: Prose | None = None, replacement: str = "") -> Iterator[object]:
    """All that a run can see of the file, but for line numbers."""
    yield prompt.front.header, prompt.shared and prompt.shared.source
    for section in with_descendants(prompt.title):
        yield section.heading, section.items, section.trailing and section.trailing.text
        for block in section.blocks:
            yield block.source, block.prose and (replacement if block.prose is replaced else block.prose.text)
