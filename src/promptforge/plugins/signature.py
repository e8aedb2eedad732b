"""A Python function as a tool sees it: a JSON Schema, and arguments checked against it."""

import ast
import dataclasses
import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from inspect import Parameter
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic._internal import _generate_schema
from pydantic.json_schema import GenerateJsonSchema

from promptforge.base.json import to_json
from promptforge.contract.effects import EffectError
from promptforge.plugins.tool import Arguments, fit

_FAULTS_SHOWN = 5


class Signature:
    """A function's description and schema, and the conversion of a tool call's arguments for it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        signature = _evaluated_signature(function)
        self._fixed = function.keywords if isinstance(function, partial) else {}  # not for callers to see or set
        everything = [parameter for parameter in signature.parameters.values() if parameter.name not in self._fixed]
        self._function = function
        self._parameters = [p for p in everything if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._model = _model(self._parameters, any(p.kind is p.VAR_KEYWORD for p in everything))
        self.schema = self._model.model_json_schema(schema_generator=_Untitled)
        del self.schema["title"]
        self.description = inspect.getdoc(function.func if isinstance(function, partial) else function) or ""
        self.returns_data = is_data(signature.return_annotation)

    def bind(self, arguments: Arguments) -> partial[Any]:
        """The call, ready to make, with each argument turned into its annotated type."""
        if fixed := [name for name in self._fixed if name in arguments]:
            raise EffectError(f"invalid arguments: {fixed[0]}: cannot be set")
        try:
            checked = self._model.model_validate_json(to_json(fit(arguments, self.schema)), strict=True)
        except ValidationError as error:
            raise EffectError(f"invalid arguments: {_faults(error)}") from None
        values = {p.name: getattr(checked, _field_name(p)) for p in self._parameters}
        positional = [values.pop(p.name) for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        return partial(self._function, *positional, **values, **(checked.model_extra or {}))


def _faults(error: ValidationError) -> str:
    faults = []
    for fault in error.errors()[:_FAULTS_SHOWN]:
        path = ".".join(str(step) for step in fault["loc"])
        faults.append(f"{path}: {fault['msg']}")
    return "; ".join(faults)


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, at a cost in tokens on every round."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _field_name(parameter: Parameter) -> str:
    """A prefix, because pydantic keeps names such as `schema`, `json` and `_x` for itself."""
    return f"parameter_{parameter.name}"


def _model(parameters: list[Parameter], takes_others: bool) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for parameter in parameters:
        hint = Any if parameter.annotation is parameter.empty else _described(parameter.annotation)
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[_field_name(parameter)] = (Annotated[hint, Field(alias=parameter.name)], default)
    with standard_typed_dicts():
        return create_model("Arguments", __config__=ConfigDict(extra="allow" if takes_others else "forbid"), **fields)


def _described(hint: Any) -> Any:
    """A bare string in `Annotated` becomes the parameter's description."""
    if get_origin(hint) is not Annotated:
        return hint
    kind, *notes = get_args(hint)
    return Annotated[kind, *(Field(description=note) if isinstance(note, str) else note for note in notes)]


@contextmanager
def standard_typed_dicts() -> Iterator[None]:
    """On Python 3.11 pydantic refuses `typing.TypedDict`, which loses only inherited pydantic settings there."""
    before = getattr(_generate_schema, "_SUPPORTS_TYPEDDICT", True)
    _generate_schema._SUPPORTS_TYPEDDICT = True
    try:
        yield
    finally:
        _generate_schema._SUPPORTS_TYPEDDICT = before


def is_data(hint: Any) -> bool:
    """Whether a value of this type is a JSON object or array, or else None."""
    origin, members = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return is_data(members[0])
    if origin in (Union, UnionType):
        return all(is_data(member) for member in members if member is not NoneType)
    kind = origin or hint
    if not isinstance(kind, type) or issubclass(kind, str | bytes):
        return False
    return issubclass(kind, Collection | BaseModel) or dataclasses.is_dataclass(kind)


def _evaluated_signature(function: Callable[..., Any]) -> inspect.Signature:
    """With its annotations evaluated, also those that name what is imported only under `if TYPE_CHECKING:`.

    A return type that cannot be evaluated counts as none. A parameter's raises, as its values depend on it.
    """
    signature, names = inspect.signature(function), dict(_globals_of(function))
    fixed = function.keywords if isinstance(function, partial) else {}
    parameters = [
        p if p.name in fixed else p.replace(annotation=_evaluated(p.annotation, names))
        for p in signature.parameters.values()
    ]
    returned = signature.empty
    with suppress(Exception):
        returned = _evaluated(signature.return_annotation, names)
    return signature.replace(parameters=parameters, return_annotation=returned)


def _globals_of(function: Callable[..., Any]) -> dict[str, Any]:
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return _globals_of(function.func)
    found = getattr(function, "__globals__", None) or getattr(type(function).__call__, "__globals__", None)
    return found or getattr(sys.modules.get(function.__module__), "__dict__", {})


def _evaluated(annotation: Any, names: dict[str, Any]) -> Any:
    while isinstance(annotation, str):
        try:
            return eval(annotation, names)
        except NameError as error:
            if not error.name or error.name in names or not _import_name(error.name, names):
                raise
    return annotation


def _import_name(name: str, names: dict[str, Any]) -> bool:
    """Runs the file's own import of `name`, which it had left to type checkers. False if it has none."""
    for statement in _deferred_imports(names.get("__file__")):
        for alias in statement.names:
            if name == (alias.asname or alias.name.partition(".")[0]):
                statement.names = [alias]
                exec(ast.unparse(statement), names)
                return True
    return False


def _deferred_imports(file: str | None) -> Iterator[ast.Import | ast.ImportFrom]:
    for block in ast.parse(Path(file).read_bytes()).body if file else ():
        if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING"):
            yield from (line for line in block.body if isinstance(line, ast.Import | ast.ImportFrom))
