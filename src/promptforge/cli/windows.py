"""Makes the standard streams behave on Windows as they do on other systems."""

import io
import os
import sys

from colorama import just_fix_windows_console


def set_up_streams() -> None:
    """A pipe or a file has UTF-8 and LF. Python already speaks Unicode with a console."""
    for stream in sys.stdin, sys.stdout, sys.stderr:
        if not isinstance(stream, io.TextIOWrapper):  # the program was started without it
            continue
        if not isinstance(getattr(stream.buffer, "raw", stream.buffer), io.FileIO):
            just_fix_windows_console()  # an older console has to be asked to follow the codes that redraw a line
        elif stream is not sys.stdin:
            stream.reconfigure(encoding="utf-8", errors=stream.errors, newline="\n")
        else:
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
            if stream.isatty():
                _read_from_an_empty_pipe()


def _read_from_an_empty_pipe() -> None:
    """In place of NUL, which passes for a terminal, and so for a person who is there to answer."""
    reading, writing = os.pipe()
    os.dup2(reading, 0)
    os.close(reading)
    os.close(writing)
