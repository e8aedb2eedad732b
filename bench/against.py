"""Times this checkout beside another commit, in one run. Usage: COMMIT [NAME...]

Both use this environment's packages, and take turns. A ratio above 1 means that this checkout costs more.
"""

import shutil
import statistics
import subprocess
import sys

from rig import HERE, PROMPTFORGE, REPEATS, chain, fanout, print_table, rig
from scale import WORKLOADS

LOOP_OF_RUNS = "import promptforge, sys\nfor _ in range(2000): promptforge.run(sys.argv[1])"


def jobs(bench):
    """Each job's name and command."""
    one_call = bench.write("one.md", chain(1))
    yield "A one-call run", [PROMPTFORGE, "run", one_call]
    yield "A chain of 2,000 calls", [PROMPTFORGE, "run", bench.write("chain.md", chain(2000))]
    yield "A fan-out of 3,000 calls", [PROMPTFORGE, "run", bench.write("fan.md", fanout(3000)), "--concurrency=64"]
    yield "2,000 one-call runs from Python", [sys.executable, "-c", LOOP_OF_RUNS, one_call]
    rows = bench.write("rows.jsonl", '"x"\n' * 2000)
    yield "A batch of 2,000 one-call rows", [PROMPTFORGE, "batch", one_call, rows, "--out=results.jsonl"]
    for number, (name, (size, make)) in enumerate(WORKLOADS.items()):
        text = make(size // 5)
        file = bench.write(f"work{number}.yaml" if text.startswith("version") else f"work{number}.md", text)
        yield f"{size // 5:,} {name}", [PROMPTFORGE, "run", file]
        if name.startswith("arms"):  # versions differ in how many they let run at once
            for width in (8, 512):
                yield f"{size // 5:,} {name}, {width} at a time", [PROMPTFORGE, "run", file, f"--concurrency={width}"]


def time_in(bench, source, words):
    """Each version has its own records, since an older one cannot read a newer one's."""
    home = bench.folder / f"home-{source.parent.name}"
    bench.env |= {"PYTHONPATH": str(source), "PROMPTFORGE_HOME": str(home)}
    (bench.folder / "results.jsonl").unlink(missing_ok=True)
    if "batch" in words:  # or its results would be written again from the records
        shutil.rmtree(home, ignore_errors=True)
    return bench.time(*words)


def rows(bench, sources, wanted):
    for source in sources:
        time_in(bench, source, next(jobs(bench))[1])  # fills the bytecode caches
    for name, words in jobs(bench):
        if not all(word in name for word in wanted):
            continue
        rounds = [[time_in(bench, source, words) for source in sources] for _ in range(REPEATS)]
        before, now = zip(*rounds, strict=True)
        cells = [name]
        for figure, form in (("seconds", "{:.2f} s"), ("mebibytes", "{:.0f} MiB")):
            old, new = (statistics.median(getattr(timing, figure) for timing in own) for own in (before, now))
            cells += [form.format(new), f"{new / old:.2f}"]
        yield cells


def main():
    commit, *wanted = sys.argv[1:]
    with rig() as bench:
        other = bench.folder / "other"
        other.mkdir()
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=HERE.parent)
        subprocess.run(["tar", "-x"], input=archive, cwd=other, check=True)
        bench.env["PROMPTFORGE_CONFIG"] = str(bench.folder / "config.toml")
        header = ["Job", "Time", f"Against {commit}", "Peak memory", f"Against {commit}"]
        print_table(header, rows(bench, [other / "src", HERE.parent / "src"], wanted))


if __name__ == "__main__":
    main()
