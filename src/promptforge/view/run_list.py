"""The entries of the list of runs and jobs, as the page shows them."""

import threading
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from promptforge.base.words import cost_text
from promptforge.cost.usage import Totals
from promptforge.journal.jobs import Job, JobRecord
from promptforge.journal.journal import Journal, RunSummary
from promptforge.journal.listing import Filter, Group, Listing
from promptforge.redaction.secrets import Secrets
from promptforge.reports.recorded import verdict_text
from promptforge.view.job_summary import job_summary, paid_by, shown
from promptforge.view.tally import Tally

Json = dict[str, Any]

_ENTRIES_AT_ONCE = 200  # as in live_rows.js
_GROUP_STATUSES = ("running", "killed", "interrupted", "failed", "waiting")  # a group has the first that any run has
_MOST_TALLIES = 4096
_TALLYING_SECONDS = 0.2  # for one page. The page asks again, and so a long log is read in several goes.


class Window(NamedTuple):
    """The part of a list that a page asks for. It moves with its `anchor`, an entry that it had at `anchor_at`."""

    start: int = 0
    anchor: str = ""
    anchor_at: int = 0

    def of(self, ids: Sequence[str]) -> tuple[Json, slice]:
        """What the page needs to place the entries, and which they are."""
        shift = ids.index(self.anchor) - self.anchor_at if self.anchor and self.anchor in ids else 0
        start = max(0, self.start + shift)
        return {"total": len(ids), "start": start, "shift": shift}, slice(start, start + _ENTRIES_AT_ONCE)


class RunList:
    """Its calls block."""

    def __init__(self, journal: Journal, secrets: Secrets) -> None:
        self._journal, self.listing, self._secrets = journal, Listing(journal), secrets
        self._tally_of = lru_cache(_MOST_TALLIES)(partial(Tally, journal))
        self._lock = threading.Lock()

    def page(self, wanted: Filter, window: Window) -> Json:
        with self._lock:
            ids = self.listing.ids(wanted)
            place, part = window.of(ids)
            return place | {"entries": self._entries(self.listing.entries(ids[part]))}

    def entries(self, entries: Iterable[RunSummary | Job | Group]) -> list[Json]:
        with self._lock:
            return self._entries(entries)

    def _entries(self, entries: Iterable[RunSummary | Job | Group]) -> list[Json]:
        deadline = time.monotonic() + _TALLYING_SECONDS
        return [self._entry(entry, deadline) for entry in entries]

    def _entry(self, entry: RunSummary | Job | Group, deadline: float) -> Json:
        if isinstance(entry, Group):
            fields, usage, unfinished = _group_json(entry), entry.sums.usage, entry.sums.unfinished
        elif isinstance(entry, RunSummary):
            fields, usage = _run_json(entry), entry.ending.get("usage", {})
            unfinished = [] if usage else [entry]
        else:
            fields, usage, unfinished = self._job_json(entry), paid_by(entry) or {}, []
            if not usage:
                _, _, _, usage, unfinished = self.listing.sums_of(entry)
        paid = self._paid(usage, unfinished, deadline)
        return fields | {
            "name": shown(self._secrets.mask(fields["name"])),
            "calls": paid.calls if paid else None,
            "cost": cost_text(paid.cost) if paid and not paid.is_empty else "",
        }

    def _job_json(self, job: Job) -> Json:
        summary = job_summary(JobRecord(self._journal, job), self._secrets)
        first_lines = [text.partition("\n")[0] for text in summary["failings"]]
        return summary | {"note": "; ".join([f"{job.kind} of {summary['counts']}", *first_lines])}

    def _paid(self, usage: Json, unfinished: Iterable[RunSummary], deadline: float) -> Totals | None:
        """The `usage` of the runs that have ended, with what the others have paid so far. None until that is known."""
        paid = Totals()
        if usage:
            paid.add(usage)
        for run in unfinished:
            if (so_far := self._tally_of(run.id, run.number).totals(deadline - time.monotonic())) is None:
                return None
            paid.add(so_far.to_json())
        return paid


def _run_json(run: RunSummary) -> Json:
    verdict = verdict_text(run)
    return {
        "kind": "run",
        "id": run.id,
        "name": run.name,
        "note": f"{verdict}; {run.id}" if verdict else run.id,
        "status": run.status,
        "started": run.started,
        "seconds": time.time() - run.started if run.status == "running" else run.ending.get("seconds"),
    }


def _group_json(group: Group) -> Json:
    sums, kind = group.sums, group.key.partition("-")[0]
    counts = ", ".join(f"{count:,} {status}" for status, count in sums.statuses.items())
    return {
        "kind": "group",
        "id": group.key,
        "name": group.name,
        "note": f"runs of an earlier version's {kind}: {counts}",
        "status": next((status for status in _GROUP_STATUSES if status in sums.statuses), "done"),
        "started": sums.started,
        "seconds": (time.time() if "running" in sums.statuses else sums.ended) - sums.started,
    }
