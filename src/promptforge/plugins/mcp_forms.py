"""A form that an MCP server wants filled in, which the protocol calls elicitation, as a question in words.

Every value that the server gets is the operator's, or a default that the question showed them.
"""

from collections.abc import Awaitable, Callable
from typing import Any

import jsonschema_rs
from mcp import types

from promptforge.base.json import from_json, to_json

_TRIES = 3
_SHOWN_APART = {"type", "title", "description"}
_BOOLEANS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


async def fill_in(form: types.ElicitRequestFormParams, ask: Callable[[str], Awaitable[str]]) -> types.ElicitResult:
    """An answer that does not fit is asked for again, with its fault."""
    schema = form.requested_schema
    fields = {name: field for name, field in (schema.get("properties") or {}).items() if isinstance(field, dict)}
    try:
        validator = jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)
    except ValueError:
        return types.ElicitResult(action="cancel")
    defaults = {name: field["default"] for name, field in fields.items() if field.get("default") is not None}
    question, fault = _question(form.message, fields, schema.get("required") or ()), ""
    for _ in range(_TRIES):
        answer = (await ask(fault + question)).strip()
        if answer.lower() == "decline" or (len(fields) != 1 and _BOOLEANS.get(answer.lower()) is False):
            return types.ElicitResult(action="decline")
        try:
            content = defaults | _values(answer, fields)
            validator.validate(content)
            return types.ElicitResult(action="accept", content=content)
        except ValueError as error:
            why = str(error).partition("\n")[0]
            fault = f"That answer does not fit: {why}.\n"
    return types.ElicitResult(action="cancel")


def _question(message: str, fields: dict[str, Any], required: Any) -> str:
    lines = [_field_line(name, field, name in required) for name, field in fields.items()]
    how = {0: "`yes`", 1: "the value"}.get(len(fields), "a JSON object of these fields")
    return "\n".join([message, *lines, f"Answer with {how}, or `decline`."])


def _field_line(name: str, field: dict[str, Any], is_required: bool) -> str:
    """With all that the form says of the field, so that no choice, bound or default is hidden."""
    facts = [str(field.get("type", "value")), *(["required"] if is_required else [])]
    facts += [f"{key} {to_json(field[key]).decode()}" for key in sorted(field.keys() - _SHOWN_APART)]
    about = field.get("description") or field.get("title")
    return f"- {name} ({', '.join(facts)})" + (f": {about}" if about else "")


def _values(answer: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Raises `ValueError` for an answer of the wrong shape."""
    if not answer:
        raise ValueError("it is empty")
    given = _decoded(answer)
    if isinstance(given, dict):
        if unknown := sorted(given.keys() - fields.keys()):
            raise ValueError(f"the form has no field `{unknown[0]}`")
        return given
    if len(fields) == 1:
        [(name, field)] = fields.items()
        if field.get("type") == "boolean":
            return {name: _BOOLEANS.get(answer.lower(), given)}
        return {name: answer if field.get("type") == "string" else given}
    if _BOOLEANS.get(answer.lower()):
        return {}
    raise ValueError("it is not a JSON object" if fields else "it is not `yes`")


def _decoded(answer: str) -> Any:
    try:
        return from_json(answer)
    except ValueError:
        return answer
