"""What the API does to the process around it. Each test has a process of its own."""

import subprocess
import sys
from textwrap import dedent

import pytest
from support import hostile
from support.prompts import prompt
from support.scripted import ScriptedServer


@pytest.fixture
def python(tmp_path, private_home):
    def python(code):
        command = [sys.executable, "-c", "import asyncio, os, sys, promptforge\n" + dedent(code)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    with ScriptedServer() as server:
        (private_home / "config.toml").write_text(server.config() + hostile.LIMITS)
        asks = prompt('return models.infer(models.default("writer"), args)', front="models:\n  writer: {}")
        (tmp_path / "p.md").write_text(asks)
        (tmp_path / "hostile.md").write_text(hostile.PROMPT)
        yield python


def test_importing_loads_nothing_else():
    code = "import sys; before = set(sys.modules); import promptforge; print(set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "{'promptforge'}"


@pytest.mark.parametrize(
    "code",
    [
        "promptforge.run('p.md', 'a')",
        "for _ in range(3): asyncio.run(promptforge.arun('p.md', 'a'))",
        "asyncio.new_event_loop().run_until_complete(promptforge.arun('p.md', 'a'))",
        "for a in 'ab': l = asyncio.new_event_loop(); l.run_until_complete(promptforge.arun('p.md', a)); l.close()",
    ],
)
def test_the_exit_is_silent(python, code):
    assert python(f"{code}\nprint('done')") == "done"


def test_a_forked_child_and_its_parent_both_go_on(python):
    code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
        promptforge.run("p.md", "before")
        if not os.fork():
            print(promptforge.run("p.md", "child"))
            sys.exit()
        os.wait()
        print(promptforge.run("p.md", "parent"))
    """
    assert python(code) == "echo: child\necho: parent"


def test_ctrl_c_cancels_a_run_and_leaves_the_next_one_working(python, tmp_path):
    (tmp_path / "waits.md").write_text(prompt('tools.call("w", {})', front="plugins: [a/b]\ntools: {w: a/b/wait}"))
    code = """
        import signal, threading
        async def wait() -> str:
            if sys.platform == "win32":
                signal.raise_signal(signal.SIGINT)
            else:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            try:
                await asyncio.sleep(600)
            finally:
                print("cancelled")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            promptforge.run("waits.md", plugins={"a/b": [wait]})
        except KeyboardInterrupt:
            print(promptforge.run("p.md", "next"))
    """
    assert python(code) == "cancelled\necho: next"


def test_hostile_lua_fails_alone_and_the_process_exits(python):
    code = f"""
        for way in {hostile.WAYS}:
            try:
                promptforge.run("hostile.md", way)
            except promptforge.PromptError:
                print(promptforge.run("hostile.md", "next"))
    """
    assert python(code).splitlines() == ["fine next"] * 3


def test_many_runs_leak_nothing(python):
    code = """
        import gc, psutil
        def census():
            gc.collect()
            process = psutil.Process()
            descriptors = process.num_fds() if psutil.POSIX else process.num_handles()
            return len(gc.get_objects()), descriptors, process.num_threads()
        def work(count):
            for n in range(count):
                promptforge.run("p.md", str(n), **{"on_event": bool, "plugins": {"a/b": [work]}} if n % 2 else {})
                if n % 20 == 0:
                    asyncio.run(promptforge.arun("p.md", "a"))
                    os.environ["CHANGES"] = str(n)
        work(50)
        before = census()
        work(410)
        print(*(after - earlier for earlier, after in zip(before, census())))
    """
    objects, descriptors, threads = map(int, python(code).split())
    assert objects < 200 and descriptors <= 0 and threads <= 3  # an idle thread may be on its way out
