"""The command-line form of the options that `batch` and `eval` share."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from promptforge.cli import options
from promptforge.cli.run import named_arguments
from promptforge.jobs.options import JobOptions

_OPTIONS = (  # each is named as its field of `JobOptions`
    click.option("--column", metavar="NAME", help="The column with the input, the query or the argument string."),
    click.option(
        "-a", "--arg", "arguments", multiple=True, metavar="NAME=VALUE", help="An argument, the same for all rows."
    ),
    click.option("--input", "input_path", type=options.PATH, help="The declared input, the same for all rows."),
    click.option("--files", multiple=True, type=options.PATH, help="A file or folder to put in each row's store."),
    click.option("--limit", type=click.IntRange(1), metavar="N", help="Run only the first N rows."),
    options.model,
    click.option("--concurrency", type=click.IntRange(1), metavar="N", help="How many rows, and model calls, at once."),
    options.max_calls,
    options.max_cost,
    options.defer,
    options.yes,
    options.no_record,
    click.option("--temporal", metavar="HOST:PORT", help="Hand the rows to workers through this Temporal server."),
    options.task_queue,
)


def job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options to a command, which gets them as one argument, `job`."""

    @wraps(command)
    def with_job(**given: Any) -> None:
        given["arguments"] = named_arguments(given["arguments"])
        job = JobOptions(**{own.name: given.pop(own.name) for own in fields(JobOptions)})
        command(job=job, **given)

    decorated: Callable[..., None] = with_job
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
