"""Gives a run the windows that the price list knows, if its program asks about windows.

The program's text alone decides that, so a core never behaves differently for how soon the list was loaded. Any other
program starts without waiting for the list, and the provider, which knows best, refuses a request that does not fit.
"""

import re
from dataclasses import replace

from promptforge.contract.program import Program
from promptforge.contract.setup import Setup
from promptforge.cost.prices import PriceList
from promptforge.runtime.routes import Routes

_READS_A_WINDOW = re.compile(r"\.context\b")  # the field of a model's handle


async def add_listed_windows(setup: Setup, program: Program, routes: Routes, prices: PriceList) -> None:
    for label, bound in setup.roles.items():
        model = routes.by_role[label][0]
        if bound.context is None and prices.may_list(model) and _asks(program, label):
            setup.roles[label] = replace(bound, context=await prices.window(model))


def _asks(program: Program, label: str) -> bool:
    return bool(program.roles[label].min_context) or any(map(_READS_A_WINDOW.search, program.sources.values()))
