"""Stored batches, evals and deferred jobs show and go on, and nothing that they hold is paid for or performed twice.

These use only the command line, the Python API and the viewer's address, so they hold however the records are laid out.
"""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from stored.expected import assert_kept, assert_run_kept, expected_of
from stored.jobs import JOBS
from stored.sites import results_in
from support.prompts import PROGRAM, cli
from support.recorded import cli_json

import promptforge

RUNS, BATCHES, EVALS = (
    [name for name, job in JOBS.items() if job.command[0] == command] for command in ("run", "batch", "eval")
)

pytestmark = pytest.mark.parametrize(
    "fixtures", sorted(Path(__file__).parent.glob("format*-jobs")), ids=lambda folder: folder.name
)


@pytest.fixture(autouse=True)
def refactoring():
    """Takes the place of the fixture of that name, which patches the source."""


@pytest.fixture
def site(site, monkeypatch):
    monkeypatch.chdir(site.work)
    return site


@pytest.fixture
def expected(fixtures, name):
    return expected_of(fixtures)["jobs"][name]


@contextmanager
def viewer():
    """Gives a function that asks what the viewer's page would."""
    with subprocess.Popen([*PROGRAM, "view"], stdout=subprocess.PIPE, text=True) as process:
        address, opener = process.stdout.readline().strip(), build_opener(ProxyHandler({}))

        def ask(name, **query):
            with opener.open(f"{address}{name}?{urlencode(query)}") as response:
                return json.load(response)

        try:
            yield ask
        finally:
            process.kill()


def without_key(run):
    """The key by which a job knows its row is the program's own affair, and an eval's differs in each copy."""
    return {name: value for name, value in run.items() if name != "run_id"}


def means_in(figures):
    return [{name: score["mean"] for name, score in variant["scores"].items()} for variant in figures["variants"]]


def test_every_run_is_listed_and_shows(site, fixtures):
    expected = expected_of(fixtures)
    listed = site.parse(cli("runs", "-n", 1000, "--json").stdout)
    for old, new, shown in zip(expected["listed"], listed, expected["shown"], strict=True):
        assert_run_kept(without_key(old), new)
        assert_run_kept(without_key(shown), site.parse(cli("runs", "show", old["id"], "--json").stdout))
    assert site.is_untouched()


def test_the_viewer_lists_each_batch_and_eval_with_its_runs(site, fixtures):
    with viewer() as ask:
        entries = ask("entries")["entries"]
        jobs = [entry for entry in entries if entry["kind"] != "run"]
        rows = [row for job in jobs for row in ask("entries", group=job.get("group", job["id"]))["entries"]]
    assert sorted(job["id"].partition("-")[0] for job in jobs) == ["batch"] * len(BATCHES) + ["eval"] * len(EVALS)
    assert {entry["id"] for entry in entries + rows} >= {run["id"] for run in expected_of(fixtures)["listed"]}


def test_the_viewer_has_the_figures_of_each_eval_that_ended(site, fixtures):
    kept = [means_in(json.loads(file.read_bytes())) for file in (fixtures / "home" / "evals").glob("*.json")]
    with viewer() as ask:
        evals = [entry for entry in ask("entries")["entries"] if entry.get("hasFigures")]
        shown = [ask("evaluation", job=entry["id"])["scores"] for entry in evals]
        rows = [ask("evaluation_rows", job=entry["id"])["rows"] for entry in evals]
    assert all(entry["name"].endswith(".eval.yaml") for entry in evals) and all(rows)
    assert len(kept) == len(EVALS) - 1  # one was killed in its first go
    means = [
        [{score["name"]: score["variants"][at]["mean"] for score in scores} for at in range(len(scores[0]["variants"]))]
        for scores in shown
    ]
    assert sorted(map(str, kept)) == sorted(map(str, means))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes(site, name, expected):
    outcome = cli_json("resume", expected["id"], stdin=JOBS[name].typed_on_resume)
    assert outcome.get("result") == expected["result"], outcome
    assert site.performed() == expected["performed"]
    assert_kept(expected["usage"], outcome["usage"], "usage")


@pytest.mark.parametrize("name", [name for name in RUNS if name.startswith(("untrusted", "files"))])
def test_reuse_pays_only_for_what_the_old_run_lacks(site, name, expected):
    outcome = cli_json(*JOBS[name].command, "--reuse", expected["id"])
    assert outcome.get("result") == expected["result"], outcome
    assert site.performed() == expected["performed"]


@pytest.mark.parametrize("name", [name for name in RUNS if "--record" in JOBS[name].only_at_first])
def test_a_recording_replays(site, name, expected):
    file, recording = JOBS[name].command[1], JOBS[name].only_at_first.split()[-1]
    tested = cli("test", recording)
    assert tested.exit_code == 0, tested.stderr
    assert cli_json("run", file, "--replay", recording)["result"] == expected["result"]
    assert site.is_untouched()


@pytest.mark.parametrize("name", BATCHES)
def test_the_same_batch_does_only_what_is_missing(site, name, expected):
    job, has_a_failure = JOBS[name], any(not result for _, result in expected["results"])
    for _ in range(2):  # the second goes on from whatever the first has stored
        finished = cli(*job.command)
        assert site.performed() == expected["performed"], finished.stderr
        assert results_in(site.work / job.out) == expected["results"]
        assert finished.exit_code == (1 if has_a_failure else 0), finished.stderr


@pytest.mark.parametrize("name", ["csv-killed"])
def test_python_goes_on_with_a_batch(site, name, expected):
    promptforge.batch("pack.yaml", "orders.csv", out=JOBS[name].out, config="config.toml")
    assert site.performed() == expected["performed"]
    assert results_in(site.work / JOBS[name].out) == expected["results"]


def test_a_command_that_may_have_acted_is_repeated_only_after_a_yes(site):
    command = JOBS["killed-in-command"].command
    assert "may have acted" in cli(*command).stderr
    assert "work: pack figs" not in site.performed()["acts"]
    assert cli(*command, "--yes").exit_code == 0
    assert site.performed()["acts"].count("work: pack figs") == 1


@pytest.mark.parametrize("name", ["dear"])
def test_a_bound_counts_what_a_batch_spent_earlier(site, name, expected):
    """It has spent 90 cents, and only its hidden file knows of the last 30."""
    stopped = cli(*JOBS[name].command, "--max-cost", 0.85)
    assert stopped.exit_code == 1, stopped.stderr
    assert site.is_untouched()
    assert cli(*JOBS[name].command, "--max-cost", 50).exit_code == 0
    assert site.performed() == expected["performed"]


@pytest.mark.parametrize("name", EVALS)
def test_the_same_eval_pays_only_for_what_is_missing(site, name, expected):
    for paid in (expected["figures"]["paid"]["calls"], 0):
        figures = cli_json(*JOBS[name].command)
        assert site.performed()["requests"] == expected["performed"]["requests"]
        assert figures["paid"]["calls"] == paid
        assert means_in(figures) == means_in(expected["figures"])
        for old, new in zip(expected["figures"]["variants"], figures["variants"], strict=True):
            assert (new["rows"], new["failed"]) == (old["rows"], old["failed"])
            assert new["cost_per_run"] == pytest.approx(old["cost_per_run"])


@pytest.mark.parametrize("name", ["judged"])
def test_python_gets_an_evals_figures_for_nothing(site, name, expected):
    assert promptforge.evaluate("judged.eval.yaml", repeat=2, config="config.toml").ok
    assert site.is_untouched()
