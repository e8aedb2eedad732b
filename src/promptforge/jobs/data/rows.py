"""One row of a data set."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import pairwise
from typing import Any

from promptforge.contract.errors import PromptError

Note = Callable[[str], None]  # tells the user what was passed over


@dataclass(slots=True)
class Row:
    values: dict[str, Any] = field(default_factory=dict)  # by input
    line: int | None = None  # where it starts in a data file
    file: str | None = None  # its name in a folder
    fault: PromptError | None = None  # why it cannot run
    columns: dict[str, Any] = field(default_factory=dict)  # all its own cells as written, in the file's order
    modified: float | None = None  # when its file was, if that is a document whose text is among the values
    unread: tuple[str, ...] = ()  # warnings about a file whose text is among the values
    has_semicolons: bool = False  # between its cells, whose numbers may then have a decimal comma

    def digest(self) -> int:
        """Stands for what the run would be given, however the data file spells it."""
        return digest(self.file, sorted(self.values.items()), bool(self.fault))


Rows = Iterator[Row]


def digest(*parts: object) -> int:
    return int.from_bytes(blake2b(ascii(parts).encode(), digest_size=8).digest())


def repeated_among(digests: Iterable[int]) -> set[int]:
    return {first for first, second in pairwise(sorted(digests)) if first == second}
