from support.pipelines import source_of, step, val
from support.prompts import cli
from support.recorded import asking, cli_json, fanning


def test_it_shows_the_requests_and_needs_no_model(write, private_home):
    shown = cli("run", write("p.md", fanning(2)), "--dry-run")
    assert "Request 2: model `w` in Arm, line 23\n  user: arm 2\n" in shown.stdout
    assert shown.stdout.endswith("Result:\n[placeholder for request 1],[placeholder for request 2]\n")
    assert (shown.exit_code, list(private_home.iterdir())) == (0, [])


def test_a_pipeline_reads_files_but_runs_and_writes_nothing(server, write, tmp_path):
    write("notes.txt", "real text")
    steps = [
        step("tag_a", "cmd", "touch ran", ask=True),
        step("tag_b", "small", "{a} {b}", val("a", "tag_a"), val("b", "notes.txt", mods="text"), reg="^never$"),
        step("tag_c", "value", "{b}", val("b", "tag_b", mods="file:out.txt")),
    ]
    shown = cli_json("run", write("p.yaml", source_of(*steps)), "--dry-run")
    assert shown["ok"] and [own["kind"] for own in shown["requests"]] == ["question", "command", "chat", "system"]
    assert shown["requests"][2]["request"]["messages"][-1]["content"] == "[placeholder for request 2] real text"
    assert (sorted(path.name for path in tmp_path.iterdir()), server.requests) == (["notes.txt", "p.yaml"], [])


def test_no_tool_is_called_no_server_started_and_no_output_saved(server, write, tmp_path, private_home):
    tools = write("tools.py", 'def act() -> str:\n    "Acts."\n    open("acted", "w")\n')
    plugins = f"[plugins.'a/py']\npython = '{tools}'\n[plugins.'a/mcp']\ncommand = ['touch', '{tmp_path}/started']"
    (private_home / "config.toml").write_text(plugins)
    front = "plugins: [a/py, a/mcp]\ntools: {act: a/py/act, far: a/mcp/far}\noutput: {path: o, description: d}"
    write("p.md", asking("store.write('o', tools.call('act', {}) .. tools.call('far', {x = 1}))", front=front))
    shown = cli("run", "p.md", "--dry-run", "--output=o.txt", "--save=kept")
    assert shown.exit_code == 0 and 'path: a/mcp/far\n  arguments: {"x":1}' in shown.stdout
    assert {path.name for path in tmp_path.iterdir()} <= {"tools.py", "p.md", "__pycache__"}


def test_a_typed_reply_fits_its_schema(write):
    schema = """{"type": "object", "required": ["tags", "n"], "$defs": {"tag": {"enum": ["x", "y"]}}, "properties":
      {"tags": {"type": "array", "minItems": 2, "items": {"$ref": "#/$defs/tag"}},
       "n": {"type": "integer", "minimum": 3}}}"""
    source = asking(f"return json.encode(json.infer('q', [[{schema}]]))", front="plugins: [promptforge/json]")
    assert cli_json("run", write("p.md", source), "--dry-run")["result"] == '{"n":3,"tags":["x","x"]}'


def test_a_loop_that_waits_for_a_verdict_is_stopped(write):
    shown = cli_json("run", write("p.md", asking("repeat until models.infer('ok?') == 'yes'")), "--dry-run")
    assert (len(shown["requests"]), shown["warnings"]) == (200, ["the dry run stopped after 200 requests"])


def test_a_failure_follows_the_requests_before_it(write):
    shown = cli("run", write("p.md", asking("return tonumber(models.infer('a number')) + 1")), "--dry-run")
    assert (shown.exit_code, "user: a number" in shown.stdout, "a placeholder may" in shown.stderr) == (1, True, True)
