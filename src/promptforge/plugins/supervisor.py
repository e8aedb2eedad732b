"""A script that runs an MCP server and sees to it that nothing the server started outlives it or the run.

The SDK signals a server's process group only when the server refuses to exit. That leaves the children of one that
crashed or exited, and everything if the run itself is killed. This script ends the group in each of those cases.
It also passes on the server's messages, to bound their size and to mend what the SDK could not parse.
On Windows that is all it does, since there the SDK's job object ends everything.
It imports only the standard library, so it starts fast.
"""

import os
import re
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

_POLL_SECONDS = 0.1
_POLLS_AFTER_HANG_UP = 5
_GRACE_SECONDS = 1  # less than the SDK gives this script between SIGTERM and SIGKILL
_PR_SET_CHILD_SUBREAPER = 36
_SURROGATES = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)


def supervise(parent: int, most_bytes: int, command: list[str]) -> str:
    """Runs the command, and says how it ended."""
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    adopt_orphans()
    try:
        server = subprocess.Popen(command, stdout=subprocess.PIPE, process_group=0)
    except OSError as error:
        return f"cannot run {command[0]}: {error.strerror}"
    relay = start_relay(server, most_bytes, lambda: signals.append(signal.SIGTERM))
    polls_left = _POLLS_AFTER_HANG_UP
    while server.returncode is None and not signals and os.getppid() == parent and polls_left:
        with suppress(subprocess.TimeoutExpired):
            server.wait(_POLL_SECONDS)
        if input_has_closed():
            polls_left -= 1
    status = end_group(server)
    relay.join(_POLL_SECONDS * _POLLS_AFTER_HANG_UP)
    return f"(exit status {status})" if status >= 0 else f"(killed by signal {-status})"


def supervise_on_windows(most_bytes: int, command: list[str]) -> str:
    import shutil

    program = shutil.which(command[0]) or command[0]  # Windows itself would find `npx.exe`, but not `npx.cmd`
    try:
        server = subprocess.Popen([program, *command[1:]], stdout=subprocess.PIPE)
    except OSError as error:
        return f"cannot run {command[0]}: {error.strerror}"
    relay = start_relay(server, most_bytes, server.kill)
    status = server.wait()
    relay.join(_POLL_SECONDS * _POLLS_AFTER_HANG_UP)
    return f"(exit status {status})"


def start_relay(server: subprocess.Popen[bytes], most_bytes: int, end_server: Callable[[], None]) -> threading.Thread:
    relay = threading.Thread(target=pass_on, args=(server.stdout, most_bytes, end_server), daemon=True)
    relay.start()
    return relay


def pass_on(messages: IO[bytes], most_bytes: int, end_server: Callable[[], None]) -> None:
    """Copies the server's messages, one a line, to our output. One that is too long ends the server."""
    with suppress(OSError), open(sys.stdout.fileno(), "wb", closefd=False) as output:
        while line := messages.readline(most_bytes + 1):
            if len(line) > most_bytes:
                print(f"it was ended for a message of over {most_bytes} bytes", file=sys.stderr)
                end_server()
                return
            output.write(without_half_characters(line))
            output.flush()


def without_half_characters(json: bytes) -> bytes:
    """JavaScript cuts a text in the middle of an emoji, and the SDK would refuse the whole message for that."""
    return _SURROGATES.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], json)


def input_has_closed() -> bool:
    """That is how the SDK asks a server to end. It would wait 2 s for a hung one, which is too long after Ctrl-C."""
    watcher = select.poll()
    watcher.register(sys.stdin, select.POLLHUP)
    return bool(watcher.poll(0))


def adopt_orphans() -> None:
    """A container often has no init process, and there a killed orphan would stay as a zombie."""
    if sys.platform == "linux":
        with suppress(ImportError):  # Python can be built without it
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_group(server: subprocess.Popen[bytes]) -> int:
    """Ends the server and all that it started, and gives the server's exit status."""
    with suppress(OSError, subprocess.TimeoutExpired):
        os.killpg(server.pid, signal.SIGTERM)
        server.wait(_GRACE_SECONDS)
    with suppress(OSError):
        os.killpg(server.pid, signal.SIGKILL)
    status = server.wait()
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-server.pid, 0)
    return status


if __name__ == "__main__":
    parent, most_bytes, command = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
    if sys.platform == "win32":
        sys.stderr.reconfigure(encoding="utf-8")
        print(supervise_on_windows(most_bytes, command), file=sys.stderr)
    else:
        print(supervise(parent, most_bytes, command), file=sys.stderr)
