"""`promptforge serve`."""

from importlib.util import find_spec
from pathlib import Path

import click

from promptforge.cli import options
from promptforge.cli.running import run_until_signal
from promptforge.cli.show import print_error
from promptforge.config.reader import load_config
from promptforge.contract.errors import install_hint, usage_error
from promptforge.contract.spec import RunSpec
from promptforge.serve.programs import load_programs, models_for


@click.command("serve")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(exists=True, path_type=Path))
@options.model
@options.config
@options.concurrency
@options.max_calls
@options.yes
@options.no_record
def command(
    paths: tuple[Path, ...],
    models: tuple[str, ...],
    config_path: Path | None,
    concurrency: int | None,
    max_calls: int | None,
    assume_yes: bool,
    no_record: bool,
) -> None:
    """Offer prompts and pipelines as MCP tools, over standard input and output.

    A folder is searched for both kinds of file.
    """
    if not find_spec("mcp"):
        raise usage_error("`serve` needs the `mcp` extra", install_hint("mcp"))
    config = load_config(config_path)
    programs = load_programs(paths, config, print_error)
    specs = [
        RunSpec(
            program,
            models=own_models,
            concurrency=concurrency,
            max_calls=max_calls,
            assume_yes=assume_yes,
            is_recorded=not no_record,
        )
        for program, own_models in zip(programs, models_for(programs, models, config), strict=True)
    ]
    from promptforge.serve.server import serve

    run_until_signal(serve(specs, config))
