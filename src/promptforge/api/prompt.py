"""The file that a call names: read for that call, or parsed once as a `Prompt` for many runs."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from promptforge.api.options import (
    Arguments,
    Options,
    StrPath,
)
from promptforge.api.result import Data, Result, in_python_terms
from promptforge.base.threads import in_thread
from promptforge.config.reader import config_for_reading
from promptforge.config.settings import Config
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.spec import RunSpec
from promptforge.formats import load_program
from promptforge.runtime.options import Given, run_spec
from promptforge.runtime.runtime import Runtime

if TYPE_CHECKING:
    from promptforge.api.stream import Stream


@dataclass(frozen=True, slots=True)
class Prompt:
    """A prompt or a pipeline, for any number of runs in any threads."""

    name: str
    path: str
    _program: Program = field(repr=False)
    _config: str | None = field(repr=False)

    def run(
        self, args: Arguments = None, *, output_type: type[Data] | None = None, **options: Unpack[Options]
    ) -> Result[Data]:
        from promptforge.api import run

        return run(self, args, output_type=output_type, **options)

    async def arun(
        self, args: Arguments = None, *, output_type: type[Data] | None = None, **options: Unpack[Options]
    ) -> Result[Data]:
        from promptforge.api import arun

        return await arun(self, args, output_type=output_type, **options)

    def astream(
        self, args: Arguments = None, *, output_type: type[Data] | None = None, **options: Unpack[Options]
    ) -> "Stream[Data]":
        from promptforge.api import astream

        return astream(self, args, output_type=output_type, **options)


def load(file: StrPath, *, config: StrPath | None = None) -> Prompt:
    """Reads and parses `file`. `config` becomes the default for its runs."""
    config_path = os.path.abspath(os.path.expanduser(config)) if config else None
    with in_python_terms():
        limits = config_for_reading(Path(config_path) if config_path else None, Path(file).parent).limits
        program = load_program(Path(file), limits)
    return Prompt(program.name, program.path, program, config_path)


def file_and_config(file: StrPath | Prompt, config: StrPath | None) -> tuple[Path | Program, StrPath | None]:
    """A loaded prompt brings its own configuration, unless the call names one."""
    return (file._program, config or file._config) if isinstance(file, Prompt) else (Path(file), config)


async def config_and_program(runtime: Runtime, file: Path | Program) -> tuple[Config, Program]:
    config = runtime.config_in(Path(file if isinstance(file, Path) else file.path).parent)
    return config, load_program(file, config.limits) if isinstance(file, Path) else file


async def spec_for(program: Program, given: Given, limits: Limits) -> RunSpec:
    if given.get("files"):  # a folder may take long to read
        return await in_thread(run_spec, program, given, limits)
    return run_spec(program, given, limits)
