"""Runs the real model client against providers drawn at random, in virtual time and with no sockets. Usage: [COUNT]

It prints the spread of a job's time over the least that its provider allows, and of the share of requests refused.
"""

import asyncio
import json
import math
import random
import selectors
import statistics
import sys
from collections import defaultdict
from typing import NamedTuple

from providers import drawn

from promptforge.config.settings import ModelSpec
from promptforge.contract.effects import EffectError
from promptforge.contract.limits import Limits
from promptforge.models.client import ModelClient
from promptforge.models.failures import CONNECTION, TIMEOUT, RoundError, from_status

WIDTH = 512  # calls under way, as in a run with no setting
TOKENS_A_SECOND = 200  # at which replies are written


class VirtualLoop(asyncio.SelectorEventLoop):
    """Where another loop would sleep, this one moves its clock."""

    def __init__(self):
        self._time, loop = 0.0, self

        class Sleepless(selectors.SelectSelector):
            def select(self, timeout=None):
                assert timeout is not None, "everything waits, and no timer is set"
                loop._time += timeout
                return []

        super().__init__(Sleepless())

    def time(self):
        return self._time


class Wire:
    """Stands in for the client's transport. A request begins with its row's number."""

    def __init__(self, provider):
        self.provider = provider
        self.usages = []  # of every reply, as the provider bills it

    def route(self, address, headers):
        return address

    async def stream(self, route, body, reader, patience, progress, unwrap):
        provider, loop = self.provider, asyncio.get_running_loop()
        request = json.loads(body)
        row = provider.rows[int(request["messages"][0]["content"].split()[0])]

        async def begin():
            clock.reschedule(None)
            progress.headers_arrived(verdict.headers)
            progress.reply_began()

        trips = 4 if random.random() < 0.1 else 1  # a new connection takes several
        await asyncio.sleep(provider.network * trips * random.uniform(0.8, 1.2))
        verdict = provider.judge(row, loop.time())
        if verdict.status != 200:
            await asyncio.sleep(provider.network)
            if not verdict.status:
                raise RoundError(CONNECTION)
            progress.headers_arrived(verdict.headers)
            raise from_status(verdict.status, verdict.headers, b"{}")
        length = math.ceil(row.writing * TOKENS_A_SECOND)
        usage = {"prompt_tokens": row.tokens, "completion_tokens": min(length, request.get("max_tokens") or length)}
        self.usages.append(usage)
        try:
            async with asyncio.timeout(patience) as clock:
                await provider.work(row, begin)
        except TimeoutError:
            raise RoundError(TIMEOUT) from None
        await asyncio.sleep(provider.network)
        choice = {
            "delta": {"content": "ok"},
            "finish_reason": "length" if usage["completion_tokens"] < length else "stop",
        }
        reader.feed(f"data: {json.dumps({'choices': [choice], 'usage': usage})}\n\n".encode())


class Result(NamedTuple):
    seconds: float
    ratio: float  # to the least
    refused: float  # the share of requests that met a limit
    errors: list[EffectError]


def in_virtual_time(coroutine, seed=0):
    random.seed(seed)
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)


class Caller:
    """The real client, with one model at that provider. `settings` are the model's."""

    def __init__(self, provider, **settings):
        self.provider, self.wire = provider, Wire(provider)
        self.client = ModelClient(Limits(), transport=self.wire)
        kind = "deepseek" if provider.is_hosted else None
        self.spec = ModelSpec("m", "m", kind, ("http://127.0.0.1:9/v1",), api_key="made-up", **settings)

    def request(self, number):
        text = f"{number} ".ljust(4 * self.provider.rows[number].tokens - 100, "x")
        return {"role": "w", "messages": [{"role": "user", "content": text}]}

    async def call(self, number, watcher=None):
        """Gives the error, if the call fails."""
        try:
            await self.client.complete([self.spec], self.request(number), None, watcher)
        except EffectError as error:
            return error

    async def job(self, numbers, watcher=None):
        """Gives the errors."""
        left, errors = iter(numbers), []

        async def work():
            for number in left:
                errors.append(await self.call(number, watcher))

        await asyncio.gather(*(work() for _ in range(min(WIDTH, len(numbers)))))
        return [error for error in errors if error]


def simulate(provider, seed=0, watcher=None, **settings):
    async def job():
        errors = await Caller(provider, **settings).job(range(len(provider.rows)), watcher)
        return errors, asyncio.get_running_loop().time()

    errors, seconds = in_virtual_time(job(), seed)
    refused = provider.counts["refused"] / provider.counts.total()
    return Result(seconds, seconds / provider.least_seconds(WIDTH), refused, errors)


def kind_of(provider):
    if provider.cap or provider.slots:
        return "A cap on connections" if provider.cap else "A silent queue"
    if not provider.limits:
        return "No limit"
    headers = {limit.headers for limit in provider.limits}
    return f"Rate limits, {'true' if headers == {'true'} else 'no' if headers == {'none'} else 'misleading'} headers"


def spread(values, form):
    figures = statistics.median(values), sorted(values)[len(values) * 9 // 10], max(values)
    return " / ".join(format(figure, form) for figure in figures)


def main(count):
    from rig import print_table

    results = defaultdict(list)
    for seed in range(count):
        provider = drawn(seed)
        results[kind_of(provider)].append(simulate(provider, seed))

    def cells(kind, group):
        ratios, refused = [result.ratio for result in group], [result.refused for result in group]
        lost = sum(len(result.errors) for result in group)
        return [kind, str(len(group)), spread(ratios, ".2f"), spread(refused, ".0%"), str(lost)]

    print("Providers drawn at random, in virtual time: the median / the ninth decile / the worst\n")
    groups = [*sorted(results.items()), ("All", [result for group in results.values() for result in group])]
    print_table(["", "Providers", "× floor", "Refused", "Rows lost"], (cells(*group) for group in groups))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
