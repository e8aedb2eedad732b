"""The entries of the list of runs, as the page shows them."""

import threading
import time
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any

from promptforge.base.text import printable
from promptforge.base.threads import in_thread
from promptforge.base.words import cost_text
from promptforge.cost.usage import Totals
from promptforge.journal.journal import Journal, RunSummary
from promptforge.journal.listing import Filter, Group, Listing
from promptforge.redaction.secrets import Secrets
from promptforge.view.tally import Tally

Json = dict[str, Any]

_ENTRIES_AT_ONCE = 100  # as in list.js
_GROUP_STATUSES = ("running", "killed", "interrupted", "failed", "waiting")  # a group has the first that any run has
_MOST_TALLIES = 4096
_TALLYING_SECONDS = 0.2  # for one page. The page asks again, and so a long log is read in several goes.


class RunList:
    def __init__(self, journal: Journal, secrets: Secrets) -> None:
        self._listing, self._secrets = Listing(journal), secrets
        self._tally_of = lru_cache(_MOST_TALLIES)(partial(Tally, journal))
        self._tallying = threading.Lock()

    async def page(self, wanted: Filter, start: int) -> Json:
        total, entries = await self._listing.page(wanted, start, _ENTRIES_AT_ONCE)
        return {"total": total, "entries": await in_thread(self._entries_json, entries)}

    def _entries_json(self, entries: Iterable[RunSummary | Group]) -> list[Json]:
        with self._tallying:
            deadline = time.monotonic() + _TALLYING_SECONDS
            return [self._entry_json(entry, deadline) for entry in entries]

    def _entry_json(self, entry: RunSummary | Group, deadline: float) -> Json:
        if isinstance(entry, Group):
            own, paid = _group_json(entry), self._paid(entry.usage, entry.unfinished, deadline)
        elif usage := entry.ending.get("usage"):
            own, paid = _run_json(entry), self._paid(usage, [], deadline)
        else:
            own, paid = _run_json(entry), self._paid(None, [entry], deadline)
        return own | {
            "name": printable(self._secrets.mask(own["name"])),
            "calls": paid.calls if paid else None,
            "cost": cost_text(paid.cost).removeprefix("cost ") if paid and not paid.is_empty else "",
        }

    def _paid(self, usage: Json | None, unfinished: Iterable[RunSummary], deadline: float) -> Totals | None:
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
    return {
        "kind": "run",
        "id": run.id,
        "name": run.name,
        "note": run.id,
        "status": run.status,
        "started": run.started,
        "seconds": time.time() - run.started if run.status == "running" else run.ending.get("seconds"),
    }


def _group_json(group: Group) -> Json:
    kind = group.key.partition("-")[0]
    return {
        "kind": kind,
        "id": group.key,
        "name": group.latest.name,
        "note": f"{kind}: " + ", ".join(f"{count:,} {status}" for status, count in group.statuses.items()),
        "status": next((status for status in _GROUP_STATUSES if status in group.statuses), "done"),
        "started": group.started,
        "seconds": time.time() - group.started if "running" in group.statuses else group.seconds,
    }
