"""The bound on cost, over random replies, failures and widths. The model client is a simulation in virtual time."""

import asyncio
import random

import pytest
from support.prompts import cli
from support.recorded import asking, cli_json, fanning
from support.runtime import kill, resume, run

from promptforge.contract.effects import EffectError
from promptforge.contract.errors import PromptError
from promptforge.cost.budget import Budget
from promptforge.cost.forecast import RunCosts, WholeRun
from promptforge.models.client import ModelClient

PRICES = "prices = { input = 3, output = 15 }\n"
OWN_LIMIT = 8000
DEAREST_CALL = (100 * 3 + OWN_LIMIT * 15) / 1e6


class Provider:
    """A tick of its clock is a turn of the event loop, so long replies arrive after short ones."""

    def __init__(self, length_of, failure_rate=0, seed=0):
        self.length_of, self.failure_rate, self.chance = length_of, failure_rate, random.Random(seed)
        self.bill, self.open, self.most_open, self.limits = 0, 0, 0, []

    async def complete(self, models, request, on_text, watcher, at_once):
        text, limit = request["messages"][-1]["content"], request.get("max_tokens", OWN_LIMIT)
        while True:
            await watcher.before_attempt()
            watcher.attempt_started(models[0].name)
            length, has_failed = self.length_of(text), self.chance.random() < self.failure_rate
            usage = {"input_tokens": 100, "output_tokens": min(length, limit)}
            self.bill += (100 * 3 + usage["output_tokens"] * 15) / 1e6
            self.limits.append(limit)
            self.open += 1
            self.most_open = max(self.most_open, self.open)
            for _ in range(5 + usage["output_tokens"] // 50):
                await asyncio.sleep(0)
            self.open -= 1
            if not has_failed:
                ending = "length" if length > limit else "stop"
                return {"model": models[0].name, "text": text, "finish_reason": ending, "usage": usage}
            error = EffectError("refused")
            error.usage = usage
            watcher.attempt_failed(error)
            if self.chance.random() < 0.3:
                raise error


@pytest.fixture
def serve(server, private_home, monkeypatch):
    (private_home / "config.toml").write_text(f"{server.config()}{PRICES}max_tokens = {OWN_LIMIT}\n")

    def serve(provider):
        monkeypatch.setattr(ModelClient, "complete", provider.complete)
        return provider

    return serve


def arms(count):
    each = "return select(2, pcall(models.infer, item)) == item and 'whole' or 'failed'"
    start = f"local t = {{}} for i = 1, {count} do t[i] = tostring(i) end local out = {{}}\n"
    end = "for i, arm in ipairs(fanout('### Arm', t)) do out[i] = tostring(arm) end return table.concat(out, ' ')"
    return asking(start + end) + f"\n### Arm\n\n```lua\nmodels.use('w')\n{each}\n```\n"


@pytest.mark.parametrize("seed", range(20))
def test_the_bill_is_counted_and_keeps_to_the_bound(serve, write, seed):
    chance = random.Random(seed)
    short, long, turn = chance.choice([5, 100, 900]), chance.choice([300, 3000, OWN_LIMIT]), chance.randrange(150)
    share_of_long, bound = chance.choice([0, 0.02, 0.3]), chance.choice([0.05, 0.3, 1, 3, 100])

    def length_of(text):
        own = random.Random(f"{seed} {text}")
        return (
            own.randint(long // 2, long) if int(text) > turn or own.random() < share_of_long else own.randint(1, short)
        )

    provider = serve(Provider(length_of, chance.choice([0, 0, 0.1, 0.6]), seed))
    outcome, _ = run(write("p.md", arms(150)), max_cost=bound, concurrency=chance.choice([1, 4, 30, 500]))
    assert provider.bill <= bound + DEAREST_CALL
    assert outcome.usage.cost == pytest.approx(provider.bill)
    assert cli_json("runs", "show")["usage"]["cost"] == pytest.approx(provider.bill)
    if outcome.error:
        assert outcome.error.reason == "budget" and provider.bill > bound - DEAREST_CALL
    elif not provider.failure_rate:
        assert set(outcome.result.split()) == {"whole"}


def test_a_bound_leaves_a_job_wide_and_a_long_reply_whole(serve, write):
    provider = serve(Provider(lambda text: 5000 if text == "390" else 50))
    outcome, _ = run(write("p.md", arms(400)), max_cost=1)
    assert set(outcome.result.split()) == {"whole"} and outcome.usage.unanswered in (1, 2)
    assert provider.most_open > 3 / DEAREST_CALL
    assert cli("run", "p.md", "--reuse", "last").exit_code == 0 and len(provider.limits) <= 402


def test_a_lower_limit_that_the_server_refuses_is_left_out(server, private_home, write):
    (private_home / "config.toml").write_text(server.config() + PRICES)
    usage = {"prompt_tokens": 20, "completion_tokens": 5}
    server.script = lambda body: (
        {"status": 400} if body.get("max_tokens", 0) > 4096 else {"reply": "ok", "usage": usage}
    )
    assert cli_json("run", write("p.md", fanning(10)), "--max-cost", "1", "--concurrency", "1")["ok"]


def test_a_call_in_flight_at_a_kill_counts_by_its_estimate(server, private_home, write, monkeypatch):
    (private_home / "config.toml").write_text(server.config() + PRICES)
    server.script = lambda _: {"reply": "ok", "delay_ms": 100, "usage": {"prompt_tokens": 1000, "completion_tokens": 0}}
    source = asking("return models.infer(string.rep('x', 4000))")
    kill(monkeypatch, write("p.md", source), lambda event: event.kind == "attempt")
    usage = resume()[0].usage
    assert (usage.calls, usage.unanswered, usage.cost) == (1, 1, pytest.approx((2000 * 3 + 300 * 15) / 1e6))


@pytest.mark.parametrize("seed", range(8))
def test_whole_runs_keep_to_their_allowances_and_still_go_wide(seed):
    """As on Temporal. The later runs cost fifty times what the first did."""
    chance, budget, costs, widths = random.Random(seed), Budget(30.0), RunCosts(), [0]

    async def row(number):
        unpaid = chance.uniform(0.5, 1) * (0.01 if number < 300 else 0.5)
        while unpaid:
            allowance = await budget.admit(WholeRun(costs, 100), number)
            widths.append(widths[-1] + 1)
            for _ in range(int(unpaid * 100) + 1):
                await asyncio.sleep(0)
            widths.append(widths[-1] - 1)
            unpaid -= (cost := min(unpaid, allowance))
            costs.add(100, cost)
            budget.settle(allowance, cost)

    async def job():
        return await asyncio.gather(*map(row, range(1000)), return_exceptions=True)

    assert isinstance(asyncio.run(job())[-1], PromptError)
    assert 29 < budget.spent <= 30.001 and max(widths) > 100
