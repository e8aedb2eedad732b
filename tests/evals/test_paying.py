"""An eval pays only for what changed."""

import json
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from support.evals import ASK, program, write_eval
from support.prompts import cli
from support.recorded import cli_json
from support.scripted import last_text

import promptforge
from promptforge.base.folders import data_folder

RIGHT = {"right": "result == row.expected"}
STEPS = "local a = models.infer('1 ' .. argv.text) local b = models.infer('2 ' .. a) return models.infer('3 ' .. b)"


@pytest.fixture
def sent(server):
    """Runs the eval, and gives the requests that it made."""

    def sent(*words):
        before = len(server.requests)
        report = cli_json("eval", "e.yaml", *words)
        assert "variants" in report, report
        sent.report = report
        return sorted(map(last_text, server.requests[before:]))

    return sent


def test_a_new_score_other_columns_and_moved_rows_cost_nothing(sent):
    write_eval(RIGHT)
    assert sent() == ["a", "b"]
    first = sent.report["variants"][0]
    write_eval(RIGHT | {"length": "#result"}, "text,expected\nc,x\nb,echo: b\na,echo: a\n")
    assert sent() == ["c"]
    assert sent.report["variants"][0]["scores"]["right"]["mean"] == pytest.approx(2 / 3)
    assert sent() == []
    variant = sent.report["variants"][0]
    assert (variant["usage"]["calls"], sent.report["paid"]["calls"]) == (3, 0)
    assert variant["cost_per_run"] == pytest.approx(0.0011) == first["cost_per_run"]


def test_an_edit_to_step_three_pays_from_step_three_and_undoing_it_is_free(sent, server):
    server.script = lambda request: {"reply": last_text(request)[-1], "delay_ms": 100 * (last_text(request) < "4")}
    write_eval(RIGHT, files={"p.md": program(STEPS)})
    assert len(sent()) == 6
    Path("p.md").write_text(program(STEPS.replace("'3 ", "'4 ")))
    assert sent() == ["4 a", "4 b"]
    variant = sent.report["variants"][0]
    assert (variant["usage"]["calls"], variant["paid"]["calls"]) == (6, 2)
    assert variant["latency"]["median"] >= 0.1  # of the reused calls, as they were when they were made
    Path("p.md").write_text(program(STEPS))
    assert sent() == []


def test_naming_the_default_model_beside_another_pays_only_for_the_other(sent):
    write_eval(RIGHT, files={"p.md": ASK, "q.md": program("return models.infer('q ' .. argv.text)")})
    assert len(sent()) == 4
    write_eval(
        RIGHT,
        files={"p.md": ASK, "q.md": program("return models.infer('q ' .. argv.text)")},
        more="models: [small, big]\n",
    )
    assert len(sent()) == 4
    names = [(own["file"], own["model"], own["paid"]["calls"]) for own in sent.report["variants"]]
    assert names == [("p.md", "small", 0), ("p.md", "big", 2), ("q.md", "small", 0), ("q.md", "big", 2)]


def test_repeats_are_samples_of_their_own_equal_rows_share_one_and_fresh_ones_replace_them(sent, server):
    numbers = count(1)
    server.script = lambda _: {"reply": str(next(numbers))}
    write_eval({"n": "tonumber(result)"}, "text\na\na\n")
    for words, calls, mean in [([], 1, 1), (["--repeat", 2], 1, 1.5), (["--repeat", 2, "--fresh"], 2, 3.5)]:
        assert len(sent(*words)) == calls
        assert sent.report["variants"][0]["scores"]["n"]["mean"] == mean
    Path("p.md").write_text(ASK + "\n")
    assert sent("--repeat", 2) == []
    assert sent.report["variants"][0]["scores"]["n"]["mean"] == 3.5


def test_a_judge_gets_its_columns_is_the_same_for_all_and_is_reused(sent, server):
    judge = program("return models.infer('judge ' .. argv.result .. '/' .. argv.expected)", "result expected")
    Path("judge.md").write_text(judge)
    server.script = lambda request: (
        {"reply": "Yes." if last_text(request) == "judge echo: a/echo: a" else "no"}
        if "judge" in last_text(request)
        else None
    )
    write_eval({"fair": "./judge.md"}, more="models: [big]\n")
    assert sent() == ["a", "b", "judge echo: a/echo: a", "judge echo: b/other"]
    assert {(last_text(own)[0], own["model"]) for own in server.requests} == {
        ("a", "big"),
        ("b", "big"),
        ("j", "small"),
    }
    assert sent.report["variants"][0]["scores"]["fair"]["mean"] == 0.5
    assert (sent.report["variants"][0]["usage"]["calls"], sent.report["paid"]["calls"]) == (2, 4)
    assert sent() == []
    Path("judge.md").write_text(judge.replace("'/'", "'|'"))
    assert sent() == ["judge echo: a|echo: a", "judge echo: b|other"]


@pytest.mark.parametrize("lua", ["json.infer(argv.text, {type = 'object'})", "json.decode(models.infer(argv.text))"])
def test_a_bad_reply_stands_and_is_not_paid_for_again(sent, lua):
    write_eval(RIGHT, files={"p.md": program(f"return {lua}").replace("args:", "plugins: [promptforge/json]\nargs:")})
    calls = len(sent())
    assert calls and sent() == []
    assert (sent.report["variants"][0]["failed"], sent.report["variants"][0]["usage"]["calls"]) == (2, calls)


def test_a_call_that_the_server_refused_is_tried_again(sent, server):
    server.script = [{"match": "2 echo: 1 a", "status": 400}]
    write_eval(RIGHT, files={"p.md": program(STEPS)})
    sent()
    assert sent.report["variants"][0]["failed"] == 1
    assert [text[0] for text in sent()] == ["2", "3"]
    assert sent.report["variants"][0]["failed"] == 0


def test_all_variants_share_the_bound_and_a_stopped_eval_gives_no_figures_and_goes_on(sent, server):
    write_eval(RIGHT, "text,expected\n" + "".join(f"t{n},x\n" for n in range(20)), more="models: [small, big]\n")
    stopped = cli("eval", "e.yaml", "--max-cost", 0.01)
    assert (stopped.exit_code, stopped.stdout) == (1, "") and "the eval has stopped" in stopped.stderr
    assert 0 < len(server.requests) <= 10
    sent()
    assert len(server.requests) == 40


def test_a_limit_runs_the_first_rows_and_no_record_keeps_nothing(sent, private_home):
    write_eval(RIGHT)
    assert sent("--limit", 1, "--no-record") == ["a"]
    assert [path.name for path in private_home.iterdir()] == ["config.toml"]
    assert (sent("--limit", 1), sent()) == (["a"], ["b"])


def test_a_row_that_another_eval_is_running_stops_this_one_and_is_not_counted_as_failed(sent, server):
    write_eval(RIGHT, "text,expected\na,x\n")
    refusals = []

    def run_another(_):
        with pytest.raises(promptforge.PromptError) as refusal:
            promptforge.evaluate("e.yaml")
        refusals.append(refusal.value.message)

    server.script = run_another
    assert sent() == ["a"] and refusals == ["this eval is running in another process"]


def test_a_fallback_never_answers_for_the_model_that_is_measured(sent, server, private_home):
    config = private_home / "config.toml"
    config.write_text(config.read_text().replace("prices =", 'fallback = ["big"]\nprices =', 1))
    server.script = lambda request: {"status": 401} if request["model"] == "small" else None
    write_eval(RIGHT, more="models: [small]\n")
    stopped = cli("eval", "e.yaml")
    assert (stopped.exit_code, stopped.stdout) == (1, "") and "the eval has stopped" in stopped.stderr
    assert {request["model"] for request in server.requests} == {"small"}


def test_a_fresh_eval_that_stops_goes_on_with_no_old_reply_and_pays_nothing_twice(sent, server):
    write_eval(RIGHT, "text,expected\n" + "".join(f"t{n},x\n" for n in range(40)))
    sent()
    assert "run the command again without --fresh" in cli("eval", "e.yaml", "--fresh", "--max-cost", 0.005).stderr
    sent()
    assert len(server.requests) == 80


def test_a_fresh_eval_of_the_first_rows_leaves_the_others_their_replies(sent):
    write_eval(RIGHT)
    assert (sent(), sent("--fresh", "--limit", 1), sent()) == (["a", "b"], ["a"], [])


PIPELINE = """version: 0.0.2
name: p
about: d
args: [{name: text, input: string}]
actions:
- {tag: policy, run: cmd, action: 'read policy < policy.txt; printf %s $policy'}
- {tag: out, run: small, action: '{policy} {text}', val: [{name: policy, data: policy}, {name: text, data: text}]}
"""


def test_a_change_in_what_a_command_reads_is_seen_and_an_unchanged_one_is_free(sent):
    write_eval({"strict": "result:find('strict') ~= nil"}, files={"p.yaml": PIPELINE})
    Path("policy.txt").write_text("lenient")
    assert sent() == ["lenient a", "lenient b"]
    assert sent() == sent() == sent() == []
    assert sent.report["variants"][0]["latency"] and sent.report["variants"][0]["usage"]["calls"] == 2
    Path("policy.txt").write_text("strict")
    assert sent() == ["strict a", "strict b"]
    assert sent() == [] and sent.report["variants"][0]["scores"]["strict"]["mean"] == 1
    Path("policy.txt").write_text("lenient")
    assert sent() == [] and sent.report["variants"][0]["scores"]["strict"]["mean"] == 0


def test_another_function_of_the_same_name_is_another_model():
    write_eval({"one": "result == 'one'"})
    calls = []

    def answering(reply):
        return lambda messages: calls.append(messages) or reply

    models = [answering("one"), answering("one"), answering("two"), lambda _: "one", lambda _: "two"]
    means = [promptforge.evaluate("e.yaml", model=own).variants[0]["scores"]["one"]["mean"] for own in models]
    assert (means, len(calls)) == ([1, 1, 0, 1, 0], 6)


def test_a_runs_warning_is_told_once_and_again_when_its_result_is_stored(server):
    server.script = lambda _: {"reply": "cut", "finish_reason": "length"}
    write_eval(RIGHT, files={"p.md": program("models.use('m', {max_tokens = 1}) return models.infer(argv.text)")})
    for _ in range(2):
        [warning] = [own for own in promptforge.evaluate("e.yaml").warnings if ": warning: " in own]
        assert warning.startswith("p.md, row ") and "cut off" in warning


def test_a_batchs_replies_serve_an_eval_and_random_numbers_do_not_defeat_reuse(sent):
    write_eval(RIGHT)
    assert cli("batch", "p.md", "d.csv", "--out", "out.jsonl").exit_code == 0
    assert sent() == []
    draws = program("return models.infer(argv.text .. math.random(1 << 40))")
    Path("p.md").write_text(draws)
    assert len(sent()) == 2
    Path("p.md").write_text(draws + "\n")
    assert sent() == []


def test_each_eval_keeps_its_own_figures_and_scores_see_what_it_masks(sent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdefgh")
    for score in ("result:find('sk%-0') ~= nil", "false"):
        write_eval({"s": score}, "text\nsk-0123456789abcdefgh\n", {"p.md": program("return argv.text")})
        sent("--out", "o.jsonl")
    with closing(sqlite3.connect(data_folder() / "records.db")) as records:
        endings = [json.loads(ending) for [ending] in records.execute("SELECT ending FROM jobs ORDER BY started")]
        lines = b"".join(line for [line] in records.execute("SELECT line FROM job_rows"))
    assert [ending["figures"]["variants"][0]["scores"]["s"]["mean"] for ending in endings] == [1, 0]
    assert b"<key>" in lines and b"0123456789" not in lines + Path("o.jsonl").read_bytes()
