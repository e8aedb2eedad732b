"""Lua's tables have no order, so a result's keys come sorted. The schemas of its run say what order was meant."""

from collections.abc import Iterator
from typing import Any

_DEEPEST = 8  # below this no table has columns that anyone reads


def in_schema_order(data: Any, schemas: list[Any]) -> Any:
    """Each object whose keys are sorted takes the order of the schema that shares most of them. Other keys go last."""
    return _ordered(data, sorted(_orders_in(schemas, 0)), 0)


def _ordered(data: Any, orders: list[list[str]], depth: int) -> Any:
    if depth == _DEEPEST or not isinstance(data, dict | list):
        return data
    if isinstance(data, list):
        return [_ordered(item, orders, depth + 1) for item in data]
    keys = list(data)
    if orders and keys == sorted(keys):
        nearest = max(orders, key=lambda order: (len(data.keys() & order), -len(order)))
        keys = [*(key for key in nearest if key in data), *keys]
    return {key: _ordered(data[key], orders, depth + 1) for key in dict.fromkeys(keys)}


def _orders_in(part: Any, depth: int) -> Iterator[list[str]]:
    """A schema that was a Lua table has sorted `properties` too, and then `required` gives the order."""
    if isinstance(part, dict) and isinstance(properties := part.get("properties"), dict):
        names, required = list(properties), part.get("required")
        if names == sorted(names) and isinstance(required, list):
            names = list(dict.fromkeys([*map(str, required), *names]))
        yield names
    if depth < 3 * _DEEPEST and isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _orders_in(inner, depth + 1)
