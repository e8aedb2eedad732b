"""Scores a real model on Banking77 with no examples, fixed ones and the nearest ones, by `promptforge eval`.

python bench/nearest_examples.py DATA FOLDER -m MODEL [--rows N] [--prompts NAME ...] [OPTION OF EVAL ...]

DATA is the folder of Banking77 (see banking77.py). The prompts and evals are written to FOLDER. Each prompt has an eval
of its own, and starts with the text that all rows share, so that a local model reads that text once.
"""

import argparse
import json
import random
import subprocess
from pathlib import Path

import banking77
from rig import PROMPTFORGE

FIXED, NEAREST = 16, 5
PROMPT = """\
---
name: {name}
description: Sorts a message to a bank
promptforge: 0
plugins: [promptforge/files, promptforge/json]
models:
  sorter: {{keywords: [no-thinking]}}
args:
  text: {{type: string}}
---

# Sort

```lua
local labels = json.decode([==[{labels}]==])
local examples = {examples}
local lines = {{"Give the intent of a message to a bank. The intents are: " .. table.concat(labels, ", ") .. "."}}
for _, example in ipairs(examples) do
  table.insert(lines, "Message: " .. example.row.text .. "\\nIntent: " .. example.row.label)
end
table.insert(lines, "Message: " .. argv.text .. "\\nIntent:")
models.use('sorter', {{temperature = 0}})
return json.infer(table.concat(lines, "\\n\\n"), {{type = 'string', enum = labels}})
```
"""
EVAL = "promptforge_eval: 1\nfiles: [{name}.md]\ndata: test.csv\nscores:\n  right: result == row.label\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=60)
    parser.add_argument("--prompts", nargs="+", default=["none", "fixed", "nearest"])
    options, for_eval = parser.parse_known_args()
    folder, train, test = options.folder, banking77.read(options.data, "train"), banking77.read(options.data, "test")
    random.Random(0).shuffle(test)
    folder.mkdir(parents=True, exist_ok=True)
    banking77.write(folder / "test.csv", test[: options.rows])
    banking77.write(folder / "examples.csv", train)
    labels = json.dumps(sorted({label for _, label in train}))
    fixed = [{"row": {"text": text, "label": label}} for text, label in random.Random(0).sample(train, FIXED)]
    examples = {
        "none": "{}",
        "fixed": f"json.decode([==[{json.dumps(fixed)}]==])",
        "nearest": f"files.search(argv.text, {NEAREST}, {{column = 'text'}})",
    }
    for name in options.prompts:
        (folder / f"{name}.md").write_text(PROMPT.format(name=name, labels=labels, examples=examples[name]))
        (folder / f"{name}.eval.yaml").write_text(EVAL.format(name=name))
        words = ["eval", f"{name}.eval.yaml", "--files", "examples.csv", "--concurrency", "1", *for_eval]
        subprocess.run([PROMPTFORGE, *words], cwd=folder, check=True)


main()
