"""The files that an eval writes at its end, whichever front end ran it."""

from promptforge.contract.errors import usage_error
from promptforge.contract.spec import spelled
from promptforge.jobs.evals.evaluation import Evaluation
from promptforge.jobs.evals.outputs import check_out, page_data, save_out


def check_outputs(evaluation: Evaluation) -> None:
    """Refuses a wrong destination before anything is spent."""
    out, html = evaluation.options.out, evaluation.options.html
    if out and html and out.resolve() == html.resolve():
        raise usage_error(f"{spelled('out')} and {spelled('html')} both name {out}")
    if out:
        check_out(out, evaluation)
    if html:
        from promptforge.view.page import check_page_may_go_to

        check_page_may_go_to(html)


def save_outputs(evaluation: Evaluation) -> None:
    if out := evaluation.options.out:
        save_out(out, evaluation)
    if html := evaluation.options.html:
        from promptforge.view.page import page_of, save_page

        data = page_data(evaluation.record, evaluation.secrets.mask_data(evaluation.plan.data.header))
        save_page(html, page_of("saved_eval.js", data["name"], data))
