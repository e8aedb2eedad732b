"""A Python function as a tool sees it: a JSON Schema, and arguments checked against it."""

import dataclasses
import inspect
import operator
import sys
import typing
from collections.abc import Callable, Collection
from functools import partial, reduce
from inspect import Parameter
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import orjson
import typing_extensions
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from promptforge.effects import EffectError
from promptforge.plugins.fitting import fit
from promptforge.plugins.tool import Arguments

_FAULTS_SHOWN = 5


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        signature = inspect.signature(function, eval_str=True)
        fixed = function.keywords if isinstance(function, partial) else {}  # not for a caller to see or override
        everything = [parameter for parameter in signature.parameters.values() if parameter.name not in fixed]
        self._function = function
        self._parameters = [p for p in everything if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._model = _model(self._parameters, any(p.kind is p.VAR_KEYWORD for p in everything))
        self.schema = self._model.model_json_schema(schema_generator=_Untitled)
        del self.schema["title"]
        self.description = inspect.getdoc(function.func if isinstance(function, partial) else function) or ""
        self.returns_data = _is_data(signature.return_annotation)

    def bind(self, arguments: Arguments) -> partial[Any]:
        """The call, ready to make, with each argument turned into its annotated type."""
        try:
            checked = self._model.model_validate_json(orjson.dumps(fit(arguments, self.schema)), strict=True)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:_FAULTS_SHOWN])
            raise EffectError(f"invalid arguments: {'; '.join(faults)}") from None
        values = {p.name: getattr(checked, _field(p)) for p in self._parameters}
        positional = [values.pop(p.name) for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        return partial(self._function, *positional, **values, **(checked.model_extra or {}))


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, at a cost in tokens on every round."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _field(parameter: Parameter) -> str:
    """A prefix, because pydantic keeps names such as `schema`, `json` and `_x` for itself."""
    return f"parameter_{parameter.name}"


def _model(parameters: list[Parameter], takes_others: bool) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for parameter in parameters:
        hint = Any if parameter.annotation is parameter.empty else _adapted(parameter.annotation)
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[_field(parameter)] = (Annotated[hint, Field(alias=parameter.name)], default)
    return create_model("Arguments", __config__=ConfigDict(extra="allow" if takes_others else "forbid"), **fields)


def _adapted(hint: Any, enclosing: tuple[Any, ...] = ()) -> Any:
    """The annotation in the form that pydantic takes.

    A bare string in `Annotated` becomes a description. Before Python 3.12, pydantic wants its TypedDicts from
    `typing_extensions`.
    """
    origin, members = get_origin(hint), get_args(hint)
    if origin is Annotated:
        notes = (Field(description=note) if isinstance(note, str) else note for note in members[1:])
        return Annotated[_adapted(members[0], enclosing), *notes]
    if sys.version_info < (3, 12) and typing.is_typeddict(hint):
        if hint in enclosing:
            return dict[str, Any]
        keys = {key: _adapted(of, (*enclosing, hint)) for key, of in get_type_hints(hint, include_extras=True).items()}
        return typing_extensions.TypedDict(hint.__name__, keys, total=hint.__total__)  # type: ignore[operator]
    adapted = tuple(_adapted(member, enclosing) for member in members)
    if adapted == members:
        return hint
    return reduce(operator.or_, adapted) if origin is UnionType else origin[adapted if adapted[1:] else adapted[0]]


def _is_data(hint: Any) -> bool:
    """Whether a value of this type is a JSON object or array, or else None."""
    origin, members = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _is_data(members[0])
    if origin in (Union, UnionType):
        return all(_is_data(member) for member in members if member is not NoneType)
    kind = origin or hint
    if not isinstance(kind, type) or issubclass(kind, str | bytes):
        return False
    return issubclass(kind, Collection | BaseModel) or dataclasses.is_dataclass(kind)
