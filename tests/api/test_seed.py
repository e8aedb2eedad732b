"""`seed` is declared once, and reaches every way of running."""

import json
from pathlib import Path

import pytest
from support.evals import program, write_eval
from support.pipelines import source_of, step, val
from support.prompts import cli

import promptforge
from promptforge.contract.limits import Limits
from promptforge.contract.spec import RunSpec
from promptforge.formats import load_program
from promptforge.runtime.packing import pack_spec, unpack_spec

DRAWS = program("return tostring(math.random(1 << 60))")


def drawn(text, **options):
    return promptforge.run("p.md", {"text": text}, model="echo", **options).text


def results_in(path):
    return [json.loads(line)["result"] for line in Path(path).read_text().splitlines()]


def test_a_seed_repeats_a_run_from_both_front_ends(write):
    write(DRAWS)
    assert cli("run", "p.md", "-a", "text=a", "-m", "echo", "--seed", 0).stdout.strip() == drawn("a", seed=0)
    assert len({drawn("a", seed=0), drawn("a", seed=1), drawn("b", seed=0), drawn("a"), drawn("a")}) == 5


@pytest.mark.parametrize("seed", [-1, 1.5, "1", True])
def test_a_seed_is_a_whole_number(write, seed):
    write(DRAWS)
    with pytest.raises(promptforge.PromptError, match="`seed` takes a whole number, 0 or more"):
        drawn("a", seed=seed)


def test_a_row_draws_what_its_own_run_would_and_each_sample_differs():
    write_eval({"any": "true"}, files={"p.md": DRAWS})
    alone = {drawn("a", seed=7), drawn("b", seed=7)}
    promptforge.batch("p.md", "d.csv", out="b.jsonl", model="echo", seed=7)
    assert set(results_in("b.jsonl")) == alone
    promptforge.evaluate("e.yaml", out="e.jsonl", model="echo", seed=7, repeat=2)
    assert len(set(results_in("e.jsonl"))) == 4 and set(results_in("e.jsonl")) > alone


def test_a_batch_does_not_mix_the_results_of_two_seeds():
    write_eval({"any": "true"}, files={"p.md": DRAWS})
    promptforge.batch("p.md", "d.csv", out="b.jsonl", model="echo", seed=7, limit=1)
    with pytest.raises(promptforge.PromptError, match=r"keep_earlier=True|fresh=True"):
        promptforge.batch("p.md", "d.csv", out="b.jsonl", model="echo", seed=8)
    assert promptforge.batch("p.md", "d.csv", out="b.jsonl", model="echo", seed=7).earlier == 1


def test_a_resumed_run_keeps_its_seed(write):
    write(program("return models.infer('x') and tostring(math.random(1 << 60))"))
    with pytest.raises(promptforge.PromptError) as stopped:
        drawn("a", seed=7, max_calls=0)
    assert promptforge.resume(stopped.value.run, max_calls=1).text == drawn("a", seed=7)


def test_a_seed_is_in_what_temporal_sends(write):
    spec = RunSpec(load_program(Path(write(DRAWS)), Limits()), seed=7)
    assert unpack_spec(pack_spec(spec), Limits()).seed == 7


@pytest.mark.parametrize("words", [["--seed", "5"], ["--seed=5"]])
def test_a_pipeline_keeps_its_own_option_of_that_name(write, words):
    own = {"name": "seed", "input": "string", "default": "none", "help": "Its own"}
    write(source_of(step("tag_a", "value", "got {s}", val("s", "seed")), args=[own]), "p.yaml")
    assert cli("run", "p.yaml", *words).stdout == "got 5\n"
