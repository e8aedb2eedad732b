"""The client scenarios of the official MCP conformance suite. `LIVE_MCP_CONFORMANCE` names its program."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SUITE = os.environ.get("LIVE_MCP_CONFORMANCE") and os.path.abspath(os.environ["LIVE_MCP_CONFORMANCE"])
HERE = Path(__file__).absolute().parent

pytestmark = pytest.mark.skipif(not SUITE, reason="set LIVE_MCP_CONFORMANCE to the suite's program")


def scenarios():
    listing = subprocess.check_output([SUITE, "list", "--client"], text=True) if SUITE else "- none"
    return re.findall(r"^\s*- (\S+)", listing, re.MULTILINE)


@pytest.mark.parametrize("scenario", scenarios())
def test_a_scenario_passes_unless_the_manual_says_that_it_does_not(scenario, tmp_path):
    user = f"{sys.executable} {HERE / 'mcp_user.py'}"
    words = [SUITE, "client", "--command", user, "--scenario", scenario, "--timeout", "120000"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    is_named = f"`{scenario}`" in (HERE.parents[1] / "docs/plugins.md").read_text()
    assert (done.returncode != 0) == is_named, done.stdout + done.stderr
