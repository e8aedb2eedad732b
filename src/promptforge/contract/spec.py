"""What a caller asks for in a run or a job, as frozen data, with the one declaration of each option.

A field that has an `Option` is offered by the command line and by Python. Records and Temporal carry every field. A
field counts in the identity of a job's results unless its declaration says otherwise.
"""

import os
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Struct

from promptforge.contract.program import Arguments, Program

RUN = frozenset({"run"})
RESUME = frozenset({"resume"})
BATCH = frozenset({"batch"})
EVAL = frozenset({"eval"})
UPDATE = frozenset({"update"})  # recording again
JOBS = BATCH | EVAL
EVERYWHERE = RUN | RESUME | JOBS | UPDATE

ANY = "any"  # as `reuse`


class Option(NamedTuple):
    flag: str = ""  # a field with neither a flag nor a keyword is set only by our own code
    keyword: str = ""
    commands: frozenset[str] = frozenset()
    shapes_result: bool = True


_NO_PART_OF_A_RESULT = Option(shapes_result=False)


class Origin(Struct, frozen=True, forbid_unknown_fields=True):
    """With an earlier run's origin, an unchanged file makes the same requests as it did then."""

    seed: str
    started_ms: int
    execution: str


class RunSpec(Struct, frozen=True, forbid_unknown_fields=True):
    """Records hold these fields by name. So none is ever renamed, and a new one's default is what older runs did."""

    program: Program
    arguments: Annotated[Arguments, Option("-a", "args", RUN | JOBS)] = None
    input: Annotated[bytes | None, Option("--input", "input", RUN | JOBS)] = None  # the declared input, or free text
    files: Annotated[Mapping[str, bytes], Option("--files", "files", RUN | JOBS)] = {}  # for the store
    skipped_files: Annotated[str | None, _NO_PART_OF_A_RESULT] = None  # a warning about those that were passed over
    # The working folder, from which the other paths start. None is the process's.
    folder: Annotated[Path | None, _NO_PART_OF_A_RESULT] = None
    config: Annotated[Path | None, Option("--config", "config", EVERYWHERE, False)] = None  # None is the runtime's own
    models: Annotated[tuple[str, ...], Option("-m", "model", EVERYWHERE)] = ()
    vibe_config: Path | None = None  # a Vibe Action configuration whose nodes serve the roles
    confirms_other_nodes: bool = True  # the operator is asked if a role has no node of its own there
    system_text: str | None = None
    concurrency: Annotated[int | None, Option("--concurrency", "concurrency", RUN | JOBS, False)] = None
    max_calls: Annotated[int | None, Option("--max-calls", "max_calls", EVERYWHERE, False)] = None
    assume_yes: Annotated[bool, Option("--yes", "yes", EVERYWHERE, False)] = False
    use_clipboard: bool = True
    warns_of_findings: Annotated[bool, _NO_PART_OF_A_RESULT] = True
    is_recorded: Annotated[bool, Option("--no-record", "record", RUN | JOBS, False)] = True  # in the user's journal
    # Whose replies answer identical requests: a run's, those of the file's `last` run, or `any`.
    reuse: Annotated[str | None, Option("--reuse", "reuse", RUN | BATCH, False)] = None
    origin: Annotated[Origin | None, _NO_PART_OF_A_RESULT] = None
    output: Annotated[Path | None, Option("--output", "output", RUN | RESUME, False)] = None  # for the declared output
    keeps_output: Annotated[bool, _NO_PART_OF_A_RESULT] = False  # with no `output`, it goes into the run's own folder
    save: Annotated[Path | None, Option("--save", "save", RUN | RESUME, False)] = None  # for the store
    recording: Annotated[Path | None, Option("--record", "record", RUN, False)] = None
    # The caller's name for it. A recorded run that has this key is resumed instead.
    key: Annotated[str | None, Option("", "run_id", RUN, False)] = None
    # The `promptforge.toml` that it began with. None is that of the program's folder.
    project: Annotated[Path | None, _NO_PART_OF_A_RESULT] = None
    fail_if: Annotated[str | None, Option("--fail-if", "fail_if", RUN | RESUME | BATCH, False)] = None
    expects_failure: Annotated[bool, Option("--expect-failure", "expect_failure", RUN, False)] = False
    max_cost: Annotated[float | None, Option("--max-cost", "max_cost", EVERYWHERE, False)] = None  # over all sessions
    is_deferred: Annotated[bool, Option("--defer", "defer", EVERYWHERE, False)] = False
    sample: Annotated[int, _NO_PART_OF_A_RESULT] = 0  # runs with different numbers never share a reply
    reuses_since: Annotated[float, _NO_PART_OF_A_RESULT] = 0  # Unix time. `any` passes over runs that started earlier
    reuses_bad_replies: Annotated[bool, _NO_PART_OF_A_RESULT] = False  # one that failed its run gets no second chance

    def locate(self, path: str | Path) -> Path:
        """Where this process finds a path of the run's."""
        if self.folder is None or self.folder == current_folder():
            return Path(path)
        return self.folder / path

    def absolute_program_path(self) -> str:
        return os.path.join(self.folder or current_folder() or "", self.program.path)

    def project_folder(self) -> str:
        """Where the search for its project starts."""
        return os.path.dirname(self.project or self.absolute_program_path())


def current_folder() -> Path | None:
    """None if it has been deleted."""
    try:
        return _as_path(os.getcwd())
    except FileNotFoundError:
        return None


@lru_cache(maxsize=1)  # every run asks several times, and making a `Path` is slow
def _as_path(folder: str) -> Path:
    return Path(folder)


class JobSpec(Struct, frozen=True):
    """What a batch or an eval takes beside the options of its runs."""

    out: Annotated[Path | None, Option("--out", "out", JOBS)] = None
    html: Annotated[Path | None, Option("--html", "html", EVAL)] = None
    column: Annotated[str | None, Option("--column", "column", JOBS)] = None
    limit: Annotated[int | None, Option("--limit", "limit", JOBS)] = None  # only the first rows run
    repeat: Annotated[int, Option("--repeat", "repeat", EVAL)] = 1
    is_fresh: Annotated[bool, Option("--fresh", "fresh", JOBS)] = False
    keeps_earlier: Annotated[bool, Option("--keep-earlier", "keep_earlier", BATCH)] = False
    temporal: Annotated[str | None, Option("--temporal", "temporal", JOBS)] = None  # the server's address
    task_queue: Annotated[str, Option("--task-queue", "task_queue", JOBS)] = "promptforge"


@cache
def options_of(spec: type[RunSpec] | type[JobSpec]) -> dict[str, Option]:
    """The declaration of every field, by its name."""
    return {name: getattr(kind, "__metadata__", [Option()])[0] for name, kind in spec.__annotations__.items()}


speaks_python = ContextVar("speaks_python", default=False)  # the Python API sets it for the length of each call


def spelled(field: str) -> str:
    """An option as a message names it: its flag, or its keyword if the caller is a Python program."""
    option = options_of(RunSpec).get(field) or options_of(JobSpec)[field]
    if not speaks_python.get():
        return option.flag
    is_switch = (RunSpec.__annotations__ | JobSpec.__annotations__)[field].__origin__ is bool
    return f"`{option.keyword}={not option.flag.startswith('--no-') if is_switch else ''}`"


def worded(for_the_command_line: str, for_python: str) -> str:
    """For a message that shows a whole command or call, or an option with its value."""
    return for_python if speaks_python.get() else for_the_command_line
