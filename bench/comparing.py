"""Times the comparison of two runs of 100,000 model calls each, in processor time. Usage: [COUNT]"""

import asyncio
import os
import sys
import time

from rig import PROMPTFORGE, fanout, print_table, rig

from promptforge.reports.recorded import read_run
from promptforge.runtime.runtime import Runtime
from promptforge.view.compare import comparison
from promptforge.view.run_view import RunView

EDITS = {
    "one more member at the front": lambda source: source.replace(
        "\nreturn fan", "\ntable.insert(all, 1, 0)\nreturn fan"
    ),
    "every request reworded": lambda source: source.replace("Say something", "Say more"),
}


async def view_of_a_run(bench, source):
    bench.time(PROMPTFORGE, "run", bench.write("wide.md", source), "--max-calls", "10000000")
    async with Runtime() as runtime:
        return RunView(await read_run(runtime, None))


def timings(bench, count):
    older = asyncio.run(view_of_a_run(bench, fanout(count)))
    for name, edit in EDITS.items():
        newer = asyncio.run(view_of_a_run(bench, edit(fanout(count))))
        started = time.process_time()
        changes = comparison(older, newer, 0)["changes"]
        seconds = time.process_time() - started
        yield name, ", ".join(f"{number:,} {change}" for change, number in changes.items()), f"{seconds:.1f} s"


def main(count=100_000):
    with rig() as bench:
        os.environ["PROMPTFORGE_HOME"] = str(bench.folder)
        print_table([f"Edit to a fan-out of {count:,}", "Found", "Pairing takes"], timings(bench, count))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
