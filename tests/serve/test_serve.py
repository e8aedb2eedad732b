"""The official client against a real `serve` process, in both eras of the protocol."""

import asyncio
import os
import signal
import subprocess
import sys

import psutil
import pytest
import yaml
from mcp import Client, MCPError, StdioServerParameters, types
from support import hostile
from support.pipelines import source_of, step, val
from support.prompts import PROGRAM, cli, prompt

import promptforge

both_eras = pytest.mark.parametrize("mode", ["auto", "legacy"])

NOISY = """
import os, sys
print("at import")

def shout() -> str:
    print("from Python")
    os.system("echo from a child; cat")
    return "heard" + sys.stdin.read()
"""


def named(name, text):
    return text.replace("name: t\n", f"name: {name}\n", 1)


@pytest.fixture
def folder(tmp_path, private_home):
    repeat = prompt(
        'log("copying")\nstore.write("out.txt", store.read("in.txt"):rep(argv.times))\nreturn "copied"',
        front="args:\n  times: {type: integer, default: 2, description: How often}\n"
        "input: {path: in.txt, description: Words}\noutput: {path: out.txt, description: More words}",
    )
    word = {"name": "word", "input": "string", "help": "A word"}
    files = {
        "repeat.md": named("repeat it", repeat),
        "hostile.md": named("hostile", hostile.PROMPT),
        "noisy.md": named("noisy", prompt('return tools.call("s", {})', front="plugins: [a/b]\ntools: {s: a/b/shout}")),
        "asks.md": named(
            "asks", prompt("return input.ask() .. input.ask()", front="plugins: [promptforge/user-input]")
        ),
        "broken.md": named("broken", prompt("return (")).replace("# T", ""),
        "README.md": "# Not a prompt\n",
        "say.yaml": source_of(step("tag_a", "value", "{w}!", val("w", "word")), name="say", args=[word]),
        "touch.yaml": source_of(step("tag_a", "cmd", f"touch {tmp_path}/ran", ask=True), name="touch"),
        "slow.yaml": source_of(step("tag_a", "cmd", f"echo $$ > {tmp_path}/pid; sleep 600"), name="slow"),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(yaml.dump(yaml.safe_load(text)) if name.endswith(".yaml") else text)
    (private_home / "noisy.py").write_text(NOISY)
    (private_home / "config.toml").write_text(f'[plugins."a/b"]\npython = "noisy.py"\ntrusted = true\n{hostile.LIMITS}')
    return tmp_path


def with_client(folder, scenario, *words, **options):
    async def main():
        arguments = [*PROGRAM[1:], "serve", str(folder), *words]
        server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        async with asyncio.timeout(60), Client(server, **options) as client:
            await scenario(client)

    asyncio.run(main())


def texts(result):
    return [part.text for part in result.content]


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


@both_eras
def test_files_are_listed_and_called(folder, mode):
    async def scenario(client):
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert set(tools) == {"repeat_it", "hostile", "noisy", "asks", "say", "touch", "slow"}
        assert tools["repeat_it"].input_schema["properties"] == {
            "times": {"type": "integer", "description": "How often", "default": 2},
            "input": {"type": "string", "description": "The text of in.txt: Words"},
        }
        assert [tools[name].input_schema["required"] for name in ("repeat_it", "say")] == [["input"], ["word"]]

        result = await client.call_tool("repeat_it", {"input": "é", "times": 3})
        assert texts(result) == ["copied", "ééé"]
        assert (result.structured_content["logs"], result.structured_content["output"]) == (["copying"], "ééé")
        assert texts(await client.call_tool("say", {"word": "hi"})) == ["hi!"]
        assert texts(await client.call_tool("noisy")) == ["heard"]

        for arguments, cause in [({}, "missing argument `input`"), ({"input": "", "times": "x"}, "takes an integer")]:
            result = await client.call_tool("repeat_it", arguments)
            assert result.is_error and cause in texts(result)[0]
        with pytest.raises(MCPError, match="did you mean `say`"):
            await client.call_tool("sai")

        refusal = await client.call_tool("touch")
        assert refusal.is_error and "nobody is there to ask" in texts(refusal)[0]
        assert not (folder / "ran").exists() and "touch" in refusal.structured_content["waiting"]["question"]
        question = refusal.structured_content["waiting"]["id"]
        await promptforge.aresume(refusal.structured_content["run"], answer="yes", question=question)
        assert (folder / "ran").exists()

    with_client(folder, scenario, mode=mode)


@both_eras
def test_the_clients_user_is_the_operator(folder, mode):
    replies, questions = [], []

    async def elicit(context, params):
        questions.append(params.message)
        return replies.pop(0)

    def accept(**content):
        return types.ElicitResult(action="accept", content=content)

    async def scenario(client):
        for reply in (types.ElicitResult(action="decline", content={"confirm": True}), accept(confirm=False)):
            replies.append(reply)
            assert (await client.call_tool("touch")).is_error
        assert not (folder / "ran").exists()
        replies.append(accept(confirm=True))
        assert not (await client.call_tool("touch")).is_error
        assert (folder / "ran").exists() and f"touch {folder}/ran" in questions[0]
        replies.extend([accept(answer="one "), accept(answer="two")])
        assert texts(await client.call_tool("asks")) == ["one two"]

    with_client(folder, scenario, mode=mode, elicitation_callback=elicit)


@both_eras
def test_progress_is_reported_and_cancelling_ends_the_command(folder, mode):
    reports = []

    async def on_progress(progress, total, message):
        reports.append((progress, message))

    async def scenario(client):
        call = asyncio.create_task(client.call_tool("slow", progress_callback=on_progress))
        pid = folder / "pid"
        await until(lambda: pid.exists() and pid.read_text() and any("tag_a" in message for _, message in reports))
        call.cancel()
        await until(lambda: not psutil.pid_exists(int(pid.read_text())))
        assert [number for number, _ in reports] == sorted({number for number, _ in reports})
        assert texts(await client.call_tool("say", {"word": "still"})) == ["still!"]

    with_client(folder, scenario, mode=mode)


def test_hostile_lua_fails_alone(folder):
    async def scenario(client):
        results = await asyncio.gather(*(client.call_tool("hostile", {"prose": way}) for way in (*hostile.WAYS, "a")))
        assert [result.is_error for result in results] == [True, True, True, False]
        assert texts(await client.call_tool("hostile", {"prose": "b"})) == ["fine b"]

    with_client(folder, scenario)


@pytest.mark.parametrize(
    ("end", "status"), [(lambda p: p.stdin.close(), 0), (lambda p: p.send_signal(signal.SIGTERM), 130)]
)
def test_the_process_exits_though_a_pattern_is_still_matching(folder, end, status):
    hello = '"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}'
    call = '"name": "hostile", "arguments": {"prose": "pattern"}'
    with subprocess.Popen([*PROGRAM, "serve", folder / "hostile.md"], stdin=-1, stdout=-1, text=True) as server:
        try:
            for number, (method, params) in enumerate([("initialize", hello), ("tools/call", call)]):
                request = f'{{"jsonrpc": "2.0", "id": {number}, "method": "{method}", "params": {{{params}}}}}'
                print(request, file=server.stdin, flush=True)
                response = server.stdout.readline()
            assert "lua_seconds" in response
            end(server)
            assert server.wait(30) == status
        finally:
            server.kill()


def test_mistakes_show_at_the_start(folder):
    (folder / "again.md").write_text(named("say", prompt("return 1")))
    assert "would both be the tool `say`" in cli("serve", folder).stderr
    assert cli("serve", folder / "broken.md").exit_code == 1
    assert "unknown model" in cli("serve", folder / "say.yaml", "-m", "nope").stderr
