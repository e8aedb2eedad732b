"""A batch's budget, and the estimate of its cost."""

from collections.abc import Sequence

from promptforge.config.settings import Config
from promptforge.contract.spec import RunSpec
from promptforge.cost.budget import Budget
from promptforge.cost.estimate import Estimate
from promptforge.cost.prices import PriceList
from promptforge.jobs.keys import RowKeys
from promptforge.journal.journal import Journal
from promptforge.runtime.outcome import Outcome, known_cost
from promptforge.runtime.rounds import require_prices
from promptforge.runtime.routes import routes_for

SAMPLED_ROWS = 200


async def budget_for(shared: RunSpec, config: Config, journal: Journal, keys: RowKeys) -> Budget:
    """For rows that run here. A record knows more than `keys` of a row that was killed, or resumed since."""
    assert shared.max_cost is not None
    await require_prices(routes_for(shared, config), PriceList())
    costs = dict(keys.earlier_costs)
    ids = await journal.keys_from(keys.prefix) if shared.is_recorded else {}
    for run_id in (run_id for key, run_id in ids.items() if not keys.is_spent(key)):
        run = await journal.find(run_id)
        cost = run.ending.get("usage", {}).get("cost")  # a killed run has no ending
        costs[run_id] = known_cost((await journal.history(run, with_files=False)).calls) if cost is None else cost
    return Budget(shared.max_cost, sum(costs.values()))


def sample_of(numbers: Sequence[int]) -> set[int]:
    """Evenly spaced, since data is often sorted."""
    count = min(len(numbers), SAMPLED_ROWS)
    return {numbers[index * len(numbers) // count] for index in range(count)}


def scaled_up(outcomes: Sequence[Outcome], rows: int) -> Estimate:
    """From the dry runs of a sample to that many rows."""
    total = Estimate()
    for outcome in outcomes:
        if outcome.estimate:
            total.add(outcome.estimate, rows / len(outcomes))
    return total
