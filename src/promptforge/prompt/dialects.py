"""What the frontmatter of other versions of the language looks like, and the edits that bring an old one up to date."""

from collections.abc import Iterator

from promptforge.base.yaml_reader import Mapping, Node, Scalar, Sequence
from promptforge.contract.errors import Edit, PromptError
from promptforge.contract.plugins import BUILT_IN
from promptforge.contract.spec import worded

_VERSION_1 = (
    "`promptforge: 1` is an earlier dialect, which sent each section's prose to the model by itself. Here prose is "
    "sent only by Lua, so changing the number is not enough: also declare a role (`models: {writer: {}}`), and "
    "below each text add a `lua` block that calls models.infer(writer, prose)"
)
_RUNVIL = (
    "`runvil:` marks a later language that grew out of PromptForge, with keys and functions of its own. This program "
    "runs `promptforge: 0` only, and renaming the key does not translate the file"
)
_FIRST_LINE = 2  # of the frontmatter, in the file


def version_hint(version: int) -> str:
    if version == 1:
        return _VERSION_1
    return f"this program runs `promptforge: 0` only, and a file written for {version} may mean something else in it"


def explain(fault: PromptError, header: str, root: Node) -> None:
    """Gives a fault of the frontmatter the hint, and the edit, that another dialect or an old form calls for."""
    version = _value(root, "promptforge")
    if _value(root, "runvil") and not version:
        fault.hint = _RUNVIL
    elif isinstance(version, Scalar) and version.text == "1":
        fault.hint = _VERSION_1
    elif "missing field" not in fault.message:  # whose place is also the first key's
        for old, new in _old_forms(root):
            if (old.line, old.column) == (fault.line, fault.column):
                fault.edits = _respelling(header, old, new)
                fault.hint = f"write `{new}` for the older `{old.text}`" + (f"; {fix_hint()}" if fault.edits else "")


def _value(node: Node | None, key: str) -> Node | None:
    pairs = node.pairs if isinstance(node, Mapping) else []
    return next((value for name, value in pairs if name.text == key), None)


def _old_forms(root: Node) -> Iterator[tuple[Scalar, str]]:
    """Each word that has a newer spelling, with that spelling."""
    plugins, tools = _value(root, "plugins"), _value(root, "tools")
    if isinstance(root, Mapping) and not plugins:
        old_key = next((key for key, _ in root.pairs if key.text == "capabilities"), None)
        if old_key:
            yield old_key, "plugins"
    for entry in plugins.items if isinstance(plugins, Sequence) else ():
        short = _value(entry, "ref") or entry
        if isinstance(short, Scalar) and f"promptforge/{short.text}" in BUILT_IN:
            yield short, f"promptforge/{short.text}"
    for _, path in tools.pairs if isinstance(tools, Mapping) else ():
        if isinstance(path, Scalar) and f"promptforge/{path.text}".rpartition("/")[0] in BUILT_IN:
            yield path, f"promptforge/{path.text}"


def _text_at(header: str, node: Node) -> str:
    """The rest of the line on which the node starts."""
    row = node.line - _FIRST_LINE
    return "".join(header.split("\n")[row : row + 1])[node.column - 1 :]


def _respelling(header: str, old: Scalar, new: str) -> tuple[Edit, ...]:
    """No edit where the word is not written out at its place, as behind an anchor or an escape."""
    if not _text_at(header, old).startswith(old.style + old.text + old.style):
        return ()
    start = old.column + len(old.style)
    return (Edit(old.line, start, old.line, start + len(old.text), new),)


def declaring_plugin(header: str, root: Node, plugin_id: str) -> Edit | None:
    """The edit that adds a Plugin to a valid frontmatter. None if that is laid out in some unusual way."""
    plugins = _value(root, "plugins")
    if plugins is None and _text_at(header, root)[:1].isalpha():
        line, indent = root.line, " " * (root.column - 1)
        if "\n..." not in header:  # which would end the YAML above the new line
            line = _FIRST_LINE + header.count("\n")
        return Edit(line, 1, line, 1, f"{indent}plugins: [{plugin_id}]\n")
    if not isinstance(plugins, Sequence):
        return None
    line, column = plugins.line, plugins.column
    if _text_at(header, plugins).startswith("["):
        return Edit(line, column + 1, line, column + 1, f"{plugin_id}, " if plugins.items else plugin_id)
    if _text_at(header, plugins).startswith("-"):
        return Edit(line, column, line, column, f"- {plugin_id}\n{' ' * (column - 1)}")
    return None


def fix_hint() -> str:
    return worded("`promptforge check --fix`", "`promptforge.check(..., fix=True)`") + " makes this change"
