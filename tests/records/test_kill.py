"""Kills real processes at random points, and resumes them."""

import json
import os
import random
import subprocess
import threading
import time
from collections import Counter

import pytest
from support.pipelines import source_of, step, val, wait_for_file
from support.prompts import PROGRAM, cli, section
from support.recorded import asked, asking, calls_in, cli_json, fanning
from support.scripted import last_text
from support.signals import OWN_CONSOLE, ask_to_end

USES = "plugins: [promptforge/prompts]"
CHAIN = asking("""local text = 'start'
for i = 1, 30 do text = models.infer(i .. ' ' .. text:sub(-30)); store.append('all', text) end
return store.read('all')""")
TOOL_LOOP = asking(
    """tools.add('note')
local conversation = {{role = 'user', content = 'round 0'}}
models.loop(conversation)
return #conversation .. conversation[#conversation].content""",
    front="plugins: [acme/t]\ntools: {note: acme/t/note}\nmax_tool_iterations: 40",
)
TASKS = asking(
    """local out = {}
for i = 1, 8 do
  local slow, quick = tasks.spawn('### Slow', {input = 'hang ' .. i}), tasks.spawn('### Quick', {input = 'q' .. i})
  out[#out + 1] = tasks.join({quick}, {timeout = 60})[1].result
  out[#out + 1] = tostring(tasks.join_any({slow}, {timeout = 0.01}))
  tasks.cancel(slow)
end
return table.concat(out, ',')""",
    section("### Slow", "return models.infer(args)"),
    section("### Quick", "return models.infer(models.infer(args))"),
)
# Arms that each run a prompt, which fans out in turn and asks through a Lua file.
PARENT = fanning(6, "return prompts.run('./lib/child.md', tostring(item))").replace("models:", USES + "\nmodels:", 1)
CHILD = asking(
    "store.write('f', models.infer('child ' .. args))\nreturn table.concat(fanout('### Arm', {'a', 'b'}), '+')",
    section("### Arm", "return prompts.require('./ask.lua')(item .. store.read('f'))"),
    front=USES,
)
# Arms whose conversations outgrow a window of 600 tokens, again and again.
COMPACTING = fanning(
    2,
    """local talk = messages.new():system('rules')
for i = 1, 10 do models.loop(talk:user(item .. ' turn ' .. i .. (' pad'):rep(60)), compactors.summarise) end
assert(#talk < 10)
return talk[2].content .. #talk""",
)
PIPELINE = source_of(
    step("tag_list", "cmd", "printf '%s\\n' 1 2 3 4 5 6 7 8 9 10 11 12"),
    step("tag_first", "small", "one {n}", val("n", "tag_list", mods="trim", each=True)),
    step("tag_echo", "cmd", "printf %s {n}", val("n", "tag_first", each=True)),
    step("tag_second", "small", "two {n}", val("n", "tag_echo", each=True)),
)
# Each with the most requests that it has in flight.
PROGRAMS = {
    "chain.md": (CHAIN, 1),
    "fanout.md": (fanning(20, "return models.infer(models.infer('arm ' .. item))"), 4),
    "loop.md": (TOOL_LOOP, 1),
    "tasks.md": (TASKS, 1),
    "parent.md": (PARENT, 4),
    "compacting.md": (COMPACTING, 2),
    "pipeline.yaml": (PIPELINE, 4),
}


def reply_to(request):
    text = last_text(request)
    if text.startswith("round") and (number := int(text.split()[1])) < 25:
        return {"tool_calls": [{"name": "note", "id": f"c{number}", "arguments": {"number": number + 1}}]}
    return {"reply": f"echo: {text}", "delay_ms": 3000 if text.startswith("hang") else random.random() * 4}


def kill_at(server, words, requests, seconds):
    """Kills the command that long after the server has had that many more requests."""
    reached, killed, goal = threading.Event(), threading.Event(), len(server.requests) + requests

    def script(request):
        if len(server.requests) >= goal:
            reached.set()
        if len(server.requests) > goal + 1:  # on a busy machine the run could otherwise end before the kill
            killed.wait(30)
        return reply_to(request)

    server.script = script
    with subprocess.Popen([*PROGRAM, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while not reached.wait(0.05):
            if process.poll() is not None:
                pytest.fail(f"it ended before the kill: {process.stderr.read()}")
        time.sleep(seconds)
        process.kill()
    killed.set()
    server.script = reply_to


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_killed_run_ends_as_if_nothing_had_happened(name, server, write, private_home):
    source, in_flight = PROGRAMS[name]
    tools = write("tools.py", 'def note(number: int) -> str:\n    "Notes."\n    return f"round {number}"\n')
    write("lib/child.md", CHILD)
    write("lib/ask.lua", "return function(text) return models.infer(models.infer(text)) end")
    plugin = f'[plugins."acme/t"]\npython = {json.dumps(str(tools))}\ntrusted = true\n'
    (private_home / "config.toml").write_text(server.config(context=600 if source is COMPACTING else 32768) + plugin)
    words, server.script = ["run", str(write(name, source)), "--concurrency=4"], reply_to
    expected = cli_json(*words)
    assert expected["ok"], expected
    needed = Counter(text for text in asked(server) if not text.startswith("hang"))
    assert len(needed) >= 16 and set(needed.values()) == {1}

    rng = random.Random(name)
    for _ in range(1 if os.name == "nt" else 5):  # two kills each, and under Wine a process takes seconds to start
        kill_at(server, words, rng.randint(1, len(needed) // 2 - in_flight), rng.random() * 0.004)
        assert cli_json("runs")[0]["status"] in ("killed", "done")
        kill_at(server, ["resume", "--yes"], rng.randint(1, 4), rng.random() * 0.004)
        before = len(server.requests)
        answered = recorded_requests()
        resumed = cli_json("resume", "--yes")
        assert (resumed["result"], resumed["usage"]["calls"]) == (expected["result"], expected["usage"]["calls"])
        texts = asked(server)
        assert answered.isdisjoint(texts[before:])
        seen = Counter(text for text in texts if not text.startswith("hang"))
        assert seen.keys() == needed.keys()
        assert (seen - needed).total() <= 2 * in_flight


def recorded_requests():
    calls = calls_in(cli_json("runs", "show")["steps"])
    return {last_text(call["request"]) for call in calls if call["kind"] == "chat" and "answer" in call}


def wait_for(path):
    deadline = time.monotonic() + 30
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("signal_name", ["kill", "terminate"])
def test_a_command_that_may_have_acted_is_repeated_only_after_a_yes(signal_name, server, write, tmp_path, monkeypatch):
    waits = f"echo x >> acted; {wait_for_file('go')}; echo over"
    write(
        "p.yaml",
        source_of(step("tag_a", "cmd", "echo x >> before"), step("tag_b", "cmd", waits + "{a}", val("a", "tag_a"))),
    )
    with subprocess.Popen([*PROGRAM, "run", "p.yaml"], stderr=subprocess.DEVNULL, **OWN_CONSOLE) as process:
        wait_for(tmp_path / "acted")
        for words in (["resume", "--yes"], ["runs", "rm", cli_json("runs")[0]["id"]]):
            assert "is still running" in cli(*words).stderr
        assert cli("runs", "prune", "--keep=0").stdout == "Removed 0 runs.\n"
        {"kill": subprocess.Popen.kill, "terminate": ask_to_end}[signal_name](process)
    (tmp_path / "go").touch()
    monkeypatch.chdir("/")
    assert cli_json("runs")[0]["status"] == {"kill": "killed", "terminate": "interrupted"}[signal_name]

    for words, answer in ((["--no-input"], None), ([], ""), ([], "n\n")):
        refused = cli_json("resume", *words, stdin=answer)["error"]
        assert "may have acted" in refused["message"] and "--yes" in refused["hint"]
    assert (tmp_path / "acted").read_text() == "x\n"

    agreed = cli("resume", stdin="y\n")
    assert (agreed.stdout, "echo x >> acted" in agreed.stderr) == ("over\n", True)
    assert [(tmp_path / name).read_text() for name in ("before", "acted")] == ["x\n", "x\nx\n"]
