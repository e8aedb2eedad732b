"""Words an eval's report as tables and sentences, which a terminal prints as they are and Markdown escapes."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from promptforge.base.text import printable, shortened
from promptforge.base.words import cost_text, counted, dollars, duration, spending
from promptforge.jobs.evals.figures import brief
from promptforge.jobs.evals.report import Json, Report
from promptforge.runtime.files import check_report_may_go_to

USAGE_HEADINGS = ("variant", "rows", "failed", "tokens a run", "cost a run", "median call")

_MARK = "<!-- promptforge eval -->"  # starts a summary
_MOST_LINES = 5  # of one list, for each variant and score
_LONGEST_CELL, _LONGEST_REASON = 60, 200


class Table(NamedTuple):
    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]


def tables_of(report: Report) -> list[Table]:
    """Those that have any rows. Only the first two have no title."""
    usage = Table("", USAGE_HEADINGS, [usage_row(variant, report.repeat) for variant in report.variants])
    tables = [_score_table(report), usage]
    for name in report.variants[0]["scores"]:
        tables += _details(name, report)
    return [_without_empty_columns(table) for table in tables if table.rows]


def _without_empty_columns(table: Table) -> Table:
    kept = [index for index in range(len(table.headings)) if any(row[index] for row in table.rows)]
    headings, *rows = (tuple(row[index] for index in kept) for row in (table.headings, *table.rows))
    return Table(table.title, headings, rows)


def _score_table(report: Report) -> Table:
    revision = report.against["revision"] if report.against else ""
    headings = (
        "score",
        "variant",
        "mean",
        "95% interval",
        "against the first",
        f"against {revision}",
        "since last time",
    )
    moves = {} if report.against else {(own["variant"], own["score"]): own for own in report.since_last}
    rows: list[tuple[str, ...]] = []
    for name in report.variants[0]["scores"]:
        for variant in report.variants:
            score = variant["scores"][name]
            mean, interval = mean_text(score), interval_text(score)
            against = against_text(score["against"]) if report.against else ""
            move = move_text(moves.get((variant["name"], name)), variant["rows"])
            rows.append((name, variant["name"], mean, interval, difference_text(score["difference"]), against, move))
    return Table("", headings, rows)


def mean_text(score: Json) -> str:
    return f"{score['mean']:.3f}" + (f" ({counted(score['errors'], 'error')})" if score["errors"] else "")


def interval_text(score: Json) -> str:
    return "unknown" if score["low"] is None else f"{score['low']:.3f} to {score['high']:.3f}"


def difference_text(difference: Json | None) -> str:
    if not difference:
        return ""
    verdict = "within noise" if difference["within_noise"] else "higher" if difference["mean"] > 0 else "lower"
    p = difference["adjusted_p" if "adjusted_p" in difference else "p"]
    return f"{difference['mean']:+.3f}, {verdict} ({'p < 0.001' if p < 0.001 else f'p = {p:.3f}'})"


def against_text(change: Json | None) -> str:
    if not change:
        return "not compared"
    if not change["better"] and not change["worse"]:
        return "no change"
    return f"{difference_text(change)}: {change['better']:,} better, {change['worse']:,} worse"


def move_text(move: Json | None, rows: int) -> str:
    if not move:
        return ""
    change = f"{move['change']:+.3f}" if abs(move["change"]) > 1e-12 else "no change"
    return change if move["rows_then"] == rows else f"{change} (then {counted(move['rows_then'], 'row')})"


def usage_row(variant: Json, repeat: int) -> tuple[str, ...]:
    usage, runs, cost = variant["usage"], variant["rows"] * repeat, variant["cost_per_run"]
    tokens = usage["input_tokens"], usage["output_tokens"]
    return (
        variant["name"],
        f"{variant['rows']:,}" + (f" x {repeat}" if repeat > 1 else ""),
        f"{variant['failed']:,}",
        "unknown" if None in tokens else f"{tokens[0] / runs:,.0f} in, {tokens[1] / runs:,.0f} out",
        cost_text(cost),
        duration(variant["latency"]["median"]) if variant["latency"] else "unknown",
    )


def _details(name: str, report: Report) -> Iterator[Table]:
    def firsts(key: str) -> list[tuple[str, Json]]:
        """The first few of one list of each variant, with the variant's name if there are several."""
        return [
            (variant["name"] if report.variants[1:] else "", own)
            for variant in report.variants
            for own in variant["scores"][name].get(key, ())[:_MOST_LINES]
        ]

    texts = ("input", "before", "now")
    rows: list[tuple[str, ...]] = [
        (variant, str(own["row"]), *(_cell(own[key]) for key in texts), _cell(own["reason"] or "", _LONGEST_REASON))
        for variant, own in firsts("broken_rows")
    ]
    yield Table(f"Rows that fell furthest in {name}:", ("variant", "row", *texts, "reason"), rows)
    rows = [
        (variant, side_text(own["expected"]), side_text(own["got"]), f"{own['rows']:,}")
        for variant, own in firsts("confusions")
    ]
    yield Table(f"Commonest confusions in {name}:", ("variant", "expected", "got", "rows"), rows)
    rows = [
        (variant, _cell(own["label"]), f"{own['recall']:.3f}", f"{own['rows']:,}")
        for variant, own in firsts("recall")
        if own["recall"] < 1
    ]
    yield Table(f"Labels with the lowest recall in {name}:", ("variant", "label", "recall", "rows"), rows)
    rows = [
        (variant, str(own["row"]), brief(own["value"]), _cell(own["reason"], _LONGEST_REASON))
        for variant, own in firsts("reasons")
    ]
    yield Table(f"The judge's reasons for the lowest in {name}:", ("variant", "row", "score", "reason"), rows)


def side_text(value: object) -> str:
    """Quotes show a difference that lies only in spaces."""
    if isinstance(value, str) and (not value or value != value.strip()):
        return _cell(repr(value))
    return "(nothing)" if value is None else _cell(value)


def _cell(value: object, longest: int = _LONGEST_CELL) -> str:
    return printable(shortened(" ".join(brief(value).split()), longest))


def conclusions(report: Report) -> Iterator[str]:
    for name, score in report.variants[0]["scores"].items():
        if score.get("labels"):
            own = ", ".join(f"{variant['scores'][name]['judge_mean']:.3f}" for variant in report.variants)
            share = f"{score['agreement']:.0%} of {counted(score['labels'], 'row')}"
            text = f"The judge of {name} agrees with people on {share}."
            yield text + (f" By itself it gives {own}, which their labels correct." if score["is_corrected"] else "")
    if report.choice:
        yield from _choice_text(report.choice, bool(report.require))
    yield paid_now(report.paid)


def paid_now(paid: Json) -> str:
    calls = paid["calls"]
    return f"Paid now: {counted(calls, 'model call')}, {spending(paid)}" if calls else "Paid now: nothing"


def _choice_text(choice: Json, has_requirements: bool) -> Iterator[str]:
    cost = choice["cost_per_1000_rows"]
    price = "" if cost is None else f", at {dollars(cost)} for 1,000 rows"
    best = f"Best in {choice['score']}{' of those that meet `require`' if has_requirements else ''}: {choice['best']}"
    if not choice["within_noise"]:
        yield f"{best}{price}. No other is within noise of it."
        return
    yield f"{best}. Within noise of it: {'; '.join(choice['within_noise'])}."
    yield f"Cheapest of these: {choice['cheapest']}{price}." if price else "Not all of their costs are known."


def caveats(report: Report) -> Iterator[str]:
    """A missing label is the same for all variants, so it is told once."""
    for variant in report.variants:
        is_zero = all(score["failed_as"] == 0 for score in variant["scores"].values())
        for problem in variant["problems"]:
            rows = f"{problem['row']}" + (f" and {problem['count'] - 1:,} more" if problem["count"] > 1 else "")
            cause = problem["message"] if problem["score"] else f"the run failed: {problem['message']}"
            cause += f"\n  hint: {problem['hint']}" if problem["hint"] else ""
            if not problem["is_left_out"]:
                yield f"{variant['name']}, row {rows}, counted as {0 if is_zero else 'the worst score'}: {cause}"
            elif variant is report.variants[0]:
                yield f"Row {rows}, left out of {problem['score']}: {cause}"
    yield from report.notes


def failings(report: Report) -> list[str]:
    return [f"error: {text}" for text in report.errors] + [f"Not met: {text}" for text in report.unmet]


def check_markdown(path: Path) -> None:
    check_report_may_go_to(path, re.compile(_MARK.encode()), "summary")


def markdown_of(report: Report, name: str) -> str:
    verdict = "could not be decided" if report.errors else "failed" if report.unmet else "passed"
    blocks = [f"{_MARK}\n### {_code(name)} {verdict}", _fenced(failings(report))]
    for table in tables_of(report):
        blocks += [_code(table.title), _markdown_table(table)]
    blocks += [_fenced(conclusions(report)), _fenced(caveats(report))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_table(table: Table) -> str:
    rows = [[_code(cell).replace("|", "\\|") for cell in row] for row in (table.headings, *table.rows)]
    rows.insert(1, ["---"] * len(table.headings))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _code(text: str) -> str:
    """Anything but plain words and figures goes in a code span, the only place where GitHub links and pings nothing."""
    text = printable(" ".join(text.split()))
    if re.fullmatch(r"(?:[A-Za-z ,%()=]|[+-]?\$?\d[\d,.]*| < |:(?= |$))*+", text):
        return text
    ticks = _ticks_around(text, 1)
    # After a backslash, the escape that a table needs for a bar would itself be escaped by some parsers.
    return f"{ticks} {text} {ticks}".replace("\\|", "\\ |")


def _fenced(lines: Iterable[str]) -> str:
    text = printable("\n".join(lines))
    return f"{_ticks_around(text, 3)}text\n{text}\n{_ticks_around(text, 3)}" if text else ""


def _ticks_around(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
