"""The operator at the command line, who answers with lines of standard input."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import BinaryIO

import click

from promptforge.base.text import printable
from promptforge.base.threads import in_thread
from promptforge.contract.effects import EffectError, EndOfInput, Unanswered

_YES = ("y", "yes", "true")

Hush = Callable[[], AbstractContextManager[None]]


class LineOperator:
    def __init__(self, lines: Callable[[], BinaryIO], hush: Hush, gives_text: bool) -> None:
        self._open_lines = lines
        self._gives_text = gives_text
        self._hush = hush  # keeps the progress line off the screen
        self._turn = asyncio.Lock()
        self._reading: asyncio.Future[bytes] | None = None
        self._was_there = False  # they have given an answer, or their input is a terminal

    async def ask(self, text: str) -> str:
        if not self._gives_text:
            raise EffectError(
                "there is no terminal to ask at", hint="give the query as a word, or pipe it to --input -"
            )
        line = await self._answer_to(f"{printable(text)}\n" if text else "", "> ")
        if line is None:
            # Only somebody who was there can end a conversation. An input that was empty all along means nobody was.
            failure = EndOfInput if self._was_there else Unanswered
            raise failure("the operator's input has ended")
        self._was_there = True
        return line

    async def confirm(self, tag: str, text: str) -> bool:
        line = await self._answer_to(printable(f"{tag}: {text}\n"), "Go ahead? [y/N] ")
        if line is None:
            raise Unanswered("Confirm failed: the operator's input has ended", hint="pass --yes to agree in advance")
        return line.strip().lower() in _YES

    async def _answer_to(self, question: str, prompt: str) -> str | None:
        async with self._turn:
            with self._hush():
                click.echo(question + prompt if sys.stderr.isatty() else question, err=True, nl=False)
                # A read cannot be called off, so the line of a question that was withdrawn goes to the next.
                self._reading = self._reading or asyncio.ensure_future(in_thread(self._read_line))
                line, self._reading = await asyncio.shield(self._reading), None
                if not line and sys.stderr.isatty():  # Ctrl-D leaves the cursor behind the prompt
                    click.echo(err=True)
        return line.decode("utf-8-sig", "replace").removesuffix("\n").removesuffix("\r") if line else None

    def _read_line(self) -> bytes:
        try:
            lines = self._open_lines()
            self._was_there = self._was_there or lines.isatty()
            return lines.readline()
        except (OSError, AttributeError):  # no terminal, or standard input is closed
            return b""


def standard_input() -> BinaryIO:
    """Unbuffered, so that no more than a line is taken, and the interpreter can exit during a read."""
    return getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)


def terminal() -> BinaryIO:
    return open("CONIN$" if sys.platform == "win32" else "/dev/tty", "rb", buffering=0)
