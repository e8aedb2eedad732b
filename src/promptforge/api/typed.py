"""The caller's own types as results and as arguments: Pydantic models, dataclasses and `TypedDict`s.

Pydantic takes long to import, so only a call that uses such a type does that.
"""

from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import lru_cache
from typing import Any

from promptforge.base.json import to_json
from promptforge.contract.errors import usage_error
from promptforge.plugins.tool import fit

_SHOWN_FAULTS = 5


class OutputType:
    def __init__(self, hint: Any) -> None:
        """Raises `TypeError` for what is no type of JSON data, so that no run is paid for in vain."""
        from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter

        from promptforge.plugins.signature import is_data, standard_typed_dicts

        if not is_data(hint):
            raise TypeError(f"`output_type` takes a Pydantic model, a dataclass, a TypedDict or a list, not {hint!r}")
        self.name = hint.__name__ if isinstance(hint, type) else str(hint)
        try:
            with standard_typed_dicts():
                self._adapter = TypeAdapter(hint)
                self._schema = self._adapter.json_schema()
        except (PydanticUserError, PydanticUndefinedAnnotation) as error:
            raise TypeError(f"{self.name} cannot be read from JSON: {error.message}") from None

    def validated(self, data: Any) -> Any:
        """Raises `ValueError`, which says where the data does not fit."""
        from pydantic import ValidationError

        if data is None:
            raise ValueError("it is not a JSON object or array")
        try:
            return self._adapter.validate_json(to_json(fit(data, self._schema)))
        except ValidationError as error:
            faults = [f"{'.'.join(map(str, ('data', *own['loc'])))}: {own['msg']}" for own in error.errors()]
            more = [f"and {len(faults) - _SHOWN_FAULTS} more"] if faults[_SHOWN_FAULTS:] else []
            raise ValueError("; ".join(faults[:_SHOWN_FAULTS] + more)) from None


_cached_output_type = lru_cache(maxsize=128)(OutputType)


def output_type_for(hint: Any) -> OutputType | None:
    if hint is None:
        return None
    return _cached_output_type(hint) if isinstance(hint, type) else OutputType(hint)


def plain_arguments(arguments: object) -> object:
    """With JSON data in place of each model or dataclass, at any depth."""
    try:
        return _plain(arguments)
    except (ValueError, RecursionError) as error:
        raise usage_error(f"an argument has no JSON form: {error}") from None


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return {name: _plain(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if hasattr(type(value), "__pydantic_serializer__") or is_dataclass(type(value)):
        from pydantic_core import to_jsonable_python

        return to_jsonable_python(value, by_alias=False)
    return value
