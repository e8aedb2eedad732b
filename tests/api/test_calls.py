"""What the command line does, from Python."""

import asyncio
import json
import pickle
import pkgutil
import threading
from pathlib import Path

import pytest
from support.evals import write_eval
from support.prompts import cli, prompt
from support.recorded import asked, asking

import promptforge

ASKS = asking("return models.infer(args)")
TWICE = asking("return models.infer(models.infer(args))")


def failure(call, *arguments, **options):
    with pytest.raises(promptforge.PromptError) as caught:
        call(*arguments, **options)
    return caught.value


def test_no_subpackage_can_take_the_place_of_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(promptforge.__path__)} & set(promptforge.__all__)
    assert all(callable(getattr(promptforge, name)) for name in promptforge.__all__)


def test_a_run_id_is_resumed_and_then_gives_its_stored_result(server, write):
    file = write(TWICE)
    server.script = [{"reply": "one"}, {"status": 400}]
    error = pickle.loads(pickle.dumps(failure(promptforge.run, file, "go", run_id="Order-17")))
    assert (error.usage.calls, error.waiting, error.run) == (1, None, promptforge.runs()[0].id)
    results = [promptforge.run(file, "go", run_id="Order-17") for _ in range(2)]
    assert [(own.text, own.run) for own in results] == [("echo: one", error.run)] * 2
    assert asked(server) == ["go", "one", "one"]
    assert "other arguments" in failure(promptforge.run, file, "stop", run_id="Order-17").message
    assert [(own.run_id, own.status, own.usage.calls) for own in promptforge.runs()] == [("Order-17", "done", 2)]
    assert promptforge.report("Order-17")["result"] == "echo: one"
    assert cli("resume", "Order-17").stdout == "echo: one\n"


def test_python_never_takes_part_of_an_id_for_a_run(write):
    run = promptforge.run(write(ASKS), "x", model="echo").run
    assert "no recorded run" in failure(promptforge.resume, run[-6:]).message


def test_a_run_with_functions_goes_on_after_its_folder_has_gone(server, write, monkeypatch, tmp_path):
    counted = []

    def level() -> str:
        """Counts."""
        counted.append(1)
        return "40 bolts"

    plugins = {"acme/stock": promptforge.Plugin([level], trusted=True)}
    file = tmp_path / write(
        asking("return models.infer(tools.call('acme/stock/level'))", front="plugins: [acme/stock]")
    )
    Path("release").mkdir()
    monkeypatch.chdir("release")
    server.script = [{"status": 400}]
    run = failure(promptforge.run, file, plugins=plugins).run
    monkeypatch.chdir(tmp_path)
    Path("release").rmdir()
    assert (promptforge.resume(run, plugins=plugins).text, counted) == ("echo: 40 bolts", [1])


def test_record_replay_and_reuse(server, write):
    file = write(ASKS)
    first = promptforge.run(file, "river", record="p.recording.yaml")
    assert promptforge.run(file, replay="p.recording.yaml").text == "echo: river"
    assert promptforge.replay("p.recording.yaml").text == "echo: river"
    assert promptforge.run(file, "river", reuse=first.run).text == "echo: river"
    assert asked(server) == ["river"]
    assert failure(promptforge.run, file, "lake", replay="p.recording.yaml").kind == "Replay"


def test_a_list_or_a_dict_for_a_string_goes_as_json(write):
    file = write(asking("return argv.turns", front="args: {turns: {type: string}}"))
    turns = [{"role": "user", "content": "café"}]
    assert promptforge.run(file, {"turns": turns}, model="echo").data == turns
    assert "no JSON form" in failure(promptforge.run, file, {"turns": [object()]}).message


def test_echo_needs_no_configuration(write):
    outcome = json.loads(cli("run", write(ASKS), "hello", "-m", "echo", "--max-cost", "1", "--json").stdout)
    assert (outcome["result"], outcome["usage"]["calls"], outcome["usage"]["cost"]) == ("echo: hello", 1, 0)


def test_a_function_as_the_model_is_recorded_counted_and_resumed(write):
    seen = []

    def shout(messages):
        seen.append(messages[-1]["content"])
        return messages[-1]["content"].upper() + "!"

    error = failure(promptforge.run, write(TWICE), "a", model=shout, max_calls=1, record="p.recording.yaml")
    assert "`max_calls=`" in error.hint
    assert "was a Python function" in failure(promptforge.resume, error.run).message
    result = promptforge.resume(error.run, model=shout, max_calls=2)
    assert (result.text, result.usage.calls, seen) == ("A!!", 2, ["a", "A!"])
    assert promptforge.replay("p.recording.yaml").text == "A!!"


def test_a_function_may_call_tools_and_serve_one_role(write):
    async def model(messages):
        return messages[-1]["content"] if len(messages) > 1 else {"tool_calls": [{"name": "look"}]}

    def look() -> str:
        """Looks."""
        return "seen"

    lua = "tools.add('look')\nlocal talk = messages.new():user('go')\nmodels.loop(talk)\nreturn talk[#talk].content"
    file = write(asking(lua, front="plugins: [a/b]\ntools: {look: a/b/look}"))
    plugins = {"a/b": promptforge.Plugin([look], trusted=True)}
    assert promptforge.run(file, model={"w": model}, plugins=plugins).text == "seen"


def test_a_fault_in_a_model_function_reaches_the_caller(write):
    with pytest.raises(ZeroDivisionError):
        promptforge.run(write(ASKS), "x", model=lambda _: 1 / 0)
    with pytest.raises(TypeError, match="must return text"):
        promptforge.run(write(ASKS), "x", model=lambda _: None)


def test_a_batch_does_only_the_rows_that_are_left(write):
    file, data, rows = write(ASKS), write("prose\na\nb\n", "data.csv"), []
    options = {"out": "out.jsonl", "model": lambda messages: "ok", "fail_if": "result == 'ok'"}
    first = promptforge.batch(file, data, on_row=lambda number, line: rows.append(number), **options)
    again = asyncio.run(promptforge.abatch(file, data, **options))
    assert (first.succeeded, first.usage.calls, sorted(rows)) == (2, 2, [1, 2])
    assert (again.earlier, again.usage.calls, again.verdicts) == (2, 0, {1: "fail", 2: "fail"})


def test_check_gives_findings(write):
    (finding,) = promptforge.check(write(asking("return (")))
    assert (finding.path, finding.severity) == ("p.md", "error") and finding.line
    assert "does not exist" in failure(promptforge.check, "none.md").message


def test_a_runtime_ends_its_runs_and_its_thread(server, write):
    file, threads = write(ASKS), []

    async def main():
        has_started = asyncio.Event()

        async def never(_):
            has_started.set()
            await asyncio.Future()

        async with promptforge.Runtime() as runtime:
            assert (await runtime.run(file, "a")).text == (await runtime.arun(file, "a")).text == "echo: a"
            threads.extend(own for own in set(threading.enumerate()) - before if own.name == "promptforge-loop")
            hanging = asyncio.create_task(runtime.run(file, "b", model=never))
            await has_started.wait()
        await asyncio.wait([hanging])
        with pytest.raises(promptforge.PromptError, match="not open"):
            await runtime.runs()

    before = set(threading.enumerate())
    asyncio.run(main())
    assert [thread.is_alive() for thread in threads] == [False] and promptforge.runs()[0].status == "interrupted"


@pytest.mark.parametrize(
    ("text", "words", "options", "flag", "keyword"),
    [
        (ASKS, ["--max-calls", "0"], {"max_calls": 0}, "a larger --max-calls", "a larger `max_calls=`"),
        (ASKS, ["--expect-failure"], {"expect_failure": True}, "needs --record", "needs `record=`"),
        (prompt("", front="args: {city: {type: string}}"), [], {}, "-a city=VALUE", '`args={"city": VALUE}`'),
        # This one is worded on the thread that runs Lua.
        (prompt("files.text('a')", front="plugins: [promptforge/files]"), [], {}, "with --files", "with `files=`"),
    ],
)
def test_a_message_names_an_option_as_its_caller_writes_it(write, text, words, options, flag, keyword):
    error = failure(promptforge.run, write(text), model="echo", **options)
    assert keyword in f"{error.message} {error.hint}" and flag not in f"{error.message} {error.hint}"
    assert flag in cli("run", "p.md", "-m", "echo", *words).stderr


def test_a_flag_in_the_users_own_text_stays_as_it_is(write):
    assert "`no --input here`" in failure(promptforge.resume, "no --input here").message
    assert "cannot read a --yes b" in failure(promptforge.run, write(ASKS), input=Path("a --yes b")).message


def test_a_batch_ends_with_its_runtime(write):
    file, data = write(ASKS), write("text\na\n", "d.csv")

    async def main():
        has_started = asyncio.Event()

        async def never(_):
            has_started.set()
            await asyncio.Future()

        async with promptforge.Runtime() as runtime:
            batch = asyncio.create_task(runtime.batch(file, data, out="o.jsonl", model=never))
            await has_started.wait()
        await asyncio.wait([batch], timeout=30)
        assert batch.cancelled()

    asyncio.run(main())
    assert [run.status for run in promptforge.runs()] == ["interrupted"]


def test_a_string_is_the_inputs_text_and_a_path_is_a_file_in_every_call(write):
    front = "args: {text: {type: string}}\ninput: {path: in.txt, description: d}"
    write_eval({"any": "true"}, "text\na\n", {"p.md": prompt("return store.read('in.txt')", front=front)})
    for given, wanted in [(write("content", "x.txt"), "x.txt"), (Path("x.txt"), "content")]:
        promptforge.batch("p.md", "d.csv", out=f"{wanted}.jsonl", input=given)
        promptforge.evaluate("e.yaml", out=f"{wanted}.eval.jsonl", input=given)
        texts = [json.loads(Path(wanted + suffix).read_text())["result"] for suffix in (".jsonl", ".eval.jsonl")]
        assert [promptforge.run("p.md", {"text": "a"}, input=given).text, *texts] == [wanted] * 3


def test_a_burst_of_runs_survives_cancellations(write):
    file = write(ASKS)

    async def main():
        async with promptforge.Runtime() as runtime:
            runs = [asyncio.create_task(runtime.arun(file, str(number), model="echo")) for number in range(200)]
            for _ in range(4):
                await asyncio.sleep(0)
            for run in runs[::2]:
                run.cancel()
            return [result.text for result in await asyncio.gather(*runs[1::2])]

    assert asyncio.run(main()) == [f"echo: {number}" for number in range(1, 200, 2)]
    assert "running" not in {run.status for run in promptforge.runs(None)}


def test_a_finished_run_id_is_saved_to_a_new_place_and_not_over_the_old_one(write, tmp_path):
    file, first, second = write(asking("store.write('a.txt', 'made') return 'ok'")), tmp_path / "1", tmp_path / "2"
    promptforge.run(file, run_id="job", model="echo", save=first)
    (first / "a.txt").write_text("edited")
    for folder in (first, second):
        promptforge.run(file, run_id="job", model="echo", save=folder)
    assert [(folder / "a.txt").read_text() for folder in (first, second)] == ["edited", "made"]


def test_a_run_id_is_refused_for_another_file_that_has_the_same_name_inside(tmp_path):
    for name in ("old/a.md", "new/a.md", "new/b.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(asking(f"return '{name}'"))
    for deployed in ("old/a.md", "new/a.md"):
        assert promptforge.run(tmp_path / deployed, run_id="job", model="echo").text == "old/a.md"
    with pytest.raises(promptforge.PromptError, match="another file"):
        promptforge.run(tmp_path / "new/b.md", run_id="job", model="echo")


def test_nan_is_no_text_for_an_argument(write):
    file = write(asking("return argv.note", front="args: {note: {type: string}}"))
    with pytest.raises(promptforge.PromptError, match="argument `note` takes text, not nan"):
        promptforge.run(file, {"note": float("nan")}, model="echo")
