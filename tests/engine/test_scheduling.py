import random

import pytest
from support.cores import drive, echo, result_of
from support.prompts import prompt, run_json, section
from support.random_programs import random_program

from promptforge.contract.limits import Limits
from promptforge.contract.setup import BoundModel, Setup
from promptforge.engine import scheduler
from promptforge.formats import parse_program

ROLE = "models: {w: {}}"


@pytest.mark.parametrize("has_children", [False, True])
@pytest.mark.parametrize("seed", range(150))
def test_results_ids_and_conflicts_ignore_the_order_of_answers(seed, has_children):
    program = random_program(seed, has_children)
    runs = [
        drive(program.source, children=program.children, order=random.Random(n), limits=Limits(concurrency=most))
        for n, most in enumerate((8, 8, 2, 1))
    ]
    assert [run.result for run in runs] == [program.result] * 4
    if program.result is None:
        assert {run.error.kind for run in runs} == {"Determinism"}
    else:
        asked = [{effect.id: effect.request for effect in run.effects if effect.kind == "chat"} for run in runs]
        assert asked == asked[:1] * 4


def test_the_random_programs_cover_both_verdicts():
    conflicts = sum(random_program(seed).result is None for seed in range(150))
    assert 15 < conflicts < 100
    with_children = [each for seed in range(150) if (each := random_program(seed, True)).children]
    assert 10 < sum(each.result is None for each in with_children) < len(with_children) - 10


def most_in_flight(source, **limits):
    program, pending, most = parse_program(source, "t.md", Limits()), [], 0
    setup = Setup("t.md", source, "00", 0, "run", Limits(**limits), {"w": BoundModel("m")})
    core = program.new_core(setup, lambda event: None)
    step = core.start()
    while step.result is None:
        pending += step.effects
        most = max(most, len(pending))
        effect = pending.pop(0)
        step = core.deliver(effect, echo(effect))
    return most


@pytest.mark.parametrize(("inner_limit", "ceiling", "expected"), [(8, 5, 5), (1, 8, 3), (2, 8, 6), (8, 100, 24)])
def test_nested_fanouts_fill_their_limits_and_no_more(inner_limit, ceiling, expected):
    source = prompt(
        "fanout('### Outer', {1, 2, 3})",
        section("### Outer", f"tasks.concurrency({inner_limit}) fanout('#### Inner', {{{'1,' * 10}}}) return ''"),
        section("#### Inner", "return models.infer(w, 'q')"),
        front=ROLE,
    )
    assert most_in_flight(source, concurrency=ceiling) == expected


def test_polling_the_store_lets_a_model_answer_in():
    source = prompt(
        """
        local task = tasks.spawn('### Ask')
        while not tasks.ready(task) do store.exists('x') end
        return select(3, tasks.join_any({task}))
        """,
        section("### Ask", "return models.infer(w, 'q')"),
        front=ROLE,
    )
    assert result_of(source) == "echo: q"


def test_polling_without_parking_ends_at_the_time_limit():
    source = prompt("local t = tasks.spawn('### A') while not tasks.ready(t) do end", section("### A", "return 1"))
    assert "lua_seconds = 0.05" in drive(source, limits=Limits(lua_seconds=0.05)).error.message


def test_a_failed_task_that_nobody_waits_on_gives_a_warning():
    driven = drive(prompt("tasks.spawn('### A') store.exists('x') return 'ok'", section("### A", "error('lost')")))
    assert driven.result == "ok"
    (warning,) = driven.texts("warning")
    assert warning.startswith("task `0.0` failed") and warning.endswith("lost")


def test_a_failing_arm_is_named_and_blames_its_effect():
    def answer(effect):
        return echo(effect) | ({"text": ""} if effect.chain == "0.1" else {})

    source = prompt("fanout('### A', {'x', 'y'})", section("### A", "return models.infer(w, item)"), front=ROLE)
    error = drive(source, answer).error
    assert (error.kind, error.detail, error.cause, error.line) == ("Completion", 'fanout member 2: "y"', "0.1#0", 19)


def test_arms_share_a_vm_but_never_their_var_writes():
    source = prompt(
        "var.l = {1} var.kept = {2} return table.concat(fanout('### A', {1, 2, 3}), ' ')",
        section("### A", "table.insert(var.l, item) var['k' .. item] = 0 return json.encode(var)"),
        front="plugins: [promptforge/json]",
    )
    expected = " ".join(f'{{"k{n}":0,"kept":[2],"l":[1,{n}]}}' for n in (1, 2, 3))
    assert result_of(source) == expected


def test_a_fanout_past_the_limit_is_refused_uncatchably():
    source = prompt("pcall(fanout, '### A', {1, 2, 3})", section("### A", "return 1"))
    assert "fanout_items = 2" in drive(source, limits=Limits(fanout_items=2)).error.message


def test_a_fanout_takes_number_keys_in_ascending_order(tmp_path):
    lua = "return table.concat(fanout('### Show', {[-1] = 'a', [2] = 'b', [2.5] = 'c', [3] = 'd'}))"
    (tmp_path / "p.md").write_text(prompt(lua, section("### Show", "return item.value")))
    assert run_json(tmp_path / "p.md")["result"] == "abcd"


TEN = "{" + "1," * 10 + "}"
SPAWN_TEN = """local set = {} for n = 1, 10 do set[n] = tasks.spawn(OTHER) end
local _, _, failure = tasks.join_any(set) error(failure)"""


def calling_each_other(lua):
    to_a, to_b = lua.replace("OTHER", "'## A'"), lua.replace("OTHER", "'## B'")
    return prompt(to_a, section("## A", to_b), section("## B", to_a), front=ROLE)


@pytest.mark.parametrize(
    "source",
    [
        calling_each_other(f"return #fanout(OTHER, {TEN})"),
        calling_each_other(f"models.infer(w, 'q') return #fanout(OTHER, {TEN})"),
        calling_each_other(SPAWN_TEN),
        prompt(
            f"return #fanout('### A', {TEN})",
            section("### A", "return prompts.run('./t.md')"),
            front="plugins: [promptforge/prompts]",
        ),
    ],
    ids=["fanout", "after a model call", "tasks", "child prompts"],
)
def test_runaway_recursion_reaches_its_limit_with_few_sections_started(source):
    driven = drive(source, children={})
    assert "recursion exceeded cap of 8" in driven.error.message
    assert 256 < len(driven.texts("enter")) < 6000


def nested_fanout(width):
    return prompt(
        f"return table.concat(fanout('### Outer', {{{'1,' * width}}}))",
        section("### Outer", "log('outer') return table.concat(fanout('#### Inner', {1, 2, 3}))"),
        section("#### Inner", "log('inner') models.infer(w, 'q') return item"),
        front=ROLE,
    )


@pytest.mark.parametrize(("width", "edition"), [(256, 3), (700, 2)])
def test_tasks_start_in_spawn_order_unless_many_wait(width, edition):
    logs = drive(nested_fanout(width), edition=edition, limits=Limits(concurrency=8)).texts("log")
    assert logs == ["outer"] * width + ["inner"] * width * 3


def test_a_wide_nested_fanout_still_fills_every_slot():
    assert most_in_flight(nested_fanout(700), concurrency=512) == 512


@pytest.mark.parametrize("seed", range(60))
def test_going_deep_changes_no_result(seed, monkeypatch):
    monkeypatch.setattr(scheduler, "_MANY_WAITING", 0)
    program = random_program(seed, has_children=True)
    assert drive(program.source, children=program.children, order=random.Random(seed)).result == program.result
