"""How a job and its rows have ended, in the words that the terminal and the pages both use."""

from collections.abc import Iterator, Mapping
from typing import Any

from promptforge.base.words import counted
from promptforge.contract.errors import FAILED_STATUS, VERDICT_STATUS
from promptforge.contract.reasons import OVER_BUDGET

NOT_MET = "not met"  # everything ran, but `--fail-if` held or an eval fell short

_SHOWN_ROWS = 20


def job_status(ending: Mapping[str, Any]) -> str:
    """Of a job that has reached its end."""
    if ending["exit_status"] != FAILED_STATUS:
        return NOT_MET if ending["exit_status"] == VERDICT_STATUS else "done"
    only_waits = 0 < ending.get("waiting", 0) == ending["failed"] and "error" not in ending["verdicts"].values()
    return "waiting" if only_waits else "failed"


def row_status(line: Mapping[str, Any]) -> str:
    """A row that the budget has `stopped` is still to go, and is not counted as failed."""
    if line["ok"]:
        return "done"
    return "waiting" if "waiting" in line else "stopped" if line["error"].get("reason") == OVER_BUDGET else "failed"


def counts_text(batch: Mapping[str, Any]) -> str:
    """Such as `20 rows: 17 succeeded, 3 failed`, for a batch's ending or its progress so far."""
    failed = f"failed ({batch['waiting']:,} waiting for an answer)" if batch["waiting"] else "failed"
    left = batch["rows"] - batch["earlier"] - batch["succeeded"] - batch["failed"]
    others = {failed: batch["failed"], "done earlier": batch["earlier"], "to go": left}
    rest = "".join(f", {count:,} {what}" for what, count in others.items() if count)
    return f"{counted(batch['rows'], 'row')}: {batch['succeeded']:,} succeeded{rest}"


def verdict_lines(verdicts: Mapping[str, str]) -> Iterator[str]:
    """Names the rows that did not pass `--fail-if`. `verdicts` has `fail` or `error` for the number of each."""
    for word, what in ("fail", "holds for"), ("error", "could not judge"):
        if rows := sorted((row for row, verdict in verdicts.items() if verdict == word), key=int):
            shown = ", ".join(rows[:_SHOWN_ROWS]) + (", ..." if len(rows) > _SHOWN_ROWS else "")
            yield f"--fail-if {what} {counted(len(rows), 'row')}: {shown}"


def tuning_verdict(report: Mapping[str, Any]) -> str:
    held_out = report["held_out"]
    evidence = f"{counted(held_out['better'], 'row')} better and {held_out['worse']:,} worse, p = {held_out['p']:.2g}"
    if report["written"]:
        return f"Wrote {report['written']}, whose gain is more than noise: {evidence}."
    if not report["diff"]:
        rewrites = counted(report["rewrites"], "rewrite")
        return f"Nothing was written. Of {rewrites}, none beat the original in the search."
    return f"Nothing was written. The best rewrite did not beat the original by more than noise: {evidence}."
