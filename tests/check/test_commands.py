import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from support.prompt_sources import main_block
from support.prompts import cli, run_json
from support.scripted import ScriptedServer

from promptforge.checks.files import find_files
from promptforge.cli import check, new
from promptforge.engine.analysis.vocabulary import MEMBERS, PLUGIN_OF_TABLE, REMOVED

PIPELINE = "version: 0.0.2\nname: p\nabout: a\nactions:\n  - tag: tag_a\n    run: value\n    action: '{nope}'\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def checked(*words):
    result = CliRunner().invoke(check.command, [*words, "--json"], catch_exceptions=False)
    return result.exit_code, json.loads(result.stdout)


def test_json_lists_the_findings_of_both_formats():
    write({"a.md": main_block("print(1)"), "b.yaml": PIPELINE})
    status, rows = checked(".")
    assert (status, [(row["path"], row["line"]) for row in rows]) == (1, [("a.md", 12), ("b.yaml", 7)])
    assert rows[0] == {
        "path": "a.md",
        "line": 12,
        "column": 1,
        "severity": "error",
        "message": "unknown global `print`",
        "hint": "use log(message)",
        "code": "unknown-global",
        "end_line": 12,
        "end_column": 6,
        "edits": [],
    }


def test_warnings_are_shown_and_leave_the_status_zero():
    write({"a.md": main_block("return var.never")})
    result = CliRunner().invoke(check.command, ["a.md"])
    assert result.exit_code == 0
    assert "a.md:12:8" in result.stdout and "return var.never" in result.stdout
    assert result.stderr == "1 file checked: 0 errors, 1 warning\n"


def test_a_search_finds_our_files_broken_or_not_and_no_others():
    prompt = main_block("")
    ours = {
        "a.md": "\ufeff" + prompt.replace("\n", "\r\n"),
        "b.MD": "\n" + prompt,
        "c.md": "---\nname: [\npromptforge: 0\n",
        "sub/d.yml": PIPELINE,
        "sub/e.yaml": "version: '0.0.1'\nabout: [\n",
    }
    others = {
        "README.md": f"# Notes\n\n{prompt}",
        "skill.md": "---\nname: a\ndescription: b\n---\npromptforge: a tool\n",
        "compose.yaml": "version: '3'\nname: a\nservices: {}\n",
        "picture.md": b"\xff\xfe\0",
        ".hidden/f.md": prompt,
        "ignored.md": prompt,
        ".gitignore": "ignored.md\n",
    }
    write(ours | others)
    assert [path.as_posix() for path in find_files([Path(), Path("a.md")])] == list(ours)


@pytest.mark.parametrize(
    ("content", "message"),
    [("# Notes\n", "must begin with"), (main_block("").encode("utf-16"), "not UTF-8"), ("x" * 300, "file_bytes = 200")],
)
def test_a_named_file_is_checked_whatever_it_holds(content, message):
    write({"a.md": content, "config.toml": "[limits]\nfile_bytes = 200\n"})
    status, [row] = checked("a.md", "--config", "config.toml")
    assert status == 1 and message in row["message"]


def test_a_missing_path_is_a_usage_error():
    result = CliRunner().invoke(check.command, ["absent.md"])
    assert result.exit_code == 2 and "absent.md" in result.stderr


@pytest.mark.parametrize(
    ("name", "path"),
    [("review", "review.md"), ("a/b.md", "a/b.md"), ("job.yaml", "job.yaml"), ("a: #b.yml", "a: #b.yml")],
)
def test_starters_are_found_and_pass_check(name, path):
    assert CliRunner().invoke(new.command, [name]).stdout == f"{path}\n"
    assert list(find_files([Path()])) == [Path(path)]
    assert checked(path) == (0, [])


@pytest.mark.parametrize("name", ["a.md", "a.yaml"])
def test_starters_run(name):
    CliRunner().invoke(new.command, [name])
    with ScriptedServer() as server:
        write({"config.toml": server.config()})
        outcome = run_json(name, "--config", "config.toml")
    assert outcome["result"].strip() == "echo: Explain why the sea has tides in three plain sentences."


def test_the_names_that_check_knows_are_the_engine_s():
    appear_later = {"sys.index", "sys.model", "tools.calls"}
    present = {f"{table}.{member}" for table, members in MEMBERS.items() for member in members} - appear_later
    lines = [f"assert({name} ~= nil, '{name}')" for name in present] + [f"assert({name} == nil)" for name in REMOVED]
    write({"a.md": main_block("\n".join(lines), f"plugins: [{', '.join(PLUGIN_OF_TABLE.values())}]\n")})
    assert run_json("a.md").get("error") is None


def test_new_never_overwrites():
    write({"mine.md": "precious"})
    result = CliRunner().invoke(new.command, ["mine"])
    assert result.exit_code == 1 and "exists" in result.stderr
    assert Path("mine.md").read_text() == "precious"


@pytest.mark.parametrize(("number", "errors"), [("1e3", 0), ("3.00", 0), ("0x10", 0), ("2.5", 1)])
def test_a_number_given_to_a_child_is_judged_by_its_value(number, errors):
    caller = main_block(f"return prompts.run('./n.md', {{n = {number}}})", "plugins: [promptforge/prompts]\n")
    write({"a.md": caller, "n.md": main_block("return argv.n", "args: {n: {type: integer}}\n")})
    assert len(checked("a.md")[1]) == errors
    assert bool(run_json("a.md").get("error")) == bool(errors)


def test_the_findings_about_a_child_s_arguments_are_bounded():
    caller = main_block("prompts.run('./n.md', {nope = 1})\n" * 150, "plugins: [promptforge/prompts]\n")
    write({"a.md": caller, "n.md": main_block("")})
    assert [row["code"] for row in checked("a.md")[1]] == ["child-arguments"] * 100 + ["too-many-findings"]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.md", main_block("").encode("utf-16"), "save it as UTF-8"),
        ("a.yaml", PIPELINE.encode("utf-16"), "save it as UTF-8"),
        ("a.md", main_block("").replace("\n", "\r").encode(), "lone CR"),
    ],
    ids=["UTF-16 prompt", "UTF-16 pipeline", "lone CR"],
)
def test_a_program_that_was_saved_wrongly_is_not_passed_over(name, data, cause):
    Path(name).write_bytes(data)
    [finding] = checked(".")[1]
    assert cause in finding["hint"]


@pytest.mark.parametrize("command", ["check", "test"])
def test_a_folder_that_cannot_be_read_is_no_success(command, tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):  # permissions would not stop root
        if os.path.basename(path) == "locked":
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    (tmp_path / "locked").mkdir()
    monkeypatch.setattr(os, "scandir", scandir)
    ran = cli(command, tmp_path)
    assert ran.exit_code == 2 and f"cannot read {tmp_path / 'locked'}: Permission denied" in ran.stderr
