"""Errors, warnings and results, as a terminal or a pipe gets them."""

import os
import sys
from functools import lru_cache
from typing import Any

import click

from promptforge.base.json import to_json
from promptforge.base.text import printable
from promptforge.contract.errors import FAILED_STATUS, INTERRUPTED_STATUS, USAGE_STATUS, PromptError

_EXCERPT_WIDTH = 120
_COLOURS = {"error": "red", "warning": "yellow"}


def located(
    path: str | None,
    source: str | None,
    severity: str,
    message: str,
    line: int | None,
    column: int | None,
    detail: str | None = None,
    hint: str | None = None,
    code: str | None = None,
) -> str:
    """`file:line:column`, the message, and the source line with a caret. `click.echo` drops its colours in a pipe."""
    text = _line_of(source, line) if source and line else ""
    column = column or (len(text) - len(text.lstrip()) + 1 if text else None)
    place = ":".join(str(part) for part in (path, line, line and column) if part)
    label = click.style(f"{severity}:", fg=_COLOURS.get(severity), bold=True)
    from promptforge.base.plain_words import in_plain_words

    heading = f"{label} {printable(in_plain_words(message, line))}"
    if code:
        heading += click.style(f" [{code}]", dim=True)
    lines = [f"{printable(place)}: {heading}" if place else heading]
    if text.strip() and column:
        lines += _excerpt(text, str(line), column)
    detail = detail and in_plain_words(detail)
    notes = [(name, note) for name, note in (("detail", detail), ("hint", hint)) if note]
    return "\n".join(lines + [f"  {name}: {printable(note)}".replace("\n", "\n    ") for name, note in notes])


@lru_cache(maxsize=1)
def _lines_of(source: str) -> list[str]:
    return source.removeprefix("\ufeff").split("\n")


def _line_of(source: str, line: int) -> str:
    return "".join(_lines_of(source)[line - 1 : line]).rstrip("\r")


def _excerpt(text: str, number: str, column: int) -> list[str]:
    start = max(0, column - 1 - _EXCERPT_WIDTH * 2 // 3)
    before = printable(text[start : column - 1]).expandtabs(4)
    shown = printable(text[start : start + _EXCERPT_WIDTH]).expandtabs(4)
    return [f"  {number} | {shown}", f"  {' ' * len(number)} | {' ' * len(before)}^"]


def print_error(error: PromptError) -> None:
    text = located(error.path, error.source, "error", error.message, error.line, error.column, error.detail, error.hint)
    click.echo(text, err=True)


def can_redraw() -> bool:
    """Whether standard error is a terminal on which a line can be drawn again."""
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def print_note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)  # a progress bar takes over `sys.stderr`


def exit_status(error: PromptError | None) -> int:
    return {"Usage": USAGE_STATUS, "Cancelled": INTERRUPTED_STATUS}.get(error.kind, FAILED_STATUS) if error else 0


def print_json(value: Any) -> None:
    click.echo(to_json(value))


def print_table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    click.echo("\n".join(printable("  ".join(map(str.ljust, row, widths)).rstrip()) for row in (headings, *rows)))


def print_result(text: str) -> None:
    """A pipe gets the text exactly, with a final line break. A terminal gets nothing that could drive it."""
    shown = printable(text) if sys.stdout.isatty() else text
    click.echo(shown.encode(errors="replace"), nl=not shown.endswith("\n"))
