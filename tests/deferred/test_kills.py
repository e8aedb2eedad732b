"""Real processes are killed at each step of a submission, and the provider's bill is compared."""

import json
from pathlib import Path

import pytest
from support.postgres import sql
from support.signals import KILLED

POINTS = [
    "before the upload",
    "before the create",
    "after the create",
    "while polling",
    "while reading results",
    "before the answers are recorded",
    "after the answers are recorded",
]
RUN = "run", "job.md", "12", "--defer"
# Half the price of 24 replies, and of a policy of 3,050 tokens that is read 10 times and written twice: a process that
# has submitted no reader yet does not know what the one before it had warmed.
MOST_DOLLARS = (24 * 40 * 15 + 3050 * (10 * 0.3 + 2 * 6) + 24 * 10 * 3) / 2e6


def assert_paid_once(job):
    meter = job.meter()
    assert (meter["answered"], meter["in_batches"], meter["repeated"]) == (24, 24, 0)
    assert meter["dollars"] <= MOST_DOLLARS
    assert job.rows_kept() == 0


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_a_killed_run_pays_nothing_twice(start, provider, point):
    job = start(provider)
    assert job.killed(point, *RUN).returncode == KILLED
    resumed = job.cli("resume", "--json")
    assert_paid_once(job)
    outcome = json.loads(resumed.stdout)
    assert outcome["usage"]["cost"] == pytest.approx(job.meter()["dollars"])
    assert outcome["result"] == job.cli("run", "job.md", "12").stdout.strip()


@pytest.mark.parametrize(
    ("provider", "point"), [("anthropic", "after the create"), ("openai", "while reading results")]
)
def test_a_killed_batch_pays_nothing_twice(start, provider, point):
    job = start(provider)
    assert job.killed(point, *job.batch_of(12)).returncode == KILLED
    assert job.cli(*job.batch_of(12)).exit_code == 0
    assert_paid_once(job)
    results = [json.loads(line).get("result") for line in Path("out.jsonl").read_text().splitlines()]
    assert list(filter(None, results)) == job.cli("run", "job.md", "12").stdout.splitlines()


@pytest.mark.parametrize(
    ("provider", "point"), [("anthropic", "after the create"), ("openai", "while reading results")]
)
def test_another_machine_collects_the_calls_of_a_killed_batch(shared_records, start, provider, point, monkeypatch):
    job = start(provider)
    assert job.killed(point, *job.batch_of(12)).returncode == KILLED
    sql(shared_records, "UPDATE leases SET ends = now()")
    Path("out.jsonl").unlink()
    monkeypatch.setenv("PROMPTFORGE_CONFIG", str(job.home / "config.toml"))
    monkeypatch.setenv("PROMPTFORGE_HOME", str(Path("other").absolute()))
    assert job.cli(*job.batch_of(12)).exit_code == 0
    assert_paid_once(job)
    assert [json.loads(line)["ok"] for line in Path("out.jsonl").read_text().splitlines()] == [True] * 12


def test_ctrl_c_leaves_the_batch_running_and_says_how_to_go_on(start):
    job = start("openai")
    stopped = job.killed("while polling", *RUN, signal="SIGINT")
    assert stopped.returncode == 130
    assert "The provider goes on with 12 deferred calls" in stopped.stderr
    assert "promptforge resume" in stopped.stderr
    assert job.cli("resume").exit_code == 0
    assert_paid_once(job)


def test_another_batch_of_the_same_size_is_not_taken_for_ours(start):
    job = start("anthropic")
    job.killed("before the create", *RUN)
    ((killed,),) = job.sql("SELECT id FROM runs")
    expected = job.cli(*RUN).stdout
    assert job.cli("resume", killed).stdout == expected
    assert job.meter()["answered"] == 48


def test_with_another_key_an_unfound_batch_is_sent_again_only_on_a_yes(start, monkeypatch):
    job = start("anthropic")
    job.killed("before the create", *RUN)
    monkeypatch.setenv("TEST_KEY", "another-key")
    refused = job.cli("resume")
    assert "may have been sent, with another key" in refused.stderr
    assert (refused.exit_code, job.meter()["batches"]) == (1, 1)
    assert job.cli("resume", "--yes").exit_code == 0
    assert_paid_once(job)


def test_a_batch_that_the_provider_no_longer_has_is_reported(start):
    job = start("openai")
    job.killed("while polling", *RUN)
    job.sql("UPDATE submissions SET batch = 'batch_gone'")
    refused = job.cli("resume")
    assert "batch batch_gone of 12 calls to m may be paid for, and cannot be read" in refused.stderr
    assert job.meter()["batches"] == 2


def test_removing_a_run_removes_its_entries(start):
    job = start("anthropic")
    job.killed("while polling", *RUN)
    assert job.rows_kept() == 13
    job.cli("runs", "rm", job.sql("SELECT id FROM runs")[0][0])
    assert job.rows_kept() == 0


def test_a_bound_counts_what_was_sent_before_the_kill(start):
    job = start("anthropic")
    job.killed("while polling", *RUN)
    stopped = job.cli("resume", "--max-cost", "0", "--json")
    assert job.meter()["batches"] == 2
    assert json.loads(stopped.stdout)["usage"]["cost"] == pytest.approx(job.meter()["dollars"])
