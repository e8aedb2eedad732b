"""Brings into the records what released versions kept in files: a batch's ledger, and an eval's figures."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from promptforge.base.json import from_json, to_json
from promptforge.contract.errors import PromptError
from promptforge.jobs.runs import EVAL
from promptforge.jobs.status import NOT_MET
from promptforge.journal.jobs import Job, JobRecord, JobRow
from promptforge.journal.journal import Journal

_EVAL_GROUP = re.compile(r"eval-[0-9a-f]+")


class Ledger:
    """The hidden file beside an unfinished batch's results: its id, its spent keys, and `RUN=DOLLARS` for each run."""

    def __init__(self, results: Path) -> None:
        self.path = results.with_name(f".{results.name}.batch")
        is_in_force = results.exists() and self.path.is_file()  # deleting the results started a batch afresh
        self._words = self.path.read_text("ascii", "replace").split() if is_in_force else []
        self.job_id = f"batch-{self._words[0]}" if self._words else None

    async def copy_to(self, record: JobRecord) -> None:
        for word in self._words[1:]:
            name, is_cost, cost = word.partition("=")
            if not is_cost:
                await record.add(JobRow(f"{self.job_id}:{name}", "", "done", 0, b"", None))
            elif name != "earlier":  # that is the cost of lines, which are read from the results
                with suppress(ValueError):  # the write was torn
                    await record.add(JobRow(name, name, "failed", float(cost), b"", None))
        await record.flush()


async def import_evals(journal: Journal) -> None:
    """So that the viewer can list them by name. One that is not imported is still listed, as a group of runs."""
    if journal.database.is_shared:  # their runs are not there
        return
    for group in sorted({path.stem for path in (journal.folder / "evals").glob("eval-*")}):
        with suppress(PromptError):
            await import_eval(journal, group)


async def import_eval(journal: Journal, group: str) -> None:
    """Makes a job of the eval's latest figures, and of the time before which none of its replies may be reused."""
    if not _EVAL_GROUP.fullmatch(group):
        return
    summary, since = (journal.folder / "evals" / f"{group}{suffix}" for suffix in (".json", ".generation"))
    found = [path for path in (summary, since) if path.is_file()]
    if not found:
        return
    job = Job(f"{group}-released", EVAL, "", "", group, found[0].stat().st_mtime, status="interrupted")
    record = JobRecord(journal, job)
    with suppress(OSError, ValueError):
        job.notes = {"since": int(since.read_bytes()), "keeps_since": True}
    with suppress(OSError, ValueError, LookupError, TypeError):  # the figures can be worked out again for nothing
        await _copy_figures(from_json(summary.read_bytes()), record)
    await record.save()
    for path in found:
        path.unlink(missing_ok=True)


async def _copy_figures(figures: dict[str, Any], record: JobRecord) -> None:
    job, rows = record.job, figures.pop("rows")
    scores = list(figures["variants"][0]["scores"])
    for index, (_, cells) in enumerate(rows):
        number, sample = divmod(index, figures["repeat"])
        for variant, (run, ok, values) in enumerate(cells):
            line = to_json({"run": run, "ok": ok, "scores": dict(zip(scores, values, strict=True))})
            status = "done" if ok else "failed"
            await record.add(JobRow(f"{index}-{variant}", run or "", status, 0, line, number + 1, sample, variant))
            job.total += 1
    job.name = figures.pop("name")
    job.status = "failed" if figures["errors"] else NOT_MET if figures["unmet"] else "done"
    for own in figures["variants"]:
        own["name"] = f"{own['file']} on {own['model']}" if own["model"] else own["file"]
        own["problems"] = []  # they had another shape
        own["scores"] = {name: score | {"failed_as": 0} for name, score in own["scores"].items()}
    figures |= {"choice": None, "against": None, "since_last": [], "notes": []}
    job.ending = {"figures": {name: value for name, value in figures.items() if name not in ("group", "columns")}}
