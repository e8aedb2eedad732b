"""Writes a file's recorded runs as a data set, for people to label and an eval to read."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from promptforge.base.json import to_json
from promptforge.contract.errors import PromptError, usage_error
from promptforge.documents.tables.table import distinct
from promptforge.jobs.data.rows import Note
from promptforge.jobs.tables import cell_of, check_destination, is_table, table_bytes
from promptforge.journal.history import History
from promptforge.journal.journal import RunSummary
from promptforge.runtime.files import save_file
from promptforge.runtime.packing import unpack_program
from promptforge.runtime.runtime import Runtime
from promptforge.runtime.verdict import data_of

_MOST_FIELDS = 1000  # a model may make up keys without end


class _Run(NamedTuple):
    id: str
    arguments: dict[str, Any]
    result: str | None
    fields: dict[str, Any]
    error: str | None


async def save_runs(runtime: Runtime, file: Path, out: Path, limit: int | None, note: Note) -> int:
    """Writes those that ended, oldest first, and gives their number. Failed ones count, or the data would flatter."""
    if os.path.lexists(out):
        raise usage_error(f"{out} exists, and may hold labels", "name another file, or remove that one first")
    found = await runtime.journal.runs_of(str(file.absolute()), None)
    ended = [run for run in found if run.status in ("done", "failed")][:limit]
    check_destination(out, len(ended))
    runs = []
    for summary in reversed(ended):
        try:
            history = await runtime.journal.history(summary)
            runs.append(_Run(*runtime.secrets(history).for_results().mask_data(list(_read(summary, history)))))
        except PromptError as error:
            note(f"Skipped run {summary.id}: {error.message}")
    if not runs:
        raise usage_error(f"no run of {file} has been recorded", "an eval's runs are left out")
    header, rows = _table_of(runs)
    if is_table(out):
        save_file(out, table_bytes(out, header, (list(map(cell_of, row)) for row in rows), None))
    else:
        objects = ({name: cell for name, cell in zip(header, row, strict=True) if cell is not None} for row in rows)
        save_file(out, b"".join(to_json(own) + b"\n" for own in objects))
    return len(runs)


def _read(run: RunSummary, history: History) -> _Run:
    data, error = data_of(history.result), run.ending.get("error")
    fields = data if isinstance(data, dict) else {}
    return _Run(run.id, _arguments_of(history), history.result, fields, error["message"] if error else None)


def _arguments_of(history: History) -> dict[str, Any]:
    """By the names of the columns that would supply them again. A binary input has no place in a table."""
    signature = unpack_program(history.spec, history.limits).signature
    given = history.spec.options.get("arguments") or {}
    if isinstance(given, str):
        named = None if signature.free_text else data_of(given)
        given = named if isinstance(named, dict) else {signature.free_text or "args": given}
    arguments = dict(given)
    if (data := history.spec.parts.get("input")) is not None:
        text = data.decode(errors="replace")
        column = signature.free_text if signature.input_is_free_text else None
        arguments[column or "input"] = text if text.encode() == data else None
    return arguments


def _table_of(runs: list[_Run]) -> tuple[list[str], list[list[Any]]]:
    """The arguments keep their names, since those tie them to the file."""
    arguments = list(dict.fromkeys(name for run in runs for name in run.arguments))
    fields = list(dict.fromkeys(name for run in runs for name in run.fields))[:_MOST_FIELDS]
    errors = ["error"] if any(run.error for run in runs) else []
    taken = {name.casefold() for name in ("run", *arguments, "result", *errors)}
    field_names = [f"data.{name}" if name.casefold() in taken else name for name in fields]
    run_name = distinct([*arguments, "run"])[-1]
    header = [run_name, *distinct([*arguments, "result", *field_names, *errors])]
    rows = [
        [run.id, *map(run.arguments.get, arguments), run.result, *map(run.fields.get, fields)]
        + ([run.error] if errors else [])
        for run in runs
    ]
    return header, rows
