"""`promptforge new`: writes a starter file."""

import re
import shlex
from pathlib import Path

import click

from promptforge.base.json import to_json
from promptforge.base.text import printable
from promptforge.base.yaml_writer import yaml_scalar

_PROMPT = """\
---
name: NAME
description: Explains a topic in plain words
promptforge: 0
args:
  topic:
    type: string
    default: why the sea has tides
    description: What to explain
models:
  writer: {}
---

# Explain a topic

```lua
models.default('writer')
```

## Explain

Explain {{ argv.topic }} in three plain sentences.

```lua
return models.infer(prose)
```
"""

_PIPELINE = """\
version: 0.0.2
name: NAME
about: Explains a topic in plain words
args:
  - name: topic
    input: string
    default: why the sea has tides
    help: What to explain
actions:
  - tag: tag_answer
    run: small
    val:
      - name: subject
        data: topic
    action: Explain {subject} in three plain sentences.
"""

_EVAL = """\
promptforge_eval: 1
files: [PROMPT]  # add an edited copy, to compare the two
# models: [small, big]  # each file runs on each
data: DATA
scores:
  # Lua over result, data and row. A score may also be the path of a prompt that judges.
  mentions: result:lower():find(row.keyword, 1, true) ~= nil
  short: "#result < 600"
require: {mentions: 0.6}  # the least mean. Below it the status is 3
"""

_EVAL_DATA = """\
topic,keyword
why the sea has tides,moon
how plants get their energy,light
why ice floats,dens
"""

_STARTERS = {".md": _PROMPT, ".yaml": _PIPELINE, ".yml": _PIPELINE}


@click.command("new")
@click.argument("name")
@click.option("--eval", "is_eval", is_flag=True, help="Write NAME.eval.yaml, with a prompt and data for it.")
def command(name: str, is_eval: bool) -> None:
    """Write a starter prompt, or a pipeline if NAME ends in .yaml.

    An existing file is never overwritten.
    """
    path = Path(name if Path(name).suffix.lower() in _STARTERS else f"{name}.md")
    if path.suffix.lower() not in _STARTERS or not path.stem.strip() or not str(path).isprintable():
        raise click.BadParameter("give a file name, such as review or review.yaml", param_hint="NAME")
    is_eval = is_eval or path.name.endswith(".eval.yaml")  # `check` would read a pipeline of that name as an eval
    if is_eval:
        path = _create_eval(path)
    else:
        _create(path, _STARTERS[path.suffix.lower()].replace("NAME", yaml_scalar(path.stem)))
    click.echo(f"Run it with: promptforge {'eval' if is_eval else 'run'} {shlex.quote(path.as_posix())}", err=True)


def _create_eval(named: Path) -> Path:
    """A prompt or data that is already there under that name is used as it is."""
    stem = named.stem.removesuffix(".eval")
    path, prompt, data = (named.with_name(stem + suffix) for suffix in (".eval.yaml", ".md", ".csv"))
    names = {"PROMPT": to_json(prompt.name).decode(), "DATA": yaml_scalar(data.name)}
    _create(path, re.sub("PROMPT|DATA", lambda word: names[word[0]], _EVAL))
    if not prompt.exists():
        _create(prompt, _PROMPT.replace("NAME", yaml_scalar(stem)))
    if not data.exists():
        _create(data, _EVAL_DATA)
    return path


def _create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise click.ClickException(printable(f"cannot create {path}: {error.strerror}")) from None
    click.echo(path)
