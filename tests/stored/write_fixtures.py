"""Writes the fixtures of one stored format, with the program that writes that format.

    python tests/stored/write_fixtures.py .venv/bin/promptforge tests/stored/format2

A released format's folder is never written again: it stands for what users have on their disks.

| In the folder   | Is                                                                               |
|-----------------|----------------------------------------------------------------------------------|
| `home/`         | The data folder, with `records.db`                                               |
| `work/`         | The working folder: a copy of `inputs/`, recordings, outputs and batch results   |
| `expected.json` | What that program printed and performed when it showed and resumed a copy of it  |
"""

import argparse
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from stored.jobs import copy_of
from stored.scenarios import BATCHES, RUNS, Trouble
from stored.sites import LATIN1_FOLDER, ORIGIN, Site, lines_of, reply_to, subject_of

INPUTS = Path(__file__).with_name("inputs")
SETTLING_SECONDS = 0.5  # for the answers of a stalled run's other chains to reach the record


def mark_stalled():
    Path(ORIGIN, "work", "stalled").touch()


class Writer:
    def __init__(self, program):
        self.program = program
        self.trouble = Trouble()

    def script(self, request):
        subject = subject_of(request)
        if subject in self.trouble.fail:
            # Late, so that the calls beside it have been answered.
            return {"status": 400, "body": '{"error": {"message": "not today"}}', "delay_ms": 200}
        if subject == self.trouble.stall:
            mark_stalled()
            return {"delay_ms": 60_000}
        return self.reply_to(request)

    def reply_to(self, request):
        return reply_to(request)

    def call(self, site, *words, typed="", folder=".", trouble=None):
        """Runs the program, and returns what it printed."""
        self.trouble = trouble = trouble or Trouble()
        marks = [f"fail-{place}" for place in trouble.fail] + ([f"stall-{trouble.stall}"] if trouble.stall else [])
        for mark in marks:
            (site.work / mark).touch()
        environment = {"PATH": os.defpath, "PYTHONDONTWRITEBYTECODE": "1"} | site.environment
        with tempfile.TemporaryFile() as stdin:
            stdin.write(typed.encode())
            stdin.seek(0)
            process = subprocess.Popen(
                [self.program, *words], cwd=site.work / folder, env=environment, stdin=stdin, stdout=subprocess.PIPE
            )
        if trouble.stall:
            while not (site.work / "stalled").exists():
                assert process.poll() is None, f"{words} ended before it stalled"
                time.sleep(0.02)
            time.sleep(SETTLING_SECONDS)
            process.send_signal(trouble.stop_with)
        printed = process.communicate()[0].decode()
        for mark in [*marks, "stalled"]:
            (site.work / mark).unlink(missing_ok=True)
        return printed

    def make_runs(self, site):
        """Returns each scenario's run id."""
        ids = {}
        for name, scenario in RUNS.items():
            words = ["run", *scenario.words.replace("NAME", name).split(), "--config", scenario.config]
            if scenario.reuses:
                words += ["--reuse", ids[scenario.reuses]]
            self.call(site, *words, typed=scenario.typed, folder=scenario.folder, trouble=scenario.trouble)
            if scenario.resumed_with:
                self.call(site, "resume", trouble=scenario.resumed_with)
            latest = site.parse(self.call(site, "runs", "--json"))[0]
            assert latest["id"] not in ids.values(), f"{name} left no record"
            assert latest["status"] == scenario.status, (name, latest)
            ids[name] = latest["id"]
        return ids

    def make_batches(self, site):
        for name, (_, trouble) in BATCHES.items():
            self.call(site, *batch_words(name), "--concurrency", "1", trouble=trouble)
        # A kill cannot be timed to fall inside a write, so the last line is torn here.
        results = site.work / "table.results.jsonl"
        results.write_bytes(results.read_bytes()[:-40])

    def observe_run(self, fixtures, name, run_id):
        scenario = RUNS[name]
        with fresh_copy(fixtures) as site:
            shown = site.parse(self.call(site, "runs", "show", run_id, "--json"))
            words = ["resume", run_id, "--json", *(["--yes"] if scenario.was_acting else [])]
            outcome = site.parse(self.call(site, *words, typed=scenario.typed_on_resume))
            return {
                "id": run_id,
                "words": [*scenario.words.replace("NAME", name).split(), "--config", scenario.config],
                "typed": scenario.typed,
                "typed_on_resume": scenario.typed_on_resume,
                "was_acting": scenario.was_acting,
                "shown": shown,
                "resumed": {"outcome": outcome, "performed": site.performed(), "saved": site.saved(name)},
            }

    def observe_batch(self, fixtures, name):
        with fresh_copy(fixtures) as site:
            self.call(site, *batch_words(name))
            results = [line["result"] for line in lines_of(site.work / f"{name}.results.jsonl")]
            return {"words": batch_words(name), "results": results, "performed": site.performed()}

    def observe(self, fixtures, ids):
        with fresh_copy(fixtures) as site:
            listed = site.parse(self.call(site, "runs", "--json", "-n", "1000"))
        return {
            "listed": listed,
            "runs": {name: self.observe_run(fixtures, name, run_id) for name, run_id in ids.items()},
            "batches": {name: self.observe_batch(fixtures, name) for name in BATCHES},
        }


def batch_words(name):
    return ["batch", *BATCHES[name][0].split(), "--out", f"{name}.results.jsonl", "--config", "config.toml"]


@contextmanager
def fresh_copy(fixtures):
    with tempfile.TemporaryDirectory() as folder, copy_of(fixtures, Path(folder).resolve()) as site:
        yield site


def keep(site, fixtures):
    with closing(sqlite3.connect(site.home / "records.db")) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    passing = shutil.ignore_patterns("owners", "acts.log", "stalled", LATIN1_FOLDER)
    shutil.copytree(site.root, fixtures, ignore=passing)


def command_line():
    """The program to write with, and the folder to write."""
    parser = argparse.ArgumentParser(description="Write the fixtures of one stored format.")
    parser.add_argument("program", type=Path, help="the promptforge command to write them with")
    parser.add_argument("folder", type=Path, help="where they go; it must not exist")
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists already")
    return options.program.absolute(), options.folder


@contextmanager
def origin(inputs):
    root = Path(ORIGIN)
    root.mkdir(parents=True)
    try:
        shutil.copytree(inputs, root / "work", ignore=shutil.ignore_patterns("__pycache__"))
        yield root
    finally:
        shutil.rmtree(root)


def main():
    program, folder = command_line()
    writer = Writer(program)
    with origin(INPUTS) as root, Site(root, writer.script) as site:
        ids = writer.make_runs(site)
        writer.make_batches(site)
        keep(site, folder)
    for config in INPUTS.glob("*.toml"):  # without this server's port
        shutil.copy(config, folder / "work")
    (folder / "expected.json").write_text(json.dumps(writer.observe(folder, ids), indent=1) + "\n")


if __name__ == "__main__":
    main()
