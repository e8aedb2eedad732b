"""Commands, servers and the clipboard on Windows. The tests of their POSIX forms are beside the other features'."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from support.pipelines import has_ended, run, source_of, step, val
from support.prompts import PROGRAM, cli, prompt, run_json
from support.signals import OWN_CONSOLE, press_ctrl_c

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="for Windows")

PYTHON = Path(sys.executable).as_posix()
# The grandchild is an orphan that has its own console and none of our environment, so only a job object can find it.
LEAVES_AN_ORPHAN = """
import os, subprocess, sys, time
if len(sys.argv) == 1:
    subprocess.run([sys.executable, __file__, "child"])
    time.sleep(float(os.environ["STAY"]))
else:
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    orphan = subprocess.Popen(
        [sys.executable, "-c", "import time; print(flush=True); time.sleep(120)"],
        env={"SYSTEMROOT": os.environ["SYSTEMROOT"]}, creationflags=subprocess.CREATE_NO_WINDOW, **streams
    )
    orphan.stdout.readline()
    open(f"{orphan.pid}.pid", "w").close()
"""
SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("s")

@server.tool(structured_output=False)
def repeat(times: int) -> str:
    return "é😀" * times

server.run()
"""


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.05)
    return holds()


def orphan():
    return next((int(file.stem) for file in Path().glob("*.pid")), None)


@pytest.fixture
def leaves_an_orphan(server, write):
    write("leave.py", LEAVES_AN_ORPHAN)
    write("p.yaml", source_of(step("a", "cmd", f"exec '{PYTHON}' leave.py")))


@pytest.mark.parametrize("stop", [subprocess.Popen.kill, press_ctrl_c], ids=["kill", "Ctrl-C"])
def test_all_that_a_command_started_ends_with_the_run(leaves_an_orphan, monkeypatch, stop):
    monkeypatch.setenv("STAY", "120")
    with subprocess.Popen([*PROGRAM, "run", "p.yaml"], stderr=subprocess.PIPE, **OWN_CONSOLE) as process:
        pid = eventually(orphan)
        stop(process)
    assert pid and eventually(lambda: has_ended(pid))


def test_what_a_finished_command_left_in_the_background_stays(leaves_an_orphan, monkeypatch):
    monkeypatch.setenv("STAY", "0")
    assert subprocess.run([*PROGRAM, "run", "p.yaml"], capture_output=True).returncode == 0
    assert not has_ended(orphan())
    psutil.Process(orphan()).kill()


def test_a_script_and_its_values_reach_the_shell_unchanged():
    value = "C:\\\\a\\\"b' $HOME *\r\n😀" * 5000
    source = source_of(step("a", "cmd", r"printf %s '\\host\é' {v}", val("v", "query_raw")))
    assert run(source, query=value) == r"\\host\é" + value


@pytest.fixture
def no_shell(server, monkeypatch, tmp_path):
    for name in ("PATH", "PROGRAMFILES", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path / name))


def test_with_no_shell_a_pipeline_is_refused_before_its_first_step(no_shell, server, write):
    write("sh.exe", "the current folder is not searched")
    asks = step("a", "small", "hello")
    write("p.yaml", source_of(asks, step("b", "cmd", "echo {a}", val("a", "a"))))
    assert "Git for Windows" in run_json("p.yaml")["error"]["hint"] and not server.requests
    assert cli("run", "p.yaml", "--dry-run").exit_code == cli("run", write("q.yaml", source_of(asks))).exit_code == 0


@pytest.mark.parametrize(
    ("root", "on_path"),
    [("D/Git", "cmd"), ("D/Git", "mingw64/bin"), ("PROGRAMFILES/Git", None), ("LOCALAPPDATA/Programs/Git", None)],
)
def test_gits_shell_is_found(no_shell, write, monkeypatch, root, on_path):
    from promptforge.system.windows import find_shell

    shell = write(f"{root}/bin/sh.exe", "")
    if on_path:
        folders = write("other/sh.exe", "").parent, write(f"{root}/{on_path}/git.exe", "").parent
        monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    assert find_shell() == str(shell)


@pytest.fixture
def call_server(server, write, private_home):
    def call(program, times):
        plugin = f"[plugins.'a/b']\ncommand = ['{program}', '{write('my server.py', SERVER)}']\ntrusted = true\n"
        (private_home / "config.toml").write_text(plugin + "[limits]\nresponse_bytes = 100000")
        lua = f"return tools.call('a/b/repeat', {{times = {times}}})"
        return cli("run", write("p.md", prompt(lua, front="plugins: [a/b]")))

    return call


def test_an_mcp_server_starts_from_a_cmd_file(call_server, write, monkeypatch):
    launcher = write("node/npx.cmd", f'@"{sys.executable}" %*\n')
    monkeypatch.setenv("PATH", f"{launcher.parent};{os.environ['PATH']}")
    assert call_server("npx", 2).stdout == "é😀é😀\n"


def test_an_mcp_server_is_ended_for_a_message_that_is_too_long(call_server):
    assert "it was ended for a message of over" in call_server(sys.executable, 100_000).stderr


def test_text_goes_to_the_clipboard_and_comes_back():
    from promptforge.system import desktop

    desktop.copy("é\n😀".encode())
    assert (desktop.paste("text"), desktop.paste("path")) == ("é\n😀", "")
