"""A real Temporal server with real workers. `PROMPTFORGE_TEMPORAL` names the `temporal` program."""

import asyncio
import base64
import json
import os
import random
import re
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import pytest
from models.backend import free_port
from support import hostile
from support.evals import program, write_eval
from support.postgres import SHORT_LEASE
from support.prompts import PROGRAM, cli, prompt
from support.recorded import asking, cli_json
from support.scripted import ScriptedServer, last_text

import promptforge
from promptforge.jobs.temporal.link import Link

ASKS = asking("return models.infer(args)")
NUMBER = {"n": "tonumber(result)"}
USAGE = {"prompt_tokens": 20, "completion_tokens": 5}
CENT_A_CALL = "prices = { input = 0, output = 2000 }\n"


@contextmanager
def started(*command, **options):
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    if not (program := os.environ.get("PROMPTFORGE_TEMPORAL")):
        pytest.skip("set PROMPTFORGE_TEMPORAL to the `temporal` program")
    port = free_port()
    health = [program, "operator", "namespace", "describe", "-n", "default", "--address", f"127.0.0.1:{port}"]
    with (
        (tmp_path_factory.mktemp("temporal") / "log").open("w") as log,
        started(
            program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port, stdout=log, stderr=log
        ),
    ):
        wait_until(lambda: subprocess.run(health, capture_output=True).returncode == 0)
        yield f"127.0.0.1:{port}"


class Cluster:
    """A queue of its own. The submitter has no configuration: only the workers know the model."""

    def __init__(self, address, folder, stack):
        self.folder, self.stack, self.out = folder, stack, folder / "out.jsonl"
        self.remote = ["--temporal", address, "--task-queue", folder.name]
        self.keywords = {"temporal": address, "task_queue": folder.name}

    def worker(self, config="", home="worker"):
        """Workers with the same `home` share their records. The submitter has none of those."""
        (self.folder / "worker.toml").write_text(config)
        words = ["worker", *self.remote, "--config", self.folder / "worker.toml", "--concurrency", 4]
        environment = os.environ | {"PROMPTFORGE_HOME": str(self.folder / home)}
        process = self.stack.enter_context(started(*SHORT_LEASE, *words, stderr=subprocess.PIPE, env=environment))
        assert b"Waiting for rows" in process.stderr.readline()
        return process

    @contextmanager
    def only_worker(self, config, home="worker"):
        process = self.worker(config, home)
        yield
        process.terminate()
        process.wait(30)

    def finish(self, source, rows, *words):
        return cli("batch", *self._files(source, rows), *self.remote, *words)

    def evaluate(self, *words):
        """The mean of the score `n`, and the number of calls that were paid for."""
        self.report = cli_json("eval", "e.yaml", *self.remote, *words)
        assert "variants" in self.report, self.report
        return self.report["variants"][0]["scores"]["n"]["mean"], self.report["paid"]["calls"]

    def _files(self, source, rows):
        (self.folder / "p.md").write_text(source)
        (self.folder / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return [self.folder / "p.md", self.folder / "data.jsonl", "--out", self.out]

    def batch(self, source, rows, *words):
        return self.stack.enter_context(started(*PROGRAM, "batch", *self._files(source, rows), *words))

    def submit(self, source, rows, *words):
        return self.batch(source, rows, *self.remote, *words)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.read_bytes().split(b"\n")[:-1]] if self.out.exists() else []


@pytest.fixture
def cluster(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        yield Cluster(address, tmp_path, stack)


def test_killing_a_worker_and_then_the_submitter_leaves_each_row_once(cluster):
    rows = [f"row {n}" for n in range(300)]
    with ScriptedServer(lambda request: {"reply": last_text(request), "delay_ms": 150}) as server:
        doomed, _ = cluster.worker(server.config()), cluster.worker(server.config())
        submitter = cluster.submit(ASKS, rows, "--concurrency", 40)
        wait_until(lambda: len(cluster.lines) >= 40)
        doomed.kill()
        wait_until(lambda: len(cluster.lines) >= 100)
        submitter.kill()
        submitter.wait()
        written = len(cluster.lines)
        wait_until(lambda: len(server.requests) >= written + 25)  # the other worker goes on without it
        assert written < len(rows)
        assert cluster.submit(ASKS, rows).wait(180) == 0
    assert [(line["row"], line["result"]) for line in cluster.lines] == list(enumerate(rows, 1))
    assert Counter(map(last_text, server.requests)).total() <= len(rows) + 4  # what the killed worker had in hand


@pytest.fixture
def lost_after_acting(cluster, server):
    """Kills the worker of a row that has acted, and starts one with another home. Gives the prompt and its ledger."""

    def lose():
        ledger, is_killed = Path("ledger").absolute(), threading.Event()
        Path("own.py").write_text(f"def pay():\n    'Pays.'\n    print('paid', file=open('{ledger}', 'a'))\n")
        config = server.config() + '[plugins."my/own"]\npython = "own.py"\n'
        source = asking("models.infer('before') tools.call('my/own/pay', {}) return models.infer('after')")
        source = source.replace("promptforge: 0", "promptforge: 0\nplugins: [my/own]")
        server.script = lambda request: {"reply": "ok", "held_until": is_killed} if len(server.requests) == 2 else None
        doomed, submitter = cluster.worker(config), cluster.submit(source, "a")
        wait_until(lambda: len(server.requests) == 2)
        doomed.kill()
        is_killed.set()
        cluster.worker(config, home="other")
        submitter.wait(120)
        return source, ledger

    return lose


def test_with_shared_records_a_lost_workers_row_goes_on_elsewhere(shared_records, cluster, server, lost_after_acting):
    _, ledger = lost_after_acting()
    assert (cluster.lines[0]["result"], ledger.read_text()) == ("echo: after", "paid\n")
    assert list(map(last_text, server.requests)) == ["before", "after", "after"]


def test_without_them_a_row_that_may_have_acted_is_not_started_again_unasked(cluster, lost_after_acting):
    source, ledger = lost_after_acting()
    assert "may have acted already" in cluster.lines[0]["error"]["message"]
    assert (cluster.finish(source, "a").exit_code, ledger.read_text()) == (1, "paid\n")
    assert "--yes" in cluster.lines[0]["error"]["hint"]
    assert (cluster.finish(source, "a", "--yes").exit_code, ledger.read_text()) == (0, "paid\n" * 2)


KEY = "sk-or-v1-" + "5f3a9c1e" * 8
SHOWS_KEY = "result:find('5f3a9c1e') ~= nil"


def history_of(cluster):
    """All that the server holds of this test's workflows."""

    async def read():
        link = await Link.connect(cluster.keywords["temporal"], cluster.keywords["task_queue"])
        parcels = []
        async for workflow in link.client.list_workflows(f"TaskQueue = '{link.queue}'"):
            history = await link.client.get_workflow_handle(workflow.id, run_id=workflow.run_id).fetch_history()
            parcels += map(base64.b64decode, re.findall(r'"data": "([^"]+)"', history.to_json()))
        return str([await link.unpack(parcel) for parcel in parcels if parcel.startswith(b"=")])

    return asyncio.run(read())


def test_fail_if_sees_a_key_that_stays_on_the_worker(cluster, server):
    server.script = lambda request: {"reply": KEY if last_text(request) == "a" else "nothing"}
    cluster.worker(server.config())
    for _ in range(2):
        failed = cluster.finish(ASKS, "ab", "--fail-if", SHOWS_KEY)
        assert failed.exit_code == 3 and "masked" not in failed.stderr
    assert [line["result"] for line in cluster.lines] == ["<key>", "nothing"]
    assert "with that masked" in cluster.finish(ASKS, "ab", "--fail-if", "#result > 20").stderr
    assert "<key>" in history_of(cluster) and KEY not in history_of(cluster) + cluster.out.read_text()


def test_scores_see_a_key_that_stays_on_the_worker(cluster, server):
    server.script = lambda _: {"reply": KEY}
    cluster.worker(server.config())
    for length, mean in ((len(KEY), 1), (5, 0)):
        scores = {"n": "#result == tonumber(row.length)", "same": "result == row.label", "broken": "error(result)"}
        write_eval(scores, f"text,length,label\na,{length},none\n")
        assert cluster.evaluate("--out", "out.jsonl")[0] == mean
    assert cluster.lines[0]["compared"]["same"] == {"expected": "none", "got": "<key>"}
    assert "<key>" in cluster.lines[0]["score_errors"]["broken"] and len(server.requests) == 1
    write_eval({"n": "result == row.label"}, f"text,label\na,{KEY}\n")
    assert "with that masked" in cli("eval", "e.yaml", *cluster.remote).stderr
    assert "<key>" in history_of(cluster) and KEY not in history_of(cluster) + cluster.out.read_text()


def test_the_lines_are_a_local_batchs_even_past_the_payload_limit(cluster):
    source = prompt(
        'log("n " .. argv.n)\nassert(argv.n > 0, "too few")\n'
        'store.write("out.txt", store.read("in.txt"):reverse())\nreturn "ok"',
        front="args:\n  n: {type: integer}\n"
        "input: {path: in.txt, description: d}\noutput: {path: out.txt, description: d}",
    )
    large = random.Random(0).randbytes(3_000_000).hex()
    rows = [{"n": 1, "input": "abc"}, {"n": 0, "input": ""}, {"n": "x", "input": ""}, [], {"n": 2, "input": large}]
    assert cluster.batch(source, rows).wait(60) == 1
    local = cluster.lines
    cluster.worker()
    assert cluster.submit(source, rows, "--fresh").wait(120) == 1
    assert [line | {"run": None} for line in cluster.lines] == [line | {"run": None} for line in local]
    assert cluster.lines[4]["output"] == large[::-1]


def test_a_failed_row_is_tried_again_and_only_fresh_starts_again(cluster):
    with ScriptedServer([{"match": "b", "status": 400}]) as server:
        cluster.worker(server.config())
        assert [cluster.submit(ASKS, "ab").wait(60) for _ in range(2)] == [1, 0]
        assert len(server.requests) == 3
        cluster.out.unlink()
        assert cluster.submit(ASKS, "ab").wait(60) == 0
        assert (len(cluster.lines), len(server.requests)) == (2, 3)
        assert cluster.submit(ASKS, "ab", "--fresh").wait(60) == 0
        assert len(server.requests) == 5


def test_hostile_rows_fail_alone_and_the_worker_still_exits(cluster):
    worker = cluster.worker(hostile.LIMITS)
    assert cluster.submit(hostile.PROMPT, [*hostile.WAYS, "a", "b"]).wait(60) == 1
    assert [line["ok"] for line in cluster.lines] == [False, False, False, True, True]
    worker.terminate()
    assert worker.wait(30) == 130
    assert b"Traceback" not in worker.stderr.read()


@pytest.fixture
def server():
    """It answers with the model's id. A call costs a cent."""
    with ScriptedServer(lambda request: {"reply": request["model"], "usage": USAGE}) as server:
        server.behind = lambda model: f'{server.config()}{CENT_A_CALL}model = "{model}"\n'
        yield server


def test_a_batch_keeps_no_result_of_another_model_behind_the_same_name(cluster, server):
    with cluster.only_worker(server.behind(1)):
        assert cluster.finish(ASKS, "abc", "--limit", 2).exit_code == 0
    before = cluster.out.read_bytes()
    cluster.worker(server.behind(2))
    refused = cluster.finish(ASKS, "abc")
    assert (refused.exit_code, cluster.out.read_bytes()) == (2, before) and "another model" in refused.stderr
    assert cluster.finish(ASKS, "abc", "--keep-earlier").exit_code == 0
    assert [line["result"] for line in cluster.lines] == ["1", "1", "2"]


def test_a_batch_collects_no_row_that_another_model_finished_after_a_kill(cluster, server):
    server.script = lambda request: {"reply": request["model"], "delay_ms": 1000}
    with cluster.only_worker(server.behind(1)):
        submitter = cluster.submit(ASKS, "ab")
        wait_until(lambda: len(server.requests) == 2)
        submitter.kill()
    cluster.worker(server.behind(2))
    assert cluster.finish(ASKS, "ab").exit_code == 0
    assert [line["result"] for line in cluster.lines] == ["2", "2"]


def test_workers_that_differ_stop_an_eval_and_mark_a_batch(cluster, server):
    rows = [str(n) for n in range(60)]
    cluster.worker(server.behind(1))
    cluster.worker(server.behind(2))
    mixed = cluster.finish(ASKS, rows)
    assert mixed.exit_code == 0 and "The workers differ" in mixed.stderr
    assert len({(line["result"], line["origin"]["uses"]["models"]) for line in cluster.lines}) == 2
    assert cluster.finish(ASKS, rows).exit_code == 2
    write_eval(NUMBER, "\n".join(["text", *rows]))
    stopped = cli("eval", "e.yaml", *cluster.remote)
    assert (stopped.exit_code, stopped.stdout) == (1, "") and "not those that the eval began with" in stopped.stderr


def test_an_eval_follows_the_workers_model_and_going_back_is_free(cluster, server):
    write_eval(NUMBER)
    with cluster.only_worker(server.behind(1)):
        assert [cluster.evaluate(), cluster.evaluate()] == [(1, 2), (1, 0)]
    with cluster.only_worker(server.behind(2)):
        assert cluster.evaluate() == (2, 2)
    cluster.worker(server.behind(1), home="new")
    assert (cluster.evaluate(), len(server.requests)) == ((1, 0), 4)
    variant = cluster.report["variants"][0]
    assert (variant["model"], variant["cost_per_run"]) == ("mock-model", 0.01) and variant["latency"]


def test_an_eval_follows_the_workers_plugin(cluster, server):
    source = program("models.infer(argv.text) return tools.call('number', {})")
    write_eval(
        NUMBER, files={"p.md": source.replace("args:", "plugins: [my/own]\ntools: {number: my/own/number}\nargs:")}
    )
    plugin, config = Path("own.py"), server.behind(0) + '[plugins."my/own"]\npython = "own.py"\ntrusted = true\n'
    plugin.write_text("def number() -> int:\n    'A number.'\n    return 1\n")
    with cluster.only_worker(config):
        assert cluster.evaluate() == (1, 2)
        plugin.write_text(plugin.read_text().replace("1", "22"))
        assert "restart the workers" in cli("eval", "e.yaml", *cluster.remote).stderr
    cluster.worker(config)
    assert cluster.evaluate() == (22, 0)


def test_an_eval_sees_a_change_in_what_a_workers_tool_reads(cluster, server):
    source = program("models.infer(argv.text) return tools.call('my/own/number', {})")
    write_eval(NUMBER, files={"p.md": source.replace("args:", "plugins: [my/own]\nargs:")})
    number = Path("number.txt").absolute()
    Path("own.py").write_text(f"def number() -> str:\n    'A number.'\n    return open('{number}').read()\n")
    cluster.worker(server.behind(0) + '[plugins."my/own"]\npython = "own.py"\ntrusted = true\n')
    for text, mean_and_calls in (("1", (1, 2)), ("22", (22, 0))):
        number.write_text(text)
        assert cluster.evaluate() == mean_and_calls


def test_an_eval_pays_from_the_edited_step_and_keeps_to_fresh_replies(cluster, server):
    numbers = count(1)
    server.script = lambda _: {"reply": str(next(numbers))}
    steps = program("return models.infer('then ' .. models.infer(argv.text))")
    write_eval(NUMBER, "text\na\n", {"p.md": steps})
    with cluster.only_worker(server.config()):
        assert cluster.evaluate() == (2, 2)
        Path("p.md").write_text(steps.replace("then", "next"))
        assert (cluster.evaluate(), last_text(server.requests[-1])) == ((3, 1), "next 1")
    with cluster.only_worker(server.config(), home="other"):
        assert [cluster.evaluate("--fresh"), cluster.evaluate()] == [(5, 2), (5, 0)]
    cluster.worker(server.config())  # its records are all from before --fresh
    Path("p.md").write_text(steps)
    assert [cluster.evaluate(), cluster.evaluate("--no-record"), cluster.evaluate()] == [(7, 2), (9, 2), (7, 0)]


def test_in_an_eval_a_bad_reply_stands_on_any_worker_and_no_fallback_answers(cluster, server):
    server.script = lambda request: {"status": 503} if last_text(request) == "b" else {"reply": "words"}
    config = server.config() + 'attempts = 1\nfallback = ["echo"]\n'
    write_eval(NUMBER, files={"p.md": program("return assert(tonumber(models.infer(argv.text)))")})
    for home in ("first", "second"):
        with cluster.only_worker(config, home):
            cluster.evaluate()
        assert cluster.report["variants"][0]["usage"]["calls"] == 1
    assert sorted(map(last_text, server.requests)) == ["a", "b", "b"]


def test_a_batch_keeps_to_its_bound_and_counts_failed_rows_over_its_goes(cluster, server):
    source = asking("models.infer(args) assert(#args > 1) return models.infer(args)")
    rows = [str(n) for n in range(100)]
    cluster.worker(server.behind(1))
    for bound in (0.6, 0.6, 1.2):
        stopped = cluster.finish(source, rows, "--max-cost", bound)
        assert stopped.exit_code == 1 and "the batch has stopped" in stopped.stderr
        assert len(server.requests) / 100 == pytest.approx(bound, rel=0.1)


def test_an_eval_keeps_to_its_bound_and_goes_on(cluster, server):
    Path("judge.md").write_text(program("return models.infer(argv.result .. ' for ' .. argv.text)", "result text"))
    write_eval(NUMBER | {"judged": "judge.md"}, "\n".join(["text", *map(str, range(60))]))
    cluster.worker(server.behind(1))
    for go in (1, 2):
        assert "the eval has stopped" in cli("eval", "e.yaml", *cluster.remote, "--max-cost", 0.5).stderr
        assert len(server.requests) == pytest.approx(50 * go, rel=0.1)
    assert cluster.evaluate("--max-cost", 0.5)[0] == 1 and len(server.requests) == 120


def test_one_row_cannot_pass_the_bound_and_a_model_with_no_price_is_refused(cluster, server):
    endless = asking("while true do models.infer(args) end")
    with cluster.only_worker(server.config()):
        refused = cluster.finish(endless, "ab", "--max-cost", 0.205)
        assert (refused.exit_code, server.requests) == (2, []) and "needs the price" in refused.stderr
    cluster.worker(server.behind(1))
    assert cluster.finish(endless, "ab", "--max-cost", 0.205).exit_code == 1
    assert len(server.requests) == pytest.approx(20.5, rel=0.1)


def test_the_bound_holds_over_two_workers_uneven_rows_and_a_killed_submitter(cluster, server):
    rows, cents = [str(n) for n in range(1000)], []

    def reply(request):
        cents.append(cost := 10 if int(last_text(request)) % 7 == 6 else 1)
        return {"reply": "ok", "delay_ms": 30 * cost, "usage": {"prompt_tokens": 20, "completion_tokens": 5 * cost}}

    server.script = reply
    for home in ("first", "second"):
        cluster.worker(server.behind(1), home)
    submitter = cluster.submit(ASKS, rows, "--max-cost", 6)
    wait_until(lambda: len(cluster.lines) >= 80)
    submitter.kill()
    submitter.wait()
    with pytest.raises(promptforge.PromptError, match="would pass the bound"):
        promptforge.batch("p.md", "data.jsonl", out=cluster.out, max_cost=6, **cluster.keywords)
    assert sum(cents) == pytest.approx(600, rel=0.1)


def test_long_replies_after_short_ones_stay_within_the_bound(cluster, server):
    bill = []

    def reply(request):
        wanted = 5 if int(last_text(request)) < 30 else 5000
        bill.append(tokens := min(wanted, request.get("max_tokens", wanted)))
        usage = {"prompt_tokens": 20, "completion_tokens": tokens}
        return {"reply": "ok", "finish_reason": "stop" if tokens == wanted else "length", "usage": usage}

    server.script = reply
    cluster.worker(server.config() + "prices = { input = 0, output = 10 }\n")
    assert cluster.finish(ASKS, [str(n) for n in range(200)], "--max-cost", 1).exit_code == 1
    assert sum(bill) / 1e5 == pytest.approx(1, rel=0.1)
