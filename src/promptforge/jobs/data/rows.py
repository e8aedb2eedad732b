"""One row of a data set, and the lines of a data file: UTF-8, or UTF-16 with a byte order mark."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import pairwise
from pathlib import Path
from typing import Any

from promptforge.contract.errors import PromptError, usage_error
from promptforge.documents.decoding import SAVE_AS_UTF8, encoding_of

Note = Callable[[str], None]  # tells the user what was passed over

_UNDECODABLE = re.compile("[\0\udc80-\udcff]")
_HINT = f'{SAVE_AS_UTF8}, which a spreadsheet calls "CSV UTF-8"'


@dataclass(slots=True)
class Row:
    values: dict[str, Any] = field(default_factory=dict)  # by input
    line: int | None = None  # where it starts in a data file
    file: str | None = None  # its name in a folder
    fault: PromptError | None = None  # why it cannot run
    columns: dict[str, Any] = field(default_factory=dict)  # all its own cells as written, in the file's order

    def digest(self) -> int:
        """Stands for what the run would be given, however the data file spells it."""
        return digest(self.file, sorted(self.values.items()), bool(self.fault))


Rows = Iterator[Row]


def digest(*parts: object) -> int:
    return int.from_bytes(blake2b(ascii(parts).encode(), digest_size=8).digest())


def repeated_among(digests: Iterable[int]) -> set[int]:
    return {first for first, second in pairwise(sorted(digests)) if first == second}


def text_lines(path: Path) -> Iterator[str]:
    """Each ends in a line feed, whatever the file has. A file in another encoding is refused."""
    with path.open("rb") as start:
        encoding = encoding_of(start.read(4))
    try:
        with path.open(encoding=encoding, errors="surrogateescape") as file:
            for number, line in enumerate(file, 1):
                if _UNDECODABLE.search(line):
                    raise _not_text(line, number)
                yield line.lstrip("\ufeff")  # files that were joined have a mark at the start of each
    except UnicodeDecodeError as error:
        raise usage_error(f"the file is not {encoding.upper()} text: {error.reason}", _HINT) from None


def _not_text(line: str, number: int) -> PromptError:
    message = "the file is not UTF-8 text"
    if "\0" in line:
        message += ": it has a NUL character, as a workbook does, or UTF-16 with no byte order mark"
    return PromptError("Usage", message, line=number, hint=_HINT)
