"""The lines of a data file: UTF-8, or UTF-16 with a byte order mark."""

import re
from collections.abc import Iterator
from pathlib import Path

from promptforge.contract.errors import PromptError, usage_error
from promptforge.documents.decoding import SAVE_AS_UTF8, encoding_of

_UNDECODABLE = re.compile("[\0\udc80-\udcff]")
_HINT = f'{SAVE_AS_UTF8}, which a spreadsheet calls "CSV UTF-8"'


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
