"""Scores, the verdict, and what an eval writes."""

import csv
import json
from pathlib import Path

import pytest
from support.evals import SAY, program, write_eval
from support.prompts import cli
from support.recorded import cli_json

FILES = {"p.md": SAY}


def score_of(expression, result, cell):
    with Path("row.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "Cell"), (result, cell)])
    write_eval({"s": expression}, Path("row.csv").read_text(), FILES)
    report = cli_json("eval", "e.yaml")
    variant = report["variants"][0]
    return variant["problems"][0]["message"] if variant["problems"] else variant["scores"]["s"]["mean"]


@pytest.mark.parametrize(
    ("expression", "result", "cell", "expected"),
    [
        ("data.n == row.cell", '{"n": 3}', "3", 1),
        ("data.n ~= (row.cell or 0)", '{"n": 3}', "3.0", 0),
        ("data.n == row.cell", '{"n": 3}', "three", 0),
        ("data.n == row.cell", '{"n": "7"}', "007", 0),
        ("data.n == row.cell", '{"n": false}', "FALSE", 1),
        ("result > row.cell and result ~= 'a == b' -- note", "10", "9", 1),
        ("math.abs(data[1] - row['Cell'])", "[5]", "3", 2),
        ("(function(r) return r.Cell == result end)(row)", "x", "x", 1),
    ],
)
def test_a_cell_is_compared_as_what_it_spells(expression, result, cell, expected):
    assert score_of(expression, result, cell) == expected


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("tonumber(result)", "gave nil"),
        ("result", "gave a string"),
        ("0/0", "NaN"),
        ("row.cell == 3.5", "two readings"),
    ],
)
def test_a_score_with_no_value_is_a_named_error(expression, words):
    assert words in score_of(expression, "x", "3,5")
    done = cli("eval", "e.yaml")
    assert done.exit_code == 1 and "row 1, counted as 0: the score `s`" in done.stderr and "(1 error)" in done.stdout


def test_a_label_between_semicolons_has_a_decimal_comma():
    rows = ["[0.5];0,5", "[1200.75];1.200,75", "[2.5];2.5", '["0,5"];0,5', "[1.2];1.200"]
    write_eval({"s": "data[1] == row.total"}, "\n".join(["text;total", *rows]), FILES)
    done = cli("eval", "e.yaml")
    assert "0.800 (1 error)" in done.stdout
    assert "row 5, counted as 0: the score `s` failed: '1.200' is compared with a number, and has two" in done.stderr


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("4", 4), (" 0.5\n", 0.5), ("PASS", 1), ('{"score": 2, "why": "x"}', 2), ("not 5, but 2", None), ("nan", None)],
)
def test_a_judges_reply_is_read_strictly(reply, expected):
    Path("judge.md").write_text(program("return argv.result", "result"))
    found = score_of("judge.md", reply, "x")
    assert found == expected if expected else "gave no score" in found


def test_failed_rows_and_results_that_are_no_json_count_as_0_and_the_gate_decides():
    data = 'text\nboom\nprose\n"{""ok"": true}"\n"{""ok"": true}"\n'
    for least, status in [(0.5, 0), (0.51, 3)]:
        write_eval({"s": "data.ok"}, data, FILES, f"require: {{s: {least}}}\n")
        done = cli("eval", "e.yaml")
        assert done.exit_code == status and ("Not met: p.md" in done.stderr) == bool(status)
        assert "row 1, counted as 0: the run failed" in done.stderr and "row 2, counted as 0: the score" in done.stderr
    report = cli_json("eval", "e.yaml")
    assert (report["ok"], report["variants"][0]["rows"], report["variants"][0]["failed"]) == (False, 4, 1)


def test_a_field_that_no_result_has_is_an_error_unless_it_is_only_probed():
    write_eval({"s": "data.lable == 'x'", "t": "data.error == nil"}, 'text\n"{""label"": ""x""}"\n', FILES)
    assert cli_json("eval", "e.yaml")["errors"] == [
        "the score `s` reads `data.lable`, which no result has; did you mean `label`?"
    ]


def test_the_table_says_which_differences_are_within_noise():
    files = {
        name: program(f"return tostring(tonumber(argv.text) < {n})")
        for name, n in [("a.md", 10), ("b.md", 11), ("c.md", 20)]
    }
    write_eval({"s": "result == 'true'"}, "text\n" + "".join(f"{n}\n" for n in range(20)), files)
    _, first, near, far, *_ = cli("eval", "e.yaml").stdout.splitlines()
    assert first.endswith("0.500  0.299 to 0.701")
    assert near.endswith("+0.050, within noise (p = 1.000)") and far.endswith("+0.500, higher (p = 0.002)")


def test_out_has_a_line_for_each_row_and_variant_with_keys_masked(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdefgh")
    write_eval({"s": "#result"}, "text;id\n=1;007\nboom;sk-0123456789abcdefgh\n", FILES, "models: [small, big]\n")
    for name in ("o.csv", "o.jsonl"):
        cli("eval", "e.yaml", "--out", name, "--html", "o.html")
    header, *rows = csv.reader(Path("o.csv").read_text("utf-8-sig").splitlines(), delimiter=";")
    assert header == ["text", "id", "file", "model", "repeat", "result", "s", "run", "error"]
    assert rows[1][:7] == ["'=1", "007", "p.md", "big", "1", "'=1", "2"] and "no good" in rows[3][8]
    assert [json.loads(line)["scores"]["s"] for line in Path("o.jsonl").read_text().splitlines()] == [2, 2, None, None]
    assert not [path for path in Path().glob("o.*") if "sk-0123" in path.read_text()]


@pytest.mark.parametrize(
    "words",
    [
        ["--out", "d.csv"],
        ["--out", "o.txt"],
        ["--html", "p.md"],
        ["-a", "txet=1"],
        ["--out", "o.csv", "--html", "o.csv"],
        ["--repeat", 10**10],
    ],
)
def test_a_wrong_option_is_refused_before_any_call(words, server):
    write_eval({"s": "true"})
    assert (cli("eval", "e.yaml", *words).exit_code, server.requests) == (2, [])


def test_the_starter_checks_and_runs():
    assert cli("new", "--eval", "tides").stdout.split() == ["tides.eval.yaml", "tides.md", "tides.csv"]
    assert cli_json("check", ".") == []
    assert cli_json("eval", "tides.eval.yaml")["variants"][0]["scores"]["short"]["mean"] == 1
    assert cli("new", "--eval", "tides").exit_code == 1
