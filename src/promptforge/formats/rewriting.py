"""Puts a model's text into a program as prose, so that it can never be read as anything else.

The text is not escaped or cleaned. The file is parsed again with it, and is refused unless all else is as it was.
"""

import os
import unicodedata
from collections import Counter
from pathlib import Path

from promptforge.base.text import trim
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.silencing import MARK
from promptforge.contract.source import read_source
from promptforge.formats import examine, load_program

_INVISIBLE = ("Cc", "Cf", "Cs", "Zl", "Zp")  # categories of character, which a reader of the diff would not see
_ORDINARY = "\n\t\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"  # some scripts need the last two


class RewriteError(Exception):
    """Its text completes "The rewrite was dropped, because", for a person or for the model that wrote it."""


def with_prose(program: Program, index: int, text: str, path: Path, limits: Limits) -> Program:
    """The program with this text for one of its `prose_blocks`, as if it were saved at `path`, in the same folder."""
    old, text = program.prose_blocks[index], trim(text.replace("\r\n", "\n"))
    if not text:
        raise RewriteError("it is empty")
    if any(unicodedata.category(character) in _INVISIBLE for character in set(text) - set(old.text + _ORDINARY)):
        raise RewriteError("it holds invisible characters")
    if text.count(MARK) > old.text.count(MARK):
        raise RewriteError("it holds a comment that silences `check`")
    source = program.source_with_prose(index, text, limits)
    if source is None:
        raise RewriteError("it holds a heading, a line of dashes, a Lua fence or an unclosed block")
    try:
        rewritten = _loaded_as(path, source, program, limits)
    except PromptError as error:
        raise RewriteError(f"it fails `check`: {error.message}") from None
    if rewritten.prose_blocks[index].placeholders != old.placeholders:
        listed = ", ".join(old.placeholders)
        raise RewriteError(f"its placeholders must be {listed}, in that order" if listed else "it adds a placeholder")
    _refuse_new_findings(program, rewritten, limits)
    return rewritten


def _loaded_as(path: Path, source: str, earlier: Program, limits: Limits) -> Program:
    """The files that it uses are as `earlier` has them, though they may have been edited since."""
    texts = {os.path.normpath(earlier.path_of(file)): text for file, text in earlier.sources.items()}
    texts[os.path.normpath(path)] = source
    return load_program(path, limits, lambda used: texts.get(os.path.normpath(used)) or read_source(used, limits))


def _refuse_new_findings(program: Program, rewritten: Program, limits: Limits) -> None:
    before, after = (examine(own.source, own.path, limits).findings for own in (program, rewritten))
    new_codes = Counter(finding.code for finding in after) - Counter(finding.code for finding in before)
    for finding in after:
        if finding.code in new_codes:
            raise RewriteError(f"it fails `check`: {finding.message}")
