import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import click
import pytest
from support.pipelines import has_ended, source_of, step, val
from support.scripted import ScriptedServer, last_text

from promptforge.base.version import VERSION
from promptforge.cli.vibe.output import framed

PROGRAM = [str(Path(sys.executable).with_name("promptforge")), "do"]
HELLO = step("out", "value", "```\nhello {q}\n```\n", val("q", "query_raw"))


class Home:
    """A home folder with a Vibe Action set-up in it."""

    def __init__(self, root):
        self.root, self.vibe = root, root / ".vibe-action"

    def write(self, name, text):
        (self.vibe / name).parent.mkdir(parents=True, exist_ok=True)
        (self.vibe / name).write_text(text)

    def action(self, name, *steps, folder="actions", **top):
        self.write(f"{folder}/{name}-file.yaml", source_of(*steps, name=name, **top))

    def configure(self, *nodes, **more):
        self.write("config.yaml", json.dumps({"version": "0.0.4", "cluster": nodes, **more}, indent=1))

    def do(self, *words, stdin="", **variables):
        done = subprocess.run(
            [*PROGRAM, *words], input=stdin, capture_output=True, text=True, env=os.environ | variables, timeout=60
        )
        assert "Traceback" not in done.stderr
        return done

    def lines(self, *words, **options):
        return [json.loads(line) for line in self.do(*words, VIBE_LOG_TYPE="json", **options).stdout.splitlines()]


@pytest.fixture
def home(tmp_path, monkeypatch):
    if sys.platform == "darwin":
        monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), os.environ["PATH"]]))
        (tmp_path / "pbcopy").symlink_to(shutil.which("true"))  # `clean` must not reach the real clipboard
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    return Home(tmp_path)


@pytest.fixture
def server():
    with ScriptedServer() as scripted:
        yield scripted


def node(server, role, **more):
    settings = {"timeout_secs": 20, "temperature": 0.1234, "seed": 7, "num_ctx": 8192, "num_predict": 99}
    return {
        "provider": "deepseek",
        "host": server.base,
        "model": "m",
        "api_key": "sk-secret",
        "role": role,
        **settings,
        **more,
    }


def git(*words):
    return subprocess.run(["git", *map(str, words)], check=True, capture_output=True, text=True).stdout.strip()


def test_output_modes(home):
    home.action("hello", HELLO, colour="blue")
    assert home.do("hello", "you").stdout == "```\nhello you\n```\n"
    plain, test = home.do("hello", "you", VIBE_LOG_TYPE="plain"), home.do("hello", "you", VIBE_TEST="1")
    assert plain.stdout == test.stdout == "hello you\n"
    assert ("unknown field 'colour'" in plain.stderr, test.stderr) == (True, "")
    assert home.do("hello", "you", VIBE_LOG_TYPE="tracing").stdout.endswith("Z  INFO hello you\n")
    lines = home.lines("hello", "you", VIBE_TRACE_LEVEL="trace")
    assert [line["level"] for line in lines] == ["warning", "progress", "trace", "success"]
    assert lines[-1]["value"]["message"] == "hello you"
    assert [line["level"] for line in home.lines("hello", "--nope")] == ["error"]
    assert json.loads(home.do("hello", "you", "--json").stdout)["result"] == "```\nhello you\n```\n"


def test_an_actions_own_options_win_over_ours(home):
    args = [{"name": "input", "input": "string", "short": "m"}]
    home.action("say", step("out", "cmd", "echo {v}", val("v", "input"), ask=True), args=args)
    assert home.do("say", "-m", "--no-input", "--yes").stdout == "--no-input\n"
    assert "-m, --input STRING" in home.do("say", "--help").stdout
    assert home.do("say").returncode == 2


def test_questions(home):
    home.action("risky", step("out", "cmd", "echo ran", ask=True))
    piped = home.do("risky", stdin="y\n")
    assert (piped.returncode, piped.stdout, "Confirm failed" in piped.stderr) == (1, "", True)
    *_, question, result = home.lines("risky", stdin="true\n")
    assert (question["value"]["tag"], question["value"]["display"], result["level"]) == ("out", "echo ran", "success")
    assert home.lines("risky", stdin="yes\n")[-1]["level"] == "error"


def test_a_bad_file_disables_only_itself_and_nothing_is_written(home):
    home.action("hello", HELLO)
    home.write("actions/x.yml", "name: broken\nactions: [")
    home.write("actions/README.md", "# Not a prompt")
    home.action("twin", HELLO)
    home.action("twin", HELLO, folder="actions/more")
    home.write("config.yaml", "version: 0.0.3")
    before = sorted(home.vibe.rglob("*"))
    assert home.do("hello", "you").returncode == 0
    assert "Failed to parse" in home.do("broken").stderr
    assert "duplicate action name 'twin'" in home.do("twin").stderr
    assert "Failed to parse config" in home.do("explain", "this").stderr
    listing = home.do()
    assert "  hello " in listing.stdout and "README" not in listing.stdout
    assert listing.stderr.count("warning:") == 3
    assert sorted(home.vibe.rglob("*")) == before
    assert "does not exist" in home.do(VIBE_ACTION_PATH="nowhere").stderr


def test_a_markdown_prompt_is_a_command(home, server):
    front = "name: ask\ndescription: Asks.\npromptforge: 0\nmodels:\n  writer: {}"
    home.write(
        "actions/p.md",
        f"---\n{front}\n---\n# T\n## Main\n```lua\nmodels.use('writer')\nreturn models.infer(argv.prose)\n```\n",
    )
    home.configure(node(server, "small"))
    assert home.do("ask", "two", "words").stdout == "echo: two words\n"
    assert (home.do("ask", "-mecho", "hi").stdout, len(server.requests)) == ("echo: hi\n", 1)


def test_a_prompt_that_check_finds_is_a_command(home):
    front = '{"name": "quoted", "description": "d", "promptforge": 0}'
    home.write("actions/p.md", f"---\n{front}\n---\n# T\n```lua\nreturn 'ran'\n```\n")
    assert home.do("quoted").stdout == "ran\n"


def test_items_spread_over_the_eligible_nodes(home, server):
    def slow_echo(request):
        return {"reply": last_text(request), "delay_ms": 50}

    items = "\n".join(map(str, range(12)))
    home.action("fan", step("out", "small", "{v}", val("v", items, each=True)))
    with ScriptedServer(slow_echo) as first, ScriptedServer(slow_echo) as second:
        home.configure(
            node(first, "small"), node(server, "large"), node(second, "small"), action={"system": "Be brief."}
        )
        assert home.do("fan").stdout == items + "\n"
    assert (bool(first.requests), bool(second.requests), server.requests) == (True, True, [])
    request = first.requests[0]
    assert (request["temperature"], request["seed"], request["max_tokens"]) == (0.12, 7, 99)
    assert request["messages"][0] == {"role": "system", "content": "Be brief."}


def test_a_missing_size_is_asked_about(home, server):
    home.action("big", step("out", "large", "go"))
    home.configure(node(server, "small"))
    assert home.lines("big")[1]["value"]["tag"] == "role_mismatch"
    assert (home.do("big").returncode, server.requests) == (1, [])
    assert home.do("big", VIBE_TEST="1").stdout == home.do("big", "--yes").stdout == "echo: go\n"


def test_a_bad_node_is_named_without_its_key(home, server):
    home.write("config.yaml", json.dumps({"version": "0.0.4", "cluster": [node(server, "small", temperature=3)]}))
    errors = home.do("explain", "this").stderr
    assert "Cluster node: `cluster[0].temperature` must be" in errors
    assert "secret" not in errors


def test_groups(home):
    home.action("hello", HELLO, folder="repo/text/deep")
    repo = home.vibe / "repo"
    git("init", repo)
    git("-C", repo, "add", ".")
    git("-C", repo, "commit", "-m", "first")
    first = git("-C", repo, "rev-parse", "HEAD")
    home.action("later", HELLO, folder="repo/text")
    git("-C", repo, "add", ".")
    git("-C", repo, "commit", "-m", "second")
    groups = {
        "near": {"path": "./repo/text"},
        "pinned": {"git": repo.as_uri(), "path": "/text", "ref": first},
        "head": {"git": repo.as_uri()},
        "gone": {"git": str(home.root / "gone")},
    }
    home.configure(groups=[{"name": name, "about": "Words.", **source} for name, source in groups.items()])
    assert "pinned not cloned yet" in " ".join(home.do("status").stdout.split())
    assert home.do("pinned", "hello", "you", VIBE_TEST="1").stdout == "hello you\n"
    assert "later" in home.do("near").stdout
    lines = home.lines()
    (warning,) = [line for line in lines if line["level"] == "warning"]
    listed = [line["value"] for line in lines if line["value"].get("export") == "groups"]
    assert warning["value"]["message"] == "Group 'gone': git clone failed."
    assert [len(group["actions"]) for group in listed] == [2, 1, 2, 0]
    assert listed[0]["actions"][0].keys() == {
        "name",
        "about",
        "args",
        "api",
        "is_custom",
        "yaml_path",
    }
    home.do("clean")
    assert home.lines("status")[0]["value"]["groups"] == {"near": 2, "pinned": None, "head": None, "gone": None}


def exported(lines, kind):
    return [line["value"] for line in lines if line["value"].get("export") == kind]


def test_what_an_editor_plugin_reads(home):
    args = [{"name": "times", "input": "number", "default": 2}]
    home.action("greet", step("out", "value", "hello", ask=True), args=args, api={"output": "dialog"})
    (greet,) = [action for action in exported(home.lines(), "actions") if action["name"] == "greet"]
    assert (greet["args"], greet["api"]) == ([args[0] | {"default": "2"}], {"output": "dialog"})
    assert exported(home.lines("greet", "--help"), "actions") == [greet]
    lines = home.lines("greet", stdin="true\n")
    assert (exported(lines, "confirm")[0]["tag"], exported(lines, "success")[0]["message"]) == ("out", "hello")
    (status,) = exported(home.lines("status"), "status")
    counts = [status[key] for key in ("total_actions", "total_actions_api", "custom_actions_api")]
    assert (status["version"], counts) == ("0.4.0", [6, 5, 1])
    for key in ("config", "pipeline_version", "actions_path", "config_path", "cache_path"):
        assert isinstance(status[key], str)


def test_do_is_also_a_program_of_its_own(home):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    module, _, function = project["scripts"]["promptforge-do"].partition(":")
    program = [sys.executable, "-c", f"import {module}; {module}.{function}()"]
    home.action("hello", HELLO)
    assert b"hello you" in subprocess.check_output([*program, "hello", "you"])
    assert VERSION.encode() in subprocess.check_output([*program, "--version"])


@pytest.mark.parametrize("text", [r"^\(\d+\)\.\d+$", "pkg/__init__.py", "# A\n```sh\na  *b* &amp;\n```", "x" * 300])
def test_the_frame_drops_no_character(text):
    assert click.unstyle(framed(text)).split("\n")[1:-1] == text.split("\n")


def test_a_written_parallel_caps_its_node(home):
    under_way, most = [], []

    def answer(request):
        under_way.append(request)
        time.sleep(0.02)
        most.append(len(under_way))
        under_way.pop()
        return {"reply": "ok"}

    home.action("fan", step("out", "small", "{v}", val("v", "a\nb\nc\nd", each=True)))
    with ScriptedServer(answer) as server:
        home.configure(node(server, "small", parallel=1))
        assert home.do("fan").returncode == 0
    assert most == [1] * 4


def test_hints_fit_a_vibe_action_set_up(home, server):
    assert "vibe-action-groups" in home.do().stdout
    assert "vibe-action-groups" in home.do("code", "review").stderr
    home.action("ask", step("out", "small", "go"))
    home.configure(node(server, "small"))
    server.script.append({"status": 307})
    assert "set `host` to the final address" in home.do("ask").stderr


def test_a_notice_that_cannot_be_shown_is_passed_over(home):
    home.action("hello", HELLO, notify=True)
    assert home.do("hello", "you").stderr == home.do("hello", "you", DISPLAY="unused", PATH="").stderr == ""


def test_the_source_extensions_come_one_to_a_line(home):
    home.action("all", step("out", "value", "{a}|{b}", val("a", "system_code_langs"), val("b", "system_code_shell")))
    sources, shells = (part.splitlines() for part in home.do("all").stdout.split("|"))
    assert ({"rs", "py"} <= set(sources), "md" in sources, shells) == (True, False, ["sh", "bat"])


def test_stock_actions(home, server, private_home):
    (private_home / "config.toml").write_text(server.config() + f'[web]\nallow = ["{server.base}"]\n')
    server.pages["/p"] = {"headers": {"Content-Type": "text/html; charset=latin1"}, "body": "<h1>News é</h1>"}
    Path("a.py").write_text("x = 1\n")
    assert "# News Ã©" in home.do("summarise", f"{server.base}/p").stdout  # the server sends UTF-8 under that label
    assert "x = 1" in home.do("explain", "a.py").stdout
    assert "into German" in home.do("translate", "-t", "German", "--input", "-", stdin="Hello").stdout
    git("init")
    assert "nothing is staged" in home.do("commit").stderr
    git("add", "a.py")
    assert "+x = 1" in home.do("commit", "-d").stdout
    server.script.append({"reply": "Add `a.py`, $(at last)"})
    assert home.do("commit", "--yes").returncode == 0
    assert git("log", "--format=%s") == "Add `a.py`, $(at last)"
    Path("a.py").write_text("x = 2\n")
    assert "+x = 2" in home.do("review").stdout


def wait_for(path):
    deadline = time.monotonic() + 30
    while not (path.exists() and path.read_text().strip()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return path.read_text().strip()


@pytest.mark.parametrize("how", ["key", signal.SIGINT, signal.SIGTERM])
def test_a_command_has_the_terminal_and_ctrl_c_ends_its_children(home, how):
    script = "trap '' HUP; read typed </dev/tty; sleep 60 >/dev/null 2>&1 & echo $typed $! $$ > pids; sleep 60"
    home.action("slow", step("out", "cmd", script))
    keyboard, terminal = pty.openpty()
    take_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", take_terminal, *PROGRAM, "slow"], stdin=terminal) as process:
        os.write(keyboard, b"password\n")
        typed, *pids = wait_for(home.root / "pids").split()
        os.write(keyboard, b"\x03") if how == "key" else process.send_signal(how)
        assert (typed, process.wait(30)) == ("password", 130)
    for pid in map(int, pids):
        assert has_ended(pid)
    os.close(keyboard)
    os.close(terminal)


def test_a_failed_action_resumes_on_its_nodes_and_repeats_no_command(home, server):
    home.action("job", step("a", "cmd", "echo once >> log; echo go"), step("b", "small", "{v}", val("v", "a")))
    home.configure(node(server, "small"))
    server.script.append({"status": 400})
    assert home.do("job").returncode == 1
    resumed = subprocess.run([PROGRAM[0], "resume"], capture_output=True, text=True)
    assert (resumed.stdout, Path("log").read_text()) == ("echo: go\n", "once\n")


def test_a_recording_replays_in_another_folder_and_touches_nothing(home, monkeypatch):
    sources = val("t", "query_file_path", mods="text|file:copy.txt"), val("when", "system_timestamp")
    home.action("job", step("a", "cmd", "echo {t} {when} $$ | tee log", *sources))
    Path("in.txt").write_text("words")
    recorded = home.do("job", "in.txt", "--record", str(home.root / "job.json")).stdout
    (home.root / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert recorded.startswith("words ")
    assert home.do("job", "in.txt", "--replay", str(home.root / "job.json")).stdout == recorded
    assert os.listdir() == []
