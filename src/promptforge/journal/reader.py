"""Reads one run's rows back, refusing any that is damaged or that only a later version knows."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol
from zlib import crc32

import msgspec

from promptforge.base.json import decoder_of
from promptforge.base.version import VERSION
from promptforge.contract.errors import PromptError
from promptforge.contract.setup import EDITION
from promptforge.journal import format1, rows
from promptforge.journal.blobs import LARGEST_PIECE, BlobReader, damaged
from promptforge.journal.database import Query, Row, marks
from promptforge.journal.entries import Entry
from promptforge.journal.header import decode_header
from promptforge.journal.history import History

_ROWS_AT_ONCE = 500
_USED = "SELECT blob FROM uses WHERE run = ?"
_HEADER = """SELECT format, checksum, header, (SELECT max(key) FROM log WHERE key BETWEEN ? AND ?)
    FROM runs WHERE number = ? AND id = ?"""
_LOG = f"SELECT key, format, checksum, entries FROM log WHERE key BETWEEN ? AND ? ORDER BY key LIMIT {_ROWS_AT_ONCE}"
_decode_entries: Callable[[bytes], list[Entry]] = decoder_of(list[Entry])


def from_a_later_version(run_id: str, detail: str) -> PromptError:
    message = f"the record of run {run_id} was written by a later version than {VERSION}"
    return PromptError("Record", message, detail=detail, hint="upgrade promptforge-py")


class Follower(Protocol):
    """What takes in a run's entries in order, as a `History` does."""

    row_count: int  # how many rows of the log it has had

    def add(self, entry: Entry) -> None: ...


class RunReader:
    def __init__(self, query: Query, run_id: str, number: int) -> None:
        self._query, self._run_id, self._number = query, run_id, number
        self._first_key, self._last_key = rows.log_keys(number)
        self._format1_reader = format1.LogReader()

    def size(self, with_files: bool) -> int:
        """How many bytes `history` reads."""
        sql = "SELECT sum(length(entries)) FROM log WHERE key BETWEEN ? AND ?"
        [[log]] = self._query(sql, self._first_key, self._last_key)
        [[blobs]] = self._select_blobs("sum(length(data))", with_files)
        return int(log or 0) + int(blobs or 0)

    def history(self, with_files: bool) -> History:
        """Without the run's files, only its header and log can be used: not its `setup`, `spec` or `store`."""
        *header, last_key = self._header()  # the run may be going on, and the blobs read next cover only these rows
        blobs: dict[str, bytes] = dict(self._select_blobs("hash, data", with_files))
        history = self._begin(BlobReader(self._run_id, lambda _: blobs), *header)
        if last_key is not None:
            self._read(history, last_key, math.inf)
            if self._first_key + history.row_count <= last_key:  # it has just been removed
                raise damaged(self._run_id)
        if with_files:
            with self._refusing_faults():
                _ = history.setup  # read now, so that a fault in it is reported like any other
        return history

    def follow(self) -> History:
        """A history with no entries yet, for `read_on`."""
        return self._begin(self.blobs(), *self._header()[:-1])

    def blobs(self) -> BlobReader:
        """It reads each blob when needed, and so it blocks."""
        return BlobReader(self._run_id, self._find_blobs)

    def read_on(self, follower: Follower, most_seconds: float = math.inf) -> bool:
        """Adds the rows that `follower` lacks, for about `most_seconds` at most. Gives whether it has them all."""
        return self._read(follower, self._last_key, time.monotonic() + most_seconds)

    def _read(self, follower: Follower, last_key: int, deadline: float) -> bool:
        with self._refusing_faults():
            while True:
                found = self._query(_LOG, self._first_key + follower.row_count, last_key)
                for key, format, checksum, data in found:
                    if key != self._first_key + follower.row_count:
                        raise damaged(self._run_id)
                    for entry in self._entries_in(self._verified(checksum, data), format):
                        follower.add(entry)
                    follower.row_count += 1
                    if time.monotonic() > deadline:
                        return False
                if len(found) < _ROWS_AT_ONCE:
                    return True

    def _header(self) -> Row:
        """With the key of the last row so far."""
        if not (found := self._query(_HEADER, self._first_key, self._last_key, self._number, self._run_id)):
            raise damaged(self._run_id)
        return found[0]

    def _begin(self, blobs: BlobReader, format: int, checksum: object, data: bytes) -> History:
        data = self._verified(checksum, data)
        self._check_format(format)
        with self._refusing_faults():
            header = format1.read_header(data) if format == 1 else decode_header(data, blobs)
            if header.setup.edition > EDITION:
                raise from_a_later_version(self._run_id, f"it has edition {header.setup.edition}")
            return History(header, blobs, format)

    def _find_blobs(self, names: list[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for start in range(0, len(names), _ROWS_AT_ONCE):
            some = names[start : start + _ROWS_AT_ONCE]
            found.update(self._query(f"SELECT hash, data FROM blobs WHERE hash IN ({marks(len(some))})", *some))
        return found

    def _select_blobs(self, columns: str, with_files: bool) -> list[Row]:
        select, run = f"SELECT {columns} FROM blobs WHERE number IN", self._number
        if with_files:
            return self._query(
                f"{select} ({_USED} UNION SELECT part FROM blob_parts WHERE blob IN ({_USED}))", run, run
            )
        return self._query(f"{select} ({_USED}) AND length(data) <= {LARGEST_PIECE}", run)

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
