"""`promptforge check`: finds faults without running."""

import os
from collections import Counter
from pathlib import Path

import click
from msgspec.structs import asdict

from promptforge.base.paths import relative_path
from promptforge.base.plain_words import in_plain_words
from promptforge.base.text import escape_controls, printable
from promptforge.base.words import counted
from promptforge.checks.files import Checked, find_files
from promptforge.checks.fixes import fix_files
from promptforge.cli import options
from promptforge.cli.show import located, print_json
from promptforge.contract.errors import Finding
from promptforge.jobs.evals.checking import check_paths

_JSON_FIELDS = ("severity", "message", "line", "column", "hint", "code", "end_line", "end_column")
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


@click.command("check")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(exists=True, path_type=Path))
@click.option("--fix", is_flag=True, help="First make the edits that are certain, such as renaming old forms.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "github"]),
    help="How to print the findings. `github` annotates a pull request. Default: text.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as one JSON list, as --format json does.")
@options.config
def command(
    paths: tuple[Path, ...], fix: bool, output_format: str | None, as_json: bool, config_path: Path | None
) -> None:
    """Find mistakes in prompts, pipelines and evals without running them.

    A folder is searched for all three kinds. The files that they use are checked too, with their project and its
    Lua, which needs no trust. The status is 1 if there is an error; warnings leave it 0.
    """
    if as_json and output_format not in (None, "json"):
        raise click.UsageError(f"give either --json or --format {output_format}")
    if fix:
        for path, count in fix_files(list(find_files(paths)), config_path).items():
            _print_fixed(path, count)
    files, faulty = check_paths(paths, config_path)
    counts = Counter(finding.severity for checked in faulty for finding in checked.findings)
    if as_json or output_format == "json":
        _print_json(faulty)
    else:
        _print_findings(faulty, for_github=output_format == "github")
        problems = f"{counted(counts['error'], 'error')}, {counted(counts['warning'], 'warning')}"
        click.echo(f"{counted(len(files), 'file')} checked: {problems}", err=True)
    if counts["error"]:
        raise SystemExit(1)


def _print_json(faulty: list[Checked]) -> None:
    rows = [
        {
            "path": click.format_filename(checked.path),
            **{name: getattr(finding, name) for name in _JSON_FIELDS},
            "edits": [asdict(edit) for edit in finding.edits],
        }
        for checked in faulty
        for finding in checked.findings
    ]
    print_json(rows)


def _print_findings(faulty: list[Checked], for_github: bool) -> None:
    for checked in faulty:
        path = click.format_filename(checked.path)
        for each in checked.findings:
            if for_github:
                click.echo(_annotation(checked.path, each))
            else:
                place = each.line, each.column
                click.echo(
                    located(path, checked.source, each.severity, each.message, *place, hint=each.hint, code=each.code)
                )


def _print_fixed(path: Path, count: int) -> None:
    click.echo(f"fixed {counted(count, 'finding')} in {escape_controls(click.format_filename(path))}", err=True)


def _annotation(path: Path, finding: Finding) -> str:
    """A GitHub Actions workflow command. It is one line, so that no file's name or text can add another."""
    properties = {
        "file": _from_workspace(path),
        "line": finding.line,
        "endLine": finding.end_line,
        "title": finding.code,
    }
    if finding.end_column and finding.line == finding.end_line:  # GitHub takes columns for one line only
        properties |= {"col": finding.column, "endColumn": finding.end_column}
    listed = ",".join(f"{name}={str(value).translate(_IN_PROPERTY)}" for name, value in properties.items() if value)
    message = in_plain_words(finding.message) + (f"\nhint: {finding.hint}" if finding.hint else "")
    return printable(f"::{finding.severity} {listed}::{message.translate(_IN_MESSAGE)}")


def _from_workspace(path: Path) -> str:
    """GitHub reads a path from the repository's root, wherever the step runs."""
    return click.format_filename(relative_path(path, os.environ.get("GITHUB_WORKSPACE") or os.curdir))
