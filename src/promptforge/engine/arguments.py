"""A chain's argument string, and the `argv` derived from it."""

from typing import Any, NamedTuple

import orjson

from promptforge.prompt.tree import Frontmatter

MAX_JSON_DEPTH = 128


class Arguments(NamedTuple):
    text: str
    argv: str | bytes | None  # JSON; None is nil


def derive_arguments(front: Frontmatter, text: str) -> Arguments:
    if front.args is None:
        return Arguments(text, orjson.dumps({"prose": text}))
    try:
        value = parse_json(text)
    except ValueError:
        return Arguments(text, None)
    if isinstance(value, dict):
        value = {name: arg.default for name, arg in front.args.items() if arg.default is not None} | value
    return Arguments(text, orjson.dumps(value))


def parse_json(text: str) -> Any:
    """Strict JSON that is shallow enough for Lua. Raises `ValueError`."""
    value = orjson.loads(text)
    level = [value] if text.count("[") + text.count("{") > MAX_JSON_DEPTH else []
    for _ in range(MAX_JSON_DEPTH + 1):
        level = [node for node in level if isinstance(node, dict | list)]
        if not level:
            return value
        level = [child for node in level for child in (node.values() if isinstance(node, dict) else node)]
    raise ValueError(f"nested more than {MAX_JSON_DEPTH} levels deep")
