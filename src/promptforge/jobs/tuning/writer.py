"""What the writer is shown and told, and the limits on what it writes. Its own prompt is `writer.md`."""

import re
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from promptforge.base.text import unfenced
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program, ProseBlock
from promptforge.formats import parse_program
from promptforge.formats.rewriting import RewriteError
from promptforge.jobs.data.rows import Row

_ROOM_TO_GROW = 1500  # characters. A longer block may double
_ROOM_AFTER_A_PLACEHOLDER = 100  # a provider's cache ends at the first text that varies
_LONGEST_QUOTE = 60  # characters of a row
_LONGEST_SHOWN = 3000  # characters of one request or reply
_THIS_BLOCK = "[the block]"


class Example(NamedTuple):
    """What one block led to on one row."""

    request: str  # the block's own
    reply: str
    outcome: dict[str, str]  # the score, and whichever of result, error, expected value and reason there are


def writer_program(folder: Path, limits: Limits) -> Program:
    """It is taken to lie in the eval's folder, so that it has the models of that project."""
    source = files(__package__).joinpath("writer.md").read_text("utf-8")
    return parse_program(source, str(folder / "tuning-writer.md"), limits)


def request_for(block: ProseBlock, original: ProseBlock, examples: Sequence[Example], fault: str | None) -> Row:
    """The writer's arguments. `fault` is that of its last try."""
    rules = [f"The new block may have {_longest(original):,} characters at most."]
    if block.placeholders:
        listed = ", ".join(block.placeholders)
        rules.append(f"Keep these placeholders exactly, in this order, and add none: {listed}.")
        rules.append("Put all that you add above the first of them.")
    rules.append("Use no curly braces that the block does not have already.")
    if fault:
        rules.append(f"Your last try was dropped, because {fault}.")
    rows = [_shown(number, example, block) for number, example in enumerate(examples, 1)]
    return Row({"block": block.text, "rules": " ".join(rules), "rows": "\n\n".join(rows)})


def text_in(reply: str) -> str:
    """Models often leave the tags out, or put a fence in their place."""
    _, opener, rest = reply.rpartition("<block>")
    if opener and "</block>" not in rest:
        raise RewriteError("it does not end in </block>")
    return unfenced(rest.partition("</block>")[0])


def check_rewrite(new: ProseBlock, original: ProseBlock, known: Iterable[str], examples: Sequence[Example]) -> None:
    """Raises `RewriteError` for one that swells, spoils the cache or quotes a row. It may quote the `known` texts."""
    if len(new.text) > _longest(original):
        raise RewriteError(f"it is longer than {_longest(original):,} characters")
    if _length_after_placeholder(new) > _length_after_placeholder(original) + _ROOM_AFTER_A_PLACEHOLDER:
        raise RewriteError("it adds text below a placeholder, where no cache can serve it")
    added = _stretches(new.text).difference(*map(_stretches, known))
    for example in examples:
        # The request has the old block's words too, which must not join up with the row's to look like a quote.
        texts = [*_without_known(example.request, known), example.reply, example.outcome.get("Expected", "")]
        if any(stretch in text for text in map(_plain, texts) for stretch in added):
            raise RewriteError("it quotes a row at length")


def _without_known(request: str, known: Iterable[str]) -> list[str]:
    pieces = [request]
    for text in filter(lambda text: len(text) >= len(_THIS_BLOCK), known):
        pieces = [part for piece in pieces for part in piece.split(text)]
    return pieces


def _longest(original: ProseBlock) -> int:
    return len(original.text) + max(_ROOM_TO_GROW, len(original.text))


def _length_after_placeholder(block: ProseBlock) -> int:
    return sum(map(len, block.fixed[1:]))


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _stretches(text: str) -> set[str]:
    plain = _plain(text)
    return {plain[start : start + _LONGEST_QUOTE] for start in range(len(plain) - _LONGEST_QUOTE + 1)}


def _shown(number: int, example: Example, block: ProseBlock) -> str:
    """The block's opening is the same in every request, so it is not paid for again."""
    opening = block.fixed[0].strip()
    request = example.request.replace(opening, _THIS_BLOCK, 1) if len(opening) > 100 else example.request
    parts = {"Request": request, "Reply": example.reply, **example.outcome}
    return "\n".join([f"Row {number}", *(f"{name}: {_without_middle(text.strip())}" for name, text in parts.items())])


def _without_middle(text: str) -> str:
    half = _LONGEST_SHOWN // 2
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:half]} […] {text[-half:]}"
