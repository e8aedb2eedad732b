"""Removes runs, with their folders and the blobs that no other run uses."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from promptforge.contract.errors import PromptError
from promptforge.journal import rows
from promptforge.journal.database import STATUS, UnwritableError, change, marks
from promptforge.journal.folders import (
    REPLACED,
    abandoned_folders,
    folder_of,
    holds_output,
    holds_replaced_files,
    remove_folder,
)
from promptforge.journal.jobs import remove_old_jobs
from promptforge.journal.journal import Journal, RunSummary
from promptforge.journal.submissions import DELETE_EMPTY_SUBMISSIONS

_USUAL_DAYS = 30
_DAY = 24 * 60 * 60
_RUNS_AT_ONCE = 200  # other processes get to write in between

# Each statement takes the ids of the runs once. The mark `removed` is never seen outside their transaction.
_MARK = f"UPDATE runs SET status = 'removed' WHERE id IN ({{ids}}) AND {STATUS} != 'running'"
_GONE = """WITH gone AS (SELECT number, id FROM runs WHERE id IN ({ids}) AND status = 'removed'),
    unused AS (SELECT blob FROM (SELECT DISTINCT blob FROM uses WHERE run IN (SELECT number FROM gone)) AS used
        WHERE NOT EXISTS (SELECT 1 FROM uses WHERE blob = used.blob AND run NOT IN (SELECT number FROM gone)))"""
_DELETIONS = (
    """DELETE FROM blobs WHERE number IN (
        SELECT blob FROM unused UNION SELECT part FROM blob_parts WHERE blob IN (SELECT blob FROM unused))
    AND NOT EXISTS (SELECT 1 FROM uses WHERE blob = blobs.number AND run NOT IN (SELECT number FROM gone))
    AND NOT EXISTS (SELECT 1 FROM blob_parts WHERE part = blobs.number AND blob NOT IN (SELECT blob FROM unused))""",
    "DELETE FROM blob_parts WHERE blob IN (SELECT blob FROM unused)",
    "DELETE FROM uses WHERE run IN (SELECT number FROM gone)",
    f"""DELETE FROM log WHERE key IN (SELECT key FROM gone CROSS JOIN log
        WHERE key >= (number << {rows.ROW_BITS}) AND key < ((number + 1) << {rows.ROW_BITS}))""",
    "DELETE FROM replies WHERE run IN (SELECT number FROM gone)",
    "DELETE FROM deferred_calls WHERE run IN (SELECT id FROM gone)",
    # The text of a run goes from the jobs too. Its key and its cost stay.
    "UPDATE job_rows SET line = substr(line, 1, 0) WHERE length(line) > 0 AND run IN (SELECT id FROM gone)",
    "DELETE FROM runs WHERE number IN (SELECT number FROM gone)",
)


class Removed(NamedTuple):
    count_of_runs: int
    outputs: list[Path]  # the folders that stay because they hold an output
    replaced: list[Path]  # the `replaced` folders that stay


async def remove_named(journal: Journal, names: Sequence[str]) -> Removed:
    """Removes all of them or, if one is unknown or still running, none. The files that they replaced stay."""
    runs = {run.id: run for run in [await journal.find(name) for name in names]}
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
    runs = await journal.runs(clause, before, kept)
    folders_before = min([before, *(run.started for run in await journal.latest(kept))])
    recorded = {run_id for [run_id] in await journal.database.read("SELECT id FROM runs")}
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
    groups = [[run.id for run in runs[at : at + _RUNS_AT_ONCE]] for at in range(0, len(runs), _RUNS_AT_ONCE)]
    try:
        return await _delete(journal, groups, with_replaced)
    except UnwritableError:  # deleting rows takes room, which the runs' folders may give
        for ids in groups:
            for run in await _as_they_are_now(journal, ids):
                if run.status != "running":
                    remove_folder(folder_of(journal, run.id), with_replaced)
    try:
        return await _delete(journal, groups, with_replaced)
    except UnwritableError as error:
        error.hint = "the runs' folders are gone, but deleting their records takes room: free some, and try again"
        raise


async def _delete(journal: Journal, groups: Sequence[Sequence[str]], with_replaced: bool) -> int:
    count = 0
    for ids in groups:
        statements = [_MARK, *(f"{_GONE} {deletion}" for deletion in _DELETIONS)]
        changes = [change(statement.format(ids=marks(len(ids))), *ids) for statement in statements]
        await journal.database.write(*changes, DELETE_EMPTY_SUBMISSIONS)
        for run_id in set(ids) - {run.id for run in await _as_they_are_now(journal, ids)}:
            remove_folder(folder_of(journal, run_id), with_replaced)
            count += 1
        await journal.database.give_back_space()
    return count


async def _as_they_are_now(journal: Journal, ids: Sequence[str]) -> list[RunSummary]:
    return await journal.runs(f"WHERE id IN ({marks(len(ids))})", *ids)
