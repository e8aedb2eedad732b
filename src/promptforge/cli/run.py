"""`promptforge run`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from promptforge.cli import options
from promptforge.cli.progress import Progress
from promptforge.cli.running import carry_out, check_destinations, operator_for, report, save_files
from promptforge.config import load_config
from promptforge.errors import Finding, did_you_mean, usage_error
from promptforge.harness.arguments import declared_arguments, query_name
from promptforge.harness.job import Job
from promptforge.harness.program import Program, load_program
from promptforge.limits import Limits
from promptforge.prompt.tree import Prompt
from promptforge.source import is_pipeline_path
from promptforge.text import printable

_SHOWN_SKIPPED = 10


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
            elif word.startswith("-") and word[1:2].strip() and not (words and is_pipeline_path(words[0])):
                hint = did_you_mean(word, takes_value) or "put `--` before words that start with a dash"
                raise usage_error(f"unknown option {word}", hint)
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
@options.as_json
@options.yes
@options.no_input
@click.option("-h", "--help", "wants_help", is_flag=True, help="Show this message, and FILE's own arguments.")
def command(file: Path | None, wants_help: bool, **given: Any) -> None:
    """Run FILE, a .md prompt or a .yaml pipeline.

    WORDS are a prompt's argument string, or a pipeline's own options and query.
    """
    if wants_help:
        click.echo(click.get_current_context().get_help())
        if file:
            click.echo("\n" + printable(file_help(load_program(file, Limits()))))
        return
    if not file:
        raise click.UsageError("Missing argument 'FILE'.")
    config = load_config(given["config_path"])
    program = load_program(file, config.limits)
    progress = Progress(program)
    job = Job(
        program,
        arguments_for(program, given["words"], given["named"]),
        models=given["models"],
        concurrency=given["concurrency"],
        max_calls=given["max_calls"],
        operator=operator_for(progress, given["no_input"], stdin_is_input=given["input_path"] == "-"),
        assume_yes=given["assume_yes"],
    )
    check_destinations(job, given["output"], given["save"])
    warnings = _add_files(job, given["input_path"], given["files"], config.limits) + findings_of(program)
    outcome = carry_out(job, config, progress, warnings)
    save_files(job, outcome, progress, given["output"], given["save"])
    report(outcome, progress, given["as_json"])


def arguments_for(program: Program, words: Sequence[str], pairs: Sequence[str] = ()) -> str | Mapping[str, str] | None:
    named = named_arguments(pairs)
    if isinstance(program.tree, Prompt):
        if words and named:
            raise usage_error("give the arguments either by name with -a, or as words, not both")
        return " ".join(words) if words else named
    from promptforge.pipeline.arguments import parse_words

    own, query = parse_words(program.tree, words)
    if repeated := own.keys() & named.keys():
        raise usage_error(f"the argument `{min(repeated)}` is given twice")
    return own | named | ({} if query is None else {query_name(program.tree): query})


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


def findings_of(program: Program) -> list[Finding]:
    if not isinstance(program.tree, Prompt):
        return program.tree.warnings
    return program.tree.near_misses


def file_help(program: Program) -> str:
    if not isinstance(program.tree, Prompt):
        from promptforge.pipeline.arguments import help_text

        return help_text(program.tree)
    front, formatter = program.tree.front, click.HelpFormatter()
    rows = []
    for name, argument in declared_arguments(front).items():
        default = str(argument.default).lower() if isinstance(argument.default, bool) else argument.default
        note = f"[default: {default}]" if default is not None else "" if argument.optional else "[required]"
        rows.append((f"-a {name}={argument.type.upper()}", f"{argument.description or ''} {note}".strip()))
    files = (("--input", front.input), ("--output", front.output))
    rows += [(f"{option} PATH", f"{file.description} ({file.path})") for option, file in files if file]
    formatter.write_text(f"{front.name}: {front.description}")
    formatter.indent()
    formatter.write_dl(rows or [("", "It takes no arguments.")])
    return formatter.getvalue().rstrip()


def _add_files(job: Job, input_path: str | None, paths: Sequence[Path], limits: Limits) -> list[Finding]:
    if input_path is None and not paths:
        return []
    from promptforge.harness.files import gather_files, read_input

    skipped: list[str] = []
    job.files = gather_files(paths, limits, skipped.append)
    if input_path is not None:
        job.input = read_input(0 if input_path == "-" else input_path, limits)
    names = ", ".join(skipped[:_SHOWN_SKIPPED]) + ", ..." * (len(skipped) > _SHOWN_SKIPPED)
    return (
        [Finding("warning", f"--files skipped {len(skipped)} hidden, ignored or unusable: {names}")] if skipped else []
    )
