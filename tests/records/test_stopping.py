"""A run that stops keeps the replies that it has paid for, and a resumed one tries a provider's failures again."""

import asyncio
import subprocess
import threading
import time

import pytest
from support.loops import on_own_loop
from support.pipelines import source_of, step
from support.prompts import PROGRAM, cli, section
from support.recorded import asked, asking, cli_json
from support.scripted import last_text
from support.signals import OWN_CONSOLE, press_ctrl_c

import promptforge
from promptforge.runtime import in_flight

pytestmark = pytest.mark.usefixtures("either_database")

ARMS = asking("return #fanout('### Arm', {'a', 'b', 'bad', 'c'})", section("### Arm", "return models.infer(item)"))
EACH = source_of(step("tag_o", "small", "{v}", val=[{"name": "v", "data": "a\nb\nbad\nc", "each": True}]))
ONE = asking("return models.infer('a') .. models.infer('b')")


@pytest.fixture(autouse=True)
def usual_patience(short_wait_for_replies, monkeypatch):
    monkeypatch.setattr(in_flight, "PATIENCE_SECONDS", 30.0)


def answer_with(server, answer):
    server.script = lambda request: answer(last_text(request))


@pytest.fixture
def fail_bad(server, monkeypatch):
    """Refuses `bad` once `count` requests have arrived. The others get their step once the run is collecting."""
    have_arrived, is_collecting, collect = threading.Event(), threading.Event(), in_flight.InFlight.collect

    def collect_and_tell(*arguments):
        is_collecting.set()
        return collect(*arguments)

    def fail_bad(others, count=4):
        def answer(text):
            if len(server.requests) >= count:
                have_arrived.set()
            if text == "bad":
                return {"status": 400, "held_until": have_arrived}
            return others | {"held_until": is_collecting}

        answer_with(server, answer)

    monkeypatch.setattr(in_flight.InFlight, "collect", collect_and_tell)
    return fail_bad


@pytest.mark.parametrize(("name", "source"), [("p.md", ARMS), ("p.yaml", EACH)], ids=["arms", "each"])
def test_a_failure_waits_for_the_replies_in_flight(server, write, fail_bad, name, source):
    fail_bad({"reply": "ok"})
    failed = cli("run", write(name, source), "--concurrency", "4")
    assert failed.exit_code == 1 and "3 replies that are paid for" in failed.stderr
    asked(server)
    answer_with(server, lambda text: {"reply": "ok"})
    assert (cli("resume").exit_code, asked(server)) == (0, ["bad"])


def test_queued_requests_and_retries_are_not_sent(server, write, fail_bad, private_home):
    (private_home / "config.toml").write_text(server.config(concurrency=3))
    fail_bad({"status": 500}, count=3)
    cli("run", write("p.md", ARMS.replace("'c'", "'c', 'd', 'e'")), "--concurrency", "6")
    assert sorted(set(asked(server)) - {"c"}) == ["a", "b", "bad"]  # `c` may take the place of `bad` at once


def test_the_wait_is_bounded(write, fail_bad, monkeypatch):
    monkeypatch.setattr(in_flight, "PATIENCE_SECONDS", 0.05)
    fail_bad({"reply": "late", "delay_ms": 20_000})
    assert cli_json("run", write("p.md", ARMS))["usage"]["calls"] == 0


def interrupt(server, count, times, *words):
    """Presses Ctrl-C once that many requests have arrived. They are answered only if it is not pressed again."""
    may_answer = threading.Event()
    answer_with(server, lambda text: {"reply": "ok", "held_until": may_answer})
    with subprocess.Popen([*PROGRAM, *words], stderr=subprocess.PIPE, text=True, **OWN_CONSOLE) as process:
        while len(server.requests) < count and process.poll() is None:
            time.sleep(0.005)
        press_ctrl_c(process)
        assert any("Ctrl-C stops at once" in line for line in process.stderr)
        if times == 2:
            press_ctrl_c(process)
        else:
            may_answer.set()
        assert process.wait(15) == 130
    may_answer.set()
    asked(server)
    answer_with(server, lambda text: {"reply": "ok"})


@pytest.mark.parametrize(
    ("source", "count", "times", "again"),
    [(ONE, 1, 1, ["b"]), (ARMS, 4, 1, []), (ONE, 1, 2, ["a", "b"]), (ARMS, 4, 2, ["a", "b", "bad", "c"])],
    ids=["one", "arms", "one, twice", "arms, twice"],
)
def test_a_first_ctrl_c_collects_and_a_second_does_not(server, write, source, count, times, again):
    interrupt(server, count, times, "run", write("p.md", source))
    assert (cli("resume").exit_code, sorted(asked(server))) == (0, again)


def test_ctrl_c_collects_the_replies_of_a_batchs_rows(server, write):
    source, data = asking("return models.infer(args) .. models.infer('then')"), "text\n1\n2\n3\n"
    words = "batch", write("p.md", source), write("d.csv", data), "--out", "out.jsonl", "--concurrency", "2"
    interrupt(server, 2, 1, *words)
    assert (cli(*words).exit_code, sorted(asked(server))) == (0, ["3", "then", "then", "then"])


@on_own_loop
async def test_cancelling_arun_collects_nothing(server, write):
    answer_with(server, lambda text: {"reply": "late", "delay_ms": 20_000})
    kinds = []
    task = asyncio.create_task(promptforge.arun(write("p.md", ARMS), on_event=lambda event: kinds.append(event.kind)))
    while not server.requests:
        await asyncio.sleep(0.005)
    task.cancel()
    await asyncio.wait([task])
    assert not {"collecting", "reply"} & set(kinds)


CATCHES = "local ok, note = pcall(models.infer, 'tea')\n{between}\nreturn models.infer(ok and note or 'skipped')"


@pytest.mark.parametrize(("caught", "again"), [(402, ["tea", "echo: tea"]), (400, ["skipped"])])
def test_resume_retries_a_caught_failure_of_the_provider(server, write, caught, again):
    server.script = [{"status": caught}, {"status": 401}]
    cli("run", write("p.md", asking(CATCHES.format(between=""))))
    asked(server)
    assert (cli("resume").exit_code, asked(server)) == (0, again)


def test_a_caught_failure_stands_once_the_run_has_acted(server, write, private_home):
    tools = write("mail.py", "def send() -> str:\n    'Sends.'\n    return ''")
    (private_home / "config.toml").write_text(
        f'{server.config()}[plugins."acme/mail"]\npython = "{tools.absolute().as_posix()}"'
    )
    front = "plugins: [acme/mail]\ntools: {send: acme/mail/send}"
    source = asking(CATCHES.format(between="tools.call('send', {})"), front=front)
    server.script = [{"status": 402}, {"status": 401}]
    cli("run", write("p.md", source))
    asked(server)
    assert (cli("resume").exit_code, asked(server)) == (0, ["skipped"])
