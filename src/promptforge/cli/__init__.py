"""The command line. Each command is the `command` of the module named after it, imported when used."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any

import click

from promptforge.cli.show import exit_status, print_error, print_json
from promptforge.contract.errors import PromptError, did_you_mean, interrupted, usage_error

_COMMANDS = {
    "run": "Run a prompt or a pipeline.",
    "do": "Run an action from your Vibe Action folders.",
    "check": "Find faults without running anything.",
    "new": "Write a starter file.",
    "trust": "Let a project's promptforge.toml take effect.",
    "models": "List the models and role bindings.",
    "login": "Sign in to a Plugin's MCP server.",
    "runs": "List, show and remove recorded runs.",
    "view": "Show and follow runs in a browser.",
    "resume": "Go on with an interrupted or failed run.",
    "test": "Replay recordings against the current files.",
    "batch": "Run a file once for each row of a data set.",
    "eval": "Score prompts and models over a data set.",
    "tune": "Rewrite a prompt to raise an eval's score.",
    "worker": "Run the rows of batches that Temporal hands out.",
    "serve": "Offer prompts and pipelines as MCP tools.",
    "lsp": "Run the language server for an editor.",
}
_REPORT_ONE_OBJECT = ("run", "resume", "eval", "tune")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"promptforge.cli.{cmd_name}").command if cmd_name in _COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[Any, ...]:
        """Click cannot suggest a command, because it does not know those that are not imported yet."""
        word = args[0]
        if word not in _COMMANDS and not word.startswith("-") and not ctx.resilient_parsing:
            raise usage_error(f"there is no command `{word}`", _hint_for_command(word))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = args[: args.index("--")] if "--" in args else args
        ctx.meta["reports_json"] = "--json" in options and options[0] in _REPORT_ONE_OBJECT
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
            ctx.color = False
        try:
            with _tracing():
                return super().invoke(ctx)
        except click.UsageError as error:
            if not ctx.meta["reports_json"]:
                raise
            failure = usage_error(error.format_message())
        except PromptError as error:
            failure = error
        except KeyboardInterrupt:
            failure = interrupted("Ctrl-C")
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise  # click ends these properly
        except Exception as error:
            failure = _unforeseen(error)
        if ctx.meta["reports_json"]:
            print_json({"ok": False, "error": failure.to_json(), "logs": [], "warnings": []})
        else:
            print_error(failure)
        sys.exit(exit_status(failure))


def _hint_for_command(word: str) -> str:
    if os.path.isfile(word):
        return f"to run that file, use `promptforge run {word}`"
    return did_you_mean(word, _COMMANDS) or "`promptforge --help` lists the commands"


def _tracing() -> AbstractContextManager[None]:
    has_endpoint = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if not has_endpoint or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return nullcontext()
    from promptforge.cli.traces import exported

    return exported()


def _unforeseen(error: Exception) -> PromptError:
    if isinstance(error, OSError):  # such as a full disk under standard output
        return PromptError("Output", ": ".join(str(part) for part in (error.filename, error.strerror or error) if part))
    from traceback import extract_tb

    place = extract_tb(error.__traceback__)[-1]
    message = f"internal invariant violated: {type(error).__name__}: {error}"
    return PromptError("Internal", message, detail=f"at {place.filename}:{place.lineno}", hint="please report this")


@click.group("promptforge", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="promptforge-py")
def main() -> None:
    """Run prompts that are programs: PromptForge files and Vibe Action pipelines."""
