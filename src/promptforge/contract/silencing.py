"""Comments that silence findings: `promptforge-ignore: CODE, CODE` for some lines, and `promptforge-ignore-file:`.

Each format finds its own comments, so that a string or a quoted example that only looks like one does nothing.
"""

import re
import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from promptforge.contract.errors import Finding, did_you_mean
from promptforge.contract.finding_codes import CODES, NEVER_SILENCED

MARK = "promptforge-ignore"
DIRECTIVE = rf"[ \t]*+{MARK}(?![\w])"  # what follows the sign that opens the comment

_CODES = re.compile(rf"{MARK}(?P<whole_file>-file)?:?[ \t]*+(?P<codes>\w[\w-]*+(?:[ \t]*+,[ \t]*+\w[\w-]*+)*+)?")
_ONLY_A_COMMENT = re.compile(r"\s*+(?:#|--|<!--)" + DIRECTIVE)
_MOST_COMMENTS = 2000  # of one text, since each finding is held against them all
_MOST_FAULTS = 100


class Comment(NamedTuple):
    line: int
    codes: dict[str, int]  # with the column of each; "" stands for a comment that names none
    covers: range  # of lines


class Silencer:
    def __init__(self, comments: Iterable[Comment] = ()) -> None:
        self._comments = list(comments)
        self._covered: dict[str, set[range]] = defaultdict(set)
        for comment in self._comments:
            for code in comment.codes.keys() - NEVER_SILENCED:
                self._covered[code].add(comment.covers)

    def unsilenced(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        for finding in findings:
            if not any((finding.line or 1) in lines for lines in self._covered.get(finding.code, ())):
                yield finding

    def faults(self) -> Iterator[Finding]:
        """A finding for each code in the comments that silences nothing."""
        named = ((comment.line, column, code) for comment in self._comments for code, column in comment.codes.items())
        faults = (_fault(*each) for each in named if each[2] not in CODES or each[2] in NEVER_SILENCED)
        return self.unsilenced(islice(faults, _MOST_FAULTS))


def _fault(line: int, column: int, code: str) -> Finding:
    if code in NEVER_SILENCED:
        message, hint = f"`{code}` cannot be silenced", "fix the mistake, and remove this code"
    else:
        message = f"no finding has the code `{code[:80]}`" if code else "this comment names no code"
        hint = did_you_mean(code, CODES) or f"write `{MARK}: CODE`, with the code that `promptforge check` prints"
    return Finding("warning", message, line, column, hint, code="unknown-code")


def comments_at(
    text: str, offsets: Iterable[int], first_line: int, whole_file: range, covers_indented: bool = False
) -> Iterator[Comment]:
    """Reads the comments that open at these offsets of `text`, which has LF line ends and starts at `first_line`.

    A comment covers its own line. One that stands alone also covers the next line that has something else.
    """
    lines = text.split("\n")
    starts = [0, *(found.end() for found in re.finditer("\n", text))]
    end_of_indented = cache(partial(_end_of_indented, lines))
    filled = [row for row, line in enumerate(lines) if not _is_empty(line)] + [len(lines) - 1]
    for offset in islice(offsets, _MOST_COMMENTS):
        row = bisect_right(starts, offset) - 1
        last = filled[bisect_left(filled, row)]
        found = _CODES.search(lines[row], offset - starts[row])
        assert found
        if covers_indented:
            last = end_of_indented(last)
        named = re.finditer(r"[\w-]+", found["codes"] or "")
        codes = {code[0]: found.start("codes") + code.start() + 1 for code in named} or {"": found.start() + 1}
        covers = whole_file if found["whole_file"] else range(first_line + row, first_line + last + 1)
        yield Comment(first_line + row, codes, covers)


def _is_empty(line: str) -> bool:
    return not line.strip() or bool(_ONLY_A_COMMENT.match(line))


def _end_of_indented(lines: Sequence[str], row: int) -> int:
    """The last of the lines that belong to the YAML key or list entry at `row`."""
    indent = len(lines[row]) - len(lines[row].lstrip())
    is_key = not lines[row].lstrip().startswith("- ")
    for below in range(row + 1, len(lines)):
        content = lines[below].lstrip()
        own_indent = len(lines[below]) - len(content)
        is_its_entry = is_key and own_indent == indent and content.startswith("- ")  # a list need not be indented
        if content and not content.startswith("#") and own_indent <= indent and not is_its_entry:
            return below - 1
    return len(lines) - 1


def yaml_silencer(source: str) -> Silencer:
    """For a whole YAML file, as it was saved."""
    text = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return Silencer(yaml_comments(text, 1, whole_file=range(1, sys.maxsize)))


def yaml_comments(text: str, first_line: int, whole_file: range) -> Iterator[Comment]:
    """`text` is valid YAML with LF line ends."""
    if MARK not in text:
        return iter(())
    from promptforge.base.yaml_reader import comment_offsets

    directive = re.compile("#" + DIRECTIVE)
    offsets = (offset for offset in comment_offsets(text) if directive.match(text, offset))
    return comments_at(text, offsets, first_line, whole_file, covers_indented=True)
