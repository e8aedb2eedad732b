"""`promptforge worker`."""

from pathlib import Path

import click

from promptforge.cli import options
from promptforge.cli.projects import config_for
from promptforge.cli.running import run_until_signal
from promptforge.cli.show import print_note
from promptforge.jobs.temporal import require_temporal


@click.command("worker")
@click.option("--temporal", required=True, metavar="HOST:PORT", help="The Temporal server.")
@options.option("task_queue", default="promptforge", show_default=True)
@options.config
@click.option("--concurrency", type=click.IntRange(1), metavar="N", help="How many rows, and model calls, at once.")
@options.option("is_recorded")
def command(
    temporal: str, task_queue: str, config_path: Path | None, concurrency: int | None, is_recorded: bool
) -> None:
    """Run the rows that `batch --temporal` submits, with this machine's configuration and keys.

    Its project is that of the current folder, whatever a row says.

    Whoever can reach the queue can run prompts, and a pipeline's shell commands, on this machine.
    """
    require_temporal()
    from promptforge.jobs.temporal.worker import work

    config = config_for(config_path, ".")
    # Temporal hands over rows until this many are under way, however large they are, so it is not the ceiling of `run`.
    widest_model = max((model.concurrency or 0 for model in config.models.values()), default=0)
    concurrency = concurrency or config.concurrency or max(config.limits.concurrency, widest_model)
    run_until_signal(work(temporal, task_queue, config, concurrency, is_recorded, print_note))
