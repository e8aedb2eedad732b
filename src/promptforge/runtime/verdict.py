"""`--fail-if`: a judgement of a result, which leaves the run itself a success."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from promptforge.base.json import from_json, is_too_deep
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.spec import spelled

if TYPE_CHECKING:
    from promptforge.formats.expressions import Expression

_SLIP_LIKENESS = 0.75


class Verdict(NamedTuple):
    word: Literal["pass", "fail", "error"]  # "fail" means that the expression held
    error: PromptError | None = None  # why it could not be evaluated
    warning: str | None = None  # why a pass may mean nothing

    def to_json(self) -> dict[str, Any]:
        return {"verdict": self.word} | ({"verdict_error": self.error.to_json()} if self.error else {})


def data_of(result: str | None) -> Any:
    """The result decoded, if it is a JSON object or array. Otherwise None."""
    if not result or not result.lstrip().startswith(("{", "[")):
        return None
    try:
        data = from_json(result)
    except ValueError:
        return None
    return None if is_too_deep(data) else data


def check_fail_if(text: str, program: Program) -> None:
    """Raises a usage error for an expression that could never work."""
    _compiled(text, spelled("fail_if")).check_data_fields(program.sources.values())


async def verdict_on(result: str, fail_if: str, program: Program, limits: Limits) -> Verdict:
    expression, data = _compiled(fail_if, spelled("fail_if")), data_of(result)
    try:
        if await expression.holds({"result": result, "data": data}, limits):
            return Verdict("fail")
    except PromptError as error:
        return Verdict("error", error)
    return _doubted_pass(expression, data, program) if isinstance(data, dict) else Verdict("pass")


@lru_cache(maxsize=16)
def _compiled(text: str, option: str) -> "Expression":
    from promptforge.formats.expressions import Expression

    return Expression(text, ("result", "data"), option)


def _doubted_pass(expression: "Expression", data: dict[str, Any], program: Program) -> Verdict:
    """A wrong name is nil in every result, so the gate would never close. A field that a file names may be optional."""
    from difflib import get_close_matches

    fields = expression.fields_of("data")
    for field in expression.unmentioned_fields("\n".join(program.sources.values()), needed_only=True):
        if field in data:
            continue
        message = f"{spelled('fail_if')} reads `data.{field}`, which the result lacks and no file mentions"
        if near := get_close_matches(field, data.keys() - fields, 1, _SLIP_LIKENESS):
            return Verdict("error", PromptError("Lua", message, hint=f"did you mean `{near[0]}`?"))
        return Verdict("pass", warning=message)
    return Verdict("pass")
