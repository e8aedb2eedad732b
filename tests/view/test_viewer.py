"""The viewer's server, the saved page as a file, and `runs show` on a terminal."""

import asyncio
import http.client
import json
import os
import pty
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.browsing import run_file
from support.loops import on_own_loop
from support.pipelines import source_of, step
from support.prompts import PROGRAM, cli, prompt, section
from support.recorded import asking, fanning
from support.runtime import kill
from support.scripted import last_text

from promptforge.base.json import to_json
from promptforge.base.text import shortened
from promptforge.journal.outline import Visit
from promptforge.journal.reader import RunReader
from promptforge.reports.recorded import member_text
from promptforge.runtime.runtime import Runtime
from promptforge.view import server as view_server
from promptforge.view.compare import changed_lines
from promptforge.view.records import Records


def fetch(address, path=None, method="GET", host=None):
    parts = urlsplit(address)
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request(method, path or parts.path, headers={"Host": host or parts.netloc})
        response = connection.getresponse()
        return response.status, response.read().decode()


def ask(address, name, **query):
    status, body = fetch(address, f"{urlsplit(address).path}{name}?{urlencode(query)}")
    assert status == 200, body
    return json.loads(body)


def test_the_viewer_needs_its_secret_and_its_own_name_and_only_reads(server, start_viewer, private_home):
    run_id = run_file(prompt("return 'kept'"))
    with closing(sqlite3.connect(private_home / "records.db")) as records:
        before = list(records.iterdump())
        address = start_viewer()
        secret = urlsplit(address).path
        assert fetch(address)[0] == fetch(address, host="localhost:9")[0] == 200
        assert [fetch(address, path)[0] for path in ("/", "/entries", "/wrong/entries", "/%C3%A9/")] == [403] * 4
        assert [fetch(address, host=name)[0] for name in ("viewer.example", "127.0.0.1.example")] == [403] * 2
        assert fetch(address, method="POST")[0] == 405
        bad = {"nothing": 404, "outline?run=x": 404, f"detail?run={run_id}&row=99": 404, "entries?start=x": 400}
        assert {path: fetch(address, secret + path)[0] for path in bad} == bad
        assert ask(address, "detail", run=run_id)["blocks"][0][:2] == ["result", "kept"]
        assert list(records.iterdump()) == before


def test_the_command_prints_its_address_and_ends_on_ctrl_c(server):
    with subprocess.Popen([*PROGRAM, "view"], stdout=subprocess.PIPE, text=True) as viewer:
        try:
            address = viewer.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:") and ask(address, "entries")["entries"] == []
        finally:
            viewer.send_signal(signal.SIGINT)
    assert viewer.returncode == 0


def test_a_port_that_is_taken_is_a_usage_error(server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = cli("view", "--port", taken.getsockname()[1])
    assert refused.exit_code == 2 and "cannot listen on port" in refused.stderr


def test_the_page_agrees_with_the_server_across_retries_a_cap_and_a_kill(server, private_home, start_viewer):
    """Arm 2 is refused once, and the run is killed while the server holds arm 4."""
    log, is_held, is_killed = [], threading.Event(), threading.Event()

    def script(request):
        text, number = last_text(request), len(log) + 1
        is_first = all(own["text"] != text for own in log)
        log.append({"text": text, "at": time.time(), "takes": 0.05 * (number % 3 + 1), "tokens": None})
        if is_first and text == "arm 2":
            return {"status": 503, "headers": {"Retry-After": "0"}, "delay_ms": log[-1]["takes"] * 1000}
        if is_first and text == "arm 4":
            log[-1]["takes"] = 0
            is_held.set()
            return {"held_until": is_killed}
        log[-1]["tokens"] = 100 + number
        usage = {"prompt_tokens": log[-1]["tokens"], "completion_tokens": 1}
        return {"reply": "ok", "usage": usage, "delay_ms": log[-1]["takes"] * 1000}

    server.script = script
    (private_home / "config.toml").write_text(server.config(concurrency=1))
    Path("p.md").write_text(fanning(6))
    address = start_viewer()
    with subprocess.Popen([*PROGRAM, "run", "p.md"]) as process:
        try:
            assert is_held.wait(60)
            run_id = ask(address, "entries", status="running")["entries"][0]["id"]
            while sum(len(attempts_of(label)) for label in calls_of(address, run_id).values()) < len(log):
                time.sleep(0.01)
        finally:
            process.kill()
    is_killed.set()
    assert [ask(address, "entries", status=status)["total"] for status in ("running", "killed")] == [0, 1]
    assert cli("resume").exit_code == 0

    attempts, tokens = [], Counter()
    for row, label in calls_of(address, run_id).items():
        detail = ask(address, "detail", run=run_id, row=row)
        text = detail["blocks"][0][1]
        attempts += [(start, end, text) for start, end in attempts_of(label)]
        tokens[text] += int(dict(detail["facts"]).get("Usage", "0").split()[0])
        assert label["seconds"] == pytest.approx(sum(end - start for start, end in attempts_of(label)))
    attempts.sort()
    assert [text for _, _, text in attempts] == [own["text"] for own in log] and len(log) == 8
    assert tokens == {own["text"]: own["tokens"] for own in log if own["tokens"]}
    for index, (start, end, _) in enumerate(attempts):
        assert end - start >= log[index]["takes"]
        assert index == 0 or start >= attempts[index - 1][1] - 0.001  # one at a time, so none includes its queueing
    facts = ask(address, "outline", run=run_id)["summary"]["facts"]
    assert facts[0] == "6 model calls answered, of 8 requests" and facts[1].startswith(f"{tokens.total()} tokens in")


def calls_of(address, run_id):
    rows = [row[0] for row in ask(address, "outline", run=run_id)["rows"]]
    labels = ask(address, "labels", run=run_id, rows=",".join(map(str, rows)))
    return {row: label for row, label in zip(rows, labels, strict=True) if label["kind"] == "chat"}


def attempts_of(label):
    return [(start, end) for start, end, what in label["spans"] if what != "queued"]


def test_a_run_that_is_read_in_parts_comes_out_the_same(server, start_viewer, monkeypatch):
    run_id = run_file(fanning(20), "--concurrency=3")
    whole = ask(start_viewer(), "outline", run=run_id)
    monkeypatch.setattr(view_server, "_FIRST_READING_SECONDS", 1e-9)
    monkeypatch.setattr(view_server, "_LATER_READING_SECONDS", 1e-9)
    address, rows, parts = start_viewer(), {}, [{"summary": {"isRead": False, "readTo": 0}}]
    while not parts[-1]["summary"]["isRead"]:
        parts.append(ask(address, "outline", run=run_id, start=len(rows), since=parts[-1]["summary"]["readTo"] - 0.001))
        rows |= {row[0]: row for row in parts[-1]["rows"]}
    assert len(parts) > 5 and list(rows.values()) == whole["rows"] and parts[-1]["summary"] == whole["summary"]


@on_own_loop
async def test_asking_about_a_run_while_a_part_is_being_read_does_not_wait_for_all_of_it(server, monkeypatch):
    run_id = run_file(fanning(20), "--concurrency=3")
    is_reading, may_go_on, read_on = threading.Event(), threading.Event(), RunReader.read_on

    def held(*arguments):
        is_reading.set()
        may_go_on.wait(60)
        return read_on(*arguments)

    async with Runtime() as runtime:
        await runtime.journal.latest(1)
        records = Records(runtime)
        view = await records.view(run_id, 1e-9)
        monkeypatch.setattr(RunReader, "read_on", held)
        next_part = asyncio.create_task(records.view(run_id, 1e-9))
        await asyncio.to_thread(is_reading.wait, 60)
        for_labels = asyncio.create_task(records.view(run_id))
        await asyncio.sleep(0)
        may_go_on.set()
        assert await asyncio.gather(next_part, for_labels) == [view, view]
    assert not view.run.is_read


@pytest.fixture
def priced(server, private_home):
    """A call costs a cent. The server holds back its reply to `last` for as long as the test lasts."""
    (private_home / "config.toml").write_text(server.config() + "prices = {input = 10, output = 0}")
    has_ended = threading.Event()
    step = {"reply": "long " * 1000, "usage": {"prompt_tokens": 1000, "completion_tokens": 1}}
    server.script = lambda request: step | {"held_until": has_ended} if last_text(request) == "last" else step
    yield
    has_ended.set()


def paid(address, **wanted):
    return [(own["status"], own["calls"], own["cost"]) for own in ask(address, "entries", **wanted)["entries"]]


def test_the_list_has_what_a_batch_and_its_rows_have_paid_before_they_end(server, priced, start_viewer):
    Path("p.md").write_text(asking("models.infer('first') return models.infer(args)"))
    Path("rows.csv").write_text("prose\none\nlast\n")
    address = start_viewer()
    with subprocess.Popen([*PROGRAM, "batch", "p.md", "rows.csv", "--out=out.jsonl", "--concurrency=1"]) as process:
        try:
            while len(server.requests) < 4 and process.poll() is None:
                time.sleep(0.01)
            assert paid(address) == [("running", 3, "$0.03")]
        finally:
            process.kill()
    [group] = ask(address, "entries")["entries"]
    assert paid(address, group=group["id"]) == [("killed", 1, "$0.01"), ("done", 2, "$0.02")]


def test_a_killed_run_whose_log_is_damaged_is_listed_without_sums(priced, start_viewer, monkeypatch):
    Path("p.md").write_text(asking("models.infer('first') return models.infer('last')"))
    kill(monkeypatch, "p.md", lambda event: event.kind == "attempt" and event.effect.number == 1)
    assert paid(start_viewer()) == [("killed", 1, "$0.01")]
    with closing(sqlite3.connect(Path(os.environ["PROMPTFORGE_HOME"], "records.db"))) as records, records:
        records.execute("UPDATE log SET checksum = 0")
    assert paid(start_viewer()) == [("killed", None, "")]


def test_the_list_counts_what_a_killed_run_paid_for_embeddings(server, private_home, start_viewer):
    embedder = server.config().replace("mock-model", "embedder") + "prices = {input = 10, output = 0}\n"
    (private_home / "config.toml").write_text(f'embeddings = "embedder"\n{embedder}{server.config()}')
    body = {"data": [{"index": 0, "embedding": [1, 0]}], "usage": {"prompt_tokens": 1000}}
    server.step_for = lambda _: ({"status": 200, "body": json.dumps(body)}, 0)
    Path("a.md").write_text("Laptops last.")
    run_file(prompt("return files.search('pc', 1)[1].name", front="plugins: [promptforge/files]"), "--files", "a.md")
    assert paid(start_viewer()) == [("done", 2, "$0.02")]
    with closing(sqlite3.connect(private_home / "records.db")) as records, records:
        records.execute("UPDATE runs SET status = 'running', owner = NULL, ending = NULL")
    assert paid(start_viewer()) == [("killed", 2, "$0.02")]


def test_the_examples_of_a_first_request_can_be_searched(server, start_viewer):
    run_id = run_file(asking("models.loop(messages.new():user('zebra'):assistant('striped'):user('lion'))"))
    assert len(ask(start_viewer(), "search", run=run_id, text="zebra")) == 1


def test_a_key_reaches_no_page_even_where_its_text_is_cut_or_coloured(server, start_viewer, monkeypatch):
    key = "sk-" + "7Qm2Xv9LpR4tZc8W" * 10
    monkeypatch.setenv("OTHER_API_KEY", key)
    Path("in.txt").write_text(f"settings {key}")
    arm = section("### Arm", "return models.infer(item:sub(1, 20) .. '\\27[1m' .. item:sub(21))")
    source = asking("return fanout('### Arm', {store.read('in.txt')})[1].text", arm)
    run_id, address = run_file(source, "--files", "in.txt"), start_viewer()
    cli("runs", "show", "--html", "page.html")
    answers = [ask(address, "detail", run=run_id, row=row) for row in calls_of(address, run_id)]
    answers += [calls_of(address, run_id), ask(address, "detail", run=run_id)]
    for shown in (Path("page.html").read_text(), str(answers), cli("runs", "show").stdout):
        assert "settings" in shown and "7Qm2Xv9L" not in shown
    assert ask(address, "search", run=run_id, text="7Qm2Xv9L") == []


def test_a_page_replaces_only_an_earlier_page(server):
    run_file(prompt("return 'ok'"))
    assert [cli("runs", "show", "--html", "run.html").exit_code for _ in range(2)] == [0, 0]
    Path("mine.html").write_text(
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<title>Mine</title>'
    )
    for name in ("p.md", "mine.html"):
        before, refused = Path(name).read_text(), cli("runs", "show", "--html", name)
        assert (refused.exit_code, Path(name).read_text()) == (2, before) and "is not a page" in refused.stderr


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    with subprocess.Popen([*PROGRAM, *words], stdout=theirs), open(ours, "rb", buffering=0) as screen:
        os.close(theirs)
        printed = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while piece := screen.read(65536):
                printed += piece
    return printed.decode().splitlines()


def test_a_terminal_gets_what_matters_first_and_the_rest_folded(server):
    server.script = lambda request: {"status": 400} if last_text(request) == "arm 137" else None
    run_file(fanning(200), "--concurrency=1")
    folded = on_a_terminal("runs", "show")
    assert folded[2].startswith("error on line") and folded[3].endswith("| return models.infer('arm ' .. item)")
    assert folded[4].startswith("  in Main > Arm, member 137 [") and "  user: arm 137" in folded
    assert len(folded) < 50 and "  ... 133 more steps" in folded
    assert on_a_terminal("runs", "show", "--all") == cli("runs", "show").stdout.splitlines()


def test_the_text_shows_attempts_standard_error_and_a_small_cost(server, private_home):
    (private_home / "config.toml").write_text(server.config(model="real-7b") + "prices = {input = 0.1, output = 0.4}")
    usage = {"prompt_tokens": 10, "completion_tokens": 0}
    server.script = [{"status": 503, "headers": {"Retry-After": "0"}}, {"reply": "fine", "usage": usage}]
    run_file(source_of(step("tag_a", "cmd", "echo careful >&2"), step("tag_b", "small", "hi")), name="p.yaml")
    text = cli("runs", "show").stdout
    for part in ("standard error: careful", "2 attempts", "attempt 1 failed:", "(real-7b)", "0 out, $0.000001"):
        assert part in text
    assert "$0.000001" in cli("runs").stdout


@given(st.text(), st.integers(1, 30))
def test_a_member_that_was_cut_anywhere_reads_as_its_start(text, length):
    item = shortened(to_json(text).decode(), length)
    shown = member_text(Visit("Arm", "0", "0", 0.0, 1, item))
    assert shown == text or (shown.endswith("…") and text.startswith(shown[:-1]))


@given(*[st.lists(st.sampled_from("abc"), min_size=1, max_size=30)] * 2)
def test_a_comparison_accounts_for_every_line(left, right):
    lines = changed_lines("\n".join(left), "\n".join(right))
    for side, text in enumerate((left, right)):
        at = 0
        for line in lines:
            if isinstance(line, str):
                at += int(line.split()[0])
            elif line[side] is not None:
                assert line[side] == text[at]
                at += 1
        assert at == len(text)


def test_a_child_prompts_failure_shows_the_line_of_its_own_file(server, start_viewer):
    Path("child.md").write_text(prompt("error('in the child')"))
    run_id = run_file(prompt("return prompts.run('./child.md')", front="plugins: [promptforge/prompts]"))
    blocks = ask(start_viewer(), "detail", run=run_id)["blocks"]
    assert ["child.md:12", "error('in the child')"] in [block[:2] for block in blocks]
    assert "12 | error('in the child')" in cli("runs", "show").stdout
