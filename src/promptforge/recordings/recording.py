"""A recorded run in memory, whichever format it was read from."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from promptforge.contract.effects import Answer
from promptforge.contract.errors import PromptError
from promptforge.contract.setup import Setup
from promptforge.contract.spec import worded

SUFFIX = ".recording.yaml"

# As in "section `Check` prologue:12: " and '[string "..."]:12: '.
_LINE_NUMBER = re.compile(r"(?<=[^\s\d]):\d+: ")


@dataclass(slots=True, eq=False)
class Exchange:
    """One effect that the run asked for, and its answer."""

    chain: str
    number: int
    section: str
    kind: str
    request: Any
    answer: Answer
    is_answered: bool = True  # else the run withdrew it, or ended first

    @property
    def id(self) -> str:
        return f"{self.chain}#{self.number}"


class Failure(NamedTuple):
    """How a run failed. It has no line numbers, so that an edit elsewhere in the file leaves it the same."""

    kind: str
    message: str

    @classmethod
    def of(cls, error: PromptError) -> "Failure":
        return cls(error.kind, _LINE_NUMBER.sub(": ", error.message))

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclass(slots=True)
class Recording:
    file: Path
    folder: Path | None  # where a pipeline ran
    setup: Setup  # only what came from neither the file nor the arguments
    arguments: str | dict[str, str] | None
    input: bytes | None
    files: dict[str, bytes]  # `LEFT_OUT` for those that the run did not use
    exchanges: list[Exchange]  # in the order of delivery, then the unanswered
    result: str
    wrote: dict[str, bytes]
    failure: Failure | None = None  # then the result is empty
    files_from: Path | None = None  # the folder from which the names of the files that were left out start


def how_to_record_again() -> str:
    command = worded("promptforge run FILE --record RECORDING", "promptforge.run(FILE, record=RECORDING)")
    return f"record it again with `{command}`"
