"""A real Temporal server with real workers. `PROMPTFORGE_TEMPORAL` names the `temporal` program."""

import json
import os
import random
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest
from models.backend import free_port
from support import hostile
from support.prompts import PROGRAM, prompt
from support.scripted import ScriptedServer, last_text

ASKS = prompt('return models.infer(models.default("writer"), args)', front="models:\n  writer: {}")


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

    def worker(self, config=""):
        (self.folder / "worker.toml").write_text(config)
        words = ["worker", *self.remote, "--config", self.folder / "worker.toml", "--concurrency", 4]
        process = self.stack.enter_context(started(*PROGRAM, *words, stderr=subprocess.PIPE))
        assert b"Waiting for rows" in process.stderr.readline()
        return process

    def batch(self, source, rows, *words):
        (self.folder / "p.md").write_text(source)
        (self.folder / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        files = [self.folder / "p.md", self.folder / "data.jsonl", "--out", self.out]
        return self.stack.enter_context(started(*PROGRAM, "batch", *files, *words))

    def submit(self, source, rows, *words):
        return self.batch(source, rows, *self.remote, *words)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.read_bytes().split(b"\n")[:-1]] if self.out.exists() else []


@pytest.fixture
def cluster(address, tmp_path):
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
    cluster.out.unlink()
    cluster.worker()
    assert cluster.submit(source, rows).wait(120) == 1
    assert [line | {"run": None} for line in cluster.lines] == [line | {"run": None} for line in local]
    assert cluster.lines[4]["output"] == large[::-1]


def test_a_failed_row_is_tried_again_and_a_deleted_file_starts_afresh(cluster):
    with ScriptedServer([{"match": "b", "status": 400}]) as server:
        cluster.worker(server.config())
        assert [cluster.submit(ASKS, "ab").wait(60) for _ in range(2)] == [1, 0]
        assert len(server.requests) == 3
        cluster.out.unlink()
        assert cluster.submit(ASKS, "ab").wait(60) == 0
        assert len(server.requests) == 5


def test_hostile_rows_fail_alone_and_the_worker_still_exits(cluster):
    worker = cluster.worker(hostile.LIMITS)
    assert cluster.submit(hostile.PROMPT, [*hostile.WAYS, "a", "b"]).wait(60) == 1
    assert [line["ok"] for line in cluster.lines] == [False, False, False, True, True]
    worker.terminate()
    assert worker.wait(30) == 130
    assert b"Traceback" not in worker.stderr.read()
