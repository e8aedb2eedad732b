"""One run's rows in the database: their keys and checksums, which blobs they keep alive, and who may add to them."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from zlib import crc32

from promptforge.base.json import to_json
from promptforge.base.paths import path_to_text
from promptforge.journal.database import Change, change, marks

FORMAT = 3
ROW_BITS = 32  # of a log key; the rest is the run's number

Blobs = Mapping[str, bytes | memoryview]  # by hash


def if_claimed(count: int, *more_tables: str) -> str:
    """Selects from rows of a `Claim` and `count` more values, `column3` onwards, those whose claim still holds.

    With any other kind of join, SQLite would first copy the values to a temporary table.
    """
    tables = " CROSS JOIN ".join([f"(VALUES ({marks(2 + count)})) AS new", "runs", *more_tables])
    return f"FROM {tables} WHERE runs.claim = column1 AND runs.id = column2"


_UNLESS_THERE = "ON CONFLICT DO NOTHING"
_ADD_ROW = f"""INSERT INTO log SELECT (number << {ROW_BITS}) + column3, column4, column5, {FORMAT}
    {if_claimed(3)} {_UNLESS_THERE}"""
_ADD_BLOB = f"INSERT INTO blobs (hash, data) SELECT column3, column4 {if_claimed(2)} {_UNLESS_THERE}"
_USE_BLOB = f"""INSERT INTO uses SELECT runs.number, blobs.number {if_claimed(1, "blobs")}
    AND hash = column3 {_UNLESS_THERE}"""
_ADD_PART = f"""INSERT INTO blob_parts SELECT list.number, part.number
    {if_claimed(2, "blobs AS list", "blobs AS part")} AND list.hash = column3 AND part.hash = column4 {_UNLESS_THERE}"""
_CHECK = f"SELECT claim, number {if_claimed(0)}"


def new_token() -> int:
    return int.from_bytes(os.urandom(6)) >> 1


class Claim(NamedTuple):
    """The right to add to a run. Whoever takes the run over stores a new token, and the old one then writes nothing."""

    token: int
    run: str

    def check(self) -> Change:
        """Gives the token and the run's number, if the claim holds."""
        return change(_CHECK, *self)

    def add_rows(self, rows: Mapping[int, bytes]) -> Change:
        return Change(_ADD_ROW, [(*self, number, crc32(data), data) for number, data in rows.items()])

    def add_blobs(self, blobs: Blobs) -> Change:
        return Change(_ADD_BLOB, [(*self, name, data) for name, data in blobs.items()])

    def use_blobs(self, names: Iterable[str]) -> Change:
        return Change(_USE_BLOB, [(*self, name) for name in names])

    def add_parts(self, list_name: str, names: Iterable[str]) -> Change:
        """A run uses only the list of its files, which keeps those alive."""
        return Change(_ADD_PART, [(*self, list_name, name) for name in names])

    def give_up(self) -> Change:
        """A run that has not ended then counts as killed, though its process lives."""
        return change("UPDATE runs SET owner = NULL WHERE claim = ? AND id = ?", *self)

    def give_back(self, status: str, summary: dict[str, Any]) -> Change:
        """Leaves a run that was claimed in vain as it had stopped."""
        if status == "killed":
            return self.give_up()
        sql = "UPDATE runs SET status = ?, owner = NULL, ending = ? WHERE claim = ? AND id = ?"
        return change(sql, status, encode_summary(summary), *self)


def file_key(path: str) -> str:
    return path_to_text(os.path.normpath(path))


def log_keys(run: int) -> tuple[int, int]:
    """The first and the last key that the run's rows can have."""
    return run << ROW_BITS, ((run + 1) << ROW_BITS) - 1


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
