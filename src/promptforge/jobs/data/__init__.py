"""A data set: a table, a JSON Lines file or a folder of files."""

import os
import stat
from array import array
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.plugins import FILES
from promptforge.contract.spec import RunSpec, spelled, worded
from promptforge.documents.inputs import input_text
from promptforge.documents.tables import JSON_LINES, is_table
from promptforge.documents.tables.text import json_rows
from promptforge.jobs.data.inputs import INPUT, STORE, Inputs, for_all_rows, inputs_of
from promptforge.jobs.data.rows import Note, Row, Rows
from promptforge.jobs.data.table import MatchedTable, open_table
from promptforge.runtime.files import describe_skipped, read_input
from promptforge.system.walk import walk_files


class DataSet:
    """It is read twice, a row at a time: to find its faults before anything is spent, and then to run."""

    def __init__(
        self, path: Path, spec: RunSpec, column: str | None, limits: Limits, results: Path, note: Note
    ) -> None:
        self.path = path
        self._spec, self._limits, self._results, self._note = spec, limits, results, note
        self._inputs = inputs_of(spec, column)
        self._table: MatchedTable | None = None
        self.digests = array("Q")
        names: dict[str, Any] = {}
        for row in self._read(note):
            self.digests.append(row.digest())
            names.update(row.columns)
        self.header = list(names)  # the keys of every row's `columns`
        self.separator = self._table.separator if self._table else None  # of a CSV or TSV with several columns
        self.has_only_text = self._table is not None  # in its columns, where JSON Lines has types
        if not self.digests:
            raise usage_error(f"{path} has no rows", "a table's first line names its columns")

    def rows(self, is_wanted: Callable[[int], bool]) -> Iterator[tuple[int, Row]]:
        """With their numbers, counted from 1."""
        rows = self._read(lambda _: None)
        for number, expected in enumerate(self.digests, 1):
            row = next(rows, None)
            if is_wanted(number):
                if row is None or row.digest() != expected:
                    hint = worded("run the command again", "call it again")
                    raise PromptError("Input", f"{self.path} changed during the batch", hint=hint)
                yield number, row

    def _read(self, note: Note) -> Rows:
        try:
            yield from self._reader(note)
        except OSError as error:
            raise usage_error(f"cannot read {self.path}: {error.strerror}") from None
        except PromptError as error:
            error.path = str(self.path)
            raise

    def _reader(self, note: Note) -> Rows:
        mode, suffix = self.path.stat().st_mode, self.path.suffix.lower()
        if stat.S_ISDIR(mode):
            target = _file_target(self._spec, self._inputs)
            return (self._file_row(file, target) for file in self._files)
        if not stat.S_ISREG(mode):
            raise usage_error("the data must be a file or a folder, since it is read twice", "save it first")
        if suffix in JSON_LINES:
            return _read_json_lines(self.path, self._inputs, note)
        if not is_table(self.path.name):
            raise usage_error(
                "the data must be a .csv, .tsv, .xlsx or .jsonl file, or a folder", "save it as one of those"
            )
        self._table = self._table or open_table(self.path, self._inputs, note)
        return self._table.rows(note) if self._table else iter(())

    @cached_property
    def _files(self) -> list[str]:
        """Listed once, since the runs may add to the folder."""
        skipped: list[Path] = []
        results = (self._results, f"{self._results}.jsonl")  # a table has the second beside it
        ours = {os.path.realpath(path) for path in (*results, self._spec.program.path)}
        root = self.path.resolve()
        files = [str(file.relative_to(root)) for file in walk_files(root, skipped.append) if str(file) not in ours]
        if skipped:
            self._note(f"Skipped {describe_skipped([path.name for path in skipped])}")
        return files

    def _file_row(self, name: str, target: str) -> Row:
        row, path = Row(file=os.fsencode(name).decode(errors="replace")), self.path / name
        row.columns["file"] = row.file
        try:
            if row.file != name:
                row.fault = usage_error("the file's name is not UTF-8")
            elif target in self._inputs.paths:
                row.values[target] = os.path.abspath(path)
            else:
                data = read_input(path, self._limits)
                row.values[target] = data if target in (INPUT, STORE) else input_text("the file", data)
        except PromptError as error:
            row.fault = error
        return row


def _file_target(spec: RunSpec, inputs: Inputs) -> str:
    """Where each file of a folder goes."""
    reads_files = any(plugin.id == FILES for plugin in spec.program.plugins)
    if inputs.column:
        raise usage_error(f"a folder has no columns, so {spelled('column')} does not apply")
    if INPUT in inputs.texts or reads_files:
        choices = [INPUT if INPUT in inputs.texts else STORE]
    else:
        choices = [name for name in inputs.paths if name in inputs.required] or inputs.texts or inputs.required
    if not choices:
        hint = "declare an `input:`, or one required argument for the file's text"
        raise usage_error(f"{spec.program.name} has no place for each file", hint)
    if missing := [name for name in inputs.required if name != choices[0]]:
        raise usage_error(f"a folder has no value for `{missing[0]}`", for_all_rows(missing[0]))
    return choices[0]


def _read_json_lines(path: Path, inputs: Inputs, note: Note) -> Rows:
    unused: dict[str, None] = {}

    @lru_cache(maxsize=256)
    def keys_for(keys: tuple[str, ...]) -> dict[str, str]:
        found = {name: keys[at] for name, at in inputs.match(keys).items()}
        unused.update((key, None) for key in keys if key not in found.values() and len(unused) < 20)
        return found

    first, any_fits = None, False
    for read in json_rows(path):
        row = Row(line=read.line, fault=read.fault, columns=read.columns)
        try:
            if read.string is not None and inputs.texts:
                name = inputs.texts[0]
                row = Row({name: read.string}, read.line, columns={inputs.spellings[name][0]: read.string})
            elif not row.fault:
                row.values = {name: row.columns[key] for name, key in keys_for(tuple(row.columns)).items()}
        except PromptError as error:
            row.fault = error
        first, any_fits = first or row, any_fits or not row.fault
        yield row
    if first and first.fault and not any_fits:
        first.fault.line = first.line
        raise first.fault
    if unused:
        note(f"Keys that the file does not take: {', '.join(unused)}")
