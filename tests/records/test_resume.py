import shutil
import subprocess

import pytest
from support.pipelines import source_of, step, val
from support.prompts import PROGRAM, cli, section
from support.recorded import asked, asking, calls_in, cli_json, fanning
from support.runtime import in_records
from support.scripted import last_text

pytestmark = pytest.mark.usefixtures("either_database")

REFUSED = {"status": 400, "body": "no"}
THREE = asking("log('hello') return models.infer('a') .. models.infer('b') .. models.infer('c')")


def refusing(*texts):
    return lambda request: REFUSED if last_text(request) in texts else None


def test_only_the_failed_call_is_tried_again(server, write):
    server.script = refusing("b")
    failed = cli("run", write("p.md", THREE))
    run = cli_json("runs")[0]
    assert f"promptforge resume {run['id']}" in failed.stderr and run["status"] == "failed"
    assert not cli_json("resume")["ok"]
    server.script = refusing("c")
    assert not cli_json("resume")["ok"]
    server.script = refusing()
    done = cli_json("resume", run["id"][-5:])
    assert (done["result"], done["logs"], done["run"]) == ("echo: aecho: becho: c", ["hello"], run["id"])
    assert (asked(server), done["usage"]["calls"]) == (["a", "b", "b", "b", "c", "c"], 3)
    retried = [call["id"] for call in calls_in(cli_json("runs", "show")["steps"]) if "retried" in call]
    assert retried == ["0#1", "0#1", "0#2"]


def test_a_failure_that_the_prompt_caught_stays(server, write):
    server.script = refusing("a", "b")
    cli("run", write("p.md", asking("return tostring(pcall(models.infer, 'a')) .. models.infer('b')")))
    server.script = refusing()
    assert cli_json("resume")["result"] == "falseecho: b"
    assert asked(server) == ["a", "b", "b"]


def test_answers_after_the_failed_one_are_used_in_a_second_resume_too(server, write):
    lua = """local first = tasks.join({tasks.spawn('### Task')})[1]
local later = models.infer('later') .. models.infer('later still')
if not first.ok then error(first.result) end
return first.result .. later .. models.infer('last')"""
    server.script = refusing("task", "last")
    cli("run", write("p.md", asking(lua, section("### Task", "return models.infer('task')"))))
    server.script = refusing("last")
    assert not cli_json("resume")["ok"]
    server.script = refusing()
    done = cli_json("resume")
    assert (done["result"], done["usage"]["calls"]) == ("echo: taskecho: laterecho: later stillecho: last", 4)
    assert asked(server) == ["task", "later", "later still", "task", "last", "last"]


def test_one_resume_gets_past_tasks_that_failed_together(server, write):
    lua = """local handles, out = {}, ''
for i = 1, 4 do handles[i] = tasks.spawn('### Task', {input = tostring(i)}) end
for _, own in ipairs((tasks.join(handles))) do out = out .. (own.ok and own.result or error(own.result)) end
return out"""
    failures = {"1": REFUSED, "2": {"status": 404}, "4": {"reply": "cut", "finish_reason": "length"}}
    server.script = lambda request: failures.get(last_text(request))
    cli("run", write("p.md", asking(lua, section("### Task", "return models.infer(args)"))))
    server.script = refusing()
    asked(server)
    assert cli_json("resume")["result"] == "echo: 1echo: 2echo: 3echo: 4"
    assert sorted(asked(server)) == ["1", "2", "4"]


def test_a_call_limit_counts_earlier_calls_and_can_be_raised(server, write):
    assert cli_json("run", write("p.md", fanning(12)), "--max-calls=5")["error"]["kind"] == "Limit"
    assert (cli_json("resume")["error"]["kind"], len(server.requests)) == ("Limit", 5)
    assert (cli_json("resume", "--max-calls=11")["error"]["kind"], len(server.requests)) == ("Limit", 11)
    assert (cli_json("resume", "--max-calls=12")["usage"]["calls"], len(set(asked(server)))) == (12, 12)


def test_a_raised_limit_in_the_configuration_is_honoured(server, write, private_home):
    (private_home / "config.toml").write_text(server.config() + "[limits]\nfanout_items = 2")
    assert cli_json("run", write("p.md", fanning(3)))["error"]["kind"] == "Limit"
    (private_home / "config.toml").write_text(server.config())
    assert cli_json("resume")["ok"]
    assert len(list(calls_in(cli_json("runs", "show")["steps"]))) == 3


def test_a_failed_command_runs_again_unasked_in_the_same_folder(server, write, tmp_path, monkeypatch):
    write(
        "p.yaml",
        source_of(step("tag_a", "cmd", "echo x >> count"), step("tag_b", "cmd", ". ./later{a}", val("a", "tag_a"))),
    )
    assert not cli_json("run", "p.yaml")["ok"]
    write("later", "echo here now")
    monkeypatch.chdir("/")
    assert cli("resume", "--no-input").stdout == "here now\n"
    assert (tmp_path / "count").read_text() == "x\n"


def test_a_pipeline_does_not_go_on_in_another_folder(server, write, tmp_path, monkeypatch):
    monkeypatch.chdir(write("gone/p.yaml", source_of(step("tag_a", "cmd", "false"))).parent)
    cli("run", "p.yaml")
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("gone")
    assert "no longer exists" in cli("resume").stderr


def test_it_keeps_the_text_inputs_models_and_destinations(server, write, tmp_path, monkeypatch):
    front = "input: {path: in.txt, description: i}\noutput: {path: out.txt, description: o}"
    write("p.md", asking("store.write('out.txt', models.infer(store.read('in.txt') .. args))", front=front))
    write("c.toml", server.config() + server.config().replace("mock-model", "second"))
    server.script = refusing("in word")
    destinations = ["--output=o.txt", "--save=kept", "--record=p.recording.yaml"]
    cli("run", "p.md", "word", "--config=c.toml", "-msecond", "--input", write("i", "in "), *destinations)
    source, server.script = (tmp_path / "p.md").read_text(), refusing()
    write("p.md", "spoilt")
    write("i", "spoilt")
    monkeypatch.chdir("/")
    assert "the file has changed" in cli("resume").stderr
    assert [request["model"] for request in server.requests] == ["second", "second"]
    assert (tmp_path / "o.txt").read_text() == (tmp_path / "kept/out.txt").read_text() == "echo: in word"
    assert cli("test", write("p.md", source)).exit_code == 0

    write("o.txt", "edited since")
    assert "complete already" in cli("resume").stderr
    assert ((tmp_path / "o.txt").read_text(), len(server.requests)) == ("edited since", 2)


def test_another_model_can_take_over(server, write, private_home):
    (private_home / "config.toml").write_text(server.config() + server.config().replace("mock-model", "second"))
    server.script = refusing("b")
    cli("run", write("p.md", THREE))
    server.script = refusing()
    assert cli_json("resume", "-m", "second")["warnings"] == ["role `w` goes on with second, in place of mock-model"]
    assert [request["model"] for request in server.requests] == ["mock-model", "mock-model", "second", "second"]


def test_an_action_goes_on_with_its_vibe_action_nodes(server, write, private_home, monkeypatch):
    (private_home / "config.toml").unlink()
    node = f"provider: vllm, host: '{server.base}', model: node, api_key: sk-private-key, role: small"
    node += ", timeout_secs: 9, temperature: 0, seed: 1, num_ctx: 4096, num_predict: 99"
    monkeypatch.setenv("VIBE_CONFIG", str(write("vibe.yaml", f"version: 0.0.4\ncluster: [{{{node}}}]")))
    monkeypatch.setenv("VIBE_ACTION_PATH", str(write("actions/t.yaml", source_of(step("tag_a", "small", "a"))).parent))
    server.script = refusing("a")
    assert cli("do", "t").exit_code == 1
    server.script = refusing()
    monkeypatch.delenv("VIBE_CONFIG")
    assert cli_json("resume")["result"] == "echo: a"
    assert server.requests[-1]["model"] == "node"
    stored = in_records("SELECT header FROM runs UNION SELECT entries FROM log UNION SELECT data FROM blobs")
    assert not any(b"sk-private-key" in data for [data] in stored)


def test_a_run_that_one_process_resumes_is_refused_to_another(server, write):
    server.script = refusing("b")
    cli("run", write("p.md", THREE))
    rivals = []

    def with_a_rival(request):
        if last_text(request) == "b":
            rivals.append(subprocess.run([*PROGRAM, "resume"], capture_output=True, text=True, check=False, timeout=60))

    server.script = with_a_rival
    assert cli_json("resume")["ok"]
    assert [(rival.returncode, "is still running" in rival.stderr) for rival in rivals] == [(1, True)]


def test_nothing_to_resume(server, write):
    cli("run", write("p.md", THREE), "--no-record")
    assert (cli("resume").exit_code, cli("resume").stderr) == (2, "error: no run has been recorded\n")
    assert "no recorded run `x%`" in cli("resume", "x%").stderr
