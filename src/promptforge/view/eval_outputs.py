"""The files that an eval writes at its end, whichever front end ran it."""

from pathlib import Path

from promptforge.contract.errors import usage_error
from promptforge.contract.spec import spelled
from promptforge.jobs.evals.evaluation import Evaluation
from promptforge.jobs.evals.report import Report
from promptforge.jobs.evals.saving import check_out, page_data, save_out, save_summary


class EvalOutputs:
    """Making one refuses a wrong destination before anything is spent."""

    def __init__(self, evaluation: Evaluation, out: Path | None, html: Path | None) -> None:
        self._evaluation, self._out, self._html = evaluation, out, html
        if out and html and out.resolve() == html.resolve():
            raise usage_error(f"{spelled('out')} and {spelled('html')} both name {out}")
        if out:
            check_out(out, evaluation)
        if html:
            from promptforge.view.page import check_page_may_go_to

            check_page_may_go_to(html)

    def save(self, report: Report) -> None:
        evaluation = self._evaluation
        if self._out:
            save_out(self._out, evaluation)
        if self._html:
            from promptforge.view.page import page_of, save_page

            data = page_data(evaluation, report, with_texts=True)
            save_page(self._html, page_of("saved_eval.js", data["name"], data))
        if evaluation.plan.variants[0].shared.is_recorded:
            save_summary(evaluation, report)
