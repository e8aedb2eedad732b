"""Whether calls go in a batch or live, and batches with more rows than fit in memory."""

import json
from pathlib import Path

import pytest
from support.prompts import section
from support.recorded import asking

from promptforge.jobs.admission import Admission
from promptforge.runtime.deferred.choice import ALLOWED_LOSS

ONE_CALL = "```lua\nreturn models.infer(prose)\n```\n"


@pytest.fixture
def choosing(start, monkeypatch):
    monkeypatch.setattr("promptforge.runtime.deferred.choice.ALLOWED_LOSS", ALLOWED_LOSS)

    def run(count, *words, hits=1):
        job = start("anthropic", f"--batch-hits={hits}", "--rpm=0")
        Path("job.md").write_text(Path("job.md").read_text().rpartition("```lua")[0] + ONE_CALL)
        done = job.cli("run", "job.md", str(count), "--json", *words)
        assert json.loads(done.stdout)["usage"]["cost"] == pytest.approx(job.meter()["dollars"])
        return job.meter()

    return run


@pytest.mark.parametrize(("count", "hits", "most"), [(10, 0.3, 1.1), (600, 0.3, 1.1), (600, 1, 0.6)])
def test_deferring_is_never_much_dearer_than_live_calls(choosing, count, hits, most):
    assert choosing(count, "--defer", hits=hits)["dollars"] <= most * choosing(count)["dollars"]


def test_the_user_is_told_that_calls_go_live(start, choosing):
    job = start("openai")
    assert job.cli(*job.batch_of(5)).stderr.count("go live, which costs less") == 1
    assert (job.meter()["answered"], job.meter()["in_batches"]) == (10, 5)


@pytest.fixture
def crowded(start, monkeypatch):
    """A job that keeps ten rows in memory, and a list of how many were there as each one started."""
    monkeypatch.setattr("promptforge.jobs.admission.DEFERRED_CEILING", 10)
    job, counts, row_started = start("anthropic", "--batch-seconds=1"), [], Admission.row_started
    Path("row.md").write_text(Path("row.md").read_text().replace("refunds go to billing. ", ""))

    def counting(self, row):
        counts.append(self._rows + 1)
        return row_started(self, row)

    monkeypatch.setattr(Admission, "row_started", counting)
    return job, counts


def test_rows_beyond_the_memory_are_sent_before_any_reply_is_read(crowded, monkeypatch):
    from promptforge.models.deferred.results import reply_in

    (job, counts), sent = crowded, []

    def noting_first(*arguments):
        if not sent:
            sent.append(job.meter()["in_batches"])
        return reply_in(*arguments)

    monkeypatch.setattr("promptforge.runtime.deferred.calls.reply_in", noting_first)
    assert job.cli(*job.batch_of(35)).exit_code == 0
    lines = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert sum(line["usage"]["cost"] for line in lines if "usage" in line) == pytest.approx(job.meter()["dollars"])
    assert sent[0] >= 30 and max(counts) == 10  # the last five are being sent as the first come back
    assert (job.meter()["answered"], job.meter()["repeated"], job.rows_kept()) == (70, 0, 0)


def test_parked_rows_keep_their_money(crowded):
    job, _ = crowded
    config = job.home / "config.toml"
    config.write_text(config.read_text() + "max_tokens = 50\n")
    assert "would pass the bound" in job.cli(*job.batch_of(60), "--max-cost", "0.015").stderr
    assert 0.014 < job.meter()["dollars"] <= 0.0165
    assert job.cli(*job.batch_of(60), "--max-cost", "1").exit_code == 0
    assert (job.meter()["answered"], job.meter()["repeated"]) == (120, 0)


def test_a_deferred_call_that_is_withdrawn_counts_by_its_estimate(start):
    job = start("anthropic", "--batch-seconds=60")
    lua = "local task = tasks.spawn('### Ask') tasks.join({task}, {timeout = 4}) tasks.cancel(task) return 'left'"
    Path("p.md").write_text(asking(lua, section("### Ask", "return models.infer('a question')")))
    usage = json.loads(job.cli("run", "p.md", "--defer", "--json").stdout)["usage"]
    assert (usage["calls"], usage["unanswered"], usage["cost"] > 0) == (0, 1, True)
