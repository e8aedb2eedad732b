"""A run is resumed by a core that words, orders or numbers its effects differently."""

import random
from collections import Counter
from pathlib import Path

import pytest
from support.pipelines import source_of, step, val, wait_for_file
from support.prompts import cli, section
from support.recorded import asked, asking, cli_json
from support.runtime import Person, call_of, change_effects, resume, run
from support.scripted import last_text

from promptforge.config.settings import PluginSpec
from promptforge.pipeline import core

NOTES = "plugins: [acme/t]\ntools: {note: acme/t/note}"
PIPELINE = source_of(
    step("tag_a", "cmd", "echo a >> acts"),
    step("tag_b", "value", "{v}", val("v", "query_raw", mods="file:written.txt:append")),
    step("tag_c", "small", "paid"),
    step("tag_d", "cmd", "echo d >> acts"),
    step("tag_end", "small", "end{a}{b}{c}{d}", *(val(name, f"tag_{name}") for name in "abcd")),
)


def reword(effect):
    if effect.acts:
        effect.request = effect.request | {"new_field": 1}


def renumber(effect):
    effect.number += 1


def rename_chain(effect):
    effect.chain = f"new.{effect.chain}"


def reorder_steps(monkeypatch):
    order = core.turns_of

    def reordered(pipeline, edition):
        *first, last = order(pipeline, edition)
        return [*reversed(first), last]

    monkeypatch.setattr(core, "turns_of", reordered)


def refusing(start):
    return lambda request: {"status": 400} if last_text(request).startswith(start) else None


def stalling(start):
    return lambda request: {"delay_ms": 30_000} if last_text(request).startswith(start) else None


def acts():
    return sorted(Path("acts").read_text().split()), Path("written.txt").read_text().count("x")


@pytest.fixture(params=["failed", "interrupted"])
def stopped_pipeline(request, server, write):
    """It has done everything but its last step."""

    def is_last(event):
        return event.kind == "call" and event.chain == "tag_end"

    is_failed = request.param == "failed"
    server.script = refusing("end") if is_failed else stalling("end")
    run(write("p.yaml", PIPELINE), arguments="x", stop_when=None if is_failed else is_last)
    assert (cli_json("runs")[0]["status"], acts()) == (request.param, (["a", "d"], 1))
    server.script = []
    asked(server)


@pytest.fixture
def notes():
    """A tool that acts: `plugins` has it, and `made` lists its calls."""

    class Notes:
        def __init__(self):
            self.made, self.plugins = [], {"acme/t": PluginSpec(functions=[self.note], trusted=True)}

        async def note(self, text: str) -> str:
            """Notes."""
            self.made.append(text)
            return text

    return Notes()


@pytest.mark.parametrize("change", [renumber, rename_chain, reorder_steps])
def test_answers_to_the_same_requests_are_used_in_two_resumes(change, stopped_pipeline, server, monkeypatch):
    if change is reorder_steps:
        reorder_steps(monkeypatch)
    else:
        change_effects(monkeypatch, change)
    server.script = refusing("end")
    assert resume()[0].error.kind == "Completion"
    server.script = []
    outcome, _ = resume()
    assert outcome.error is None and "echo: paid" in outcome.result
    assert acts() == (["a", "d"], 1) and "paid" not in asked(server)
    assert outcome.usage.calls == 2 and cli("runs", "show").exit_code == 0


@pytest.mark.parametrize("also", [None, renumber, rename_chain])
def test_a_reworded_act_is_repeated_only_after_a_yes(also, stopped_pipeline, server, monkeypatch):
    change_effects(monkeypatch, reword)
    if also:
        change_effects(monkeypatch, also)
    for person in (None, Person(False)):
        assert "may have run already" in resume(person)[0].error.message
        assert acts() == (["a", "d"], 1)

    assert "the operation" in resume(Person(True, False))[0].error.message
    assert acts() in ((["a", "a", "d"], 1), (["a", "d", "d"], 1))
    person = Person(True, True)
    assert resume(person)[0].error is None
    assert (acts(), len(person.questions)) == ((["a", "a", "d", "d"], 2), 2)
    assert "paid" not in asked(server)


@pytest.mark.parametrize("change", [reword, renumber, rename_chain])
def test_no_tool_call_of_a_failed_fan_out_is_repeated_unasked(change, notes, server, write, monkeypatch):
    arm = section("### Arm", "return tools.call('note', {text = 'n' .. item})")
    source = asking("fanout('### Arm', {1, 2, 3, 4}) return models.infer('end')", arm, front=NOTES)
    server.script = refusing("end")
    run(write("p.md", source), plugins=notes.plugins)
    server.script = []
    change_effects(monkeypatch, change)
    for _ in range(2):
        outcome, _ = resume(plugins=notes.plugins)
        assert (outcome.error and outcome.error.kind) == ("Resume" if change is reword else None)
        assert sorted(notes.made) == ["n1", "n2", "n3", "n4"]


def test_a_yes_to_a_guess_does_not_clear_the_act_for_later_calls(notes, server, write, monkeypatch):
    lua = "for _, text in ipairs{'a', 'b'} do tools.call('note', {text = text}) models.infer(text) end"
    server.script = refusing("a")
    run(write("p.md", asking(lua, front=NOTES)), plugins=notes.plugins)
    server.script = []

    def swap_and_reword(effect):
        if effect.acts:
            text = {"a": "b", "b": "a"}[effect.request["arguments"]["text"]]
            effect.request = effect.request | {"arguments": {"text": text}, "new_field": 1}

    change_effects(monkeypatch, swap_and_reword)
    assert resume(Person(True, False), notes.plugins)[0].error.kind == "Resume"
    assert notes.made == ["a", "b"]


def test_a_retry_does_not_forget_an_act_that_once_had_the_same_id(notes, server, write, monkeypatch):
    lua = "models.infer('first') tools.call('note', {text = 'a'}) return models.infer('end')"
    server.script = refusing("end")
    run(write("p.md", asking(lua, front=NOTES)), plugins=notes.plugins)

    def reword_rounds(effect):
        if effect.kind == "chat":
            effect.request = effect.request | {"temperature": 0}

    change_effects(monkeypatch, renumber)
    change_effects(monkeypatch, reword_rounds)
    server.script = refusing("first")
    assert resume(plugins=notes.plugins)[0].error.cause == "0#1"
    server.script = []
    assert (resume(plugins=notes.plugins)[0].result, notes.made) == ("echo: end", ["a"])


def test_an_act_in_flight_is_not_forgotten_when_another_takes_its_id(server, write, monkeypatch):
    source = source_of(step("tag_a", "cmd", "{c}", val("c", "query_raw", mods="file:written.txt:append")))
    write("p.yaml", source.replace('"{c}"', f'"{wait_for_file("never")}; echo {{c}}"'))
    run("p.yaml", arguments="x", stop_when=call_of("command"))
    change_effects(monkeypatch, renumber)
    for _ in range(2):
        assert "may have acted" in resume()[0].error.message


def test_a_moved_reply_stays_that_of_the_model_that_gave_it(server, write, private_home, monkeypatch):
    (private_home / "config.toml").write_text(server.config() + server.config().replace("mock-model", "second"))
    server.script = refusing("b")
    run(write("p.md", asking("return models.infer('a') .. models.infer('b')")))
    server.script = []
    change_effects(monkeypatch, renumber)
    assert resume(models=["second"])[0].usage.calls == 2
    asked(server)
    run("p.md", models=("second",), reuse="last")
    assert asked(server) == ["a"]


@pytest.mark.parametrize("seed", range(6))
def test_ordinary_resumes_of_tasks_with_tools_ask_nothing(seed, notes, server, write):
    lua = """local handles = {}
for i = 1, 8 do handles[i] = tasks.spawn('### Task', {input = tostring(i)}) end
for _, own in ipairs((tasks.join(handles))) do if not own.ok then error(own.result) end end
return 'over'"""
    task = """tools.call('note', {text = 'same'}) models.infer('one ' .. args)
tools.call('note', {text = args}) return models.infer('two ' .. args)"""
    rng = random.Random(seed)
    outages = [f"{rng.choice(['one', 'two'])} {number}" for number in rng.sample(range(1, 9), 3)]
    server.script = refusing(tuple(outages))
    outcome, _ = run(
        write("p.md", asking(lua, section("### Task", task), front=NOTES)), None, notes.plugins, concurrency=3
    )
    while outages:
        assert (outcome.error.kind, outcome.warnings) == ("Completion", [])
        outages.pop()
        server.script = refusing(tuple(outages))
        outcome, _ = resume(plugins=notes.plugins)
    assert (outcome.result, outcome.usage.calls) == ("over", 16)
    assert Counter(notes.made) == Counter(["same"] * 8 + list("12345678"))
