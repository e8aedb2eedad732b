"""Three replicas of the example service share PostgreSQL, while they are killed and frozen and it is restarted.

With an odd seed they reach it through PgBouncer. `REPLICA_SEEDS` says how many seeds to try.
"""

import asyncio
import os
import random
import re
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import aiohttp
import pytest
from support.postgres import SHORTEN_LEASE, sql

EXAMPLE = Path(__file__).parents[2] / "examples/service"
CUSTOMERS, TURNS = 8, 3
REASON = {"text": "It arrived broken."}
_EXPECTED = re.compile("running|elsewhere|taken over|not waiting|answered|another question|cannot be reached")
# The example, with more orders, and tools that take a moment.
SERVICE = f"""
{SHORTEN_LEASE}
import sys, time, uvicorn
import app

class Orders(dict):
    def __contains__(self, order):
        return True

    def __missing__(self, order):
        time.sleep(0.01)
        return {{"item": "Teapot", "dollars": 34}}

app.ORDERS = Orders()
uvicorn.run(app.app, fd=int(sys.argv[1]), log_level="warning")
"""


def order_in(request):
    return re.search(r"order (\d+)", request["messages"][0]["content"])[1]


def agent(request):
    tool = {1: "find_order", 3: "refund"}.get(len(request["messages"]))
    calls = [{"name": tool, "arguments": {"order": order_in(request)}}] if tool else []
    return {"reply": "Refunded.", "tool_calls": calls, "delay_ms": 40}


class Replica:
    """It has a home of its own, as on another machine. Requests queue at its socket while it starts."""

    def __init__(self, home, config):
        home.mkdir()
        (home / "config.toml").write_text(config)
        self._environment = os.environ | {
            "PROMPTFORGE_HOME": str(home),
            "PYTHONPATH": os.pathsep.join(map(str, [EXAMPLE, *sys.path])),
        }
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.base = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.under_way = self.answers = 0
        self.start()

    def start(self):
        descriptor = self._listener.fileno()
        words = [sys.executable, "-c", SERVICE, str(descriptor)]
        self.process = subprocess.Popen(words, env=self._environment, pass_fds=[descriptor])

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self._listener.close()


class Shop:
    def __init__(self, replicas, http, rng):
        self.replicas, self._http, self._rng = replicas, http, rng
        self.is_open, self.requests = True, []
        self.approved, self.done, self.repeats_asked = set(), set(), set()
        self.doubtful = {}  # by order, the id of the question whether to repeat its refund
        self.cut_short = Counter()  # by order, the requests whose replica died or lost the run
        self.takeovers = 0
        self._orders = map(str, count())

    async def ask(self, method, path, order=None, body=None):
        """As an impatient client does: the request goes on, but after a second nobody waits for it."""
        request = asyncio.create_task(self.send(self._rng.choice(self.replicas), method, path, order, body))
        self.requests.append(request)
        await asyncio.wait([request], timeout=1)
        return request.result() if request.done() else {}

    async def send(self, replica, method, path, order=None, body=None):
        replica.under_way += bool(order)
        try:
            async with self._http.request(method, replica.base + path, json=body) as response:
                assert response.status != 500
                answer = await response.json()
        except aiohttp.ClientError:
            self.cut_short[order] += 1
            return {}
        finally:
            replica.under_way -= bool(order)
        replica.answers += 1
        assert response.status < 400 or _EXPECTED.search(answer["error"]), answer
        if "taken over" in answer.get("error", ""):
            self.cut_short[order] += 1
            self.takeovers += 1
        if "another question" in answer.get("error", ""):  # its twin was cut short, so the run asks whether to repeat
            self.repeats_asked.add(order)
        return answer

    async def customer(self):
        while self.is_open:
            await self._get_refund(next(self._orders))

    async def _get_refund(self, order):
        while True:
            answer = await self._at_times_twice("PUT", f"/refunds/{order}", order, REASON)
            if answer.get("status") == "waiting" and (
                shown := (await self.ask("GET", "/approvals")).get(f"refund-{order}")
            ):
                if "may have acted" in shown["question"]:
                    self.repeats_asked.add(order)
                    if "orders/refund" in shown["question"]:  # a lookup does no harm twice
                        self.doubtful[order] = shown["id"]
                        return None
                else:
                    self.approved.add(order)
                decision = {"question": shown["id"], "approved": True}
                answer = await self._at_times_twice("POST", f"/approvals/refund-{order}", order, decision)
            if answer.get("status") == "done":
                return self.done.add(order)
            await asyncio.sleep(0.05)

    async def repeat_refund(self, order):
        """A replica that died may have held the run last, and its lease must then run out."""
        replica, decision = self.replicas[0], {"question": self.doubtful[order], "approved": True}
        while (await self.send(replica, "PUT", f"/refunds/{order}", order, REASON)).get("status") != "done":
            await self.send(replica, "POST", f"/approvals/refund-{order}", order, decision)

    async def _at_times_twice(self, *request):
        answers = await asyncio.gather(*(self.ask(*request) for _ in range(self._rng.choice([1, 1, 2]))))
        return max(answers, key=lambda answer: "status" in answer)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


async def cause_trouble(shop, postgres, address, rng):
    async def busy_replica():
        replica = rng.choice(shop.replicas)
        answers = replica.answers
        await until(lambda: replica.answers > answers + 3 and replica.under_way)
        await asyncio.sleep(rng.uniform(0, 0.04))
        return replica

    async def kill():
        replica = await busy_replica()
        replica.kill()
        replica.start()

    def orders_held_by(claims):
        found = sql(address, "SELECT caller_key FROM runs WHERE status = 'running' AND claim = ANY(%s)", claims)
        return {key.removeprefix("refund-") for [key] in found}

    async def freeze():
        """Until a frozen replica's run has been taken over. One that had none just then is thawed and tried again."""
        takeovers = shop.takeovers
        while shop.takeovers == takeovers:
            replica = await busy_replica()
            replica.process.send_signal(signal.SIGSTOP)
            claims = [claim for [claim] in sql(address, "SELECT claim FROM runs WHERE status = 'running'")]
            while await asyncio.to_thread(orders_held_by, claims) - shop.done - set(shop.doubtful):
                await asyncio.sleep(0.1)
            replica.process.send_signal(signal.SIGCONT)
            answers = replica.answers
            await until(lambda: replica.answers > answers + CUSTOMERS)  # noqa: B023

    async def restart():
        await busy_replica()
        await asyncio.to_thread(postgres.crash)
        await asyncio.to_thread(postgres.start)

    await until(lambda: len(shop.done) >= CUSTOMERS)
    for trouble in rng.sample([kill, kill, freeze, restart], 4):
        await trouble()
    shop.is_open = False


async def sent_once(request, send):
    """aiohttp would repeat a PUT whose replica died, and so hide that it was cut short."""
    try:
        return await send(request)
    except aiohttp.ClientError as error:
        raise aiohttp.ClientError from error


def refunds():
    return Counter(line.split()[0] for line in Path("refunds.log").read_text().splitlines())


@pytest.mark.parametrize("seed", range(int(os.environ.get("REPLICA_SEEDS", "2"))))
def test_no_refund_is_repeated_or_lost_and_only_calls_in_flight_are_paid_again(
    seed, postgres, shared_records, server, tmp_path, monkeypatch
):
    server.script, rng = agent, random.Random(seed)

    async def trade(replicas):
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        async with aiohttp.ClientSession(connector=connector, middlewares=[sent_once]) as http:
            shop = Shop(replicas, http, rng)
            customers = (shop.customer() for _ in range(CUSTOMERS))
            await asyncio.gather(cause_trouble(shop, postgres, shared_records, random.Random(seed)), *customers)
            await asyncio.gather(*shop.requests)
            assert set(refunds().values()) == {1} and shop.done <= set(refunds()) <= shop.approved
            assert all(shop.cut_short[order] for order in shop.repeats_asked)
            for order in set(shop.doubtful) - set(refunds()):  # a person looks at the ledger, and has these made
                await shop.repeat_refund(order)
            return shop

    with ExitStack() as stack:
        if seed % 2:
            monkeypatch.setenv("PROMPTFORGE_RECORDS", stack.enter_context(postgres.behind_pgbouncer(shared_records)))
        replicas = [stack.enter_context(closing(Replica(tmp_path / name, server.config()))) for name in "abc"]
        shop = asyncio.run(asyncio.wait_for(trade(replicas), 240))
    assert refunds() == Counter(shop.approved) and shop.approved == shop.done | set(shop.doubtful)
    for order, calls in Counter(map(order_in, server.requests)).items():
        assert calls <= TURNS + shop.cut_short[order]
    print(
        len(shop.done), "done;", len(shop.repeats_asked), "asked;", shop.cut_short.total(), "cut short;", shop.takeovers
    )
