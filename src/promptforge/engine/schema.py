"""The JSON Schema of a `json.infer` call, and finding the value in a reply that was asked to satisfy it."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from promptforge.base.json import from_json, to_canonical_json, to_json
from promptforge.base.text import trim
from promptforge.base.value_json import path_text
from promptforge.engine.arguments import parse_json, why_not_json
from promptforge.engine.faults import Fault

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator


Keywords = dict[str, Any]

_SHOWN_LENGTH = 500
_SHOWN_FAULTS = 5
_KNOWN_DIALECT = re.compile(r"https?://json-schema\.org/(draft-0[467]|draft/(2019-09|2020-12))/schema#?")
_MISSING_REFERENCE = re.compile(r"(?:Resource|Pointer|Anchor) '(.*?)'")

# The keywords whose value is a schema or a list of schemas, and those whose value is a table of schemas by name.
_HOLD_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}
_NAME_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
_MAY_REFUSE_NULL = {"$ref", "const", "allOf", "anyOf", "oneOf", "not"}

_FENCED = re.compile(r"```[A-Za-z0-9]*\s*+(.*)```", re.DOTALL)
_FENCED_SCALAR = re.compile(r"^```\w*+[ \t]*+\r?\n[ \t]*+([^\s{\[`][^\n]*+)\n```", re.MULTILINE)
_OPENER = re.compile(r"[{\[]")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[{}\[\]]', re.DOTALL)
_MOST_CANDIDATES = 1000

TYPED_ROUNDS = 3  # the replies that a model may give before it has to satisfy the schema


class Schema:
    def __init__(self, data: Any, edition: int) -> None:
        if not isinstance(data, dict):
            raise Fault("schema must be a JSON object")
        self.data = _with_empty_lists(data)  # what the provider is sent
        if edition >= 2:
            self.data = _rewritten(self.data, _without_nullable)
        self._validator = _validator(to_json(self.data), edition)

    def miss(self, value: Any) -> str | None:
        """How `value` falls short, if it does."""
        if self._validator.is_valid(value):
            return None
        errors = list(self._validator.iter_errors(value))
        return "; ".join(map(_described, errors[:_SHOWN_FAULTS]))


def _described(error: "ValidationError") -> str:
    """A message begins with the value and ends with the rule, so a long one loses its middle."""
    message, half = error.message, _SHOWN_LENGTH // 2
    if len(message) > _SHOWN_LENGTH:
        message = f"{message[:half]} ... {message[-half:]}"
    return f"at {path_text('$', error.instance_path)}: {message}"


def _with_empty_lists(schema: Any, names_properties: bool = False) -> Any:
    """Lua has one empty table, so `required = {}` arrives as an object."""
    if isinstance(schema, list):
        return [_with_empty_lists(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if not names_properties and schema.get("required") == {}:
        schema = schema | {"required": []}
    return {
        key: _with_empty_lists(value, key == "properties" and not names_properties) for key, value in schema.items()
    }


def _rewritten(schema: Any, rewrite: Callable[[Keywords], Keywords]) -> Any:
    """The schema with `rewrite` applied to it and to each schema inside it. Names and constants are left alone."""
    if isinstance(schema, list):
        return [_rewritten(item, rewrite) for item in schema]
    if not isinstance(schema, dict):
        return schema
    keywords = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLD_SCHEMAS:
            keywords[keyword] = _rewritten(value, rewrite)
        elif keyword in _NAME_SCHEMAS and isinstance(value, dict):
            keywords[keyword] = {name: _rewritten(inner, rewrite) for name, inner in value.items()}
    return rewrite(keywords)


def _without_nullable(schema: Keywords) -> Keywords:
    """OpenAPI's `nullable: true` in JSON Schema's own terms, which the validator and every provider read."""
    if schema.get("nullable") is not True:
        return schema
    rest = {keyword: value for keyword, value in schema.items() if keyword != "nullable"}
    if rest.keys() & _MAY_REFUSE_NULL:
        # References lead to these by their place, so they cannot move.
        staying: Keywords = {key: rest.pop(key) for key in ("$schema", "$defs", "definitions") if key in rest}
        return {"anyOf": [rest, {"type": "null"}], **staying}
    if isinstance(rest.get("type"), str):
        rest["type"] = [rest["type"]]
    for keyword, null in (("type", "null"), ("enum", None)):
        if isinstance(rest.get(keyword), list) and null not in rest[keyword]:
            rest[keyword] = [*rest[keyword], null]
    return rest


@lru_cache(maxsize=64)
def _validator(schema_json: bytes, edition: int) -> "Validator":
    """Raises `Fault` for a schema that is not valid or not complete. `offline` keeps it from fetching the rest."""
    import jsonschema_rs

    schema = from_json(schema_json)
    if isinstance(dialect := schema.get("$schema"), str) and not _KNOWN_DIALECT.fullmatch(dialect):
        del schema["$schema"]  # which leaves the latest
    try:
        if edition >= 2:
            return jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)
        schema = _rewritten(schema, _with_edition1_keywords)
        keywords = _EDITION1_KEYWORDS
        return jsonschema_rs.validator_for(schema, validate_formats=False, offline=True, keywords=keywords)
    except jsonschema_rs.ValidationError as error:
        if missing := _MISSING_REFERENCE.match(error.message):
            raise Fault(f"schema refers to {missing[1]}, which is not part of it") from None
        is_pattern = error.message.endswith('"regex"')
        hint = "a pattern is a regular expression as JavaScript writes it" if is_pattern else None
        raise Fault(f"schema is not a valid JSON Schema: {_described(error)}", hint=hint) from None


# Edition 1 read two keywords differently. A stored run asked again for exactly the replies that these rules refused,
# so it is resumed and replayed by them.


class _PythonPattern:
    """`pattern`, as a regular expression of Python's."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[str | int]) -> None:
        self._pattern = re.compile(value)

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not self._pattern.search(instance):
            raise ValueError(f"{instance!r} does not match {self._pattern.pattern!r}")


class _BinaryMultipleOf:
    """`multipleOf`, in binary floating point, where 19.99 is no multiple of 0.01."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[str | int]) -> None:
        self._step = value

    def validate(self, instance: Any) -> None:
        if type(instance) not in (int, float):
            return
        fits = (instance / self._step).is_integer() if isinstance(self._step, float) else instance % self._step == 0
        if not fits:
            raise ValueError(f"{instance!r} is not a multiple of {self._step}")


_EDITION1_KEYWORDS: dict[str, Any] = {"pythonPattern": _PythonPattern, "multipleOf": _BinaryMultipleOf}


def _with_edition1_keywords(schema: dict[str, Any]) -> dict[str, Any]:
    """Under its own name, a pattern would have to be valid in JavaScript as well."""
    return {"pythonPattern" if keyword == "pattern" else keyword: value for keyword, value in schema.items()}


def parsed(name: str, text: str, edition: int) -> Any:
    """An author's JSON text."""
    try:
        return parse_json(text, edition)
    except ValueError as error:
        raise Fault(f"{name} is not valid JSON: {why_not_json(text, error)}") from None


def no_fitting_reply(miss: str | None, effect_id: str) -> Fault:
    message = f"the model gave no reply that satisfies the schema in {TYPED_ROUNDS} rounds"
    return Fault(message, "internal", detail=miss, cause=effect_id)


def read_typed(reply: str, schema: Schema, edition: int) -> tuple[Any, str | None]:
    """The reply's value, and what is wrong with it, if anything."""
    text = unfenced(reply)
    try:
        value = parse_json(text, edition)
    except ValueError as error:
        if edition >= 2 and (values := _values_among_text(reply, edition)):
            return _the_one_that_fits(values, schema)
        return None, f"it is not JSON: {why_not_json(text, error)}"
    return value, schema.miss(value)


def unfenced(reply: str) -> str:
    """The reply without a code fence that wraps all of it."""
    fenced = _FENCED.fullmatch(trim(reply))
    return fenced[1] if fenced else reply


def _the_one_that_fits(values: list[Any], schema: Schema) -> tuple[Any, str | None]:
    fitting = {to_canonical_json(value): value for value in values if schema.miss(value) is None}
    if len(fitting) > 1:
        return None, f"it holds {len(fitting)} different values, and only one is wanted"
    if fitting:
        return fitting.popitem()[1], None
    return None, schema.miss(values[-1])


def _values_among_text(text: str, edition: int) -> list[Any]:
    """The objects and arrays in the text. A number or a string counts only in a fence, since prose is full of them."""
    candidates = _bracketed(text)
    if candidates is None or len(candidates) > _MOST_CANDIDATES:
        return []
    values = []
    for candidate in [*_FENCED_SCALAR.findall(text), *candidates]:
        try:
            values.append(parse_json(candidate, edition))
        except ValueError:
            if '":' in candidate:  # broken JSON, which may well be the answer that the model meant
                return []
    return values


def _bracketed(text: str) -> list[str] | None:
    """The outermost bracketed parts, or None if one is left open. What lies inside a part is never the answer."""
    parts, position = [], 0
    while opener := _OPENER.search(text, position):
        depth = 0
        for token in _STRING_OR_BRACKET.finditer(text, opener.start()):
            if token[0] in ("{", "["):
                depth += 1
            elif token[0] in ("}", "]"):
                depth -= 1
            if depth == 0:
                position = token.end()
                break
        else:
            return None
        parts.append(text[opener.start() : position])
    return parts
