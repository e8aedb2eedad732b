"""Does with the command line what a user would, at the server of one of the MCP conformance suite's scenarios.

It calls every tool, signs in when it is told to, and takes the defaults of a form. The suite's sign-in pages agree at
once, so the browser only has to follow redirects.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import tomli_w

_MOST_SIGN_INS = 3
_TOOLS = {
    "tools_call": ("add_numbers", "{a = 2, b = 3}"),
    "elicitation-sep1034-client-defaults": ("test_client_elicitation_defaults", "{}"),
    "sse-retry": ("test_reconnection", "{}"),
}
_BROWSER = f'{sys.executable} -c "import sys, urllib.request as r; r.urlopen(sys.argv[1])" %s'


def promptforge(*words):
    done = subprocess.run([sys.executable, "-m", "promptforge", *words], input="{}\n", capture_output=True, text=True)
    print(*words, done.stdout, done.stderr, file=sys.stderr)
    return done


def configure(**settings):
    Path("config.toml").write_text(tomli_w.dumps({"plugins": {"suite/server": settings}}))


def main(url, scenario, given):
    tool, arguments = _TOOLS.get(scenario, ("test-tool", "{}"))
    lua = "return 'connected'" if scenario == "initialize" else f"return tools.call('suite/server/{tool}', {arguments})"
    front = "name: p\ndescription: d\npromptforge: 0\nplugins: [suite/server]"
    Path("p.md").write_text(f"---\n{front}\n---\n\n# P\n\n```lua\n{lua}\n```\n")
    configure(url=url)
    for _ in range(_MOST_SIGN_INS):
        if "promptforge login" not in (run := promptforge("run", "p.md")).stderr:
            return run.returncode
        login = promptforge("login", "suite/server")
        if "client_id" in given and (issuer := re.search(r'issuer = "(.*?)"', login.stderr)):
            os.environ["SUITE_SECRET"] = given["client_secret"]
            configure(url=url, client_id=given["client_id"], client_secret_env="SUITE_SECRET", issuer=issuer[1])
            login = promptforge("login", "suite/server")
        if login.returncode:
            return login.returncode
    return promptforge("run", "p.md").returncode


if __name__ == "__main__":
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    with tempfile.TemporaryDirectory() as home, chdir(home):
        os.environ.update(PROMPTFORGE_HOME=home, BROWSER=_BROWSER, no_proxy="localhost,127.0.0.1")
        sys.exit(main(sys.argv[1], os.environ["MCP_CONFORMANCE_SCENARIO"], context))
