"""Adds a new run, without sending again the large files that the database has already.

Those may be pruned at any moment. So the write names a run that uses them, and holds only if that run is still there.
"""

import asyncio
import time
from contextlib import nullcontext
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

from promptforge.contract.errors import PromptError
from promptforge.contract.reasons import STILL_RUNNING
from promptforge.contract.setup import Setup
from promptforge.journal import rows
from promptforge.journal.blobs import BlobWriter
from promptforge.journal.database import Database, change, marks
from promptforge.journal.header import Binding, FileList, PackedSpec, encode_header, file_list_for
from promptforge.journal.writer import RunWriter

_LARGE_BYTES = 256 * 1024  # worth a question to the database

_INSERT = f"""INSERT INTO runs (claim, id, name, started, owner, checksum, header, file, caller_key, format, status)
    SELECT column1, column2, column3, column4, column5, column6, column7, column8, column9, {rows.FORMAT}, 'running'
    FROM (VALUES ({marks(10)})) AS new WHERE column10 = '' OR EXISTS (SELECT 1 FROM runs WHERE id = column10)
    ON CONFLICT DO NOTHING"""
_BLOBS_OF_A_USER = """SELECT runs.id, hash FROM runs JOIN uses ON run = runs.number JOIN blobs ON blobs.number = blob
    WHERE runs.number = (SELECT max(run) FROM uses WHERE blob = (SELECT number FROM blobs WHERE hash = ?))"""


class NewRun(Struct):
    id: str
    name: str
    file: str  # its absolute path
    spec: PackedSpec
    setup: Setup
    binding: Binding
    reused_run: str | None
    key: str | None = None


class _EarlierRun(NamedTuple):
    id: str = ""
    blobs: frozenset[str] = frozenset()  # the hashes of those that it uses


class _Content(NamedTuple):
    header: bytes
    blobs: rows.Blobs  # those that the run uses itself, with any list of files
    listed: FileList | None

    def unsent(self, earlier: _EarlierRun) -> rows.Blobs:
        blobs = {name: data for name, data in self.blobs.items() if name not in earlier.blobs}
        return {**blobs, **self.listed.blobs} if self.listed and self.listed.hash in blobs else blobs


class Creator:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._file_hashes: dict[bytes, str] = {}  # these two are of the latest run, so that the next need not hash
        self._file_list: FileList | None = None
        self._latest = _EarlierRun()
        self._sending_large = asyncio.Lock()  # the first rows of a job start together, and only one need send

    async def create(self, run: NewRun) -> RunWriter:
        content, claim, started = self._content_of(run), rows.Claim(rows.new_token(), run.id), time.time()
        try:
            is_large = _is_large(content.unsent(self._latest))
            async with self._sending_large if is_large else nullcontext():
                earlier = await self._earlier_run(content) if is_large else self._latest
                is_added = await self._insert(run, claim, started, content, earlier)
                if not is_added and earlier.id:
                    is_added = await self._insert(run, claim, started, content, _EarlierRun())
        except BaseException:
            self._database.write_eventually(claim.give_up())
            raise
        if not is_added:
            message = f"a run with the id `{run.key}` has just been started elsewhere"
            raise PromptError("Record", message, reason=STILL_RUNNING)
        return RunWriter(self._database, claim, started)

    def _content_of(self, run: NewRun) -> _Content:
        blobs, listed = BlobWriter(self._file_hashes), file_list_for(run.spec, self._file_list)
        header = encode_header(run.spec, run.setup, run.binding, run.reused_run, listed, blobs)
        self._file_hashes, self._file_list = blobs.file_hashes, listed or self._file_list
        if listed:
            blobs.unwritten[listed.hash] = listed.data
        return _Content(header, blobs.unwritten, listed)

    async def _earlier_run(self, content: _Content) -> _EarlierRun:
        """One that is likely to have the most in common with it."""
        unsent = content.unsent(self._latest)
        if not _is_large(unsent):  # another run sent it while this one waited
            return self._latest
        if content.listed and content.listed.hash in unsent:
            largest = content.listed.hash
        else:
            largest = max(unsent, key=lambda name: len(unsent[name]))
        found = await self._database.read(_BLOBS_OF_A_USER, largest)
        return _EarlierRun(found[0][0], frozenset(name for _, name in found)) if found else self._latest

    async def _insert(
        self, run: NewRun, claim: rows.Claim, started: float, content: _Content, earlier: _EarlierRun
    ) -> bool:
        header, unsent, listed = content.header, content.unsent(earlier), content.listed
        file = rows.file_key(run.file)
        values = run.name, started, self._database.owner, crc32(header), header, file, run.key, earlier.id
        changes = [change(_INSERT, *claim, *values), claim.add_blobs(unsent), claim.use_blobs(content.blobs)]
        if listed and listed.hash in unsent:
            changes.append(claim.add_parts(listed.hash, listed.blobs))
        if not await self._database.write(*changes, check=claim.check(), for_run=run.id):
            return False
        self._latest = _EarlierRun(run.id, frozenset(content.blobs))
        return True


def _is_large(blobs: rows.Blobs) -> bool:
    return sum(map(len, blobs.values())) > _LARGE_BYTES
