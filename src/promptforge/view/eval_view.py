"""What an eval's page draws, served or saved. Its figures are the job's own, in the words of `evals/summary.py`.

The page compares *sides*: the variants, and then any earlier versions of them. Those are the ones that `--against` ran,
or else those of the last eval before an edit.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from promptforge.base.json import from_json
from promptforge.contract.errors import PromptError
from promptforge.jobs.evals import summary
from promptforge.jobs.results import Line
from promptforge.journal.jobs import Job, JobRecord, JobRow, jobs_like
from promptforge.reports.recorded import RecordedRun
from promptforge.reports.trace import Trace
from promptforge.runtime.runtime import Runtime
from promptforge.view.blocks import Block, Blocks, error_text
from promptforge.view.job_summary import job_summary, report_of, rows_text, shown

Json = dict[str, Any]

_MOST_EARLIER_EVALS = 50
_FIRST_RUNS, _RUNS_AT_ONCE = 500, 5000  # the first screen does not wait for the rest


class _Earlier(NamedTuple):
    """An earlier version of a variant."""

    of: int  # the variant's number
    number: int  # as `variant` in the rows of the job that ran it


class EvalView:
    """Of an eval that has its figures. Its calls block."""

    def __init__(self, runtime: Runtime, record: JobRecord) -> None:
        journal, job, report = record.journal, record.job, report_of(record.job)
        assert report
        self._runtime, self._job, self._report, self._record = runtime, job, report, record
        self._scores: list[str] = list(report.variants[0]["scores"])
        others = jobs_like(journal, job, _MOST_EARLIER_EVALS, job.started)
        self._history = [job, *(other for other in others if other.id != job.id and report_of(other))]
        older = job.ending.get("older", ())
        self._earlier = [_Earlier(of, number) for number, of in enumerate(older, len(report.variants))]
        self._before: JobRecord | None = None  # the job that has the earlier versions, if it is another
        if not self._earlier and (edited := [other for other in self._history if _edits_since(other, job)]):
            before = next((other for other in edited if not other.ending["is_limited"]), edited[0])
            self._before, self._earlier = JobRecord(journal, before), _edits_since(before, job)

    def head(self) -> Json:
        """All but the rows."""
        report = self._report
        axis, costs = _cost_axis(report.variants, report.repeat)
        return {
            "summary": job_summary(self._record, self._runtime.secrets(None)),
            "repeat": report.repeat,
            "sides": list(self._sides()),
            "scores": [self._score(name) for name in self._scores],
            "usageHeadings": summary.USAGE_HEADINGS[2:],
            "usage": [summary.usage_row(variant, report.repeat)[2:] for variant in report.variants],
            "costAxis": axis,
            "costs": costs,
            "conclusions": list(map(shown, summary.conclusions(report))),
            "caveats": list(map(shown, summary.caveats(report))),
            "history": [self._in_history(job) for job in reversed(self._history)],
        }

    def _sides(self) -> Iterator[Json]:
        variants, against = self._report.variants, self._report.against
        yield from ({"name": shown(variant["name"]), "of": None} for variant in variants)
        when, heading = "before", "Since the edit"
        if against and not self._before:
            when, heading = shown(f"at {against['revision']}"), shown(f"Against {against['revision']}")
        started = self._before and self._before.job.started
        for earlier in self._earlier:
            name = f"{shown(variants[earlier.of]['name'])}, {when}"
            yield {"name": name, "of": earlier.of, "when": when, "heading": heading, "started": started}

    def _score(self, name: str) -> Json:
        variants = self._report.variants
        return {
            "name": shown(name),
            "isBoolean": variants[0]["scores"][name]["is_boolean"],
            "required": self._report.require.get(name),
            "variants": [self._figures(index, name) for index in range(len(variants))],
        }

    def _figures(self, index: int, name: str) -> Json:
        score = self._report.variants[index]["scores"][name]
        return {key: score[key] for key in ("mean", "low", "high")} | {
            "meanText": summary.mean_text(score),
            "intervalText": summary.interval_text(score),
            "against": self._comparisons(index, name),
            "confusions": [_pair(pair) | {"rows": pair["rows"]} for pair in score.get("confusions", ())],
        }

    def _comparisons(self, index: int, name: str) -> list[str]:
        """How a variant stands against each side, where that is known."""
        variants = self._report.variants
        score, texts = variants[index]["scores"][name], [""] * (len(variants) + len(self._earlier))
        if differences := self._job.ending.get("differences"):
            for side, difference in enumerate(differences[name][index]):
                texts[side] = summary.against_text(difference) if difference else ""
        else:  # a released version compared only with the first
            texts[0] = summary.difference_text(score["difference"])
        for side, earlier in enumerate(self._earlier, len(variants)):
            if earlier.of == index and not self._before:
                texts[side] = summary.against_text(score["against"])  # its p is corrected
            elif earlier.of == index and self._before:
                then = self._before.job.ending["figures"]["variants"][earlier.number]
                if name in then["scores"]:
                    move = {"change": score["mean"] - then["scores"][name]["mean"], "rows_then": then["rows"]}
                    texts[side] = f"{summary.move_text(move, variants[index]['rows'])} in the mean"
        return texts

    def _in_history(self, job: Job) -> Json:
        """`means` are by score and variant."""
        then = {variant["name"]: variant["scores"] for variant in job.ending["figures"]["variants"]}
        means = [
            [then.get(variant["name"], {}).get(name, {}).get("mean") for variant in self._report.variants]
            for name in self._scores
        ]
        is_limited = job.ending.get("is_limited", False)
        return {"id": job.id, "started": job.started, "rows": rows_text(job), "isLimited": is_limited, "means": means}

    def rows(self, start: int) -> Json:
        """Some of the rows that follow the first `start`, and where the `next` ones start, if there are more."""
        variants = self._report.variants
        runs_a_row = self._report.repeat * (len(variants) + len(self._earlier))
        end = min(variants[0]["rows"], start + 1 + (_RUNS_AT_ONCE if start else _FIRST_RUNS) // runs_a_row)
        stored = self._record.rows_numbered(range(start + 1, end + 1))
        lines_before = self._lines_before(stored)
        rows = []
        for (number, sample), group in groupby(stored, lambda row: (row.number, row.sample)):
            by_variant = {row.variant: row for row in group}
            lines = [_line_of(by_variant.get(index)) for index in range(len(variants))]
            for earlier in self._earlier:
                is_elsewhere = self._before is not None
                line_before = lines_before.get((number, sample, earlier.of))
                lines.append(line_before if is_elsewhere else _line_of(by_variant.get(earlier.number)))
            values: Json = next((line.get("values", {}) for line in lines if line), {})
            columns = [(shown(name), shown(value)) for name, value in values.items()]
            cells = [line and self._cell(line) for line in lines]
            rows.append({"number": number, "sample": sample, "columns": columns, "cells": cells})
        return {"rows": rows, "next": end if end < variants[0]["rows"] else None}

    def _lines_before(self, rows: list[JobRow]) -> dict[tuple[int | None, int, int], Line | None]:
        """By today's place. A key follows a row that has moved, but changes with a variant's models and arguments."""
        if not self._before:
            return {}
        numbers_then = dict(self._earlier)
        rows = [row for row in rows if row.variant in numbers_then]
        by_key = {row.key: row for row in self._before.rows_with_keys([row.key for row in rows])}
        unmatched = sorted({row.number or 0 for row in rows if row.key not in by_key})
        by_place = {(row.number, row.sample, row.variant): row for row in self._before.rows_numbered(unmatched)}
        lines = {}
        for row in rows:
            if row.key in by_key:
                lines[row.number, row.sample, row.variant] = _line_of(by_key[row.key])
            else:
                then, now = _line_of(by_place.get((row.number, row.sample, numbers_then[row.variant]))), _line_of(row)
                if then and now and then["values"] == now["values"]:
                    lines[row.number, row.sample, row.variant] = then
        return lines

    def _cell(self, line: Line) -> Json:
        run = line["run"] if self._record.journal is self._runtime.journal else None  # else it kept no records
        cell = {"run": run, "ok": line["ok"], "scores": [self._scored(line, name) for name in self._scores]}
        if line.get("result"):
            cell["result"] = shown(line["result"])
        if "error" in line:
            cell["error"] = shown(error_text(line["error"]))
        return cell

    def _scored(self, line: Line, name: str) -> Json:
        """`value` is what went into the mean, and None if nothing did. `lack` says why the run has no score."""
        if name not in line["scores"] or name in line.get("unlabelled", ()):
            return {"value": None, "lack": "no label" if name in line["scores"] else "not scored"}
        scored = {"value": line["scores"][name]}
        if scored["value"] is None:
            worst = self._report.variants[0]["scores"][name]["failed_as"]
            scored = {"value": worst, "lack": "error" if line["ok"] else "failed"}
        if compared := line.get("compared", {}).get(name):
            scored |= _pair(compared)
        if remark := line.get("reasons", {}).get(name) or line.get("score_errors", {}).get(name):
            scored["remark"] = shown(remark)
        if judge_run := line.get("judge_runs", {}).get(name):
            scored["judgeRun"] = judge_run
        return scored


def exchanges_of(runtime: Runtime, run_id: str) -> list[Block]:
    """A run's requests and answers, or a note of why they cannot be read. It blocks."""
    try:
        run = runtime.journal.find_in_thread(run_id)
        history = runtime.journal.reader(run.id, run.number).history(with_files=False)
        blocks = Blocks(RecordedRun(run, history, Trace(), runtime.secrets(history)))
        return [block for call in history.calls for block in blocks.of_step(call) if block.tone != "image"]
    except PromptError as error:
        return [Block("no requests", shown(error.message), "note")]


def _edits_since(earlier: Job, job: Job) -> list[_Earlier]:
    """The variants that have changed since."""

    def versions(of: Job) -> Iterator[tuple[str, str]]:
        names = (variant["name"] for variant in of.ending["figures"]["variants"])
        return zip(names, of.ending.get("versions", ()), strict=False)

    then = {name: (number, version) for number, (name, version) in enumerate(versions(earlier))}
    now = enumerate(versions(job))
    return [_Earlier(of, then[name][0]) for of, (name, version) in now if name in then and then[name][1] != version]


def _line_of(row: JobRow | None) -> Line | None:
    """None too if its run has been removed."""
    return from_json(row.line) if row and row.line else None


def _pair(compared: Json) -> Json:
    return {side: shown(summary.side_text(compared[side])) for side in ("expected", "got")}


def _cost_axis(variants: list[Json], repeat: int) -> tuple[str, list[float]]:
    """A local model costs nothing, and some servers count no tokens. So this is the first measure that all have."""
    runs, usages = variants[0]["rows"] * repeat, [variant["usage"] for variant in variants]
    costs = [variant["cost_per_run"] for variant in variants]
    if None not in costs and any(costs):
        return "Dollars a run", costs
    tokens = [(usage["input_tokens"], usage["output_tokens"]) for usage in usages]
    if all(None not in pair for pair in tokens) and any(map(sum, tokens)):
        return "Tokens a run", [sum(pair) / runs for pair in tokens]
    return "Model calls a run", [usage["calls"] / runs for usage in usages]
