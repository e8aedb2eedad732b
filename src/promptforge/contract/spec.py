"""What a caller asks for in a run or a job, as frozen data, with the one declaration of each option.

A field that has an `Option` is offered by the command line and by Python. Records and Temporal carry every field. A
field counts in the identity of a job's results unless its declaration says otherwise.
"""

import os
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, NamedTuple, get_args

from msgspec import Struct

from promptforge.contract.program import Arguments, Program

RUN = frozenset({"run"})  # and `do`
DRY_RUN = frozenset({"dry_run"})  # Python's. The command line's is an option of `run`
RESUME = frozenset({"resume"})
BATCH = frozenset({"batch"})
EVAL = frozenset({"eval"})
TUNE = frozenset({"tune"})
UPDATE = frozenset({"update"})  # recording again
SERVE = frozenset({"serve"})
JOBS = BATCH | EVAL
NEW_RUNS = RUN | DRY_RUN | JOBS
EVERYWHERE = NEW_RUNS | RESUME | UPDATE

ANY = "any"  # as `reuse`


class Option(NamedTuple):
    """The field's type gives the kind of value: a `bool` is a switch, an `int` a count, and a `float` dollars."""

    flag: str = ""  # a field with neither a flag nor a keyword is set only by our own code
    keyword: str = ""
    commands: frozenset[str] = frozenset()
    help: str = ""
    metavar: str | None = None
    shapes_result: bool = True
    least: int = 1  # of a count
    long_flag: str = ""  # if `flag` is a single letter
    is_only_for_prompts: bool = False  # so `run` leaves the flag to a pipeline, which may have one of that name


_NO_PART_OF_A_RESULT = Option(shapes_result=False)


class Origin(Struct, frozen=True, forbid_unknown_fields=True):
    """With an earlier run's origin, an unchanged file makes the same requests as it did then."""

    seed: str
    started_ms: int
    execution: str


class RunSpec(Struct, frozen=True, forbid_unknown_fields=True):
    """Records hold these fields by name. So none is ever renamed, and a new one's default is what older runs did."""

    # fmt: off
    program: Program
    arguments: Annotated[Arguments, Option(
        "-a", "args", NEW_RUNS | TUNE, "A declared argument.", "NAME=VALUE", long_flag="--arg"
    )] = None
    input: Annotated[bytes | None, Option(
        "--input", "input", NEW_RUNS | TUNE, "The declared input, or a pipeline's query; - is standard input.", "PATH"
    )] = None
    files: Annotated[Mapping[str, bytes], Option(
        "--files", "files", NEW_RUNS | TUNE, "A file or folder to put in the store.", "PATH"
    )] = {}
    skipped_files: Annotated[str | None, _NO_PART_OF_A_RESULT] = None  # a warning about those that were passed over
    # The working folder, from which the other paths start. None is the process's.
    folder: Annotated[Path | None, _NO_PART_OF_A_RESULT] = None
    config: Annotated[Path | None, Option(
        "--config", "config", EVERYWHERE | SERVE | TUNE,
        "The configuration file, or a promptforge.toml to trust for this command.", shapes_result=False,
    )] = None  # None is the runtime's own
    models: Annotated[tuple[str, ...], Option(
        "-m", "model", EVERYWHERE | SERVE | TUNE, "The model for every role, or for one.", "[ROLE=]MODEL",
        long_flag="--model",
    )] = ()
    vibe_config: Path | None = None  # a Vibe Action configuration whose nodes serve the roles
    confirms_other_nodes: bool = True  # the operator is asked if a role has no node of its own there
    system_text: str | None = None
    concurrency: Annotated[int | None, Option(
        "--concurrency", "concurrency", NEW_RUNS | SERVE | TUNE, "How many arms, tasks or items run at once.",
        shapes_result=False,
    )] = None
    max_calls: Annotated[int | None, Option(
        "--max-calls", "max_calls", EVERYWHERE | SERVE | TUNE, "The most model calls that a run may make.",
        shapes_result=False, least=0,
    )] = None
    assume_yes: Annotated[bool, Option(
        "--yes", "yes", EVERYWHERE | SERVE | TUNE, "Agree in advance to everything that asks first.",
        shapes_result=False,
    )] = False
    use_clipboard: bool = True
    warns_of_findings: Annotated[bool, _NO_PART_OF_A_RESULT] = True
    is_recorded: Annotated[bool, Option(
        "--no-record", "record", RUN | JOBS | SERVE, "Keep no record of the run, so it cannot be resumed.",
        shapes_result=False,
    )] = True
    reuse: Annotated[str | None, Option(
        "--reuse", "reuse", RUN | BATCH, "Take the replies to identical model requests from RUN, `last` or `any`.",
        "RUN", shapes_result=False,
    )] = None
    origin: Annotated[Origin | None, _NO_PART_OF_A_RESULT] = None
    output: Annotated[Path | None, Option(
        "--output", "output", RUN | RESUME, "Where to write the prompt's declared output.", shapes_result=False
    )] = None
    keeps_output: Annotated[bool, _NO_PART_OF_A_RESULT] = False  # with no `output`, it goes into the run's own folder
    save: Annotated[Path | None, Option(
        "--save", "save", RUN | RESUME, "Write the store's files here, after a failure too.", "DIR", shapes_result=False
    )] = None
    recording: Annotated[Path | None, Option(
        "--record", "record", RUN, "Write a recording of the run, to replay as a test.", "FILE", shapes_result=False
    )] = None
    # The caller's name for it. A recorded run that has this key is resumed instead.
    key: Annotated[str | None, Option("", "run_id", RUN, shapes_result=False)] = None
    # The `promptforge.toml` that it began with. None is that of the program's folder.
    project: Annotated[Path | None, _NO_PART_OF_A_RESULT] = None
    fail_if: Annotated[str | None, Option(
        "--fail-if", "fail_if", RUN | DRY_RUN | RESUME | BATCH,
        "Exit with status 3 if this Lua expression over `result` and `data` holds.", "EXPR", shapes_result=False,
    )] = None
    expects_failure: Annotated[bool, Option(
        "--expect-failure", "expect_failure", RUN, "With --record: keep a failure as the test.", shapes_result=False
    )] = False
    max_cost: Annotated[float | None, Option(
        "--max-cost", "max_cost", EVERYWHERE | TUNE, "Stop, resumably, before model calls cost more in all.",
        shapes_result=False,
    )] = None
    is_deferred: Annotated[bool, Option(
        "--defer", "defer", EVERYWHERE, "Send model calls through the provider's batch API: half the price, but hours.",
        shapes_result=False,
    )] = False
    sample: Annotated[int, _NO_PART_OF_A_RESULT] = 0  # runs with different numbers never share a reply
    reuses_since: Annotated[float, _NO_PART_OF_A_RESULT] = 0  # Unix time. `any` passes over runs that started earlier
    reuses_bad_replies: Annotated[bool, _NO_PART_OF_A_RESULT] = False  # one that failed its run gets no second chance
    seed: Annotated[int | None, Option(
        "--seed", "seed", NEW_RUNS | SERVE | TUNE, "Make `math.random` repeat for the same arguments and files.",
        least=0, is_only_for_prompts=True,
    )] = None
    embeddings: Annotated[str | None, Option(
        "--embeddings", "embeddings", EVERYWHERE | SERVE | TUNE,
        "Search files by meaning too, with this embedding model.", "MODEL", is_only_for_prompts=True,
    )] = None
    # An eval's row, which no search may find in a table: its longest input, and then its cells that are no input.
    held_out: Annotated[tuple[str, ...], _NO_PART_OF_A_RESULT] = ()
    unread: Annotated[tuple[str, ...], _NO_PART_OF_A_RESULT] = ()  # warnings about a document that it got as text
    key_covers_input: Annotated[bool, _NO_PART_OF_A_RESULT] = False  # as a job's keys do
    # fmt: on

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
    """What a batch, an eval or a tuning takes beside the options of its runs."""

    # fmt: off
    out: Annotated[Path | None, Option(
        "--out", "out", JOBS, "Write each row's result here: .jsonl, .csv or .xlsx.", "FILE"
    )] = None
    html: Annotated[Path | None, Option(
        "--html", "html", EVAL, "Write one page with the scores and the rows.", "FILE"
    )] = None
    markdown: Annotated[Path | None, Option(
        "--markdown", "markdown", EVAL, "Write a summary for a pull request.", "FILE"
    )] = None
    against: Annotated[str | None, Option(
        "--against", "against", EVAL, "Also run the files as this git revision has them, and fail if a score fell.",
        "REV",
    )] = None
    column: Annotated[str | None, Option(
        "--column", "column", JOBS | TUNE, "The column with the input, the query or the argument string.", "NAME"
    )] = None
    file_column: Annotated[str | None, Option(
        "--file-column", "file_column", BATCH, "The column that names each row's file, from the data's folder.", "NAME"
    )] = None
    limit: Annotated[int | None, Option("--limit", "limit", JOBS | TUNE, "Run only the first N rows.")] = None
    repeat: Annotated[int, Option("--repeat", "repeat", EVAL, "Run each row N times.")] = 1
    is_fresh: Annotated[bool, Option("--fresh", "fresh", JOBS | TUNE, "Start again, and pay for new replies.")] = False
    keeps_earlier: Annotated[bool, Option(
        "--keep-earlier", "keep_earlier", BATCH, "Keep the successes from before FILE or these options changed."
    )] = False
    temporal: Annotated[str | None, Option(
        "--temporal", "temporal", JOBS, "Hand the rows to workers through this Temporal server.", "HOST:PORT"
    )] = None
    task_queue: Annotated[str, Option(
        "--task-queue", "task_queue", JOBS, "Temporal's queue for the rows.", "NAME"
    )] = "promptforge"
    writer: Annotated[str | None, Option(
        "--writer", "writer", TUNE, "The model that rewrites the prose.", "MODEL"
    )] = None
    # fmt: on


@cache
def options_of(spec: type[RunSpec] | type[JobSpec]) -> dict[str, Option]:
    """The declaration of every field, by its name."""
    return {name: getattr(kind, "__metadata__", [Option()])[0] for name, kind in spec.__annotations__.items()}


def option_of(field: str) -> Option:
    return options_of(RunSpec).get(field) or options_of(JobSpec)[field]


@cache
def options_for(command: frozenset[str]) -> dict[str, Option]:
    """The options that a command takes, by their fields."""
    every = options_of(JobSpec) | options_of(RunSpec)
    return {field: option for field, option in every.items() if command <= option.commands}


@cache
def value_type(field: str) -> object:
    """The type of an option's field, without `| None`."""
    declared = (RunSpec.__annotations__ | JobSpec.__annotations__)[field].__origin__
    return get_args(declared)[0] if type(None) in get_args(declared) else declared


speaks_python = ContextVar("speaks_python", default=False)  # the Python API sets it for the length of each call


def spelled(field: str) -> str:
    """An option as a message names it: its flag, or its keyword if the caller is a Python program."""
    option = option_of(field)
    if not speaks_python.get():
        return option.flag
    value = not option.flag.startswith("--no-") if value_type(field) is bool else ""
    return f"`{option.keyword}={value}`"


def try_again() -> str:
    return worded("run the command again", "call it again")


def worded(for_the_command_line: str, for_python: str) -> str:
    """For a message that shows a whole command or call, or an option with its value."""
    return for_python if speaks_python.get() else for_the_command_line
