"""Splits the content under one heading into Lua blocks, prose and list items, and reads a required Lua file."""

import re
from bisect import bisect_right

from msgspec import Struct

from promptforge.base.text import WHITESPACE, trim
from promptforge.contract.errors import PromptError
from promptforge.prompt.compiler import LuaSyntaxError, compile_block
from promptforge.prompt.fields import Report
from promptforge.prompt.markdown import Outline, Region, Text
from promptforge.prompt.tree import LuaBlock, Prose, Section

_CLOSER = re.compile(rb"\n```$", re.MULTILINE)
_ITEM = re.compile(r"(?:[-*]|[0-9]++[.)])(?: (.*))?", re.DOTALL)
_CLOSE_IT = "close it with a line of exactly three backticks: no indent, nothing after them"
_LUA_HINTS = (
    (r"near '!'", "Lua writes `~=` for `!=`, and `not` for `!`"),
    (r"near '[&|]'", "Lua writes `and` and `or`"),
    (r"syntax error near '(?:[-+*/]|\.\.)'", "Lua has no `+=`: write `x = x + 1`"),
    (r"near '(?://|#)'", "a Lua comment starts with `--`"),
    (r"'then' expected near '='", "compare with `==`"),
    (r"near '\['", "a Lua list is written with braces: {1, 2}"),
    (r"unfinished string", "a string that spans lines is written [[like this]]"),
    (r"<eof> expected near '(?!end')", "`return` must be the last statement of its block"),
    (r"'end' expected", "every `if`, `for`, `while` and `function` needs an `end`; `elseif` is one word"),
)

# Each file is handed a `prompts` of its own, since a path is relative to the file that holds it.
_OWN_PROMPTS = "local prompts = ...; "


class _Fence(Struct):
    start: int
    source_start: int
    source_end: int
    end: int


def body_fault(parse_kind: str, message: str, text: Text, offset: int, hint: str | None = None) -> PromptError:
    """A parse error at the byte `offset` of the text below the frontmatter."""
    line, column = text.line(offset), text.column(offset)
    return PromptError("Parse", message, parse_kind=parse_kind, line=line, column=column, hint=hint)


def fill_section(section: Section, region: Region, text: Text, report: Report) -> None:
    """Sets the section's blocks and its trailing prose."""
    try:
        fences = _fences(region, text)
    except PromptError as fault:
        report(fault)
        return
    section.trailing = _prose(region, text, fences[-1].end if fences else region.start, region.end)
    position = region.start
    for fence in fences:
        is_first = fence is fences[0] and _is_blank(text, position, fence.start)
        is_last = fence is fences[-1] and section.trailing is None
        prose = _prose(region, text, position, fence.start)
        section.blocks.append(_compiled(_label(section, is_first, is_last), fence, text, prose, report))
        position = fence.end


def fill_title(title: Section, region: Region, text: Text, report: Report) -> LuaBlock | None:
    """Fills the H1 body as if the shared fence were blank lines, and returns the shared library."""
    if not region.shared_fences:
        fill_section(title, region, text, report)
        return None
    if not (fence := _fence_at(region.shared_fences[0], region, text)):
        message = "prompt `lua shared` fence is not closed"
        report(body_fault("Fence", message, text, region.shared_fences[0], _CLOSE_IT))
        return None
    shared = _compiled("prompt shared library", fence, text, None, report)
    blank_lines = b"\n" * text.data.count(b"\n", fence.start, fence.end)
    content = text.data[region.start : fence.start] + blank_lines + text.data[fence.end : region.end]
    rest = Outline(Text(content, text.line(region.start)))
    fences = [offset for part in rest.regions for offset in part.fences]
    breaks = [offset for part in rest.regions for offset in part.breaks]
    fill_section(title, Region(1, 0, 0, len(content), title.name, fences, [], breaks), rest.text, report)
    return shared


def _fence_at(start: int, region: Region, text: Text) -> _Fence | None:
    """The fence that opens at `start`, or None if the region does not close it."""
    opening_end = text.data.find(b"\n", start, region.end)
    closer = opening_end >= 0 and _CLOSER.search(text.data, opening_end, region.end)
    return _Fence(start, opening_end + 1, closer.start(), closer.end()) if closer else None


def _fences(region: Region, text: Text) -> list[_Fence]:
    fences: list[_Fence] = []
    for start in region.fences:
        if fences and start < fences[-1].end:
            message = f"section `{region.name}` `lua` fence is not closed exactly"
            raise body_fault("Fence", message, text, fences[-1].start, _CLOSE_IT)
        if not (fence := _fence_at(start, region, text)):
            place = ""
            if _is_blank(text, region.start, start):
                place = "prologue "
            elif start == region.fences[-1]:
                place = "epilog "
            message = f"section `{region.name}` {place}`lua` fence is not closed"
            raise body_fault("Fence", message, text, start, _CLOSE_IT)
        fences.append(fence)
    return fences


def _is_blank(text: Text, start: int, end: int) -> bool:
    return not trim(text.data[start:end].decode())


def _label(section: Section, is_first: bool, is_last: bool) -> str:
    """What error messages call a block."""
    if section.level == 1:
        return f"H1 `{section.name}` lua"
    if is_first:
        return f"section `{section.name}` prologue"
    if is_last:
        return f"section `{section.name}` epilog"
    return f"section `{section.name}` lua"


def _prose(region: Region, text: Text, start: int, end: int) -> Prose | None:
    """What stands between `start` and `end`, below the last thematic break there."""
    breaks_above = bisect_right(region.breaks, end)
    if not breaks_above or (cut := region.breaks[breaks_above - 1]) <= start:
        return _trimmed(text, start, end)
    above, below = _trimmed(text, start, cut), _trimmed(text, cut, end)
    return below and below._replace(above_break=above)


def _trimmed(text: Text, start: int, end: int) -> Prose | None:
    raw = text.data[start:end].decode()
    if not (content := raw.lstrip(WHITESPACE)):
        return None
    indent = raw[: len(raw) - len(content)]
    return Prose(content.rstrip(WHITESPACE), text.line(start) + indent.count("\n"), len(indent) - indent.rfind("\n"))


def _compiled(label: str, fence: _Fence, text: Text, prose: Prose | None, report: Report) -> LuaBlock:
    """The block; it has no bytecode when its syntax error was reported."""
    source, line = text.data[fence.source_start : fence.source_end].decode(), text.line(fence.source_start)
    try:
        return LuaBlock(label, source, line, compile_block(source, line), prose)
    except LuaSyntaxError as error:
        report(syntax_fault(str(error), label, source, line))
        return LuaBlock(label, source, line, b"", prose)


def syntax_fault(diagnostic: str, label: str, source: str, first_line: int) -> PromptError:
    place = re.match(r"([0-9]+): ", diagnostic)
    line = max(int(place[1]), first_line) if place else first_line
    lines = source.split("\n")
    faulty_line = lines[line - first_line] if line - first_line < len(lines) else ""
    near = re.search(r"near '(.+)'$", diagnostic)
    if near and faulty_line.count(near[1]) == 1:
        column = faulty_line.index(near[1])
    else:  # Lua gives no column, so the start of the statement must do
        column = len(faulty_line) - len(faulty_line.lstrip())
    return PromptError(
        "Parse",
        f"lua compilation error at {label} (line {first_line}): {diagnostic}",
        parse_kind="Lua",
        line=line,
        column=column + 1,
        hint=next((hint for pattern, hint in _LUA_HINTS if re.search(pattern, diagnostic)), None),
    )


def list_items(section: Section, report: Report) -> list[str] | None:
    """The items of a section that has no Lua and nothing but marker lines."""
    if section.blocks or section.trailing is None:
        return None
    items: dict[int, str] = {}
    for number, raw in enumerate(section.trailing.text.split("\n"), section.trailing.line):
        if line := trim(raw):
            if not (marked := _ITEM.fullmatch(line)):
                return None
            items[number] = marked[1] or ""
    empty_lines = [number for number, item in items.items() if not item]
    for number in empty_lines:
        message, hint = f"empty bullet item in list section `{section.name}`", "give the item text, or remove the line"
        report(PromptError("Parse", message, parse_kind="List", line=number, column=1, hint=hint))
    return list(items.values())


def parse_module(source: str, name: str, first_line: int = 1) -> LuaBlock:
    """The file as one block, whose lines count from `first_line`. A syntax error has the file's own line."""
    source = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if source.startswith("#!"):  # as Lua itself skips it
        source = "--" + source[2:]
    try:
        compile_block(_OWN_PROMPTS + source, 1)
    except LuaSyntaxError as error:
        raise syntax_fault(str(error), name, source, 1) from None
    return LuaBlock(name, source, first_line, compile_block(_OWN_PROMPTS + source, first_line))
