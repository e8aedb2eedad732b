"""Times the viewer in Chromium, on 100,000 of each: calls in a run, runs in the list, and rows in a job. Usage: [COUNT]

Each time runs from the user's action until the page shows its outcome. The viewer has not seen the records before.
The listed runs and the jobs' rows are copies, made in SQL, of one that really ran.
"""

import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import psutil
from playwright.sync_api import sync_playwright
from rig import PROMPTFORGE, fanout, print_table, prompt, rig

# Scrolls five rows in each of 200 frames, and gives the milliseconds that 95% of the frames stay within.
SCROLLING = """async () => {
  const scroller = document.getElementById("scroller"), frames = [];
  for (let before = await new Promise(requestAnimationFrame); frames.length < 200; ) {
    scroller.scrollTop += 130;
    const now = await new Promise(requestAnimationFrame);
    frames.push(now - before);
    before = now;
  }
  return frames.sort((one, other) => one - other)[190];
}"""
COPY_THE_RUN = """
    WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)
    INSERT INTO runs (id, name, started, status, ending, checksum, header, format, file)
    SELECT id || '-' || n, name || ' ' || n, started, status, ending, checksum, header, format, file
    FROM copies, (SELECT * FROM runs LIMIT 1)"""

COPY_THE_ROW = """
    WITH RECURSIVE copies(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)
    INSERT INTO job_rows SELECT job, row_key || '-' || n, run || '-' || n, status, cost, n, sample, variant,
        CAST(replace(CAST(line AS TEXT), 'ticket 1.', 'ticket ' || n || '.') AS BLOB)
    FROM copies, (SELECT * FROM job_rows)"""
COPY_THE_ROWS_RUNS = """
    INSERT INTO runs (id, name, started, status, ending, checksum, header, format, file, caller_key, is_indexed)
    SELECT run, name, started, first.status, ending, checksum, header, format, file, row_key, 1
    FROM job_rows, (SELECT * FROM runs LIMIT 1) AS first WHERE data_row > 1"""
COUNT_THE_COPIES = """UPDATE jobs SET total = ?1, ending = CAST(json_replace(CAST(ending AS TEXT),
    '$.rows', ?1, '$.succeeded', ?1, '$.figures.variants[0].rows', ?1) AS BLOB)"""
EVAL = "promptforge_eval: 1\nfiles: [ask.md]\ndata: rows.csv\nscores: {right: result == row.expected}\n"


@contextmanager
def viewer(bench):
    with subprocess.Popen([PROMPTFORGE, "view"], env=bench.env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip(), psutil.Process(process.pid)
        finally:
            process.terminate()


def until(page, selector, action, started=None):
    started = started or time.perf_counter()
    action()
    page.wait_for_function("(selector) => document.querySelector(selector)", arg=selector, timeout=120_000)
    return f"{time.perf_counter() - started:.2f} s"


def scrolling(page):
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    yield "a frame while scrolling (95th percentile)", f"{page.evaluate(SCROLLING):.0f} ms"
    metrics = {own["name"]: own["value"] for own in session.send("Performance.getMetrics")["metrics"]}
    yield "the page's CPU time for each of those frames", f"{metrics['TaskDuration'] / 200 * 1000:.1f} ms"
    session.detach()


def scroll_to_the_end(page):
    page.locator("#scroller").evaluate("own => own.scrollTo(0, own.scrollHeight)")


def time_the_run(bench, page, count):
    with closing(sqlite3.connect(bench.folder / "records.db")) as db:
        [run_id] = db.execute("SELECT id FROM runs").fetchone()
    with viewer(bench) as (address, process):
        started = time.perf_counter()
        yield "first screen", until(page, "#rows .chat", lambda: page.goto(f"{address}#run={run_id}"))
        yield "its totals", until(page, "#summary span:nth-child(5)", lambda: None, started)
        yield "all of it read, with its slowest calls", until(page, "#detail dd .link", lambda: None, started)
        yield from scrolling(page)
        yield "jump to the end", until(page, f"#row-{2 * count + 1}.chat", lambda: scroll_to_the_end(page))
        yield "sort by time", until(page, "#row-0.chat", lambda: page.select_option("#order", "time"))
        yield "search", until(page, "#row-0:last-child", lambda: page.fill("#search", f"about {count - 1}."))
        yield "the viewer's CPU time for all of that", f"{sum(process.cpu_times()[:2]):.1f} s"
        yield "the viewer's memory", f"{process.memory_info().rss / 2**20:.0f} MiB"


def time_the_list(bench, page, count):
    with closing(sqlite3.connect(bench.folder / "records.db")) as db, db:
        db.execute(COPY_THE_RUN, (count - 1,))
    with viewer(bench) as (address, _):
        yield "first screen", until(page, "#rows .status", lambda: page.goto(address))
        yield from scrolling(page)
        yield "jump to the end", until(page, f"#row-{count - 1} .status", lambda: scroll_to_the_end(page))
        yield "filter by name", until(page, "#row-0:last-child", lambda: page.fill("#search", f"bench {count - 1}"))


def time_the_job(page, count, *words):
    with rig() as bench:
        bench.write("ask.md", prompt("return models.infer(argv.text)", front="args: {text: {type: string}}"))
        bench.write("rows.csv", "text,expected\nI was charged twice this month for ticket 1.,billing\n")
        bench.write("e.yaml", EVAL)
        bench.time(PROMPTFORGE, *words)
        with closing(sqlite3.connect(bench.folder / "records.db")) as db, db:
            db.execute(COPY_THE_ROW, (count,))
            db.execute(COPY_THE_ROWS_RUNS)
            db.execute(COUNT_THE_COPIES, (count,))
        with viewer(bench) as (address, _):
            yield "its entry in the list", until(page, "#rows .status", lambda: page.goto(address))
            started = time.perf_counter()
            yield "first screen", until(page, "#detail dd", lambda: page.click("#rows .title"))
            page.get_by_text(re.compile(f"^{count:,} (rows|of {count:,} shown$)")).last.wait_for(timeout=120_000)
            yield "all of its rows", until(page, "#total", lambda: None, started)
            yield from scrolling(page)
            yield "jump to the end", until(page, f"#row-{count - 1} .number", lambda: scroll_to_the_end(page))
            yield "search", until(page, "#row-0:last-child", lambda: page.fill("#search", f"ticket {count - 1}."))


def main(count=100_000):
    if not (chromium := shutil.which("chromium")):
        print("The viewer is not timed, because chromium is not on PATH.")
        return
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        batch = "batch", "ask.md", "rows.csv", "--out", "out.jsonl"
        print_table([f"A batch of {count:,} rows", "Takes"], time_the_job(page, count, *batch))
        print_table([f"An eval of {count:,} rows", "Takes"], time_the_job(page, count, "eval", "e.yaml"))
        with rig() as bench:
            bench.time(PROMPTFORGE, "run", bench.write("wide.md", fanout(count)))
            print_table([f"A run of {count:,} calls", "Takes"], time_the_run(bench, page, count))
            print_table([f"A list of {count:,} runs", "Takes"], time_the_list(bench, page, count))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
