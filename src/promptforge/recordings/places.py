"""Finds the line and column of a fault in a recording, which people edit by hand."""

from typing import Any

from promptforge.base.validation import KeyPath, ShapeError, validated
from promptforge.base.yaml_reader import Mapping, Node, Sequence, YamlError, node_at
from promptforge.contract.errors import did_you_mean


class Place:
    """A value in the file, by the keys and indexes that lead to it from the `root`."""

    def __init__(self, root: Node, path: KeyPath = ()) -> None:
        self._root = root
        self._path = path

    def at(self, *steps: str | int) -> "Place":
        return Place(self._root, self._path + steps)

    def fault(self, message: str) -> YamlError:
        node = node_at(self._root, self._path)
        return YamlError(message, node.line, node.column)

    def validated(self, data: object, shape: Any) -> Any:
        """The `data` that was read from this place, as `shape`. Raises `YamlError` at the part that does not fit."""
        try:
            return validated(data, shape)
        except ShapeError as error:
            if error.unknown_key is not None:
                raise self.at(*error.path[:-1])._unknown_key(error.unknown_key, error.choices) from None
            place = self.at(*error.path)
            raise place.fault(f"{_name_of(place._path)} {error.message}") from None

    def _unknown_key(self, key: str, choices: tuple[str, ...]) -> YamlError:
        message = f"`{key}` is not a key of {_name_of(self._path)}"
        if guess := did_you_mean(key, choices):
            message += f"; {guess}"
        node = node_at(self._root, (*self._path, key), at_key=True)
        return YamlError(message, node.line, node.column)


def refuse_repeated_keys(node: Node) -> None:
    """A bad merge leaves them, and plain data would silently keep only the last."""
    if isinstance(node, Sequence):
        for item in node.items:
            refuse_repeated_keys(item)
    elif isinstance(node, Mapping):
        seen = set()
        for key, value in node.pairs:
            if key.text in seen:
                raise YamlError(f"`{key.text}` appears twice", key.line, key.column)
            seen.add(key.text)
            refuse_repeated_keys(value)


def _name_of(path: KeyPath) -> str:
    if not path:
        return "a recording"
    if isinstance(path[-1], str):
        return f"`{path[-1]}`"
    return "a call" if path[:-1] == ("calls",) else f"an item of {_name_of(path[:-1])}"
