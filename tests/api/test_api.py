import asyncio
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.pipelines import source_of, step
from support.prompts import cli, prompt
from support.scripted import ScriptedServer

import promptforge
from promptforge import PromptError

WRITER = "models:\n  writer: {}\n"
ASKS_MODEL = prompt('log("asking")\nreturn models.infer(models.default("writer"), args)', front=WRITER)
ASKS_OPERATOR = prompt('log("before")\nreturn (input.ask())', front="plugins: [promptforge/user-input]")
CALLS_TOOL = prompt(
    'return tools.call("look", {key = args})', front="plugins: [acme/tools]\ntools:\n  look: acme/tools/look"
)
COPIES = prompt(
    'store.write("out.txt", store.read("in.txt"):rep(argv.times))\nreturn "copied"',
    front="args:\n  times: {type: integer, default: 1}\n"
    "input: {path: in.txt, description: d}\noutput: {path: out.txt, description: d}",
)


@pytest.fixture
def connections(server):
    """The address of each connection that the server has accepted."""
    accepted = []
    server.verify_request = lambda _, address: accepted.append(address) or True
    return accepted


def run_async(*arguments, **options):
    return asyncio.run(promptforge.arun(*arguments, **options))


either_way = pytest.mark.parametrize("run", [promptforge.run, run_async])


@either_way
def test_a_result_has_the_text_logs_and_usage(run, write, server):
    server.script = [{"reply": "hi", "usage": {"prompt_tokens": 9, "completion_tokens": 4}}]
    result = run(write(ASKS_MODEL), "hello", model="mock-model")
    assert (result.text, str(result), result.logs, result.output) == ("hi", "hi", ["asking"], None)
    assert (result.usage.calls, result.usage.input_tokens, result.usage.output_tokens) == (1, 9, 4)
    assert pickle.loads(pickle.dumps(result)) == result


def test_named_arguments_input_and_output(write):
    file = write(COPIES)
    assert promptforge.run(Path(file), {"times": 2}, input="é").output == "éé"
    assert promptforge.run(file, input=Path(write("from a file", "a.txt"))).output == "from a file"
    assert promptforge.run(file, files={"in.txt": b"x"}).files == {"in.txt": b"x", "out.txt": b"x"}


def test_a_loaded_prompt_is_not_read_again_and_keeps_its_configuration(write):
    with ScriptedServer() as server:
        file = write(ASKS_MODEL)
        loaded = promptforge.load(file, config=write(server.config(), "own.toml"))
        Path(file).unlink()
        assert [loaded.run("a").text, asyncio.run(loaded.arun("b")).text] == ["echo: a", "echo: b"]


@either_way
def test_a_failure_has_its_place_and_survives_pickling(run, write):
    file = write(prompt('error("boom")'))
    with pytest.raises(PromptError, match="boom") as caught:
        run(file)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.line, copy.name, copy.to_json()) == (12, "t", caught.value.to_json())
    assert f"at: {file}:12:1" in copy.__notes__


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ({"times": "x"}, {"input": ""}, PromptError, "takes an integer"),
        (None, {"imput": ""}, TypeError, "did you mean `input`"),
        ([1], {}, TypeError, "string or a mapping"),
        (None, {"input": 5}, TypeError, "text, bytes or a Path"),
        (None, {"concurrency": 0}, PromptError, "1 or more"),
        (None, {"files": {"../x": ""}}, PromptError, "cannot be in the store"),
        (None, {"plugins": {"a/b": len}}, TypeError, "list of functions"),
        (None, {"config": "missing.toml"}, PromptError, "missing.toml"),
    ],
)
def test_a_wrong_call_names_the_cause(write, arguments, options, error, message):
    with pytest.raises(error, match=message):
        promptforge.run(write(COPIES), arguments, **options)


@either_way
def test_functions_are_tools_and_untrusted_by_default(run, write):
    def look(key: str) -> str:
        return f"<{key}>"

    file = write(CALLS_TOOL)
    assert run(file, "k", plugins={"acme/tools": promptforge.Plugin([look], trusted=True)}).text == "<k>"
    assert "untrusted" in run(file, "k", plugins={"acme/tools": [look]}).text
    with pytest.raises(PromptError, match="missing required Plugin"):
        run(file, "k")


def test_a_tool_may_run_another_prompt(write):
    inner = write(prompt('return "inner " .. args'), "inner.md")

    def look(key: str) -> str:
        return promptforge.run(inner, key).text

    assert "inner k" in promptforge.run(write(CALLS_TOOL), "k", plugins={"acme/tools": [look]}).text


def test_an_async_tool_that_blocks_on_run_is_told_to_await(write):
    async def look(key: str) -> str:
        return promptforge.run("any.md").text

    with pytest.raises(PromptError, match="cannot be called from an async tool"):
        promptforge.run(write(CALLS_TOOL), "k", plugins={"acme/tools": [look]})


@either_way
def test_events_arrive_in_order_in_the_callers_thread(run, write, server):
    seen = []
    run(write(ASKS_MODEL), "a", on_event=lambda event: seen.append((event.kind, event.text, threading.get_ident())))
    wanted = [("log", "asking"), ("text", "echo: a"), ("reply", "mock-model")]
    assert [event[:2] for event in seen if event[0] not in ("enter", "leave")] == wanted
    assert {event[2] for event in seen} == {threading.get_ident()}


@either_way
def test_an_exception_in_a_callback_ends_the_run_and_is_raised(run, write):
    cancelled = []

    async def look(key: str) -> str:
        try:
            return await asyncio.sleep(60)
        finally:
            cancelled.append(key)

    async def on_event(event):
        await asyncio.sleep(0.1)
        raise KeyError("mine")

    for callback in (on_event, lambda event: {}["mine"]):
        with pytest.raises(KeyError, match="mine"):
            run(write(CALLS_TOOL), "k", plugins={"acme/tools": [look]}, on_event=callback)
    assert cancelled[:1] == ["k"]


@either_way
def test_the_caller_is_the_operator(run, write):
    seen = []
    on_event = lambda event: event.kind == "log" and seen.append(event.text)  # noqa: E731
    assert run(write(ASKS_OPERATOR), ask=lambda text: f"saw {seen}", on_event=on_event).text == "saw ['before']"
    with pytest.raises(ZeroDivisionError):
        run(write(ASKS_OPERATOR), ask=lambda text: 1 / 0)
    with pytest.raises(PromptError, match="cannot satisfy"):
        run(write(ASKS_OPERATOR))


@either_way
def test_a_command_runs_only_once_confirmed(run, write, tmp_path):
    file = write(source_of(step("tag_a", "cmd", f": > {tmp_path.as_posix()}/ran; echo done", ask=True)), "p.yaml")
    for options in ({}, {"confirm": lambda text: False}, {"ask": lambda text: "y"}):
        with pytest.raises(PromptError):
            run(file, **options)
    with pytest.raises(TypeError, match="True or False"):
        run(file, confirm=lambda text: "no")
    assert not (tmp_path / "ran").exists()
    assert run(file, confirm=lambda text: "echo" in text).text.strip() == run(file, yes=True).text.strip() == "done"


def test_a_run_is_recorded_unless_that_is_turned_off(write):
    file = write(prompt("return args"))
    kept, unkept = promptforge.run(file, "a"), promptforge.run(file, "b", record=False)
    listing = cli("runs", "--json").stdout
    assert kept.run in listing and unkept.run not in listing


def test_run_works_inside_a_running_loop(write):
    async def cell():
        return promptforge.run(write(prompt("return args")), "a").text

    assert asyncio.run(cell()) == "a"


def test_cancelling_arun_stops_endless_lua(write):
    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(promptforge.arun(write(prompt("while true do end"))), 0.2)
        return await promptforge.arun(write(prompt("return 'alive'")))

    assert asyncio.run(main()).text == "alive"


def test_threads_share_connections_and_the_models_limit(write, server, connections, private_home):
    (private_home / "config.toml").write_text(server.config(concurrency=2))
    file = write(ASKS_MODEL)
    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda n: promptforge.run(file, str(n)).text, range(40)))
    assert texts == [f"echo: {n}" for n in range(40)]
    assert len(connections) <= 2


def test_tasks_share_connections(write, server, connections, private_home):
    (private_home / "config.toml").write_text(server.config(concurrency=3))
    loaded = promptforge.load(write(ASKS_MODEL))

    async def main():
        return await asyncio.gather(*(loaded.arun(str(n), plugins={"a/b": [os.getpid]}) for n in range(40)))

    assert [result.text for result in asyncio.run(main())] == [f"echo: {n}" for n in range(40)]
    assert len(connections) <= 3


def test_an_edited_configuration_and_a_new_key_are_noticed(write, server, private_home, monkeypatch):
    file = write(ASKS_MODEL)
    promptforge.run(file, "a")
    (private_home / "config.toml").write_text(server.config(model="other", api_key_env="MY_API_KEY"))
    with pytest.raises(PromptError, match="MY_API_KEY"):
        promptforge.run(file, "b")
    monkeypatch.setenv("MY_API_KEY", "secret")
    promptforge.run(file, "c")
    assert [request["model"] for request in server.requests] == ["mock-model", "other"]
