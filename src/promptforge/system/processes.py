"""Running a program so that cancelling ends it and everything it started.

The program stays in our process group, because only the terminal's foreground group may ask for a password
or receive Ctrl-Z. That rules out killing by group, so its descendants are found by family and, since an orphan
has lost that, by a mark in the environment. `family.py` does that. Windows has job objects for this.
"""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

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
# What Ctrl-C makes of a status: of a program, of a shell's child, and on Windows of Git's shell and of any other.
_INTERRUPTED = (-signal.SIGINT, 128 + signal.SIGINT, signal.SIGINT << 8, 0xC000013A)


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


class Family(Protocol):
    """One program and all that it starts."""

    options: dict[str, Any]  # for starting the program

    def adopt(self, pid: int) -> None:
        """Takes in the program once it has been started."""

    def end(self, pids: list[int]) -> None:
        """Ends every member. `pids` has the program, if that is still running."""

    def close(self) -> None:
        """Lets go of the members that are left."""


class _MarkedFamily:
    def __init__(self, watchdog: Watchdog | None) -> None:
        self._mark = f"PROMPTFORGE_COMMAND_{os.urandom(6).hex()}"
        self.options: dict[str, Any] = {"env": {**os.environ, self._mark: "1"}}
        self._watchdog, self._watches = watchdog, ExitStack()
        self._watch(self._mark)

    def adopt(self, pid: int) -> None:
        self._watch(str(pid))  # it may have replaced itself by a program that has no mark

    def end(self, pids: list[int]) -> None:
        from promptforge.system.family import end_family

        end_family(pids, [self._mark])

    def close(self) -> None:
        self._watches.close()

    def _watch(self, name: str) -> None:
        if self._watchdog:
            self._watches.enter_context(self._watchdog.watching(name))


def _new_family(watchdog: Watchdog | None) -> Family:
    if sys.platform == "win32":
        from promptforge.system.windows import JobObject

        return JobObject()
    return _MarkedFamily(watchdog)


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
        assert not isinstance(data, str)  # on Windows it is a bytearray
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
    family, collector = _new_family(watchdog), _Collector(max_output)
    starting = asyncio.ensure_future(
        asyncio.get_running_loop().subprocess_exec(
            lambda: collector, *words, stdin=stdin or asyncio.subprocess.DEVNULL, cwd=folder, **family.options
        )
    )
    try:
        # If it is cancelled while starting, asyncio kills only the program and then waits for its children.
        transport, _ = await asyncio.shield(starting)
        family.adopt(transport.get_pid())
        await collector.over.wait()
        if len(collector.output) > max_output:
            raise TooMuchOutput
        transport.close()
        if (status := transport.get_returncode() or 0) in _INTERRUPTED:
            await asyncio.sleep(_GRACE_SECONDS)  # Ctrl-C reached it first, and our own cancellation is on its way
        return Finished(status, bytes(collector.output), collector.errors.decode(errors="replace"))
    except (asyncio.CancelledError, TooMuchOutput):
        with suppress(OSError):  # it never started, or it runs under sudo and is beyond our signals
            transport, _ = await starting
            with closing(transport):
                family.end([] if collector.exited.is_set() else [transport.get_pid()])
                await asyncio.wait_for(collector.exited.wait(), _GRACE_SECONDS)
        raise
    finally:
        family.close()
