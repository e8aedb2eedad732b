"""The two kinds of score: a Lua expression, and a judge, which is a prompt."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from promptforge.base.json import cell_text, from_json
from promptforge.base.text import shortened
from promptforge.contract.errors import PromptError, did_you_mean, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.spec import RunSpec
from promptforge.documents.tables.layout import plain
from promptforge.formats import SUFFIXES
from promptforge.formats.expressions import Comparison, Expression
from promptforge.jobs.data.inputs import INPUT
from promptforge.jobs.data.numbers import readings_between_semicolons
from promptforge.jobs.data.rows import Row
from promptforge.runtime.threads import Workers

Value = bool | float

_PATH = re.compile(r"[^\n\"'=<>()]+")
_FIELD = re.compile(r"(data|row)\.[\w.]+")
_BARE_FIND = re.compile(r"[\w.]+(:\w+\(\))*[:.]find\([^()]*\)")
_WORDS = {"true": True, "yes": True, "pass": True, "false": False, "no": False, "fail": False}
_REASON_KEYS = ("reason", "reasoning", "explanation", "why")
_LARGEST = 1e100  # of a score, so that sums of squares stay finite


class Scored(NamedTuple):
    value: Value
    compared: dict[str, Any] | None = None  # `expected` and `got`, if the score is one `==` between two such values
    reason: str | None = None  # a judge's


def names_a_judge(text: str) -> bool:
    return text.lower().endswith(SUFFIXES) and bool(_PATH.fullmatch(text)) and not _FIELD.fullmatch(text)


class LuaScore:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        self._expression = Expression(text, ("result", "data", "row"), f"the score `{name}`", compares_loosely=True)
        if _BARE_FIND.fullmatch(text.strip()):  # where it is found in every row, the mean position would be the score
            raise usage_error(f"the score `{name}` gives a position, or nil", "add `~= nil` to make it a boolean")
        self.reads_data = "data" in self._expression.names
        self.needed_fields = self._expression.fields_of("data", needed_only=True)
        self._columns: dict[str, str] = {}  # the column for each field of `row`
        comparisons = self._expression.comparisons
        # A column that is also read in another way may be empty on purpose.
        bare_uses = Counter(filter(None, map(_label_field, comparisons)))
        self._labels = [own for own, count in bare_uses.items() if count == self._expression.count_of_reads("row", own)]
        self._has_alternatives = bool(re.search(r"\bor\b", text))
        self._equation = next(filter(None, map(_equation_of, comparisons)), None)

    @property
    def compares(self) -> bool:
        return self._equation is not None

    @property
    def columns(self) -> list[str]:
        return list(self._columns.values())

    @property
    def label_columns(self) -> list[str]:
        return [self._columns[field] for field in self._labels]

    def lacks_label(self, row: Row) -> bool:
        """Whether the row is left out. With `or`, any one of its labels will do."""
        missing = [_is_blank(row.columns.get(self._columns[field])) for field in self._labels]
        return any(missing) and (all(missing) or not self._has_alternatives)

    def expected_in(self, columns: Mapping[str, Any]) -> Any:
        """The row's label, if the score is one `==` with a bare column."""
        path = self._equation.expected if self._equation else ()
        return columns.get(self._columns[path[1]]) if len(path) == 2 and path[0] == "row" else None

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

    async def value(self, result: str, data: Any, row: Row, limits: Limits, workers: Workers) -> Scored:
        if texts := self._bare_texts(result, data, row):  # the usual score, which needs no trip to Lua
            return Scored(texts["expected"] == texts["got"], texts)
        cells = {field: row.columns.get(column) for field, column in self._columns.items()}
        cells |= {field: "" for field in self._labels if cells[field] is None}  # or it would equal a missing answer
        values = {"result": result, "data": data, "row": cells}
        if row.has_semicolons:
            values["_readings"] = readings_between_semicolons(filter(None, cells.values()))
        if not self._equation:
            return Scored(_bounded(await self._expression.value(values, limits, workers.call)))
        holds, left, right = await self._expression.sides(values, limits, workers.call)
        got, expected = (left, right) if self._equation.has_answer_first else (right, left)
        return Scored(holds, {"expected": expected, "got": got})

    def _bare_texts(self, result: str, data: Any, row: Row) -> dict[str, str] | None:
        match self._equation and self._equation.got:
            case ("result",):
                got: Any = result
            case ("data", field) if isinstance(data, dict):
                got = data.get(field)
            case _:
                return None
        expected = self.expected_in(row.columns)
        return {"expected": expected, "got": got} if isinstance(got, str) and isinstance(expected, str) else None


class _Equation(NamedTuple):
    """A score that is one `==`, of which one side reads the result. Each side has its path, if it is bare."""

    got: tuple[str, ...]
    expected: tuple[str, ...]
    has_answer_first: bool


def _equation_of(comparison: Comparison) -> _Equation | None:
    left, operator, right, is_whole = comparison
    is_left_answer, is_right_answer = (bool(side.names & {"result", "data"}) for side in (left, right))
    if not is_whole or operator != "==" or is_left_answer == is_right_answer:
        return None
    return _Equation(left.path, right.path, True) if is_left_answer else _Equation(right.path, left.path, False)


def _label_field(comparison: Comparison) -> str | None:
    """The field of `row`, if that is compared as it stands with the result or with a field of `data`."""
    match sorted((comparison.left.path, comparison.right.path)):
        case [("data" | "result", *_), ("row", field)]:
            return field
    return None


class Judge:
    def __init__(self, name: str, file: str, shared: RunSpec, label: str | None = None) -> None:
        """Raises a usage error if the prompt has no place for the result. `label` is the column of people's scores."""
        self.name, self.file, self.shared, self.label = name, file, shared, label
        signature = shared.program.signature
        place = "result" if "result" in signature.parameters else INPUT if signature.input else signature.free_text
        if place is None:
            raise usage_error(
                f"the judge {shared.program.name} does not take the result", "declare an argument `result`"
            )
        self._place = place
        self._columns: dict[str, str] = {}  # the column for each argument
        self._result_column: str | None = None

    @property
    def columns(self) -> list[str]:
        return list(self._columns.values())

    def label_in(self, row: Row) -> Value | None:
        """Raises a usage error for a cell that is no score."""
        cell = row.columns.get(self.label) if self.label else None
        if _is_blank(cell):
            return None
        if (label := _read_score(cell_text(cell))[0]) is None:
            message = f"the label {shortened(cell_text(cell), 40)!r} in the column `{self.label}` is no score"
            raise usage_error(message, "write a number, yes, no, true, false, pass or fail, or leave it empty")
        return label

    def labelled_text(self, row: Row) -> str | None:
        """What people saw when they labelled the row, if the data has a column `result`."""
        cell = row.columns.get(self._result_column) if self._result_column else None
        return None if _is_blank(cell) else cell_text(cell)

    def match_columns(self, header: Sequence[str]) -> None:
        """Raises a usage error for a required argument or a label that is no column."""
        if label := self.label:
            self.label, self._result_column = _column_for(label, header), _column_for("result", header)
            if self.label is None:
                raise _no_column(f"the labels of `{self.name}` are in `{label}`", label, header)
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
                values[name] = cell_text(cell)
        return Row(values)

    def value(self, line: Mapping[str, Any]) -> Scored:
        """Nothing is picked out of prose, since `not 5, but 2` has no safe reading."""
        if not line["ok"]:
            raise PromptError("Score", f"the judge of `{self.name}` failed: {line['error']['message']}")
        value, reason = _read_score(line["result"])
        if value is not None:
            return Scored(value, reason=reason)
        message = f"the judge of `{self.name}` gave no score: {shortened(line['result'].strip(), 80)!r}"
        hint = "it must return only a number, yes, no, true, false, pass or fail, or JSON with a `score`"
        raise PromptError("Score", message, hint=hint)


def _read_score(text: str) -> tuple[Value | None, str | None]:
    """The score in a judge's result or in a label, and any reason that is given for it."""
    text, reason = text.strip().removesuffix("."), None
    value: Any = text
    with suppress(ValueError):
        value = from_json(text)
    if isinstance(value, dict):
        reason = next((value[key] for key in _REASON_KEYS if isinstance(value.get(key), str)), None)
        value = value.get("score")
    if isinstance(value, str):
        value = _WORDS.get(value.lower())
    return _bounded(value) if isinstance(value, bool | int | float) else None, reason


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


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
