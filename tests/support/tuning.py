"""A simulated model that needs several rules, and a simulated writer that works them out from the rows it is shown.

A ticket names a product and a complaint. The first step must turn the product into its team, and the second the
complaint into a priority. The model knows a rule only if its request states it, as "WORD means VALUE."
"""

import re
from pathlib import Path

from support.scripted import last_text

TEAMS = {"anvil": "forge", "kite": "air", "canoe": "water"}
PRIORITIES = {"late": "low", "burning": "high"}
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}

PROMPT = """\
---
name: route
description: Routes a ticket
promptforge: 0
models: {m: {}}
args:
  ticket: {type: string}
---

# Route

This describes the prompt, and no model reads it.

## Team

Name the team.

Ticket: {{ argv.ticket }}

```lua
var.team = models.infer(m, prose)
```

## Priority

Name the priority.

```lua
return var.team .. '/' .. models.infer(m, prose .. '\\nTicket: ' .. argv.ticket)
```
"""
PIPELINE = """\
version: 0.0.2
name: route
about: Routes a ticket
args:
  - {name: ticket, input: string}
actions:
  - tag: team
    run: small
    val: [{name: text, data: ticket}]
    action: |  # the first step
      Name the team.

      Ticket: {text}

  - tag: priority
    run: small
    val: [{name: text, data: ticket}]
    action: "Name the priority.\\nTicket: {text}"
  - tag: both
    run: value
    val: [{name: a, data: team}, {name: b, data: priority}]
    action: "{a}/{b}"
"""


def tickets(count, first=0):
    """Each with its right answer."""
    kinds = [(product, complaint) for product in TEAMS for complaint in PRIORITIES]
    rows = [(number, *kinds[number % len(kinds)]) for number in range(first, first + count)]
    return [
        (f"Order {n} has a {item} that is {state}.", f"{TEAMS[item]}/{PRIORITIES[state]}") for n, item, state in rows
    ]


def write_task(rows, name="route.md", text=PROMPT, scores="  right: result == row.expected\n"):
    Path(name).write_bytes(text.encode())
    Path("d.csv").write_text("ticket,expected\n" + "".join(f"{ticket},{answer}\n" for ticket, answer in rows))
    Path("e.yaml").write_text(f"promptforge_eval: 1\nfiles: [{name}]\ndata: d.csv\nscores:\n{scores}")


def is_for_the_writer(text):
    return "<block>" in text


def block_in(request):
    return re.search(r"<block>\n(.*?)\n</block>", request, re.DOTALL)[1]


def follow_rules(request):
    ticket = request.rpartition("Ticket: ")[2]
    default = "forge" if "the team" in request else "low"
    return next((value for word, value in re.findall(r"(\w+) means (\w+)\.", request) if word in ticket), default)


def add_a_rule(request):
    """Learns one rule at a time, from a row on which this block's own reply was wrong."""
    block = block_in(request)
    rows = re.findall(r"has a (\w+) that is (\w+)\.\nReply: (\w+)\n(?:Result: .*\n)?Expected: (\w+)/(\w+)", request)
    for product, complaint, reply, team, priority in rows:
        word, right = (product, team) if "the team" in block else (complaint, priority)
        if reply != right:
            return f"I see.\n<block>\n{word} means {right}.\n{block}\n</block>"
    return f"<block>{block}</block>"


def simulated(request):
    """For a `ScriptedServer`, as both the model and the writer."""
    text = last_text(request)
    return {"reply": add_a_rule(text) if is_for_the_writer(text) else follow_rules(text), "usage": USAGE}
