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

UNSUPPORTED = {
    "auth/basic-cimd",  # we host no client metadata
    "auth/2025-03-26-oauth-metadata-backcompat",  # we refuse its mismatched issuer
    # Grants that we lack:
    "auth/client-credentials-basic",
    "auth/client-credentials-jwt",
    "auth/cross-app-access-complete-flow",
}


def scenarios():
    listing = subprocess.check_output([SUITE, "list", "--client"], text=True) if SUITE else "- none"
    return re.findall(r"^\s*- (\S+)", listing, re.MULTILINE)


@pytest.mark.parametrize("scenario", scenarios())
def test_a_scenario_passes_unless_it_is_unsupported(scenario, tmp_path):
    user = f"{sys.executable} {HERE / 'mcp_user.py'}"
    words = [SUITE, "client", "--command", user, "--scenario", scenario, "--timeout", "120000"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode != 0) == (scenario in UNSUPPORTED), done.stdout + done.stderr
