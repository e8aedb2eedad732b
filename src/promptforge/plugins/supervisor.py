"""A script that runs an MCP server and sees to it that nothing the server started outlives it or the run.

The SDK signals a server's process group only when the server refuses to exit. That leaves the children of one that
crashed or exited, and everything if the run itself is killed. This script leads the group, and kills all of it in
each of those cases. It imports only the standard library, so it starts fast.
"""

import os
import signal
import subprocess
import sys
import threading
import time

_POLL_SECONDS = 0.5


def end_group() -> None:
    os.killpg(os.getpid(), signal.SIGKILL)


def watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    end_group()


def supervise(parent: int, command: list[str]) -> str:
    """Runs the command on our own standard streams, and says how it ended."""
    threading.Thread(target=watch, args=(parent,), daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: None)  # the server gets it too, and may need a moment
    try:
        status = subprocess.call(command)
    except OSError as error:
        return f"cannot run {command[0]}: {error.strerror}"
    return f"(exit status {status})" if status >= 0 else f"(killed by signal {-status})"


if __name__ == "__main__":
    try:
        print(supervise(int(sys.argv[1]), sys.argv[2:]), file=sys.stderr, flush=True)
    finally:
        end_group()
