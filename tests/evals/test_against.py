"""`--against`, `--markdown`, and a data set from real runs."""

import csv
import json
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support.evals import ASK, program, write_eval
from support.prompts import cli
from support.recorded import cli_json
from support.scripted import last_text

import promptforge

ROWS = "text,expected\n" + "".join(f"{n},echo: {n}\n" for n in range(12))
RIGHT = {"s": "result == row.expected"}


def git(*words):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false", *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def commit():
    git("init", "-q")
    git("add", "-A")
    git("commit", "-qm", "Start")


def breaking(count):
    return program(f"return models.infer(tonumber(argv.text) < {count} and 'x' .. argv.text or argv.text)")


@pytest.mark.parametrize(("count", "status"), [(0, 0), (2, 0), (8, 3)])
def test_only_a_fall_beyond_noise_fails_and_only_new_requests_are_paid_for(server, count, status):
    write_eval(RIGHT, ROWS)
    commit()
    cli("eval", "e.yaml")
    Path("p.md").write_text(breaking(count))
    before = git("status", "--porcelain"), git("diff")
    done = cli("eval", "e.yaml", "--against", "HEAD", "--json")
    assert (done.exit_code, len(server.requests)) == (status, 12 + count)
    assert (git("status", "--porcelain"), git("diff")) == before
    score = json.loads(done.stdout)["variants"][0]["scores"]["s"]
    assert [score["against"][key] for key in ("mean", "better", "worse")] == pytest.approx([-count / 12, 0, count])
    broken = [(own["row"], own["input"], own["before"], own["now"]) for own in score["broken_rows"]]
    assert broken == [(n + 1, str(n), f"echo: {n}", f"echo: x{n}") for n in range(count)]
    assert promptforge.evaluate("e.yaml", against="HEAD", out="o.jsonl").ok == (not status)
    assert len(Path("o.jsonl").read_text().splitlines()) == 12


def test_the_more_scores_there_are_the_larger_a_fall_must_be():
    write_eval(RIGHT | {"t": "true", "u": "true"}, ROWS)
    commit()
    Path("p.md").write_text(breaking(6))
    report = cli_json("eval", "e.yaml", "--against", "HEAD")
    against = report["variants"][0]["scores"]["s"]["against"]
    assert report["ok"] and (against["p"], against["adjusted_p"]) == pytest.approx((1 / 32, 3 / 32))


def test_a_file_that_the_prompt_uses_is_read_from_the_revision_even_if_it_is_gone(monkeypatch):
    def using(name):
        source = program(f"return prompts.require('./{name}').say(argv.text)")
        return source.replace("args:", "plugins: [promptforge/prompts]\nargs:")

    Path("sub").mkdir()
    monkeypatch.chdir("sub")
    write_eval(RIGHT, ROWS, {"p.md": using("old.lua")})
    Path("old.lua").write_text("return {say = function(text) return 'echo: ' .. text end}")
    monkeypatch.chdir("..")
    commit()
    Path("sub/old.lua").unlink()
    Path("sub/new.lua").write_text("return {say = function(text) return text end}")
    Path("sub/p.md").write_text(using("new.lua"))
    assert cli_json("eval", "sub/e.yaml", "--against", "HEAD")["variants"][0]["scores"]["s"]["against"]["mean"] == -1


def test_a_file_that_is_new_or_was_broken_is_named_and_the_others_are_compared():
    write_eval(RIGHT, ROWS, {"same.md": ASK, "broken.md": "---\nname: [\n---\n"})
    commit()
    write_eval(RIGHT, ROWS, {"same.md": ASK, "broken.md": ASK, "new.md": ASK})
    report = cli_json("eval", "e.yaml", "--against", "HEAD")
    assert [bool(own["scores"]["s"]["against"]) for own in report["variants"]] == [True, False, False]
    assert report["ok"] and len(report["notes"]) == 2 and "there is no file new.md" in report["notes"][1]


def test_a_judge_that_fails_on_the_older_version_cannot_hide_a_fall():
    Path("judge.md").write_text(program("return argv.result", "result"))
    write_eval({"s": "./judge.md"}, ROWS, {"p.md": program("return 'unreadable'")})
    commit()
    Path("p.md").write_text(program("return 'no'"))
    assert cli("eval", "e.yaml", "--against", "HEAD").exit_code == 1


def test_an_outage_is_no_fall(server, private_home):
    config = private_home / "config.toml"
    config.write_text(config.read_text().replace("prices =", "attempts = 1\nprices ="))
    write_eval(RIGHT, ROWS)
    commit()
    cli("eval", "e.yaml")
    Path("p.md").write_text(breaking(7))
    server.script = lambda request: {"status": 500} if last_text(request) in ("x0", "x3") else None
    done = cli("eval", "e.yaml", "--against", "HEAD")
    assert done.exit_code == 1 and "the provider failed 2 runs" in done.stderr


@pytest.mark.parametrize("revision", ["nowhere", "--output=x", "", "HEAD:p.md", "^HEAD", "HEAD..HEAD", "a\nb"])
def test_what_is_no_commit_is_refused_before_any_call(revision, server):
    write_eval(RIGHT)
    commit()
    assert (cli("eval", "e.yaml", f"--against={revision}").exit_code, server.requests) == (2, [])
    assert not git("status", "--porcelain")


def test_text_stays_text_in_a_summary_which_replaces_no_prompt(server):
    texts = ["<b>x</b> @team #1", "a | b \\| `c` ![i](u)", "```\n# title", "www.example.com *a* &amp;"]
    server.script = lambda request: {"reply": texts[int(last_text(request))]}
    write_eval(RIGHT, ROWS)
    cli("eval", "e.yaml", "--limit", 4, "--markdown", "s.md")
    blocks = MarkdownIt().enable("table").parse(Path("s.md").read_text())
    spans = [span for block in blocks for span in block.children or ()]
    assert {span.type for span in spans} == {"text", "code_inline"}
    in_code = {span.content.replace("\\ |", "\\|") for span in spans if span.type == "code_inline"}
    assert {" ".join(text.split()) for text in texts} <= in_code
    assert cli("eval", "e.yaml", "--limit", 4, "--markdown", "s.md").exit_code == 0
    assert (cli("eval", "e.yaml", "--markdown", "p.md").exit_code, Path("p.md").read_text()) == (2, ASK)


@pytest.mark.parametrize("name", ["runs.csv", "runs.xlsx", "runs.jsonl"])
def test_a_files_own_runs_become_the_next_evals_data(name, server):
    lua = "if argv.text == 'boom' then error('no') end models.infer(argv.text) return '{\"text\": \"x\", \"n\": 1}'"
    write_eval({"s": "true"}, files={"p.md": program(lua), "q.md": ASK})
    cli("eval", "e.yaml")
    for words in (["p.md", "-a", "text=é, one"], ["q.md", "-a", "text=q"], ["p.md", '{"text": "- two"}']):
        cli("run", *words)
    cli("run", "p.md", "-a", "text=boom")
    assert len(promptforge.runs(file="p.md")) == len(cli_json("runs", "--file", "p.md")) == 3
    assert cli("runs", "--file", "p.md", "--out", name).exit_code == 0
    assert cli("runs", "--file", "p.md", "--out", name).exit_code == 2
    Path("e.yaml").write_text(f"promptforge_eval: 1\nfiles: [p.md]\ndata: {name}\nscores: {{s: data.n == row.n}}")
    report = cli_json("eval", "e.yaml")
    score = report["variants"][0]["scores"]["s"]
    assert (score["mean"], score["unlabelled"], report["paid"]["calls"]) == (1, 1, 0)


def test_the_table_of_runs_has_the_input_and_no_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdefgh")
    Path("p.md").write_text(program("return '{\"n\": 1}'").replace("args:", "input: {path: a, description: d}\nargs:"))
    promptforge.run("p.md", {"text": "sk-0123456789abcdefgh"}, input="a letter")
    cli("runs", "--file", "p.md", "--out", "r.csv")
    header, row = csv.reader(Path("r.csv").read_text("utf-8-sig").splitlines())
    assert (header, row[1:]) == (["run", "text", "input", "result", "n"], ["<key>", "a letter", '{"n": 1}', "1"])
