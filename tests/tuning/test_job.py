"""A tuning as a job: its refusals, its bounds, its files and its record."""

import asyncio
import json
import subprocess
import sys
import threading
import traceback
from pathlib import Path

import pytest
from support.prompts import cli
from support.recorded import cli_json
from support.scripted import last_text
from support.tuning import PIPELINE, PROMPT, is_for_the_writer, simulated, tickets, write_task

import promptforge
from promptforge.journal.jobs import select_jobs
from promptforge.runtime.runtime import Runtime

TUNE = "tune", "e.yaml", "--writer", "big"
WITH_A_COMMAND = PIPELINE + "  - {tag: mark, run: cmd, action: echo > marked}\n"
WITH_TOOLS = PROMPT.replace("models: {m", "plugins: [me/tools]\nmodels: {m")


def jobs():
    async def read():
        async with Runtime() as runtime:
            return await runtime.journal.database.use(lambda query: select_jobs(query, "ORDER BY started DESC"))

    return asyncio.run(read())


@pytest.mark.parametrize(
    ("task", "words", "message"),
    [
        ((tickets(29),), (), "tuning needs 30, and d.csv has 29 distinct rows"),
        ((tickets(10) * 9,), (), "10 distinct rows"),
        ((tickets(20) + [(ticket, "") for ticket, _ in tickets(20, 20)],), (), "20 distinct rows"),
        ((tickets(30), "route.yaml", WITH_A_COMMAND), (), "the step `mark` in route may act"),
        ((tickets(30), "route.yaml", PIPELINE.replace("data: team}", "data: team, mods: 'file:out'}")), (), "`both`"),
        ((tickets(30), "route.md", WITH_TOOLS), (), "the tools of me/tools in route may act"),
        ((tickets(30), "route.md", PROMPT.replace("m, prose", "m, 'Hello'")), (), "no prose that reaches a model"),
        ((tickets(30),), ("--writer", "bgi"), "unknown model `bgi`"),
        ((tickets(30),), ("--max-calls", 50), "the bound of 50 model calls is too low"),
        ((tickets(30),), ("--writer", "unpriced", "--max-cost", 1), "price"),
    ],
)
def test_it_is_refused_before_any_call(server, private_home, task, words, message):
    write_task(*task)
    (private_home / "tools.py").write_text("def delete() -> str:\n    return ''\n")
    with (private_home / "config.toml").open("a") as config:
        config.write(server.config().replace("mock-model", "unpriced") + '[plugins."me/tools"]\npython = "tools.py"\n')
    shown = cli(*TUNE, *words, "--json")
    assert shown.exit_code and message in json.loads(shown.stdout)["error"]["message"]
    assert not server.requests and not Path("marked").exists()


def test_yes_allows_a_command():
    write_task(
        tickets(30),
        "route.yaml",
        PIPELINE.replace("actions:\n", "actions:\n  - {tag: mark, run: cmd, action: echo > marked}\n"),
    )
    assert cli_json(*TUNE, "--yes", "--max-calls", 150)["rewrites"] and Path("marked").exists()


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    write_task(tickets(30))
    monkeypatch.setitem(sys.modules, "gepa", None)
    assert "[tune]" in cli(*TUNE).stderr


def test_a_score_that_fails_on_every_row_stops_it_before_the_writer_is_paid(server):
    write_task(tickets(30), scores="  broken: result:nothing()\n")
    assert "the score `broken` fails on every row" in cli(*TUNE).stderr
    assert not any(is_for_the_writer(last_text(request)) for request in server.requests)


def test_a_second_run_is_free_and_nothing_is_overwritten(server):
    write_task(tickets(30))
    first, second = cli_json(*TUNE), cli_json(*TUNE)
    assert (second["written"], second["held_out"], second["paid"]["calls"]) == ("route.tuned.md", first["held_out"], 0)
    tuned = Path("route.tuned.md").read_text()
    Path("route.tuned.md").write_text("mine")
    Path("route.tuned-2.md").symlink_to("nowhere")
    assert cli_json(*TUNE)["written"] == "route.tuned-3.md"
    assert (Path("route.tuned.md").read_text(), Path("route.tuned-3.md").read_text()) == ("mine", tuned)
    assert not Path("nowhere").exists()
    assert cli_json(*TUNE, "--fresh")["paid"]["calls"] == first["paid"]["calls"]


@pytest.mark.parametrize(("option", "bound", "calls"), [("--max-calls", 170, 170), ("--max-cost", 0.187, 170)])
def test_the_search_ends_in_time_to_score_the_held_out_rows_and_a_larger_bound_goes_on(server, option, bound, calls):
    write_task(tickets(30))
    report = cli_json(*TUNE, option, bound)
    assert report["rewrites"] and report["held_out"]["rows"] == 12 and "at its bound" in report["notes"][-1]
    assert report["paid"]["calls"] == len(server.requests) <= calls
    assert report["paid"]["cost"] == pytest.approx(0.0011 * len(server.requests))  # the writer's calls too
    assert cli_json(*TUNE, option, bound)["paid"]["calls"] == 0
    assert cli_json(*TUNE, option, bound * 10)["held_out"]["after"] == 1
    assert len({json.dumps(request) for request in server.requests}) == len(server.requests)


def test_a_dear_writer_cannot_take_the_bill_far_past_the_bound(server, private_home):
    write_task(tickets(30))
    with (private_home / "config.toml").open("a") as config:
        config.write(server.config().replace("mock-model", "dear") + "prices = {input = 1000, output = 1000}\n")
    shown = cli("tune", "e.yaml", "--writer", "dear", "--max-cost", 0.3)
    assert shown.exit_code == 1 and "would pass the bound of $0.30" in shown.stderr
    assert not any(request["model"] == "dear" for request in server.requests)


def test_rows_that_take_more_calls_than_any_before_cannot_run_far_past_the_bound(server):
    greedy = "if prose:find('means') then for n = 1, 60 do models.infer(m, n .. argv.ticket) end end\nvar.team ="
    write_task(tickets(30), text=PROMPT.replace("var.team =", greedy))
    shown = cli(*TUNE, "--max-calls", 150, "--concurrency", 1)
    assert "reached its bound of 150 model calls" in shown.stderr and len(server.requests) <= 150 + 62


@pytest.mark.parametrize("calls_before", [20, 37, 120])
def test_after_a_kill_it_goes_on_and_pays_for_nothing_twice(server, calls_before):
    write_task(tickets(30))
    reached, release = threading.Event(), threading.Event()

    def script(request):
        if len(server.requests) == calls_before:
            reached.set()
            return simulated(request) | {"held_until": release}
        return simulated(request)

    server.script = script
    with subprocess.Popen([sys.executable, "-m", "promptforge", *TUNE, "--concurrency", "1"]) as process:
        assert reached.wait(60)
        process.kill()
    release.set()
    assert cli_json(*TUNE)["held_out"]["after"] == 1
    assert len(server.requests) - len({json.dumps(request) for request in server.requests}) == 1  # the one in flight


@pytest.mark.parametrize("failing", ["big", "small"])
def test_a_providers_failure_stops_it_and_is_never_taken_for_a_low_score(server, failing):
    write_task(tickets(30))
    is_down = lambda request: request["model"] == failing and len(server.requests) > 36  # noqa: E731
    server.script = lambda request: {"status": 401} if is_down(request) else simulated(request)
    shown = cli(*TUNE)
    assert shown.exit_code == 1 and "the tuning has stopped" in shown.stderr and not Path("route.tuned.md").exists()
    server.script = simulated
    assert cli_json(*TUNE)["held_out"]["after"] == 1
    assert [job.status for job in jobs()] == ["done", "failed"]


def test_a_writer_whose_requests_are_all_refused_stops_it(server):
    write_task(tickets(30))
    refusal = {"status": 400, "body": '{"error": {"message": "not allowed"}}'}
    server.script = lambda request: refusal if request["model"] == "big" else simulated(request)
    with pytest.raises(promptforge.PromptError, match="the writer keeps failing"):
        promptforge.tune("e.yaml", writer="big")


def test_a_writer_that_starts_to_ramble_ends_the_search_and_its_best_rewrite_still_counts(server):
    write_task(tickets(90))

    def script(request):
        is_tired = request["model"] == "big" and sum(own["model"] == "big" for own in server.requests) > 2
        return {"reply": "And so on", "finish_reason": "length"} if is_tired else simulated(request)

    server.script = script
    report = cli_json(*TUNE)
    assert report["written"] and report["held_out"]["after"] < 1 and "the writer kept failing" in report["notes"][-1]


def test_a_cancelled_call_leaves_no_search_running(server):
    write_task(tickets(30))
    reached, release = threading.Event(), threading.Event()

    def script(request):
        if request["model"] == "big":
            reached.set()
            return simulated(request) | {"held_until": release}
        return simulated(request)

    async def cancel():
        async with promptforge.Runtime() as runtime:
            task = asyncio.ensure_future(runtime.tune("e.yaml", writer="big"))
            await asyncio.to_thread(reached.wait, 60)
            searches = [thread for thread in threading.enumerate() if "_optimize" in _functions_running_in(thread)]
            task.cancel()
            await asyncio.wait([task])
            return searches

    server.script = script
    [search] = asyncio.run(cancel())
    release.set()
    search.join(60)
    assert not search.is_alive() and [job.status for job in jobs()] == ["interrupted"]


def _functions_running_in(thread):
    frame = sys._current_frames().get(thread.ident)
    return [own.f_code.co_name for own, _ in traceback.walk_stack(frame)] if frame else []


def test_it_is_one_job_that_reuses_an_evals_replies_and_leaves_its_history_alone(server):
    write_task(tickets(30))
    cli_json("eval", "e.yaml")
    cli_json(*TUNE)
    assert len({json.dumps(request) for request in server.requests}) == len(server.requests)
    assert [(job.kind, job.status) for job in jobs()] == [("tuning", "done"), ("eval", "done")]
    [since_last] = cli_json("eval", "e.yaml")["since_last"]
    assert (since_last["change"], since_last["rows_then"]) == (0, 30)
    assert promptforge.runs(file="route.md") == promptforge.runs(file="route.tuned.md") == []
