"""Prompts that call a model, and what the tests of records ask of the command line."""

import json

from support.prompts import cli, prompt, section
from support.scripted import last_text


def asking(lua, *sections, front=""):
    """With no `front`, `lua` starts on line 14."""
    return prompt(f"models.default('w')\n{lua}", *sections, front="models: {w: {}}\n" + front)


def fanning(count, arm="return models.infer('arm ' .. item)"):
    lua = f"""local items, out = {{}}, {{}}
for i = 1, {count} do items[i] = i end
for i, result in ipairs(fanout('### Arm', items)) do out[i] = result.text end
return table.concat(out, ',')"""
    return asking(lua, section("### Arm", arm))


def asked(server):
    """The last message of each request since this was last called."""
    texts = [last_text(request) for request in server.requests]
    server.requests.clear()
    return texts


def cli_json(*words, stdin=None):
    return json.loads(cli(*words, "--json", stdin=stdin).stdout)


def calls_in(steps):
    for step in steps:
        yield from calls_in(step["steps"]) if step["kind"] == "section" else [step]
