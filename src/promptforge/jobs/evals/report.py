"""An eval's figures and its verdict. The fields are those of `eval --json`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from promptforge.contract.errors import did_you_mean
from promptforge.cost.usage import Totals
from promptforge.jobs.evals.plan import Plan
from promptforge.jobs.evals.scores import LuaScore
from promptforge.jobs.evals.standings import Standing
from promptforge.redaction.secrets import Secrets


class Report(Struct):
    ok: bool  # nothing is unmet, and there is no error
    variants: list[dict[str, Any]]  # by file, and then by model
    repeat: int
    require: dict[str, float]
    unmet: list[str]  # a sentence for each variant and score that falls short of `require`
    errors: list[str]  # why the figures cannot be trusted
    paid: dict[str, Any]  # by this eval, with the judges' calls


def label_of(variant: dict[str, Any]) -> str:
    return f"{variant['file']} on {variant['model']}" if variant["model"] else str(variant["file"])


def report_of(
    plan: Plan, standings: Sequence[Standing], repeat: int, broken: Sequence[str], judging: Totals, secrets: Secrets
) -> Report:
    """`broken` names the scores that met an error for which a result cannot be blamed."""
    variants = secrets.mask_data(msgspec.to_builtins([standing.to_json(standings) for standing in standings]))
    require = plan.file.shape.require
    unmet = [
        f"{label_of(variant)} has {name} = {mean:.6g}, and {least:g} is required"
        for variant in variants
        for name, least in require.items()
        if (mean := variant["scores"][name]["mean"]) < least and not math.isclose(mean, least)
    ]
    errors = [f"the score `{name}` could not be worked out for every row" for name in broken]
    errors += secrets.mask_data(list(_absent_fields(plan, standings)))
    if not unmet:
        pairs = zip(variants, standings, strict=True)
        errors += [f"every run of {label_of(variant)} failed" for variant, own in pairs if not own.has_results]
    paid = Totals()
    for part in (*(standing.paid for standing in standings), judging):
        paid.add(part.to_json())
    return Report(not unmet and not errors, variants, repeat, require, unmet, errors, paid.to_json())


def _absent_fields(plan: Plan, standings: Sequence[Standing]) -> Iterator[str]:
    """A misspelt field is nil in every row, so a comparison with it would be false without a word."""
    seen = sorted({field for standing in standings for field in standing.fields})
    if not any(standing.has_results for standing in standings):
        return
    for score in plan.scores:
        for field in score.needed_fields if isinstance(score, LuaScore) else ():
            if field not in seen:
                guess = did_you_mean(field, seen)
                yield f"the score `{score.name}` reads `data.{field}`, which no result has" + (
                    f"; {guess}" if guess else ""
                )
