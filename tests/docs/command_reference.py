"""Writes docs/commands.md to standard output."""

import re
from collections import Counter
from inspect import cleandoc
from textwrap import fill

import click

from promptforge.cli import main

INTRODUCTION = """# Commands

`make docs` writes this page from `--help`. [Options that several commands share](#shared-options) are described once,
at the end. Standard output holds a command's result and nothing else.

For shell completion, add one of these to your shell's start-up file:

```sh
eval "$(_PROMPTFORGE_COMPLETE=bash_source promptforge)"
eval "$(_PROMPTFORGE_COMPLETE=zsh_source promptforge)"
_PROMPTFORGE_COMPLETE=fish_source promptforge | source
```
"""


def contexts(command, name, parent=None):
    context = click.Context(command, parent, name, **command.context_settings)
    yield context
    for child in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from contexts(command.get_command(context, child), child, context)


def options_of(context):
    """Each option as it is typed, with its help. The range of a number is left to `--help`."""
    records = (option.get_help_record(context) for option in context.command.params if isinstance(option, click.Option))
    return [(typed, re.sub(r" +\[[^]]*x[<>]=[^]]*\]$", "", text)) for typed, text in filter(None, records)]


def name_of(option):
    """The long name of an option, or its short one if it has no other."""
    typed, _ = option
    return typed.split(", ")[-1].split()[0]


def listing(options):
    width = max(len(typed) for typed, _ in options)
    return "```text\n" + "".join(f"{typed:{width}}  {text}\n" for typed, text in options) + "```\n"


def section(context, shared):
    arguments = [piece for piece in context.command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    options = options_of(context)
    yield f"## {context.command_path.removeprefix('promptforge ')}\n"
    yield f"`{' '.join([context.command_path, *arguments])}`\n"
    yield cleandoc(context.command.help) + "\n"
    if own := [option for option in options if option not in shared]:
        yield listing(own)
    if names := ", ".join(f"`{name_of(option)}`" for option in options if option in shared):
        yield fill(f"Shared options: {names}.", 120, break_on_hyphens=False) + "\n"


def command_reference():
    _, *commands = contexts(main, "promptforge")
    counts = Counter(option for context in commands for option in options_of(context))
    by_name = {}  # where a name has several meanings, only the commonest is shared
    for option, count in counts.most_common():
        if count > 1:
            by_name.setdefault(name_of(option), option)
    shared = sorted(by_name.values(), key=lambda option: name_of(option).lstrip("-"))
    parts = [part for context in commands for part in section(context, shared)]
    return "\n".join([INTRODUCTION, *parts, "## Shared options\n", listing(shared)])


if __name__ == "__main__":
    print(command_reference(), end="")
