"""Makes the edits that findings are certain of."""

import os
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from promptforge.base.atomic import replacing, why_unwritable
from promptforge.checks.files import check_files, lines_of
from promptforge.contract.errors import Finding, usage_error
from promptforge.contract.spec import try_again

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
    if not os.access(path, os.W_OK):
        raise usage_error(f"cannot fix {path}: it is read-only")
    try:
        with replacing(path) as draft:
            draft.write(new.encode())
            if path.read_bytes() != old.encode():
                hint = try_again()
                raise usage_error(f"cannot fix {path}: it changed while it was being checked", hint)
    except OSError as error:
        raise usage_error(f"cannot fix {path}: {why_unwritable(path, error)}") from None
