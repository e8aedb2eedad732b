"""Text is UTF-8 whatever the system's code page, and a word of the command line stays as it was typed."""

import ast
import json
import subprocess
from pathlib import Path

from support.prompts import PROGRAM, cli, prompt

import promptforge

TEXT = "naïve 雪 🙂"


def program(*words, **streams):
    return subprocess.run([*PROGRAM, *words], capture_output=True, timeout=120, **streams)


def test_pipes_carry_utf8_and_lf(server, write):
    write("p.md", prompt("log((input.ask())) return args .. '\\nend'", front="plugins: [promptforge/user-input]"))
    done = program("run", "p.md", TEXT, input=f"{TEXT}?\r\n".encode())
    assert done.stdout == f"{TEXT}\nend\n".encode() and f"{TEXT}?\n".encode() in done.stderr
    shown = program("runs", "show").stdout
    assert TEXT.encode() in shown and b"\r" not in shown


def test_an_error_names_a_file_in_utf8(server):
    assert f"cannot read {TEXT}.md".encode() in program("run", f"{TEXT}.md").stderr


def test_wildcards_and_variables_in_a_prompts_text_are_not_expanded(server, write):
    write("p.md", prompt("return args"))
    for text in "*.md", "~/$PATH %PATH%":
        assert program("run", "p.md", text).stdout.decode() == f"{text}\n"


def test_the_null_device_is_nobody_to_ask(server, write):
    write("p.md", prompt("return (input.ask())", front="plugins: [promptforge/user-input]"))
    assert json.loads(program("run", "p.md", "--json", stdin=subprocess.DEVNULL).stdout)["waiting"]


def test_the_source_reads_and_writes_no_file_in_the_default_encoding():
    arguments_before_encoding = {"read_text": 0, "write_text": 1}
    unspecified = [
        f"{file.name}:{call.lineno}"
        for file in Path(promptforge.__file__).parent.rglob("*.py")
        for call in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(call, ast.Call)
        and len(call.args) == arguments_before_encoding.get(getattr(call.func, "attr", None))
        and "encoding" not in (keyword.arg for keyword in call.keywords)
    ]
    assert unspecified == []


def test_backslashes_in_a_configured_path_get_a_hint(private_home):
    for path in r"C:\Users\ann\tools.py", r"lib\my.py":
        (private_home / "config.toml").write_text(f'[plugins."a/b"]\npython = "{path}"\n')
        assert "write a path with `/`, or in single quotes" in cli("models").stderr
