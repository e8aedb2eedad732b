import os
import random
import shutil

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support.pipelines import source_of, step, val
from support.prompts import cli, section
from support.random_programs import random_program
from support.recorded import asked, asking, cli_json, fanning
from support.scripted import last_text

from promptforge.base.yaml_reader import plain_data, read_yaml
from promptforge.base.yaml_writer import to_yaml, yaml_scalar

RECORDING = "p.recording.yaml"
TWO = asking("local a = models.infer('first\\nline two')\nlocal b = models.infer(untrusted(sys.when))\nreturn a")
RACE = asking(
    """local out = {}
for round = 1, 3 do
  local racers = {}
  for i = 1, 3 do racers[i] = tasks.spawn('### Racer') end
  local winner, _, text = tasks.join_any(racers, {timeout = 0.004})
  out[round] = tostring(text) .. math.random(1000)
  for _, racer in ipairs(racers) do if racer ~= winner then pcall(tasks.cancel, racer) end end
end
return table.concat(out, ' ')""",
    section("### Racer", "return models.infer('same') .. sys.id"),
)


@pytest.fixture
def recorded(server, write):
    assert cli("run", write("p.md", TWO), "--record", RECORDING).exit_code == 0
    asked(server)


def in_random_order(seed):
    rng = random.Random(seed)
    return lambda request: {"reply": f"{last_text(request)}:{rng.randrange(99)}", "delay_ms": rng.random() * 6}


@pytest.mark.parametrize("seed", range(40))
def test_replay_gives_the_recorded_result_for_any_program_and_order(seed, server, write):
    server.script = in_random_order(seed)
    source = RACE if seed % 4 == 0 else random_program(seed).source
    live = cli_json("run", write("p.md", source), "--record", RECORDING)
    server.script = lambda _: {"status": 400}
    assert cli_json("runs", "show")["result"] == live.get("result")
    again = cli_json("resume")
    assert (again.get("result"), again.get("error")) == (live.get("result"), live.get("error"))
    if live["ok"]:
        assert cli_json("run", "p.md", "--replay", RECORDING).get("result") == live["result"]
    else:
        assert source is not RACE and random_program(seed).result is None


def test_it_needs_nothing_but_the_two_files(server, write, tmp_path, private_home, monkeypatch):
    tools = write("tools.py", 'def shout(text: str) -> dict:\n    "Shouts."\n    return {"loud": text.upper()}\n')
    (private_home / "config.toml").write_text(
        server.config() + f'[plugins."a/t"]\npython = "{tools.as_posix()}"\ntrusted = true'
    )
    front = "plugins: [a/t]\ntools: {shout: a/t/shout}\ninput: {path: in, description: d}"
    write("old/p.md", asking("return models.infer(tools.call('shout', {text = store.read('in')}).loud)", front=front))
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    cli("run", "old/p.md", "--input", write("i", "hello\r\n"), "--files=binary", "--record=old/tests/any name")
    assert str(tmp_path) not in (tmp_path / "old/tests/any name").read_text()
    shutil.move("old", "new")
    tools.unlink()
    (private_home / "config.toml").write_text("broken [")
    monkeypatch.chdir("/")
    asked(server)
    for path in ("new", "new/p.md", "new/tests/any name"):
        assert cli("test", tmp_path / path).stdout.endswith("\n1 passed\n")
    replayed = cli_json("run", tmp_path / "new/p.md", "--replay", tmp_path / "new/tests/any name")
    assert (replayed["result"], asked(server), len(cli_json("runs"))) == ("echo: HELLO\r\n", [], 1)


def test_a_pipeline_is_recorded_without_paths_or_keys_and_runs_no_command(server, write, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-not-for-git")
    pwd = "pwd -W" if os.name == "nt" else "pwd"  # Git's shell has its own name, /tmp, for where the test runs
    command = step("tag_a", "cmd", f"echo x >> ran; {pwd}; echo $SOME_API_KEY")
    monkeypatch.chdir(write("old/p.yaml", source_of(command, step("tag_b", "small", "{a}", val("a", "tag_a")))).parent)
    cli("run", "p.yaml", "--record", RECORDING)
    monkeypatch.chdir(tmp_path)
    shutil.move("old", "new")
    text = (tmp_path / "new" / RECORDING).read_text()
    assert str(tmp_path) not in text and "sk-not-for-git" not in text
    replayed = cli("run", "new/p.yaml", "--replay", f"new/{RECORDING}")
    assert replayed.stdout == f"echo: {tmp_path.as_posix()}/new\n<key>\n"
    assert (tmp_path / "new/ran").read_text() == "x\n"
    assert cli_json("check", "new") == []
    assert cli("test", "--update", "-m", "echo").exit_code == 0
    assert (tmp_path / "new/ran").read_text() == "x\nx\n"


@pytest.mark.parametrize(
    ("old", "new", "line", "message", "diff"),
    [
        ("line two", "line 2", 14, "differs from the recorded one", "-      line two\n+      line 2"),
        ("return a", "return a .. '!'", 10, "the result differs", "-line two\n+line two!"),
        ("return a", "return models.infer('more')", 16, "has no answer in the recording", "+    content: more"),
        ("models.infer(untrusted(sys.when))", "1", 10, "is no longer made", "-role: w"),
        ("return a", "store.write('f', 'x') return a", 10, "the store's file f is new", "+x"),
    ],
)
def test_a_change_fails_with_a_diff_and_its_line(old, new, line, message, diff, recorded, server, write):
    write("p.md", TWO.replace(old, new))
    error = cli_json("run", "p.md", "--replay", RECORDING)["error"]
    assert (error["kind"], error["line"]) == ("Replay", line)
    assert message in error["message"] and diff in error["detail"]
    failed = cli("test")
    assert (failed.exit_code, f"p.md:{line}:" in failed.stderr, asked(server)) == (1, True, [])
    assert cli("test", "--update").exit_code == cli("test").exit_code == 0


def test_an_edit_that_changes_no_request_passes(server, write):
    cli("run", write("p.md", fanning(3)), "--record", RECORDING)
    write("p.md", fanning(3).replace("local items", "call('### Idle')\nlocal items") + section("### Idle", "return ''"))
    assert cli("test").exit_code == 0


def test_updating_an_unchanged_file_changes_nothing(recorded, tmp_path, server):
    before = (tmp_path / RECORDING).read_text()
    assert cli("test", "--update").stdout == f"ok      {RECORDING}\n1 passed, 0 updated\n"
    assert cli("test", "--update", "-m", "mock-model").stdout == f"updated {RECORDING}\n1 updated\n"
    assert asked(server) == []
    assert (tmp_path / RECORDING).read_text() == before


def test_nothing_is_lost_to_a_failure_or_a_slip(recorded, tmp_path, server):
    before, server.script = (tmp_path / RECORDING).read_text(), lambda _: {"status": 400}
    assert cli("test", "--update", "-m", "echo", "--max-calls", 0).exit_code == 1
    assert cli("run", "p.md", "--record", RECORDING).exit_code == 1
    assert "not a recording" in cli("run", "p.md", "--record", "p.md").stderr
    assert ((tmp_path / RECORDING).read_text(), (tmp_path / "p.md").read_text()) == (before, TWO)


def test_a_long_conversation_is_kept_once(server, write, tmp_path, private_home):
    lua = """tools.add_local('next', 'Goes on.', {}, function() return string.rep('x', 500) end)
models.loop({{role = 'user', content = 'go'}})"""
    (private_home / "config.toml").write_text(server.config(context=10**6))
    server.script = [{"tool_calls": [{"name": "next"}]}] * 150
    assert cli_json("run", write("p.md", asking(lua, front="max_tool_iterations: 200")), "--record", RECORDING)["ok"]
    cli("runs", "show", "--html=page.html")
    sizes = [
        path.stat().st_size for path in (tmp_path / RECORDING, tmp_path / "page.html", private_home / "records.db")
    ]
    assert max(*sizes, len(cli("runs", "show").stdout), len(cli("runs", "show", "--json").stdout)) < 150 * 2500
    assert cli("test").exit_code == 0


def test_a_recording_survives_editors_and_git(server, write, tmp_path):
    server.script = [{"reply": " lead\ntrail \r\n\n"}]
    cli("run", write("p.md", TWO), "--record", RECORDING)
    lines = (tmp_path / RECORDING).read_text().splitlines()
    (tmp_path / RECORDING).write_bytes(("\ufeff" + "".join(line.rstrip() + "\r\n" for line in lines)).encode())
    (tmp_path / "p.md").write_bytes(TWO.replace("\n", "\r\n").encode())
    assert cli_json("run", "p.md", "--replay", RECORDING)["result"] == " lead\ntrail \r\n\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("recording: 3", "recording: 4", ":1:24: error: this version reads only recordings of formats 1 to 3"),
        ("seed:", "sede:", ":5:1: error: `sede` is not a key of a recording; did you mean `seed`?"),
        ("finish_reason: stop", "finish_reason: [stop]", "`finish_reason` must be text or null"),
        ("    answer:", "<<<<<<< HEAD\n    answer:", "error: "),
        ("id: 0#0", "id: zero", "a call's `id` is its chain"),
        ("file: p.md", "file: q.md", "cannot read q.md"),
    ],
)
def test_a_spoilt_recording_is_named(old, new, message, recorded, tmp_path):
    (tmp_path / RECORDING).write_text((tmp_path / RECORDING).read_text().replace(old, new, 1))
    failed = cli("test")
    assert (failed.exit_code, RECORDING in failed.stderr) == (1, True)
    assert message in failed.stderr


def test_no_line_of_a_recording_can_be_lost_unnoticed_or_crash(recorded, tmp_path):
    lines = (tmp_path / RECORDING).read_text().splitlines(keepends=True)
    for number in range(len(lines)):
        (tmp_path / RECORDING).write_text("".join(lines[:number] + lines[number + 1 :]))
        replayed = cli_json("run", "p.md", "--replay", RECORDING)
        assert not replayed["ok"] or replayed["result"] == "echo: first\nline two"


def test_a_recording_is_found_and_passes_with_its_top_level_keys_sorted(server, write, tmp_path):
    server.script = lambda _: {"reply": "ok"}
    source = fanning(20, "return models.infer(string.rep('A rule.\\n', 200))")
    cli("run", write("p.md", source), "--record", "any name")
    text = (tmp_path / "any name").read_text()
    assert text.count("A rule.") == 200
    write("any name", yaml.safe_dump(dict(sorted(yaml.safe_load(text).items())), sort_keys=False))
    assert cli("test").stdout.endswith("\n1 passed\n")


FILES = "plugins: [promptforge/files]"


@pytest.fixture
def record_with_files(server, write, tmp_path):
    def record(lua, *options):
        for name in "ab":
            write(f"docs/{name}.txt", f"secret of {name}")
        write("p.md", asking(lua, front=FILES))
        outcome = cli_json("run", "p.md", *options or ["--files=.", "--record", RECORDING])
        assert outcome["ok"], outcome
        assert cli("test").exit_code == 0
        return yaml.safe_load((tmp_path / RECORDING).read_text())

    return record


@pytest.mark.parametrize(
    ("lua", "kept"),
    [
        ("return store.read('docs/a.txt')", ["docs/a.txt"]),
        ("local text = store.read('docs/a.txt') store.delete('docs/a.txt') return text", ["docs/a.txt"]),
        ("store.append('docs/a.txt', '!')", ["docs/a.txt"]),
        ("store.delete('docs/a.txt') store.write('docs/a.txt', 'secret of a')", ["docs/a.txt"]),
        ("return files.text('docs/a.txt')", ["docs/a.txt"]),
        ("store.delete('docs/a.txt') return tostring(store.exists('docs/b.txt'))", []),
        ("return table.concat(store.glob('**/*'), ' ') .. table.concat(files.list(), ' ')", []),
        ("return files.search('secret')[1].name", []),
    ],
)
def test_only_the_files_that_were_used_are_kept(lua, kept, record_with_files):
    recording = record_with_files(lua)
    assert list(recording.get("files", {})) == kept and "docs/b.txt" in recording["unused_files"]
    assert cli("test", "--update").exit_code == cli("test").exit_code == 0


def test_a_recording_never_holds_the_one_before(record_with_files):
    lua = "for _, name in ipairs(files.list()) do store.read(name) end"
    assert record_with_files(lua)["files"] == record_with_files(lua)["files"]
    cli("run", "p.md", "--files=.", "--record=any name")
    assert "cannot hold itself" in cli("run", "p.md", "--files=.", "--record=any name").stderr


def test_a_file_that_was_left_out_fails_the_replay_until_an_update(record_with_files, write, tmp_path):
    record_with_files("return store.read('docs/a.txt')")
    write("p.md", asking("return select(2, pcall(store.read, 'docs/b.txt')) .. store.read('docs/a.txt')", front=FILES))
    write("docs/a.txt", "edited")
    assert "the recording lacks docs/b.txt" in cli("test").stderr
    (tmp_path / "docs/b.txt").unlink()
    assert "record again with --files" in cli("test", "--update").stderr
    write("docs/b.txt", "new b, ")
    assert cli("test", "--update").exit_code == 0
    assert cli_json("run", "p.md", "--replay", RECORDING)["result"] == "new b, secret of a"


def test_a_search_is_not_recorded_again_without_its_files(record_with_files, tmp_path):
    record_with_files("return files.search('secret')[1].name")
    (tmp_path / "docs/b.txt").unlink()
    assert "the recording only names docs/b.txt" in cli("test", "--update").stderr


@pytest.mark.parametrize(("folder", "name"), [("..", "outside.txt"), (".", ".hidden"), (".", "../outside.txt")])
def test_an_update_takes_no_file_that_is_hidden_or_outside(folder, name, server, write, tmp_path, monkeypatch):
    write("outside.txt", "private")
    monkeypatch.chdir(write("clone/.hidden", "private").parent)
    source, recording = tmp_path / "clone/p.md", tmp_path / "clone" / RECORDING
    source.write_text(asking("return 1"))
    cli("run", "p.md", "--record", RECORDING)
    recording.write_text(recording.read_text() + f"files_from: '{folder}'\nunused_files: ['{name}']\n")
    source.write_text(asking(f"return models.infer(files.text('{name}'))", front=FILES))
    assert (cli("test", "--update").exit_code, asked(server)) == (1, [])


def test_finding_no_recording_is_an_error(tmp_path):
    assert cli("test", tmp_path).exit_code == 2


TEXTS = st.text() | st.text(" \t\n\r#:-|'\"\\1e.0xa😀\x85\u2028\ufeff", max_size=8) | st.just("k" * 2000)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS
DATA = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=20)


@settings(max_examples=50)
@given(st.dictionaries(TEXTS, DATA, min_size=1))
def test_yaml_reads_back_as_written_whatever_the_line_ends(data):
    text = to_yaml(data)
    for saved in (text, "".join(line.rstrip(" \t") + "\r\n" for line in text.split("\n"))):
        assert plain_data(read_yaml(saved, 10**7)) == data


@settings(max_examples=100)
@given(TEXTS)
def test_a_scalar_is_one_line_that_reads_back(text):
    assert "\n" not in yaml_scalar(text)
    assert plain_data(read_yaml(f"name: {yaml_scalar(text)}", 10**7)) == {"name": text}


def test_a_recording_passes_with_the_keys_of_its_requests_sorted(server, write):
    write("p.md", asking("models.use('w', {temperature = 0.5, max_tokens = 10}) return models.infer('a')"))
    cli("run", "p.md", "--record", path := write("p.recording.yaml", ""))
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()), sort_keys=True))
    assert cli("test").exit_code == 0
