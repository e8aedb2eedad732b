"""Times runs whose records are in PostgreSQL, beside LangGraph with its checkpointer. Usage: [--peers VENV]

It starts a server of its own, which waits for the disk at each commit. A run has a name and makes three calls, which
are answered at once. Stalls are measured as in `service.py`.
"""

import argparse
import asyncio
import os
import resource
import statistics
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

from rig import HERE, REPEATS, print_table, prompt, rig
from service import AT_ONCE, CALL_MILLISECONDS, THREE_CALLS, measure_stalls

import promptforge

sys.path.append(str(HERE.parent / "tests"))
from support.postgres import Postgres

WIDTH, OUR_RUNS, PEER_RUNS = 64, 1500, 250
FAR_MILLISECONDS = 5


@contextmanager
def far_away(postgres, address):
    words = [sys.executable, HERE / "delay.py", str(postgres.port), str(FAR_MILLISECONDS)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as proxy:
        try:
            yield address.replace(f":{postgres.port}/", f":{proxy.stdout.readline().strip()}/")
        finally:
            proxy.kill()


async def our_rate(file):
    async with promptforge.Runtime() as runtime:
        program = promptforge.load(file)

        async def keep_running(numbers):
            for _ in numbers:
                await runtime.arun(program, "tides", run_id=str(uuid.uuid4()), concurrency=WIDTH)

        async def rate(count):
            numbers, started = iter(range(count)), time.perf_counter()
            await asyncio.gather(*(keep_running(numbers) for _ in range(WIDTH)))
            return count / (time.perf_counter() - started)

        await rate(WIDTH)
        return await rate(OUR_RUNS)


def rates(bench, file, address, peers):
    """Ours, then LangGraph's by default, and when it too has each reply on record before it goes on."""
    os.environ["PROMPTFORGE_RECORDS"] = address
    yield asyncio.run(our_rate(file))
    for durability in ("async", "sync") if peers and address else ():
        words = HERE / "peers/langgraph_postgres.py", bench.base, address, str(PEER_RUNS), str(WIDTH), durability
        yield float(bench.time(peers.absolute() / "bin/python", *words).output)


def rate_row(name, *arguments):
    ours, *theirs = map(statistics.median, zip(*(list(rates(*arguments)) for _ in range(min(REPEATS, 3))), strict=True))
    return [name, f"{ours:,.0f}", *([f"{rate:,.0f} ({ours / rate:.1f} ×)" for rate in theirs] or ["", ""])]


def stall_row(name, file, address, call_ms):
    os.environ["PROMPTFORGE_RECORDS"] = address
    return [name, f"{call_ms / 1000:g} s", *asyncio.run(measure_stalls(promptforge.Runtime, file, call_ms))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path)
    peers = parser.parse_args().peers
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_240), most))
    with (
        rig() as bench,
        Postgres(waits_for_disk=True) as postgres,
        postgres.database() as near,
        far_away(postgres, near) as far,
    ):
        os.environ.clear()
        os.environ.update(bench.env)
        file, far_name = bench.write("three.md", prompt(THREE_CALLS)), f"PostgreSQL, {FAR_MILLISECONDS} ms away"
        places = {"SQLite": "", "PostgreSQL": near, far_name: far}
        header = [f"Runs a second, {WIDTH} at once", "promptforge", "LangGraph", 'LangGraph, `durability="sync"`']
        print_table(header, (rate_row(name, bench, file, address, peers) for name, address in places.items()))
        header = [
            f"{AT_ONCE} runs at once",
            "A call",
            "Runs",
            "Median stall",
            "99th percentile",
            "Longest",
            "99th, in CPU time",
        ]
        rows = (stall_row(name, file, places[name], ms) for ms in CALL_MILLISECONDS for name in ("SQLite", far_name))
        print_table(header, rows)


if __name__ == "__main__":
    main()
