"""The keys by which the journal, and Temporal, know the runs of a batch's rows.

A key is the batch's id, a digest of all that the row depends on, and a number that tells equal rows apart. Until every
row has succeeded, a hidden file beside the results holds the id, and then each key whose success was written. Such
a key is spent: a row whose line has been deleted gets the next number, and so a new run. New results get a new id.

The file also holds what each run has cost, as `RUN=DOLLARS`. A bound has to count that even after the run's line and
its record are gone, or if its record is on another machine.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from promptforge.contract.errors import PromptError


class RowKeys:
    def __init__(self, results: Path, is_new: bool, digests: Iterable[int], earlier_cost: float) -> None:
        """`digests` are those of the rows that will ask for keys. `earlier_cost` is that of the results so far."""
        self._path = results.with_name(f".{results.name}.batch")
        self._repeated = {first for first, second in pairwise(sorted(digests)) if first == second}
        self._next_number: dict[int, int] = {}  # for the repeated digests
        try:
            words = [] if is_new or not self._path.exists() else self._path.read_text("ascii", "replace").split()
            self._file = self._path.open("ab" if words else "wb", buffering=0)
        except OSError as error:
            raise self._unwritable(error) from None
        if not words:
            words = [os.urandom(8).hex(), f"earlier={earlier_cost:.12f}"]
            self._append("\n".join(words))
        self.prefix = f"batch-{words[0]}:"
        self._spent = {word for word in words[1:] if "=" not in word}
        self.earlier_costs = _costs_in(words)  # by run

    def take(self, digest: int) -> str:
        number = self._next_number.get(digest, 0)
        while f"{digest:016x}-{number}" in self._spent:
            number += 1
        if digest in self._repeated:
            self._next_number[digest] = number + 1
        return f"{self.prefix}{digest:016x}-{number}"

    def spend(self, key: str) -> None:
        self._append(key.rpartition(":")[2])

    def note_cost(self, run_id: str, cost: float) -> None:
        """The cost is that of all the run's sessions, so it takes the place of an earlier one."""
        self._append(f"{run_id}={cost:.12f}")  # with no exponent, which a torn write would lose

    def is_spent(self, key: str) -> bool:
        return key.rpartition(":")[2] in self._spent

    def close(self, is_complete: bool) -> None:
        self._file.close()
        if is_complete:
            self._path.unlink(missing_ok=True)

    def _append(self, word: str) -> None:
        try:
            self._file.write(f"\n{word}".encode())  # the break goes first, in case the last write was torn
        except OSError as error:
            raise self._unwritable(error) from None

    def _unwritable(self, error: OSError) -> PromptError:
        return PromptError("Output", f"cannot write {self._path}: {error.strerror}")


def _costs_in(words: Iterable[str]) -> dict[str, float]:
    costs = {}
    for run_id, _, cost in (word.partition("=") for word in words if "=" in word):
        with suppress(ValueError):  # the write was torn
            costs[run_id] = float(cost)
    return costs
