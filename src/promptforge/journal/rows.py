"""One run's rows in the database: their keys and checksums, and which blobs they keep alive."""

import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any
from zlib import crc32

from promptforge.base.json import to_json
from promptforge.journal.entries import Entry
from promptforge.journal.header import FileList

FORMAT = 3
ROW_BITS = 32  # of a log key; the rest is the run's number

_WHAT_NEEDS_A_BLOB = "SELECT 1 FROM uses WHERE blob = ? UNION ALL SELECT 1 FROM blob_parts WHERE part = ? LIMIT 1"


def log_keys(run: int) -> tuple[int, int]:
    """The first and the last key that the run's rows can have."""
    return run << ROW_BITS, ((run + 1) << ROW_BITS) - 1


def insert_row(db: sqlite3.Connection, run: int, row: int, log: Sequence[Entry]) -> None:
    data = to_json(log)
    db.execute("INSERT INTO log VALUES (?, ?, ?, ?)", ((run << ROW_BITS) + row, crc32(data), data, FORMAT))


def insert_blobs(db: sqlite3.Connection, run: int, blobs: Mapping[str, bytes | memoryview]) -> None:
    for name, data in blobs.items():
        _use_blob(db, run, _blob_number(db, name, data))


def insert_file_list(db: sqlite3.Connection, run: int, files: FileList) -> None:
    """The run uses only the list, which keeps its files alive. So only the first run that has it pays for each file."""
    number = _blob_number(db, files.hash, files.data)
    _use_blob(db, run, number)
    if not db.execute("SELECT 1 FROM blob_parts WHERE blob = ? LIMIT 1", (number,)).fetchone():
        parts = [(number, _blob_number(db, name, data)) for name, data in files.blobs.items()]
        db.executemany("INSERT INTO blob_parts VALUES (?, ?)", parts)


def _blob_number(db: sqlite3.Connection, name: str, data: bytes | memoryview) -> int:
    """Inserts the blob if it is new."""
    found = db.execute("SELECT number FROM blobs WHERE hash = ?", (name,)).fetchone()
    number = found[0] if found else db.execute("INSERT INTO blobs (hash, data) VALUES (?, ?)", (name, data)).lastrowid
    assert number
    return number


def _use_blob(db: sqlite3.Connection, run: int, blob: int) -> None:
    db.execute("INSERT INTO uses VALUES (?, ?) ON CONFLICT DO NOTHING", (run, blob))


def release_blobs(db: sqlite3.Connection, run: int) -> None:
    """Deletes the run's blobs, other than those that another run uses or a remaining list names."""
    blobs = db.execute("SELECT blob FROM uses WHERE run = ?", (run,)).fetchall()
    db.execute("DELETE FROM uses WHERE run = ?", (run,))
    while blobs:
        [blob] = blobs.pop()
        if not db.execute(_WHAT_NEEDS_A_BLOB, (blob, blob)).fetchone():
            blobs += db.execute("SELECT part FROM blob_parts WHERE blob = ?", (blob,))
            db.execute("DELETE FROM blob_parts WHERE blob = ?", (blob,))
            db.execute("DELETE FROM blobs WHERE number = ?", (blob,))


def encode_summary(summary: dict[str, Any]) -> bytes:
    data = to_json(summary)
    return b"%08x%b" % (crc32(data), data)


def decode_summary(stored: object) -> dict[str, Any]:
    """It only sums up the log, so a damaged one need not hide the run."""
    if not isinstance(stored, bytes) or stored[:8] != b"%08x" % crc32(stored[8:]):
        return {}
    from promptforge.journal.format1 import read_json

    summary: dict[str, Any] = read_json(stored[8:])  # its shape is the same in every format
    return summary
