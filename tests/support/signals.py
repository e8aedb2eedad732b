"""Ways to stop a process on any system, and the status that it has once killed."""

import signal
import subprocess
import sys

if sys.platform == "win32":  # where sending SIGTERM terminates the process
    KILL, KILLED = signal.SIGTERM, int(signal.SIGTERM)
    KILLED_BY_PARENT = 1
else:
    KILL, KILLED = signal.SIGKILL, -signal.SIGKILL
    KILLED_BY_PARENT = KILLED

# Windows sends Ctrl-C to a whole console, so the process needs its own, and a helper has to join that.
OWN_CONSOLE = {"creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0)}
_PRESS = """
import ctypes, signal, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
"""


def press_ctrl_c(process):
    """For a process that was started with `OWN_CONSOLE`."""
    if sys.platform == "win32":
        subprocess.run([sys.executable, "-S", "-c", _PRESS, str(process.pid)], check=True)
    else:
        process.send_signal(signal.SIGINT)


ask_to_end = press_ctrl_c if sys.platform == "win32" else subprocess.Popen.terminate
