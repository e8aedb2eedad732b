"""The tools of `promptforge/files`, and its search. They see the files that the run was given, and nothing else."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

from promptforge.base.json import cell_text
from promptforge.base.text import quoted
from promptforge.base.threads import in_thread
from promptforge.contract.effects import EffectError
from promptforge.contract.errors import did_you_mean
from promptforge.contract.plugins import MOST_PASSAGES, USUAL_PASSAGES
from promptforge.contract.setup import Tool
from promptforge.plugins.tool import Arguments, Runnable

if TYPE_CHECKING:
    from promptforge.documents.search.meaning import Embeddings
    from promptforge.documents.search.passages import Passage
    from promptforge.documents.search.shelf import Index

_LISTED = 200
_READ_LINES = 200
_READ_CHARACTERS = 20000
_NAMED_UNREAD = 10
_LONGEST_QUERY = 2000  # characters
_LONGEST_CITED = 2000  # characters. Only a row can be longer


def _tool(name: str, description: str, required: list[str], /, **parameters: tuple[str, str]) -> Tool:
    properties = {key: {"type": kind, "description": text} for key, (kind, text) in parameters.items()}
    return Tool(name, description, {"type": "object", "properties": properties, "required": required}, read_only=True)


_LIST = _tool(
    "list",
    "List the names of the files.",
    [],
    pattern=("string", "Only those in this folder, or that match this pattern, such as *.py."),
    start=("integer", "The number of the first name to show."),
)
_READ = _tool(
    "read",
    "Read a file, with line numbers.",
    ["name"],
    name=("string", "The file's name, as list or search gives it."),
    start=("integer", "The first line. The default is 1."),
    end=("integer", f"The last line. The default is {_READ_LINES} lines on."),
    column=("integer", "Where to begin in the first line, if it is very long."),
)
_SEARCH = _tool(
    "search",
    "Find the passages of the files that best match some words. Each comes with its file's name and line numbers.",
    ["query"],
    query=("string", "Words that the passage would contain."),
    count=("integer", f"How many passages. The default is {USUAL_PASSAGES}."),
)
FILE_TOOLS = [_LIST, _READ, _SEARCH]


class PassedFiles:
    """Serves one run."""

    def __init__(
        self,
        files: Mapping[str, bytes],
        find_index: Callable[[str | None], Index],
        warn: Callable[[str], None],
        embeddings: Embeddings | None = None,
        held_out: Sequence[str] = (),
    ) -> None:
        """`find_index` is given a column, or None for all the text. `held_out` is as in `RunSpec`.

        `warn` may be called in any thread.
        """
        self._files, self._find_index, self._warn = files, find_index, warn
        self._embeddings, self._held_out = embeddings, held_out
        self._indexes: dict[str | None, Index] = {}
        self._warnings: set[str] = set()
        self._turn = asyncio.Lock()  # so that searches do not each hold a thread while the index is built

    @cached_property
    def _lines_of(self) -> Callable[[str], list[str]]:
        """Keeps the latest few, since a model reads a long PDF page by page."""
        return lru_cache(maxsize=4)(partial(_lines_of, self._files, self._warn))

    def tools(self) -> list[Runnable]:
        return [Runnable(_LIST, self._list), Runnable(_READ, self._read), Runnable(_SEARCH, self._search)]

    async def search(self, query: str, count: int, column: str | None = None) -> list[Passage]:
        if column not in self._indexes:
            self._indexes[column] = self._find_index(column)
        index, query = self._indexes[column], query[:_LONGEST_QUERY]
        search = partial(index.search, query, count, skips=partial(_is_held_out, self._held_out))
        if self._embeddings and query.strip():
            from promptforge.documents.search.meaning import ranking_for

            search = partial(search, rank=await ranking_for(index, query, self._embeddings))
        async with self._turn:
            passages, skipped = await in_thread(search)
        if unread := index.unread:
            names = ", ".join(unread[:_NAMED_UNREAD]) + (", ..." if unread[_NAMED_UNREAD:] else "")
            self._warn_once(f"searches leave out what cannot be read: {names}")
        if skipped:
            self._warn_once(f"{skipped['name']} holds the row that is being scored, so searches leave that row out")
        return passages

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            self._warn(message)

    async def _list(self, arguments: Arguments) -> str:
        pattern, start = _text(arguments, "pattern", "").removeprefix("./"), _number(arguments, "start", 1)
        names = [name for name in sorted(self._files) if _matches(name, pattern)]
        shown, following = names[start - 1 : start - 1 + _LISTED], start + _LISTED
        if following <= len(names):
            shown.append(f"[{len(names)} in all. Go on with start={following}, or give a pattern.]")
        return "\n".join(shown) or f"No file matches. There are {len(self._files)} in all."

    async def _read(self, arguments: Arguments) -> str:
        name, start = _text(arguments, "name").removeprefix("./"), _number(arguments, "start", 1)
        end, column = _number(arguments, "end", start + _READ_LINES - 1), _number(arguments, "column", 1)
        if name not in self._files:
            ending = next((path for path in sorted(self._files) if path.endswith(f"/{name}")), None)
            advice = f"did you mean `{ending}`?" if ending else did_you_mean(name, self._files) or "list the files"
            raise EffectError(f"there is no file named {quoted(name)}; {advice}")
        if end < start:
            raise EffectError("`end` is before `start`")
        return _excerpt(await in_thread(self._lines_of, name), start, end, column)

    async def _search(self, arguments: Arguments) -> str:
        count = min(_number(arguments, "count", USUAL_PASSAGES), MOST_PASSAGES)
        passages = await self.search(_text(arguments, "query"), count)
        return "\n\n".join(map(_cited, passages)) or "No passage has any of those words."


def _is_held_out(held_out: Sequence[str], passage: Passage) -> bool:
    """Whether it is a row with the same input and one of the same labels. A catalogue's row for that input has none."""
    if not held_out or "row" not in passage:
        return False
    given, *labels = map(_comparable, held_out)
    cells = {_comparable(cell_text(cell)) for cell in passage["row"].values()}
    return given in cells and (not labels or not cells.isdisjoint(labels))


def _comparable(text: str) -> str:
    return " ".join(text.casefold().split()).strip(" .?!")


def _lines_of(files: Mapping[str, bytes], warn: Callable[[str], None], name: str) -> list[str]:
    from promptforge.documents.search.passages import citable_text

    text = citable_text(name, files[name], warn)
    return text.removesuffix("\n").split("\n") if text else []


def _matches(name: str, pattern: str) -> bool:
    if pattern in ("", ".", "/") or name.startswith(pattern.removesuffix("/") + "/"):
        return True
    pattern = pattern.replace("**/", "*")  # `*` crosses folders already
    return fnmatchcase(name, pattern) or fnmatchcase(name.rpartition("/")[2], pattern)


def _cited(passage: Passage) -> str:
    text = passage["text"][:_LONGEST_CITED] + (" ..." if passage["text"][_LONGEST_CITED:] else "")
    place = f"{passage['name']}:{passage['line']}" + (f" (page {passage['page']})" if "page" in passage else "")
    return "\n".join([place, *(f"{number}| {line}" for number, line in enumerate(text.split("\n"), passage["line"]))])


def _excerpt(lines: list[str], start: int, end: int, column: int) -> str:
    """Numbered lines, up to a size that leaves a model room. Its last line says how to read on."""
    if start > len(lines):
        return f"[The file has {len(lines)} lines.]"
    shown: list[str] = []
    room = _READ_CHARACTERS
    for number in range(start, min(end, len(lines)) + 1):
        line = lines[number - 1][column - 1 :] if number == start else lines[number - 1]
        if len(line) > room:
            if shown:
                break
            return f"{number}| {line[:room]}\n[The line goes on. Use start={number} and column={column + room}.]"
        shown.append(f"{number}| {line}")
        room -= len(shown[-1])
    if (following := start + len(shown)) <= len(lines):
        shown.append(f"[The file has {len(lines)} lines. Go on with start={following}.]")
    return "\n".join(shown)


def _text(arguments: Arguments, name: str, default: str | None = None) -> str:
    value = default if arguments.get(name) is None else arguments[name]
    if type(value) not in (str, int):
        raise EffectError(f"`{name}` must be a string")
    return str(value)


def _number(arguments: Arguments, name: str, default: int) -> int:
    """Models also write a number as "7" or 7.0."""
    value = default if arguments.get(name) is None else arguments[name]
    digits = str(value).removesuffix(".0")
    if not digits.isdecimal() or len(digits) > 18 or int(digits) < 1:
        raise EffectError(f"`{name}` must be a whole number, 1 or more")
    return int(digits)
