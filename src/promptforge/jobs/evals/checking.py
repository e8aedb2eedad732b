"""`check` for eval files, beside the prompts and pipelines."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from promptforge.checks.files import Checked, check_files, find_files, with_places
from promptforge.config.reader import config_for_reading
from promptforge.config.settings import Config
from promptforge.contract.errors import Finding, PromptError
from promptforge.contract.silencing import yaml_silencer
from promptforge.jobs.evals.file import EvalFile, is_eval_file


def check_paths(paths: Iterable[Path], config_path: Path | None) -> tuple[list[Path], list[Checked]]:
    """The files that these paths name or hold, and the findings in them and in those that they use."""
    files = list(find_files(paths, also=is_eval_file))
    programs, faulty = [], []
    for file in files:
        if is_eval_file(file):
            checked, used = _check_eval(file, config_path)
            faulty += [checked] if checked.findings else []
            programs += used
        else:
            programs.append(file)
    return files, faulty + check_files(programs, config_path)


def _check_eval(path: Path, config_path: Path | None) -> tuple[Checked, list[Path]]:
    """Its own findings, and the programs that it names."""
    from promptforge.jobs.evals.plan import Plan

    config = Config()
    with suppress(PromptError):  # a fault of the project is reported with the programs
        config = config_for_reading(config_path, path.parent)
    try:
        file = EvalFile(path, config.limits)
    except PromptError as error:
        return with_places(path, error.source or "", [_finding(error)]), []
    plan = Plan(file, {}, config, lambda _: None)
    findings = [_finding(error) for error in plan.faults if error.path == str(path)]
    unknown = (replace(Finding.of(own, "unknown-model"), severity="warning") for own in plan.unknown_models())
    silencer = yaml_silencer(file.source)
    findings += [*silencer.unsilenced(unknown), *silencer.faults()]
    broken = [error.path for error in plan.faults if error.path and error.path != str(path)]
    used = [Path(name) for name in (*(program.path for program in plan.programs), *broken)]
    return with_places(path, file.source, sorted(dict.fromkeys(findings), key=lambda own: own.line or 0)), used


def _finding(error: PromptError) -> Finding:
    return Finding("error", error.message, error.line, error.column, error.hint or error.detail, code="invalid-eval")
