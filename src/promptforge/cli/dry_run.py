"""`promptforge run --dry-run`."""

import sys
from collections.abc import Iterator
from typing import Any, NoReturn

import click

from promptforge.base.text import printable
from promptforge.base.words import counted, dollars
from promptforge.cli.exchanges import request_lines
from promptforge.cli.show import exit_status, print_error, print_json
from promptforge.contract.effects import TRAITS, Effect
from promptforge.contract.errors import place_text
from promptforge.contract.fingerprint import shared_messages
from promptforge.cost.estimate import Estimate
from promptforge.cost.forecast import REPLY_TOKENS
from promptforge.runtime.dry_run import request_json
from promptforge.runtime.outcome import Outcome


def report_dry_run(outcome: Outcome, as_json: bool) -> NoReturn:
    assert outcome.estimate
    if as_json:
        requests = [request_json(effect) for effect in outcome.requests]
        print_json(outcome.to_json() | {"requests": requests, "estimate": outcome.estimate.to_json()})
    else:
        click.echo(printable("\n".join(_lines(outcome.requests))), nl=False)
        if outcome.error:
            print_error(outcome.error)
        elif outcome.result:
            gap = "\n" if outcome.requests else ""
            click.echo(printable(f"{gap}Result:\n{outcome.result}"))
        if outcome.estimate.calls:
            click.echo(printable(describe_estimate(outcome.estimate)), err=True)
    sys.exit(exit_status(outcome.error))


def describe_estimate(estimate: Estimate) -> str:
    calls = counted(round(estimate.calls), "model call")
    work = f"Estimate: {'at least ' if estimate.is_partial else ''}{calls}, {estimate.input_tokens:,.0f} tokens in"
    if estimate.unpriced:
        return f"{work}. There is no price for {', '.join(sorted(estimate.unpriced))}."
    total, for_input = dollars(estimate.input_cost + estimate.output_cost), dollars(estimate.input_cost)
    return f"{work}, {total} ({for_input} for the input before caching, and replies of up to {REPLY_TOKENS} tokens)."


def _lines(effects: list[Effect]) -> Iterator[str]:
    rounds: dict[str, list[Any]] = {}
    for number, effect in enumerate(effects, 1):
        request, shared, what = effect.request, 0, str(effect.kind)
        if TRAITS[effect.kind].has_messages:
            shared = shared_messages(rounds.get(effect.chain, []), request["messages"])
            rounds[effect.chain], what = request["messages"], f"model `{request['role']}`"
            request = request | {"messages": request["messages"][shared:]}
        place = f" in {effect.section}" if effect.section else ""
        yield f"Request {number}: {what}{place}, {place_text(effect.file, effect.line)}"
        yield from (f"  {line}" for line in request_lines(effect.kind, request, shared))
        yield ""
