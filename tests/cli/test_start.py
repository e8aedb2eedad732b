"""A plain run loads only what it uses, since every import is paid for at every start."""

import subprocess
import sys

PROMPT = """---
name: one
description: d
promptforge: 0
models: {w: {}}
---

# One

## Main

Say hello.

```lua
models.use('w')
return models.infer(prose)
```
"""

RUN_AND_LIST = """
import sys
from promptforge.__main__ import main
try:
    main(["run", "one.md", "-m", "echo"])
finally:
    print(*sys.modules, file=open("modules.txt", "w"), flush=True)
"""

OURS_UNUSED = """
    api batches checks documents evals lsp pipeline recordings serve view
    base.plain_words config.project config.shapes config.vibe formats.used_files journal.history
    models.adapting models.caching models.clouds models.embedded models.transport
    runtime.budget runtime.deferred runtime.dry_run runtime.keyed runtime.replay runtime.report runtime.resume
    runtime.reuse runtime.spans system.session
"""
LIBRARIES_UNUSED = "aiohttp genai_prices jsonschema_rs mcp opentelemetry pydantic temporalio tomllib"


def test_a_plain_run_loads_no_other_feature(tmp_path):
    (tmp_path / "one.md").write_text(PROMPT)
    subprocess.run([sys.executable, "-c", RUN_AND_LIST], cwd=tmp_path, check=True, capture_output=True)
    loaded = set((tmp_path / "modules.txt").read_text().split())
    assert "promptforge.engine.walk" in loaded
    unused = {f"promptforge.{name}" for name in OURS_UNUSED.split()} | set(LIBRARIES_UNUSED.split())
    assert not loaded & unused
