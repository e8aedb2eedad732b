"""Removes runs, with their folders and the blobs that no other run uses."""

import sqlite3
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from promptforge.contract.errors import PromptError
from promptforge.journal import rows
from promptforge.journal.database import UnwritableError, transaction
from promptforge.journal.folders import (
    REPLACED,
    abandoned_folders,
    folder_of,
    holds_output,
    holds_replaced_files,
    remove_folder,
)
from promptforge.journal.jobs import forget_result, remove_old_jobs
from promptforge.journal.journal import Journal, RunSummary
from promptforge.journal.submissions import delete_empty_submissions

_USUAL_DAYS = 30
_DAY = 24 * 60 * 60
_RUNS_AT_ONCE = 200  # other processes get to write in between


class Removed(NamedTuple):
    count_of_runs: int
    outputs: list[Path]  # the folders that stay because they hold an output
    replaced: list[Path]  # the `replaced` folders that stay


async def remove_named(journal: Journal, names: Sequence[str]) -> Removed:
    """Removes all of them or, if one is unknown or still running, none. The files that they replaced stay."""
    runs = await journal.database.use(lambda db: {run.id: run for run in [journal.named(db, name) for name in names]})
    for run in runs.values():
        if run.status == "running":
            raise PromptError("Record", f"run {run.id} is still running", hint="stop it first")
    count = await _remove(journal, list(runs.values()), with_replaced=False)
    return Removed(count, [], _replaced_in([folder_of(journal, run_id) for run_id in runs]))


async def prune(journal: Journal, days: float | None, kept: int | None, with_only_copies: bool = False) -> Removed:
    """Removes the runs that are older than that, other than the `kept` latest and those that are waiting.

    The folders of runs that kept no record go too, once they are older than every run that stays by `kept`.
    An output or a replaced file in a run's folder may be the only copy, so such a run stays unless `with_only_copies`.
    """
    if days is None:
        days = _USUAL_DAYS if kept is None else 0
    before, kept = time.time() - days * _DAY, kept or 0
    latest = "SELECT number FROM runs ORDER BY number DESC LIMIT ?"
    clause = f"WHERE started < ? AND status != 'waiting' AND number NOT IN ({latest})"
    runs = await journal.database.use(lambda db: journal.select(db, clause, before, kept))
    folders_before = min([before, *(run.started for run in await journal.latest(kept))])
    recorded = await journal.database.use(lambda db: {run_id for (run_id,) in db.execute("SELECT id FROM runs")})
    abandoned = list(abandoned_folders(journal, recorded, folders_before))
    folders = [*abandoned, *(folder_of(journal, run.id) for run in runs)]
    outputs = [] if with_only_copies else sorted(filter(holds_output, folders))
    replaced = [] if with_only_copies else _replaced_in(folders)
    spared = {*outputs, *(folder.parent for folder in replaced)}
    for folder in set(abandoned) - spared:
        remove_folder(folder, with_only_copies)
    count = await _remove(journal, [run for run in runs if folder_of(journal, run.id) not in spared], with_only_copies)
    await remove_old_jobs(journal, before)
    return Removed(count, outputs, replaced)


def _replaced_in(folders: Sequence[Path]) -> list[Path]:
    return sorted(folder / REPLACED for folder in folders if holds_replaced_files(folder))


async def _remove(journal: Journal, runs: Sequence[RunSummary], with_replaced: bool) -> int:
    """Gives how many were removed: one that has been resumed in the meantime stays."""
    database = journal.database
    try:
        await _delete_in_batches(journal, runs, with_replaced)
    except UnwritableError:  # deleting rows takes room, which the runs' folders may give
        _remove_folders(journal, await database.use(partial(_not_running, journal, runs)), with_replaced)
        try:
            await _delete_in_batches(journal, runs, with_replaced)
        except UnwritableError as error:
            error.hint = "the runs' folders are gone, but deleting their records takes room: free some, and try again"
            raise
    return len(runs) - len(await database.use(partial(_as_they_are_now, journal, runs)))


async def _delete_in_batches(journal: Journal, runs: Sequence[RunSummary], with_replaced: bool) -> None:
    for start in range(0, len(runs), _RUNS_AT_ONCE):
        await journal.database.use(partial(_delete_ended, journal, runs[start : start + _RUNS_AT_ONCE], with_replaced))
    await journal.database.use(lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())


def _delete_ended(journal: Journal, runs: Sequence[RunSummary], with_replaced: bool, db: sqlite3.Connection) -> None:
    db.execute("PRAGMA secure_delete = ON")
    with transaction(db):
        ended = _not_running(journal, runs, db)
        for run in ended:
            _delete(db, run)
        delete_empty_submissions(db)
    _remove_folders(journal, ended, with_replaced)
    db.executescript("PRAGMA incremental_vacuum")


def _as_they_are_now(journal: Journal, runs: Sequence[RunSummary], db: sqlite3.Connection) -> list[RunSummary]:
    return [found for run in runs for found in journal.select(db, "WHERE id = ?", run.id)]


def _not_running(journal: Journal, runs: Sequence[RunSummary], db: sqlite3.Connection) -> list[RunSummary]:
    return [run for run in _as_they_are_now(journal, runs, db) if run.status != "running"]


def _remove_folders(journal: Journal, runs: Sequence[RunSummary], with_replaced: bool) -> None:
    for run in runs:
        remove_folder(folder_of(journal, run.id), with_replaced)


def _delete(db: sqlite3.Connection, run: RunSummary) -> None:
    rows.release_blobs(db, run.number)
    db.execute("DELETE FROM log WHERE key BETWEEN ? AND ?", rows.log_keys(run.number))
    db.execute("DELETE FROM replies WHERE run = ?", (run.number,))
    db.execute("DELETE FROM deferred_calls WHERE run = ?", (run.id,))
    forget_result(db, run.id)
    db.execute("DELETE FROM runs WHERE number = ?", (run.number,))
