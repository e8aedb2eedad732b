"""Runs whole jobs against the metered provider, under default settings. Usage: [--peers VENV] [NAME...]

A row is run if its table's title and its own cells hold every NAME, such as `triage batch openai`. Times are of the
whole process. Each row has a provider of its own, and ours go two at a time, since they mostly wait.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

import shapes
from rig import HERE, PROMPTFORGE, Rig, print_table

MODELS = {"anthropic": "claude-sonnet-4-5", "openai": "gpt-5.6"}
PEERS = {"Inspect AI": "triage_inspect.py", "LangGraph": "triage_langgraph.py"}
FROM_PYTHON = """import asyncio, json, promptforge
async def main():
    await asyncio.gather(*(promptforge.arun("row.md", json.loads(row)) for row in open("rows.jsonl")))
asyncio.run(main())"""
INTERFACES = {
    "`run`": [PROMPTFORGE, "run", "job.md", "--input", "items.json"],
    "A pipeline": [PROMPTFORGE, "run", "job.yaml", "--input", "tickets.txt"],
    "`batch`": [PROMPTFORGE, "batch", "row.md", "rows.jsonl", "--out", "results.jsonl", "--fresh"],
    "`serve`": [sys.executable, HERE / "call_served.py", PROMPTFORGE, "row.md", "rows.jsonl"],
    "Python": [sys.executable, "-c", FROM_PYTHON],
}
HEAD_START_SECONDS = 5  # a job needs the processor most as it starts, so two never start together
COLUMNS = ["Wire", "Seconds", "× floor", "Bill", "× floor", "Refused", "Calls lost", "Most in flight", "Peak memory"]


class Case(NamedTuple):
    name: str
    wire: str
    job: shapes.Job
    command: list


def tables(peers):
    """Each table's title and cases."""

    def through(job, interfaces):
        return [Case(name, wire, job, INTERFACES[name]) for name in interfaces for wire in MODELS]

    triage, python = shapes.triage(), peers and peers.absolute() / "bin" / "python"
    theirs = [Case(name, "anthropic", triage, [python, HERE / "peers" / file]) for name, file in PEERS.items()]
    yield "The triage job", through(triage, INTERFACES) + (theirs if peers else [])
    yield "The triage job, with no limit headers", through(shapes.triage("--no-headers"), ["`run`", "`batch`"])
    deferred = [
        Case(f"`{name} --defer`", wire, triage, [*INTERFACES[f"`{name}`"], "--defer"])
        for name in ("run", "batch")
        for wire in MODELS
    ]
    yield "The triage job through the batch APIs, beside the live floor", deferred
    others = {
        "Documents before many questions": shapes.documents(),
        "A long tool loop": shapes.tool_loop(),
        "Nothing shared": shapes.nothing_shared(),
        "A limit on tokens": shapes.nothing_shared(tokens_a_minute=2_100_000),
        "A server that only queues": shapes.queue_only(),
    }
    yield (
        "Other shapes",
        [Case(name, wire, job, INTERFACES["`run`"]) for name, job in others.items() for wire in MODELS],
    )


def measure(case):
    """Runs the case, and gives its timing and the provider's meter."""
    start = [sys.executable, HERE / "metered.py", *case.job.provider_options]
    with subprocess.Popen(start, stdout=subprocess.PIPE, text=True) as server, tempfile.TemporaryDirectory() as folder:
        try:
            origin = f"http://127.0.0.1:{server.stdout.readline().strip()}"
            bench = Rig(Path(folder), f"{origin}/v1")
            model = f'provider = "{case.wire}"\nmodel = "{MODELS[case.wire]}"\nbase_url = "{bench.base}"'
            bench.write("config.toml", f'[models.bench]\n{model}\napi_key_env = "BENCH_KEY"\ncontext = 1000000\n')
            for name, text in case.job.files.items():
                bench.write(name, text)
            bench.env |= {"BENCH_KEY": "none", "ANTHROPIC_API_KEY": "none", "ANTHROPIC_BASE_URL": origin}
            timing = bench.time(*case.command)
            with build_opener(ProxyHandler({})).open(f"{origin}/meter") as reply:
                return timing, json.load(reply)
        finally:
            server.kill()


def row(case):
    (timing, meter), job = measure(case), case.job
    refused = meter.get("refused", 0)
    return [
        case.name,
        case.wire,
        f"{timing.seconds:.1f}",
        f"{timing.seconds / job.least_seconds:.2f}",
        f"${meter['dollars']:.2f}",
        f"{meter['dollars'] / job.least_dollars:.2f}",
        f"{refused / (refused + meter['answered']):.1%}",
        str(job.calls - meter["answered"]),
        str(meter.get("most_in_flight", 0)),
        f"{timing.mebibytes:.0f} MiB",
    ]


def rows(cases):
    if all(case.job == cases[0].job for case in cases):
        job = cases[0].job
        yield ["The floor", "", f"{job.least_seconds:.1f}", "", f"${job.least_dollars:.2f}", *[""] * 5]
    with ThreadPoolExecutor(2) as pool:
        started = []
        for case in (case for case in cases if case.name not in PEERS):
            while sum(not own.done() for own in started) == 2:
                wait([own for own in started if not own.done()], return_when=FIRST_COMPLETED)
            started.append(pool.submit(row, case))
            wait(started[-1:], timeout=HEAD_START_SECONDS)
        yield from (own.result() for own in started)
    yield from map(row, [case for case in cases if case.name in PEERS])  # alone, as they need more of the processor


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, help="an environment that has peers/requirements.txt")
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    for title, cases in tables(options.peers):
        described = ((f"{title} {case.name} {case.wire}".lower(), case) for case in cases)
        if wanted := [case for text, case in described if all(name.lower() in text for name in options.names)]:
            print(f"{title}\n")
            print_table(["", *COLUMNS], rows(wanted))


if __name__ == "__main__":
    main()
