"""Builds prompts for tests, and runs them through the command line in this process."""

import json
import sys

from click.testing import CliRunner

from promptforge.cli import main

PROGRAM = [sys.executable, "-m", "promptforge"]  # for tests that need a process of its own


def section(heading, lua, prose=""):
    start = f"{heading}\n\n{prose}" if prose else heading
    return f"{start}\n\n```lua\n{lua.rstrip()}\n```\n\n"


def prompt_file(body, front=""):
    """With no `front`, the body starts on line 7."""
    front = front.rstrip("\n") + "\n" if front else ""
    return f"---\nname: t\ndescription: d\npromptforge: 0\n{front}---\n\n{body}"


def prompt(lua, *sections, front="", prose=""):
    """With no `front` and no `prose`, `lua` starts on line 12."""
    return prompt_file("# T\n\n" + section("## Main", lua, prose) + "".join(sections), front)


def cli(*words, stdin=None):
    return CliRunner().invoke(main, [str(word) for word in words], input=stdin, catch_exceptions=False)


def run_json(path, *words, stdin=None):
    return json.loads(cli("run", path, "--json", *words, stdin=stdin).stdout)
