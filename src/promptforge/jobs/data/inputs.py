"""What a file takes from a row, and which column supplies each part."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import PurePosixPath

from promptforge.contract.errors import PromptError, did_you_mean, usage_error
from promptforge.contract.spec import RunSpec, spelled, worded
from promptforge.documents.tables.layout import Expected, plain

INPUT = "input:"  # the declared input. No argument can have this name
STORE = "files:"  # a file for the store
FILE = "file:"  # the name of a row's file, until that has been read

_NEAR = 0.8  # how alike a column and an argument must be to look like a slip


@dataclass(slots=True)
class Inputs:
    """Those that the command line has not supplied already."""

    spellings: dict[str, list[str]] = field(default_factory=dict)  # the column names for each input
    required: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)  # those that take any text, so an unnamed column will do
    paths: list[str] = field(default_factory=list)
    numbers: list[str] = field(default_factory=list)
    column: str | None = None  # as given with --column

    def expected_columns(self) -> Expected:
        names = [name for names in self.spellings.values() for name in names]
        is_certain = bool(self.column) or any(name not in self.texts for name in self.required)
        return Expected(frozenset(plain(name) for name in (*names, self.column) if name), is_certain)

    def remove(self, name: str) -> None:
        """No column need supply it."""
        self.spellings.pop(name, None)
        for names in (self.required, self.texts, self.paths, self.numbers):
            names[:] = [other for other in names if other != name]

    def match(self, columns: Sequence[str]) -> dict[str, int]:
        """The position of the column for each input that has one."""
        found = {name: at for name, names in self.spellings.items() if (at := _find(names, columns)) is not None}
        if FILE in self.spellings:
            found[FILE] = _named(self.spellings[FILE][0], columns)
        if self.column:
            text = next((name for name in self.texts if name not in found), self.texts[0])
            found[text] = _named(self.column, columns)
        elif self.texts and len(columns) == 1 and not found:
            found[self.texts[0]] = 0
        self._check(found, columns)
        return found

    def _check(self, found: dict[str, int], columns: Sequence[str]) -> None:
        spare = {plain(column): column for at, column in enumerate(columns) if at not in found.values()}
        for name in (name for name in self.spellings if name not in found):
            if name in self.required and name not in self.texts:
                hint = did_you_mean(name, spare.values()) or f"add one, or {for_all_rows(name)}"
                raise _mismatch(f"no column holds the argument `{name}`", columns, hint)
            if name == INPUT:
                raise _mismatch("no column holds the input", columns, f"name it with {spelled('column')}")
            if name not in self.texts and (near := get_close_matches(plain(name), spare, 1, _NEAR)):
                hint = f"rename the column, or {for_all_rows(name)}"
                raise usage_error(f"the column `{spare[near[0]]}` looks like a slip for the argument `{name}`", hint)
        if not found and self.texts:
            raise _mismatch("the file takes one column", columns, f"name it with {spelled('column')}")
        if not found:
            hint = worded("see them with `run FILE --help`", "name the columns after them")
            raise _mismatch("no column is one of the file's arguments", columns, hint)


def inputs_of(spec: RunSpec, column: str | None) -> Inputs:
    inputs = _declared(spec)
    for name in spec.arguments or ():
        if name == INPUT or name not in inputs.spellings:
            raise usage_error(f"unknown argument `{name}`", did_you_mean(name, inputs.spellings.keys() - {INPUT}))
        inputs.remove(name)
    if column and not inputs.texts:
        hint = "columns go by the names of the declared arguments"
        raise usage_error(
            f"{spelled('column')} is for an input, a query or a raw string, and {spec.program.name} takes none", hint
        )
    inputs.column = column
    return inputs


def _declared(spec: RunSpec) -> Inputs:
    signature = spec.program.signature
    parameters = dict(signature.parameters)
    if signature.free_text and signature.input_is_free_text and spec.input is not None:
        del parameters[signature.free_text]
    inputs = Inputs(
        spellings={name: [name] for name in parameters},
        required=[name for name, own in parameters.items() if own.is_required],
        texts=[name for name in parameters if name == signature.free_text],
        paths=[name for name, own in parameters.items() if own.type == "path"],
        numbers=[name for name, own in parameters.items() if own.type in ("integer", "number")],
    )
    if (file := signature.input) and file.path not in spec.files and spec.input is None:
        names, taken = ["input", file.path, PurePosixPath(file.path).stem], set(map(plain, parameters))
        inputs.spellings[INPUT] = [name for name in names if plain(name) not in taken]
        inputs.required.append(INPUT)
        inputs.texts.insert(0, INPUT)
    return inputs


def for_all_rows(name: str) -> str:
    """A hint for an argument that the data lacks."""
    return "give all rows a value with " + worded(f"-a {name}=VALUE", f'`args={{"{name}": VALUE}}`')


def _find(names: Collection[str], columns: Sequence[str]) -> int | None:
    wanted = set(map(plain, names))
    alike = [at for at, column in enumerate(columns) if plain(column) in wanted]
    found = [at for at in alike if columns[at] in names] or alike
    if len(found) > 1:
        raise usage_error(f"the columns `{columns[found[0]]}` and `{columns[found[1]]}` would supply the same value")
    return found[0] if found else None


def _named(column: str, columns: Sequence[str]) -> int:
    if (at := _find([column], columns)) is None:
        raise _mismatch(f"there is no column `{column}`", columns, did_you_mean(column, columns))
    return at


def _mismatch(message: str, columns: Sequence[str], hint: str | None) -> PromptError:
    return PromptError("Usage", message, detail=f"the columns are: {', '.join(columns)[:300]}", hint=hint)
