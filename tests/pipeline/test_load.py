import copy
import json
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.pipelines import piped, source_of, step, val

from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.pipeline import model
from promptforge.pipeline.arguments import check_options, help_text, parse_words
from promptforge.pipeline.load import parse_pipeline, pipeline_findings
from promptforge.pipeline.operators import OPERATORS

SCHEMA = json.loads((Path(__file__).parents[2] / "schemas/pipeline.schema.json").read_text())

FAULTY = """\
version: 0.0.2
name: t
about: d
actions:
  - tag: one
    run: smal
    vals: []
    action: go
  - tag: two
    run: small
    val:
      - {name: text, data: tag_on, mods: 'trim|uper|take:{three}'}
    action: |
      {{txet}} {text}
      and {txet}
  - tag: three
    run: value
    val: [{name: v, data: two, when: 'is:emtpy'}]
    action: x
"""


@pytest.mark.parametrize("saved", [FAULTY, "\ufeff" + FAULTY.replace("\n", "\r\n")], ids=["plain", "Windows"])
def test_every_fault_is_found_in_one_pass_with_its_place(saved):
    assert [(f.severity, f.line, f.column, f.hint) for f in pipeline_findings(saved, "t.yaml", Limits())] == [
        ("error", 6, 10, "did you mean `small`?"),
        ("warning", 7, 5, "did you mean `val`?"),
        ("error", 12, 28, "name an argument, a step's tag or a provider"),
        ("error", 12, 48, "did you mean `upper`?"),
        ("error", 12, 58, "add a candidate with `data: three` to this step"),
        ("error", 15, 11, "did you mean `text`?"),
        ("error", 18, 38, "did you mean `empty`?"),
    ]


def test_loading_raises_the_first_fault_in_the_formats_own_order():
    with pytest.raises(PromptError, match=r"^Failed to parse t.yaml: `actions\[0\].run`"):
        parse_pipeline(FAULTY, "t.yaml", Limits())
    with pytest.raises(PromptError) as caught:
        parse_pipeline(FAULTY.replace("smal\n", "small\n"), "t.yaml", Limits())
    assert (
        caught.value.message == "failed to parse t.yaml: action 'two': val 'text' uses unknown operator 'uper' in mods."
    )
    assert (caught.value.kind, caught.value.line, caught.value.column) == ("Parse", 12, 48)


@pytest.mark.parametrize(
    ("copied", "cause"),
    [
        (f"```yaml\n{FAULTY}```\n", "backticks around"),
        (FAULTY.replace("version: ", "version:\xa0"), "no-break space"),
        (FAULTY.replace("    run", "\trun"), "not tabs"),
    ],
    ids=["fence", "no-break space", "tab"],
)
def test_a_slip_of_copying_is_named(copied, cause):
    (found,) = pipeline_findings(copied, "t.yaml", Limits())
    assert cause in found.hint


def test_a_cycle_is_spelled_out():
    source = source_of(step("a", "value", "x", val("v", "b")), step("b", "value", "x", val("v", "a")))
    assert [finding.hint for finding in pipeline_findings(source, "t", Limits())] == ["'a' reads 'b' reads 'a'"]


@pytest.mark.parametrize(
    ("faulty", "warning"),
    [
        (step("a", "small", 'Like {"a": {"b": 1}}'), "reaches the model as one"),
        (step("a", "value", "{v}", val("v", "x", mods="matches:a{2}")), "as the text '2'"),
        (step("a", "value", "{v}", val("v", "x", mods="default:{v}")), "as the text 'v'"),
        (step("a", "cmd", "echo ${v}", val("v", "x")), "follows a `$`"),
    ],
)
def test_likely_mistakes_are_warned_about(faulty, warning):
    (found,) = parse_pipeline(source_of(faulty), "t", Limits()).warnings
    assert warning in found.message


@pytest.mark.parametrize("tag", ["GUESTS", "guest", "guests."])
def test_a_misspelt_tag_is_warned_about(tag):
    source = source_of(step(tag, "value", "Ada"), step("greeting", "value", "{v}", val("v", "guests")))
    (found,) = parse_pipeline(source, "t", Limits()).warnings
    assert (found.code, found.hint) == ("misspelt-tag", f"did you mean `{tag}`?")


def test_a_misspelt_argument_is_warned_about():
    args = [{"name": "language", "input": "string"}]
    source = source_of(step("a", "value", "{v}", val("v", "langauge")), args=args)
    assert [found.code for found in parse_pipeline(source, "t", Limits()).warnings] == ["misspelt-tag"]


@pytest.mark.parametrize(
    "steps",
    [
        [step("guests", "value", "Ada"), step("b", "value", "{v}{w}", val("v", "guest"), val("w", "guests"))],
        [step("a", "value", "{v}", val("v", "guest")), step("guests", "value", "{v}", val("v", "a"))],
        [step("prune", "value", "x"), step("b", "value", "{v}", val("v", "true"))],
    ],
    ids=["the tag is read", "the tag comes later", "little alike"],
)
def test_text_that_resembles_a_tag_is_otherwise_left_alone(steps):
    assert parse_pipeline(source_of(*steps), "t", Limits()).warnings == []


def test_a_flag_whose_default_is_true_is_warned_about():
    source = source_of(args=[{"name": "dry_run", "input": "bool", "default": True}])
    (found,) = parse_pipeline(source, "t", Limits()).warnings
    assert "`default: true` is ignored" in found.message


def test_a_run_is_told_of_an_unresolved_tag_before_it_starts():
    early = step("early", "value", "{v}", val("v", "text", mods="take:{late}"))
    source = source_of(early, step("late", "value", "{v}", val("v", "early")))
    assert [found.code for found in parse_pipeline(source, "t", Limits()).warnings] == ["unresolved-tag"]


def test_a_file_past_the_limit_is_refused():
    with pytest.raises(PromptError, match="file_bytes = 10"):
        parse_pipeline(FAULTY, "t", replace(Limits(), file_bytes=10))


COMPLETE = {
    "version": "0.0.2",
    "name": "t",
    "about": "d",
    "notify": True,
    "api": {"output": "dialog", "input": "query_raw", "args": {"x": "query_line"}},
    "args": [{"name": "n", "input": "string", "short": "n", "default": "1", "help": "h"}],
    "actions": [
        {
            **step("a", "value", "text", reg="x", ask=False, off={"data": "query_raw", "when": "is:empty"}),
            "val": [val("v", "x", when="is:empty", mods="trim", fail="is:empty", each={"split": ",", "merge": ","})],
        }
    ],
}


def mutations(root, node):
    """Changes one thing in `root` at a time."""
    for key, value in list(node.items() if isinstance(node, dict) else enumerate(node)):
        wrong_scalars = [] if isinstance(value, str) else [True, "nonsense", None]
        for other in (["x"], {"unknown": 1}, *wrong_scalars):
            node[key] = other
            yield root
        node[key] = value
        if isinstance(node, dict):
            del node[key]
            yield root
            node[key] = value
        if isinstance(value, dict | list):
            yield from mutations(root, value)


def test_the_schema_agrees_with_the_loader():
    validator, data = jsonschema.Draft202012Validator(SCHEMA), copy.deepcopy(COMPLETE)
    assert validator.is_valid(data)
    for changed in mutations(data, data):
        assert validator.is_valid(changed) == (not pipeline_findings(json.dumps(changed), "t", Limits())), changed
    definitions = SCHEMA["$defs"]
    assert tuple(definitions["queryTag"]["enum"]) == model.QUERY_TAGS
    assert tuple(definitions["step"]["properties"]["run"]["enum"]) == model.RUN_TYPES
    assert tuple(definitions["argument"]["properties"]["input"]["enum"]) == model.INPUT_TYPES
    assert SCHEMA["properties"].keys() == COMPLETE.keys()
    assert definitions["step"]["properties"].keys() == COMPLETE["actions"][0].keys()
    assert definitions["candidate"]["properties"].keys() == COMPLETE["actions"][0]["val"][0].keys()


PURE = sorted(OPERATORS.keys() - {"file", "fetch", "screenshot", "scan", "clipboard_text", "clipboard_image"})
ARGUMENT = st.lists(st.sampled_from([*":{}\\n,1-(\x1f", "{query}", ":not", "eq:", "gt", "yaml", "decode"])).map("".join)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(PURE), ARGUMENT), max_size=3), ARGUMENT)
def test_any_pipe_gives_text_or_a_located_error(calls, text):
    try:
        assert "\x1f" not in piped("|".join(map(":".join, calls)), text)
    except PromptError as error:
        assert error.line


ARGS = [
    {"name": "name", "input": "string", "short": "s", "help": "Who."},
    {"name": "count", "input": "number", "short": "n", "default": 2},
    {"name": "dry_run", "input": "bool", "short": "d", "default": False},
]
PIPELINE = parse_pipeline(source_of(step("a", "value", "{q}", val("q", "query_raw")), args=ARGS), "t", Limits())


@pytest.mark.parametrize(
    ("words", "options", "query"),
    [
        (["-dsAnn", "hi", "-n=-3"], {"dry_run": "true", "name": "Ann", "count": "-3"}, "hi"),
        (["--name=", "--", "--dry_run"], {"name": ""}, "--dry_run"),
        (["- a list item", "--name", "--x"], {"name": "--x"}, "- a list item"),
    ],
)
def test_words(words, options, query):
    assert parse_words(PIPELINE, words) == (options, query)
    assert check_options(PIPELINE, options) == options


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--dry-run", "unknown option"),
        ("-d -d", "twice"),
        ("--dry_run=false", "takes no value"),
        ("-s", "needs a value"),
        ("-n 1,5", "takes a number"),
        ("a b", "unexpected word 'b'"),
        ("\udcff", "UTF-8"),
    ],
    ids=ascii,
)
def test_bad_words(words, message):
    with pytest.raises(PromptError, match=message) as caught:
        parse_words(PIPELINE, words.split())
    assert caught.value.kind == "Usage"


def test_values_by_name():
    assert check_options(PIPELINE, {"name": 7, "count": "", "dry_run": "TRUE"}) == {"name": "7", "dry_run": "true"}
    for named, message in [({}, "--name"), ({"name": []}, "not a list"), ({"nme": ""}, "unknown argument")]:
        with pytest.raises(PromptError, match=message):
            check_options(PIPELINE, named)


def test_help():
    assert "Usage: t --name STRING [--count NUMBER] [--dry_run] [--] [QUERY]" in help_text(PIPELINE)
    assert "Who. [required]" in help_text(PIPELINE)
