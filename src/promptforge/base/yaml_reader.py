"""YAML 1.2 as a tree that keeps each scalar's spelling and each node's place in the file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml
from msgspec import Struct

MAX_DEPTH = 128

_STRING_TAGS = ("!", "tag:yaml.org,2002:str")
_NO_BREAK_SPACE_AS_SYNTAX = re.compile(r"^[ -]*+(?:\w++:)?\xa0", re.MULTILINE)  # text copied from a page has them
_CORE_SCHEMA = re.compile(
    r"(?P<null>|~|null|Null|NULL)|(?P<true>true|True|TRUE)|(?P<false>false|False|FALSE)"
    r"|(?P<decimal>[-+]?[0-9]{1,400})|(?P<based>0o[0-7]{1,400}|0x[0-9a-fA-F]{1,400})"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<named>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)

_COMMENT = re.compile("#.*")
_BLOCK_HEADER = re.compile(".*")


class YamlError(Exception):
    """A fault in a YAML file. Lines and columns count from 1."""

    def __init__(self, message: str, line: int, column: int) -> None:
        super().__init__(message)
        self.message, self.line, self.column = message, line, column


class Scalar(Struct, gc=False):
    line: int
    column: int
    text: str
    style: str  # "" when plain, else the quote or block indicator

    @property
    def value(self) -> str | int | float | bool | None:
        """The scalar typed by the YAML 1.2 core schema."""
        return self.text if self.style else typed_value(self.text)


class Sequence(Struct):
    line: int
    column: int
    items: list[Node] = []


class Mapping(Struct):
    line: int
    column: int
    pairs: list[tuple[Scalar, Node]] = []  # repeated keys included


Node = Scalar | Sequence | Mapping


def typed_value(text: str) -> str | int | float | bool | None:
    """What `text` means when it is written without quotes."""
    found = _CORE_SCHEMA.fullmatch(text)
    if not found:
        return text
    match found.lastgroup:
        case "null":
            return None
        case "true":
            return True
        case "false":
            return False
        case "decimal":
            return int(text)
        case "based":
            return int(text, 0)
        case "float":
            return float(text)
        case _:  # `.inf` or `.nan`
            return float(text.replace(".", ""))


def read_yaml(text: str, max_size: int, first_line: int = 1) -> Node:
    """The one document in `text`, whose aliases may not expand it past `max_size` characters."""
    try:
        return _Reader(text, max_size, first_line).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, column = (mark.line, mark.column) if mark else (0, 0)
        message = f"{error.problem} {error.context}" if error.context else str(error.problem)
        raise YamlError(message, first_line + line, column + 1) from None
    except yaml.reader.ReaderError as error:
        # A character that YAML forbids comes with its offset in bytes, and no line.
        *lines_above, line_so_far = text.encode()[: error.position].split(b"\n")
        column = len(line_so_far.decode(errors="ignore")) + 1
        raise YamlError(str(error.reason), first_line + len(lines_above), column) from None


def syntax_hint(error: YamlError, text: str) -> str | None:
    """The likely fix for a fault that `read_yaml` found in `text`."""
    if text.lstrip().startswith("```"):
        return "remove the lines of backticks around the YAML"
    if _NO_BREAK_SPACE_AS_SYNTAX.search(text):
        return "there is a no-break space (U+00A0) in an indent or after a key's colon: replace it with a plain space"
    if "mapping values" in error.message:
        return "quote a value that contains `: `"
    if "cannot start any token" in error.message or "tab character" in error.message:
        return "indent with spaces, not tabs, and quote a value that starts with @, % or a backtick"
    return None


def plain_data(node: Node) -> Any:
    """The node as dicts, lists and typed scalars."""
    if isinstance(node, Scalar):
        return node.value
    if isinstance(node, Sequence):
        return [plain_data(item) for item in node.items]
    return {key.text: plain_data(value) for key, value in node.pairs}


def child_of(node: Node, key: str | int, at_key: bool = False) -> Node | None:
    """The value under a mapping's key or at a list's index. With `at_key`, a mapping gives the key itself."""
    if isinstance(node, Mapping):
        return next((name if at_key else value for name, value in node.pairs if name.text == key), None)
    if isinstance(node, Sequence) and isinstance(key, int):
        return node.items[key]
    return None


def node_at(root: Node, keys: tuple[str | int, ...], at_key: bool = False) -> Node:
    """The value that the keys lead to, or with `at_key` the last key. Where they lead nowhere, the nearest above."""
    node = found = root
    for key in keys:
        if (child := child_of(node, key)) is None:
            break
        node, found = child, child_of(node, key, at_key) or child
    return found


class _Anchored(NamedTuple):
    """A node that aliases may repeat, and what each of them adds to the document."""

    node: Node
    size: int
    height: int  # the levels of nesting below it


class _Reader:
    """Builds the tree from parser events, because the C composer overflows its stack on deep nesting."""

    def __init__(self, text: str, max_size: int, first_line: int) -> None:
        self._next_event = yaml.CBaseLoader(text).get_event
        self._max_size = max_size
        self._first_line = first_line
        self._size = 0  # of the document so far, with its aliases expanded
        self._deepest = 0  # the greatest depth inside the node that is being read
        self._anchors: dict[str, _Anchored] = {}

    def document(self) -> Node:
        self._next_event()  # the start of the stream
        if isinstance(self._next_event(), yaml.StreamEndEvent):  # else it was the start of the document
            return Scalar(self._first_line, 1, "", "")
        root = self._node(self._next_event(), 0)
        self._next_event()  # the end of the document
        event = self._next_event()
        if not isinstance(event, yaml.StreamEndEvent):
            raise YamlError("expected one YAML document, found a second", *self._place(event))
        return root

    def _place(self, event: Any) -> tuple[int, int]:
        return self._first_line + event.start_mark.line, event.start_mark.column + 1

    def _node(self, event: Any, depth: int) -> Node:
        if not event.anchor:
            return self._content(event, depth)
        return self._alias(event, depth) if isinstance(event, yaml.AliasEvent) else self._anchored_node(event, depth)

    def _anchored_node(self, event: Any, depth: int) -> Node:
        size_before, deepest_before = self._size, self._deepest
        self._deepest = 0
        node = self._content(event, depth)
        self._anchors[event.anchor] = _Anchored(node, self._size - size_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _alias(self, event: Any, depth: int) -> Node:
        if event.anchor not in self._anchors:
            raise YamlError(f"unknown anchor `{event.anchor}`", *self._place(event))
        anchored = self._anchors[event.anchor]
        self._note_depth(event, depth + anchored.height)
        self._size += anchored.size
        if self._size > self._max_size:
            raise YamlError(f"aliases expand past the limit file_bytes = {self._max_size}", *self._place(event))
        return anchored.node

    def _note_depth(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise YamlError(f"nested more than {MAX_DEPTH} levels deep", *self._place(event))
        self._deepest = max(self._deepest, depth)

    def _content(self, event: Any, depth: int) -> Node:
        if depth > self._deepest:
            self._note_depth(event, depth)
        mark = event.start_mark
        if isinstance(event, yaml.ScalarEvent):
            text, style = event.value, event.style or ""
            self._size += 1 + len(text)
            if event.tag in _STRING_TAGS and not style:
                style = '"'  # the tag makes it text, as quotes would
            return Scalar(self._first_line + mark.line, mark.column + 1, text, style)
        self._size += 1
        children = []
        while not isinstance(child := self._next_event(), yaml.CollectionEndEvent):
            children.append(self._node(child, depth + 1))
        if isinstance(event, yaml.SequenceStartEvent):
            return Sequence(*self._place(event), children)
        return self._mapping(event, children)

    def _mapping(self, event: Any, keys_and_values: list[Node]) -> Mapping:
        mapping = Mapping(*self._place(event))
        for key, value in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
            if not isinstance(key, Scalar):
                raise YamlError("a key must be a scalar; quote text that starts with `{` or `[`", key.line, key.column)
            mapping.pairs.append((key, value))
        return mapping


def comment_offsets(text: str) -> Iterator[int]:
    """Where each comment starts. Those below a syntax error are left out."""
    position = 0
    try:
        for token in yaml.scan(text, yaml.CBaseLoader):
            assert token.start_mark and token.end_mark
            start = token.start_mark.index
            if getattr(token, "style", None) in ("|", ">") and (header := _BLOCK_HEADER.match(text, start)):
                start = header.end()  # the line that opens a block of text may end in a comment
            yield from (comment.start() for comment in _COMMENT.finditer(text, position, start))
            position = max(position, token.end_mark.index)
    except yaml.YAMLError:
        return


def scalar_spans(text: str) -> dict[tuple[int, int], tuple[int, int]]:
    """The offsets at which each scalar's spelling starts and ends, by its line and column."""
    spans = {}
    for token in yaml.scan(text, yaml.CBaseLoader):
        if isinstance(token, yaml.ScalarToken):
            start, end = token.start_mark, token.end_mark
            assert start and end
            spelling = text[start.index : end.index].rstrip("\n")  # a block takes in the empty lines below it
            spans[start.line + 1, start.column + 1] = start.index, start.index + len(spelling)
    return spans
