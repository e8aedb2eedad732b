"""A real headless Neovim, set up as the manual says. `PROMPTFORGE_NVIM` names the `nvim` program."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.prompts import prompt, run_json, section

NVIM = os.environ.get("PROMPTFORGE_NVIM")
HERE = Path(__file__).parent


@pytest.mark.skipif(not NVIM, reason="set PROMPTFORGE_NVIM to the nvim program")
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_editing_a_prompt(tmp_path, line_end):
    manual = (HERE.parents[1] / "docs/check.md").read_text()
    (tmp_path / "init.lua").write_text(re.search(r"```lua\n(.*?)```", manual, re.DOTALL)[1])
    (tmp_path / "notes.md").write_text("# Notes\n\n```lua\nstoer.read(\n```\n")
    text = prompt("return '🙂 ' .. call('### Work')", section("### Work", "return 'done'"))
    (tmp_path / "p.md").write_text(text, newline=line_end)
    folders = {f"XDG_{kind}_HOME": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    env = os.environ | folders | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [Path(NVIM).absolute(), "--headless", "-u", "init.lua", "-l", HERE / "neovim_session.lua"]

    ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=180)

    assert ended.returncode == 0, ended.stderr
    seen = json.loads(ended.stdout)
    assert seen["underlined"].startswith("stoer")
    assert "store" in seen["message"]
    assert {"read", "write"} <= set(seen["completions"])
    assert "call(heading, input?)" in seen["hover"]
    assert seen["definition"] == "### Work"
    assert seen["outline"] == ["T", "Main", "Work"]
    assert seen["findings_in_notes"] == 0
    assert (tmp_path / "p.md").read_bytes() == text.replace("Work", "Toil").replace("\n", line_end).encode()
    assert run_json(tmp_path / "p.md")["result"] == "🙂 done"
