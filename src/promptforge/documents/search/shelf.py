"""Keeps indexes, so that the same files are indexed once: for all arms, all rows and later runs.

An index on disk is named by a hash of the files' names and contents, and is never changed once it has that name.
"""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from promptforge.base.atomic import DRAFT_SUFFIX, replacing
from promptforge.base.folders import make_private_folder
from promptforge.contract.effects import EffectError
from promptforge.documents.search import index
from promptforge.documents.search.passages import Passage

if TYPE_CHECKING:
    from promptforge.documents.search.meaning import PassageVectors
    from promptforge.documents.search.vectors import VectorCache

T = TypeVar("T")
Ranking = Callable[[sqlite3.Connection, str], Iterable[int]]  # the numbers of the passages for a query, best first

_QUICKLY_INDEXED_BYTES = 64 * 1024  # so little is not worth a file
_MOST_BYTES_ON_DISK = 1024**3
_KEPT_SECONDS = 30 * 24 * 3600  # since its last use
_DRAFT_SECONDS = 24 * 3600  # an older draft was left by a kill
_MOST_OPEN = 4
_OPTIONAL_READERS = ("anydoc", "liteparse", "office_oxide", "pypdf")  # an index built without one leaves files out


class Found(NamedTuple):
    passages: list[Passage]
    skipped: Passage | None  # a better one, which the search was told to pass over


class Index:
    """Of one set of files, or of one column of their tables. It is built on first use, and any thread may use it.

    Its methods block, and raise `EffectError`.
    """

    def __init__(self, files: Mapping[str, bytes], folder: Path | None, column: str | None = None) -> None:
        """With no `folder`, nothing is written to disk."""
        self.files, self.folder, self.column = files, folder, column
        self.unread: list[str] = []  # known after the first use
        self.vectors: dict[VectorCache, PassageVectors] = {}  # those of the passages, by the model's cache
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._path: Path | None = None

    def texts(self) -> list[str]:
        return self._ask(index.texts)

    def search(
        self,
        query: str,
        count: int,
        rank: Ranking = index.ranked,
        skips: Callable[[Passage], bool] = lambda _: False,
    ) -> Found:
        def best(database: sqlite3.Connection) -> Found:
            passages, skipped = [], None
            for number in rank(database, query):
                passage = index.passage(database, number)
                if skips(passage):
                    skipped = skipped or passage
                else:
                    passages.append(passage)
                if len(passages) == count:
                    break
            return Found(passages, skipped)

        return self._ask(best)

    def _ask(self, question: Callable[[sqlite3.Connection], T]) -> T:
        with self._lock:
            try:
                return question(self._opened(self.folder))
            except (OSError, sqlite3.Error):  # a damaged index or a full disk need not stop the run
                self._discard()
            try:
                return question(self._opened(None))
            except sqlite3.Error as error:
                raise EffectError(f"the files cannot be searched: {error}") from None

    def _opened(self, folder: Path | None) -> sqlite3.Connection:
        if self._database is None:
            is_large = sum(map(len, self.files.values())) > _QUICKLY_INDEXED_BYTES
            self._database = self._on_disk(folder) if folder and is_large else self._in_memory()
            self.unread = index.unread_parts(self._database)
        return self._database

    def _in_memory(self) -> sqlite3.Connection:
        database = sqlite3.connect(":memory:", check_same_thread=False)
        try:
            index.build(database, self.files, self.column)
        except BaseException:
            database.close()
            raise
        return database

    def _on_disk(self, folder: Path) -> sqlite3.Connection:
        path = self._path = make_private_folder(folder) / f"{_digest(self.files, self.column)}.db"
        if path.exists():
            os.utime(path)
        else:
            with replacing(path, new_mode=0o600) as draft, closing(sqlite3.connect(draft.name)) as database:
                index.build(database, self.files, self.column)
        _make_room(path)
        return sqlite3.connect(f"{path.as_uri()}?immutable=1&mode=ro", uri=True, check_same_thread=False)

    def _discard(self) -> None:
        self._database = None
        if self._path:
            with suppress(OSError):
                self._path.unlink()

    def __del__(self) -> None:
        # A cancelled search may still be running in its thread, so only the last user can close it.
        if self._database:
            self._database.close()


class Shelf:
    """The indexes that one runtime has used lately, and the cache of each of its embedding models."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._recent: list[Index] = []
        self._caches: dict[tuple[str, bool], VectorCache] = {}

    def index_of(self, files: Mapping[str, bytes], column: str | None, may_store: bool) -> Index:
        """A batch's rows share their files' objects, so comparing them reads none."""
        folder = self._folder / "indexes" if may_store else None
        alike = (own for own in self._recent if (own.folder, own.column, own.files) == (folder, column, files))
        found = next(alike, None) or Index(files, folder, column)
        self._recent = [found, *(own for own in self._recent if own is not found)][:_MOST_OPEN]
        return found

    def cache_of(self, model_hash: str, may_store: bool) -> VectorCache:
        from promptforge.documents.search.vectors import VectorCache

        if (model_hash, may_store) not in self._caches:
            path = self._folder / "embeddings" / f"{model_hash}.db" if may_store else None
            self._caches[model_hash, may_store] = VectorCache(path)
        return self._caches[model_hash, may_store]


def _digest(files: Mapping[str, bytes], column: str | None) -> str:
    readers = [name for name in _OPTIONAL_READERS if find_spec(name)]
    digest = sha256(f"{index.VERSION} {sqlite3.sqlite_version} {readers} {column!a}".encode())
    for name, data in sorted(files.items()):
        digest.update(f"\n{name!a} {len(data)}\n".encode())
        digest.update(data)
    return digest.hexdigest()


def _make_room(in_use: Path) -> None:
    """Removes the indexes that are old, and the least recently used beyond the limit."""
    with suppress(OSError):  # another process is doing the same
        others = [(path.stat(), path) for path in in_use.parent.iterdir() if path != in_use]
        size = in_use.stat().st_size
        for status, path in sorted(others, key=lambda other: -other[0].st_mtime):
            age, size = time.time() - status.st_mtime, size + status.st_size
            is_spent = age > _KEPT_SECONDS or size > _MOST_BYTES_ON_DISK
            if path.suffix == DRAFT_SUFFIX:  # another process may be building it
                is_spent = age > _DRAFT_SECONDS
            if is_spent:
                path.unlink()
