"""Running a program so that cancelling ends it and everything it started.

The program stays in our process group, because only the terminal's foreground group may ask for a password
or receive Ctrl-Z. That rules out killing by group, so its descendants are found by family and, since an orphan
has lost that, by a mark in the environment. `family.py` does that.
"""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

_WATCHDOG_SCRIPT = """running=' '
while read -r change name; do
  case $change in
    +) running="$running$name " ;;
    -) running="${running%% $name *} ${running#* $name }" ;;
    *) break ;;
  esac
done
[ "$running" = ' ' ] || exec "$@" $running"""

_GRACE_SECONDS = 0.5
_KEPT_ERROR_BYTES = 64 * 1024


class Watchdog:
    """Sees to it that no command outlives the runtime, even after `kill -9`.

    One small shell waits on a pipe, through which it hears which commands are running. The system closes that pipe
    however our process ends. If commands are running then, the shell has `family.py` end them. A command costs only
    four short writes. The shell starts on first use, and its owner closes it.
    """

    def __init__(self) -> None:
        self._shell: subprocess.Popen[bytes] | None = None
        self._watched: set[str] = set()

    @contextmanager
    def watching(self, name: str) -> Iterator[None]:
        """`name` is a command's process id, or the mark in its environment."""
        if self._shell is None or self._shell.poll() is not None:
            self._start()
        self._watched.add(name)
        self._tell(f"+ {name}")
        try:
            yield
        finally:
            if name in self._watched:
                self._watched.remove(name)
                self._tell(f"- {name}")

    def close(self) -> None:
        if self._shell:
            self._tell("end")  # a forked copy of this process may be holding the pipe open
            self._shell.communicate()
        self._shell = None
        self._watched.clear()

    def _start(self) -> None:
        self.close()
        family = os.path.join(os.path.dirname(__file__), "family.py")
        self._shell = subprocess.Popen(
            ["sh", "-c", _WATCHDOG_SCRIPT, "promptforge-watchdog", sys.executable, "-P", family],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            process_group=0,  # out of the reach of Ctrl-C, and of a signal to our whole group
        )

    def _tell(self, line: str) -> None:
        if self._shell and self._shell.stdin:
            with suppress(BrokenPipeError):  # somebody ended it, and the next command starts another
                self._shell.stdin.write(f"{line}\n".encode())


class TooMuchOutput(Exception):
    pass


class Finished(NamedTuple):
    status: int  # negative for a signal
    output: bytes
    errors: str  # the end of standard error


class _Collector(asyncio.SubprocessProtocol):
    def __init__(self, max_output: int) -> None:
        self.max_output = max_output
        self.output, self.errors = bytearray(), bytearray()
        self.exited, self.over = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 2:
            self.errors += data
            del self.errors[:-_KEPT_ERROR_BYTES]
        elif not self.over.is_set():
            self.output += data
            if len(self.output) > self.max_output:
                self.over.set()

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.over.set()


async def run_program(
    words: Sequence[str],
    max_output: int,
    stdin: IO[bytes] | None = None,
    folder: Path | None = None,
    watchdog: Watchdog | None = None,
) -> Finished:
    """Runs a program in `folder` until it ends. Raises `TooMuchOutput` once it prints over `max_output` bytes."""
    mark = f"PROMPTFORGE_COMMAND_{os.urandom(6).hex()}"
    watches = ExitStack()
    if watchdog:
        watches.enter_context(watchdog.watching(mark))
    collector = _Collector(max_output)
    starting = asyncio.ensure_future(
        asyncio.get_running_loop().subprocess_exec(
            lambda: collector,
            *words,
            stdin=stdin or asyncio.subprocess.DEVNULL,
            env={**os.environ, mark: "1"},
            cwd=folder,
        )
    )
    try:
        # If it is cancelled while starting, asyncio kills only the program and then waits for its children.
        transport, _ = await asyncio.shield(starting)
        if watchdog:  # it may have replaced itself by a program that has no mark
            watches.enter_context(watchdog.watching(str(transport.get_pid())))
        await collector.over.wait()
        if len(collector.output) > max_output:
            raise TooMuchOutput
        transport.close()
        if (status := transport.get_returncode() or 0) in (-signal.SIGINT, 128 + signal.SIGINT):
            await asyncio.sleep(_GRACE_SECONDS)  # Ctrl-C reached it first, and our own cancellation is on its way
        return Finished(status, bytes(collector.output), collector.errors.decode(errors="replace"))
    except (asyncio.CancelledError, TooMuchOutput):
        from promptforge.system.family import end_family

        with suppress(OSError):  # it never started, or it runs under sudo and is beyond our signals
            transport, _ = await starting
            with closing(transport):
                end_family([] if collector.exited.is_set() else [transport.get_pid()], [mark])
                await asyncio.wait_for(collector.exited.wait(), _GRACE_SECONDS)
        raise
    finally:
        watches.close()
