import pytest
from support.pipelines import source_of, step
from support.prompts import cli, prompt, section
from support.recorded import asking, calls_in, cli_json, fanning
from support.runtime import kill, run
from support.scripted import last_text

from promptforge.contract.limits import Limits
from promptforge.formats import load_program

pytestmark = pytest.mark.usefixtures("either_database")

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"><!-- $data \x1b[2J\x07"
USAGE = {"prompt_tokens": 7, "completion_tokens": 3}


def outline(steps):
    return [(step["name"], outline(step["steps"])) if step["kind"] == "section" else step["kind"] for step in steps]


def test_the_tree_has_sections_calls_var_and_the_store(server, write):
    server.script = lambda _: {"reply": HOSTILE, "usage": USAGE}
    main = "var.x = models.infer('one') fanout('### Arm', {1, 2}) store.write('f', 'kept')"
    source = asking(main, section("### Arm", "return models.infer('arm')"), section("## End", "var.x = 2"))
    cli("run", write("p.md", source))
    report = cli_json("runs", "show")
    assert outline(report["steps"]) == [("Main", ["chat", ("Arm", ["chat"]), ("Arm", ["chat"])]), ("End", [])]
    assert [step["var"] for step in report["steps"]] == [{"x": HOSTILE}, {"x": 2}]
    call = report["steps"][0]["steps"][0]
    assert call["request"] == {"role": "w", "messages": [{"role": "user", "content": "one"}]}
    assert (call["answer"]["text"], report["store"], report["usage"]["input_tokens"]) == (HOSTILE, {"f": "kept"}, 21)
    text = cli("runs", "show").stdout
    assert "w = mock-model, 7 tokens in, 3 out, cost unknown\n    user: one\n" in text and "store f: kept" in text
    assert "\x1b" not in text and "$data \\x07" in text


def test_a_run_that_died_in_endless_lua_can_be_shown(server, write, private_home):
    (private_home / "config.toml").write_text(server.config() + "[limits]\nlua_seconds = 0.5")
    cli("run", write("p.md", asking("models.infer('a') while true do end")))
    report = cli_json("runs", "show")
    assert (outline(report["steps"]), report["incomplete"]) == ([("Main", ["chat"])], None)
    assert report["error"]["kind"] == "Limit"


def test_the_list_is_newest_first(server, write):
    ids = [cli_json("run", write("p.md", prompt(lua)))["run"] for lua in ("return 1", "error('x')")]
    rows = [line.split() for line in cli("runs").stdout.splitlines()[1:]]
    assert [(row[0], row[3]) for row in rows] == [(ids[1], "failed"), (ids[0], "done")]
    assert "fits several runs" in cli("runs", "show", "2").stderr


@pytest.mark.parametrize(
    ("name", "source", "status", "result"),
    [
        ("p.md", asking("log('hi') store.write('f', 'kept') return models.infer('a')"), "done", "echo: a"),
        ("p.md", asking("log('hi') store.write('f', 'kept') models.infer('a') error('slip')"), "failed", None),
        ("p.yaml", source_of(step("tag_a", "small", "a")), "done", "echo: a"),
    ],
    ids=["done", "failed", "pipeline"],
)
def test_a_run_that_ended_is_shown_without_a_core(name, source, status, result, server, write, monkeypatch):
    cli("run", path := write(name, source))
    monkeypatch.setattr(type(load_program(path, Limits())), "new_core", lambda *_: pytest.fail("it made a core"))
    report = cli_json("runs", "show")
    assert (report["status"], report["result"], report["steps"][0]["status"]) == (status, result, status)
    assert [call["answer"]["text"] for call in calls_in(report["steps"])] == ["echo: a"]
    if name == "p.md":
        assert (report["logs"], report["store"]) == (["hi"], {"f": "kept"})
    assert cli("runs", "show").exit_code == cli("runs", "show", "--html=page.html").exit_code == 0
    if result:
        assert cli_json("resume")["result"] == result


def test_a_call_has_its_time_in_the_queue_and_each_attempt(server, write, private_home):
    (private_home / "config.toml").write_text(server.config(concurrency=1))
    server.script = [{"reply": "first"}, {"status": 503, "headers": {"Retry-After": "0"}}]
    cli("run", write("p.md", fanning(2)), "--concurrency=2")
    first, second = sorted(calls_in(cli_json("runs", "show")["steps"]), key=lambda call: len(call["attempts"]))
    missed, answered = second["attempts"]
    assert second["started"] < first["attempts"][0]["first_token"] <= missed["started"]
    assert "503" in missed["error"]["message"] and missed["ended"] <= answered["started"]
    assert answered["started"] <= answered["first_token"] <= answered["ended"] == second["ended"]


@pytest.mark.parametrize("status", ["killed", "interrupted"])
def test_a_call_that_was_under_way_and_each_resume_are_shown(status, server, write, monkeypatch):
    def is_second(event):
        return event.kind == "attempt" and event.effect.number == 1

    server.script = lambda request: {"delay_ms": 30_000} if last_text(request) == "b" else None
    write("p.md", asking("store.write('f', models.infer('a')) return models.infer('b')"))
    if status == "killed":
        kill(monkeypatch, "p.md", is_second)
    else:
        run("p.md", stop_when=is_second)
    report = cli_json("runs", "show")
    _, stopped = calls_in(report["steps"])
    assert (report["status"], report["store"], report["resumes"]) == (status, {"f": "echo: a"}, [])
    assert "answer" not in stopped and len(stopped["attempts"]) == 1
    assert (stopped["ended"] is None, "cancelled" in stopped) == (status == "killed", status == "interrupted")

    server.script = []
    cli("resume")
    report = cli_json("runs", "show")
    [resumed], (_, still_stopped, again) = report["resumes"], calls_in(report["steps"])
    assert still_stopped == stopped and again["answer"]["text"] == "echo: b"
    assert stopped["started"] <= resumed["at"] <= again["started"] and resumed["stopped_seconds"] > 0
    assert outline(report["steps"]) == [("Main", ["chat"] * 3)]


def test_a_var_and_a_store_too_large_to_keep_are_still_shown_and_saved(server, write, private_home, tmp_path):
    lua = """local lines = {}
for n = 1, 100000 do lines[n] = ('%050d'):format(n * n) end
var.text = table.concat(lines)
store.write('big', var.text)
return models.infer('a')"""
    cli("run", write("p.md", asking(lua)))
    text = "".join(f"{n * n:050d}" for n in range(1, 100_001))
    report = cli_json("runs", "show")
    assert report["steps"][0]["var"] == {"text": text} and report["store"] == {"big": text}
    assert sum(path.stat().st_size for path in private_home.glob("records.db")) < 100_000
    assert cli("resume", "--save=kept").stdout == "echo: a\n"
    assert (tmp_path / "kept/big").read_text() == text and len(server.requests) == 1
