"""What the list and a job's page say of a job, which is what its last command said."""

import time
from typing import Any

from promptforge.base.json import cell_text, encodable
from promptforge.base.text import shortened
from promptforge.base.words import counted
from promptforge.jobs.evals.report import Report
from promptforge.jobs.evals.summary import failings
from promptforge.jobs.runs import BATCH, EVAL
from promptforge.jobs.status import counts_text, tuning_verdict, verdict_lines
from promptforge.journal.jobs import Job, JobRecord
from promptforge.redaction.secrets import Secrets
from promptforge.view.blocks import error_text, spelled_out

Json = dict[str, Any]

_LONGEST_TEXT = 2000


def job_summary(record: JobRecord, secrets: Secrets) -> Json:
    """`counts` is one line, and `failings` say why the job is not `done`. It blocks."""
    job, report = record.job, report_of(record.job)
    if report:
        counts, problems = f"{counted(len(report.variants), 'variant')}, {rows_text(job)}", failings(report)
    elif job.kind == BATCH and "rows" in job.ending:
        counts, problems = counts_text(job.ending), list(verdict_lines(job.ending["verdicts"]))
    else:
        counts, problems = _progress_text(record), []
    if tuning := job.ending.get("tuning"):
        counts += f". {shown(tuning_verdict(tuning))}"
    if error := job.ending.get("error"):
        problems.append(f"error: {error_text(error)}")
    return {
        "kind": job.kind,
        "id": job.id,
        "group": job.run_group,
        "name": shown(secrets.mask(job.name or job.run_group)),
        "status": job.status,
        "started": job.started,
        "seconds": time.time() - job.started if job.status == "running" else job.ending.get("seconds"),
        "counts": counts,
        "failings": [shown(secrets.mask(text)) for text in problems],
        "hasFigures": report is not None,
    }


def report_of(job: Job) -> Report | None:
    """None unless it is an eval that has reached its end."""
    return Report(**job.ending["figures"]) if job.kind == EVAL and "figures" in job.ending else None


def paid_by(job: Job) -> Json | None:
    """What the command said that it had paid, if it got so far."""
    report = report_of(job)
    return report.paid if report else job.ending.get("tuning", {}).get("paid") or job.ending.get("usage")


def rows_text(job: Job) -> str:
    """Of an eval that has figures."""
    figures = job.ending["figures"]
    text = ("the first " if job.ending.get("is_limited") else "") + counted(figures["variants"][0]["rows"], "row")
    return text + (f" x {figures['repeat']}" if figures["repeat"] > 1 else "")


def _progress_text(record: JobRecord) -> str:
    job, counts = record.job, record.status_counts()
    ended = ", ".join(f"{count:,} {status}" for status, count in counts.items()) or "none ended"
    total = job.total if job.kind in (BATCH, EVAL) else sum(counts.values())  # another kind may not know it beforehand
    return f"{counted(total, 'row' if job.kind == BATCH else 'run')}: {ended}"


def shown(value: Any) -> str:
    text = shortened(cell_text(value), _LONGEST_TEXT)
    return text if text.isprintable() else spelled_out(encodable(text))
