"""What only a real process shows: signals, pipes, terminals, imports and memory caps."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from support.prompts import PROGRAM, prompt, prompt_file, section
from support.scripted import ScriptedServer

BACKTRACKS = "string.find(('a'):rep(60), ('a*'):rep(40) .. 'b')"
PIPED = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def file(tmp_path):
    def write(text, name="t.md"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "lua",
    ["while true do pcall(string.rep, 'x', 10) end", BACKTRACKS, "while true do store.exists('x') end", "input.ask()"],
)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_whatever_is_running(file, lua, number):
    path = file(prompt(f"log('going') {lua}", front="plugins: [promptforge/user-input]"))
    with subprocess.Popen([*PROGRAM, "run", path, "--json"], **PIPED) as process:
        assert process.stderr.readline() == "going\n"
        process.send_signal(number)
        assert process.wait(20) == 130
        report = json.loads(process.stdout.read())
    assert (report["error"]["kind"], report["logs"]) == ("Cancelled", ["going"])


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
ENDLESS_OUTPUT = "version: 0.0.2\nname: t\nabout: d\nactions: [{tag: a, run: cmd, action: yes}]\n"
HOSTILE = {
    "alias bomb": ("t.md", prompt_file("# T", ALIAS_BOMB), "aliases expand past"),
    "pipeline alias bomb": ("t.yaml", ALIAS_BOMB, "aliases expand past"),
    "deep YAML": ("t.yaml", "[" * 1_000_000, "nested more than|nesting depth"),
    "deep Lua": ("t.md", prompt("return " + "{" * 100_000), "overflow"),
    "deep recursion": ("t.md", prompt("local function f() return 1 + f() end f()"), "stack overflow|not enough memory"),
    "string.rep": ("t.md", prompt("return ('x'):rep(1 << 33)"), "not enough memory"),
    "shared subtables": (
        "t.md",
        prompt("local t = {} for _ = 1, 90 do t = {t, t} end var.t = t"),
        "memory|lua_seconds",
    ),
    "loop in pcall": ("t.md", prompt("while true do pcall(function() while true do end end) end"), "lua_seconds"),
    "backtracking": ("t.md", prompt(BACKTRACKS), "lua_seconds"),
    "full store": (
        "t.md",
        prompt("local s = ('x'):rep(1 << 23) while true do store.append('f', s) end"),
        "store_bytes",
    ),
    "wide fan-out": (
        "t.md",
        prompt("local t = {} for n = 1, 1000001 do t[n] = n end fanout('### A', t)"),
        "fanout_items",
    ),
    "deep callbacks": ("t.md", prompt("local function f() string.gsub('x', '.', f) end f()"), "stack overflow"),
    "endless output": ("t.yaml", ENDLESS_OUTPUT, "command_output_bytes"),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_each_limit_refuses_within_a_gibibyte(file, case):
    name, text, causes = HOSTILE[case]
    seconds = 1 if "lua_seconds" in causes else 60
    words = [
        *PROGRAM,
        "run",
        file(text, name),
        "--json",
        "--config",
        file(f"[limits]\nlua_seconds = {seconds}", "c.toml"),
    ]
    done = subprocess.run(
        words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30,) * 2), timeout=50, **PIPED
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert any(cause in json.loads(done.stdout)["error"]["message"] for cause in causes.split("|"))


def test_a_closed_pipe_ends_quietly(file):
    with subprocess.Popen([*PROGRAM, "run", file(prompt("return ('line\\n'):rep(1000000)"))], **PIPED) as process:
        assert process.stdout.readline() == "line\n"
        process.stdout.close()
        assert process.stderr.read() == ""


def test_input_may_be_piped(file):
    path = file(prompt("return store.read('i'):upper()", front="input: {path: i, description: d}"))
    assert subprocess.check_output([*PROGRAM, "run", path, "--input", "-"], input=b"abc") == b"ABC\n"


def test_what_a_tools_child_prints_stays_out_of_the_result(file):
    file("import os\n\ndef noisy() -> str:\n    print('one')\n    os.system('echo two')\n    return 'three'\n", "p.py")
    config = file('[plugins."a/b"]\npython = "p.py"\ntrusted = true', "c.toml")
    path = file(prompt("return tools.call('a/b/noisy')", front="plugins: [a/b]"))
    done = subprocess.run([*PROGRAM, "run", path, "--config", config], **PIPED)
    assert (done.stdout, done.stderr) == ("three\n", "one\ntwo\n")


@pytest.mark.parametrize("command", ["run", "check", "--help"])
def test_no_http_library_is_loaded_without_a_model_call(file, command):
    words = [
        sys.executable,
        "-X",
        "importtime",
        *PROGRAM[1:],
        command,
        file(prompt("return 1", front="models: {w: {}}")),
    ]
    done = subprocess.run(words, check=True, **PIPED)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"aiohttp", "httpx", "http.client", "requests", "rich", "pydantic", "mcp"}


def test_a_terminal_gets_progress_a_summary_and_no_control_characters_of_the_models(file):
    lua = "return table.concat(fanout('### Arm', {1, 2}))"
    path = file(prompt(lua, section("### Arm", "return models.infer(w, 'q')"), front="models: {w: {}}"))
    step = {"reply": "\x1b]0;title\x07", "delay_ms": 400, "usage": {"prompt_tokens": 9, "completion_tokens": 4}}
    ours, theirs = pty.openpty()
    with ScriptedServer(lambda _: step) as server:
        words = [*PROGRAM, "run", path, "--concurrency=1", "--config", file(server.config(), "c.toml")]
        subprocess.run(
            words, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True
        )
    os.close(theirs)
    screen = ""
    with suppress(OSError):
        while piece := os.read(ours, 4096):
            screen += piece.decode()
    os.close(ours)
    assert "Arm 1/2 · 1 model call, 9 tokens in, 4 out, cost unknown · \\x1b]0;title" in screen
    assert "2 model calls, 18 tokens in, 8 out, cost unknown (run " in screen
    assert "\x1b]" not in screen


@pytest.mark.parametrize(("typed", "offered"), [("res", "plain,resume"), ("run --conc", "plain,--concurrency")])
def test_the_shell_can_complete(typed, offered):
    words = {"COMP_WORDS": f"promptforge {typed}", "COMP_CWORD": str(len(typed.split()))}
    env = os.environ | words | {"_PROMPTFORGE_COMPLETE": "bash_complete"}
    assert subprocess.check_output(PROGRAM, env=env, text=True).split() == [offered]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_under_standard_output_is_a_plain_error(file):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*PROGRAM, "run", file(prompt("return 1"))], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode != 0
    assert done.stderr.startswith("error: No space left on device\n") and "Traceback" not in done.stderr


def test_a_wide_fanout_is_not_held_to_a_small_allowance_of_open_files(file):
    lua = "local t = {} for n = 1, 150 do t[n] = n end return #fanout('### Arm', t)"
    path = file(prompt(lua, section("### Arm", "return models.infer(w, 'q')"), front="models: {w: {}}"))
    allowance = (20, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    with ScriptedServer(lambda _: {"reply": "a", "delay_ms": 1000}) as server:
        words = [*PROGRAM, "run", path, "--concurrency=150", "--config", file(server.config(), "c.toml")]
        done = subprocess.run(words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, allowance), **PIPED)
    assert (done.stdout, done.stderr) == ("150\n", "")


@pytest.mark.parametrize(
    ("setting", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)], ids=str
)
def test_a_terminal_can_decline_colour(file, setting, is_coloured):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | setting
    subprocess.run([*PROGRAM, "run", file(prompt("error('no')"))], stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    screen = b""
    with suppress(OSError):
        while piece := os.read(ours, 4096):
            screen += piece
    os.close(ours)
    assert b"error:" in screen
    assert (b"\x1b[31m" in screen) == is_coloured
