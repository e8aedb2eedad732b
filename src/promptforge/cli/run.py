"""`promptforge run`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from promptforge.base.text import printable
from promptforge.cli import options
from promptforge.cli.progress import Progress
from promptforge.cli.projects import config_for
from promptforge.cli.running import Terminal, operator_for, report
from promptforge.config.settings import Config
from promptforge.contract.errors import did_you_mean, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.spec import RUN, RunSpec, options_for
from promptforge.formats import load_program, takes_own_options
from promptforge.runtime.options import Given, run_spec
from promptforge.runtime.outcome import Outcome

_NOT_AN_OPTION = "give a prompt's own argument as -a NAME=VALUE, and put `--` before words that start with a dash"
_ONLY_FOR_PROMPTS = {option.flag for option in options_for(RUN).values() if option.is_only_for_prompts}


class _RunCommand(click.Command):
    """Takes our options from anywhere before `--`, and leaves every other word, in order, to the file."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        takes_value = {name: not p.is_flag for p in self.params if isinstance(p, click.Option) for name in p.opts}
        ours: list[str] = []
        words: list[str] = []
        rest = iter(args)
        for word in rest:
            if word == "--":
                words += rest
            elif word.partition("=")[0] in _ONLY_FOR_PROMPTS and words and takes_own_options(words[0]):
                words.append(word)
            elif takes_value.get(word):
                ours += [word, _value_of(word, rest)]
            elif word.partition("=")[0] in takes_value or takes_value.get(word[:2]):
                ours.append(word)
            elif word.startswith("-") and word[1:2].strip() and not (words and takes_own_options(words[0])):
                raise usage_error(f"unknown option {word}", did_you_mean(word, takes_value) or _NOT_AN_OPTION)
            else:
                words.append(word)
        return super().parse_args(ctx, [*ours, "--", *words])


def _value_of(option: str, rest: Iterator[str]) -> str:
    if (value := next(rest, None)) is None:
        raise usage_error(f"the option {option} needs a value")
    return value


@click.command("run", cls=_RunCommand, add_help_option=False)
@click.argument("file", type=options.PATH, required=False, metavar="FILE")
@click.argument("words", nargs=-1)
@options.declared(RUN)
@options.as_json
@options.no_input
@click.option("--replay", type=options.PATH, metavar="FILE", help="Answer from a recording, and fail on any change.")
@click.option("--dry-run", is_flag=True, help="Show the requests, calling no model, tool or command.")
@click.option("-h", "--help", "wants_help", is_flag=True, help="Show this message, and FILE's own arguments.")
def command(file: Path | None, words: tuple[str, ...], **given: Any) -> None:
    """Run FILE, a .md prompt or a .yaml pipeline.

    WORDS are a prompt's argument string, or a pipeline's own options and query.
    """
    if given["wants_help"]:
        click.echo(click.get_current_context().get_help())
        if file:
            click.echo("\n" + printable(load_program(file, Limits()).help_text()))
        return
    if not file:
        raise click.UsageError("Missing argument 'FILE'.")
    config = Config() if given["replay"] else config_for(given["config"], file.parent, not given["no_input"])
    program = load_program(file, config.limits)
    progress = Progress(program)
    operator = operator_for(progress, given["no_input"], given["input"] == options.STANDARD_INPUT)
    terminal = Terminal(progress, operator, given["assume_yes"])
    outcome = execute(spec_for(program, words, given, config.limits), config, terminal, given)
    report(outcome, progress, given["as_json"])


def spec_for(program: Program, words: Sequence[str], given: Given, limits: Limits) -> RunSpec:
    _check_modes(given)
    arguments = program.read_words(words, given["arguments"])
    return run_spec(program, {**given, "arguments": arguments, "keeps_output": True}, limits)


def execute(spec: RunSpec, config: Config, terminal: Terminal, given: Given) -> Outcome:
    """Runs in the way that the options choose. A dry run prints its requests and exits."""
    if given["dry_run"]:
        from promptforge.cli.dry_run import report_dry_run

        report_dry_run(terminal.run(config, lambda runtime, hooks: runtime.dry_run(spec, hooks)), given["as_json"])
    if recording := given["replay"]:
        return terminal.run(config, lambda runtime, hooks: runtime.replay(recording, spec, hooks))
    return terminal.run(config, lambda runtime, hooks: runtime.run(spec, hooks))


def _check_modes(given: Given) -> None:
    offline = {"--dry-run": given["dry_run"], "--replay": given["replay"]}
    live = {"--record": given["recording"], "--reuse": given["reuse"] is not None}
    chosen = [option for option, value in (offline | live).items() if value]
    if len(chosen) > 1 and chosen[0] in offline:
        raise usage_error(f"{chosen[0]} and {chosen[1]} cannot be used together")
