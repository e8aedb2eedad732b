"""The real client's pacing and retries against simulated providers, in virtual time."""

import asyncio
import math
import random
from collections import defaultdict
from types import SimpleNamespace

import pytest
from providers import Limit, Provider, Row, Verdict, drawn, rough
from simulation import TOKENS_A_SECOND, WIDTH, Caller, in_virtual_time, simulate

from promptforge.config.settings import Prices
from promptforge.contract.effects import Effect
from promptforge.contract.errors import PromptError
from promptforge.cost.budget import Budget
from promptforge.cost.forecast import Sample
from promptforge.cost.prices import PriceList
from promptforge.models.pacing.allowance import Stated, limits_in
from promptforge.models.pacing.pacer import FIRST_WIDTH
from promptforge.runtime.rounds import Rounds, with_limit
from promptforge.runtime.routes import Routes


@pytest.fixture(autouse=True)
def plain_environment():
    """In place of the one that shortens waits, which cost nothing here."""


def rows(count, tokens=30):
    draw = random.Random(0)
    return [Row(tokens, draw.uniform(0.4, 0.6), 1.5) for _ in range(count)]


class Watcher:
    def __init__(self):
        self.causes = set()

    def delayed(self, model, cause):
        self.causes.add(cause)

    async def before_attempt(self, *_):
        pass

    def __getattr__(self, name):
        return lambda *_: None


@pytest.mark.parametrize("seed", range(60))
def test_no_row_is_lost_or_paid_for_twice_on_a_provider_drawn_at_random(seed):
    provider = drawn(seed)
    result = simulate(provider, seed)
    assert not result.errors and provider.counts["taken"] == len(provider.rows)
    assert result.seconds < 2.5 * result.seconds / result.ratio + 20


class BoundedCaller(Caller):
    """Its calls go through a run's rounds, which keep the account."""

    async def keep_to(self, budget):
        permits = asyncio.Semaphore(WIDTH)
        resources = SimpleNamespace(
            connection_permits=permits, prices=PriceList(), resting={}, samples=defaultdict(Sample)
        )
        spec, hooks = SimpleNamespace(program=SimpleNamespace(path="p.md")), SimpleNamespace(call_permits=None)
        session = SimpleNamespace(resources=resources, spec=spec, hooks=hooks, run_id="r", publish=lambda _: None)
        self.rounds = Rounds(session, Routes({"w": [self.spec]}))
        await self.rounds.keep_to(budget)

    async def call(self, number, watcher=None):
        def send(models, limit, ledger):
            return self.client.complete(models, with_limit(request, limit), None, ledger)

        request = self.request(number)
        try:
            await self.rounds.complete(Effect("0", number, "chat", request), send)
        except PromptError as error:
            return error


@pytest.mark.parametrize("seed", range(30))
def test_the_bound_on_cost_holds_on_a_provider_drawn_at_random(seed):
    def dollars(prompt_tokens, completion_tokens):
        return (3 * prompt_tokens + 15 * completion_tokens) / 1e6

    async def story():
        await caller.keep_to(Budget(bound))
        return await caller.job(range(len(provider.rows)))

    provider, share = drawn(seed), random.Random(seed).choice([0.1, 0.5, 0.9, 3])
    caller = BoundedCaller(provider, prices=Prices(3, 15))
    costs = [dollars(row.tokens, row.writing * TOKENS_A_SECOND) for row in provider.rows]
    bound = share * sum(costs)
    errors = in_virtual_time(story(), seed)
    assert sum(dollars(**usage) for usage in caller.wire.usages) <= bound + max(bound / 10, *costs)
    assert {error.reason for error in errors} == ({"budget"} if share < 1 else set())


@pytest.mark.parametrize("name", rough())
def test_rough_providers_are_used_nearly_in_full_and_seldom_refuse(name):
    provider, goal = rough()[name]
    result = simulate(provider)
    assert not result.errors and result.ratio < goal and result.refused < 0.1


@pytest.mark.parametrize("headers", ["true", "none"])
@pytest.mark.parametrize(
    ("rpm", "seconds", "calls"), [(50, 60, 300), (60, 2, 300), (500, 2, 600), (4000, 2, 800), (10_000, 5, 3000)]
)
def test_a_limit_on_requests_is_used_in_full_and_seldom_met(rpm, seconds, calls, headers):
    provider = Provider(rows(calls), [Limit("requests", rpm * seconds / 60, seconds, headers=headers)])
    result = simulate(provider)
    assert result.ratio < (1.15 if headers == "true" else 1.5)
    assert provider.counts["refused"] < FIRST_WIDTH if headers == "true" else result.refused < 0.1


@pytest.mark.parametrize("network", [0.01, 0.1])
def test_a_burst_that_is_refused_on_its_way_does_not_lower_the_measured_rate(network):
    assert simulate(Provider(rows(480), [Limit("requests", 260, 60)], network=network)).ratio < 1.15


@pytest.mark.parametrize("headers", ["true", "minute", "none"])
@pytest.mark.parametrize("window", ["fixed", "sliding"])
def test_a_minute_that_is_renewed_is_used_at_once_whatever_the_headers(window, headers):
    assert simulate(Provider(rows(400), [Limit("requests", 220, 60, window, headers)])).ratio < 1.15


@pytest.mark.parametrize("share", [0.5, 1, 1.5])
def test_a_limit_on_tokens_is_kept_though_our_count_of_them_is_off(share):
    provider = Provider(rows(500, 1000), [Limit("tokens", 100_000, 10, headers="true")])
    judge = provider.judge
    provider.judge = lambda row, now: judge(row._replace(tokens=row.tokens * share), now)
    result = simulate(provider)
    assert result.seconds < 1.15 * (50 * share - 10 + 2) + 1 and result.refused < 0.05


def test_refused_requests_take_nothing_from_the_allowance():
    result = simulate(Provider(rows(8, 31_000), [Limit("tokens", 60_000, 60, headers="true")]))
    assert not result.errors and result.ratio < 1.1


@pytest.mark.parametrize("slots", [1, 4, 32])
def test_a_server_that_only_queues_is_kept_busy_and_not_flooded(slots):
    provider = Provider(rows(50 * slots), slots=slots, is_hosted=False)
    assert simulate(provider).ratio < 1.2
    assert provider.most_open <= FIRST_WIDTH + 4 * slots


def test_calls_made_one_at_a_time_do_not_prepare_a_flood():
    provider = Provider(rows(100), slots=1, is_hosted=False)

    async def story():
        caller = Caller(provider)
        for number in range(100):
            await caller.call(number)
        await caller.job(range(100))

    in_virtual_time(story())
    assert provider.most_open <= FIRST_WIDTH + 4


def test_replies_that_begin_at_very_different_times_are_no_queue():
    draw = random.Random(0)
    provider = Provider([Row(30, draw.uniform(0.3, 6), 1.5) for _ in range(3000)], is_hosted=False)
    assert simulate(provider).seconds < 120  # eight at a time would take 1,700 s


def test_a_server_that_has_become_slower_is_not_taken_for_a_queue_for_long():
    draw = random.Random(0)
    slow = [Row(30, draw.uniform(4, 5), 1.5) for _ in range(2000)]
    assert simulate(Provider(rows(200) + slow, is_hosted=False)).seconds < 120


@pytest.mark.parametrize("status", [429, 529])
def test_refusals_that_come_by_chance_do_not_wear_the_pace_down(status):
    draw = random.Random(0)
    assert simulate(Provider(rows(5000), fails=lambda _: draw.random() < 1 / 30, fault_status=status)).seconds < 90


def test_a_limit_that_is_lifted_is_forgotten():
    provider = Provider(rows(3000), [Limit("requests", 4, 2)])

    async def story():
        asyncio.get_running_loop().call_later(50, provider.limits.clear)
        await Caller(provider).job(range(3000))
        return asyncio.get_running_loop().time()

    assert in_virtual_time(story()) < 250  # at the old limit it would take 1,500 s


@pytest.mark.parametrize("count", [2, 1000])
@pytest.mark.parametrize("status", [429, 503, 0])
def test_an_outage_is_waited_out_for_ten_minutes_and_the_user_is_told(count, status):
    async def story(seconds):
        caller = Caller(Provider(rows(count), outage=(2, 2 + seconds), fault_status=status))
        await caller.call(0)
        errors = await caller.job(range(1, count), watcher)
        return errors, asyncio.get_running_loop().time(), caller.provider.counts["faults"]

    watcher = Watcher()
    errors, seconds, faults = in_virtual_time(story(500))
    assert not errors and seconds < 530 and faults < 100 and len(watcher.causes) == 1
    errors, seconds, _ = in_virtual_time(story(math.inf))
    assert [error.reason for error in errors] == ["outage"] * (count - 1) and 600 < seconds < 720


@pytest.mark.parametrize(("settings", "attempts"), [({"fallback": ("other",)}, 5), ({"attempts": 2}, 2)])
def test_an_outage_is_not_waited_out_by_a_model_with_a_fallback_or_a_number_of_attempts(settings, attempts):
    async def story():
        caller = Caller(provider, **settings)
        await caller.call(0)
        return await caller.job(range(100)), asyncio.get_running_loop().time()

    provider = Provider(rows(100), outage=(2, math.inf))
    errors, seconds = in_virtual_time(story())
    assert len(errors) == 100 and seconds < 20 and provider.counts["faults"] == 100 * attempts


def test_an_endpoint_that_has_never_answered_has_five_attempts():
    provider = Provider(rows(8), outage=(0, math.inf))
    result = simulate(provider)
    assert len(result.errors) == 8 and provider.counts["faults"] == 40 and result.seconds < 10


@pytest.mark.parametrize("status", [429, 502, 0])
def test_a_gateway_that_is_full_before_any_reply_loses_no_row(status):
    watcher = Watcher()
    result = simulate(Provider([Row(30, 40)] * 8, cap=6, cap_status=status), watcher=watcher)
    assert not result.errors and result.ratio < 1.2 and watcher.causes


@pytest.mark.parametrize("bad", [[0], [99], [10, 11, 12, 13], range(0, 100, 10)])
def test_rows_that_fail_while_others_get_through_fail_soon_and_alone(bad):
    provider = Provider([Row(31 if number in bad else 30, 0.5) for number in range(100)])
    judge = provider.judge
    provider.judge = lambda row, now: Verdict(500, {}) if row.tokens == 31 else judge(row, now)
    result = simulate(provider)
    assert len(result.errors) == len(bad) and result.seconds < 30


def test_a_request_larger_than_the_whole_allowance_fails_once_and_alone():
    provider = Provider([Row(40_000, 1), *rows(20)], [Limit("tokens", 30_000, 60, headers="true")], network=0)
    result = simulate(provider)
    [error] = result.errors
    assert (error.reason, provider.counts["refused"]) == (None, 1) and "whole limit" in error.hint
    assert result.seconds < 5


@pytest.mark.parametrize(
    ("provider", "form", "stated"),
    [
        ("openai", "x-ratelimit-{}-requests", Stated("requests", 500, 60, 0)),
        ("openai", "x-ratelimit-{}-project-tokens", Stated("tokens", 500, 60, 0)),
        ("anthropic", "anthropic-ratelimit-input-tokens-{}", Stated("tokens", 500, 60, 0)),
        ("groq", "x-ratelimit-{}-requests", Stated("requests", 500, 86400, 0)),
        ("groq", "x-ratelimit-{}-tokens", Stated("tokens", 500, 60, 0)),
        ("mistral", "x-ratelimit-{}-req-minute", Stated("requests", 500, 60, 0)),
        ("mistral", "x-ratelimit-{}-tokens-minute", Stated("tokens", 500, 60, 0)),
        ("together", "x-ratelimit-{}", Stated("requests", 500, 1, 0)),
        ("together", "x-tokenlimit-{}", Stated("tokens", 500, 1, 0)),
    ],
)
def test_limits_are_read_from_each_providers_headers_and_nonsense_is_passed_over(provider, form, stated):
    limit, remaining = form.format("limit"), form.format("remaining")
    assert limits_in({limit: "500", remaining: "0"}, provider) == {limit: stated}
    for nonsense in {limit: "-1", remaining: "-1"}, {limit: "0", remaining: "0"}, {limit: "500"}:
        assert not limits_in(nonsense, provider)
