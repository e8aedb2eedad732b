"""A parsed prompt, and which of its sections `'## Name'` means. Lines are lines of the file, counted from 1."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from promptforge.base.text import WHITESPACE, trim
from promptforge.base.yaml_reader import Node
from promptforge.contract.errors import Finding, did_you_mean
from promptforge.contract.program import FileDeclaration, PluginDeclaration, Role, Slot


class Argument(NamedTuple):
    type: Literal["string", "boolean", "integer", "number"]
    optional: bool = False
    default: Any = None
    description: str | None = None

    @property
    def is_required(self) -> bool:
        return self.default is None and not self.optional


class Frontmatter(Struct):
    name: str
    description: str
    version: int | None = None
    max_tool_iterations: int | None = None
    input: FileDeclaration | None = None
    output: FileDeclaration | None = None
    plugins: list[PluginDeclaration] = []
    tools: dict[str, Slot] = {}
    args: dict[str, Argument] | None = None  # None: no `args:` key, so the implicit `prose` argument
    models: dict[str, Role] = {}
    # What was written, for the comments in it and for fixes.
    header: str = field(default="", compare=False, repr=False)
    yaml: Node | None = field(default=None, compare=False, repr=False)


class Prose(NamedTuple):
    text: str
    line: int  # where `text` starts
    column: int = 1
    above_break: Prose | None = None  # what a thematic break cut off from it, with the break

    def place(self, offset: int) -> tuple[int, int]:
        """The line and column of a character of `text`."""
        lines_above = self.text.count("\n", 0, offset)
        indent = 0 if lines_above else self.column - 1
        return self.line + lines_above, indent + offset - self.text.rfind("\n", 0, offset)


class LuaBlock(NamedTuple):
    label: str
    source: str
    line: int  # the one below the opening fence
    bytecode: bytes
    prose: Prose | None = None  # the Markdown that this block reads as `prose`


@dataclass(slots=True, eq=False)
class Section:
    """A heading with its content. The title is the section of level 1, whose children are the H2s."""

    name: str
    level: int
    line: int
    blocks: list[LuaBlock] = field(default_factory=list)
    trailing: Prose | None = None  # text that no block follows; None when empty
    items: list[str] | None = None  # set for a list section
    parent: Section | None = field(default=None, repr=False)
    position: int = 0  # among its siblings
    children: list[Section] = field(default_factory=list)
    child_named: dict[str, Section] = field(default_factory=dict, repr=False)

    @property
    def heading(self) -> str:
        return f"{'#' * self.level} {self.name}"


class Prompt(Struct, eq=False):
    front: Frontmatter
    title: Section
    shared: LuaBlock | None = None
    near_misses: list[Finding] = []
    body: str = field(default="", repr=False)  # the text below the frontmatter


class HeadingError(Exception):
    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message, self.hint = message, hint


def visible_from(section: Section) -> list[Section]:
    siblings = section.parent.children if section.parent else []
    return [sibling for sibling in siblings if sibling is not section] + section.children


def resolve(reference: str, origin: Section) -> Section:
    """The sibling or child of `origin` that `reference` names. Raises `HeadingError` if there is none."""
    text = trim(reference)
    rest = text.lstrip("#")
    level, name = len(text) - len(rest), trim(rest)
    if not level:
        raise _fault(f"section heading must include ### markers, got bare name: {text}", text, origin)
    if not name:
        raise HeadingError(f"section heading has no name: {text}")
    if rest[0] not in WHITESPACE:
        raise _fault(f"section heading must have whitespace after the {'#' * level} markers: {text}", text, origin)
    target = None
    if level == origin.level and origin.parent:
        target = origin.parent.child_named.get(name)
    elif level == origin.level + 1:
        target = origin.child_named.get(name)
    if target is None or target is origin:
        available = ", ".join(section.heading for section in visible_from(origin))
        message = f"section heading `{text}` not found; available sections: {available}"
        if target is origin:
            raise HeadingError(message, "a section cannot name itself: loop in Lua, or jump back from another section")
        raise _fault(message, text, origin)
    return target


def resolve_worker(reference: str, origin: Section) -> Section:
    """The target of a task or a fan-out, which may not be a list section."""
    worker = resolve(reference, origin)
    if worker.items is not None:
        raise HeadingError(f"section `{worker.name}` is a list section, not a worker template")
    return worker


def next_sibling(section: Section) -> Section | None:
    siblings = section.parent.children if section.parent else []
    return siblings[section.position + 1] if section.position + 1 < len(siblings) else None


def _fault(message: str, text: str, origin: Section) -> HeadingError:
    return HeadingError(message, did_you_mean(text, (section.heading for section in visible_from(origin))))
