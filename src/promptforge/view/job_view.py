"""A job's page: its summary, and its rows with their columns. It serves any job but an eval that has its figures."""

import threading
from typing import Any, NamedTuple

from promptforge.base.json import cell_text, from_json
from promptforge.base.words import cost_text, counted, dollars
from promptforge.jobs.results import Line
from promptforge.jobs.status import NOT_MET
from promptforge.journal.jobs import Job, JobRecord, JobRow
from promptforge.journal.journal import Journal, RunSummary
from promptforge.journal.listing import Filter
from promptforge.view.blocks import error_text
from promptforge.view.job_summary import shown
from promptforge.view.run_list import RunList, Window

Json = dict[str, Any]

_STATUS_OF_VERDICT = {"fail": NOT_MET, "error": "not judged"}


class _Found(NamedTuple):
    """The rows that fit a filter."""

    runs: dict[str, RunSummary]  # by id, those that have no row yet. They come first
    ids: list[str]  # of those runs, and then `NUMBER.SAMPLE.VARIANT` for each row
    total_text: str


class JobView:
    """Its calls block. It remembers the rows of the latest filter until the records change."""

    def __init__(self, journal: Journal, run_list: RunList) -> None:
        self._journal, self._run_list = journal, run_list
        self._lock = threading.Lock()
        self._state: object = None
        self._found = _Found({}, [], "")

    def page(self, job: Job, wanted: Filter, window: Window) -> Json:
        record = JobRecord(self._journal, job)
        with self._lock:
            if (state := (job.id, wanted, self._run_list.listing.version())) != self._state:
                self._found, self._state = self._find(record, wanted), state
            runs, ids, total_text = self._found
        place, part = window.of(ids)
        summary, *under_way = self._run_list.entries([job, *(runs[name] for name in ids[part] if name in runs)])
        row_ids = [name for name in ids[part] if name not in runs]
        numbers = sorted({int(name.partition(".")[0]) for name in row_ids})
        rows = {_id_of(row.number, row.sample, row.variant): row for row in record.rows_numbered(numbers)}
        entries = [*map(_run_json, under_way), *(_row_json(job, rows[name]) for name in row_ids if name in rows)]
        return place | {"entries": entries, "summary": summary, "totalText": total_text}

    def _find(self, record: JobRecord, wanted: Filter) -> _Found:
        job, text = record.job, wanted.text.lower()
        if text:
            matches = (row for row in record.rows() if text in _searched_text(row).lower())
            places = [(row.number or 0, row.sample, row.variant, row.status, row.cost) for row in matches]
        else:
            places = record.places()
        if wanted.status:
            places = [place for place in places if _status_of(job, place[0], place[3]) == wanted.status]
        unlisted = [] if job.has_reached_its_end else self._run_list.listing.runs_without_a_row(job)
        runs = {run.id: run for run in unlisted if text in run.id and wanted.status in ("", run.status)}
        ids = [*runs, *(_id_of(*place[:3]) for place in places)]
        cost = sum(place[4] for place in places)
        return _Found(runs, ids, counted(len(ids), "row") + (f", which cost {dollars(cost)}" if cost else ""))


def _id_of(number: int | None, sample: int, variant: int) -> str:
    return f"{number}.{sample}.{variant}"


def _status_of(job: Job, number: int | None, stored: str) -> str:
    return _STATUS_OF_VERDICT.get(job.ending.get("verdicts", {}).get(str(number)), stored)


def _columns_of(line: Line) -> dict[str, Any]:
    """An eval's row also names its variant, and a folder's row its file."""
    origin = "variant" if "variant" in line else "file"
    return {**({origin: line[origin]} if origin in line else {}), **line.get("values", {})}


def _error_in(line: Line) -> str:
    return error_text(line["error"]) if "error" in line else ""


def _searched_text(row: JobRow) -> str:
    line = from_json(row.line) if row.line else {}
    texts = [row.run, *_columns_of(line).values(), line.get("result"), _error_in(line)]
    return "\n".join([f"#{row.number} ", *map(cell_text, texts)])


def _row_json(job: Job, row: JobRow) -> Json:
    line: Line = from_json(row.line) if row.line else {"result": "(its run has been removed)"}
    usage = line.get("usage", {})
    return {
        "id": _id_of(row.number, row.sample, row.variant),
        "number": row.number,
        "status": _status_of(job, row.number, row.status),
        "run": row.run if row.line else "",
        "columns": [(shown(name), shown(value)) for name, value in _columns_of(line).items()],
        "result": shown(line.get("result")),
        "error": shown(_error_in(line)),
        "cost": cost_text(usage.get("cost")) if usage.get("calls") or row.cost else "",
    }


def _run_json(entry: Json) -> Json:
    """A run does not know its row, so it has no number until that ends."""
    known = {"id": entry["id"], "run": entry["id"], "status": entry["status"], "cost": entry["cost"]}
    return known | {"number": None, "columns": [("run", entry["id"])], "result": "", "error": ""}
