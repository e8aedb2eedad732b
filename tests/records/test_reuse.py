import asyncio
import itertools

import pytest
from support.prompts import cli
from support.recorded import asked, asking, cli_json, fanning
from support.scripted import ScriptedServer, last_text

import promptforge

pytestmark = pytest.mark.usefixtures("either_database")


def numbering():
    numbers = itertools.count(1)
    return lambda _: {"reply": f"r{next(numbers)}"}


def test_only_changed_requests_are_sent(server, write):
    lua = "return models.infer(untrusted(sys.when .. sys.execution .. math.random(1e9))) .. models.infer('%s')"
    first = cli_json("run", write("p.md", asking(lua % "old")))
    asked(server)
    second = cli_json("run", write("p.md", asking(lua % "new")), "--reuse", first["run"])
    assert (asked(server), second["usage"]["calls"]) == (["new"], 1)
    assert second["result"] == first["result"].replace("echo: old", "echo: new") and second["run"] != first["run"]
    cli("runs", "rm", first["run"])
    assert "Replies reused: 2; model calls made: 0" in cli("run", "p.md", "--reuse", second["run"]).stderr


def test_identical_requests_pair_by_occurrence(server, write):
    server.script = numbering()
    repeats = "local out = '' for i = 1, %d do out = out .. models.infer('same') end return out"
    first = cli_json("run", write("p.md", asking(repeats % 2)))
    edited = write("p.md", asking("models.infer('new') " + repeats % 3))
    assert cli_json("run", edited, "--reuse", first["run"])["result"] == "r1r2r4"


def test_arms_keep_their_replies_when_an_edit_renumbers_them(server, write):
    server.script = numbering()
    source = fanning(12, "if item == 'x' then return models.infer('x') end return models.infer('same')")
    first = cli_json("run", write("p.md", source))
    assert cli_json("run", "p.md", "--reuse", first["run"])["result"] == first["result"]
    write("p.md", source.replace("local items", "fanout('### Arm', {'x'}) local items"))
    asked(server)
    assert cli_json("run", "p.md", "--reuse", first["run"])["result"] == first["result"]
    assert asked(server) == ["x"]


def test_another_models_replies_are_not_reused(server, write, private_home):
    first = cli_json("run", write("p.md", asking("return models.infer('a')")))
    for settings in ({"model": "other"}, {"temperature": 0.1}):
        (private_home / "config.toml").write_text(server.config(**settings))
        second = cli_json("run", "p.md", "--reuse", first["run"])
        assert second["usage"]["calls"] == 1 and "not reused" in second["warnings"][0]


def test_the_reply_that_failed_a_run_is_not_reused(server, write):
    server.script = [{"reply": "fine"}, {"reply": "cut", "finish_reason": "length"}]
    first = cli_json("run", write("p.md", asking("return models.infer('a') .. models.infer('b')")))
    assert cli_json("run", "p.md", "--reuse", first["run"])["result"] == "fineecho: b"


def test_a_resumed_run_goes_on_reusing(server, write):
    server.script = numbering()
    lua = "return models.infer('same') .. %s .. models.infer('same')"
    first = cli_json("run", write("p.md", asking(lua % "''")))
    server.script = lambda request: {"status": 400} if last_text(request) == "new" else None
    cli("run", write("p.md", asking(lua % "models.infer('new')")), "--reuse", first["run"])
    server.script = []
    assert cli_json("resume")["result"] == "r1echo: newr2"


def test_reuse_follows_the_chain_of_reused_runs(server, write):
    lua = "models.infer('plan') %s return models.infer('a') .. models.infer('b') %s"
    first = cli_json("run", write("p.md", asking(lua % ("", ".. error('late')"))))
    second = cli("run", write("p.md", asking(lua % ("error('early')", ""))), "--reuse", first["run"])
    second_id = cli_json("runs")[0]["id"]
    assert f"--reuse {second_id}" in second.stderr
    assert cli_json("run", write("p.md", asking(lua % ("", ""))), "--reuse", second_id)["result"] == "echo: aecho: b"
    assert asked(server) == ["plan", "a", "b"]


def test_another_servers_replies_are_not_reused(server, write, private_home):
    first = cli_json("run", write("p.md", asking("return models.infer('a')")))
    with ScriptedServer([{"reply": "from the other"}]) as other:
        (private_home / "config.toml").write_text(other.config())
        assert cli_json("run", "p.md", "--reuse", first["run"])["result"] == "from the other"


def test_last_is_this_files_latest_run(server, write, tmp_path, monkeypatch):
    server.script, source = numbering(), asking("return models.infer('same')")
    first = cli_json("run", write("p.md", source), "--reuse=last")
    assert (first["result"], first["warnings"]) == ("r1", ["this file has no earlier run, so no reply is reused"])
    assert cli_json("run", "p.md")["result"] == "r2"
    assert cli_json("run", write("other/p.md", source), "--reuse=last")["result"] == "r3"
    monkeypatch.chdir(tmp_path / "other")
    assert cli_json("run", "../p.md", "--reuse=last")["result"] == "r2"


def test_any_reply_is_reused_whatever_the_file_or_the_role_is_called(server, write):
    server.script = numbering()
    first = cli_json("run", write("p.md", asking("return models.infer('same') .. models.infer('same')")))
    other = asking("return models.infer('same') .. models.infer('same') .. models.infer('same')")
    other = other.replace("w:", "writer:").replace("'w'", "'writer'")
    second = cli_json("run", write("q.md", other), "--reuse", "any")
    assert (first["result"], second["result"], second["usage"]["calls"]) == ("r1r2", "r1r2r3", 1)
    assert cli_json("run", "q.md")["result"] == "r4r5r6", "nothing is reused unasked"
    assert cli_json("run", "q.md", "--reuse", "any")["result"] == "r4r5r6", "the newest replies win"


def test_any_takes_no_reply_of_another_model(server, write, private_home):
    cli_json("run", write("p.md", asking("return models.infer('a')")))
    (private_home / "config.toml").write_text(server.config(temperature=0.1))
    assert cli_json("run", "p.md", "--reuse", "any")["usage"]["calls"] == 1


def test_any_takes_the_replies_of_a_resumed_run(server, write):
    write("p.md", asking("return models.infer('a') .. models.infer('b')"))
    assert not cli_json("run", "p.md", "--max-calls", "1")["ok"]
    resumed = cli_json("resume", "--max-calls", "2")
    again = cli_json("run", "p.md", "--reuse", "any")
    assert (again["result"], again["usage"]["calls"]) == (resumed["result"], 0)


def test_a_removed_run_lends_nothing_to_the_run_that_takes_its_number(server, write):
    cli("runs", "rm", cli_json("run", write("p.md", asking("return models.infer('a')")))["run"])
    cli_json("run", write("q.md", asking("return models.infer('b')")))
    assert cli_json("run", "p.md", "--reuse", "any")["result"] == "echo: a"


def run_together(path, count, **options):
    async def main():
        runs = [promptforge.arun(path, reuse="any", **options) for _ in range(count)]
        return await asyncio.gather(*runs, return_exceptions=True)

    return asyncio.run(main())


def test_runs_under_way_send_an_identical_request_once(server, write):
    numbers = itertools.count(1)
    server.script = lambda _: {"reply": f"r{next(numbers)}", "delay_ms": 100}
    results = run_together(write("p.md", asking("return models.infer('same') .. models.infer('same')")), 20)
    assert {result.text for result in results} == {"r1r2"}
    assert sum(result.usage.calls for result in results) == 2


def test_a_shared_request_that_fails_fails_for_all_and_is_not_kept(server, write):
    server.script = lambda _: {"status": 400, "body": '{"error": {"message": "no"}}', "delay_ms": 200}
    path = write("p.md", asking("return models.infer('same')"))
    assert all(isinstance(error, promptforge.PromptError) for error in run_together(path, 5))
    server.script = numbering()
    assert promptforge.run(path, reuse="any").text == "r1"


def test_a_python_functions_replies_serve_only_its_own_run(write):
    path = write("p.md", asking("return models.infer('same')"))
    assert [promptforge.run(path, model=lambda _, word=word: word, reuse="any").text for word in "ab"] == ["a", "b"]


def test_recording_again_pays_only_for_what_changed_even_without_the_records(server, write):
    lua = "return models.infer('kept') .. models.infer('%s')"
    run = cli_json("run", write("p.md", asking(lua % "old")), "--record", "p.recording.yaml")["run"]
    cli("runs", "rm", run)
    write("p.md", asking(lua % "new"))
    asked(server)
    assert cli("test", "--update").exit_code == 0
    assert asked(server) == ["new"]
    assert cli("test").exit_code == 0
