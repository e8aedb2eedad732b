import random
from dataclasses import replace

import pytest
from support.cores import echo, reply
from support.pipelines import core_of, run, source_of, step, val

from promptforge.contract.effects import EffectError
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits


def each(tag, data, run="small", **more):
    return step(tag, run, "{v}", val("v", data, each={"split": ",", "merge": "+"}), **more)


def prompts(effects):
    return [effect.request["messages"][-1]["content"] for effect in effects]


def reference_order(needs):
    """The order as the format defines it, with no care for speed."""
    line = [tag for tag in needs if not needs[tag]]
    for at, tag in enumerate(line):
        line += [other for other in needs if tag in needs[other] and needs[other] <= set(line[: at + 1])]
    done = []
    while rest := [tag for tag in line if tag not in done]:
        blocked = next((at for at, tag in enumerate(rest) if not needs[tag] <= set(done)), len(rest))
        done.append(rest[blocked - 1])
    return done


def random_needs(chance):
    """The steps of a file, in its order, each with those that it reads."""
    tags = [f"s{number}" for number in range(8)]
    needs = {tag: {earlier for earlier in tags[:at] if chance.random() < 0.25} for at, tag in enumerate(tags)}
    return dict(chance.sample(list(needs.items()), len(needs)))


def file_order(needs):
    """The file's order, with each step's dependencies pulled ahead of it."""
    done = []

    def visit(tag):
        for other in needs:
            if other in needs[tag]:
                visit(other)
        if tag not in done:
            done.append(tag)

    for tag in needs:
        visit(tag)
    return done


@pytest.mark.parametrize("seed", range(25))
def test_commands_keep_the_files_order_and_the_result_is_that_of_vibe_action(seed):
    chance = random.Random(seed)
    needs = random_needs(chance)
    kinds = {tag: chance.choice(["cmd", "cmd", "small", "value"]) for tag in needs}
    steps = [step(tag, kinds[tag], tag, *(val(name, name) for name in sorted(needs[tag]))) for tag in needs]
    core, commands = core_of(source_of(*steps)), []
    pending = list((latest := core.start()).effects)
    while latest.result is None:
        assert sum(effect.acts for effect in pending) <= 1
        effect = pending.pop(chance.randrange(len(pending)))
        if effect.kind == "command":
            commands.append(effect.chain)
        pending += (latest := core.deliver(effect, effect.chain if effect.acts else reply(effect.chain))).effects
    assert commands == [tag for tag in file_order(needs) if kinds[tag] == "cmd"]
    assert latest.result == reference_order(needs)[-1]


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("seed", range(25))
def test_order_and_effects_do_not_depend_on_which_answer_comes_first(seed, edition):
    chance = random.Random(seed)
    needs = random_needs(chance)
    steps = [
        step(tag, "small", "{i}" + "".join(f"({{{n}}})" for n in sorted(needed)))
        | {"val": [val("i", "a\nb", each=True), *(val(name, name) for name in sorted(needed))]}
        for tag, needed in needs.items()
    ]

    def shuffled_run():
        events, asked = [], {}
        core = core_of(source_of(*steps), events, limits=replace(Limits(), concurrency=3), edition=edition)
        pending = list((latest := core.start()).effects)
        while latest.result is None:
            assert len(pending) <= 3
            effect = pending.pop(chance.randrange(len(pending)))
            asked[effect.id] = effect.request
            pending += (latest := core.deliver(effect, echo(effect))).effects
        return [event.text for event in events if event.kind == "enter"], asked, latest.result

    first = shuffled_run()
    assert first == shuffled_run()
    assert edition > 1 or first[0] == reference_order(needs)


def test_independent_model_steps_overlap_but_a_command_waits_for_them():
    core = core_of(source_of(each("a", "1,2"), each("b", "3"), step("c", "cmd", "true")))
    calls = core.start().effects
    assert prompts(calls) == ["1", "2", "3"]
    steps = [core.deliver(call, echo(call)) for call in calls]
    assert [[(effect.kind, effect.acts) for effect in done.effects] for done in steps] == [[], [], [("command", True)]]


@pytest.mark.parametrize("mods", ["replace:x:{first}", "file:out.txt"])
def test_a_model_step_that_refers_to_another_or_writes_waits_its_turn(mods):
    core = core_of(source_of(step("first", "small", "go"), step("second", "small", "{v}", val("v", "x", mods=mods))))
    assert prompts(core.start().effects) == ["go"]


def test_a_reference_that_vibe_action_resolves_pulls_its_step_ahead():
    uses = step("uses", "value", "{v}", val("v", "a-b", mods="replace:-:{glue}"))
    assert run(source_of(uses, step("glue", "cmd", "printf +"))) == "a+b"


def test_two_chains_of_model_steps_go_side_by_side():
    steps = step("a", "small", "a"), each("after_a", "a"), step("b", "small", "b"), each("after_b", "b")
    assert prompts(core_of(source_of(*steps)).start().effects) == ["a", "b"]


@pytest.mark.parametrize("check, kinds", [({}, ["chat", "command"]), ({"reg": "yes"}, ["chat"])])
def test_a_command_that_gathers_for_a_model_waits_only_for_a_reply_with_a_check(check, kinds):
    steps = step("a", "small", "a", **check), step("diff", "cmd", "git diff"), each("b", "diff")
    assert [effect.kind for effect in core_of(source_of(*steps)).start().effects] == kinds


def test_a_failed_reply_lets_a_running_command_end():
    core = core_of(source_of(step("a", "small", "a"), step("diff", "cmd", "git diff"), each("b", "diff")))
    call, command = core.start().effects
    assert core.deliver(call, EffectError("no credit")).effects == []
    with pytest.raises(PromptError, match="no credit") as caught:
        core.deliver(command, "the diff")
    assert caught.value.cause == call.id


def test_a_very_long_chain_of_steps_runs():
    steps = [step(f"s{number}", "value", "{v}", val("v", f"s{number + 1}")) for number in range(1500)]
    assert run(source_of(*steps, step("s1500", "value", "end"))) == "end"


def test_several_fan_outs_multiply_and_the_last_merge_joins():
    pair = step(
        "out", "value", "{a}{b}", val("a", "1\n2", each=True), val("b", "x y", each={"split": r"\s", "merge": "|"})
    )
    assert run(source_of(pair)) == "1x|1y|2x|2y"


def test_a_fan_out_past_the_limit_is_refused_before_any_item():
    names = "abcdefgh"
    huge = step("out", "small", "x", *(val(name, "\n" * 99, each=True) for name in names))
    with pytest.raises(PromptError, match="fanout_items") as caught:
        core_of(source_of(huge)).start()
    assert caught.value.kind == "Limit"


def test_a_question_shows_each_command_and_a_refusal_ends_the_run():
    shown = []

    def answer(effect):
        shown.append(effect.request["text"])
        return len(shown) == 1

    asking = step("out", "cmd", 'echo {v} "{v}"', val("v", "a b\n$x", each=True), ask=True)
    with pytest.raises(PromptError, match="not confirmed") as caught:
        run(source_of(asking), answer)
    assert shown == ["echo 'a b' \"a b\"", "echo '$x' \"\\$x\""]
    assert caught.value.cause == "out#3"


def test_falling_back_on_other_nodes_is_asked_first():
    (question,) = core_of(source_of(each("a", "1")), roles_fell_back=True).start().effects
    assert (question.kind, question.request["tag"]) == ("question", "role_mismatch")


def test_a_typed_query_serves_every_provider():
    both = step("out", "value", "{a}/{b}", val("a", "query_prompt"), val("b", "query_raw"))
    assert run(source_of(both), lambda _: "typed") == "typed/typed"


@pytest.mark.parametrize(
    ("answer", "kind"),
    [(EffectError("down"), "Completion"), (reply("half", "length"), "Completion"), (reply("x"), "Step")],
)
def test_a_bad_reply_names_the_call_to_try_again(answer, kind):
    core = core_of(source_of(each("a", "1,2", reg="^echo")))
    with pytest.raises(PromptError) as caught:
        core.deliver(core.start().effects[1], answer)
    assert (caught.value.kind, caught.value.cause) == (kind, "a#2")
    assert caught.value.line


def test_images_are_lifted_out_whole():
    webp = "UklGRabc/9j/iVBORdef=="  # other formats' prefixes turn up inside real pictures
    (call,) = core_of(source_of(step("a", "vision", f"Compare {webp} with\niVBORxyz"))).start().effects
    text, *images = call.request["messages"][-1]["content"]
    assert text["text"] == "Compare  with"
    assert [image["image_url"]["url"] for image in images] == [
        "data:image/png;base64,iVBORxyz",
        f"data:image/webp;base64,{webp}",
    ]


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ("```markdown\n# T\n```sh\nls\n```\n```", "# T\n```sh\nls\n```"),
        ("```md\nx\n```\nA note.", None),
        ('```json\n{"a": 1}\n```\nA note.', None),
        ('```json\n{"a": 1}\n```\n```json\n[2]\n```', None),
        ('```\n{"a": "```"}\n```', '{"a": "```"}'),
        ("```python\nx = [1]\n```", None),
        ('{\n  name: "a,]",\n  list: [1,]\n', '{\n  "name": "a,]",\n  "list": [1]}'),
        ('[{"a": "{"', '[{"a": "{"}]'),
        ('{"a": 1} is the answer', None),
        ("[link](url), and more,]", None),
    ],
)
def test_cleaning_a_reply_loses_no_text(sent, kept):
    assert run(source_of(step("a", "small", "go")), lambda _: reply(sent)) == (kept or sent)


@pytest.mark.parametrize(
    ("given", "edition", "value"),
    [
        ("1234567890123456789", 2, "1234567890123456789"),
        ("1234567890123456789", 1, "1234567890123456800"),
        ("-007", 2, "-7"),
        ("+00", 2, "0"),
        ("2.50", 2, "2.5"),
    ],
)
def test_a_whole_number_argument_keeps_its_digits(given, edition, value):
    source = source_of(step("out", "value", "{v}", val("v", "id")), args=[{"name": "id", "input": "number"}])
    assert run(source, options={"id": given}, edition=edition) == value
