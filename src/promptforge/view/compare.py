"""Two runs side by side, the older on the left."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from promptforge.base.words import counted, duration
from promptforge.contract.fingerprint import hash_head
from promptforge.journal.outline import Outline, RecordedCall, Visit
from promptforge.runtime.packing import USED_FILE
from promptforge.view.blocks import Block, Blocks
from promptforge.view.details import role_title
from promptforge.view.pairing import Call, paired, shared_ends
from promptforge.view.run_view import RunView

Json = dict[str, Any]
Line = tuple[str | None, str | None] | str  # the two sides, where None is no line; or a remark across both

CALLS_AT_ONCE = 25
_CONTEXT = 2  # equal lines around a change
_MOST_LINES = 400
_MOST_ALIGNED = 2000  # lines; aligning takes time that grows with their square
_MEMBER_START = 100  # characters; the record has more of a member only where its arm went wrong
_UNSEEN = "These differ only in their line endings, or in a key that is masked."


class Difference(NamedTuple):
    change: str  # added, removed, changed or moved
    rows: tuple[int | None, int | None]


class _ExactBlocks(Blocks):
    """For telling whether two texts are equal. These are not masked, so they are never shown."""

    def shown(self, text: str) -> str:
        return text


def comparison(one: RunView, other: RunView, start: int) -> Json:
    """The runs' facts and texts, and the calls that differ from number `start` on."""
    left, right = sorted((one, other), key=lambda view: view.run.summary.started)
    count, differing = _differing_calls(left, right, left.run.history.row_count, right.run.history.row_count)
    return {
        "runs": [left.summary(), right.summary()],
        "facts": _side_by_side(_facts(left), _facts(right)),
        "texts": _differences(_texts(left), _texts(right)),
        "callCount": count,
        "differingCount": len(differing),
        "changes": Counter(difference.change for difference in differing),
        "calls": [_call_difference(left, right, own) for own in differing[start : start + CALLS_AT_ONCE]],
    }


@lru_cache(maxsize=1)
def _differing_calls(left: RunView, right: RunView, *_rows_read: int) -> tuple[int, list[Difference]]:
    """With the number of all calls, in which a pair counts once. It is kept for when the page asks for more."""
    left_blocks, right_blocks = _ExactBlocks(left.run), _ExactBlocks(right.run)

    def change_of(one: Call | None, other: Call | None) -> str | None:
        if not one or not other:
            return "removed" if one else "added"
        answers = _answer(left_blocks, _call_at(left, one.row)), _answer(right_blocks, _call_at(right, other.row))
        if one.request != other.request or answers[0] != answers[1]:
            return "changed"
        return "moved" if other.has_moved else None

    pairs = paired(_calls_of(left, left_blocks), _calls_of(right, right_blocks))
    differing = [
        Difference(change, (one.row if one else None, other.row if other else None))
        for one, other in pairs
        if (change := change_of(one, other))
    ]
    return len(pairs), differing


def _calls_of(view: RunView, blocks: Blocks) -> list[Call]:
    """In the order of the program. A call that was made again after a resume counts as it went last."""
    outline, history = view.run.trace.outline, view.run.history
    children = _children_in_order(outline)
    calls: dict[str, Call] = {}

    def add_calls_under(parent: int, sections: tuple[str, ...], members: tuple[str, ...]) -> None:
        arms: dict[str, tuple[str, ...]] = {}  # by chain, since an arm may go on to other sections
        for row in children.get(parent, ()):
            step = outline.rows[row]
            if isinstance(step, Visit):
                if step.member is not None and step.item is not None:
                    arms[step.chain] = (*members, step.item[:_MEMBER_START])
                add_calls_under(row, (*sections, step.name), arms.get(step.chain, members))
            else:
                settings = hash_head(history.head(step)).hex() if step.kind == "chat" else ""
                request = f"{settings}\n{_joined(blocks.of_request(step))}"
                calls[step.id] = Call(row, step.kind, sections, members, request)

    add_calls_under(-1, (), ())
    return list(calls.values())


def _children_in_order(outline: Outline) -> dict[int, list[int]]:
    """The rows under each row. A chain's sections stay together, however the chains took turns."""
    groups: dict[int, dict[str | int, list[int]]] = defaultdict(dict)
    for row, (step, parent) in enumerate(zip(outline.rows, outline.parents, strict=True)):
        groups[parent].setdefault(step.chain if isinstance(step, Visit) else row, []).append(row)
    return {parent: [row for rows in own.values() for row in rows] for parent, own in groups.items()}


def _call_at(view: RunView, row: int) -> RecordedCall:
    call = view.run.trace.outline.rows[row]
    assert isinstance(call, RecordedCall)
    return call


def _answer(blocks: Blocks, call: RecordedCall) -> str:
    """Without the times, tokens and failed attempts that differ in any two runs."""
    return _joined([block for block in blocks.of_answer(call) if block.tone != "error"])


def _call_texts(view: RunView, row: int | None, with_settings: bool) -> dict[str, str]:
    if row is None:
        return {}
    call = _call_at(view, row)
    answer = _answer(view.blocks, call) or f"({view.run.status_of(call)})"
    texts = {"request": _joined(view.blocks.of_request(call)), "answer": answer}
    if call.kind == "chat" and with_settings:
        texts["settings"] = view.blocks.block("", view.run.history.head(call), "note").text
    return texts


def _call_difference(left: RunView, right: RunView, difference: Difference) -> Json:
    sides = list(zip((left, right), difference.rows, strict=True))
    texts = _differences(*(_call_texts(view, row, None not in difference.rows) for view, row in sides))
    if difference.change == "changed" and not texts:
        texts = [("request or answer", [_UNSEEN])]
    titles = [None if row is None else view.labels.full_title(row) for view, row in sides]
    return {"change": difference.change, "titles": titles, "rows": difference.rows, "texts": texts}


def _joined(blocks: Iterable[Block]) -> str:
    return "\n".join(f"{block.heading}: {block.text}" for block in blocks)


def _facts(view: RunView) -> dict[str, str]:
    summary = view.summary()
    facts = {"Status": summary["status"], "Time": duration(summary["seconds"]), "Usage": " · ".join(summary["facts"])}
    for role, model in view.run.history.binding.items():
        settings = (f"{name} = {value}" for name, value in model.settings.items())
        facts[view.blocks.shown(role_title(role))] = view.blocks.shown(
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
    start, end = shared_ends(left, right)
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


def _equal_lines(lines: list[str]) -> Iterator[Line]:
    if len(lines) <= 2 * _CONTEXT + 1:
        yield from ((line, line) for line in lines)
        return
    yield from ((line, line) for line in lines[:_CONTEXT])
    yield counted(len(lines) - 2 * _CONTEXT, "equal line")
    yield from ((line, line) for line in lines[-_CONTEXT:])
