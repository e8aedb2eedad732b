"""A prompt in an editor: what may stand at the cursor, and what the word there means."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import get_args, get_type_hints

from promptforge.base.yaml_draft import DraftScalar, YamlDraft
from promptforge.contract.editing import (
    Draft,
    Kind,
    Name,
    RenameRefusedError,
    Replacement,
    Span,
    Symbol,
    Word,
    word_span,
)
from promptforge.engine.analysis.lua import Code
from promptforge.engine.analysis.vocabulary import GLOBALS, MEMBERS, PLUGIN_OF_TABLE, REMOVED, TOOLS_OF_PLUGIN
from promptforge.engine.editing.help import KEYS, PLUGINS, ready_made
from promptforge.engine.editing.layout import Fence, Layout
from promptforge.engine.editing.lua_cursor import read_around, read_cursor, read_if_valid
from promptforge.engine.editing.rename import TAKES_HEADING, Parse, rename_section
from promptforge.prompt.arguments import IMPLICIT_ARGUMENT
from promptforge.prompt.frontmatter import ROLE_KEYWORDS
from promptforge.prompt.placeholders import scan
from promptforge.prompt.tree import Argument, HeadingError, Section, resolve, visible_from

_TAKES_ROLE = ("models.default", "models.use", "models.get")
_TAKES_TOOL = ("tools.add", "tools.always", "tools.call")
_TAKES_FILE = ("prompts.run", "prompts.offer", "prompts.require")
_PLACEHOLDER_ROOTS = ("args", "argv", "item", "sys", "var")
_LOCAL_TOOL = re.compile(r"""\btools\.add_local\s*\(\s*['"]([\w-]+)['"]""")
_PREVIEW_LINES = 12

_PLUGIN_IDS = [Name(plugin, "value", text) for plugin, text in PLUGINS.items()]
_TOOL_PATHS = [
    Name(f"{plugin}/{tool}", "value", f"A tool of the Plugin `{plugin}`.")
    for plugin, tools in TOOLS_OF_PLUGIN.items()
    for tool in tools
]
_FLAGS = [Name("true", "value", ""), Name("false", "value", "")]
_VALUES: dict[tuple[str, ...], list[Name]] = {
    ("promptforge",): [Name("0", "value", KEYS[()]["promptforge"])],
    ("plugins",): _PLUGIN_IDS,
    ("plugins", "ref"): _PLUGIN_IDS,
    ("plugins", "optional"): _FLAGS,
    ("tools", "*"): _TOOL_PATHS,
    ("args", "*", "type"): [Name(name, "value", "") for name in get_args(get_type_hints(Argument)["type"])],
    ("args", "*", "optional"): _FLAGS,
    ("models", "*", "keywords"): [Name(keyword, "value", "") for keyword in ROLE_KEYWORDS],
}


class PromptDraft(Draft):
    def __init__(self, text: str, parse: Parse) -> None:
        self._text, self._parse = text, parse
        self._layout = Layout(text)
        self._header = Header(text, self._layout.header)

    def word_at(self, offset: int) -> Word | None:
        layout = self._layout
        if layout.header.end and layout.header.touches(offset):
            return self._header.word_at(offset)
        if fence := layout.fence_at(offset):
            return self._in_lua(fence, offset)
        section = layout.section_at(offset)
        if section in layout.headings and layout.headings[section].name.touches(offset):
            return Word(layout.headings[section].name, (), self._heading(section))
        return self._in_prose(section, offset)

    def outline(self) -> list[Symbol]:
        title = self._layout.title
        return [self._symbol(section) for section in ([title] if title in self._layout.headings else title.children)]

    def name_to_rename(self, offset: int) -> Span:
        span, _ = self._section_named_at(offset)
        return span

    def rename(self, offset: int, new_name: str) -> list[Replacement]:
        _, section = self._section_named_at(offset)
        return rename_section(self._layout, section, new_name, self._parse)

    def _section_named_at(self, offset: int) -> tuple[Span, Section]:
        word = self.word_at(offset)
        if not (word and word.meaning and word.meaning.kind == "section" and word.meaning.definition):
            raise RenameRefusedError("only a heading can be renamed: put the cursor on one, or on a use of one")
        section = self._layout.section_at(word.meaning.definition.start)
        if word.span == word.meaning.definition:
            return word.span, section
        end = word.span.start + len(word.span.of(self._text).rstrip())
        return Span(end - len(section.name), end), section

    def _symbol(self, section: Section) -> Symbol:
        heading = self._layout.headings[section]
        children = [self._symbol(child) for child in section.children]
        span = Span(heading.content.start, children[-1].span.end if children else heading.content.end)
        return Symbol(section.name or "(no name)", "section", "#" * section.level, span, heading.name, children)

    def _heading(self, section: Section) -> Name:
        heading = self._layout.headings[section]
        preview = "\n".join(heading.content.of(self._text).strip().split("\n", _PREVIEW_LINES)[:_PREVIEW_LINES])
        return Name(section.heading, "section", f"`````markdown\n{preview}\n`````", heading.name)

    def _in_prose(self, section: Section, offset: int) -> Word | None:
        line = self._text[self._text.rfind("\n", 0, offset) + 1 : offset]
        placeholders, _ = scan(line)
        if not placeholders or placeholders[-1].fault != "Unclosed":
            return None
        span = word_span(self._text, offset, also="-")
        path = self._text[offset - len(line) + placeholders[-1].offset + 2 : span.start].lstrip()
        if not path:
            choices = [*map(ready_made, _PLACEHOLDER_ROOTS), *self._assigned((), section, offset, "variable")]
        elif path in ("var.", "argv.", "sys."):
            choices = self._members(path[:-1], section, offset)
        elif path.endswith(".") and path[:-1] not in GLOBALS:
            choices = self._assigned((path[:-1],), section, offset, "field")
        else:
            return None
        return Word.among(choices, span, self._text)

    def _in_lua(self, fence: Fence, offset: int) -> Word | None:
        cursor, text = read_cursor(self._text, fence.source, offset), self._text
        if cursor.in_comment:
            return None
        if cursor.string:
            return self._in_string(fence.section, cursor.function, cursor.string)
        span = word_span(text, offset)
        if text.endswith(":", 0, span.start):
            return None
        if text.endswith(".", 0, span.start) and not text.endswith("..", 0, span.start):
            table = text[word_span(text, span.start - 1, also=".").start : span.start - 1].rpartition("..")[2]
            return Word.among(self._members(table, fence.section, offset), span, text)
        word = Word.among(self._globals(fence, offset), span, text)
        if not word.meaning and (advice := REMOVED.get(span.of(text))):
            return word._replace(meaning=Name(span.of(text), "function", f"This is not available: {advice}."))
        return word

    def _in_string(self, origin: Section | None, function: str, span: Span) -> Word | None:
        if tuple(function.split(".")) in TAKES_HEADING:
            return self._heading_reference(origin, span)
        if function in _TAKES_ROLE:
            return Word.among(self._header.roles, span, self._text)
        if function in _TAKES_TOOL:
            return Word.among(self._tools(function), span, self._text)
        if function in _TAKES_FILE:
            return Word(span, (), Name(span.of(self._text), "file", ""))
        return None

    def _heading_reference(self, origin: Section | None, span: Span) -> Word:
        """The shared library's functions see the sections of whichever one calls them, so it is offered all."""
        if origin is None:
            sections = [section for section in self._layout.headings if section.level > 1]
            return Word.among(_distinct(map(self._heading, sections)), span, self._text)
        meaning = None
        with suppress(HeadingError):
            meaning = self._heading(resolve(span.of(self._text), origin))
        return Word(span, [self._heading(section) for section in visible_from(origin)], meaning)

    def _tools(self, function: str) -> list[Name]:
        if function != "tools.call":
            plugins = sorted({path.text.rpartition("/")[0] for path in self._header.tool_paths})
            whole = [Name(f"{plugin}/*", "value", f"Every tool of `{plugin}`.") for plugin in plugins]
            return self._header.aliases + whole
        local = [
            Name(found[1], "function", "A tool that this prompt defines.", Span(*found.span(1)))
            for found in _LOCAL_TOOL.finditer(self._text)
        ]
        return _distinct(self._header.aliases + local + self._header.tool_paths)

    def _globals(self, fence: Fence, offset: int) -> list[Name]:
        """The author's own names come first, since they hide the ready-made ones."""
        header = self._header
        tables = {table for table, plugin in PLUGIN_OF_TABLE.items() if plugin in header.plugins}
        local = [Name(name, "variable", "") for name in sorted(self._code(fence, offset).local_names)]
        assigned = [name for name in self._assigned((), fence.section, offset, "variable") if name.text not in GLOBALS]
        handles = [name for name in header.roles + header.aliases if "-" not in name.text]
        return _distinct([*local, *assigned, *handles, *map(ready_made, sorted(GLOBALS | tables))])

    def _members(self, table: str, section: Section | None, offset: int) -> list[Name]:
        if table in MEMBERS:
            return [ready_made(f"{table}.{member}") for member in sorted(MEMBERS[table])]
        if table == "tools.calls":
            return self._header.aliases
        path = tuple(table.split("."))
        assigned = self._assigned(path, None if path[0] in ("var", "argv") else section, offset, "field")
        return _distinct([*self._header.arguments, *assigned]) if table == "argv" else assigned

    def _assigned(self, table: tuple[str, ...], section: Section | None, offset: int, kind: Kind) -> list[Name]:
        """The fields of a table, or with `()` the globals, that a section or the library sets. None: any section."""
        names: dict[str, Name] = {}
        for fence in self._layout.fences:
            if section and fence.section not in (section, None):
                continue
            for use in self._code(fence, offset).uses:
                name = use.path[-1]
                if use.action == "write" and use.path[:-1] == table and name and name not in names:
                    before = fence.source.of(self._text).encode()[: use.offset].decode(errors="ignore")
                    span = word_span(self._text, fence.source.start + len(before), also=".")
                    place = f"`{fence.section.heading}`" if fence.section else "the shared library"
                    names[name] = Name(name, kind, f"First set in {place}.", span)
        return list(names.values())

    def _code(self, fence: Fence, offset: int) -> Code:
        source = fence.source.of(self._text)
        if fence.source.touches(offset):
            return read_around(source, offset - fence.source.start)
        return read_if_valid(source)


def _distinct(names: Iterable[Name]) -> list[Name]:
    first: dict[str, Name] = {}
    for name in names:
        first.setdefault(name.text, name)
    return list(first.values())


class Header:
    def __init__(self, text: str, span: Span) -> None:
        self._text, self._start = text, span.start
        self._yaml = YamlDraft(span.of(text))
        self._values = [scalar for scalar in self._yaml.scalars if not scalar.is_key and scalar.text]
        self.plugins = {scalar.text for scalar in self._values if scalar.keys in (("plugins",), ("plugins", "ref"))}
        self.roles = self._declared("models", "variable", "A model role.")
        self.aliases = self._declared("tools", "variable", "A tool.")
        self.arguments = self._declared("args", "field", "An argument.")
        if not any(scalar.is_key and not scalar.path and scalar.text == "args" for scalar in self._yaml.scalars):
            self.arguments = [Name(IMPLICIT_ARGUMENT, "field", "The argument string, since there is no `args:` key.")]

    @property
    def tool_paths(self) -> list[Name]:
        """Those of the built-in Plugins that it declares."""
        return [path for path in _TOOL_PATHS if path.text.rpartition("/")[0] in self.plugins]

    def word_at(self, offset: int) -> Word | None:
        if not (typed := self._yaml.at(offset - self._start)):
            return None
        keys = typed.keys
        if len(keys) > 1 and keys[0] in ("args", "models", "tools"):
            keys = (keys[0], "*", *keys[2:])
        choices = list(_VALUES.get(keys, ()))
        if typed.is_key:
            choices += [Name(key, "key", text) for key, text in KEYS.get(keys, {}).items()]
        return Word.among(choices, word_span(self._text, offset, also="-/."), self._text)

    def _declared(self, key: str, kind: Kind, what: str) -> list[Name]:
        details: dict[str, list[str]] = {}
        for scalar in self._values:
            if len(scalar.keys) > 1 and scalar.keys[0] == key:
                label = f"{scalar.keys[2]}: " if len(scalar.keys) > 2 else ""
                details.setdefault(scalar.keys[1], []).append(f"\n- {label}{scalar.text}")
        return [
            Name(scalar.text, kind, what + "".join(details.get(scalar.text, ())), self._span(scalar))
            for scalar in self._yaml.scalars
            if scalar.is_key and scalar.path == (key,) and scalar.text
        ]

    def _span(self, scalar: DraftScalar) -> Span:
        return Span(self._start + scalar.start, self._start + scalar.end)
