"""The signal that ends a process with no warning, on any system, and the status that the process then has."""

import signal
import sys

if sys.platform == "win32":  # where sending SIGTERM terminates the process
    KILL, KILLED = signal.SIGTERM, int(signal.SIGTERM)
    KILLED_BY_PARENT = 1
else:
    KILL, KILLED = signal.SIGKILL, -signal.SIGKILL
    KILLED_BY_PARENT = KILLED
