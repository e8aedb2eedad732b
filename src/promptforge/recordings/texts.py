"""Writes each long text once, in a recording's `texts` table, and reads the references to it.

Wherever a text may stand, so may `{$text: NAME}`, or `{$join: [...]}` with a list of texts and such references.
A reference is a mapping, so no text can be taken for one. Where the run's own data has a key `$text` or `$join`,
the file has one more `$` before it. The table holds plain text only, so references cannot nest or loop.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from promptforge.base.yaml_reader import Mapping, Node, Scalar, Sequence, YamlError
from promptforge.contract.errors import did_you_mean

_TEXT = "$text"
_JOIN = "$join"
_RESERVED_KEY = re.compile(r"\$+(?:text|join)")
_SHORTEST_SHARED = 1000  # characters; anything shorter reads better where it is used
_MOST_SOUGHT = 20  # each costs a pass over all the long texts
_MOST_EXPANSION = 2**30  # characters


def share_texts(data: dict[str, Any]) -> dict[str, Any]:
    """The recording's data with references in place of repeated texts, and their table."""
    sharer = _Sharer(data)
    shared: dict[str, Any] = {}
    for key, value in data.items():
        if key == "calls":
            shared[key] = [sharer.call_with_references(call) for call in value]
        else:
            shared[key] = sharer.with_references(value, key)
    if sharer.table:
        shared["texts"] = sharer.table
    return shared


def _long_texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if len(value) >= _SHORTEST_SHARED:
            yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _long_texts(item)


def _split_around(text: str, sought: list[str]) -> list[str]:
    """Pieces that join to `text`. Each occurrence of a sought text is one of them."""
    for position, inner in enumerate(sought):
        if inner in text:
            first, *others = (_split_around(rest, sought[position + 1 :]) for rest in text.split(inner))
            return first + [piece for pieces in others for piece in (inner, *pieces)]
    return [text] if text else []


class _Sharer:
    """Names a text for the place where it first appears, so that a change of its words leaves references alone.

    A request often quotes the whole of a file or of an answer, so the longest of those are sought inside other texts.
    """

    def __init__(self, data: dict[str, Any]) -> None:
        self.table: dict[str, str] = {}
        self._names: dict[str, str] = {}  # by text
        self._named_at: Counter[str] = Counter()
        quotable = [data.get("arguments"), data.get("input"), data.get("files")]
        quotable += [call.get("answer") for call in data["calls"]]
        sought = sorted(set(_long_texts(quotable)), key=lambda text: (-len(text), text))[:_MOST_SOUGHT]
        self._pieces = {text: _split_around(text, sought) for text in set(_long_texts(data))}
        self._uses = Counter(piece for text in _long_texts(data) for piece in self._pieces[text])

    def call_with_references(self, call: dict[str, Any]) -> dict[str, Any]:
        return {key: self.with_references(value, f"{call['id']} {key}") for key, value in call.items()}

    def with_references(self, value: Any, place: str) -> Any:
        if isinstance(value, dict):
            return {_escaped_key(key): self.with_references(item, place) for key, item in value.items()}
        if isinstance(value, list):
            return [self.with_references(item, place) for item in value]
        if isinstance(value, str) and len(value) >= _SHORTEST_SHARED:
            pieces = [self._text_or_reference(piece, place) for piece in self._pieces[value]]
            return pieces[0] if len(pieces) == 1 else {_JOIN: pieces}
        return value

    def _text_or_reference(self, text: str, place: str) -> str | dict[str, str]:
        if self._uses[text] == 1 or len(text) < _SHORTEST_SHARED:
            return text
        if text not in self._names:
            self._named_at[place] += 1
            count = self._named_at[place]
            self._names[text] = place if count == 1 else f"{place} {count}"
            self.table[self._names[text]] = text
        return {_TEXT: self._names[text]}


def _escaped_key(key: str) -> str:
    return "$" + key if _RESERVED_KEY.fullmatch(key) else key


class Allowance:
    """Bounds what references, marks and continued conversations add to a file, which may come from a stranger."""

    def __init__(self) -> None:
        self._left = _MOST_EXPANSION

    def spend(self, characters: int, fault: Callable[[str], Exception]) -> None:
        """Past the limit, raises what `fault` makes of the message."""
        self._left -= characters
        if self._left < 0:
            raise fault(f"the recording expands past the limit of {_MOST_EXPANSION:,} characters")


class TextReader:
    """Turns YAML nodes into plain data in which every reference has become its text."""

    def __init__(self, table: dict[str, str], allowance: Allowance) -> None:
        self._table = table
        self._allowance = allowance

    def data_of(self, nodes: dict[str, Node]) -> dict[str, Any]:
        # Measuring comes first, so that a file which expands too far is refused before it takes the memory.
        for node in nodes.values():
            self._measure(node)
        return {key: self._data_of(node) for key, node in nodes.items()}

    def _measure(self, node: Node) -> None:
        if isinstance(node, Sequence):
            for item in node.items:
                self._measure(item)
        elif isinstance(node, Mapping):
            if _is_reference(node):
                size = sum(len(piece) for piece in self._pieces(node))
                self._allowance.spend(size, lambda message: YamlError(message, node.line, node.column))
            else:
                for _, value in node.pairs:
                    self._measure(value)

    def _data_of(self, node: Node) -> Any:
        if isinstance(node, Scalar):
            return node.value
        if isinstance(node, Sequence):
            return [self._data_of(item) for item in node.items]
        if _is_reference(node):
            return "".join(self._pieces(node))
        return {_unescaped_key(key.text): self._data_of(value) for key, value in node.pairs}

    def _pieces(self, reference: Mapping) -> list[str]:
        if (name := _only_value(reference, _TEXT)) is not None:
            return [self._named_text(name)]
        pieces = _only_value(reference, _JOIN)
        if not isinstance(pieces, Sequence):
            message = f"write either `{_TEXT}` with a name or `{_JOIN}` with a list, and no other key beside it"
            raise YamlError(message, reference.line, reference.column)
        return [self._piece(piece) for piece in pieces.items]

    def _piece(self, node: Node) -> str:
        if isinstance(node, Scalar):
            return node.text
        if (name := _only_value(node, _TEXT)) is None:
            raise YamlError(f"an item of `{_JOIN}` must be text or `{_TEXT}` with a name", node.line, node.column)
        return self._named_text(name)

    def _named_text(self, name: Node) -> str:
        if not isinstance(name, Scalar):
            raise YamlError(f"`{_TEXT}` must be a name from `texts`", name.line, name.column)
        if name.text not in self._table:
            message = f"`texts` has no `{name.text}`"
            guess = did_you_mean(name.text, self._table)
            raise YamlError(f"{message}; {guess}" if guess else message, name.line, name.column)
        return self._table[name.text]


def _is_reference(node: Mapping) -> bool:
    return any(key.text in (_TEXT, _JOIN) for key, _ in node.pairs)


def _only_value(node: Node, key: str) -> Node | None:
    """The value of a mapping that has this key and no other."""
    if isinstance(node, Mapping) and len(node.pairs) == 1 and node.pairs[0][0].text == key:
        return node.pairs[0][1]
    return None


def _unescaped_key(key: str) -> str:
    return key[1:] if _RESERVED_KEY.fullmatch(key) else key
