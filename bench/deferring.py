"""What `--defer` costs beside live calls, on the simulated provider, by how often a batch finds the cache.

Usage: python bench/deferring.py [ROWS]. Each figure is the mean of three seeds, with the worst in brackets.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean
from urllib.request import ProxyHandler, build_opener

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
HITS, SEEDS = (0.3, 0.75, 0.98), range(3)
JOBS = {  # the tokens that all rows share, and those that each has to itself
    "Nothing shared": (0, 500),
    "1,500 tokens shared, 1,500 not": (1500, 1500),
    "3,000 tokens shared, 100 not": (3000, 100),
}
CONFIG = """[models.m]
provider = "anthropic"
model = "claude-sonnet-4-6"
base_url = "%s/v1"
api_key_env = "MADE_UP_KEY"
context = 200000
prices = { input = 3, output = 15, cached = 0.3, cache_write = 3.75 }
"""
PROMPT = """---
name: job
description: d
promptforge: 0
models: {w: {}}
---

# Job

## Ask

```lua
models.use('w')
return models.infer(string.rep('A line of the policy, which is shared.\\n\\n', %d) .. args .. string.rep('word', %d))
```
"""


def bill(shared: int, own: int, hits: float = 1, seed: int = 0, *words: str) -> float:
    options = "--rpm=0", "--latency=0", "--batch-seconds=0.1", f"--batch-hits={hits}", f"--seed={seed}"
    command = [sys.executable, Path(__file__).with_name("metered.py"), *options]
    with tempfile.TemporaryDirectory() as home, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            origin = f"http://127.0.0.1:{server.stdout.readline().strip()}"
            Path(home, "config.toml").write_text(CONFIG % origin)
            Path(home, "job.md").write_text(PROMPT % (shared // 10, own))
            Path(home, "rows.jsonl").write_text("".join(f'"{n}"\n' for n in range(ROWS)))
            env = os.environ | {"PROMPTFORGE_HOME": home, "MADE_UP_KEY": "made-up", "NO_PROXY": "127.0.0.1"}
            batch = [sys.executable, "-m", "promptforge", "batch", "job.md", "rows.jsonl", "--out", "out.jsonl", *words]
            subprocess.run(batch, cwd=home, env=env, capture_output=True, check=True)
            return json.load(build_opener(ProxyHandler({})).open(f"{origin}/meter"))["dollars"]
        finally:
            server.kill()


print(f"| {ROWS:,} rows | Live | " + " | ".join(f"{hits:.0%} hits" for hits in HITS) + " |")
print("|---" * (2 + len(HITS)) + "|")
for name, tokens in JOBS.items():
    live = bill(*tokens)
    ratios = [[bill(*tokens, hits, seed, "--defer") / live for seed in SEEDS] for hits in HITS]
    cells = (f"{mean(by_seed):.2f} ({max(by_seed):.2f})" for by_seed in ratios)
    print(f"| {name} | ${live:.2f} | {' | '.join(cells)} |", flush=True)
