"""The files under a folder, as a search tool would see them."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from promptforge.contract.errors import usage_error

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_IGNORE_FILES = (".gitignore", ".ignore")  # the later one wins

_Rules = tuple[tuple[str, "GitIgnoreSpec"], ...]  # each with its folder's real path and a slash, outermost first


def walk_files(folder: Path, skipped: Callable[[Path], None] | None = None, is_strict: bool = False) -> Iterator[Path]:
    """The regular files under `folder`, in name order, each as `folder / ...`.

    Left out, and passed to `skipped`: hidden entries, what ignore files exclude (those above `folder` in
    its repository too), links to folders or to anything outside, special files and unreadable folders.
    If `is_strict`, a folder or an ignore file that cannot be read raises `OSError`.
    """
    root = folder.resolve()
    pending = [_entries(folder, root, _inherited_rules(root, is_strict), is_strict)]
    while pending:
        found = next(pending[-1], None)
        if found is None:
            pending.pop()
            continue
        path, entry, rules = found
        is_folder = entry.is_dir(follow_symlinks=False) and not _is_junction(entry)
        matched_as = entry.path + "/" if is_folder else entry.path
        wanted = not _is_hidden(entry) and not _ignored(matched_as, rules)
        if wanted and is_folder and (is_strict or os.access(entry.path, os.R_OK | os.X_OK)):
            pending.append(_entries(path, Path(entry.path), rules, is_strict))
        elif wanted and _is_file_within(entry, root):
            yield path
        elif skipped:
            skipped(path)


def every_file(folder: Path) -> Iterator[Path]:
    """For `check` and `test`, whose success must not rest on a folder that they could not read."""
    try:
        yield from walk_files(folder, is_strict=True)
    except OSError as error:
        hint = "name the folders to look in, or list this one in .gitignore"
        raise usage_error(f"cannot read {error.filename}: {error.strerror}", hint) from None


def _entries(
    shown: Path, real: Path, rules: _Rules, is_strict: bool
) -> Iterator[tuple[Path, os.DirEntry[str], _Rules]]:
    rules += _rules_in(real, is_strict)
    with os.scandir(real) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    return ((shown / entry.name, entry, rules) for entry in entries)


def _is_hidden(entry: os.DirEntry[str]) -> bool:
    """Windows hides by an attribute, as with `Thumbs.db` and the `~$` file beside a document that Office has open."""
    if sys.platform == "win32" and entry.stat(follow_symlinks=False).st_file_attributes & stat.FILE_ATTRIBUTE_HIDDEN:
        return True
    return entry.name.startswith(".")


def _is_junction(entry: os.DirEntry[str]) -> bool:
    """That is Windows' other kind of link to a folder."""
    if sys.platform == "win32":
        return entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    return False


def _is_file_within(entry: os.DirEntry[str], root: Path) -> bool:
    if not entry.is_symlink():
        return entry.is_file()
    return os.path.isfile(entry.path) and Path(entry.path).resolve().is_relative_to(root)


def _ignored(path: str, rules: _Rules) -> bool:
    for base, spec in reversed(rules):
        if (verdict := spec.check_file(path[len(base) :]).include) is not None:
            return verdict
    return False


def _inherited_rules(root: Path, is_strict: bool) -> _Rules:
    """The rules between the repository's top and `root`. None, if they exclude the very folder asked for."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    rules = tuple(rule for folder in above for rule in _rules_in(folder, is_strict))
    return () if _ignored(f"{root}/", rules) else rules


def _rules_in(folder: Path, is_strict: bool) -> _Rules:
    files = [folder / name for name in _IGNORE_FILES if os.path.isfile(folder / name)]
    readable = [file for file in files if is_strict or os.access(file, os.R_OK)]
    return tuple((os.path.join(folder, ""), _read_rules(file)) for file in readable)


def _read_rules(file: Path) -> GitIgnoreSpec:
    import webencodings
    from pathspec import GitIgnoreSpec

    def is_valid(line: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([line])
        except ValueError:  # Git passes over such a line
            return False
        return True

    text, _ = webencodings.decode(file.read_bytes(), "utf-8")  # PowerShell's `>` writes UTF-16
    return GitIgnoreSpec.from_lines(filter(is_valid, text.splitlines()))
