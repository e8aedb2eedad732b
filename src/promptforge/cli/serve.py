"""`promptforge serve`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from promptforge.cli import options
from promptforge.cli.running import run_until_signal
from promptforge.cli.show import print_error
from promptforge.config.reader import load_config
from promptforge.contract.errors import install_hint, usage_error
from promptforge.contract.spec import SERVE
from promptforge.runtime.options import run_spec


@click.command("serve")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(exists=True, path_type=Path))
@options.declared(SERVE)
def command(paths: tuple[Path, ...], **given: Any) -> None:
    """Offer prompts and pipelines as MCP tools, over standard input and output.

    A folder is searched for both kinds of file.
    """
    if not find_spec("mcp"):
        raise usage_error("`serve` needs the `mcp` extra", install_hint("mcp"))
    from promptforge.serve.server import serve
    from promptforge.serve.tools import load_programs, models_for

    config = load_config(given["config"])
    programs = load_programs(paths, config, print_error)
    specs = [
        run_spec(program, given | {"models": models}, config.limits)
        for program, models in zip(programs, models_for(programs, given["models"], config), strict=True)
    ]
    run_until_signal(serve(specs, config))
