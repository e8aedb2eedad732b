"""Whole deferred jobs against the simulated provider."""

import json
from pathlib import Path

import pytest

import promptforge
from promptforge.models.deferred.anthropic import AnthropicBatches
from promptforge.models.deferred.api import BatchApi
from promptforge.models.failures import CONNECTION, RoundError

pytestmark = pytest.mark.usefixtures("either_database")

both = pytest.mark.parametrize("provider", ["anthropic", "openai"])

LOOP = """---
name: loop
description: d
promptforge: 0
models: {w: {}}
---

# Loop

## Read

```lua
models.default('w')
tools.add_local('read', 'Reads a page.', {}, function() return 'a page' end)
local conversation = messages.new():user('rounds:3')
models.loop(conversation)
return conversation[#conversation].content
```
"""


@both
def test_a_job_costs_half_and_gives_the_live_result(start, provider):
    job = start(provider)
    live, live_bill = promptforge.run("job.md", "10"), job.meter()["dollars"]
    job, heard = start(provider), []
    deferred = promptforge.run("job.md", "10", defer=True, on_event=heard.append, config=job.home / "config.toml")
    meter = job.meter()
    assert deferred.text == live.text
    dearer_write = meter["long_write"] * (6 - 3.75) / 1e6
    assert meter["dollars"] == pytest.approx((live_bill + dearer_write) / 2) == deferred.usage.cost
    assert [event.data["count"] for event in heard if event.kind == "deferred"] == [1, 10, 9]
    assert job.rows_kept() == 0


def test_more_rows_than_a_live_batch_admits_share_a_wave(start, monkeypatch):
    monkeypatch.setattr("promptforge.runtime.prepare.USUAL_CEILING", 16)
    job = start("openai")
    done = job.cli(*job.batch_of(40))
    assert (done.exit_code, job.meter()["batches"], job.meter()["answered"]) == (0, 3, 80)
    assert done.stderr.count("Waiting for 40 calls to m in batch") == 1


@both
def test_a_tool_loop_takes_a_wave_for_each_round(start, provider):
    job = start(provider)
    Path("loop.md").write_text(LOOP)
    assert job.cli("run", "loop.md", "--defer").stdout.startswith("reply ")
    assert job.meter()["batches"] == 3


def test_a_pipeline_is_deferred_too(start):
    job = start("anthropic")
    each = [{"name": "item", "data": "query_raw", "each": True}]
    steps = [{"tag": "kinds", "run": "small", "action": "Sort {item}", "val": each}]
    Path("job.yaml").write_text(json.dumps({"version": "0.0.2", "name": "p", "about": "d", "actions": steps}))
    assert job.cli("run", "job.yaml", "--defer", "a\nb\nc").stdout.count("reply ") == 3
    assert (job.meter()["batches"], job.meter()["in_batches"]) == (1, 3)


@both
def test_entries_that_fail_or_expire_go_into_the_next_wave(start, provider):
    job = start(provider, "--batch-failures=5", "--batch-expiries=7", "--batch-outage=3")
    done, meter = job.cli("run", "job.md", "6", "--defer"), job.meter()
    assert done.stdout.count("reply ") == 6
    assert "Still trying" in done.stderr
    assert (meter["answered"], meter["repeated"]) == (12, 0)
    assert min(meter["errored"], meter["expired"]) > 0


@both
def test_an_entry_that_always_expires_becomes_the_failure_of_its_call(start, provider):
    job = start(provider, "--batch-expiries=1")
    failed = job.cli("run", "job.md", "1", "--defer")
    assert "the batch expired" in failed.stderr
    assert (failed.exit_code, job.meter()["batches"], job.rows_kept()) == (1, 5, 0)


@pytest.mark.parametrize(("limit", "value"), [("most_entries", 4), ("most_bytes", 55_000)])
def test_a_wave_is_split_at_the_limits(start, monkeypatch, limit, value):
    monkeypatch.setattr(AnthropicBatches, limit, value)
    start("anthropic")
    heard = []
    promptforge.run("job.md", "10", defer=True, on_event=heard.append)
    sizes = [event.data["count"] for event in heard if event.kind == "deferred"]
    assert sum(sizes) == 20
    assert sorted(sizes[1:4])[1:] == [4, 4]


def test_batches_shrink_to_fit_the_queue_of_the_account(start):
    job = start("openai", "--batch-room=3")
    assert job.cli("run", "job.md", "8", "--defer").stdout.count("reply ") == 8
    assert job.meter()["answered"] == 16


def test_the_bound_on_cost_holds_and_the_run_stays_deferred(start):
    job = start("anthropic")
    stopped = job.cli("run", "job.md", "20", "--defer", "--max-cost", "0.01")
    assert "would pass the bound" in stopped.stderr
    assert 0.005 < job.meter()["dollars"] <= 0.01 + 3050 * 6 / 2e6  # the last call may write the policy to the cache
    assert job.cli("resume", "--max-cost", "100").exit_code == 0
    assert job.meter()["answered"] == job.meter()["in_batches"] == 40


def test_a_live_run_can_go_on_deferred_and_then_stays_so(start):
    job = start("anthropic")
    job.cli("run", "job.md", "3", "--max-calls", "1")
    job.cli("resume", "--defer", "--max-calls", "3")
    assert job.cli("resume", "--max-calls", "6").exit_code == 0
    assert (job.meter()["answered"], job.meter()["in_batches"]) == (6, 5)


@pytest.mark.parametrize(
    ("option", "words"),
    [(["--no-record"], "--defer cannot go with --no-record"), (["-m", "echo"], "--defer needs a batch API")],
)
def test_what_cannot_be_deferred_is_refused_before_any_call(start, option, words):
    job = start("openai")
    for command in (("run", "job.md", "2", "--defer"), job.batch_of(2)):
        refused = job.cli(*command, *option)
        assert (refused.exit_code, words in refused.stderr) == (2, True)
    assert job.meter()["answered"] == 0


@both
@pytest.mark.parametrize("has_arrived", [True, False])
def test_a_create_whose_answer_is_lost_is_not_sent_blindly(start, monkeypatch, provider, has_arrived):
    job, create = start(provider), BatchApi.create

    async def cut_off(api, prepared):
        monkeypatch.setattr(BatchApi, "create", create)
        if has_arrived:
            await create(api, prepared)
        raise RoundError(CONNECTION)

    monkeypatch.setattr(BatchApi, "create", cut_off)
    assert job.cli("run", "job.md", "1", "--defer").exit_code == 0
    assert (job.meter()["batches"], job.meter()["answered"]) == (2, 2)


def test_an_eval_is_deferred_too_and_a_second_go_is_free(start):
    job = start("openai")
    job.batch_of(5)
    Path("e.yaml").write_text("promptforge_eval: 1\nfiles: [row.md]\ndata: rows.jsonl\nscores: {size: '#result'}\n")
    done = job.cli("eval", "e.yaml", "--defer")
    assert done.exit_code == 0, done.stderr
    assert done.stderr.count("Waiting for 5 calls") == 1
    assert "Paid now: nothing" in job.cli("eval", "e.yaml", "--defer").stdout
    assert (job.meter()["batches"], job.meter()["in_batches"]) == (3, 10)


def test_a_dry_run_estimates_half(start):
    job = start("openai")
    live, deferred = (
        json.loads(job.cli("run", "job.md", "2", "--dry-run", "--json", *own).stdout) for own in ([], ["--defer"])
    )
    assert deferred["estimate"]["cost"] == pytest.approx(live["estimate"]["cost"] / 2, rel=0.01)
