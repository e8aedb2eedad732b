"""The output modes that `VIBE_LOG_TYPE`, `VIBE_TEST` and `VIBE_TRACE_LEVEL` choose."""

import asyncio
import os
import re
import shutil
import sys
import time
from typing import Any

import click

from promptforge.base.json import encodable, to_json
from promptforge.base.text import printable, trim, unfenced
from promptforge.base.threads import in_thread
from promptforge.contract import events
from promptforge.contract.effects import EffectError
from promptforge.contract.errors import PromptError, usage_error

_MODES = ("cli", "plain", "json", "tracing")
_LEVELS = ("error", "warn", "info", "debug", "trace")
_LEVEL_OF_KIND = {"error": "error", "warning": "warn", "debug": "debug", "trace": "trace"}  # the rest are info
_ANSWER_SECONDS = 30
_HEADING = re.compile(r"#{1,6} ")


def _setting(variable: str, choices: tuple[str, ...], default: str) -> str:
    if (value := os.environ.get(variable, "").strip().lower() or default) not in choices:
        raise usage_error(f"{variable} is `{value}`, but must be one of {', '.join(choices)}")
    return value


class Output:
    def __init__(self) -> None:
        self.mode = "test" if os.environ.get("VIBE_TEST") == "1" else _setting("VIBE_LOG_TYPE", _MODES, "cli")
        self._most_detail = _LEVELS.index(_setting("VIBE_TRACE_LEVEL", _LEVELS, "info"))
        if self.mode != "tracing":  # only there can the level hide warnings and progress
            self._most_detail = max(self._most_detail, _LEVELS.index("info"))
        self._stdout = sys.stdout  # during a run, `sys.stdout` is standard error

    @property
    def is_log(self) -> bool:
        """Whether every message is a line of a fixed form."""
        return self.mode in ("json", "tracing")

    def text(self, text: str) -> None:
        click.echo(printable(text).encode(errors="replace"), self._stdout)

    def data(self, export: str, **fields: Any) -> None:
        """Editor plugins decode a message by its `export`. `route` is our own name for the same."""
        self._json("success" if export == "success" else "info", {"export": export, "route": export, **fields})

    def result(self, text: str) -> None:
        if self.mode == "cli":
            self._result_for_a_person(text)
        elif self.mode == "json":
            self.data("success", message=unfenced(text))
        else:
            text = _log_line("info", unfenced(text)) if self.mode == "tracing" else trim(unfenced(text))
            click.echo((printable(text) if self._stdout.isatty() else text).encode(), self._stdout)

    def error(self, error: PromptError, kind: str = "error") -> None:
        notes = {key: value for key, value in error.to_json().items() if value is not None and key != "message"}
        self.message(kind, error.message, **notes, **({"path": encodable(error.path)} if error.path else {}))

    def warn(self, error: PromptError) -> None:
        if self.mode != "test":
            self.error(error, "warning")

    def event(self, event: events.Event) -> None:
        match event:
            case events.Warned():
                notes = {key: value for key, value in event.data.items() if value is not None}
                self.message("warning", event.text, **notes)
            case events.Logged() | events.Delayed():
                self.message("info", event.text)
            case events.SectionStarted():
                self.message("progress", event.text, tag=event.text)
            case events.Progressed():
                self.message("progress", f"{event.text} {event.done}/{event.total}", tag=event.text, **event.data)
            case events.Replied():
                self.message("debug", f"{event.text} answered", **event.data)
            case events.SectionEnded(status="done"):
                self.message("trace", f"{event.text} finished", tag=event.text)

    def message(self, kind: str, message: str, /, **fields: Any) -> None:
        level = _LEVEL_OF_KIND.get(kind, "info")
        if _LEVELS.index(level) > self._most_detail:
            return
        if self.mode == "json":
            self._json(kind, {"message": encodable(message), **fields})
            return
        place = ":".join(str(fields[key]) for key in ("path", "line", "column") if key in fields)
        notes = "".join(f" ({fields[key]})" for key in ("detail", "hint") if key in fields)
        text = printable(f"{place}: {message}{notes}" if place else message + notes)
        click.echo(_log_line(level, text) if self.mode == "tracing" else f"{kind}: {text}", err=True)

    def _json(self, kind: str, fields: dict[str, Any]) -> None:
        click.echo(to_json({"level": kind, "value": fields}), self._stdout)

    def _result_for_a_person(self, text: str) -> None:
        if not trim(text):
            click.echo("No matches found.", err=not self._stdout.isatty())
        elif not self._stdout.isatty():
            click.echo(text.encode(), self._stdout, nl=not text.endswith("\n"))
        else:
            click.echo(framed(printable(text)), self._stdout)


def _log_line(level: str, text: str) -> str:
    return f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {level.upper():>5} {text}"


class EditorOperator:
    """The plugin at the other end of JSON output, which answers a question with the line `true`."""

    def __init__(self, output: Output) -> None:
        self._output = output

    async def ask(self, text: str) -> str:
        raise EffectError("in JSON output only yes-or-no questions can be asked")

    async def confirm(self, tag: str, text: str) -> bool:
        self._output.data("confirm", tag=tag, display=text)
        try:
            return await asyncio.wait_for(in_thread(_read_line), _ANSWER_SECONDS) == b"true"
        except TimeoutError:
            raise EffectError(f"Confirm failed: no answer in {_ANSWER_SECONDS} s") from None


def _read_line() -> bytes:
    try:
        with open(0, "rb", buffering=0, closefd=False) as stream:  # unbuffered: the next line is the next answer
            return stream.readline().strip()
    except OSError:
        return b""


def framed(text: str) -> str:
    """A result between two rules, for a terminal.

    It may be a regex or code as well as Markdown, so it is only styled. Rendering would drop backslashes and
    underscores, and a border at the sides would end up in what is copied.
    """
    rule = click.style("\N{BOX DRAWINGS LIGHT HORIZONTAL}" * shutil.get_terminal_size().columns, dim=True)
    lines = []
    is_code = False
    for line in text.removesuffix("\n").split("\n"):
        if line.lstrip().startswith("```"):
            is_code = not is_code
            lines.append(click.style(line, dim=True))
        elif is_code:
            lines.append(click.style(line, fg="cyan"))
        else:
            lines.append(click.style(line, bold=True) if _HEADING.match(line) else line)
    return "\n".join([rule, *lines, rule])
