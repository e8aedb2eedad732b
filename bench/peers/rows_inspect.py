"""One call for each line of `rows.jsonl` in Inspect AI, under its defaults. `ANTHROPIC_BASE_URL` names the server."""

import json
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample

task = inspect_ai.Task([Sample(json.loads(line)) for line in Path("rows.jsonl").read_text().splitlines()])
[log] = inspect_ai.eval(task, model="anthropic/claude-sonnet-4-5", display="none")
if log.error:
    raise SystemExit(log.error.message)
