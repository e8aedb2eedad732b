"""Writes docs/commands.md to standard output."""

import click

from promptforge.cli import main

INTRODUCTION = """# Commands

`make docs` writes this page from `--help`. Standard output holds a command's result and nothing else.

For shell completion, add one of these to your shell's start-up file:

```sh
eval "$(_PROMPTFORGE_COMPLETE=bash_source promptforge)"
eval "$(_PROMPTFORGE_COMPLETE=zsh_source promptforge)"
_PROMPTFORGE_COMPLETE=fish_source promptforge | source
```
"""


def sections(command, name, parent=None):
    context = click.Context(
        command, parent, name, terminal_width=110, max_content_width=110, **command.context_settings
    )
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for child in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from sections(command.get_command(context, child), child, context)


def command_reference():
    return "\n".join([INTRODUCTION, *sections(main, "promptforge")])


if __name__ == "__main__":
    print(command_reference(), end="")
