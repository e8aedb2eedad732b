"""A batch's table, which is only a view of the JSON Lines results beside it: `out.csv` has `out.csv.jsonl`.

Those take each row as it ends, so a kill loses nothing. The table exists from the start and is replaced whole. So if
it is missing, the user has deleted it to start afresh. It gets the time of its results, so if it is newer, the user
may have edited it.
"""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path

from promptforge.contract.errors import usage_error
from promptforge.jobs.results import holds_results
from promptforge.jobs.rows import Note
from promptforge.runtime.files import save_file


class TableFile:
    def __init__(self, path: Path, render: Callable[[], bytes], note: Note) -> None:
        self._path, self._render, self._note = path, render, note
        self.results_path = path.with_name(f"{path.name}.jsonl")
        self._may_be_edited = False

    def prepare(self) -> None:
        """Call it before the results are opened."""
        table, results = self._path, self.results_path
        if not table.exists():
            if holds_results(results):
                results.unlink()
        elif not table.is_file():
            raise usage_error(f"--out takes a regular file, which {table} is not")
        elif results.exists():
            self._may_be_edited = table.stat().st_mtime_ns > results.stat().st_mtime_ns
        elif holds_results(table):  # version 0.1.0 wrote JSON Lines under any name
            table.rename(results)
        elif table.stat().st_size:
            message = f"{table} exists, and has no batch's results beside it in {results.name}"
            raise usage_error(message, "choose another --out, or delete that file")

    def start(self) -> None:
        """Call it once the results are open."""
        if self._may_be_edited and self._path.read_bytes() != self._render():
            names = (self._path.with_stem(f"{self._path.stem}.edited-{number}") for number in count(1))
            kept = next(name for name in names if not name.exists())
            save_file(kept, self._path.read_bytes())
            self._note(f"{self._path} has changed since it was written, so that version is kept as {kept}.")
            self.write()
        elif not self._path.exists():
            self.write()

    def write(self) -> None:
        save_file(self._path, self._render())
        results = self.results_path.stat()
        os.utime(self._path, ns=(results.st_atime_ns, results.st_mtime_ns))
