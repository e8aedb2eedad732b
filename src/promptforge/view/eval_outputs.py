"""The files that an eval writes at its end, whichever front end ran it."""

from itertools import combinations

from promptforge.contract.errors import usage_error
from promptforge.contract.spec import spelled
from promptforge.jobs.evals.evaluation import Evaluation
from promptforge.jobs.evals.outputs import check_out, save_out
from promptforge.jobs.evals.report import Report
from promptforge.jobs.evals.summary import check_markdown, markdown_of
from promptforge.runtime.files import save_file
from promptforge.runtime.runtime import Runtime


def check_outputs(evaluation: Evaluation) -> None:
    """Refuses a wrong destination before anything is spent."""
    out, html, markdown = evaluation.options.out, evaluation.options.html, evaluation.options.markdown
    paths = {"out": out, "html": html, "markdown": markdown}
    for (first, path), (second, other) in combinations(paths.items(), 2):
        if path and other and path.resolve() == other.resolve():
            raise usage_error(f"{spelled(first)} and {spelled(second)} both name {path}")
    if markdown:
        check_markdown(markdown)
    if out:
        check_out(out, evaluation)
    if html:
        from promptforge.view.page import check_page_may_go_to

        check_page_may_go_to(html)


def save_outputs(evaluation: Evaluation, report: Report, runtime: Runtime) -> None:
    if markdown := evaluation.options.markdown:
        save_file(markdown, markdown_of(report, evaluation.record.job.name).encode(errors="replace"))
    if out := evaluation.options.out:
        save_out(out, evaluation)
    if html := evaluation.options.html:
        from promptforge.view.page import eval_page, save_page

        save_page(html, eval_page(runtime, evaluation.record))
