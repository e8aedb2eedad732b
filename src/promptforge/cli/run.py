"""`promptforge run`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from promptforge.base.text import printable
from promptforge.cli import options
from promptforge.cli.progress import Progress
from promptforge.cli.projects import config_for
from promptforge.cli.running import Terminal, operator_for, report
from promptforge.config.settings import Config
from promptforge.contract.errors import did_you_mean, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.spec import RunSpec
from promptforge.formats import load_program, takes_own_options
from promptforge.runtime.files import gather_files, read_input
from promptforge.runtime.outcome import Outcome

_NOT_AN_OPTION = "give a prompt's own argument as -a NAME=VALUE, and put `--` before words that start with a dash"


class RunOptions(Struct, frozen=True):
    """The options of `run` and `do`, by the names that click gives them."""

    named: tuple[str, ...]
    input_path: str | None
    output: Path | None
    files: tuple[Path, ...]
    save: Path | None
    models: tuple[str, ...]
    config_path: Path | None
    concurrency: int | None
    max_calls: int | None
    max_cost: float | None
    defer: bool
    as_json: bool
    assume_yes: bool
    no_input: bool
    no_record: bool
    reuse: str | None
    record: Path | None
    expects_failure: bool
    fail_if: str | None
    replay: Path | None
    dry_run: bool
    wants_help: bool

    @property
    def stdin_is_input(self) -> bool:
        return self.input_path == "-"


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
@click.option("-a", "--arg", "named", multiple=True, metavar="NAME=VALUE", help="A declared argument.")
@click.option(
    "--input", "input_path", metavar="PATH", help="The declared input, or a pipeline's query; - is standard input."
)
@options.output
@click.option("--files", multiple=True, type=options.PATH, help="A file or folder to put in the store.")
@options.save
@options.model
@options.config
@options.concurrency
@options.max_calls
@options.max_cost
@options.defer
@options.as_json
@options.fail_if
@options.yes
@options.no_input
@options.no_record
@click.option("--reuse", metavar="RUN", help="Take the replies to identical model requests from RUN, or from `last`.")
@click.option("--record", type=options.PATH, metavar="FILE", help="Write a recording of the run, to replay as a test.")
@click.option("--expect-failure", "expects_failure", is_flag=True, help="With --record: keep a failure as the test.")
@click.option("--replay", type=options.PATH, metavar="FILE", help="Answer from a recording, and fail on any change.")
@click.option("--dry-run", is_flag=True, help="Show the requests, calling no model, tool or command.")
@click.option("-h", "--help", "wants_help", is_flag=True, help="Show this message, and FILE's own arguments.")
def command(file: Path | None, words: tuple[str, ...], **parsed: Any) -> None:
    """Run FILE, a .md prompt or a .yaml pipeline.

    WORDS are a prompt's argument string, or a pipeline's own options and query.
    """
    given = RunOptions(**parsed)
    if given.wants_help:
        click.echo(click.get_current_context().get_help())
        if file:
            click.echo("\n" + printable(load_program(file, Limits()).help_text()))
        return
    if not file:
        raise click.UsageError("Missing argument 'FILE'.")
    config = Config() if given.replay else config_for(given.config_path, file.parent, not given.no_input)
    program = load_program(file, config.limits)
    progress = Progress(program)
    terminal = Terminal(progress, operator_for(progress, given.no_input, given.stdin_is_input), given.assume_yes)
    outcome = execute(spec_for(program, words, given, config.limits), config, terminal, given)
    report(outcome, progress, given.as_json)


def spec_for(program: Program, words: Sequence[str], given: RunOptions, limits: Limits) -> RunSpec:
    _check_modes(given)
    arguments = program.read_words(words, named_arguments(given.named))
    files, skipped_files = gather_files(given.files, limits)
    source = 0 if given.stdin_is_input else given.input_path
    return RunSpec(
        program,
        arguments,
        input=None if source is None else read_input(source, limits),
        files=files,
        skipped_files=skipped_files,
        models=given.models,
        concurrency=given.concurrency,
        max_calls=given.max_calls,
        max_cost=given.max_cost,
        is_deferred=given.defer,
        assume_yes=given.assume_yes,
        is_recorded=not given.no_record,
        reuse=given.reuse,
        output=given.output,
        keeps_output=True,
        save=given.save,
        recording=given.record,
        fail_if=given.fail_if,
        expects_failure=given.expects_failure,
    )


def execute(spec: RunSpec, config: Config, terminal: Terminal, given: RunOptions) -> Outcome:
    """Runs in the way that the options choose. A dry run prints its requests and exits."""
    if given.dry_run:
        from promptforge.cli.dry_run import report_dry_run

        report_dry_run(terminal.run(config, lambda runtime, hooks: runtime.dry_run(spec, hooks)), given.as_json)
    if recording := given.replay:
        return terminal.run(config, lambda runtime, hooks: runtime.replay(recording, spec, hooks))
    return terminal.run(config, lambda runtime, hooks: runtime.run(spec, hooks))


def _check_modes(given: RunOptions) -> None:
    offline = {"--dry-run": given.dry_run, "--replay": given.replay}
    live = {"--record": given.record, "--reuse": given.reuse is not None}
    chosen = [option for option, value in (offline | live).items() if value]
    if len(chosen) > 1 and chosen[0] in offline:
        raise usage_error(f"{chosen[0]} and {chosen[1]} cannot be used together")


def named_arguments(pairs: Sequence[str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise usage_error(f"-a takes NAME=VALUE, not `{pair}`")
        if name in named:
            raise usage_error(f"the argument `{name}` is given twice")
        named[name] = value
    return named
