"""Holds an eval's scored lines on disk until its table and its page are written."""

import tempfile
from array import array

from promptforge.base.json import from_json, to_json
from promptforge.jobs.results import Line


class Spool:
    """The file has no name, and a kill may take it: the journal has every reply."""

    def __init__(self, variants: int, size: int) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._offsets = [array("q", [0]) * size for _ in range(variants)]
        self._end = 0

    def close(self) -> None:
        self._file.close()

    def put(self, variant: int, index: int, line: Line) -> None:
        """All lines are put before any is got."""
        self._offsets[variant][index] = self._end
        self._end += self._file.write(to_json(line) + b"\n")

    def get(self, variant: int, index: int) -> Line:
        self._file.seek(self._offsets[variant][index])
        line: Line = from_json(self._file.readline())
        return line
