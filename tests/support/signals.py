"""Ways to stop a process on any system, and the status that it has once killed."""

import signal
import subprocess
import sys

if sys.platform == "win32":  # where sending SIGTERM terminates the process
    KILL, KILLED = signal.SIGTERM, int(signal.SIGTERM)
    KILLED_BY_PARENT = 1
    ASK_TO_END = signal.SIGBREAK
else:
    KILL, KILLED = signal.SIGKILL, -signal.SIGKILL
    KILLED_BY_PARENT = KILLED
    ASK_TO_END = signal.SIGTERM

# Windows sends Ctrl-C and Ctrl-Break to a whole console, so the process needs its own, and a helper has to join that.
OWN_CONSOLE = {"creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0)}
_PRESS = """
import ctypes, signal, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
for number in signal.SIGINT, signal.SIGBREAK:
    signal.signal(number, signal.SIG_IGN)
assert kernel.GenerateConsoleCtrlEvent(int(sys.argv[2]), 0)
"""


def send(process, number):
    """SIGINT or `ASK_TO_END`, to a process that was started with `OWN_CONSOLE`."""
    if sys.platform != "win32":
        process.send_signal(number)
        return
    event = signal.CTRL_C_EVENT if number == signal.SIGINT else signal.CTRL_BREAK_EVENT
    subprocess.run([sys.executable, "-S", "-c", _PRESS, str(process.pid), str(int(event))], check=True)


def ask_to_end(process):
    send(process, ASK_TO_END)
