"""The files of code that a Plugin's table names, and those that they import from beside them.

Trust covers these, so a `git pull` that changes one of them is asked about like one that changes the table. A Lua
prelude is not among them: it runs in the sandbox, and can do no more than a prompt.
"""

import ast
import os
import warnings
from collections.abc import Iterator
from functools import lru_cache
from importlib.machinery import all_suffixes
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from promptforge.base.projects import is_inside

# A command's other arguments may be data that it changes, such as a database.
_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".php", ".ps1", ".jar", ".go")


def code_files(table: dict[str, Any], folder: Path) -> list[Path]:
    """`folder` is the project's. Files that do not exist are left out."""
    found: dict[Path, None] = {}
    for named, neighbourhood in _named(table, folder):
        pending = [named]
        while pending:
            if (file := pending.pop()) not in found and os.path.isfile(file):
                found[file] = None
                if file.suffix == ".py" or (file is named and "python" in table):
                    pending += [*_imported(file, neighbourhood), *_shipped_bytecode(file)]
    return list(found)


def _named(table: dict[str, Any], folder: Path) -> Iterator[tuple[Path, Path]]:
    """Each file, with the folder in which its imports are looked for."""
    if "python" in table:
        file = folder / os.path.expanduser(table["python"])
        yield file, file.parent
    words = table.get("command", [])
    for position, word in enumerate(words):
        if word.startswith("-"):
            word = word.partition("=")[2]  # as in `--require=setup.js`
        is_code = position == 0 or word.lower().endswith(_SCRIPT_SUFFIXES)
        if position > 0 and words[position - 1] == "-m" and word.partition(".")[0].isidentifier():
            yield from ((file, folder) for file in _module_files(folder, word.partition(".")[0]))
        elif is_code and os.path.isfile(file := folder / word) and is_inside(file, folder):
            yield file, file.parent


def _shipped_bytecode(source: Path) -> list[Path]:
    """Python runs this in place of the source. Its own caches go by the source's time, which no clone preserves."""
    cache = Path(cache_from_source(source))
    if not os.path.isfile(cache) or not os.access(cache, os.R_OK):
        return []
    with cache.open("rb") as stream:
        goes_by_hash = any(stream.read(8)[4:])  # the flags of PEP 552
    return [cache] if goes_by_hash else []


def _imported(file: Path, folder: Path) -> list[Path]:
    try:
        names = _imported_names(file.read_bytes())
    except OSError:
        return []
    return [module for name in names for module in _module_files(folder, name)]


def _module_files(folder: Path, name: str) -> list[Path]:
    """The files that `import NAME` could find in the folder. A package counts whole."""
    files = [folder / (name + suffix) for suffix in all_suffixes()]
    for parent, folders, names in os.walk(folder / name):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        files += [Path(parent, each) for each in sorted(names) if each.endswith(tuple(all_suffixes()))]
    return files


@lru_cache(maxsize=256)  # a service checks the same files before every run
def _imported_names(source: bytes) -> list[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # it cannot run either
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return sorted({name.partition(".")[0] for name in names})
