"""Builds the page from the files in assets/. It is one HTML text, whether it is served or saved with its data.

The scripts are modules that import each other. They are joined into one, each after those that it imports, so a name
at the top level of one may not be used at the top level of another. There is no build step.

Python makes every text and figure, with the keys masked, and a script only draws them. To save a new kind of page, pass
`page_of` its data and a module like saved_run.js.
"""

import base64
import hashlib
import html
import re
from collections.abc import Hashable, Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from msgspec import Raw

from promptforge.base.json import to_json
from promptforge.journal.jobs import JobRecord
from promptforge.reports.recorded import RecordedRun
from promptforge.runtime.files import check_report_may_go_to, save_file
from promptforge.runtime.runtime import Runtime
from promptforge.view.run_view import RunView

Json = dict[str, Any]

_LABEL_FIELDS = ("title", "kind", "note", "place", "marks", "failed", "seconds", "queued", "cost", "spans")
_MOST_SAVED_RUNS, _MOST_SAVED_CHARACTERS = 2000, 20_000_000  # of the requests in an eval's page
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
# How every page of ours starts; then how those of version 0.1.0 did, which have no `generator`.
_OUR_START = re.compile(
    rb'<!doctype html>\s<html lang="en">\s<head>\s<meta charset="utf-8">\s'
    rb'(<meta name="generator" content="promptforge">|<meta http-equiv="Content-Security-Policy" '
    rb"content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-)"
)


def served_page() -> str:
    return page_of("main.js", "promptforge", None)


def run_page(run: RecordedRun) -> str:
    """A page that holds every answer that the server could give about this run."""
    view = RunView(run)
    blocks, facts = _Table(), _Table()  # many steps share some of these, which are therefore saved once

    def compact(detail: Json) -> list[Any]:
        numbers = facts.numbers_of(detail["facts"]), blocks.numbers_of(detail["blocks"])
        return [detail["title"], *numbers, detail.get("earlier"), detail["links"]]

    labels, details = [], []
    for row in range(len(run.trace.outline.rows)):
        label = view.labels.label(row)
        details.append(Raw(to_json(compact(view.details.of_row(row, label)))))
        labels.append(Raw(to_json(_compact_label(label))))
    messages = enumerate(run.history.messages)
    data = {
        "outline": view.outline(),
        "labelFields": _LABEL_FIELDS,
        "labels": labels,
        "overview": compact(view.details.of_run()),
        "details": details,
        "messages": [(own.follows, blocks.numbers_of(view.blocks.of_message(number))) for number, own in messages],
        "blocks": list(blocks.numbers),
        "facts": list(facts.numbers),
    }
    return page_of("saved_run.js", f"{view.labels.brief(run.summary.name)} · {run.summary.id}", data)


def eval_page(runtime: Runtime, record: JobRecord) -> str:
    """A page that holds every answer that the server could give about this eval, but only so many runs' requests."""
    from promptforge.view.eval_view import EvalView, exchanges_of

    view, rows, start = EvalView(runtime, record), [], 0
    missed: list[str] = []  # the runs that somebody is likeliest to look into
    others: list[str] = []
    while start is not None:
        part = view.rows(start)
        for row in part["rows"]:
            cells = list(filter(None, row["cells"]))
            is_right = all(scored["value"] for cell in cells for scored in cell["scores"])
            (others if is_right else missed).extend(cell["run"] for cell in cells if cell["run"])
            rows.append(Raw(to_json(row)))  # JSON is several times smaller
        start = part["next"]
    blocks, exchanges, size = _Table(), {}, 0
    for run in (missed + others)[:_MOST_SAVED_RUNS]:
        found = exchanges_of(runtime, run)
        size += sum(len(block.text) for block in found if block not in blocks.numbers)
        if size > _MOST_SAVED_CHARACTERS:
            break
        exchanges[run] = blocks.numbers_of(found)
    head = view.head()
    data = {"head": head, "rows": rows, "exchanges": exchanges, "blocks": list(blocks.numbers)}
    return page_of("saved_eval.js", head["summary"]["name"], data)


class _Table:
    def __init__(self) -> None:
        self.numbers: dict[Hashable, int] = {}

    def numbers_of(self, values: Iterable[Hashable]) -> list[int]:
        return [self.numbers.setdefault(value, len(self.numbers)) for value in values]


def _compact_label(label: Json) -> list[Any]:
    times = {name: round(label[name], 6) for name in ("seconds", "queued") if name in label}
    return list(map((label | times).get, _LABEL_FIELDS))


def page_of(module: str, title: str, data: Any) -> str:
    """The page that `module` draws. One with `data` may fetch nothing; one without may ask its own server.

    The data is in the page only as JSON, and the policy allows no script or style but the page's own.
    """
    style, script = _asset("page.css") + _asset("eval.css"), "".join(_scripts(module, set()))
    policy = f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src {_hash(style)}; "
    policy += f"script-src {_hash(script)}" + ("; connect-src 'self'" if data is None else "")
    json = to_json(data).decode().replace("<", "\\u003c")
    fields = {"policy": policy, "title": html.escape(title), "style": style, "script": script, "data": json}
    return Template(_asset("page.html")).substitute(fields)


def check_page_may_go_to(path: Path) -> None:
    check_report_may_go_to(path, _OUR_START, "page")


def save_page(path: Path, page: str) -> None:
    check_page_may_go_to(path)
    save_file(path, page.encode())


def _asset(name: str) -> str:
    return files("promptforge.view").joinpath("assets", name).read_text("utf-8")


def _scripts(module: str, included: set[str]) -> Iterator[str]:
    if module not in included:
        included.add(module)
        text = _asset(module)
        for imported in _IMPORT.findall(text):
            yield from _scripts(imported, included)
        yield _EXPORT.sub("", _IMPORT.sub("", text))


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
