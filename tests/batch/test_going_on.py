"""A batch that stops and goes on: nothing is paid for or done twice, and no result is stale."""

import itertools
import subprocess
import threading
import time

import pytest
from support.pipelines import print_file, source_of, step, wait_for_file
from support.prompts import PROGRAM, cli, prompt
from support.recorded import asked, asking
from support.scripted import ScriptedServer, last_text

ASKS = asking("return models.infer(args)")
WORD = [{"name": "word", "input": "string"}]
REFUSED = {"status": 400}


def rows(*values, column="text"):
    return "".join(f"{value}\n" for value in (column, *values))


@pytest.fixture
def serving(private_home):
    """Starts a server that answers with a function of each request's last message."""
    servers = []

    def start(answer, rest=""):
        servers.append(ScriptedServer(lambda request: answer(last_text(request))).__enter__())
        (private_home / "config.toml").write_text(servers[-1].config() + rest)
        return servers[-1]

    yield start
    for server in servers:
        server.__exit__(None, None, None)


def kill_when(is_time, *words):
    with subprocess.Popen([*PROGRAM, *words], stderr=subprocess.DEVNULL) as process:
        while not is_time() and process.poll() is None:
            time.sleep(0.005)
        process.kill()


def test_a_killed_batch_pays_again_only_for_the_calls_in_flight(batch, serving):
    killed = threading.Event()
    server = serving(lambda text: {"reply": text, "delay_ms": 30_000 if "3" in text and not killed.is_set() else 0})
    source = asking("for i = 1, 4 do models.infer(args .. i) end\nreturn args")
    words = batch.write("p.md", source), batch.write("data.csv", rows("a", "b", "a")), "--out", batch.out
    kill_when(lambda: len(server.requests) == 9, "batch", *words)
    killed.set()
    asked(server)
    assert batch(source, None).exit_code == 0
    assert sorted(asked(server)) == ["a3", "a3", "a4", "a4", "b3", "b4"]
    assert batch.results == ["a", "b", "a"] and not list(batch.folder.glob(".out*"))


def test_a_failed_row_does_not_repeat_its_command(batch, serving):
    log = batch.folder / "log"
    source = source_of(
        step("tag_a", "cmd", f"echo sent >> {log.as_posix()}"), step("tag_b", "small", "note"), args=WORD
    )
    steps = iter([REFUSED, {"reply": "ok"}])
    serving(lambda _: next(steps))
    assert batch(source, "word\na\n", file="p.yaml").exit_code == 1
    first_run = batch.lines[0]["run"]
    assert batch(source, None, file="p.yaml").exit_code == 0
    assert (log.read_text(), batch.lines[0]["run"]) == ("sent\n", first_run)


def test_a_command_that_was_under_way_is_repeated_only_with_yes(batch):
    log, gate = batch.folder / "log", batch.folder / "gate"
    script = f"echo sent >> {log.as_posix()}; {wait_for_file(gate.as_posix())}; echo ok"
    source = source_of(step("tag_a", "cmd", script), args=WORD)
    kill_when(
        log.exists, "batch", batch.write("p.yaml", source), batch.write("data.csv", "word\na\n"), "--out", batch.out
    )
    gate.touch()
    refused = batch(source, None, file="p.yaml")
    assert "may have acted" in refused.stderr and "--yes" in refused.stderr and log.read_text() == "sent\n"
    assert batch(source, None, "--yes", file="p.yaml").exit_code == 0
    assert log.read_text() == "sent\nsent\n"


@pytest.mark.parametrize("words", [(), ("--reuse", "any")])
def test_a_row_that_rejected_its_reply_gets_a_new_one(batch, serving, words):
    source = asking("local reply = models.infer(args)\nassert(reply ~= 'bad')\nreturn reply")
    replies = iter(["bad", "good"])
    serving(lambda _: {"reply": next(replies)})
    assert [batch(source, rows("a"), *words).exit_code for _ in range(2)] == [1, 0]
    assert batch.results == ["good"]


def test_rows_that_wait_for_an_equal_rows_reply_hold_up_no_others(batch, serving):
    last_is_asked, was_in_time = threading.Event(), []

    def answer(text):
        if text == "last":
            was_in_time.append(not batch.out.exists() or not batch.lines)
            last_is_asked.set()
        return {"reply": text, "held_until": last_is_asked}

    server = serving(answer)
    assert batch(ASKS, rows(*["same"] * 40, "last"), "--reuse", "any").exit_code == 0
    assert (sorted(asked(server)), was_in_time) == (["last", "same"], [True])


def test_a_row_that_acted_and_cannot_go_on_says_how_to_start_afresh(batch, private_home):
    tools = "import pathlib\n\ndef send() -> str:\n    'Sends.'\n    open(pathlib.Path(__file__).with_name('log'), 'a').write('x')\n    return ''"  # noqa: E501
    path = batch.write("mail.py", tools).as_posix()
    (private_home / "config.toml").write_text(f'[plugins."acme/mail"]\npython = "{path}"')
    source = prompt("tools.call('send', {})\nerror('no')", front="plugins: [acme/mail]\ntools: {send: acme/mail/send}")
    batch(source, rows("a"))
    assert f"runs rm {batch.lines[0]['run']}" in batch(source, None).stderr
    assert (batch.folder / "log").read_text() == "x"
    cli("runs", "rm", batch.lines[0]["run"])
    batch(source, None)
    assert (batch.folder / "log").read_text() == "xx"


def test_deleting_a_line_redoes_its_row_and_deleting_the_file_redoes_no_success(batch, serving):
    server = serving(lambda text: {"reply": text})
    source = asking("models.infer(args)\nif args == 'bad' then models.infer('') error('no') end\nreturn args")
    batch(source, rows("a", "b", "bad"))
    batch.out.write_text("".join(batch.out.read_text().splitlines(keepends=True)[1:]))
    asked(server)
    batch(source, None)
    assert {"a", "b"} & set(asked(server)) == {"a"}
    batch.out.unlink()
    batch(source, None)
    assert not {"a", "b"} & set(asked(server)) and batch.results[:2] == ["a", "b"]
    batch(source, None, "--fresh")
    assert {"a", "b"} <= set(asked(server))


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        ({"status": 401}, "access"),
        ({"status": 402}, "quota"),
        ({"status": 503, "headers": {"x-should-retry": "false"}}, "outage"),
    ],
)
def test_a_failure_that_every_row_would_meet_stops_the_batch(batch, serving, failure, reason):
    numbers, is_mended = itertools.count(), threading.Event()
    server = serving(lambda text: {"reply": "ok"} if next(numbers) < 5 or is_mended.is_set() else failure)
    stopped = batch(ASKS, rows(*range(60)), "--concurrency", "2")
    assert (stopped.exit_code, "the batch has stopped" in stopped.stderr) == (1, True)
    assert len(asked(server)) < 15 and batch.lines[-1]["error"]["reason"] == reason
    is_mended.set()
    assert batch(ASKS, None).exit_code == 0
    assert (batch.results, len(asked(server))) == (["ok"] * 60, 55)


def test_rows_that_always_upset_the_server_do_not_block_the_rest(batch, serving):
    serving(lambda text: {"status": 403} if int(text) < 6 else {"reply": "ok"})
    for _ in range(2):
        batch(ASKS, rows(*range(9)), "--concurrency", "1")
    assert batch.results[6:] == ["ok"] * 3


def assert_refused(done, cause):
    assert (done.exit_code, cause in done.stderr) == (2, True), done.stderr


def test_another_model_is_refused_and_so_is_another_address(batch, serving, monkeypatch):
    serving(lambda text: {"reply": text})
    batch(ASKS, rows("a"))
    serving(lambda text: {"reply": text})
    assert_refused(batch(ASKS, rows("a", "b")), "at another address")
    assert batch(ASKS, None, "--keep-earlier").exit_code == 0
    monkeypatch.setenv("PROMPTFORGE_MODEL", "openai:other")
    assert_refused(batch(ASKS, None), "another model")
    assert batch(ASKS, None, "--keep-earlier").exit_code == 0


def test_a_plugin_that_starts_another_server_is_refused(batch, private_home):
    source = prompt("return args", front="plugins: [{ref: acme/tools, optional: true}]")
    for command, status in [("false", 0), ("true", 2)]:
        (private_home / "config.toml").write_text(f'[plugins."acme/tools"]\ncommand = ["{command}"]')
        done = batch(source, rows("a"))
        assert done.exit_code == status, done.stderr


def test_a_changed_lua_plugin_is_refused(batch, private_home):
    lua = batch.write("house.lua", "function style() return 'polite' end")
    (private_home / "config.toml").write_text(f'[plugins."acme/house"]\nlua = "{lua.as_posix()}"')
    source = prompt("return style()", front="plugins: [acme/house]")
    assert batch(source, rows("a")).exit_code == 0
    lua.write_text("function style() return 'brief' end")
    assert_refused(batch(source, None), "a change to a Plugin")


def reading_pipeline(action):
    reads = step("tag_a", "cmd", action, val=[{"name": "f", "data": "file"}])
    return source_of(reads, args=[{"name": "file", "input": "path"}, {**WORD[0], "default": "x"}])


def test_a_changed_file_of_a_path_argument_is_refused(batch):
    source, letter = reading_pipeline(print_file("{f}")), batch.write("letters/a.txt", "old")
    batch(source, None, file="p.yaml", name="letters")
    letter.write_text("new")
    assert_refused(batch(source, None, file="p.yaml", name="letters"), "rows whose files have changed")

    batch.out.unlink()
    assert batch(source, "word\na\n", "-a", f"file={letter}", file="p.yaml").exit_code == 0
    letter.write_text("newer")
    assert_refused(batch(source, None, "-a", f"file={letter}", file="p.yaml"), "a change to a file that p.yaml uses")


def test_a_row_that_rewrites_its_own_file_stands(batch):
    source, letter = reading_pipeline("echo more >> {f}; echo ok"), batch.write("letters/a.txt", "")
    assert [batch(source, None, file="p.yaml", name="letters").exit_code for _ in range(2)] == [0, 0]
    assert letter.read_text() == "more\n"


def test_equal_rows_keep_their_own_results_when_a_row_is_inserted(batch, serving):
    numbers = itertools.count(1)
    serving(lambda text: {"reply": str(next(numbers))})
    batch(ASKS, rows("tea", "tea", "tea", "soap"), "--concurrency", "1")
    batch(ASKS, rows("rice", "tea", "tea", "tea", "soap"))
    assert batch.results == ["5", "1", "2", "3", "4"]


def test_a_row_whose_input_had_to_be_read_as_text_goes_on(batch, serving):
    steps = iter([{"reply": "one"}, REFUSED, {"reply": "two"}])
    server = serving(lambda _: next(steps))
    source = asking("return models.infer(models.infer(store.read('in.txt')))")
    source = source.replace("promptforge: 0", "promptforge: 0\ninput: {path: in.txt, description: A text}")
    batch.write("letters/a.txt", "héllo".encode("utf-16"))
    assert batch(source, None, name="letters").exit_code == 1
    batch(source, None, name="letters")
    assert (batch.results, asked(server)) == (["two"], ["héllo", "one", "one"])


def test_the_bound_counts_a_row_that_was_finished_with_resume(batch, serving):
    costs_a_dollar = {"reply": "ok", "usage": {"prompt_tokens": 0, "completion_tokens": 1_000_000}}
    steps = itertools.chain([REFUSED], itertools.repeat(costs_a_dollar))
    server = serving(lambda _: next(steps), "prices = {input = 1, output = 1}\n")
    batch(ASKS, rows("a", "b"), "--limit", 1)
    assert cli("resume", batch.lines[0]["run"]).exit_code == 0
    assert "$1.00 is spent" in batch(ASKS, None, "--max-cost", 1).stderr
    assert asked(server) == ["a", "a"]


def test_a_change_in_what_a_python_plugin_imports_is_refused(batch, private_home):
    batch.write("rates.py", "RATE = 1")
    tools = batch.write("tax.py", 'import rates\n\ndef rate() -> int:\n    "The rate."\n    return rates.RATE\n')
    (private_home / "config.toml").write_text(f'[plugins."acme/tax"]\npython = "{tools.as_posix()}"')
    source = prompt("return tools.call('acme/tax/rate')", front="plugins: [acme/tax]")
    assert batch(source, "text\na\n").exit_code == batch(source, None).exit_code == 0
    batch.write("rates.py", "RATE = 2")
    assert_refused(batch(source, None), "a change to a Plugin")
