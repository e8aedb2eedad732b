"""Files that another program holds or hides, which only Windows has."""

import ctypes
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from stored.sites import results_in
from support.prompts import cli, prompt
from support.recorded import asked, asking
from support.scripted import last_text

from promptforge.base.atomic import replace_file

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="it needs Windows")

IN_USE = "open in another program"


@contextmanager
def held_as_by_excel(name):
    """Others may read it, but not write, replace or delete it."""
    import _winapi

    access, others_may_read = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE, 1
    handle = _winapi.CreateFile(name, access, others_may_read, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        yield
    finally:
        _winapi.CloseHandle(handle)


@pytest.fixture
def batch(server, write):
    write("p.md", asking("return models.infer(argv.text)", front="args: {text: {type: string}}"))
    write("data.csv", "text\na\nb\n")
    return lambda out, *words: cli("batch", "p.md", "data.csv", "--out", out, *words)


@pytest.mark.parametrize("out", ["out.xlsx", "out.csv", "out.jsonl"])
def test_a_batch_whose_file_is_open_stops_before_it_spends(batch, server, out):
    assert batch(out, "--limit", 1).exit_code == 0 and asked(server) == ["a"]
    with held_as_by_excel(out), held_as_by_excel("data.csv"):
        refused = batch(out)
    assert refused.exit_code == 1 and f"cannot write {out}" in refused.stderr and IN_USE in refused.stderr
    assert asked(server) == []
    assert batch(out).exit_code == 0 and results_in(Path(out)) == [["a", "echo: a"], ["b", "echo: b"]]


def test_a_table_that_is_opened_during_a_batch_is_written_by_the_next(batch, server):
    with ExitStack() as excel:

        def opening_the_table(request):
            if last_text(request) == "a":
                excel.enter_context(held_as_by_excel("out.xlsx"))

        server.script = opening_the_table
        stopped = batch("out.xlsx")
    assert stopped.exit_code == 1 and IN_USE in stopped.stderr and "safe in out.xlsx.jsonl" in stopped.stderr
    assert sorted(asked(server)) == ["a", "b"]
    assert batch("out.xlsx").exit_code == 0 and asked(server) == []
    assert results_in(Path("out.xlsx")) == [["a", "echo: a"], ["b", "echo: b"]]
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "out.xlsx", "out.xlsx.jsonl", "p.md"]


def test_an_output_that_is_open_is_written_by_resume(server, write):
    write("p.md", asking("store.write('r.csv', models.infer('a'))", front="output: {path: r.csv, description: d}"))
    write("out.csv", "old")
    with held_as_by_excel("out.csv"):
        assert IN_USE in cli("run", "p.md", "--output", "out.csv").stderr
    assert cli("resume").exit_code == 0
    assert Path("out.csv").read_text() == "echo: a" and asked(server) == ["a"]


def test_a_file_that_is_open_for_a_moment_is_replaced(write):
    path = write("a.txt", "old")
    threading.Timer(0.02, path.open().close).start()
    replace_file(path, b"new")
    assert path.read_text() == "new"


def test_a_hidden_file_is_no_row(server, write):
    write("letters/a.txt", "a")
    is_hidden = 2
    assert ctypes.windll.kernel32.SetFileAttributesW(str(write("letters/~$a.docx", "an owner's name")), is_hidden)
    done = cli("batch", write("p.md", prompt("return args")), "letters", "--out", "out.jsonl")
    assert "~$a.docx" in done.stderr and len(Path("out.jsonl").read_bytes().splitlines()) == 1
