"""A run or a job that has to wait says so once, and loses nothing."""

import time

import pytest
from support.prompts import cli, prompt
from support.recorded import fanning
from support.scripted import last_text

import promptforge

ASK = prompt("return models.infer(w, args)", front="models: {w: {}}")
NOTICE = "Waiting for mock-model: the model backend is limiting the request rate."


@pytest.fixture
def limited(server, monkeypatch):
    """It refuses everything for a while, which is far longer than five attempts take here."""
    monkeypatch.setattr("promptforge.models.pacing.pacer.FIRST_WAIT", 0.005)
    monkeypatch.setattr("promptforge.models.pacing.gate.NOTICE_SECONDS", 0.05)
    times = []

    def answer(_):
        times.append(time.monotonic())
        return {"status": 429} if times[-1] < times[0] + 0.6 else None

    server.script = answer


def test_a_batch_says_it_once_for_all_its_rows(limited, batch):
    done = batch(ASK, "q\n" + "".join(f"{n}\n" for n in range(20)))
    assert batch.results == [f"echo: {n}" for n in range(20)] and done.stderr.count(NOTICE) == 1


def test_a_run_says_it_once_for_all_its_arms(limited, write):
    done = cli("run", write("p.md", fanning(20, "return models.infer(tostring(item))")))
    assert done.exit_code == 0 and done.stderr.count(NOTICE) == 1


def test_python_gets_one_event(limited, write):
    events = []
    promptforge.run(write("p.md", fanning(20, "return models.infer(tostring(item))")), on_event=events.append)
    assert [event.text for event in events if event.kind == "delay"] == [NOTICE]


@pytest.mark.parametrize("job", ["batch", "eval"])
def test_a_job_in_python_gets_one_event(limited, write, job):
    events, file, data = [], write("p.md", ASK), write("d.csv", "q\na\nb\nc\n")
    if job == "batch":
        promptforge.batch(file, data, out=data.with_name("out.jsonl"), on_event=events.append)
    else:
        path = write("e.yaml", "promptforge_eval: 1\nfiles: [p.md]\ndata: d.csv\nscores: {any: result ~= ''}\n")
        promptforge.evaluate(path, on_event=events.append)
    assert [(event.kind, event.text) for event in events] == [("delay", NOTICE)]


def test_requests_over_the_whole_allowance_do_not_stop_a_batch(server, batch):
    refusal = {"status": 429, "body": "Request too large for m on tokens per min (TPM): Limit 30000, Requested 32001."}
    server.script = lambda request: refusal if int(last_text(request)) < 10 else None
    batch(ASK, "q\n" + "".join(f"{n}\n" for n in range(30)))
    assert [line["ok"] for line in batch.lines] == [False] * 10 + [True] * 20 and len(server.requests) == 30
