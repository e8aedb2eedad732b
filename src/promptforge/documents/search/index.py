"""One FTS5 index: building it, and asking it. Passages are numbered from 1. Everything here blocks."""

import sqlite3
from collections.abc import Iterator, Mapping

from promptforge.base.json import from_json, to_json
from promptforge.contract.effects import EffectError
from promptforge.contract.errors import did_you_mean
from promptforge.documents.search.passages import FileCutter, Passage
from promptforge.documents.search.words import phrases_of, searchable

VERSION = 5  # is part of an index's name. Raise it with any change to the tables, the passages or the words

# Marks are part of a word, since the scripts of India write their vowels with them.
_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE passages (name TEXT, line INTEGER, text TEXT, page INTEGER, row BLOB);
CREATE TABLE unread (name TEXT);
CREATE VIRTUAL TABLE words USING fts5(text, content='', tokenize="porter unicode61 categories 'L* N* M* Co'");
INSERT INTO words(words, rank) VALUES ('hashsize', 16777216);
"""
_RANKING = "SELECT * FROM (SELECT bm25(words), rowid FROM words WHERE words MATCH ? LIMIT ?) ORDER BY 1, 2"
_MATCHES = "SELECT count(*), group_concat(rowid) FROM (SELECT rowid FROM words WHERE words MATCH ? LIMIT ?)"
_MOST_RANKED = 3000  # passages for one expression; ranking is most of a query's time
_MOST_PHRASES = 24  # the rarest ones of a long query


def build(database: sqlite3.Connection, files: Mapping[str, bytes], column: str | None) -> None:
    """Raises `EffectError` if no table has the `column`."""
    cutter = FileCutter(column)
    passages = (passage for name, data in sorted(files.items()) for passage in cutter.passages_in(name, data))
    database.executescript(_TABLES)
    with database:
        database.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?)", map(_stored, passages))
        if column is not None and column not in cutter.columns:
            raise _no_such_column(column, cutter)
        database.executemany("INSERT INTO unread VALUES (?)", zip(cutter.unread))
        database.executemany("INSERT INTO words(rowid, text) VALUES (?, ?)", _words(database))
        database.execute("INSERT INTO words(words) VALUES ('optimize')")


def _stored(passage: Passage) -> tuple[object, ...]:
    row = to_json(passage["row"]) if "row" in passage else None
    return passage["name"], passage["line"], passage["text"], passage.get("page"), row


def _no_such_column(column: str, cutter: FileCutter) -> EffectError:
    detail = f"these cannot be read: {', '.join(cutter.unread)}" if cutter.unread else None
    listing = f"the columns are: {', '.join(cutter.columns)}" if cutter.columns else "none of them is a table with rows"
    hint = did_you_mean(column, cutter.columns) or listing
    return EffectError(f"no table among the files has the column `{column}`", detail, hint)


def _words(database: sqlite3.Connection) -> Iterator[tuple[int, str]]:
    """A file's name is found in its first passage, unless that is a row."""
    previous = None
    for number, name, text, is_row in database.execute("SELECT rowid, name, text, row IS NOT NULL FROM passages"):
        yield number, searchable(text if is_row or name == previous else f"{name}\n{text}")
        previous = name


def unread_parts(database: sqlite3.Connection) -> list[str]:
    """The files, pages and rows that seem to hold text, which could not be read."""
    return [name for (name,) in database.execute("SELECT * FROM unread")]


def texts(database: sqlite3.Connection) -> list[str]:
    return [text for (text,) in database.execute("SELECT text FROM passages ORDER BY rowid")]


def passage(database: sqlite3.Connection, number: int) -> Passage:
    name, line, text, page, row = database.execute("SELECT * FROM passages WHERE rowid = ?", (number,)).fetchone()
    found = Passage(name=name, line=line, text=text)
    if page is not None:
        found["page"] = page
    if row is not None:
        found["row"] = from_json(row)
    return found


def matches_by_word(database: sqlite3.Connection, query: str) -> Iterator[tuple[int, str]]:
    """For each of the query's words that is not common: how many passages have it, and their numbers with commas."""
    for phrase in phrases_of(query):
        count, numbers = database.execute(_MATCHES, (phrase, _MOST_RANKED + 1)).fetchone()
        if count <= _MOST_RANKED:
            yield count, numbers or ""


def ranked(database: sqlite3.Connection, query: str) -> Iterator[int]:
    """The best passages by BM25, with ties in the order of the files. A passage needs only one of the query's words."""
    seen = set()
    for expression in _expressions(database, phrases_of(query)):
        for _, number in database.execute(_RANKING, (expression, _MOST_RANKED)):
            if number not in seen:
                seen.add(number)
                yield number


def _expressions(database: sqlite3.Connection, phrases: list[str]) -> Iterator[str]:
    """What to rank, best first. Where too many passages match, those with the rarer words, or with all, come first."""
    counting = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)"
    matches = {phrase: database.execute(counting, (phrase, _MOST_RANKED + 1)).fetchone()[0] for phrase in phrases}
    present = sorted((phrase for phrase in phrases if matches[phrase]), key=matches.__getitem__)[:_MOST_PHRASES]
    rare, total = [], 0
    for phrase in present:
        if (total := total + matches[phrase]) <= _MOST_RANKED:
            rare.append(phrase)
    any_word = " OR ".join(present)
    if rare != present:
        if rare:
            yield f"({' OR '.join(rare)}) AND ({any_word})"
        if len(common := present[len(rare) :]) > 1:
            yield " AND ".join(common)
    if present:
        yield any_word
