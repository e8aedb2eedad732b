"""What takes the place of POSIX on Windows: Git's shell, job objects and the clipboard. No other system imports it."""
# ruff: noqa: E402

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from promptforge.contract.effects import EffectError

assert sys.platform == "win32"  # type checkers on other systems stop here

import psutil
import pywintypes
import win32api
import win32clipboard
import win32con
import win32job

_CLIPBOARD_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6)


def find_shell() -> str | None:
    """Git's `bin/sh.exe`, which puts `cat`, `sed` and the rest on the PATH. Failing that, any `sh.exe` on the PATH.

    `shutil.which` is not used, because it would take a program from the current folder first.
    """
    folders = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
    # Git's installer adds `Git/cmd` to the PATH, and Git Bash adds `Git/mingw64/bin`.
    roots = [root for folder in folders if os.path.isfile(folder / "git.exe") for root in folder.parents[:2]]
    for variable, below in ("PROGRAMFILES", "Git"), ("LOCALAPPDATA", "Programs/Git"):
        if variable in os.environ:
            roots.append(Path(os.environ[variable], below))
    shells = [root / "bin/sh.exe" for root in roots] + [folder / "sh.exe" for folder in folders]
    return next((str(shell) for shell in shells if os.path.isfile(shell)), None)


class JobObject:
    """A `Family` that Windows keeps. Until it is closed, it also ends with our process, however that ends."""

    def __init__(self) -> None:
        # The program must be in the job before it can start another.
        self.options: dict[str, Any] = {"creationflags": win32con.CREATE_SUSPENDED}
        self._job = win32job.CreateJobObject(None, "")
        self._set_limits(win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)

    def adopt(self, pid: int) -> None:
        with suppress(pywintypes.error):  # some sandboxes forbid jobs, and then only the program itself can be ended
            process = win32api.OpenProcess(win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE, False, pid)
            win32job.AssignProcessToJobObject(self._job, process)
        with suppress(psutil.NoSuchProcess):
            psutil.Process(pid).resume()

    def end(self, pids: list[int]) -> None:
        win32job.TerminateJobObject(self._job, 1)
        for pid in pids:  # it is not in the job if it was cancelled while starting
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)

    def close(self) -> None:
        self._set_limits(0)
        self._job.Close()

    def _set_limits(self, flags: int) -> None:
        limits = win32job.QueryInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation)
        limits["BasicLimitInformation"]["LimitFlags"] = flags
        win32job.SetInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation, limits)


def copy_text(text: str) -> None:
    with _clipboard():
        win32clipboard.EmptyClipboard()
        win32clipboard.SetClipboardText(text.replace("\r\n", "\n").replace("\n", "\r\n"), win32con.CF_UNICODETEXT)


def paste(form: str) -> str:
    """The clipboard's "text", or with "path" the files that were copied, one a line."""
    kind = win32con.CF_UNICODETEXT if form == "text" else win32con.CF_HDROP
    with _clipboard():
        if not win32clipboard.IsClipboardFormatAvailable(kind):
            return ""
        content = win32clipboard.GetClipboardData(kind)
    return content.replace("\r\n", "\n") if form == "text" else "\n".join(Path(path).as_posix() for path in content)


@contextmanager
def _clipboard() -> Iterator[None]:
    """Only one program can have it open, and those that keep its history open it after each change."""
    for pause in _CLIPBOARD_PAUSES:
        with suppress(pywintypes.error):
            win32clipboard.OpenClipboard()
            break
        time.sleep(pause)
    else:
        raise EffectError("another program is holding the clipboard")
    try:
        yield
    except pywintypes.error as error:
        raise EffectError(f"the clipboard failed: {error.strerror}") from None
    finally:
        win32clipboard.CloseClipboard()
