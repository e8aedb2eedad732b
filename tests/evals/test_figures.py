"""What goes into the figures: missing labels, failures, identical rows, variants, and a judge beside people."""

import csv
import json
import random
from pathlib import Path

import pytest
from support.evals import ASK, SAY, program, write_eval
from support.prompts import cli
from support.recorded import cli_json
from support.scripted import last_text

FILES = {"p.md": SAY}
REPEAT_RESULT = program("return argv.result", "result")


def write_rows(scores, rows, files=FILES, more=""):
    write_eval(scores, "".join(json.dumps(row) + "\n" for row in rows), files, more, "d.jsonl")


def first_score(*words):
    return next(iter(cli_json("eval", "e.yaml", *words)["variants"][0]["scores"].values()))


def write_variants(*variants):
    Path("d.csv").write_text("text,expected\n" + "".join(f"{n},big\n" for n in range(10)))
    listed = "".join(f"  - {variant}\n" for variant in variants)
    Path("e.yaml").write_text(
        f"promptforge_eval: 1\ndata: d.csv\nscores:\n  s: result == row.expected\nvariants:\n{listed}"
    )


@pytest.mark.parametrize(
    ("answer", "label", "is_right"),
    [
        (["a", {"b": 1}], ["a", {"b": "1"}], True),
        (["a", "b"], '["a", "b"]', True),
        (["a", "b"], ["b", "a"], False),
        (["a"], ["a", "b"], False),
        ({"a": False}, {}, False),
        (True, " Yes", True),
        (True, 1, True),
        (False, "0", True),
        (False, "yes", False),
        ("yes", "true", False),
        (None, "a", False),
    ],
)
def test_equality_goes_by_contents(answer, label, is_right):
    rows = [{"text": json.dumps({"x": answer}), "y": label}]
    write_rows({"same": "data.x == row.y", "other": "data.x ~= row.y"}, rows)
    scores = cli_json("eval", "e.yaml")["variants"][0]["scores"]
    assert (scores["same"]["mean"], scores["other"]["mean"]) == (is_right, not is_right)
    assert scores["same"]["confusions"] == ([] if is_right else [{"expected": label, "got": answer, "rows": 1}])


def test_lists_against_cells_that_spell_none_are_an_error():
    write_rows({"s": "data.x == row.y"}, [{"text": '{"x": ["a", "b"]}', "y": "a, b"}])
    assert "write each cell as JSON" in cli_json("eval", "e.yaml")["errors"][0]


@pytest.mark.parametrize(
    ("expression", "mean", "unlabelled"),
    [
        ("data.x == row.y", 0, 3),
        ("row['y'] == data.x and #result > 0", 0, 3),
        ("data.x == row.y or data.x == row.z", 0, 2),
        ("(data.x or '') == (row.y or '')", 0.75, 0),
        ("row.y == nil or data.x == row.y", 0.5, 0),
    ],
)
def test_a_row_without_a_label_is_left_out_unless_the_score_provides_for_it(expression, mean, unlabelled):
    rows = [{"text": '{"x": "a"}', "y": "b"}, {"text": "{}", "y": ""}, {"text": "{ }"}, {"text": "[]", "z": "c"}]
    write_rows({"s": expression}, rows)
    score = first_score()
    assert (score["mean"], score["unlabelled"]) == (mean, unlabelled)
    assert ("left out of s" in cli("eval", "e.yaml").stderr) == bool(unlabelled)


def test_confusions_and_recall_need_no_syntax():
    pairs = [("bug", "bug"), ("Bill", "bug"), ("BILL", "bug"), ("boom", "bug"), ("bill", "bill"), ("idea", "bill")]
    write_rows({"s": "row.y == result:lower()"}, [{"text": text, "y": label} for text, label in pairs])
    score = first_score("--repeat", 2, "--out", "o.jsonl")
    assert [tuple(own.values()) for own in score["confusions"]] == [("bug", "bill", 2), ("bill", "idea", 1)]
    assert [tuple(own.values()) for own in score["recall"]] == [("bug", 0.25, 4), ("bill", 0.5, 2)]
    assert json.loads(Path("o.jsonl").read_text().splitlines()[2])["compared"] == {
        "s": {"expected": "bug", "got": "bill"}
    }


@pytest.mark.parametrize(("answer", "mean"), [("-4", -4), ("-0.5", -0.5), ("boom", 0)])
def test_a_failed_run_neither_raises_a_mean_nor_meets_a_requirement(answer, mean):
    write_rows({"s": "tonumber(result)"}, [{"text": answer}, {"text": "boom"}], more="require: {s: -1}\n")
    assert (first_score()["mean"], cli("eval", "e.yaml").exit_code) == (mean, 3)


@pytest.mark.parametrize(("least", "status"), [(0.3, 0), (0.6, 1), (0.9, 3)])
def test_an_outage_is_an_error_only_if_it_could_change_the_verdict(server, private_home, least, status):
    config = private_home / "config.toml"
    config.write_text(config.read_text().replace("prices =", "attempts = 1\nprices ="))
    server.script = lambda request: {"status": 500} if last_text(request) == "down" else {"reply": last_text(request)}
    write_eval({"s": "result == 'a'"}, "text\na\nb\ndown\n", more=f"require: {{s: {least}}}\n")
    done = cli("eval", "e.yaml")
    assert (done.exit_code, "the provider failed 1 run" in done.stderr) == (status, status == 1)


def test_a_reply_that_a_filter_cut_short_is_asked_for_again(server):
    server.script = [{"reply": "ech", "finish_reason": "content_filter"}]
    write_eval({"s": "true"}, "text\na\n")
    assert [cli_json("eval", "e.yaml")["variants"][0]["failed"] for _ in range(3)] == [1, 0, 0]
    assert len(server.requests) == 2


def test_identical_rows_are_one_sample_whatever_their_ids():
    files = {"p.md": SAY, "q.md": program("return 'ok'")}
    write_rows({"s": "result == 'ok'"}, [{"id": n, "text": "same" if n else "ok"} for n in range(11)], files)
    report = cli_json("eval", "e.yaml")
    score = report["variants"][1]["scores"]["s"]
    assert score["difference"]["within_noise"] and score["low"] < 0.35 and "2 of the 11 rows" in report["notes"][0]


def test_variants_have_their_own_roles_and_arguments_and_the_cheapest_good_one_is_chosen(server):
    lua = "if tonumber(argv.text) < tonumber(argv.least) then return models.infer(m, 'x' .. argv.text) end "
    lua += "return models.infer(strong, argv.text) and models.infer(strong, argv.text .. '!')"
    Path("two.md").write_text(program(lua, "text least").replace("{m: {}}", "{m: {}, strong: {}}"))
    server.script = lambda request: {
        "reply": request["model"],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 0},
    }
    write_variants(
        "{name: small, file: two.md, models: small, args: {least: '9'}}",
        "{name: big, file: two.md, models: big, args: {least: '0'}}",
        "{name: mixed, file: two.md, models: {m: small, strong: big}, args: {least: '1'}}",
    )
    report = cli_json("eval", "e.yaml", "--out", "o.csv")
    found = [(own["name"], own["model"], own["scores"]["s"]["mean"]) for own in report["variants"]]
    assert found == [("small", "small", 0), ("big", "big", 1), ("mixed", "small, big", 0.9)]
    cost = pytest.approx(1.9)
    choice = {"best": "big", "within_noise": ["mixed"], "cheapest": "mixed", "cost_per_1000_rows": cost}
    assert report["choice"] == {"score": "s", **choice}
    assert "Cheapest of these: mixed, at $1.90 for 1,000 rows." in cli("eval", "e.yaml").stdout
    assert '"variant"' in Path("o.csv").read_text()
    assert cli_json("eval", "e.yaml", "-m", "big")["variants"][0]["name"] == "small on big"


@pytest.mark.parametrize(
    ("variant", "words"),
    [
        ("{file: p.md, models: {n: big}}", "no model role `n`"),
        ("{file: p.md, models: {m: bigg}}", "did you mean `big`"),
        ("{file: p.md, args: {txet: a}}", "did you mean `text`"),
        ("{file: p.md, model: big}", "did you mean `models`"),
        ("{file: q.md}", "cannot read"),
        ("{file: p.md, name: a, models: big}", "two variants are called"),
        ("{file: p.md, file: p.md}", "given twice"),
    ],
)
def test_a_mistake_in_a_variant_is_found_at_its_line(variant, words, server):
    Path("p.md").write_text(ASK)
    write_variants("{name: a, file: p.md}", variant)
    done = cli("eval", "e.yaml")
    assert (done.exit_code, server.requests) == (2, []) and "e.yaml:7:" in done.stderr and words in done.stderr


def test_m_names_the_model_that_answered_and_reaches_a_judge_only_by_its_role(server):
    Path("judge.md").write_text(program("models.infer('judge') return 'yes'", "result"))
    write_eval({"s": "./judge.md"}, "text\na\n", more="models: [small, big]\n")
    for choice, judge in [("big", "small"), ("m=big", "big")]:
        assert [own["name"] for own in cli_json("eval", "e.yaml", "-m", choice)["variants"]] == ["p.md on big"]
        assert (last_text(server.requests[-1]), server.requests[-1]["model"]) == ("judge", judge)


def test_a_score_says_how_it_moved_since_the_last_eval():
    write_eval({"s": "result == 'a'"}, "text\na\nb\n", FILES)
    assert cli_json("eval", "e.yaml")["since_last"] == []
    Path("p.md").write_text(program("return 'a'"))
    assert cli("eval", "e.yaml").stdout.splitlines()[1].endswith("+0.500")


def test_a_judges_reason_is_in_every_output():
    Path("judge.md").write_text(REPEAT_RESULT)
    write_rows({"s": "./judge.md"}, [{"text": '{"score": false, "reason": "It sneers"}'}])
    done = cli("eval", "e.yaml", "--out", "o.csv", "--html", "o.html", "--markdown", "o.md")
    [row] = csv.DictReader(Path("o.csv").read_text("utf-8-sig").splitlines())
    assert row["s.reason"] == first_score()["reasons"][0]["reason"] == "It sneers"
    assert "It sneers" in done.stdout and "It sneers" in Path("o.md").read_text()
    assert "It sneers" in Path("o.html").read_text()


def labelled_rows(count, labels):
    """The judge says yes to six rows in ten, and people to four."""
    rows = [{"text": "yes" + " " * n if n % 10 < 6 else "no" + " " * n} for n in range(count)]
    for number, row in enumerate(rows[:labels]):
        row |= {"human": "yes" if number % 10 < 4 else "no", "result": row["text"]}
    random.Random(0).shuffle(rows)
    return rows


def test_peoples_labels_correct_a_judge_and_follow_the_text_that_they_saw():
    Path("judge.md").write_text(REPEAT_RESULT)
    write_rows({"s": {"judge": "judge.md", "label": "Human"}}, labelled_rows(100, 40), more="require: {s: 0.5}\n")
    score = first_score()
    assert [score[key] for key in ("mean", "judge_mean", "agreement", "labels")] == pytest.approx([0.4, 0.6, 0.8, 40])
    done = cli("eval", "e.yaml")
    assert (
        done.exit_code == 3 and "agrees with people on 80% of 40 rows" in done.stdout and "too few" not in done.stderr
    )
    Path("p.md").write_text(program("return 'no'"))
    score = first_score()
    assert (score["mean"], score["agreement"]) == pytest.approx((0, 0.8))


def test_too_few_labels_are_named_and_a_wrong_one_is_refused():
    Path("judge.md").write_text(REPEAT_RESULT)
    write_rows({"s": {"judge": "judge.md", "label": "human"}}, labelled_rows(20, 5))
    assert first_score()["mean"] == 0.6 and "5 labels, too few" in cli("eval", "e.yaml").stderr
    write_rows({"s": {"judge": "judge.md", "label": "human"}}, [{"text": "a", "human": "maybe"}])
    done = cli("eval", "e.yaml")
    assert done.exit_code == 2 and "row 1: the label 'maybe'" in done.stderr
