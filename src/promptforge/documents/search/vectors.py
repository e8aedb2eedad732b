"""The vectors that one embedding model has given, by a hash of each text, so that no text is paid for twice."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from promptforge.base.folders import make_private_folder
from promptforge.base.threads import in_thread
from promptforge.contract.effects import EffectError

Matrix = NDArray[np.float32]  # a row of length 1 for each text
Embed = Callable[[list[str]], Awaitable[list[list[float]]]]  # one request

TEXTS_PER_REQUEST = 32  # the most that some servers take, such as Hugging Face's Text Embeddings Inference
_REQUESTS_AT_ONCE = 16  # at most; the pacer may allow fewer
_KEYS_PER_STATEMENT = 500
_STORED_AS = "<f2"  # half the size, and the ranks stay as they were
_KEPT_SECONDS = 90 * 24 * 3600  # since the model's last use
_BUSY_SECONDS = 60


class VectorCache:
    """Serves one event loop. Its methods raise `EffectError`, and those that are not async block."""

    def __init__(self, path: Path | None) -> None:
        """With no `path`, it lasts only as long as this object."""
        self._path = path
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._claims: dict[str, asyncio.Event] = {}  # the texts that some run is seeing to, and when it is done

    async def fill(self, texts: Sequence[str], embed: Embed) -> None:
        """Embeds those that it lacks. It waits for any that another run is embedding, and steps in if that fails."""
        left = set(texts)
        while left:
            ours, done = left - self._claims.keys(), asyncio.Event()
            # The claim comes before the look at the disk, or another run could finish in between.
            self._claims |= dict.fromkeys(ours, done)
            try:
                await self._embed_all(await in_thread(self.missing, ours), embed)
            finally:
                for text in ours:
                    del self._claims[text]
                done.set()
            left -= ours
            for others in {self._claims[text] for text in left if text in self._claims}:
                await others.wait()

    async def _embed_all(self, texts: list[str], embed: Embed) -> None:
        """Each reply is saved as it comes. After a failure nothing more is sent, but what is in flight is kept."""
        batches = [texts[start : start + TEXTS_PER_REQUEST] for start in range(0, len(texts), TEXTS_PER_REQUEST)]
        failures: list[Exception] = []

        async def work() -> None:
            while batches and not failures:
                batch = batches.pop()
                try:
                    await in_thread(self._save, batch, await embed(batch))
                except Exception as error:
                    failures.append(error)

        async with asyncio.TaskGroup() as workers:
            for _ in range(min(len(batches), _REQUESTS_AT_ONCE)):
                workers.create_task(work())
        if failures:
            raise failures[0]

    def missing(self, texts: Collection[str]) -> list[str]:
        """By length, since a model pads the texts of a request to the longest."""
        by_key = {_key(text): text for text in texts}
        for (key,) in self._select("key", list(by_key)):
            del by_key[key]
        return sorted(by_key.values(), key=lambda text: (len(text), text))

    def matrix(self, texts: Sequence[str]) -> Matrix:
        """Of texts that it has."""
        keys = list(map(_key, texts))
        vectors = dict(self._select("key, vector", keys))
        if len(vectors) < len(set(keys)):
            raise self._failure("some have gone")
        stored = np.frombuffer(b"".join(vectors[key] for key in keys), _STORED_AS)
        vectors.clear()
        return stored.reshape(len(keys), -1).astype(np.float32)

    def _save(self, texts: list[str], vectors: list[list[float]]) -> None:
        if len(vectors) != len(texts):
            raise EffectError(f"the embedding model gave {len(vectors)} vectors for {len(texts)} texts")
        matrix = np.array(vectors, np.float64)
        lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
        stored = [row.tobytes() for row in (matrix / np.where(lengths, lengths, 1)).astype(_STORED_AS)]
        with self._opened() as database, database:
            earlier = database.execute("SELECT length(vector) FROM vectors LIMIT 1").fetchone()
            if earlier and earlier[0] != len(stored[0]):
                raise self._failure("the model now gives vectors of another size")
            rows = zip(map(_key, texts), stored, strict=True)
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    def _select(self, columns: str, keys: list[bytes]) -> Iterator[Any]:
        for start in range(0, len(keys), _KEYS_PER_STATEMENT):
            some = keys[start : start + _KEYS_PER_STATEMENT]
            query = f"SELECT {columns} FROM vectors WHERE key IN ({', '.join('?' * len(some))})"
            with self._opened() as database:
                rows = database.execute(query, some).fetchall()
            yield from rows

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._database = self._database or _connect(self._path)
                yield self._database
            except (OSError, sqlite3.Error) as error:
                raise self._failure(str(error)) from None

    def _failure(self, why: str) -> EffectError:
        hint = f"to embed the files again, delete {self._path}" if self._path else None
        return EffectError(f"the saved embeddings cannot be used: {why}", hint=hint)

    def __del__(self) -> None:
        # A cancelled search may still be running in its thread, so only the last user can close it.
        if self._database:
            self._database.close()


def _key(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()


def _connect(path: Path | None) -> sqlite3.Connection:
    if path:
        make_private_folder(path.parent)
        path.touch(mode=0o600)
        _remove_unused(path.parent)
    database = sqlite3.connect(path or "", _BUSY_SECONDS, check_same_thread=False)  # "" is a temporary one
    with suppress(sqlite3.OperationalError):  # another process is doing the same
        database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = NORMAL")
    database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
    return database


def _remove_unused(folder: Path) -> None:
    """A model's file goes by its age alone and never for its size, since it may have been paid for."""
    with suppress(OSError):  # another process is doing the same
        for path in list(folder.glob("*.db")):
            parts = list(folder.glob(f"{path.name}*"))  # with SQLite's log
            if all(time.time() - part.stat().st_mtime > _KEPT_SECONDS for part in parts):
                for part in parts:
                    part.unlink()
