"""The two kinds of score: a Lua expression, and a judge, which is a prompt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from promptforge.base.json import from_json, to_json
from promptforge.base.text import shortened
from promptforge.contract.errors import PromptError, did_you_mean, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.spec import RunSpec
from promptforge.documents.tables.layout import plain
from promptforge.formats import SUFFIXES
from promptforge.formats.expressions import Expression
from promptforge.jobs.data.inputs import INPUT
from promptforge.jobs.data.rows import Row
from promptforge.runtime.threads import Workers

Value = bool | float

_PATH = re.compile(r"[^\n\"'=<>()]+")
_FIELD = re.compile(r"(data|row)\.[\w.]+")
_BARE_FIND = re.compile(r"[\w.]+(:\w+\(\))*[:.]find\([^()]*\)")
_WORDS = {"true": True, "yes": True, "pass": True, "false": False, "no": False, "fail": False}
_LARGEST = 1e100  # of a score, so that sums of squares stay finite


def names_a_judge(text: str) -> bool:
    return text.lower().endswith(SUFFIXES) and bool(_PATH.fullmatch(text)) and not _FIELD.fullmatch(text)


class LuaScore:
    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self._expression = Expression(text, ("result", "data", "row"), f"the score `{name}`", compares_loosely=True)
        if _BARE_FIND.fullmatch(text.strip()):  # where it is found in every row, the mean position would be the score
            raise usage_error(f"the score `{name}` gives a position, or nil", "add `~= nil` to make it a boolean")
        self.reads_data = "data" in self._expression.names
        self.needed_fields = self._expression.fields_of("data", needed_only=True)
        self._columns: dict[str, str] = {}  # the column for each field of `row`

    def match_columns(self, header: Sequence[str]) -> None:
        """Raises a usage error for a field of `row` that is no column."""
        if self._expression.is_read_whole("row"):
            self._columns = {column: column for column in header}
        for field in self._expression.fields_of("row"):
            if (column := _column_for(field, header)) is None:
                raise _no_column(f"the score `{self.name}` reads `row.{field}`", field, header)
            self._columns[field] = column

    def check_fields(self, programs: Iterable[Program]) -> None:
        self._expression.check_data_fields(source for program in programs for source in program.sources.values())

    async def value(self, result: str, data: Any, row: Row, limits: Limits, workers: Workers) -> Value:
        cells = {field: row.columns.get(column) for field, column in self._columns.items()}
        values = {"result": result, "data": data, "row": cells}
        return _bounded(await self._expression.value(values, limits, workers.call))


class Judge:
    def __init__(self, name: str, file: str, shared: RunSpec) -> None:
        """Raises a usage error if the prompt has no place for the result."""
        self.name, self.file, self.shared = name, file, shared
        signature = shared.program.signature
        place = "result" if "result" in signature.parameters else INPUT if signature.input else signature.free_text
        if place is None:
            raise usage_error(
                f"the judge {shared.program.name} does not take the result", "declare an argument `result`"
            )
        self._place = place
        self._columns: dict[str, str] = {}  # the column for each argument

    def match_columns(self, header: Sequence[str]) -> None:
        """Raises a usage error for a required argument that is no column."""
        signature = self.shared.program.signature
        for name, parameter in signature.parameters.items():
            if name == self._place or name in (self.shared.arguments or ()):
                continue
            if (column := _column_for(name, header)) is not None:
                self._columns[name] = column
            elif parameter.is_required and name != signature.free_text:
                raise _no_column(f"the judge {self.shared.program.name} takes `{name}`", name, header)

    def row_for(self, result: str, row: Row) -> Row:
        """What the judge is given. As in a batch, an empty cell leaves an optional argument to its default."""
        parameters, values = self.shared.program.signature.parameters, {self._place: result}
        for name, column in self._columns.items():
            cell = row.columns.get(column)
            if cell not in ("", None) or parameters[name].is_required:
                values[name] = cell if isinstance(cell, str) else "" if cell is None else to_json(cell).decode()
        return Row(values)

    def value(self, line: Mapping[str, Any]) -> Value:
        """Nothing is picked out of prose, since `not 5, but 2` has no safe reading."""
        if not line["ok"]:
            raise PromptError("Score", f"the judge of `{self.name}` failed: {line['error']['message']}")
        text = line["result"].strip().removesuffix(".")
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        with suppress(ValueError):
            value = from_json(text)
            value = value.get("score") if isinstance(value, dict) else value
            if isinstance(value, bool | int | float):
                return _bounded(value)
        message = f"the judge of `{self.name}` gave no score: {shortened(text, 80)!r}"
        hint = "it must return only a number, yes, no, true, false, pass or fail, or JSON with a `score`"
        raise PromptError("Score", message, hint=hint)


def _bounded(value: Value) -> Value:
    if abs(value) > _LARGEST:
        raise PromptError("Score", f"a score is beyond {_LARGEST:g}")
    return value


def _column_for(name: str, header: Sequence[str]) -> str | None:
    """Columns are matched as in a batch, whatever their letter case."""
    return name if name in header else next((column for column in header if plain(column) == plain(name)), None)


def _no_column(subject: str, name: str, header: Sequence[str]) -> PromptError:
    message, detail = f"{subject}, and the data has no such column", f"the columns are: {', '.join(header)[:300]}"
    return PromptError("Usage", message, detail=detail, hint=did_you_mean(name, header))
