"""Makes the edits that findings are certain of."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from promptforge.checks.files import check_files, lines_of
from promptforge.contract.errors import Finding, usage_error
from promptforge.contract.spec import worded

_MOST_ROUNDS = 1000  # each round removes an old form, so this only guards against a faulty rule


class _Change(NamedTuple):
    """An edit, with offsets in place of lines and columns."""

    start: int
    end: int
    text: str


def fix_files(files: list[Path], config_path: Path | None = None) -> dict[Path, int]:
    """Fixes these files and those that they use. Returns how many findings were fixed in each file that changed."""
    counts: dict[Path, int] = {}
    for _ in range(_MOST_ROUNDS):  # one fix may uncover the next
        checked_files = check_files(files, config_path)
        fixable = [checked for checked in checked_files if any(finding.edits for finding in checked.findings)]
        if not fixable:
            break
        for checked in fixable:
            text, count = with_edits(checked.path, checked.source, checked.findings)
            _replace(checked.path, checked.source, text)
            counts[checked.path] = counts.get(checked.path, 0) + count
    return counts


def with_edits(path: Path, source: str, findings: Iterable[Finding]) -> tuple[str, int]:
    """The new text, and the number of findings fixed. One whose edits touch an earlier one's is left out."""
    lines = lines_of(path, source)
    starts = list(accumulate(map(len, lines), initial=1 if source.startswith("\ufeff") else 0))
    line_end = "\r\n" if lines[0].endswith("\r\n") else "\n"
    changes: list[_Change] = []
    count = 0
    for finding in findings:
        proposed = [
            _Change(starts[edit.line - 1] + edit.column - 1, starts[edit.end_line - 1] + edit.end_column - 1, edit.text)
            for edit in finding.edits
        ]
        if proposed and not any(new.start <= old.end and old.start <= new.end for new in proposed for old in changes):
            changes += proposed
            count += 1
    for start, end, text in sorted(changes, reverse=True):
        source = source[:start] + text.replace("\n", line_end) + source[end:]
    return source, count


def _replace(path: Path, old: str, new: str) -> None:
    """The file holds either text whole at every moment. A link stays a link, and its target is changed."""
    target = Path(os.path.realpath(path))
    if not os.access(target, os.W_OK):  # a rename would replace even a read-only file
        raise usage_error(f"cannot fix {path}: it is read-only")
    try:
        with tempfile.TemporaryDirectory(prefix=".promptforge-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with draft.open("wb") as file:
                file.write(new.encode())
                file.flush()
                os.fsync(file.fileno())
            shutil.copymode(target, draft)
            if target.read_bytes() != old.encode():
                hint = worded("run the command again", "call it again")
                raise usage_error(f"cannot fix {path}: it changed while it was being checked", hint)
            os.replace(draft, target)
    except OSError as error:
        raise usage_error(f"cannot fix {path}: {error.strerror}") from None
