"""One CommonMark pass that cuts a body at its headings and marks the Lua fences and breaks between them.

Offsets count bytes of UTF-8, as pyromark's do.
"""

import re
from typing import Any

import pyromark
from msgspec import Struct

from promptforge.base.text import trim
from promptforge.contract.errors import Finding
from promptforge.contract.finding_codes import FindingCode

# CommonMark runs an HTML block on to the next blank line, which would hide a fence right below a tag. So the
# Markdown parser is given a blank line there. `lua` is cut to `lu` to make room, so that later offsets stay right.
_FENCE_UNDER_TAG = re.compile(rb"(>[ \t]*+\n)```lua(?=(?: shared)?$)", re.MULTILINE)
_FENCE_BELOW_BLANK = rb"\1\n```lu"

_OPENING = re.compile(rb"^```lua( shared)?$", re.MULTILINE)
_LUA_FENCE = rb"(?:`{3,}+|~{3,}+)[ \t{.]*+lua(?:shared)?(?![a-z])"  # with anything after it, but not `luau`
_ALMOST_OPENING = re.compile(_LUA_FENCE, re.IGNORECASE)
_LINE_WITH_LUA_FENCE = re.compile(rb"^ {0,3}" + _LUA_FENCE, re.MULTILINE | re.IGNORECASE)
_HEADING_LINE = re.compile(rb"^ {0,3}#{1,6}[ \t]+\S", re.MULTILINE)


class Text:
    """Bytes of the file from `first_line` on. Finding a line costs only the distance from the last one found."""

    def __init__(self, data: bytes, first_line: int) -> None:
        self.data = data
        self._offset, self._line = 0, first_line

    def line(self, offset: int) -> int:
        if offset >= self._offset:
            self._line += self.data.count(b"\n", self._offset, offset)
        else:
            self._line -= self.data.count(b"\n", offset, self._offset)
        self._offset = offset
        return self._line

    def line_start(self, offset: int) -> int:
        return self.data.rfind(b"\n", 0, offset) + 1

    def column(self, offset: int) -> int:
        return offset - self.line_start(offset) + 1


class Region(Struct):
    """A heading and the content up to the next one. What lies above the first heading has level 0."""

    level: int
    heading_start: int
    start: int
    end: int
    name: str = ""
    fences: list[int] = []  # where each `lua` opening starts
    shared_fences: list[int] = []
    breaks: list[int] = []  # where each thematic break ends


class Outline:
    """A body's regions in file order, with warnings about Markdown that will not be read as it seems to be meant."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self.regions = [Region(0, 0, 0, len(text.data))]
        self.near_misses: list[Finding] = []
        self._open_comment_end = -1
        self._read()

    def _read(self) -> None:
        markdown = _FENCE_UNDER_TAG.sub(_FENCE_BELOW_BLANK, self.text.data).decode()
        markdown = markdown.replace("\r", "\n")  # both end a line, but a run of lone CRs costs pyromark quadratic time
        events: Any = pyromark.events_with_range(markdown)
        for event, span in events:
            if event == "Rule":
                self.regions[-1].breaks.append(span["end"])
            elif type(event) is dict and (tag := event.get("Start")):
                if tag == "HtmlBlock":
                    self._html(span["start"], span["end"])
                elif "Heading" in tag:
                    self._heading(int(tag["Heading"]["level"][1]), span["start"], span["end"], _heading_name(events))
                elif "CodeBlock" in tag:
                    self._code(span["start"], span["end"])

    def _heading(self, level: int, start: int, end: int, name: str) -> None:
        self.regions[-1].end = start
        self.regions.append(Region(level, start, end, len(self.text.data), name))
        if level == 2 and self.text.data[start:end].rstrip().endswith(b"\n---"):
            message = f"the --- below this text makes it a heading, which starts the section `{name}`"
            self._warn(
                "accidental-heading",
                start,
                message,
                "put a blank line above --- for a break, or write the heading with ##",
            )

    def _code(self, start: int, end: int) -> None:
        data, region = self.text.data, self.regions[-1]
        if opening := _OPENING.match(data, start) or _OPENING.match(data, max(start - 1, 0)):
            if opening.start() != self._open_comment_end:
                (region.shared_fences if opening[1] else region.fences).append(opening.start())
                self._check_closer(start, end)
        elif _ALMOST_OPENING.match(data, start) and not data[self.text.line_start(start) : start].strip():
            hint = "a Lua block opens with exactly ```lua or ```lua shared: lower case, no indent, nothing after it"
            self._warn(
                "not-a-lua-block", start, "this fence is almost a Lua block, but it is prose and never runs", hint
            )
        elif data.startswith(b"```", start) and data[start + 3 : start + 4] != b"`":
            self._check_swallowed_fence(start, end)

    def _check_closer(self, start: int, end: int) -> None:
        """Warns of a closing fence that Markdown accepts and the language does not."""
        closer = max(self.text.line_start(end), start)
        line = self.text.data[closer : end + 1].rstrip(b"\n")
        if line != b"```" and line.strip().startswith(b"```") and not line.strip(b" \t`"):
            message = "this line ends the fence for Markdown but not for Lua, so headings below it may be misread"
            self._warn(
                "fence-end", closer, message, "close a block with exactly ```, and keep such lines out of Lua strings"
            )

    def _check_swallowed_fence(self, start: int, end: int) -> None:
        """Warns of a `lua` fence inside another code block, which is usually one left unclosed."""
        if opening := _LINE_WITH_LUA_FENCE.search(self.text.data, start, end):
            message = f"this `lua` fence is inside the code block opened at line {self.text.line(start)}, so never runs"
            self._warn(
                "not-a-lua-block",
                opening.start(),
                message,
                "close that block with ```, or open it with ```` to quote a fence",
            )

    def _html(self, start: int, end: int) -> None:
        """Warns of headings and fences that an HTML block hides. A closed comment hides them on purpose."""
        data = self.text.data
        has_open_comment = data.rfind(b"<!--", start, end) > data.rfind(b"-->", start, end)
        if has_open_comment:
            self._open_comment_end = end
        is_comment = data[start:end].lstrip().startswith(b"<!--")
        if is_comment and not has_open_comment:
            return
        hint = "close the comment with -->" if is_comment else "end the HTML block with a blank line above this one"
        if heading := _HEADING_LINE.search(data, start, end):
            self._warn(
                "hidden-heading", heading.start(), "this heading is inside an HTML block, so it starts no section", hint
            )
        if opening := _LINE_WITH_LUA_FENCE.search(data, start, end):
            self._warn(
                "not-a-lua-block", opening.start(), "this `lua` fence is inside an HTML block, so it never runs", hint
            )

    def _warn(self, code: FindingCode, offset: int, message: str, hint: str) -> None:
        line, column = self.text.line(offset), self.text.column(offset)
        self.near_misses.append(Finding("warning", message, line, column, hint, code=code))


def _heading_name(events: Any) -> str:
    """Takes the events up to the end of the heading that has just started."""
    pieces = []
    for event, _ in events:
        if type(event) is dict:
            if "Heading" in event.get("End", ()):
                break
            pieces.append(event.get("Text") or event.get("Code") or "")
    return trim("".join(pieces))
