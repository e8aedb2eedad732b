"""Reads one run's rows back, refusing any that is damaged or that only a later version knows."""

import math
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Protocol
from zlib import crc32

import msgspec

from promptforge.base.json import decoder_of
from promptforge.base.version import VERSION
from promptforge.contract.errors import PromptError
from promptforge.contract.setup import EDITION
from promptforge.journal import format1, rows
from promptforge.journal.blobs import LARGEST_PIECE, BlobReader, damaged
from promptforge.journal.entries import Entry
from promptforge.journal.header import decode_header
from promptforge.journal.history import History

_USED = "SELECT blob FROM uses WHERE run = :run"
_decode_entries: Callable[[bytes], list[Entry]] = decoder_of(list[Entry])


def from_a_later_version(run_id: str, detail: str) -> PromptError:
    message = f"the record of run {run_id} was written by a later version than {VERSION}"
    return PromptError("Record", message, detail=detail, hint="upgrade promptforge-py")


class Follower(Protocol):
    """What takes in a run's entries in order, as a `History` does."""

    row_count: int  # how many rows of the log it has had

    def add(self, entry: Entry) -> None: ...


class RunReader:
    def __init__(self, db: sqlite3.Connection, run_id: str, number: int) -> None:
        self._db, self._run_id, self._number = db, run_id, number
        self._format1_reader = format1.LogReader()

    def size(self, with_files: bool) -> int:
        """How many bytes `history` reads."""
        query = "SELECT sum(length(entries)) FROM log WHERE key BETWEEN ? AND ?"
        [log] = self._db.execute(query, rows.log_keys(self._number)).fetchone()
        [blobs] = self._select_blobs("sum(length(data))", with_files).fetchone()
        return (log or 0) + (blobs or 0)

    def history(self, with_files: bool) -> History:
        """Without the run's files, only its header and log can be used: not its `setup`, `spec` or `store`."""
        blobs = dict(self._select_blobs("hash, data", with_files))
        history = self._begin(BlobReader(self._run_id, blobs.get))
        self.read_on(history)
        if with_files:
            with self._refusing_faults():
                _ = history.setup  # read now, so that a fault in it is reported like any other
        return history

    def follow(self) -> History:
        """A history with no entries yet, for `read_on`."""
        return self._begin(self.blobs())

    def blobs(self) -> BlobReader:
        """It reads each blob when needed, so the connection must last."""
        return BlobReader(self._run_id, self._find_blob)

    def read_on(self, follower: Follower, most_seconds: float = math.inf) -> bool:
        """Adds the rows that `follower` lacks, for about `most_seconds` at most. Gives whether it has them all."""
        deadline = time.monotonic() + most_seconds
        first, last = rows.log_keys(self._number)
        query = "SELECT key, format, checksum, entries FROM log WHERE key BETWEEN ? AND ? ORDER BY key"
        with self._refusing_faults(), closing(self._db.execute(query, (first + follower.row_count, last))) as found:
            for key, format, checksum, data in found:
                if key != first + follower.row_count:
                    raise damaged(self._run_id)
                for entry in self._entries_in(self._verified(checksum, data), format):
                    follower.add(entry)
                follower.row_count += 1
                if time.monotonic() > deadline:
                    return False
        return True

    def _begin(self, blobs: BlobReader) -> History:
        row = self._db.execute("SELECT format, checksum, header FROM runs WHERE number = ?", (self._number,)).fetchone()
        format, checksum, data = row or (0, None, None)
        data = self._verified(checksum, data)
        self._check_format(format)
        with self._refusing_faults():
            header = format1.read_header(data) if format == 1 else decode_header(data, blobs)
            if header.setup.edition > EDITION:
                raise from_a_later_version(self._run_id, f"it has edition {header.setup.edition}")
            return History(header, blobs, format)

    def _find_blob(self, name: str) -> bytes | None:
        found = self._db.execute("SELECT data FROM blobs WHERE hash = ?", (name,)).fetchone()
        return found[0] if found else None

    def _select_blobs(self, columns: str, with_files: bool) -> sqlite3.Cursor:
        if with_files:
            condition = f"number IN ({_USED} UNION SELECT part FROM blob_parts WHERE blob IN ({_USED}))"
        else:
            condition = f"number IN ({_USED}) AND length(data) <= {LARGEST_PIECE}"
        return self._db.execute(f"SELECT {columns} FROM blobs WHERE {condition}", {"run": self._number})

    def _entries_in(self, data: bytes, format: object) -> Iterable[Entry]:
        self._check_format(format)
        return self._format1_reader.entries_in(data) if format == 1 else _decode_entries(data)

    @contextmanager
    def _refusing_faults(self) -> Iterator[None]:
        try:
            yield
        except msgspec.ValidationError as error:
            raise from_a_later_version(self._run_id, str(error)) from None
        except (LookupError, TypeError, ValueError, RecursionError):
            raise damaged(self._run_id) from None

    def _verified(self, checksum: object, data: object) -> bytes:
        """SQLite does not notice damage inside a value."""
        if not isinstance(data, bytes) or crc32(data) != checksum:
            raise damaged(self._run_id)
        return data

    def _check_format(self, format: object) -> None:
        if format not in range(1, rows.FORMAT + 1):
            raise from_a_later_version(self._run_id, f"it has a row of format {format}")
