"""A question that nobody can answer leaves the run waiting, and an answer goes to that question alone."""

import asyncio
import json
import subprocess
import time
from pathlib import Path

import pytest
from support.prompts import PROGRAM, cli, section
from support.recorded import asked, asking, cli_json
from support.runtime import Person, call_of, run

import promptforge
from promptforge.runtime import waiting
from promptforge.runtime.hooks import GivenAnswer, Hooks
from promptforge.runtime.runtime import Runtime

SHOP = "plugins: [acme/shop]\ntools: {refund: acme/shop/refund}"
LOOP = """tools.add('refund')
local talk = messages.new():user('Settle it.')
models.loop(talk)
return talk[#talk].content"""
REFUND = {"tool_calls": [{"name": "refund", "arguments": {"order": "A-1"}}]}
TWO_REFUNDS = asking("tools.call('refund', {order = 'A'})\nreturn tools.call('refund', {order = 'B'})", front=SHOP)
USER_INPUT = "plugins: [promptforge/user-input]"
DEPLOY = """version: 0.0.2
name: deploy
about: d
actions:
- {tag: out, run: cmd, ask: true, action: 'printf x >> ran.txt; printf deployed'}
"""


@pytest.fixture
def refunds(server, private_home):
    """The orders that the configured Plugin has refunded."""
    log = Path("refunds.log").absolute()
    log.touch()
    Path("shop.py").write_text(
        f"def refund(order: str) -> str:\n    'Refunds.'\n    with open({str(log)!r}, 'a') as log:\n"
        "        print(order, file=log)\n    return 'refunded'\n"
    )
    plugin = f'[plugins."acme/shop"]\npython = "{Path("shop.py").absolute().as_posix()}"\nask = true\ntrusted = true\n'
    (private_home / "config.toml").write_text(server.config() + plugin)
    return lambda: log.read_text().split()


def waits(call, *arguments, **options):
    with pytest.raises(promptforge.PromptError) as caught:
        call(*arguments, **options)
    assert caught.value.waiting, caught.value
    return caught.value


@pytest.mark.parametrize(("answer", "orders", "told"), [("yes", ["A-1"], "refunded"), ("No", [], "refused")])
def test_an_approval_waits_for_its_answer(answer, orders, told, refunds, server, write):
    server.script = [REFUND]
    done = cli("run", write(asking(LOOP, front=SHOP)), "--no-input", "--json")
    outcome = json.loads(done.stdout)
    assert (done.exit_code, refunds()) == (1, [])
    assert outcome["waiting"]["question"] == 'acme/shop/refund: the model calls it with {"order":"A-1"}'
    (listed,) = cli_json("runs")
    assert (listed["status"], listed["waiting"]) == ("waiting", outcome["waiting"])
    assert f"{outcome['run']} asks: acme/shop/refund" in cli("runs", "--waiting").stdout
    assert cli_json("resume", "--no-input")["waiting"] == outcome["waiting"]
    assert told in cli_json("resume", outcome["run"], "--answer", answer)["result"]
    assert (refunds(), len(server.requests)) == (orders, 2)


def test_an_answer_is_refused_unless_it_suits_a_waiting_question(refunds, server, write):
    server.script = [REFUND]
    cli("run", write(asking(LOOP, front=SHOP)), "--no-input")
    assert "takes `yes` or `no`" in cli_json("resume", "--answer", "maybe")["error"]["message"]
    assert cli_json("resume", "--answer", "yes")["ok"]
    assert "not waiting for an answer" in cli_json("resume", "--answer", "no")["error"]["message"]
    assert (refunds(), cli_json("runs")[0]["status"]) == (["A-1"], "done")


def test_other_arms_finish_first_and_each_resume_takes_the_next_question(refunds, server, write):
    arm = "if item == 'think' then return models.infer(models.infer('think')) end\n"
    arm += "return tostring(select(2, pcall(tools.call, 'refund', {order = item})))"
    lua = "local all = fanout('### Arm', {'A', 'think', 'B'})\nreturn all[1].text .. all[2].text .. all[3].text"
    first = waits(promptforge.run, write(asking(lua, section("### Arm", arm), front=SHOP)))
    assert (asked(server), first.usage.calls) == (["think", "echo: think"], 2)
    second = waits(promptforge.resume, first.run, answer=False)
    assert '"A"' in first.waiting["question"] and '"B"' in second.waiting["question"]
    assert (refunds(), promptforge.runs(waiting=True)[0].waiting) == ([], second.waiting)
    result = promptforge.resume(first.run, answer="yes", question=second.waiting["id"])
    assert result.text.endswith("echo: echo: thinkrefunded")
    assert (refunds(), asked(server)) == (["B"], [])


def test_two_answers_at_once_do_not_answer_two_questions(refunds, write):
    run_id = waits(promptforge.run, write(TWO_REFUNDS)).run

    async def click_twice():
        both = [promptforge.aresume(run_id, answer="yes") for _ in range(2)]
        return await asyncio.gather(*both, return_exceptions=True)

    assert sum(bool(error.waiting) for error in asyncio.run(click_twice())) == 1
    assert refunds() == ["A"] and '"B"' in promptforge.runs()[0].waiting["question"]


def refused(*arguments, **options):
    with pytest.raises(promptforge.PromptError) as caught:
        promptforge.resume(*arguments, **options)
    assert caught.value.kind == "Usage", caught.value
    return caught.value


@pytest.mark.parametrize("is_named", [True, False])
def test_a_repeated_yes_is_refused_with_the_command_for_the_next_question(is_named, refunds, write):
    first = cli_json("run", write(TWO_REFUNDS), "--no-input")
    words = ["resume", "--answer", "yes", *(["--question", first["waiting"]["id"]] if is_named else [])]
    second, error = cli_json(*words), cli_json(*words)["error"]
    assert (refunds(), error["kind"], cli_json("runs")[0]["waiting"]) == (["A"], "Usage", second["waiting"])
    assert '"B"' in error["detail"] and second["waiting"]["id"] in cli("runs", "--waiting").stdout
    assert cli_json(*error["hint"].split("`")[1].split()[1:])["ok"] and refunds() == ["A", "B"]


def test_a_repeated_yes_in_words_approves_nothing(refunds, write):
    front = SHOP.replace("[", "[promptforge/user-input, ")
    file = write(asking("input.ask()\nreturn tools.call('refund', {order = 'A'})", front=front))
    run_id = waits(promptforge.run, file, ask="later").run
    waits(promptforge.resume, run_id, answer="yes")
    assert "must name" in refused(run_id, answer="yes").message and refunds() == []


def test_a_step_that_was_refused_is_asked_about_as_a_new_question(write):
    first = waits(promptforge.run, write(DEPLOY, "deploy.yaml"))
    with pytest.raises(promptforge.PromptError, match="not confirmed"):
        promptforge.resume(first.run, answer=False, reason="Not on a Friday.")
    assert "Not on a Friday." in promptforge.report(first.run)["warnings"][0]["message"]
    assert waits(promptforge.resume, first.run).waiting["question"] == first.waiting["question"]
    assert "another question" in refused(first.run, answer=True, question=first.waiting["id"]).message


def test_answers_from_several_processes_act_once(refunds, write):
    first = waits(promptforge.run, write(TWO_REFUNDS))
    words = [*PROGRAM, "resume", "--answer", "yes", "--question", first.waiting["id"]]
    for process in [subprocess.Popen(words, stdin=subprocess.DEVNULL) for _ in range(3)]:
        process.wait(60)
    assert refunds() == ["A"] and '"B"' in promptforge.runs()[0].waiting["question"]


def test_an_answer_that_loses_a_race_leaves_the_run_done(refunds, write):
    run_id = waits(promptforge.run, write(asking("return tools.call('refund', {order = 'A'})", front=SHOP))).run

    async def race():
        async with Runtime() as slow:
            found = await slow.find(run_id)
            await promptforge.aresume(run_id, answer=True)
            return await slow.resume(found, {}, Hooks(answer=GivenAnswer(True)))

    assert "answered elsewhere" in asyncio.run(race()).error.message
    assert (refunds(), promptforge.runs()[0].status, promptforge.resume(run_id).text) == (["A"], "done", "refunded")


def test_the_reason_for_a_refusal_goes_to_the_model(refunds, server, write):
    server.script = [REFUND]
    run_id = waits(promptforge.run, write(asking(LOOP, front=SHOP))).run
    assert "only with the answer `no`" in refused(run_id, answer=True, reason="Why not?").message
    assert "need `answer`" in refused(run_id, reason="Why not?").message
    assert cli_json("resume", "--answer", "no", "--reason", "Offer a voucher.")["ok"] and refunds() == []
    assert "acme/shop/refund: Offer a voucher." in server.requests[-1]["messages"][-1]["content"]


def test_a_resume_that_cannot_start_leaves_the_question_open(server, write):
    def refund(order: str) -> str:
        """Refunds."""
        return f"refunded {order}"

    plugins = {"acme/shop": promptforge.Plugin([refund], trusted=True, ask=["refund"])}
    file = write(asking("return tools.call('refund', {order = 'A'})", front=SHOP))
    error = waits(promptforge.run, file, plugins=plugins, run_id="order-17")
    assert f'promptforge.resume("{error.run}", answer="yes", question="{error.waiting["id"]}")' in error.hint
    assert "--" not in error.hint
    with pytest.raises(promptforge.PromptError, match="missing required Plugin"):
        promptforge.resume("order-17", answer="yes")
    assert promptforge.resume("order-17", answer="yes", plugins=plugins).text == "refunded A"


def test_a_conversation_goes_on_answer_by_answer(server, write):
    file = write(asking("return models.infer((input.ask())) .. '|' .. input.ask()", front=USER_INPUT))
    with pytest.raises(promptforge.PromptError, match="input-broker"):
        promptforge.run(file)
    run_id = waits(promptforge.run, file, ask="later").run
    waits(promptforge.resume, run_id, answer="one")
    assert (promptforge.resume(run_id, answer="").text, asked(server)) == ("echo: one|", ["one"])


def test_a_step_waits_and_runs_once(write):
    outcome = cli_json("run", write(DEPLOY, "deploy.yaml"), "--no-input")
    assert outcome["error"]["message"].startswith("Confirm failed: ") and "ran.txt" in outcome["waiting"]["question"]
    cli("runs", "prune", "--keep", "0")
    assert (cli_json("resume", "--answer", "yes")["result"], Path("ran.txt").read_text()) == ("deployed", "x")


def test_a_run_with_no_record_cannot_wait(write):
    outcome = cli_json("run", write(DEPLOY, "deploy.yaml"), "--no-input", "--no-record")
    assert "waiting" not in outcome and "resume" not in outcome["error"]["hint"]


def test_leave_to_repeat_a_call_is_for_that_call_alone_and_once(either_database, server, write):
    started, held = [], {"A": 2, "B": 1}  # how many times each is cut short

    async def ship(order: str):
        """Ships."""
        started.append(order)
        if started.count(order) <= held[order]:
            await asyncio.Event().wait()

    def refund():
        """Refunds."""
        started.append("refund")

    lua = "fanout('### Ship', {'A', 'B'}) tools.call('acme/shop/refund', {})"
    arm = "\n### Ship\n\n```lua\ntools.call('acme/shop/ship', {order = item})\n```\n"
    file = write(asking(lua, front="plugins: [acme/shop]") + arm)
    plugins = {"acme/shop": promptforge.Plugin([ship, refund], ask=["refund"])}

    async def cut_short(call, count):
        task = asyncio.create_task(call)
        while len(started) < count:
            assert not task.done()
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    def answer(shown):
        return waits(promptforge.resume, "one", answer=True, question=shown["id"], plugins=plugins)

    asyncio.run(cut_short(promptforge.arun(file, plugins=plugins, run_id="one"), 2))
    first = waits(promptforge.run, file, plugins=plugins, run_id="one")
    assert first.kind == "Resume" and "may have acted" in promptforge.runs(waiting=True)[0].waiting["question"]
    second = answer(first.waiting)
    assert '"B"' in second.waiting["question"] and len(started) == 2
    asyncio.run(cut_short(promptforge.aresume("one", answer=True, question=second.waiting["id"], plugins=plugins), 4))
    again = waits(promptforge.resume, "one", plugins=plugins)
    with pytest.raises(promptforge.PromptError, match="another question"):
        promptforge.resume("one", answer=True, question=first.waiting["id"], plugins=plugins)
    last = again
    while "may have acted" in last.waiting["question"]:  # B's answer may not have arrived before the cut
        last = answer(last.waiting)
    assert '"A"' in again.waiting["question"] and started.count("A") == 3
    assert "acme/shop/refund" in last.waiting["question"] and "refund" not in started


def test_an_approval_that_was_interrupted_has_not_acted(refunds, server, write):
    server.script = [REFUND]
    run(write(asking(LOOP, front=SHOP)), Person(), stop_when=call_of("question"))
    assert "may have acted" not in cli("resume", "--no-input").stderr
    assert cli_json("resume", "--yes")["ok"] and refunds() == ["A-1"]


def racing(seconds):
    lua = f"""local task = tasks.spawn('### Ask')
local first = tasks.join_any({{task}}, {{timeout = {seconds}}})
if first then return 'answered' end
tasks.cancel(task)
return 'timed out'"""
    return asking(lua, section("### Ask", "return tools.call('refund', {order = 'A'})"), front=SHOP)


def test_a_short_timeout_beats_a_question(refunds, write):
    assert promptforge.run(write(racing(0.05))).text == "timed out"


def test_a_long_timeout_lets_the_run_wait(refunds, write):
    run_id = waits(promptforge.run, write(racing(86400))).run
    assert (promptforge.resume(run_id, answer="yes").text, refunds()) == ("answered", ["A"])


def test_a_timeout_that_fell_due_while_waiting_comes_before_the_answer(refunds, write, monkeypatch):
    run_id = waits(promptforge.run, write(racing(86400))).run
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 86401)
    result = promptforge.resume(run_id, answer="yes")
    assert (result.text, refunds()) == ("timed out", []) and "answer was not used" in result.warnings[0]


def test_a_yes_that_came_too_late_does_not_approve_the_next_call(refunds, write, monkeypatch):
    source = racing(86400).replace("return 'timed out'", "return tools.call('refund', {order = 'B'})")
    run_id, now = waits(promptforge.run, write(source)).run, time.time
    monkeypatch.setattr(time, "time", lambda: now() + 86401)
    waits(promptforge.resume, run_id, answer="yes")
    assert "must name" in refused(run_id, answer="yes").message and refunds() == []


def test_polling_for_an_answer_comes_to_an_end(refunds, write, monkeypatch):
    monkeypatch.setattr(waiting, "PATIENCE_SECONDS", 0.05)
    lua = "local task = tasks.spawn('### Ask')\nrepeat until tasks.join_any({task}, {timeout = 0.01})\nreturn 'ok'"
    file = write(asking(lua, section("### Ask", "return tools.call('refund', {order = 'A'})"), front=SHOP))
    assert promptforge.resume(waits(promptforge.run, file).run, answer="yes").text == "ok"


def test_the_rows_of_a_batch_wait_each_for_their_own_answer(refunds, write):
    file = write(asking("return tools.call('refund', {order = argv.id})", front=SHOP + "\nargs: {id: {type: string}}"))
    data = write("id\nA\nB\n", "orders.csv")
    first = promptforge.batch(file, data, out="out.jsonl")
    assert (first.failed, sorted(first.waiting)) == (2, [1, 2])
    promptforge.resume(first.waiting[2], answer="yes")
    again = promptforge.batch(file, data, out="out.jsonl")
    assert (again.succeeded, again.waiting, refunds()) == (1, {1: first.waiting[1]}, ["B"])


def test_a_key_in_a_question_is_masked(refunds, write, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-made-up-0123456789abcdefghij")
    outcome = cli("run", write(asking("return tools.call('refund', {order = args})", front=SHOP)), key, "--json")
    assert "waiting" in outcome.stdout and key not in outcome.stdout + cli("runs", "--json").stdout


def test_a_waiting_run_shows_its_exact_question_and_is_not_called_an_error(refunds, write):
    done = cli(
        "run", write(asking("tools.call('refund', {order = args})", front=SHOP)), "H1 `a` lua:3: x", "--no-input"
    )
    run_id = promptforge.runs()[0].id
    assert done.exit_code == 1 and "error" not in done.stderr and "failure" not in done.stderr
    assert ": waiting: " in done.stderr and '{"order":"H1 `a` lua:3: x"}' in done.stderr
    assert f"`promptforge resume {run_id} --answer yes --question {promptforge.runs()[0].waiting['id']}`" in done.stderr


CONVERSATION = """local heard = {}
while true do
  local ok, line = pcall(input.ask)
  if not ok then return 'heard ' .. table.concat(heard, '+') end
  heard[#heard + 1] = line
end"""


def test_a_conversation_may_catch_the_end_of_its_input(server, write):
    assert cli_json("run", write(asking(CONVERSATION, front=USER_INPUT)), stdin="a\nb\n")["result"] == "heard a+b"


def test_a_conversation_that_nobody_came_to_waits_though_it_catches_the_end(server, write):
    assert cli_json("run", write(asking(CONVERSATION, front=USER_INPUT)), stdin="")["waiting"]
    assert cli_json("resume", "--answer", "a")["waiting"]
    assert cli_json("resume", stdin="")["waiting"]
    assert cli_json("resume", stdin="b\n")["result"] == "heard a+b"


def test_ctrl_d_on_a_terminal_ends_a_conversation_at_its_first_question(server, write):
    import pty

    ours, theirs = pty.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs) as terminal:
        keyboard.write(b"\x04")
        words = [*PROGRAM, "run", write(asking(CONVERSATION, front=USER_INPUT))]
        assert subprocess.check_output(words, stdin=terminal, timeout=60) == b"heard \n"


def test_an_end_of_input_that_is_not_caught_waits_once_the_other_arms_are_done(server, write):
    arm = "if item == 'think' then return models.infer(models.infer('think')) end\nreturn (input.ask())"
    lua = "input.ask()\nlocal all = fanout('### Arm', {'ask', 'think'})\nreturn all[1].text .. ' ' .. all[2].text"
    write(asking(lua, section("### Arm", arm), front=USER_INPUT), "ask.md")
    assert cli_json("run", "ask.md", stdin="first\n")["waiting"] and asked(server) == ["think", "echo: think"]
    assert cli_json("resume", stdin="")["waiting"]
    assert cli_json("resume", "--answer", "blue")["result"] == "blue echo: echo: think"
    assert asked(server) == []
