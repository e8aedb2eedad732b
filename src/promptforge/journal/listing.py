"""The list of all runs, filtered and paged in SQL.

The runs of one job are listed as one entry. Their keys are `KIND-ID:...`, and the part before the colon is the group.
"""

import asyncio
from typing import Any, NamedTuple

from promptforge.base.threads import in_thread
from promptforge.journal.database import STATUS, marks
from promptforge.journal.journal import Journal, RunSummary

GROUP_KINDS = ("batch", "eval", "tuning")

_HAS_KIND = " OR ".join(f"substr(caller_key, 1, {len(kind) + 1}) = '{kind}-'" for kind in GROUP_KINDS)
_IS_GROUPED = f"(caller_key IS NOT NULL AND ({_HAS_KIND}) AND instr(caller_key, ':') > 0)"
_IN_GROUP = "caller_key > ? AND caller_key < ?"  # a range, which the index serves
_HAS_TEXT = "instr(lower(name || ' ' || id || ' ' || coalesce(file, '')), lower(?)) > 0"
# A run that is going on is not yet in the index of replies, which spares a look at all the others.
_LIVE_OWNERS = """SELECT owner FROM (SELECT DISTINCT owner FROM runs WHERE is_indexed = 0 AND status = 'running') AS own
    WHERE is_alive(owner) ORDER BY owner"""
_GROUP_SUMS = """
    SELECT status, count(*), min(started), max(started + coalesce(seconds, 0)),
        coalesce(sum(calls), 0), coalesce(sum(cost), 0), count(ending) - count(cost)
    FROM (SELECT {status} AS status, started, ending, {seconds} AS seconds, {calls} AS calls, {cost} AS cost
        FROM runs WHERE {in_group}) AS members
    GROUP BY status ORDER BY status"""


class Filter(NamedTuple):
    text: str = ""  # in the name, the id or the file's path
    status: str = ""
    group: str = ""  # list the runs of this group


class Group(NamedTuple):
    key: str
    latest: RunSummary
    statuses: dict[str, int]  # how many of its runs have each
    started: float
    seconds: float
    usage: dict[str, Any]  # `calls` and `cost`, of the runs that have ended. The cost is None if any one's is unknown.
    unfinished: list[RunSummary]  # the other runs


class Listing:
    """Remembers the entries of the latest filter until the records change, so that scrolling costs only a page."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._database = journal, journal.database
        self._reading = asyncio.Lock()
        self._state: object = None
        self._entries: list[tuple[int, str | None]] = []  # the number of a run, and the group that it stands for
        self._groups: dict[str, Group] = {}

    async def page(self, wanted: Filter, start: int, count: int) -> tuple[int, list[RunSummary | Group]]:
        """How many entries there are, and `count` of them from `start`, newest first."""
        async with self._reading:
            owners = await self._database.read(_LIVE_OWNERS)
            return await in_thread(self._page, wanted, owners, start, count)

    def _page(self, wanted: Filter, owners: object, start: int, count: int) -> tuple[int, list[RunSummary | Group]]:
        state = wanted, owners, self._database.version()
        if state != self._state:
            self._entries, self._groups, self._state = self._find(wanted), {}, state
        entries = self._entries
        groups = dict(entries[start : start + count])
        clause = f"WHERE number IN ({marks(len(groups))}) ORDER BY number DESC"
        runs = self._journal.select(self._database.query, clause, *groups) if groups else []
        return len(entries), [self._group(key, run) if (key := groups[run.number]) else run for run in runs]

    def _find(self, wanted: Filter) -> list[tuple[int, str | None]]:
        conditions = {_HAS_TEXT: wanted.text, f"{STATUS} = ?": wanted.status}
        values = [value for value in conditions.values() if value]
        matching = "FROM runs WHERE " + "".join(f"{condition} AND " for condition, value in conditions.items() if value)
        if wanted.group:
            sql = f"SELECT number, NULL {matching} {_IN_GROUP} ORDER BY 1 DESC"
            return self._database.query(sql, *values, *_keys_around(wanted.group))
        sql = f"""
            SELECT number, NULL {matching} NOT {_IS_GROUPED} UNION ALL
            SELECT max(number), substr(caller_key, 1, instr(caller_key, ':') - 1) {matching} {_IS_GROUPED} GROUP BY 2
            ORDER BY 1 DESC"""
        return self._database.query(sql, *values, *values)

    def _group(self, key: str, latest: RunSummary) -> Group:
        if key not in self._groups:
            query, number, bounds = self._database.query, self._database.number_in_ending, _keys_around(key)
            figures = {"seconds": number("seconds"), "calls": number("usage.calls"), "cost": number("usage.cost")}
            sums = query(_GROUP_SUMS.format(status=STATUS, in_group=_IN_GROUP, **figures), *bounds)
            statuses, counts, starts, ends, calls, costs, unpriced = zip(*sums, strict=True)
            self._groups[key] = Group(
                key=key,
                latest=latest,
                statuses=dict(zip(statuses, counts, strict=True)),
                started=min(starts),
                seconds=max(ends) - min(starts),
                usage={"calls": int(sum(calls)), "cost": None if any(unpriced) else sum(costs)},
                unfinished=self._journal.select(query, f"WHERE {_IN_GROUP} AND ending IS NULL", *bounds),
            )
        return self._groups[key]


def _keys_around(group: str) -> tuple[str, str]:
    return f"{group}:", f"{group};"
