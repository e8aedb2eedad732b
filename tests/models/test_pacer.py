"""The pacer against simulated servers, on a simulated clock."""

import heapq
import math
import random
from dataclasses import dataclass
from itertools import count

import pytest

from promptforge.models.pacing.allowance import Told, limits_in
from promptforge.models.pacing.pacer import FIRST_SIZE, Pacer

SEEDS = range(4)


class Bucket:
    def __init__(self, per_minute, burst_seconds):
        self.per_minute, self.rate = per_minute, per_minute / 60
        self.size = self.level = max(1, self.rate * burst_seconds)
        self.at = 0

    def lacks(self, amount, now):
        self.level, self.at = min(self.size, self.level + (now - self.at) * self.rate), now
        return max(0, amount - self.level) / self.rate


@dataclass
class Server:
    rpm: int = 0
    tpm: int = 0
    burst_seconds: float = 2
    tells: bool = True
    slots: int = 0
    first_token: tuple = (0.4, 0.6)  # the least and most seconds
    rest: float = 1.5
    network: float = 0.02  # each way
    random_refusals: float = 0
    token_ratio: float = 1  # of its count to ours


class Simulation:
    def __init__(self, server, seed):
        self.server, self.random, self.pacer = server, random.Random(seed), Pacer()
        limits = {"requests": server.rpm, "tokens": server.tpm}
        self.buckets = {unit: Bucket(limit, server.burst_seconds) for unit, limit in limits.items() if limit}
        self.free_slots = [0.0] * server.slots
        self.events, self.order = [], count()
        self.now = self.waiting = self.refused = self.answered = self.most_in_flight = 0

    def run(self, calls, tokens=1000):
        """The seconds that it takes to have them all answered."""
        start, self.waiting = self.now, calls
        while self.waiting or self.events:
            wait = self.pacer.wait(tokens, self.now) if self.waiting else math.inf
            if not wait:
                self.waiting -= 1
                self.after(self.server.network, self.arrive, self.pacer.send(tokens, self.now))
                self.most_in_flight = max(self.most_in_flight, self.pacer.in_flight)
            elif self.events and self.events[0][0] <= self.now + wait:
                self.now, _, action, arguments = heapq.heappop(self.events)
                action(*arguments)
            else:
                assert wait < math.inf, "it waits for a request, and none is in flight"
                self.now += wait
        return self.now - start

    @property
    def refused_share(self):
        return self.refused / (self.refused + self.answered)

    def after(self, seconds, action, *arguments):
        heapq.heappush(self.events, (self.now + seconds, next(self.order), action, arguments))

    def arrive(self, ticket):
        server, amounts = self.server, {"requests": 1, "tokens": ticket.tokens * self.server.token_ratio}
        if self.random.random() < server.random_refusals:
            self.after(server.network, self.refuse, ticket, {}, None)
            return
        wait = max((bucket.lacks(amounts[unit], self.now) for unit, bucket in self.buckets.items()), default=0)
        for unit, bucket in self.buckets.items():
            bucket.level -= 0 if wait else amounts[unit]
        told = {unit: Told(own.per_minute, int(own.level)) for unit, own in self.buckets.items() if server.tells}
        if wait:
            self.after(server.network, self.refuse, ticket, told, math.ceil(wait))
            return
        begins = self.random.uniform(*server.first_token)
        if server.slots:
            begins += max(0, heapq.heappop(self.free_slots) - self.now)
            heapq.heappush(self.free_slots, self.now + begins + server.rest)
        self.after(begins + server.network, self.begin, ticket, told)

    def refuse(self, ticket, told, wait):
        self.pacer.told(ticket, told, self.now)
        self.pacer.refused(ticket, wait, 0.5, self.now)
        self.pacer.ended()
        self.refused += 1
        self.waiting += 1

    def begin(self, ticket, told):
        self.pacer.told(ticket, told, self.now)
        self.pacer.reply_began(ticket, self.now)
        self.after(self.server.rest, self.end)

    def end(self):
        self.pacer.ended()
        self.answered += 1


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("tells", [True, False])
@pytest.mark.parametrize(
    ("rpm", "burst_seconds", "calls"),
    [(50, 60, 300), (60, 2, 300), (500, 2, 600), (4000, 2, 800), (4000, 1, 4000), (10_000, 5, 4000)],
)
def test_a_limit_on_requests_is_used_in_full_and_seldom_met(rpm, burst_seconds, calls, tells, seed):
    simulation = Simulation(Server(rpm, burst_seconds=burst_seconds, tells=tells), seed)
    floor = calls / (rpm / 60) - burst_seconds + 2
    assert simulation.run(calls) < floor * (1.15 if tells else 1.5)
    assert simulation.refused < FIRST_SIZE if tells else simulation.refused_share < 0.05


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("token_ratio", [0.5, 1, 1.5])
def test_a_limit_on_tokens_is_kept_though_our_count_of_them_is_off(token_ratio, seed):
    simulation = Simulation(Server(rpm=10_000, tpm=600_000, burst_seconds=10, token_ratio=token_ratio), seed)
    assert simulation.run(1000) < 1.15 * (100 * token_ratio - 10 + 2)
    assert simulation.refused_share < 0.05


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("slots", [1, 4, 32])
def test_a_server_that_only_queues_is_kept_busy_and_not_flooded(slots, seed):
    simulation = Simulation(Server(slots=slots), seed)
    assert simulation.run(100 * slots) < 1.2 * 200
    assert simulation.most_in_flight <= FIRST_SIZE + 4 * slots


@pytest.mark.parametrize("seed", SEEDS)
def test_replies_that_begin_at_very_different_times_are_no_queue(seed):
    assert Simulation(Server(first_token=(0.3, 6)), seed).run(3000) < 120  # eight at a time would take 1,700 s


@pytest.mark.parametrize("seed", SEEDS)
def test_a_server_that_has_become_slower_is_not_taken_for_a_queue_for_long(seed):
    simulation = Simulation(Server(), seed)
    simulation.run(200)
    simulation.server.first_token = (4, 5)
    assert simulation.run(2000) < 120


@pytest.mark.parametrize("seed", SEEDS)
def test_refusals_that_come_by_chance_do_not_wear_the_rate_down(seed):
    assert Simulation(Server(random_refusals=1 / 30), seed).run(5000) < 90


def test_a_limit_that_is_lifted_is_forgotten():
    simulation = Simulation(Server(rpm=120, tells=False), 0)
    simulation.run(100)
    simulation.buckets.clear()
    assert simulation.run(3000) < 200  # at the old limit it would take 1,500 s


def test_it_starts_with_a_few_and_opens_once_a_reply_tells_the_limits():
    pacer = Pacer()

    def send_all(now):
        tickets = []
        for moment in range(100):
            while not pacer.wait(10, now + moment / 200):
                tickets.append(pacer.send(10, now + moment / 200))
        return tickets

    first, *others = send_all(0)
    assert len(others) == FIRST_SIZE - 1
    pacer.told(first, {"requests": Told(6000, 299)}, 1)
    assert not send_all(1), "a failure has these headers too"
    pacer.reply_began(first, 2)
    assert 300 < len(send_all(2)) < 350


def test_calls_made_one_at_a_time_do_not_prepare_a_flood():
    simulation = Simulation(Server(slots=1), 0)
    for _ in range(200):
        simulation.run(1)
    simulation.run(100)
    assert simulation.most_in_flight <= FIRST_SIZE + 4


def test_limits_are_read_from_either_providers_headers_and_nonsense_is_passed_over():
    headers = {
        "x-ratelimit-limit-requests": "500",
        "x-ratelimit-remaining-requests": "0",
        "x-ratelimit-limit-tokens": "-1",
        "x-ratelimit-remaining-tokens": "-1",
        "anthropic-ratelimit-input-tokens-limit": "30000",
        "anthropic-ratelimit-input-tokens-remaining": "29000",
        "anthropic-ratelimit-output-tokens-limit": "8000",
        "anthropic-ratelimit-tokens-limit": "0",
        "anthropic-ratelimit-tokens-remaining": "0",
    }
    assert limits_in(headers) == {"requests": Told(500, 0), "input-tokens": Told(30000, 29000)}
