"""What `runs show` prints: first what matters most, then the steps, either whole or folded."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from heapq import nlargest
from itertools import groupby, islice
from typing import Any

from promptforge.base.json import to_json
from promptforge.base.plain_words import in_plain_words
from promptforge.base.text import shortened
from promptforge.base.words import counted, dollars, duration, spending
from promptforge.cli.exchanges import answer_lines, labelled, request_lines
from promptforge.contract.effects import TRAITS
from promptforge.contract.errors import place_text

Json = dict[str, Any]

_NOTABLE = 3  # how many of the slowest and of the dearest calls are named
_SHORT_REPORT = 60  # lines; one that fits is never folded
_FOLDED_LINES, _FOLDED_WIDTH = 12, 200  # of one part of a folded report
_FOLDED_TREE = 40
_STEPS_AT_EACH_END, _TROUBLED_STEPS = 2, 5  # of a section's steps, these stay in sight
_MARKS = {"reused": "reused", "retried": "retried", "repeated": "again after a resume"}
_LONGEST_GLIMPSE = 60


def local_time(iso: str) -> str:
    return f"{datetime.fromisoformat(iso).astimezone():%Y-%m-%d %H:%M:%S}"


def report_lines(report: Json, may_fold: bool) -> Iterator[str]:
    if may_fold and _is_long(_whole_report(report)):
        return _folded_report(report)
    return _whole_report(report)


def _is_long(lines: Iterator[str]) -> bool:
    start = list(islice(lines, _SHORT_REPORT + 1))
    return len(start) > _SHORT_REPORT or sum(map(len, start)) > _SHORT_REPORT * _FOLDED_WIDTH


def _whole_report(report: Json) -> Iterator[str]:
    for lines in _opening(report):
        yield from lines
    yield ""
    yield from _whole_tree(report["steps"])
    yield ""
    for lines in _closing(report):
        yield from lines


def _folded_report(report: Json) -> Iterator[str]:
    for lines in _opening(report):
        yield from _clipped(lines)
    if call := _call_that_matters(report):
        yield ""
        yield _step_title(call)
        yield from _clipped(f"  {line}" for line in _call_lines(call))
    yield ""
    yield from _clipped(_folded_tree(report["steps"], "", set(report["failed_at"])), _FOLDED_TREE)
    yield ""
    files = [f"store: {counted(len(report['store']), 'file')}"] if report["store"] else []
    for lines in (files, *_closing(report | {"store": {}})):
        yield from _clipped(lines)
    yield "\nThis is folded. --all prints everything, and `promptforge view` shows it in a browser."


def _clipped(lines: Iterable[str], most: int = _FOLDED_LINES) -> Iterator[str]:
    rest = iter(lines)
    yield from (shortened(line, _FOLDED_WIDTH) for line in islice(rest, most))
    if left_out := sum(1 for _ in rest):
        yield f"  ... {counted(left_out, 'more line')}"


def _opening(report: Json) -> Iterator[Iterable[str]]:
    usage, calls = report["usage"], list(_calls_in(report["steps"], None))
    requests = sum(len(call.get("attempts", ())) for call, _ in calls)
    spent = counted(usage["calls"], "model call")
    spent += f" answered, of {counted(requests, 'request')}" if requests > usage["calls"] else ""
    spent += f", {spending(usage)}" if usage["calls"] or usage.get("unanswered") else ""
    yield [
        f"Run {report['id']}: {report['name']} ({report['path']}), {report['status']}",
        f"{local_time(report['started'])}, {duration(report['seconds'])}: {spent}",
    ]
    yield [
        f"Resumed at {duration(own['at'])}, after a stop of {duration(own['stopped_seconds'])}"
        for own in report["resumes"]
    ]
    yield _failure(report)
    if len(calls) > 1:
        yield _notable_calls(calls)
    for name in ("arguments", "query"):
        yield labelled(f"{name}:", report[name]) if report[name] else ()


def _failure(report: Json) -> Iterator[str]:
    if not (error := report["error"]):
        return
    place = place_text(error.get("file"), error["line"])
    label = "waiting" if report["status"] == "waiting" else "error"
    label += f" on {place}:" if place else ":"
    yield from labelled(label, in_plain_words(error["message"], error["line"]))
    if report["failed_line"] is not None:
        yield f"  {error['line']} | {report['failed_line']}"
    if sections := [_section_name(step) for step in _failure_path(report) if step["kind"] == "section"]:
        yield f"  in {' > '.join(sections)} [{report['failed_at'][-1]}]"
    for name in ("detail", "hint"):
        yield from (f"  {line}" for line in labelled(f"{name}:", error.get(name)) if error.get(name))


def _failure_path(report: Json) -> list[Json]:
    path, steps = [], report["steps"]
    for step_id in report["failed_at"]:
        path += [step for step in steps if step["id"] == step_id][-1:]
        steps = path[-1].get("steps", [])
    return path


def _calls_in(steps: list[Json], section: Json | None) -> Iterator[tuple[Json, Json | None]]:
    for step in steps:
        yield from _calls_in(step["steps"], step) if step["kind"] == "section" else [(step, section)]


def _is_paid(call: Json) -> bool:
    return TRAITS[call["kind"]].is_paid


def _cost(call: Json) -> float:
    if not _is_paid(call) or "answer" not in call or "reused" in call:
        return 0
    return call["answer"].get("usage", {}).get("cost") or 0


def _notable_calls(calls: list[tuple[Json, Json | None]]) -> Iterator[str]:
    def named(call: Json, section: Json | None) -> str:
        return f"{call['kind']} [{call['id']}]" + (f" in {_section_name(section)}" if section else "")

    for call, section in nlargest(_NOTABLE, calls, key=lambda pair: pair[0]["seconds"]):
        yield f"slowest: {duration(call['seconds'])}, {named(call, section)}"
    for call, section in nlargest(_NOTABLE, calls, key=lambda pair: _cost(pair[0])):
        if _cost(call):
            yield f"dearest: {dollars(_cost(call))}, {named(call, section)}"


def _call_that_matters(report: Json) -> Json | None:
    """The call that failed the run, or else the dearest model call, or the slowest if no cost is known."""
    if path := _failure_path(report):
        return None if path[-1]["kind"] == "section" else path[-1]
    paid = [call for call, _ in _calls_in(report["steps"], None) if _is_paid(call)]
    return max(paid, key=lambda call: (_cost(call), call["seconds"]), default=None)


def _folded_tree(steps: list[Json], indent: str, failed_at: set[str]) -> Iterator[str]:
    """One line for each step. Of many, only those at the ends and the first that went wrong stay."""
    troubled = islice((index for index, step in enumerate(steps) if _is_troubled(step)), _TROUBLED_STEPS)
    kept = {*range(_STEPS_AT_EACH_END), *range(len(steps) - _STEPS_AT_EACH_END, len(steps)), *troubled}
    kept.update(index for index, step in enumerate(steps) if step["id"] in failed_at)
    is_few = len(steps) <= 4 * _STEPS_AT_EACH_END
    for is_kept, indexes in groupby(range(len(steps)), lambda index: is_few or index in kept):
        if not is_kept:
            yield f"{indent}... {counted(len(list(indexes)), 'more step')}"
            continue
        for step in (steps[index] for index in indexes):
            yield indent + _step_title(step) + _remark(step)
            yield from _folded_tree(step.get("steps", []), indent + "  ", failed_at)


def _is_troubled(step: Json) -> bool:
    has_trouble = "error" in step or "caught" in step or "repeated" in step or len(step.get("attempts", ())) > 1
    return has_trouble or any(map(_is_troubled, step.get("steps", ())))


def _remark(step: Json) -> str:
    if "error" in step:
        return f": {_glimpse(in_plain_words(step['error']['message']))}"
    if "caught" in step:
        return f", caught: {_glimpse(in_plain_words(step['caught'][0]))}"
    return f": {_glimpse(step['action'])}" if "action" in step else ""


def _closing(report: Json) -> Iterator[Iterable[str]]:
    if report["incomplete"]:
        yield [f"The sections, `var` and store are shown only in part: {report['incomplete']}"]
    yield (line for warning in report["warnings"] for line in labelled("warning:", warning["message"]))
    yield (line for text in report["logs"] for line in labelled("log:", text))
    for name, content in report["store"].items():
        yield labelled(f"store {name}:", content if isinstance(content, str) else "(not text)")
    if report["result"] is not None and not report["error"]:
        yield labelled("result:", report["result"])


def _whole_tree(steps: list[Json], indent: str = "") -> Iterator[str]:
    inner = indent + "  "
    for step in steps:
        yield indent + _step_title(step)
        if step["kind"] == "section":
            yield from (inner + line for line in _section_start(step))
            yield from _whole_tree(step["steps"], inner)
            yield from (inner + line for line in _section_ending(step))
        else:
            yield from (inner + line for line in _call_lines(step))


def _glimpse(text: str) -> str:
    return shortened(" ".join(text[: 10 * _LONGEST_GLIMPSE].split()), _LONGEST_GLIMPSE)


def _section_name(section: Json) -> str:
    if "member" not in section:
        return str(section["name"])
    says_more = section.get("item") not in (None, str(section["member"]))
    item = f" ({_glimpse(section['item'])})" if says_more else ""
    return f"{section['name']}, member {section['member']}{item}"


def _step_title(step: Json) -> str:
    if step["kind"] == "section":
        return f"{_section_name(step)} [{step['id']}], {_section_time(step)}"
    parts = [f"{step['kind']} [{step['id']}]", place_text(step.get("file"), step["line"]), *_call_time(step)]
    if model := step.get("model"):
        sent_as = f" ({model['id']})" if model.get("id", model["name"]) != model["name"] else ""
        parts.append(f"{step['request']['role']} = {model['name']}{sent_as}")
    if _is_paid(step) and "answer" in step:
        parts.append(spending(step["answer"].get("usage", {})))
    return ", ".join(filter(None, parts + [words for name, words in _MARKS.items() if name in step]))


def _section_time(section: Json) -> str:
    if "waiting" in section:
        return "waiting"
    if section["ended"] is None or section["status"] == "skipped":
        return str(section["status"])
    seconds = duration(section["ended"] - section["started"])
    return seconds if section["status"] == "done" else f"{section['status']} after {seconds}"


def _call_time(call: Json) -> Iterator[str]:
    attempts, seconds = call.get("attempts", ()), duration(call["seconds"])
    if call["status"] in ("failed", "rejected", "cancelled"):
        yield f"{call['status']} after {seconds}"
    elif call["status"] in ("waiting", "unanswered"):
        yield call["status"]
    else:
        yield seconds if call["status"] == "done" else f"no answer: {call['status']}"
    if attempts and call["ended"] is not None and (queued := call["ended"] - call["started"] - call["seconds"]) >= 0.01:
        yield f"queued for {duration(queued)}"
    if len(attempts) > 1:
        yield counted(len(attempts), "attempt")


def _section_start(section: Json) -> Iterator[str]:
    for name in ("action", "arguments"):
        if section.get(name):
            yield from labelled(f"{name}:", section[name])
    if ("error" in section or "caught" in section) and len(section.get("item", "")) > _LONGEST_GLIMPSE:
        yield from labelled("member:", section["item"])


def _section_ending(section: Json) -> Iterator[str]:
    for message in section.get("caught", ()):
        yield from labelled("caught:", in_plain_words(message))
    if "output" in section:
        yield from labelled("result:" if "arguments" in section else "value:", section["output"])
    if section["var"]:
        yield from labelled("var, where it changed:" if section.get("var_changes_only") else "var:", section["var"])
    if error := section.get("error"):
        yield from labelled("failed:", in_plain_words(error["message"]))


def _call_lines(call: Json) -> Iterator[str]:
    for name, value in call.get("model", {}).get("settings", {}).items():
        if name not in call["request"]:
            yield f"{name}: {to_json(value).decode()} (from the configuration)"
    yield from request_lines(call["kind"], call["request"], call.get("continues", 0))
    for number, attempt in enumerate(call.get("attempts", ()), 1):
        if "error" in attempt and attempt["error"] != call.get("error"):
            yield from labelled(f"attempt {number} failed:", _error_text(attempt["error"]))
    if "answer" in call:
        yield from answer_lines(call["kind"], call["answer"])
    elif "error" in call:
        yield from labelled("failed:", _error_text(call["error"]))
    if "rejection" in call:
        yield from labelled("rejected:", call["rejection"])
    if "stderr" in call:
        yield from labelled("standard error:", call["stderr"].rstrip("\n"))


def _error_text(error: Json) -> str:
    return "\n".join(filter(None, map(error.get, ("message", "detail"))))
