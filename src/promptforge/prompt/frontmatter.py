"""The YAML header: its delimiters, its keys, and the checks between keys."""

import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from promptforge.base.text import WHITESPACE, trim
from promptforge.base.yaml_reader import Mapping, Node, Scalar, YamlError, read_yaml, syntax_hint
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.contract.program import FileDeclaration, PluginDeclaration, Role, Slot
from promptforge.contract.spec import spelled
from promptforge.prompt import dialects, fields
from promptforge.prompt.fields import Report, invalid, invalid_at, or_none, record
from promptforge.prompt.names import NAME_GRAMMAR, RESERVED, is_name, plugin_id_fault, tool_path_fault
from promptforge.prompt.tree import Argument, Frontmatter

T = TypeVar("T")

ROLE_KEYWORDS = ("thinking", "no-thinking", "frontier", "fast", "small", "creative", "chat")

_SPACE = "[" + WHITESPACE.replace("\n", "") + "]*+"
_DELIMITER = re.compile(f"^{_SPACE}---{_SPACE}$", re.MULTILINE)
_ARGUMENT_TYPES = ("string", "boolean", "integer", "number")
_TYPE_SYNONYMS = {"text": "string", "int": "integer", "float": "number", "double": "number"}
_NAME_KINDS = {"tools": "tool alias", "models": "model role label", "args": "arg name"}
_EXAMPLES = {"tools": "search: promptforge/web/search", "models": "writer: {}", "args": "topic: {type: string}"}


def split_header(text: str) -> tuple[str, str]:
    """The YAML between the delimiters, and the body below them. `text` has LF line ends."""
    if not (opener := _DELIMITER.match(text)):
        raise _delimiter_fault("file must begin with a --- frontmatter delimiter", _opener_hint(text))
    if not (closer := _DELIMITER.search(text, opener.end() + 1)):
        raise _delimiter_fault("frontmatter was not closed with ---", "add a line of exactly --- below the last key")
    return text[opener.end() + 1 : closer.start()], text[closer.end() + 1 :]


def _opener_hint(text: str) -> str:
    if text.startswith("---\r"):
        return "its lines end in a lone CR: save it with LF or CRLF line ends"
    if trim(text).startswith("---\n"):
        return "remove the blank lines above ---"
    return "`promptforge new NAME` writes a file to start from"


def _delimiter_fault(message: str, hint: str) -> PromptError:
    return PromptError("Parse", message, parse_kind="Frontmatter", line=1, column=1, hint=hint)


def read_frontmatter(header: str, limits: Limits, report: Report) -> Frontmatter:
    """The declarations. Those that were reported as faulty are left out."""
    root: Node | None = None

    def report_explained(fault: PromptError) -> None:
        if root:
            dialects.explain(fault, header, root)
        report(fault)

    try:
        root = _yaml(header, limits)
        values = _top_level(root, report_explained)
    except PromptError as fault:
        report(fault)
        values = {}
    version = values.pop("promptforge", None)
    front = Frontmatter(**{"name": "", "description": "", **values}, version=version, header=header, yaml=root)
    for conflict in _conflicts(front):
        report(conflict)
    return front


def _yaml(header: str, limits: Limits) -> Node:
    try:
        return read_yaml(header, limits.file_bytes, first_line=2)
    except YamlError as error:
        raise invalid(error.message, error.line, error.column, syntax_hint(error, header)) from None


def _top_level(root: Node, report: Report) -> dict[str, Any]:
    readers: dict[str, Callable[[Node], Any]] = {
        "name": fields.text,
        "description": fields.text,
        "promptforge": or_none(fields.integer_from(0)),
        "max_tool_iterations": _round_cap,
        "input": or_none(_file),
        "output": or_none(_file),
        "plugins": lambda node: [_plugin(entry) for entry in fields.items(node, "a list of Plugins")],
        "tools": lambda node: _named(node, "tools", _slot, report),
        "args": lambda node: _named(node, "args", _argument, report),
        "models": lambda node: _named(node, "models", _role, report),
    }
    hint = "a prompt starts with the keys `name:`, `description:` and `promptforge: 0`"
    return record(root, readers, ("name", "description"), hint, report)


def _round_cap(node: Node) -> int:
    if (cap := fields.integer(node)) < 1:
        raise invalid_at(node, f"max_tool_iterations must be a positive integer (>= 1), got {fields.text(node)}")
    if cap > 1000:
        raise invalid_at(node, f"max_tool_iterations must be <= 1000, got {fields.text(node)}")
    return cap


def _file(node: Node) -> FileDeclaration:
    readers = {"path": fields.text, "description": fields.text}
    hint = "write {path: report.md, description: What the file holds}"
    return FileDeclaration(**record(node, readers, readers, hint), line=node.line)


def _plugin(node: Node) -> PluginDeclaration:
    if fields.is_string(node):
        return PluginDeclaration(_plugin_id(node), False, node.line)
    if not isinstance(node, Mapping):
        raise fields.wrong_type(node, "a Plugin id string or a map with `ref`, `optional`, and `config`")
    readers: dict[str, Callable[[Node], Any]] = {"ref": _plugin_id, "optional": fields.boolean, "config": _config}
    values = record(node, readers, ("ref",), "write {ref: promptforge/web, optional: true}")
    return PluginDeclaration(values["ref"], values.get("optional", False), node.line)


def _config(node: Node) -> None:
    """Any YAML is accepted, and no Plugin reads it."""


def _plugin_id(node: Node) -> str:
    text = fields.text(node)
    if fault := plugin_id_fault(text):
        guesses = (text.lower(), text.rpartition("/")[0], f"promptforge/{text}")
        raise invalid_at(node, fault, _first_good(guesses, plugin_id_fault))
    return text


def _first_good(guesses: tuple[str, ...], fault: Callable[[str], str | None]) -> str | None:
    """A hint that suggests the first guess that has no fault."""
    return next((f"did you mean `{guess}`?" for guess in guesses if not fault(guess)), None)


def _named(node: Node, section: str, read: Callable[[Scalar, Node], T], report: Report) -> dict[str, T]:
    """One of the three maps whose keys the author chooses."""
    expected = f"a map of {_NAME_KINDS[section]} keys to declarations"
    declared: dict[str, T] = {}
    for key, value in fields.pairs(node, expected, f"write one entry a line, indented: `{_EXAMPLES[section]}`"):
        try:
            _check_name(key, section, is_repeat=key.text in declared)
            declared[key.text] = read(key, value)
        except PromptError as fault:
            report(fault)
    return declared


def _check_name(key: Scalar, section: str, is_repeat: bool) -> None:
    name, kind = key.text, _NAME_KINDS[section]
    if not is_name(name):
        hint = "start with an ASCII letter, then use at most 63 letters, digits, `_` or `-`"
        raise invalid_at(key, f"invalid {kind} `{name}`: expected {NAME_GRAMMAR}", hint)
    if section != "args" and name in RESERVED:
        detail = (
            f"{kind} `{name}` in `{section}` is reserved ({RESERVED[name]}): tool aliases and model role labels "
            "install as section VM globals, so none may take a reserved name"
        )
        raise invalid_at(key, detail, f"choose another name, such as `{name}_{section[:-1]}`")
    if is_repeat:
        raise invalid_at(key, f"duplicate {kind} `{name}`: contract map keys must be unique", "rename or remove one")


def _slot(key: Scalar, node: Node) -> Slot:
    example = f"write `{key.text}: namespace/plugin/name`"
    if not fields.is_string(node):
        raise fields.wrong_type(node, "an exact tool path string", example)
    path = fields.text(node)
    if fault := tool_path_fault(path):
        guesses = (path.lower(), f"promptforge/{path}" if "promptforge" not in path else f"{path}/{key.text}")
        raise invalid_at(node, fault, _first_good(guesses, tool_path_fault) or example)
    return Slot(path, key.line)


def _role(key: Scalar, node: Node) -> Role:
    readers = {
        "keywords": _keywords,
        "min_context": or_none(fields.integer_from(1)),
        "description": or_none(fields.text),
    }
    hint = f"write `{key.text}: {{}}`; {spelled('models')} or the configuration chooses the model"
    return Role(**record(node, readers, hint=hint), line=key.line)


def _keywords(node: Node) -> tuple[str, ...]:
    return tuple(fields.word(item, ROLE_KEYWORDS) for item in fields.items(node, "a list of keywords"))


def _argument(key: Scalar, node: Node) -> Argument:
    readers: dict[str, Callable[[Node], Any]] = {
        "type": lambda value: fields.word(value, _ARGUMENT_TYPES, _TYPE_SYNONYMS),
        "optional": fields.boolean,
        "default": or_none(lambda value: value),  # judged below, once the type is known
        "description": or_none(fields.text),
    }
    values = record(node, readers, ("type",), f"write `{key.text}: {{type: string}}`")
    if values.get("default"):
        values["default"] = _default(values["default"], values["type"])
    return Argument(**values)


def _default(node: Node, declared: str) -> Any:
    """An argument's default value, which must have its `declared` type."""
    match declared, node.value if isinstance(node, Scalar) else None:
        case ("string", str() as value) | ("boolean", bool() as value):
            return value
        case _, bool():
            pass
        case "integer" | "number", int() as whole if -(2**63) <= whole < 2**63:
            return whole
        case "number", int() | float() as number if abs(number) <= sys.float_info.max:
            return float(number)
    hint = "put the text in quotes" if declared == "string" else f"write a plain {declared}, without quotes"
    raise invalid_at(node, f"the default does not match the declared type `{declared}`", hint)


def _conflicts(front: Frontmatter) -> Iterator[PromptError]:
    """The faults between declarations that are each valid alone."""
    declared: set[str] = set()
    for plugin in front.plugins:
        if plugin.id in declared:
            yield invalid(f"Plugin {plugin.id} is declared more than once under plugins", plugin.line, 1, "keep one")
        declared.add(plugin.id)
    optional = {plugin.id for plugin in front.plugins if plugin.optional}
    for alias, slot in sorted(front.tools.items()):
        if slot.plugin in optional:
            detail = (
                f"tool alias '{alias}' names {slot.path}, whose Plugin {slot.plugin} is declared optional; "
                "a tool slot requires its Plugin"
            )
            yield invalid(detail, slot.line, 1, "remove `optional: true`, or call the tool by its path with tools.call")
    for name in sorted(front.tools.keys() & front.models.keys()):
        detail = (
            f"`{name}` is both a tool alias in `tools` and a model role label in `models`; "
            "each installs as a section VM global of its own name, so the two must differ"
        )
        yield invalid(detail, front.models[name].line, 1, "rename one of the two")
