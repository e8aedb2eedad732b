"""The `system_` tags."""

import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from promptforge.base.languages import LANGUAGES

_SHELL_LANGUAGES = ("sh", "bat")


def facts(tags: list[str], folder: Path) -> dict[str, str]:
    """The value of each tag, or "" where this machine has none."""
    now = datetime.now()
    readers = _READERS | {
        "dir_pwd": folder.absolute,
        "date": lambda: f"{now:%Y-%m-%d}",
        "time": lambda: f"{now:%H:%M:%S}",
        "datetime": lambda: now.isoformat(timespec="seconds"),
        "timestamp": lambda: int(now.timestamp()),
    }
    return {tag: _or_empty(readers[tag.removeprefix("system_")]) for tag in tags}


def _or_empty(read: Callable[[], object]) -> str:
    try:
        value = read()
        return "" if value is None else str(value).encode().decode()  # encoding refuses a name that is not UTF-8
    except (OSError, RuntimeError, UnicodeError):
        return ""


def _language() -> str:
    language = re.split("[_.@-]", os.environ.get("LANG", ""))[0]
    return "en" if language in ("", "C", "POSIX") else language


def _architecture() -> str:
    machine = platform.machine().lower()
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(machine, machine)


def _memory() -> object:
    import psutil

    return psutil.virtual_memory().available


def _user_folder(kind: str) -> Callable[[], object]:
    def read() -> object:
        import platformdirs

        return getattr(platformdirs, f"user_{kind}_dir")()

    return read


_READERS: dict[str, Callable[[], object]] = {
    "os": lambda: {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform),
    "arch": _architecture,
    "hostname": platform.node,
    "user": lambda: os.environ.get("USER") or os.environ.get("USERNAME"),
    "uid": lambda: os.getuid() if hasattr(os, "getuid") else None,
    "pid": os.getpid,
    "shell": lambda: os.path.basename(os.environ.get("SHELL", "")),
    "language": _language,
    "cpu_cores": os.cpu_count,
    "mem_available": _memory,
    "dir_home": Path.home,
    "dir_temp": tempfile.gettempdir,
    "dir_config": _user_folder("config"),
    "dir_data": _user_folder("data"),
    "dir_cache": _user_folder("cache"),
    "dir_download": _user_folder("downloads"),
    "code_langs": lambda: "\n".join(name for name in LANGUAGES if name not in (*_SHELL_LANGUAGES, "md")),
    "code_shell": lambda: "\n".join(_SHELL_LANGUAGES),
}
