"""The list of all runs and jobs, filtered and paged.

The runs of a job are not listed beside it. Their keys are `GROUP:...`. Released versions recorded no jobs, so a group
that has none is listed in its place.
"""

import sys
from collections.abc import Hashable
from functools import lru_cache
from typing import Any, NamedTuple

from promptforge.journal.database import STATUS, marks
from promptforge.journal.jobs import Job, select_jobs
from promptforge.journal.journal import Journal, RunSummary

_MOST_SUMS = 256

_GROUP = "substr(caller_key, 1, instr(caller_key, ':') - 1)"
_IS_GROUPED = f"""CASE WHEN instr(coalesce(caller_key, ''), ':') = 0 THEN false ELSE
    substr(caller_key, 1, 6) = 'batch-' OR substr(caller_key, 1, 5) = 'eval-'
    OR {_GROUP} IN (SELECT run_group FROM jobs) END"""
# A failed run gives up its key when its row starts afresh.
_IS_SUPERSEDED = "(status != 'done' AND EXISTS (SELECT 1 FROM job_rows WHERE run = runs.id))"
_IN_GROUP = "caller_key > ? AND caller_key < ?"  # a range, which the index serves
_HAS_TEXT = "instr(lower(name || ' ' || id || ' ' || coalesce(file, '')), lower(?)) > 0"
# A run that is going on is not yet in the index of replies, which spares a look at all the others.
_LIVE_OWNERS = """SELECT owner FROM (SELECT owner FROM runs WHERE is_indexed = 0 AND status = 'running'
    UNION SELECT owner FROM jobs WHERE status = 'running') AS own WHERE is_alive(owner) ORDER BY owner"""
_SUMS = """
    SELECT status, count(*), min(started), max(started + coalesce(seconds, 0)),
        coalesce(sum(calls), 0), coalesce(sum(cost), 0), count(ending) - count(cost)
    FROM (SELECT {status} AS status, started, ending, {seconds} AS seconds, {calls} AS calls, {cost} AS cost
        FROM runs WHERE {members}) AS members
    GROUP BY status ORDER BY status"""
_HAS_NO_ROW = "NOT EXISTS (SELECT 1 FROM job_rows WHERE run = runs.id AND job = ? AND data_row IS NOT NULL)"


class Filter(NamedTuple):
    text: str = ""  # in the name, the id or the file's path
    status: str = ""
    group: str = ""  # list the runs of this group


class Sums(NamedTuple):
    """Over the runs of a group, or of one of its jobs."""

    statuses: dict[str, int]  # how many runs have each
    started: float
    ended: float
    usage: dict[str, Any]  # `calls` and `cost`, of the runs that have ended. The cost is None if any one's is unknown.
    unfinished: list[RunSummary]  # the other runs


class Group(NamedTuple):
    key: str
    name: str  # of its first run, since an eval's last is its judge's
    sums: Sums


class Listing:
    """Its calls block, so use them in one thread at a time. It remembers what it found until the records change."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._database = journal, journal.database
        self._state: object = None
        self._ids: list[str] = []
        self._sums_as_of = lru_cache(_MOST_SUMS)(self._sums)

    def version(self) -> Hashable:
        """Differs from an earlier one if anything has been written, or killed, since."""
        return repr(self._database.version()), tuple(self._database.query(_LIVE_OWNERS))

    def ids(self, wanted: Filter) -> list[str]:
        """Of the runs, jobs and groups that are listed, newest first."""
        if (state := (wanted, self.version())) != self._state:
            self._ids, self._state = self._find(wanted), state
        return self._ids

    def entries(self, ids: list[str]) -> list[RunSummary | Job | Group]:
        """Without any that have been removed meanwhile."""
        if not ids:
            return []
        query, clause = self._database.query, f"WHERE id IN ({marks(len(ids))})"
        found: list[RunSummary | Job] = [*self._journal.select(query, clause, *ids), *select_jobs(query, clause, *ids)]
        by_id = {entry.id: entry for entry in found}
        return [entry for name in ids if (entry := by_id.get(name) or self._group(name))]

    def _find(self, wanted: Filter) -> list[str]:
        query = self._database.query
        conditions = {_HAS_TEXT: wanted.text, f"{STATUS} = ?": wanted.status}
        values = [value for value in conditions.values() if value]
        fits = "".join(f"{condition} AND " for condition, value in conditions.items() if value)
        if wanted.group:
            sql = f"SELECT id FROM runs WHERE {fits} {_IN_GROUP} ORDER BY number DESC"
            return [run_id for [run_id] in query(sql, *values, *_keys_around(wanted.group))]
        is_alone = f"NOT {_IS_GROUPED} AND NOT {_IS_SUPERSEDED}"
        found = query(f"SELECT started, id FROM runs WHERE {fits} {is_alone} ORDER BY number DESC", *values)
        has_no_job = f"{_IS_GROUPED} AND {_GROUP} NOT IN (SELECT run_group FROM jobs)"
        found += query(f"SELECT max(started), {_GROUP} FROM runs WHERE {fits} {has_no_job} GROUP BY 2", *values)
        if wanted.text:  # a job is also found by its runs
            in_its_runs = "caller_key > run_group || ':' AND caller_key < run_group || ';'"
            fits = fits.replace(
                _HAS_TEXT, f"({_HAS_TEXT} OR EXISTS (SELECT 1 FROM runs WHERE {in_its_runs} AND {_HAS_TEXT}))"
            )
            values.insert(0, wanted.text)
        found += query(f"SELECT started, id FROM jobs WHERE {fits} true", *values)
        return [name for _, name in sorted(found, key=lambda entry: -entry[0])]

    def _group(self, key: str) -> Group | None:
        bounds = _keys_around(key)
        first = self._database.query(f"SELECT name FROM runs WHERE {_IN_GROUP} ORDER BY +number LIMIT 1", *bounds)
        return Group(key, first[0][0], self._sums_as_of(self.version(), _IN_GROUP, *bounds)) if first else None

    def sums_of(self, job: Job) -> Sums:
        """For a job that has not written its own, as one that is running or was killed has not."""
        return self._sums_as_of(self.version(), *self._members_of(job))

    def runs_without_a_row(self, job: Job) -> list[RunSummary]:
        """Those that are under way, or were when the job stopped."""
        members, *values = self._members_of(job)
        clause = f"WHERE {members} AND {_HAS_NO_ROW} ORDER BY +number"
        return self._journal.select(self._database.query, clause, *values, job.id)

    def _members_of(self, job: Job) -> tuple[Any, ...]:
        """A condition for the runs that the job's last command began or is going on with, and then its values."""
        sql = "SELECT min(started) FROM jobs WHERE run_group = ? AND started > ?"
        [[next_started]] = self._database.query(sql, job.run_group, job.started)
        is_resumed = f"{STATUS} = 'running'" if job.status == "running" else "false"
        condition = f"{_IN_GROUP} AND (started >= ? AND started < ? OR {is_resumed})"
        return condition, *_keys_around(job.run_group), job.started, next_started or sys.float_info.max

    def _sums(self, version: Hashable, members: str, *values: object) -> Sums:
        """`version` is only for the cache."""
        query, number = self._database.query, self._database.number_in_ending
        figures = {"seconds": number("seconds"), "calls": number("usage.calls"), "cost": number("usage.cost")}
        sums = query(_SUMS.format(status=STATUS, members=members, **figures), *values)
        if not sums:
            return Sums({}, 0, 0, {"calls": 0, "cost": 0}, [])
        statuses, counts, starts, ends, calls, costs, unpriced = zip(*sums, strict=True)
        return Sums(
            statuses=dict(zip(statuses, counts, strict=True)),
            started=min(starts),
            ended=max(ends),
            usage={"calls": int(sum(calls)), "cost": None if any(unpriced) else sum(costs)},
            unfinished=self._journal.select(query, f"WHERE {members} AND ending IS NULL", *values),
        )


def _keys_around(group: str) -> tuple[str, str]:
    return f"{group}:", f"{group};"
