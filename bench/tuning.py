"""Tunes a short prompt on a few intents of Banking77 that are easy to confuse, by `promptforge tune`.

python bench/tuning.py DATA FOLDER -m MODEL --writer MODEL [--rows N] [OPTION OF TUNE ...]

DATA is the folder of Banking77 (see banking77.py). The prompt, the rows and the eval are written to FOLDER.
"""

import argparse
import json
import random
import subprocess
from pathlib import Path

import banking77
from rig import PROMPTFORGE

INTENTS = ["card_arrival", "card_delivery_estimate", "order_physical_card"]
PROMPT = f"""\
---
name: intent
description: Sorts a message to a bank
promptforge: 0
plugins: [promptforge/json]
models:
  sorter: {{}}
args:
  text: {{type: string}}
---

# Sort

Give the intent of a message to a bank: {", ".join(INTENTS)}.

```lua
models.use('sorter', {{temperature = 0}})
local intents = json.decode('{json.dumps(INTENTS)}')
return json.infer(prose .. '\\n\\nMessage: ' .. argv.text, {{type = 'string', enum = intents}})
```
"""
EVAL = "promptforge_eval: 1\nfiles: [intent.md]\ndata: rows.csv\nscores:\n  right: result == row.label\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=90)
    options, for_tune = parser.parse_known_args()
    rows = [(text, label) for text, label in banking77.read(options.data, "test") if label in INTENTS]
    random.Random(0).shuffle(rows)
    options.folder.mkdir(parents=True, exist_ok=True)
    banking77.write(options.folder / "rows.csv", rows[: options.rows])
    (options.folder / "intent.md").write_text(PROMPT)
    (options.folder / "intent.eval.yaml").write_text(EVAL)
    words = ["tune", "intent.eval.yaml", "--concurrency", "1", *for_tune]
    subprocess.run([PROMPTFORGE, *words], cwd=options.folder, check=True)


main()
