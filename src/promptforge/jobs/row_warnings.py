"""Tells of rows' warnings, such as a reply that was cut short or came from a fallback. A table shows none of them."""

from collections.abc import Sequence

from promptforge.base.text import shortened
from promptforge.jobs.rows import Note

_MOST_SHOWN = 20
_LONGEST = 500


class RowWarnings:
    def __init__(self, note: Note) -> None:
        self.row_count = 0  # of those that had any
        self._note = note
        self._shown: set[str] = set()

    def notice(self, row_name: str, warnings: Sequence[str]) -> None:
        """Each different warning is told once, with the first row that has it."""
        self.row_count += bool(warnings)
        for warning in warnings:
            if warning not in self._shown and len(self._shown) < _MOST_SHOWN:
                self._shown.add(warning)
                self._note(f"{row_name}: warning: {shortened(warning, _LONGEST)}")
