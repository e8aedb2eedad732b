"""Two runs side by side. Calls are paired by their ids, which stay the same while the file's structure does."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import islice, zip_longest
from typing import Any

from promptforge.base.words import counted, duration
from promptforge.journal.outline import RecordedCall
from promptforge.runtime.packing import USED_FILE
from promptforge.view.blocks import Block
from promptforge.view.run_view import RunView

Json = dict[str, Any]
Line = tuple[str | None, str | None] | str  # the two sides, where None is no line; or a remark across both

CALLS_AT_ONCE = 25
_CONTEXT = 2  # equal lines around a change
_MOST_LINES = 400
_MOST_ALIGNED = 2000  # lines; aligning takes time that grows with their square


def comparison(left: RunView, right: RunView, start: int) -> Json:
    """The runs' facts and texts, and the calls that differ from number `start` on."""
    left_rows, right_rows = _rows_by_id(left), _rows_by_id(right)
    pairs = [(left_rows.get(id), right_rows.get(id)) for id in left_rows | right_rows]
    differing = [(one, other) for one, other in pairs if _call_texts(left, one) != _call_texts(right, other)]
    return {
        "runs": [left.summary(), right.summary()],
        "facts": _side_by_side(_facts(left), _facts(right)),
        "texts": _differences(_texts(left), _texts(right)),
        "callCount": len(pairs),
        "differingCount": len(differing),
        "calls": [_call_difference(left, right, *rows) for rows in differing[start : start + CALLS_AT_ONCE]],
    }


def _rows_by_id(view: RunView) -> dict[str, int]:
    """A call that was made again after a resume counts as it went last."""
    return {step.id: row for row, step in enumerate(view.run.trace.outline.rows) if isinstance(step, RecordedCall)}


def _call_at(view: RunView, row: int | None) -> RecordedCall | None:
    step = None if row is None else view.run.trace.outline.rows[row]
    return step if isinstance(step, RecordedCall) else None


def _call_texts(view: RunView, row: int | None) -> dict[str, str]:
    """What was asked and answered, without the times, tokens and failed attempts that differ in any two runs."""
    if not (call := _call_at(view, row)):
        return {}
    answer = [block for block in view.blocks.of_answer(call) if block.tone != "error"]
    texts = {"request": _joined(view.blocks.of_request(call)), "answer": _joined(answer)}
    if call.kind == "chat":
        texts["settings"] = view.blocks.block("", view.run.history.head(call), "note").text
    return texts


def _call_difference(left: RunView, right: RunView, left_row: int | None, right_row: int | None) -> Json:
    titles = [view.labels.full_title(row) for view, row in ((left, left_row), (right, right_row)) if row is not None]
    texts = _differences(_call_texts(left, left_row), _call_texts(right, right_row))
    return {"title": titles[0], "rows": [left_row, right_row], "texts": texts}


def _joined(blocks: Iterable[Block]) -> str:
    return "\n".join(f"{block.heading}: {block.text}" for block in blocks)


def _facts(view: RunView) -> dict[str, str]:
    summary = view.summary()
    facts = {"Status": summary["status"], "Time": duration(summary["seconds"]), "Usage": " · ".join(summary["facts"])}
    for role, model in view.run.history.binding.items():
        settings = (f"{name} = {value}" for name, value in model.settings.items())
        facts[view.blocks.shown(f"Role {role}")] = view.blocks.shown(
            ", ".join([model.model_id or model.name, *settings])
        )
    return facts


def _texts(view: RunView) -> dict[str, str]:
    texts = {block.heading: block.text for block in view.details.run_blocks()}
    history = view.run.history
    sources = {
        part.removeprefix(USED_FILE): history.source(part)
        for part in history.header.parts
        if part.startswith(USED_FILE)
    }
    return texts | {name: view.blocks.shown(text) for name, text in ({"the file": history.source()} | sources).items()}


def _side_by_side(left: dict[str, str], right: dict[str, str]) -> list[tuple[str, str | None, str | None]]:
    return [(name, left.get(name), right.get(name)) for name in left | right]


def _differences(left: dict[str, str], right: dict[str, str]) -> list[tuple[str, list[Line]]]:
    return [(name, changed_lines(one, other)) for name, one, other in _side_by_side(left, right) if one != other]


def changed_lines(left: str | None, right: str | None) -> list[Line]:
    sides = [[] if text is None else text.split("\n") for text in (left, right)]
    lines = list(islice(_aligned(*sides), _MOST_LINES + 1))
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], "The rest is left out."]


def _aligned(left: list[str], right: list[str]) -> Iterator[Line]:
    start = _shared_start(left, right)
    end = _shared_start(left[start:][::-1], right[start:][::-1])
    yield from _equal_lines(left[:start])
    left_middle, right_middle = left[start : len(left) - end], right[start : len(right) - end]
    matcher = SequenceMatcher(None, left_middle[:_MOST_ALIGNED], right_middle[:_MOST_ALIGNED])
    for change, left_from, left_to, right_from, right_to in matcher.get_opcodes():
        if change == "equal":
            yield from _equal_lines(left_middle[left_from:left_to])
        else:
            yield from zip_longest(left_middle[left_from:left_to], right_middle[right_from:right_to])
    if max(len(left_middle), len(right_middle)) > _MOST_ALIGNED:
        yield "The rest is left out."
    else:
        yield from _equal_lines(left[len(left) - end :])


def _shared_start(left: list[str], right: list[str]) -> int:
    shorter = min(len(left), len(right))
    return next((index for index in range(shorter) if left[index] != right[index]), shorter)


def _equal_lines(lines: list[str]) -> Iterator[Line]:
    if len(lines) <= 2 * _CONTEXT + 1:
        yield from ((line, line) for line in lines)
        return
    yield from ((line, line) for line in lines[:_CONTEXT])
    yield counted(len(lines) - 2 * _CONTEXT, "equal line")
    yield from ((line, line) for line in lines[-_CONTEXT:])
