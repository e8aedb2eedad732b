"""What an eval leaves behind: the table of `--out`, and the summary that `promptforge view` shows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from promptforge.base.json import to_json
from promptforge.base.text import printable, shortened
from promptforge.contract.errors import usage_error
from promptforge.jobs.evals.evaluation import Evaluation
from promptforge.jobs.evals.report import Report
from promptforge.jobs.evals.summaries import summary_path
from promptforge.jobs.output.columns import results_table
from promptforge.jobs.output.formats import check_destination, is_table
from promptforge.jobs.results import Line
from promptforge.runtime.files import save_file

_LONGEST_TEXT = 2000  # on a page


def check_out(path: Path, evaluation: Evaluation) -> None:
    """Raises a usage error for a table that could not be written, or would replace the data."""
    check_destination(path, evaluation.run_count)
    if path.is_dir():
        raise usage_error(f"--out takes a regular file, which {path} is not")
    if path.exists() and path.samefile(evaluation.plan.data.path):
        raise usage_error(f"{path} is the eval's data", "choose another --out")


def save_out(path: Path, evaluation: Evaluation) -> None:
    """It has a line for each row, repeat and variant."""
    secrets, scores = evaluation.secrets, [score.name for score in evaluation.plan.scores]

    def lines() -> Iterator[Line]:
        for row, own in evaluation.rows():
            for standing, line in zip(evaluation.standings, own, strict=True):
                yield {"file": standing.file, "model": standing.model} | line | {"values": row.columns}

    def table_lines() -> Iterator[Line]:
        for line in lines():
            cells = [line["file"], line["model"], line["repeat"], *line["scores"].values(), line["run"]]
            yield line | {"cells": cells} | ({"error": {"message": text}} if (text := _problem_of(line)) else {})

    if is_table(path):
        before, after = ("file", "model", "repeat"), (*scores, "run")
        save_file(path, results_table(path, table_lines, evaluation.plan.data, secrets, before, after))
    else:
        save_file(path, b"".join(to_json(secrets.mask_data(line)) + b"\n" for line in lines()))


def page_data(evaluation: Evaluation, report: Report, with_texts: bool) -> dict[str, Any]:
    """What eval.js draws. Without texts it holds nothing of the data or the replies."""

    def shown(value: Any) -> str:
        text = value if isinstance(value, str) else "" if value is None else to_json(value).decode()
        return printable(shortened(evaluation.secrets.mask(text), _LONGEST_TEXT))  # masked first, so no key is cut

    def cell(line: Line) -> list[Any]:
        texts = [shown(line.get("result")), shown(_problem_of(line))] if with_texts else []
        return [line["run"], line["ok"], list(line["scores"].values()), *texts]

    header = evaluation.plan.data.header if with_texts else []
    figures = msgspec.structs.asdict(report)
    if not with_texts:
        figures["variants"] = [variant | {"problems": []} for variant in report.variants]
    rows = (  # each is encoded at once, since its JSON is several times smaller
        msgspec.Raw(to_json([[shown(row.columns.get(name)) for name in header], list(map(cell, lines))]))
        for row, lines in evaluation.rows()
    )
    name = shown(evaluation.plan.file.path.name)
    return figures | {"name": name, "group": evaluation.group, "columns": list(map(shown, header)), "rows": list(rows)}


def save_summary(evaluation: Evaluation, report: Report) -> None:
    save_file(summary_path(evaluation.group), to_json(page_data(evaluation, report, with_texts=False)))


def _problem_of(line: Line) -> str:
    return line["error"]["message"] if "error" in line else "; ".join(line.get("score_errors", {}).values())
