"""A name in the store becomes a plain file below the folder of `--save`, on any system."""

import sys
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.prompts import cli, prompt

from promptforge.base.paths import escaped_for_windows

PIECES = ["a", "é", "C:", ":", "\\", "/", "..", ".", " ", "nul", "CON", "conin$", "COM¹", "lpt1", "::$DATA", "?", "*"]


@pytest.mark.parametrize(
    ("name", "escaped"),
    [
        ("notes/null.txt", "notes/null.txt"),
        ("console/a.nul", "console/a.nul"),
        ("C:x", "C%3Ax"),
        ("D:/x", "D%3A/x"),
        ("..\\x", "..%5Cx"),
        ("a.txt:stream", "a.txt%3Astream"),
        ("a/nul .txt", "a/%6Eul .txt"),
        ("CONOUT$", "%43ONOUT$"),
        ("a./b ", "a%2E/b%20"),
    ],
)
def test_what_is_special_on_windows_is_escaped(name, escaped):
    assert escaped_for_windows(name) == escaped


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join).filter(lambda name: all(name.split("/"))))
def test_an_escaped_name_is_a_plain_path_below_the_folder(name):
    escaped, folder = escaped_for_windows(name), PureWindowsPath("C:/out")
    assert (folder / escaped).parts == (*folder.parts, *escaped.split("/"))
    for part in escaped.split("/"):
        assert ":" not in part and not part.endswith((".", " ")) and not PureWindowsPath(part).is_reserved()
    assert unquote(escaped) == name


def saving(write, *names):
    lua = "\n".join(f"store.write([[{name}]], [[{name}]])" for name in names)
    return cli("run", write("p.md", prompt(lua)), "--save", "out")


@pytest.mark.parametrize("name", ["C:x", "C:/x", "a.txt:stream", "CONOUT$", "nul .txt", "why?"])
def test_an_odd_name_is_saved_as_a_file_in_the_folder(server, write, name):
    done = saving(write, name)
    [file] = filter(Path.is_file, Path("out").rglob("*"))
    assert (done.exit_code, unquote(file.as_posix()), file.read_text()) == (0, f"out/{name}", name)
    assert ("cannot be a file's name on Windows" in done.stderr) == (sys.platform == "win32")


@pytest.mark.parametrize("name", ["..\\x", "\\x", "NUL", "a/nul.txt"])
def test_a_backslash_or_a_device_never_enters_the_store(server, write, name):
    done = saving(write, name)
    assert done.exit_code == 1 and "invalid path" in done.stderr and not Path("out").exists()


def test_names_that_differ_only_in_case_never_replace_each_other_unnoticed(server, write):
    done = saving(write, "A.txt", "a.txt")
    assert Path("out/A.txt").read_text() == "A.txt"
    if Path("P.MD").exists():
        assert done.exit_code == 1 and "it is the same file as" in done.stderr
    else:
        assert done.exit_code == 0 and Path("out/a.txt").read_text() == "a.txt"
