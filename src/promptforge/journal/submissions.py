"""The deferred calls that are with a provider. A call's row lasts until its answer is in its run's record."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

from promptforge.contract.errors import PromptError
from promptforge.journal.database import Change, Database, change, marks

_ADD_SUBMISSION = f"INSERT INTO submissions VALUES ({marks(6)}) ON CONFLICT DO NOTHING"
# A process that has lost a run to another neither adds to its calls nor forgets them.
_ADD_CALL = f"""INSERT INTO deferred_calls (run, effect, digest, model, submission, custom_id)
    SELECT column1, column2, column3, column4, column5, column6
    FROM (VALUES ({marks(7)})) AS new JOIN runs ON id = column1 WHERE owner = column7
    ON CONFLICT (run, effect) DO UPDATE SET digest = excluded.digest, model = excluded.model, result = NULL,
        submission = excluded.submission, custom_id = excluded.custom_id"""
_FORGET_CALL = """DELETE FROM deferred_calls WHERE run = ? AND effect = ?
    AND NOT EXISTS (SELECT 1 FROM runs WHERE id = run AND owner != ?)"""
# Two processes may follow one batch, and what either has learnt stays.
_UPDATE = """UPDATE submissions SET sent = coalesce(?, sent), batch = coalesce(?, batch), rest = coalesce(?, rest)
    WHERE id = ?"""
DELETE_EMPTY_SUBMISSIONS = change(  # by the custom id, which needs no further index
    """DELETE FROM submissions
    WHERE NOT EXISTS (SELECT 1 FROM deferred_calls WHERE custom_id BETWEEN id AND id || '~')"""
)


@dataclass(slots=True)
class Submission:
    """One batch, which may hold the calls of many runs."""

    id: str  # ours. Each entry's custom id starts with it
    size: int
    account: str  # a digest of the address and the key
    sent: float | None = None  # Unix time. Until it is set, the provider cannot have the batch
    batch: str | None = None  # the provider's id
    rest: bytes | None = None  # the result of the entries that have none. It is set once all results are stored


class Entry(NamedTuple):
    run: str
    effect: str
    digest: bytes  # of the request
    model: str
    submission: str
    custom_id: str


class Submissions:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def mark_deferred(self, run_id: str) -> None:
        await self._database.write(change("UPDATE runs SET is_deferred = 1 WHERE id = ?", run_id), for_run=run_id)

    async def is_deferred(self, run_id: str) -> bool:
        return bool(await self._database.read("SELECT 1 FROM runs WHERE id = ? AND is_deferred = 1", run_id))

    async def add(self, submission: Submission, entries: Sequence[Entry]) -> None:
        """Each entry takes the place of any earlier one for its call."""
        owner = self._database.owner
        calls = Change(_ADD_CALL, [(*entry, owner) for entry in entries])
        await self._database.write(change(_ADD_SUBMISSION, *astuple(submission)), calls)

    async def update(self, submission: Submission) -> None:
        """It waits for the disk, since a job that takes a day should outlast a power cut too."""
        await self._database.write(change(_UPDATE, submission.sent, submission.batch, submission.rest, submission.id))
        await self._database.sync()

    async def get(self, submission_id: str) -> Submission:
        if not (found := await self._database.read("SELECT * FROM submissions WHERE id = ?", submission_id)):
            raise PromptError("Record", "the run's deferred calls have been taken over by another process")
        return Submission(*found[0])

    async def known_batches(self) -> set[str]:
        return {batch for [batch] in await self._database.read("SELECT batch FROM submissions WHERE batch IS NOT NULL")}

    async def entries_of(self, run_id: str) -> list[Entry]:
        sql = "SELECT run, effect, digest, model, submission, custom_id FROM deferred_calls WHERE run = ?"
        return [Entry(*row) for row in await self._database.read(sql, run_id)]

    async def store_results(self, results: Sequence[tuple[bytes, str]]) -> None:
        """Each comes with its custom id."""
        await self._database.write(Change("UPDATE deferred_calls SET result = ? WHERE custom_id = ?", results))

    async def result_of(self, entry: Entry) -> bytes | None:
        found = await self._database.read("SELECT result FROM deferred_calls WHERE custom_id = ?", entry.custom_id)
        return found[0][0] if found else None

    async def forget(self, run_id: str, effects: Iterable[str]) -> None:
        owner = self._database.owner
        calls = Change(_FORGET_CALL, [(run_id, effect, owner) for effect in effects])
        await self._database.write(calls, DELETE_EMPTY_SUBMISSIONS)
