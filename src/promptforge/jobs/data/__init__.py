"""A data set: a table, a JSON Lines file or a folder of files."""

import os
import stat
from array import array
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path, PurePath
from typing import Any

from promptforge.base.paths import readable_path
from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.plugins import FILES
from promptforge.contract.spec import RunSpec, spelled, try_again
from promptforge.documents.extract import is_document
from promptforge.documents.inputs import input_text
from promptforge.documents.tables import JSON_LINES, is_table
from promptforge.documents.tables.layout import plain
from promptforge.documents.tables.text import json_rows
from promptforge.jobs.data.inputs import FILE, INPUT, STORE, Inputs, for_all_rows, inputs_of
from promptforge.jobs.data.rows import Note, Row, Rows
from promptforge.jobs.data.table import MatchedTable, open_table
from promptforge.runtime.files import describe_skipped, read_input
from promptforge.system.walk import walk_files


class DataSet:
    """It is read twice, a row at a time: to find its faults before anything is spent, and then to run."""

    def __init__(
        self,
        path: Path,
        spec: RunSpec,
        column: str | None,
        limits: Limits,
        results: Path,
        note: Note,
        file_column: str | None = None,
    ) -> None:
        self.path = path
        self._spec, self._limits, self._results, self._note = spec, limits, results, note
        self._inputs = inputs_of(spec, column)
        self._target = _column_target(spec, self._inputs, file_column) if file_column else ""  # where a row's file goes
        self._table: MatchedTable | None = None
        self.digests = array("Q")
        self.documents: dict[str, tuple[int, float]] = {}  # by name, each with its row's digest and its file's time
        names: dict[str, Any] = {}
        for row in self._read(note):
            self.digests.append(row.digest())
            names.update(row.columns)
            if row.file and row.modified:
                self.documents[row.file] = self.digests[-1], row.modified
        self.header = list(names)  # the keys of every row's `columns`
        self.separator = self._table.separator if self._table else None  # of a CSV or TSV with several columns
        self.has_only_text = self._table is not None  # in its columns, where JSON Lines has types
        self.typed: dict[tuple[str, str], object] = self._table.typed if self._table else {}
        if not self.digests:
            raise usage_error(f"{path} has no rows", "a table's first line names its columns")

    def rows(self, is_wanted: Callable[[int], bool]) -> Iterator[tuple[int, Row]]:
        """With their numbers, counted from 1."""
        rows = self._read(lambda _: None)
        for number, expected in enumerate(self.digests, 1):
            row = next(rows, None)
            if is_wanted(number):
                if row is None or row.digest() != expected:
                    hint = try_again()
                    raise PromptError("Input", f"{self.path} changed during the batch", hint=hint)
                yield number, row

    def _read(self, note: Note) -> Rows:
        try:
            rows = self._reader(note)
            yield from map(self._with_named_file, rows) if FILE in self._inputs.spellings else rows
        except OSError as error:
            raise usage_error(f"cannot read {self.path}: {error.strerror}") from None
        except PromptError as error:
            error.path = str(self.path)
            raise

    def _reader(self, note: Note) -> Rows:
        mode, suffix = self.path.stat().st_mode, self.path.suffix.lower()
        if stat.S_ISDIR(mode):
            self._target = _folder_target(self._spec, self._inputs)
            return map(self._folder_row, self._files)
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
        found = (file for file in walk_files(root, skipped.append) if str(file) not in ours)
        files = [file.relative_to(root).as_posix() for file in found]
        if skipped:
            self._note(f"Skipped {describe_skipped([path.name for path in skipped])}")
        return files

    def _folder_row(self, name: str) -> Row:
        row = Row(file=readable_path(name))
        row.columns["file"] = row.file
        if row.file != name:
            row.fault = usage_error("the file's name is not UTF-8")
            return row
        return self._with_file(row, self.path / name)

    def _with_named_file(self, row: Row) -> Row:
        name = row.values.pop(FILE, None)
        if row.fault:
            return row
        if not isinstance(name, str) or not name.strip():
            row.fault = usage_error("the row names no file")
            return row
        named = PurePath(name.strip())
        row.file = named.name if named.anchor or ".." in named.parts else named.as_posix()  # a name for the store
        if not os.path.isfile(path := self.path.parent / named):
            row.fault = usage_error(f"there is no file {path}", "a name starts from the folder that the data is in")
            return row
        return self._with_file(row, path)

    def _with_file(self, row: Row, path: Path) -> Row:
        target, unread = self._target, list[str]()
        try:
            if target in (INPUT, STORE):
                row.values[target] = read_input(path, self._limits)
            elif self._spec.program.signature.parameters[target].type == "path":
                row.values[target] = os.path.abspath(path)
            else:
                data = read_input(path, self._limits)
                row.values[target] = input_text("the file", data, unread.append)
                row.modified = path.stat().st_mtime if is_document(data) else None
        except PromptError as error:
            row.fault = error
        row.unread = tuple(unread)
        return row


def _places_for_a_file(spec: RunSpec, inputs: Inputs) -> list[str]:
    """The inputs that could take each row's file, the best first."""
    if INPUT in inputs.texts:
        return [INPUT]
    if any(plugin.id == FILES for plugin in spec.program.plugins):
        return [STORE]
    if places := [name for name in inputs.paths if name in inputs.required] or inputs.texts or inputs.required:
        return places
    hint = "declare an `input:`, or one required argument for the file's text"
    raise usage_error(f"{spec.program.name} has no place for each file", hint)


def _folder_target(spec: RunSpec, inputs: Inputs) -> str:
    if inputs.column or FILE in inputs.spellings:
        option = spelled("column" if inputs.column else "file_column")
        raise usage_error(f"a folder has no columns, so {option} does not apply")
    target = _places_for_a_file(spec, inputs)[0]
    if missing := [name for name in inputs.required if name != target]:
        raise usage_error(f"a folder has no value for `{missing[0]}`", for_all_rows(missing[0]))
    return target


def _column_target(spec: RunSpec, inputs: Inputs, file_column: str) -> str:
    """Also has `inputs` ask for that column in place of the target's own."""
    places = _places_for_a_file(spec, inputs)
    target, *others = [name for name in places if plain(name) == plain(file_column)] or places
    if others:
        hint = "give the column the name of the argument that takes it"
        raise usage_error(f"cannot tell whether each file is for `{target}` or `{others[0]}`", hint)
    inputs.remove(target)
    if inputs.column and not inputs.texts:
        raise usage_error(f"each row's file takes the place that {spelled('column')} would fill")
    inputs.spellings[FILE] = [file_column]
    inputs.required.append(FILE)
    return target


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
