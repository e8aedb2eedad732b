"""Prompts that run, offer and require other files, through the command line."""

import os

import pytest
from support import runtime
from support.prompts import cli, prompt, run_json, section
from support.recorded import asked, asking, calls_in, cli_json
from support.scripted import last_text

import promptforge
from promptforge.contract.limits import Limits
from promptforge.contract.spec import RunSpec
from promptforge.formats import load_program
from promptforge.runtime.packing import pack_spec, unpack_spec

USES = "plugins: [promptforge/prompts]\n"
ARGS = "args: {who: {type: string}, times: {type: integer, default: 2}}\n"


def using(lua, *sections, front=""):
    """With no `front`, `lua` starts on line 13."""
    return prompt(lua, *sections, front=USES + front)


def place(error):
    return error.get("file"), error["line"]


def test_a_child_takes_text_or_named_arguments_and_an_input(server, write):
    write("lib/greet.md", prompt("return ('hi ' .. argv.who):rep(argv.times, '+')", front=ARGS))
    write("lib/free.md", prompt("return argv.prose .. store.read('in')", front="input: {path: in, description: d}"))
    write("lib/quiet.md", prompt("local _ = 1"))
    lua = """return table.concat({
  prompts.run('./lib/greet.md', {who = 'Al'}), prompts.run('lib/greet.md', '{"who": "Bo", "times": 1}'),
  prompts.run('./lib/free.md', 'a', {input = 'b'}), prompts.run('./lib/quiet.md')}, ',')"""
    assert run_json(write("main.md", using(lua)))["result"] == "hi Al+hi Al,hi Bo,ab,done"


def test_a_child_that_returns_nothing_gives_its_declared_output(server, write):
    front = "output: {path: report.md, description: d}"
    write("writes.md", prompt("store.write('report.md', 'The report')", front=front))
    write("returns.md", prompt("store.write('report.md', 'The report') return 'Its own'", front=front))
    write("forgets.md", prompt("local _ = 1", front=front))
    lua = "return table.concat({prompts.run('writes.md'), prompts.run('returns.md'), prompts.run('forgets.md')}, ',')"
    assert run_json(write("main.md", using(lua)))["result"] == "The report,Its own,done"
    assert run_json("writes.md")["result"] == "done"


def test_a_child_has_its_own_var_store_default_model_and_plugins(server, write):
    own = "var.x = 2; store.write('f', 'child'); models.infer('c')"
    write(
        "child.md",
        asking(f"local seen = tostring(var.x) .. tostring(store.exists('f')) .. type(prompts)\n{own}\nreturn seen"),
    )
    lua = """models.default('other'); var.x = 1; store.write('f', 'parent')
local arms = fanout('### Arm', {1, 2})
return arms[1].text .. arms[2].text .. var.x .. store.read('f')"""
    main = using(lua, section("### Arm", "return prompts.run('./child.md')"), front="models: {other: {}}")
    ran = run_json(write("main.md", main))
    assert (ran["result"], ran["usage"]["calls"]) == ("nilfalsenil" * 2 + "1parent", 2)


def test_roles_are_bound_for_each_file_and_choices_reach_children(server, write, private_home):
    tables = {"small": "context = 4000", "big": "context = 90000", "odd": "context = 99000"}
    config = "".join(f'[models.{name}]\nbase_url = "{server.base}/v1"\n{rest}\n' for name, rest in tables.items())
    (private_home / "config.toml").write_text(config)
    write("child.md", prompt("models.use('w'); return models.infer('c')", front="models: {w: {min_context: 50000}}"))
    main = write("main.md", asking("models.infer('p'); return prompts.run('./child.md')", front=USES))

    def models_used(*words):
        server.requests.clear()
        assert run_json(main, *words)["ok"]
        return [request["model"] for request in server.requests]

    assert models_used() == ["small", "big"]
    assert models_used("-m", "odd") == models_used("-m", "w=odd") == ["odd", "odd"]
    assert models_used("-m", "w@child.md=odd") == ["small", "odd"]
    error = run_json(main, "-m", "small")["error"]
    assert (error["kind"], *place(error)) == ("RequirementsUnmet", "child.md", 5)


def test_an_error_names_the_childs_line_and_the_calls_that_led_there(server, write):
    write("lib/deep.md", prompt("local a = 1\nerror('boom')"))
    write("lib/middle.md", using("\nreturn prompts.run('./deep.md')"))
    main = write("main.md", using("fanout('### Arm', {'x'})", section("### Arm", "prompts.run('./lib/middle.md')")))
    error = run_json(main)["error"]
    assert place(error) == ("lib/deep.md", 13)
    assert error["detail"] == 'called from lib/middle.md:14, main.md:19; fanout member 1: "x"'
    shown = cli("run", "main.md").stderr
    assert "lib/deep.md:13:1: error:" in shown and "13 | error('boom')" in shown
    with pytest.raises(promptforge.PromptError) as raised:
        promptforge.run("main.md")
    assert (raised.value.path, raised.value.line) == ("lib/deep.md", 13)


def test_the_budget_and_store_conflicts_name_the_child(server, write):
    write("child.md", asking("models.infer('a')\nmodels.infer('b')"))
    main = write("main.md", using("prompts.run('./child.md')"))
    assert place(run_json(main, "--max-calls=1")["error"]) == ("child.md", 15)
    write("child.md", prompt("fanout('### Arm', {1, 2})", section("### Arm", "store.write('f', 'x')")))
    error = run_json(main)["error"]
    assert (error["kind"], *place(error), error["detail"][-22:]) == (
        "Determinism",
        "child.md",
        18,
        "called from main.md:13",
    )


def test_a_failure_can_be_caught_and_recursion_is_bounded(server, write):
    count = using(
        "if argv.n == 0 then return 0 end\nreturn 1 + prompts.run('./count.md', {n = argv.n - 1})",
        front="args: {n: {type: integer}}",
    )
    assert run_json(write("count.md", count), "-a", "n=8")["result"] == "8"
    assert run_json("count.md", "-a", "n=9")["error"]["message"] == "prompts.run recursion exceeded cap of 8"
    main = using("local ok, failure = pcall(prompts.run, './count.md', {n = args}); return failure.message")
    assert "argument `n` takes an integer, not 'x'" in run_json(write("main.md", main), "x")["result"]


def test_the_deepest_prompts_may_each_make_the_deepest_calls(server, write):
    steps = [section(f"## S{n}", f"return call('## S{n + 1}')") for n in range(1, 8)]
    last = section("## S8", "if #args == 8 then return 'end' end return prompts.run('./m.md', args .. 'x')")
    assert run_json(write("m.md", using("return call('## S1')", *steps, last)))["result"] == "end"


def test_a_module_calls_models_and_finds_files_from_its_own_folder(server, write):
    write("lib/x.md", prompt("return 'inner'"))
    write("x.md", prompt("return 'outer'"))
    write("lib/word.lua", "loads = (loads or 0) + 1\nreturn 'ask '")
    write(
        "lib/house.lua",
        """local word = prompts.require('./word.lua')
return {ask = function() return models.infer(word .. prose) end, x = function() return prompts.run('./x.md') end}""",
    )
    lua = """models.use('w'); local house = prompts.require('./lib/house.lua'); prompts.require 'lib/word.lua'
return house.ask() .. house.x() .. prompts.run('./x.md') .. loads"""
    ran = run_json(write("main.md", prompt(lua, front=USES + "models: {w: {}}", prose="{{ args }}")), "me")
    assert (ran["result"], ran["warnings"]) == ("echo: ask meinnerouter1", [])


@pytest.mark.parametrize("fault", ["error('boom')", "local _ = nil + 1", "store.read('none')", "error({})"])
def test_an_error_in_a_module_names_its_line(fault, server, write):
    write("house.lua", f"\ufefflocal M = {{}}\r\nfunction M.go()\r\n  {fault}\r\nend\r\nreturn M")
    error = run_json(write("main.md", using("prompts.require('./house.lua').go()")))["error"]
    assert (*place(error), error["detail"]) == ("house.lua", 3, "called from main.md:13")
    assert "00000" not in error["message"]


def test_an_offered_prompt_is_a_tool(server, write):
    write(
        "greet.md", prompt("return ('hi ' .. argv.who):rep(argv.times)", front=ARGS).replace("name: t", "name: greet")
    )
    rounds = iter([{"times": 1}, {"who": "Al", "age": 3}, {"who": "Al"}])

    def script(request):
        arguments = next(rounds, None)
        return {"tool_calls": [{"name": "greet", "arguments": arguments}]} if arguments else {"reply": "bye"}

    server.script = script
    lua = "prompts.offer('./greet.md'); prompts.offer('greet.md'); models.loop(messages.new():user('go'))"
    assert run_json(write("main.md", asking(lua, front=USES)))["ok"]
    properties = {"who": {"type": "string"}, "times": {"type": "integer", "default": 2}}
    parameters = {"type": "object", "properties": properties, "required": ["who"]}
    assert [tool["function"] for tool in server.requests[0]["tools"]] == [
        {"name": "greet", "description": "d", "parameters": parameters}
    ]
    _, missing, unknown, good = map(last_text, server.requests)
    assert "who" in missing and "unknown argument `age`" in unknown and "hi Alhi Al" in good


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("run('../outside.md')", "../outside.md is outside the project"),
        ("run('./link.md')", "link.md is outside the project"),
        ("run('./gone.md')", "there is no file gone.md"),
        ("run('./folder.md')", "there is no file folder.md"),
        ("offer('./steps.yaml')", "./steps.yaml is a pipeline, which a prompt cannot run"),
        ("run('./notes.md')", "notes.md is not a PromptForge prompt"),
        ("run('/x.md')", "/x.md is not a relative path"),
        ("run('./' .. args)", "the path must be a string literal"),
        ("require('./main.md')", "./main.md is not a .lua file"),
    ],
)
def test_a_bad_path_is_refused_with_its_place_before_any_call(call, message, server, write, tmp_path):
    os.symlink(write("outside.md", prompt("return 1")), write("p/steps.yaml", "").with_name("link.md"))
    write("p/notes.md", "# Notes")
    (tmp_path / "p/folder.md").mkdir()
    write("p/child.md", using(f"prompts.{call}"))
    main = write("p/main.md", asking("models.infer('paid'); prompts.run('./child.md')", front=USES))
    error = run_json(main)["error"]
    assert message in error["message"]
    assert (*place(error), error["detail"], server.requests) == ("child.md", 13, "called from main.md:15", [])
    [finding] = cli_json("check", "p/main.md", "p/child.md")
    assert (finding["path"], finding["line"], finding["message"]) == ("p/child.md", 13, error["message"])


def test_a_project_widens_what_a_prompt_may_use(server, write):
    write("promptforge.toml", "")
    write("shared/house.lua", "return 'rules'")
    main = write("prompts/main.md", using("return prompts.require('../shared/house.lua')"))
    assert list(load_program(main, Limits()).sources) == ["main.md", "../shared/house.lua"]


def findings(*paths):
    return [(each["path"], each["line"], each["severity"], each["message"]) for each in cli_json("check", *paths)]


def test_check_holds_a_call_against_the_childs_declaration(server, write):
    write("c.md", prompt("return argv.who", front=ARGS))
    lua = """prompts.run('c.md', {who = args, times = '3'}); prompts.run('c.md', args); prompts.run('c.md', {[1] = 1})
prompts.run('./c.md', {whom = 'x'})
prompts.run('./c.md', {who = 'x', times = 1.5}, {input = 'x'})"""
    assert findings(write("main.md", using(lua)).name) == [
        ("main.md", 14, "error", "./c.md: missing argument `who`"),
        ("main.md", 14, "error", "./c.md: unknown argument `whom`"),
        ("main.md", 15, "error", "./c.md: argument `times` takes an integer, not '1.5'"),
        ("main.md", 15, "error", "./c.md: the prompt declares no `input:` file"),
    ]


def test_check_and_run_find_faults_in_children_and_modules(server, write):
    write("c.md", prompt("if args == 'x' then stor.read('f') end"))
    write("m.lua", "return {\n  f = function() modls.infer('x') end}")
    write("main.md", using("prompts.run('./c.md'); prompts.require('./m.lua')"))
    assert findings("main.md") == [
        ("c.md", 12, "error", "unknown global `stor`"),
        ("m.lua", 2, "error", "unknown global `modls`"),
    ]
    assert run_json("main.md")["warnings"] == ["c.md:12: unknown global `stor`", "m.lua:2: unknown global `modls`"]
    assert "2 |   f = function() modls" in cli("run", "main.md").stderr
    write("m.lua", "local M = {}\nreturn M M")
    assert findings("main.md")[0][:3] == ("m.lua", 2, "error")
    assert place(run_json("main.md")["error"]) == ("m.lua", 2)


@pytest.mark.parametrize(
    ("lua", "can_end"),
    [
        ("return prompts.run('./a.md')", False),
        ("log('x'); local t = {'a' .. prompts.run('./a.md')}", False),
        ("if args ~= '' then prompts.run('./a.md') end", True),
        ("if args == '' then return 1 end prompts.run('./a.md')", True),
        ("return args == '' or prompts.run('./a.md')", True),
        ("pcall(prompts.run, './a.md')", True),
        ("prompts.offer('./a.md')", True),
    ],
)
def test_check_finds_a_cycle_only_if_it_cannot_end(lua, can_end, server, write):
    write("a.md", using("prompts.run('./b.md')"))
    write("b.md", using(lua))
    cycle = ("a.md", 13, "error", "this cycle cannot end: a.md -> b.md -> a.md")
    assert findings("a.md")[:1] == ([] if can_end else [cycle])


def test_modules_that_require_each_other_are_an_error(server, write):
    write("a.lua", "return prompts.require('./b.lua')")
    write("b.lua", "return prompts.require('./a.lua')")
    write("main.md", using("prompts.require('./a.lua')"))
    assert findings("main.md")[0] == ("a.lua", 1, "error", "this cycle cannot end: a.lua -> b.lua -> a.lua")
    assert "a.lua is required while it is still loading" in run_json("main.md")["error"]["message"]


def test_a_record_keeps_every_file_and_a_replay_reads_them_as_they_are(server, write):
    child = write(
        "lib/c.md", asking("models.infer('one')\nreturn models.infer(prompts.require('./m.lua'))", front=USES)
    )
    module = write("lib/m.lua", "return 'two'")
    main = write("main.md", using("return prompts.run('./lib/c.md')"))
    assert run_json(main, "--record", "main.recording.yaml")["ok"] and cli("test").exit_code == 0
    packed = pack_spec(RunSpec(load_program(main, Limits())))
    assert not run_json(main, "--max-calls=1")["ok"]
    asked(server)

    module.write_text("return 'three'")
    failed = cli("test")
    assert failed.exit_code == 1 and "lib/c.md:16:" in failed.stderr and "three" in failed.stderr
    child.rename(child.with_suffix(".gone"))
    resumed = cli_json("resume", "--max-calls=5")
    assert (resumed["result"], asked(server)) == ("echo: two", ["two"])
    assert resumed["warnings"] == ["lib/m.lua has changed, and the run goes on with its old text"]
    assert unpack_spec(packed, Limits()).program.sources["lib/m.lua"] == "return 'two'"
    report = cli_json("runs", "show", resumed["run"])
    assert [(call["file"], call["line"]) for call in calls_in(report["steps"])] == [("lib/c.md", 15), ("lib/c.md", 16)]

    child.with_suffix(".gone").rename(child)
    assert (run_json(main, "--reuse=last")["result"], asked(server)) == ("echo: three", ["three"])


def test_events_carry_the_childs_file(server, write):
    write("c.md", asking("return models.infer('x')"))
    _, events = runtime.run(write("main.md", using("return prompts.run('./c.md')")))
    assert [(event.file, event.caller) for event in events if event.kind == "enter"] == [(None, None), ("c.md", "0")]


def test_a_batch_does_not_take_the_results_of_an_edited_child_for_current(server, write):
    write("main.md", using("return prompts.run('./c.md', args)"))
    write("rows.jsonl", '{"prose": "a"}\n')
    words = ("batch", "main.md", "rows.jsonl", "--out", "out.jsonl")
    write("c.md", prompt("return 'old ' .. args"))
    assert cli(*words).exit_code == cli(*words).exit_code == 0
    write("c.md", prompt("return 'new ' .. args"))
    assert "--keep-earlier" in cli(*words).stderr


def test_a_service_sees_an_edited_child(server, write):
    write("main.md", using("return prompts.run('./c.md')"))
    for text in ("old", "new"):
        write("c.md", prompt(f"return '{text}'"))
        assert promptforge.run("main.md").text == text


@pytest.mark.parametrize("name", ["main.md", "house.lua"])
def test_an_output_never_replaces_a_file_of_the_program(server, write, name):
    write("house.lua", "return 'text'")
    front = "output: {path: o, description: d}"
    write("main.md", using("store.write('o', prompts.require('./house.lua'))", front=front))
    ran = cli("run", "main.md", "--output", name)
    assert ran.exit_code == 2 and f"would replace {name}" in ran.stderr
    assert cli("run", "main.md", "--output", "o.txt").exit_code == 0
