"""A mistake in an eval file is found at its line, by `check` and before any call."""

import json
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml
from docs.eval_schema import TARGET, eval_schema
from support.prompts import cli
from support.recorded import cli_json

EXAMPLE = Path(__file__).parents[2] / "examples/triage"
EVAL = Path("triage.eval.yaml")


@pytest.fixture(autouse=True)
def example(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("row.expected", "row.expectd", "did you mean `expected`"),
        ("data.category", "data.categroy", "did you mean `category`"),
        ("data.category ==", "data.category !=", "`~=`"),
        ("data.category == row.expected", "0 < 1 and 2 > #result", "in quotes"),
        ("data.category == row.expected", "./jugde.md", "cannot read"),
        ("data.category == row.expected", "result:lower():find(row.expected, 1, true)", "add `~= nil`"),
        ("  right:", "\tright:", "not tabs"),
        ("# yaml-language-server", "```yaml\n#", "backticks around"),
        ("triage-short.md", "triage-shrot.md", "did you mean `triage-short.md`"),
        ("triage-short.md", "triage.md", "listed twice"),
        ("tickets.csv", "ticket.csv", "did you mean `tickets.csv`"),
        ("{right:", "{rihgt:", "did you mean `right`"),
        ("require:", "requires:", "did you mean `require`"),
        ("require: {right: ", "require: {right: x", "must be a number"),
        ("promptforge_eval: 1", "promptforge_eval: 2", "must be 1"),
        ("data: tickets.csv", "files: [x.md]", "given twice"),
    ],
)
def test_a_mistake_is_found_at_its_line(right, wrong, words, server):
    source = EVAL.read_text()
    EVAL.write_text(source.replace(right, wrong))
    [finding] = cli_json("check", ".")
    assert finding["line"] == source.count("\n", 0, source.index(right)) + 1
    assert words in f"{finding['message']} {finding['hint']}"
    done = cli("eval", EVAL)
    assert done.exit_code == 2 and f"{EVAL}:{finding['line']}:" in done.stderr and not server.requests


def test_a_column_that_a_prompt_lacks_and_a_fault_in_a_prompt_are_both_found():
    Path("tickets.csv").write_text("id,tickte,expected\n1,a,b\n")
    Path("triage.md").write_text(Path("triage.md").read_text().replace("description:", "descripton:", 1))
    found = {own["path"]: own["message"] for own in cli_json("check", EVAL)}
    assert "no column holds the argument `ticket`" in found[str(EVAL)] and "descripton" in found["triage.md"]


def test_an_unknown_model_warns_in_check_and_stops_an_eval_unless_m_replaces_it():
    EVAL.write_text(EVAL.read_text().replace("local:tiny", "smal"))
    assert [(own["severity"], own["hint"]) for own in cli_json("check", EVAL)] == [("warning", "did you mean `small`?")]
    assert cli("eval", EVAL).exit_code == 2
    assert [own["model"] for own in cli_json("eval", EVAL, "-m", "big", "--limit", 1)["variants"]] == ["big", "big"]


def test_a_prompt_is_not_taken_for_an_eval_file():
    assert "is a prompt, not an eval file" in cli("eval", "triage.md").stderr


def test_the_schema_is_current_and_takes_the_example():
    schema = json.loads(TARGET.read_text())
    assert schema == eval_schema(), "run tests/docs/eval_schema.py"
    example = yaml.safe_load(EVAL.read_text())
    jsonschema.validate(example, schema)
    assert not jsonschema.Draft202012Validator(schema).is_valid(example | {"file": []})
