"""A batch under way: its limit, signals and rows that misbehave."""

import subprocess
import threading
import time
from collections import Counter

import pytest
from support import hostile
from support.pipelines import source_of, step
from support.prompts import PROGRAM, prompt, section
from support.scripted import ScriptedServer, last_text
from support.signals import KILLED_BY_PARENT, OWN_CONSOLE, ask_to_end

WRITER = "models:\n  writer: {}"
ASKS = prompt('return models.infer(models.default("writer"), args)', front=WRITER)


def numbers(count):
    return "text\n" + "".join(f"{n}\n" for n in range(count))


def command(batch, source, data, *words):
    return [*PROGRAM, "batch", batch.write("p.md", source), batch.write("data.csv", data), "--out", batch.out, *words]


class CountingServer(ScriptedServer):
    def __init__(self):
        super().__init__()
        self.busy, self.most, self.counting = 0, 0, threading.Lock()

    def step_for(self, request):
        with self.counting:
            self.busy += 1
            self.most = max(self.most, self.busy)
        time.sleep(0.05)
        with self.counting:
            self.busy -= 1
        return super().step_for(request)


@pytest.mark.parametrize("rows", [1, 6])
def test_rows_and_their_arms_share_one_limit(batch, private_home, rows):
    arm = section("### Arm", 'return models.infer(models.default("writer"), tostring(item))')
    source = prompt('return tostring(#fanout("### Arm", {1, 2, 3, 4, 5, 6}))', arm, front=WRITER)
    with CountingServer() as server:
        (private_home / "config.toml").write_text(server.config())
        done = batch(source, numbers(rows), "--concurrency", "3")
    assert batch.results == ["6"] * rows
    assert server.most == 3
    assert f"{6 * rows} model calls" in done.stderr


@pytest.mark.parametrize(
    ("stop", "status"), [(subprocess.Popen.kill, KILLED_BY_PARENT), (ask_to_end, 130)], ids=["kill", "terminate"]
)
def test_a_stopped_batch_ends_with_each_row_once_and_redoes_no_success(batch, private_home, stop, status):
    with ScriptedServer(lambda request: {"reply": last_text(request), "delay_ms": 10}) as server:
        (private_home / "config.toml").write_text(server.config())
        words = command(batch, ASKS, numbers(300), "--concurrency", "4")
        with subprocess.Popen(words, stderr=subprocess.DEVNULL, **OWN_CONSOLE) as process:
            while len(server.requests) < 40 and process.poll() is None:
                time.sleep(0.005)
            stop(process)
        finished = batch.results
        assert process.returncode == status and 0 < len(finished) < 300
        assert batch(ASKS, None).exit_code == 0
    assert batch.results == [str(n) for n in range(300)]
    asked = Counter(map(last_text, server.requests))
    assert {asked[text] for text in finished} == {1} and asked.total() <= 304


def test_hostile_rows_fail_alone_and_the_process_exits(batch, private_home):
    (private_home / "config.toml").write_text(hostile.LIMITS)
    words = command(batch, hostile.PROMPT, "\n".join(["text", *hostile.WAYS, *"abc"]), "--concurrency", "4")
    assert subprocess.run(words, capture_output=True, timeout=60).returncode == 1
    assert [line["ok"] for line in batch.lines[:3]] == [False] * 3
    assert batch.results[3:] == ["fine a", "fine b", "fine c"]


def test_a_command_that_asks_first_runs_only_with_yes(batch):
    word = {"name": "word", "input": "string"}
    source = source_of(step("tag_a", "cmd", f": > {batch.folder.as_posix()}/ran", ask=True), args=[word])
    assert batch(source, "word\na\n", file="p.yaml").exit_code == 1
    assert not (batch.folder / "ran").exists()
    assert batch(source, None, "--yes", file="p.yaml").exit_code == 0
    assert (batch.folder / "ran").exists()


def test_the_rows_warnings_are_told_once_since_a_table_has_none(batch):
    batch.out = batch.folder / "out.csv"
    lua = "if args ~= 'fine' then tasks.spawn('### Lost') store.exists('x') end return args"
    ran = batch(prompt(lua, section("### Lost", "error('gone')")), "text\nfine\na\nb\n")
    assert ran.exit_code == 0 and ran.stderr.count("nothing waited on it") == 1
    assert "row 2: warning: " in ran.stderr and f"2 rows had warnings, which are in {batch.out}.jsonl" in ran.stderr


@pytest.mark.parametrize("name", ["data.csv", "p.md"])
def test_results_never_take_the_place_of_the_data_or_the_prompt(batch, name):
    batch.out = batch.folder / name
    ran = batch(prompt("return args"), "text\na\n")
    assert ran.exit_code == 2 and "which the batch reads" in ran.stderr and "delete" not in ran.stderr
