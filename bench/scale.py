"""Times each large workload at a tenth of its size and in full, through every interface. Usage: [NAME...]

The start-up of the interface is subtracted, so work that grows with its job shows a ratio near 10.
"""

import sys

from rig import HERE, PROMPTFORGE, chain, each_pipeline, fanout, print_table, prompt, rig, section

MEASURABLE_SECONDS = 0.02
LOOP = """tools.add_local('step', 'd', {{n = 'integer'}}, function() return 'ok' end)
models.loop(messages.new():user('rounds:{}'))"""


def big_var(kilobytes):
    fill = f"var.rows = {{}}\nfor n = 1, {kilobytes} do var.rows[n] = ('x'):rep(1024) .. n end"
    return prompt(fill, *(section(f"## S{n}", "var.last = #var.rows") for n in range(100)))


def ranged_reads(mebibytes):
    fill = f"for _ = 1, {mebibytes} do store.append('f', (('x'):rep(63) .. '\\n'):rep(16384)) end"
    return prompt(f"{fill}\nfor n = 1, {mebibytes * 16384}, 40 do store.read('f', n, n + 39) end")


def keys(count):
    return prompt(
        f"local t = {{}}\nfor n = 1, {count} do t['k' .. n] = n end\nfor _ in pairs(t) do end\nfor _ in next, t do end"
    )


def each(count):
    """A batch needs an argument for its column."""
    items = f"{{tag: items, run: cmd, action: 'seq {count}'}}"
    pipeline = each_pipeline("small", "{item}").replace("data: query_raw", "data: items, mods: trim")
    return f"{pipeline}- {items}\nargs: [{{name: unused, input: string, default: x}}]\n"


# Name -> the full size, and what makes the file for a size.
WORKLOADS = {
    "sections, a call in each": (20_000, chain),
    "rounds of a tool loop": (1000, lambda n: prompt(LOOP.format(n), front="max_tool_iterations: 1000")),
    "KiB in var, through 100 sections": (10_240, big_var),
    "appends to a store file": (100_000, lambda n: prompt(f"for n = 1, {n} do store.append('f', n .. '\\n') end")),
    "appends to a var list": (100_000, lambda n: prompt(f"var.l = {{}}\nfor n = 1, {n} do table.insert(var.l, n) end")),
    "MiB read in ranges": (50, ranged_reads),
    "keys under pairs and next": (100_000, keys),
    "KiB in one streamed reply": (10_240, lambda n: prompt(f"return #models.infer('bytes:{n * 1024}')")),
    "arms that each write a file": (100_000, lambda n: fanout(n, "store.write('out/' .. item, prose)\nreturn ''")),
    "items of an each": (100_000, each),
}


def interfaces(bench, file):
    rows = bench.write("rows.jsonl", '{"unused": "x"}\n')
    return {
        "run": [PROMPTFORGE, "run", file],
        "Python": [sys.executable, "-c", "import promptforge, sys; promptforge.run(sys.argv[1])", file],
        "batch": [PROMPTFORGE, "batch", file, rows, "--out", "results.jsonl", "--fresh"],
        "serve": [sys.executable, HERE / "call_served.py", PROMPTFORGE, file],
    }


def timings(bench, make, size):
    """The best of three, where a run is short enough for noise to matter."""
    text = make(size)
    file = bench.write("work.yaml" if text.startswith("version") else "work.md", text)
    best = {}
    for _ in range(3):
        for name, words in interfaces(bench, file).items():
            if name not in best or best[name].seconds < 3:
                timing = bench.time(*words)
                best[name] = min(timing, best.get(name, timing))
    return best


def cell(least, tenth, full):
    own, tenth_own = full.seconds - least.seconds, tenth.seconds - least.seconds
    return f"{full.seconds:.2f} s" + (f" (×{own / tenth_own:.0f})" if tenth_own > MEASURABLE_SECONDS else "")


def workload_rows(bench, wanted):
    for name, (size, make) in WORKLOADS.items():
        if all(word in name for word in wanted):
            timings(bench, make, 1)
            least, tenth, full = (timings(bench, make, n) for n in (1, size // 10, size))
            cells = [cell(least[interface], tenth[interface], full[interface]) for interface in full]
            yield [f"{size:,} {name}", *cells, f"{full['run'].mebibytes:.0f} MiB"]


def record_rows(bench):
    """`resume` after the limit has stopped a run at its last call, and `runs` after a batch of short ones."""
    resumes, listings = [], []
    for size in (1, 10_000, 100_000):
        bench.time(PROMPTFORGE, "run", bench.write("work.md", fanout(size)), f"--max-calls={size - 1}", status=1)
        resumes.append(bench.time(PROMPTFORGE, "resume", f"--max-calls={size}"))
    for size in (1, 10_000, 90_000):
        rows = bench.write("rows.jsonl", '"x"\n' * size)
        bench.time(PROMPTFORGE, "batch", bench.write("work.md", prompt("")), rows, "--out", f"runs{size}.jsonl")
        listings.append(bench.time(PROMPTFORGE, "runs"))
    return [["`resume` with 100,000 answers", cell(*resumes)], ["`runs` with 100,000 runs", cell(*listings)]]


def main():
    with rig() as bench:
        print_table(
            ["Workload", "`run`", "Python", "`batch`", "`serve`", "Peak of `run`"], workload_rows(bench, sys.argv[1:])
        )
    if not sys.argv[1:]:
        with rig() as bench:
            print_table(["Command", "Time"], record_rows(bench))


if __name__ == "__main__":
    main()
