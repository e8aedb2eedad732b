"""Reads YAML that is half typed, for an editor: its scalars with their offsets, and where a cursor is among them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import yaml

from promptforge.base.validation import KeyPath
from promptforge.base.yaml_reader import MAX_DEPTH

_CURSOR = "\ue000"  # a private-use character, which YAML takes for a letter
_MOST_REPAIRS = 8
# What may finish the scalar at the cursor. The colon comes first, so that a word alone on its line is a key.
_ENDINGS = (": ", "'", '"')


class DraftScalar(NamedTuple):
    """One scalar. The path of a key is that of its mapping."""

    path: KeyPath
    is_key: bool
    text: str
    start: int  # of the scalar as written, with any quote or block indicator
    end: int

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(step for step in self.path if isinstance(step, str))


class YamlDraft:
    """The lines that stop the text from parsing are read as blank."""

    def __init__(self, text: str) -> None:
        self._text = self._repaired = text
        for _ in range(_MOST_REPAIRS):
            self.scalars: list[DraftScalar] = []
            try:
                for scalar in _scalars(self._repaired):
                    self.scalars.append(scalar)
                return
            except yaml.MarkedYAMLError as error:
                self._repaired = _without_line(self._repaired, _faulty_offset(error, self.scalars))
            except yaml.YAMLError:  # a character that YAML forbids
                return

    def at(self, offset: int) -> DraftScalar | None:
        """The scalar that is being typed at `offset`, up to there. What follows the cursor plays no part."""
        line_start = self._text.rfind("\n", 0, offset) + 1
        for above in dict.fromkeys((self._text[:line_start], self._repaired[:line_start])):
            for ending in _ENDINGS:
                with suppress(yaml.YAMLError):
                    for scalar in _scalars(above + self._text[line_start:offset] + _CURSOR + ending):
                        if scalar.start <= offset < scalar.end and _CURSOR in scalar.text:
                            return scalar._replace(text=scalar.text.rpartition(_CURSOR)[0], end=offset)
        return None


@dataclass(slots=True)
class _Collection:
    path: KeyPath
    is_mapping: bool
    nodes_read: int = 0
    last_key: str = ""


def _scalars(text: str) -> Iterator[DraftScalar]:
    """The scalars in order, up to the first fault."""
    open_collections: list[_Collection] = []
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            open_collections.pop()
        elif isinstance(event, yaml.NodeEvent):
            path, is_key = _next_place(open_collections[-1]) if open_collections else ((), False)
            if isinstance(event, yaml.ScalarEvent) and event.start_mark and event.end_mark:
                if is_key:
                    open_collections[-1].last_key = event.value
                yield DraftScalar(path, is_key, event.value, event.start_mark.index, event.end_mark.index)
            elif isinstance(event, yaml.CollectionStartEvent):
                if len(open_collections) > MAX_DEPTH:
                    return
                open_collections.append(_Collection(path, isinstance(event, yaml.MappingStartEvent)))


def _next_place(collection: _Collection) -> tuple[KeyPath, bool]:
    """The path of the collection's next node, and whether that is a key."""
    position = collection.nodes_read
    collection.nodes_read += 1
    if not collection.is_mapping:
        return (*collection.path, position), False
    if position % 2 == 0:
        return collection.path, True
    return (*collection.path, collection.last_key), False


def _faulty_offset(error: yaml.MarkedYAMLError, read: list[DraftScalar]) -> int:
    """An open quote or bracket, or a key with no colon, is noticed later than where it stands."""
    context = error.context or ""
    if "flow node" in context and read:
        return read[-1].start
    mark = error.context_mark if "scanning" in context or "flow" in context else error.problem_mark
    return mark.index if mark else 0


def _without_line(text: str, offset: int) -> str:
    """Blanks a line. It keeps its length, and the dash of a list item, so that the other lines keep their places."""
    start, end = text.rfind("\n", 0, offset) + 1, (text + "\n").find("\n", min(offset, len(text)))
    line = text[start:end]
    dash = line[: line.index("-") + 1] if line.lstrip().startswith("- ") and line.strip() != "-" else ""
    return text[:start] + dash.ljust(len(line)) + text[end:]
