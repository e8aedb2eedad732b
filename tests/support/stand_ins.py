"""Servers on loopback that stand in for the model of a guide's reader."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support.scripted import ScriptedServer, last_text
from support.tuning import USAGE, block_in, follow_rules, is_for_the_writer

_METERED = Path(__file__).parents[2] / "bench" / "metered.py"
_PRICES = "prices = {input = 3, output = 15, cached = 0.3, cache_write = 3.75}\n"


def _reviewer(request):
    findings = []
    if 'f"SELECT' in last_text(request):
        findings = [{"file": "users.py", "problem": "The name is formatted into the SQL.", "severity": "severe"}]
    return {"reply": json.dumps({"findings": findings})}


def _tidier(request):
    rounds = [
        {"tool_calls": [{"name": "list_tickets"}]},
        {"tool_calls": [{"name": "close_ticket", "arguments": {"number": 2}}]},
        {"reply": "I closed ticket 2, which repeats ticket 1."},
    ]
    return rounds[sum(message["role"] == "tool" for message in request["messages"])]


def _sorter(request):
    """Takes any mention of an invoice for billing, and is too ready to obey a rule."""
    text = last_text(request)
    category = "billing" if "charged" in text or "invoice" in text else "bug"
    if "Please add" in text or "If in doubt" in text:
        category = "request"
    return {"reply": json.dumps({"category": category}), "usage": {"prompt_tokens": 80, "completion_tokens": 6}}


def _router_and_writer(request):
    """The router follows rules such as "kite means air", and the writer states one for each row that it is shown."""
    text = last_text(request)
    if not is_for_the_writer(text):
        return {"reply": follow_rules(text), "usage": USAGE}
    rules = {f"{word} means {team}.\n" for word, team in re.findall(r"Lost (\w+).*\n.*\nExpected: (\w+)", text)}
    return {"reply": f"<block>{''.join(sorted(rules))}{block_in(text)}</block>", "usage": USAGE}


_SCRIPTS = {
    "tune": _router_and_writer,
    "review-in-ci": _reviewer,
    "triage-and-evaluate": _sorter,
    "agent-with-tools": _tidier,
}


@contextmanager
def _simulated_provider():
    """It has a prompt cache and a batch API."""
    command = [sys.executable, _METERED, "--batch-seconds=0.1", "--latency=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = f"http://127.0.0.1:{server.stdout.readline().strip()}/v1"
            yield f'[models.claude-sonnet-4-6]\nprovider = "anthropic"\nbase_url = "{address}"\n'
        finally:
            server.kill()


@contextmanager
def stand_in_for(guide):
    """Gives the reader's configuration. A guide with no script of its own gets a server that echoes."""
    if guide == "time-and-bill":
        with _simulated_provider() as config:
            yield config + _PRICES
    else:
        with ScriptedServer(_SCRIPTS.get(guide, ())) as server:
            model = server.config() + _PRICES
            yield model + (model.replace("mock-model", "big") if guide == "tune" else "")
