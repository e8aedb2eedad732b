"""Connections to PostgreSQL, its schema, and what its failures mean.

Each trip is one message that holds a whole transaction, with the values quoted by the driver. The server starts on it
only once it has all of it, and no setting, lock or prepared statement outlasts it, as PgBouncer requires.
"""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import errors
from psycopg.adapt import Transformer
from psycopg.conninfo import conninfo_to_dict

from promptforge.contract.errors import PromptError
from promptforge.journal.database import (
    Change,
    Row,
    UnreachableError,
    UnwritableError,
    change,
    later_format,
    without_records,
)
from promptforge.journal.migrations import MIGRATIONS

_SCHEMA = "promptforge"
_LOCK = int.from_bytes(b"pforge")  # an advisory lock's number, which other programs are unlikely to use
# So that a server which has vanished is noticed within seconds. The address may say otherwise.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "application_name": "promptforge",
}
# Compiling a statement takes longer than any of ours runs.
_READING = f"SET LOCAL search_path = {_SCHEMA}; SET LOCAL jit = off"
# Each statement must see what was committed while the lock was awaited.
_WRITING = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {_READING};
    SELECT pg_advisory_xact_lock{{sharing}}({_LOCK}), CASE WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) END"""
_LARGEST_MESSAGE = 2**30 - 1024
_ROW_OF_VALUES = re.compile(r"(?<=VALUES )\(\?(?:, \?)*\)")
# SQLSTATEs: a lost connection, a deadlock, too many connections, a shutdown, and a primary that has become a standby.
_PASSING = ("08", "40", "53300", "57P", "25006")

_TYPES = (
    ("number INTEGER PRIMARY KEY", "number BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
    ("INTEGER", "BIGINT"),
    ("REAL", "DOUBLE PRECISION"),
    ("BLOB", "BYTEA"),
    ("TEXT", 'TEXT COLLATE "C"'),  # keys are looked up by ranges of bytes
    ("WITHOUT ROWID", ""),
)
_FIRST_STATEMENTS = (
    "CREATE TABLE formats (format INTEGER PRIMARY KEY)",
    "CREATE TABLE leases (owner TEXT PRIMARY KEY, ends TIMESTAMPTZ NOT NULL)",
    """CREATE FUNCTION is_alive(text) RETURNS boolean LANGUAGE sql STABLE
        AS 'SELECT EXISTS (SELECT 1 FROM leases WHERE owner = $1 COLLATE "default" AND ends > now())'""",
    "CREATE FUNCTION instr(text, text) RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT strpos($1, $2)'",
    # An ending is a checksum and then JSON, in which PostgreSQL refuses the character 0.
    r"""CREATE FUNCTION number_in(bytea, text) RETURNS double precision LANGUAGE sql STABLE AS $$
        SELECT (replace(convert_from(substr($1, 9), 'UTF8'), E'\\u0000', E'\\u0020')::json
            #>> string_to_array($2, '.'))::double precision $$""",
)
_FORMAT_IS_TAKEN = (errors.UniqueViolation, errors.DuplicateSchema, errors.DuplicateTable)


class Pool:
    """Any thread may use it."""

    def __init__(self, address: str) -> None:
        self._settings = _settings_in(address)
        self.has_answered = False
        self._idle: list[psycopg.Connection[Row]] = []
        self._migrating = threading.Lock()
        self._is_migrated = self._is_closed = False

    def read(self, sql: str, values: Sequence[object]) -> list[Row]:
        with self._explaining():
            self._migrate()
            return self._send(_READING, [change(sql, *values)])[0]

    def write(self, changes: Sequence[Change], is_alone: bool) -> list[list[Row]]:
        """Gives the answers of the queries among them. While one write `is_alone`, no other is under way."""
        with self._explaining():
            self._migrate()
            return self._write(changes, is_alone)

    def close(self) -> None:
        self._is_closed = True
        self._close_idle()

    def failure(self, problem: str, kind: type[PromptError] = PromptError, advice: str = "") -> PromptError:
        for name in ("password", "sslpassword"):
            if password := self._settings.get(name):
                problem = re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "<key>", problem)
        hint = f"{advice}, or {without_records()}" if advice else None
        return kind("Record", f"the records in {self._place()} {problem}", hint=hint)

    def _place(self) -> str:
        host, port, database = (self._settings.get(name, "") for name in ("host", "port", "dbname"))
        return f"postgresql://{host}{port and ':'}{port}/{database}"

    def _write(self, changes: Sequence[Change], is_alone: bool) -> list[list[Row]]:
        start = _WRITING.format(sharing="" if is_alone else "_shared")
        return self._send(start, [*changes, change("COMMIT")])[1:]

    def _send(self, start: str, changes: Sequence[Change]) -> list[list[Row]]:
        with self._connection() as connection:
            quote = Transformer(connection).as_literal
            message = b";\n".join([start.encode(), *(text for own in changes for text in _statements(own, quote))])
            if len(message) > _LARGEST_MESSAGE:
                raise self.failure("cannot take more than 500 MB at once", advice="give the run smaller files")
            cursor = connection.execute(message)
            return [cursor.fetchall() for _ in cursor.results() if cursor.pgresult and cursor.pgresult.nfields]

    @contextmanager
    def _connection(self) -> Iterator[psycopg.Connection[Row]]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._settings)
        try:
            yield connection
        except BaseException:
            if connection.broken:  # after a restart, so are the others
                self._close_idle()
            connection.close()
            raise
        self.has_answered = True
        self._idle.append(connection)
        if self._is_closed:
            self._close_idle()

    def _close_idle(self) -> None:
        try:
            while True:
                self._idle.pop().close()
        except IndexError:
            pass

    def _migrate(self) -> None:
        """Of the replicas that try at once, one stores the new format's number, and the others then fail to."""
        with self._migrating:
            while not self._is_migrated:
                has_schema, format = self._format()
                if format > len(MIGRATIONS):
                    raise later_format(self._place(), format, len(MIGRATIONS))
                if format < len(MIGRATIONS):
                    try:
                        self._write([change(sql) for sql in _migration(has_schema, format)], is_alone=True)
                    except _FORMAT_IS_TAKEN:
                        if self._format() == (has_schema, format):
                            raise
                self._is_migrated = format == len(MIGRATIONS)

    def _format(self) -> tuple[bool, int]:
        look = change("SELECT to_regnamespace(?) IS NOT NULL, to_regclass(?)", _SCHEMA, f"{_SCHEMA}.formats")
        [[[has_schema, table]]] = self._send(_READING, [look])
        return has_schema, self._send(_READING, [change("SELECT max(format) FROM formats")])[0][0][0] if table else 0

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, UnicodeError) as error:
            state = getattr(error, "sqlstate", None)
            cause = " ".join(str(error).partition("\n")[0].split())
            if state.startswith(_PASSING) if state else isinstance(error, psycopg.OperationalError):
                advice = "see that the server is running, and that the address is right"
                raise self.failure(f"cannot be reached: {cause}", UnreachableError, advice) from None
            if isinstance(error, errors.DiskFull):
                advice = "see that the server's disk has room"
                raise self.failure(f"cannot be written: {cause}", UnwritableError, advice) from None
            advice = f"let this user create the schema `{_SCHEMA}`, or own it" if state == "42501" else ""
            raise self.failure(f"cannot be used: {cause}", advice=advice) from None


def _settings_in(address: str) -> dict[str, Any]:
    """A faulty address is never quoted, since any part of it may be part of the password."""
    try:
        given = conninfo_to_dict(address) if address.startswith(("postgresql://", "postgres://")) else None
    except (psycopg.Error, UnicodeError):
        given = None
    place = [str(given.get(name, "")) for name in ("port", "host", "dbname")] if given else [""]
    if given is None or "@" in "".join(place) or not re.fullmatch(r"[\d,]*", place[0]):
        hint = (
            "write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for an @, %2F for a / and %25 for a %"
        )
        raise PromptError("Config", "the address of the records is not valid", hint=hint)
    return {**_DEFAULTS, **given, "client_encoding": "UTF8"}


def _migration(has_schema: bool, format: int) -> Iterator[str]:
    if not has_schema:  # a user who has been given the schema may have no right to create one
        yield f"CREATE SCHEMA {_SCHEMA}"
    if not format:
        yield from _FIRST_STATEMENTS
    yield f"INSERT INTO formats VALUES ({len(MIGRATIONS)})"
    for migration in MIGRATIONS[format:]:
        for statement in migration:
            for word, own_word in _TYPES:
                statement = statement.replace(word, own_word)
            yield statement


def _statements(change: Change, quote: Callable[[object], bytes]) -> Iterator[bytes]:
    before, row_parts, after = _parts_of(change.sql)
    rows = [_filled(row_parts, row, quote) for row in change.rows]
    if not before:
        yield from rows
    elif rows:
        yield before + b", ".join(rows) + after


@lru_cache(256)
def _parts_of(sql: str) -> tuple[bytes, list[bytes], bytes]:
    """What comes before the part that each row repeats, the texts around that part's values, and what comes after."""
    row = _ROW_OF_VALUES.search(sql)
    if not row or row[0].count("?") != sql.count("?") or sql[row.end() :].startswith(","):
        return b"", sql.encode().split(b"?"), b""
    return sql[: row.start()].encode(), row[0].encode().split(b"?"), sql[row.end() :].encode()


def _filled(parts: list[bytes], values: Row, quote: Callable[[object], bytes]) -> bytes:
    pieces = [parts[0]]
    for value, part in zip(values, parts[1:], strict=True):
        pieces += quote(value), part
    return b"".join(pieces)
