"""What an eval file asks for, with its files loaded and checked against each other. It makes no call."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from promptforge.base.projects import PROJECT_FILE
from promptforge.base.validation import KeyPath
from promptforge.config.settings import Config
from promptforge.contract.errors import PromptError, did_you_mean, place_text, usage_error
from promptforge.contract.program import Program
from promptforge.contract.spec import RunSpec, spelled
from promptforge.formats import load_program
from promptforge.jobs.data import DataSet
from promptforge.jobs.data.rows import Note, Row, digest
from promptforge.jobs.evals.file import EvalFile, JudgeShape, VariantShape
from promptforge.jobs.evals.revision import Revision
from promptforge.jobs.evals.scores import Judge, LuaScore, names_a_judge
from promptforge.models.binding import applies_to, hint_for_role, model_named, roles_meant_by, split_choice
from promptforge.runtime.options import Given, run_spec, with_files_read


@dataclass(frozen=True, slots=True)
class Variant:
    """One file with its models and arguments."""

    name: str | None  # the eval file's own name for it
    file: str  # as the eval file names it
    model: str | None  # for the roles that have none of their own. None leaves it to the configuration
    is_overridden: bool  # by the command's choice of models
    shared: RunSpec
    data: DataSet


class Plan:
    """It can run only if it has no `faults`."""

    def __init__(self, file: EvalFile, given: Given, config: Config, note: Note) -> None:
        self.file, self._config, self._note = file, config, note
        self._given = with_files_read(given, config.limits)
        self._arguments = {**file.shape.args, **(given.get("arguments") or {})}
        self._models: tuple[str, ...] = given.get("models") or ()
        if skipped := self._given.pop("skipped_files"):
            note(skipped)
        self.faults: list[PromptError] = []
        self.programs: list[Program] = []  # the judges come last
        self.variants: list[Variant] = []
        self.scores: list[LuaScore | Judge] = []
        self._noted: set[str] = set()
        self._tested: list[Program] = []
        self._add_variants()
        self._add_scores()
        self._check_requirements()
        if not self.faults:
            self._check_options_are_used()
            self._check_labels()

    @property
    def data(self) -> DataSet:
        """Each variant reads the data for its own arguments, and all find the same rows and columns."""
        return self.variants[0].data

    @property
    def judges(self) -> list[Judge]:
        return [score for score in self.scores if isinstance(score, Judge)]

    @property
    def row_count(self) -> int:
        return min(len(self.data.digests), self._given.get("limit") or len(self.data.digests))

    def rows(self, data: DataSet) -> Iterator[tuple[int, Row]]:
        return islice(data.rows(lambda _: True), self.row_count)

    def groups(self) -> list[int] | None:
        """A number for each row, shared by those that are alike in all that the files and the scores read."""
        inputs = list(islice(zip(*(own.data.digests for own in self.variants), strict=True), self.row_count))
        if len(set(inputs)) == len(inputs):
            return None
        columns = [column for score in self.scores for column in score.columns]
        return [digest(inputs[number - 1], *map(row.columns.get, columns)) for number, row in self.rows(self.data)]

    def keep_first(self) -> None:
        """Leaves only the first variant and the first score, without people's labels for a judge."""
        del self.variants[1:], self.scores[1:]
        self.programs = [own.shared.program for own in self.variants] + [own.shared.program for own in self.judges]
        for judge in self.judges:
            judge.label = None

    def as_of(self, revision: Revision, variant: Variant) -> Variant:
        """The variant with its files as they were. Raises `PromptError` if they could not run on this data."""
        program = load_program(self.file.beside(variant.file), self._config.limits, revision.read)
        assert isinstance(variant.shared.arguments, Mapping)
        shared = self._shared_spec(program, self._given, self._arguments | dict(variant.shared.arguments), ())
        # A role that has since been renamed or removed takes the model of the others, if they all have the same.
        models = [choice for choice in variant.shared.models if applies_to(choice, program.roles)]
        names = {split_choice(choice)[1] for choice in variant.shared.models}
        if len(names) == 1 and len(models) < len(variant.shared.models):
            models += names
        shared = msgspec.structs.replace(shared, models=tuple(models))
        return replace(variant, shared=shared, data=self._read_data(shared))

    def unknown_models(self) -> list[PromptError]:
        """These are no `faults`, since another machine's configuration may have them."""
        shape, unknown = self.file.shape, []
        named: dict[KeyPath, str] = {("models", index): name for index, name in enumerate(shape.models)}
        for index, variant in enumerate(shape.variants):
            if isinstance(variant.models, str):
                named["variants", index, "models"] = variant.models
            named |= {("variants", index, "models", role): name for role, name in _roles_of(variant).items()}
        for keys, name in named.items():
            try:
                model_named(name, self._config.models, Path.cwd())
            except PromptError as error:
                unknown.append(self.file.located(error, keys))
        return unknown

    @contextmanager
    def _part(self, *keys: str | int) -> Iterator[None]:
        """Collects a fault. One in a prompt keeps its own place, and any other gets that of these keys."""
        try:
            yield
        except PromptError as error:
            self.faults.append(error if error.source else self.file.located(error, keys))

    def _add_variants(self) -> None:
        shape = self.file.shape
        for index, name in enumerate(shape.files):
            with self._part("files", index):
                if name in shape.files[:index]:
                    raise usage_error(f"{name} is listed twice", f"to run it several times, pass {spelled('repeat')}")
                self._add_file(self._load(name), VariantShape(name), shape.models)
        for index, entry in enumerate(shape.variants):
            with self._part("variants", index, "file"):
                program = self._load(entry.file)
                if self._is_sound(entry, index, program):
                    self._add_file(program, entry, [entry.models] if isinstance(entry.models, str) else [])
        self._tested = list(self.programs)

    def _is_sound(self, entry: VariantShape, index: int, program: Program) -> bool:
        """Collects the faults of an entry of `variants`."""
        count, keys, parameters = len(self.faults), ("variants", index), program.signature.parameters
        for role in _roles_of(entry):
            if not roles_meant_by(role, program.roles):
                hint = hint_for_role(role, program.roles)
                self._fault((*keys, "models", role), f"{entry.file} has no model role `{role}`", hint)
        for name in entry.args:
            if name not in parameters:
                message = f"{entry.file} takes no argument `{name}`"
                self._fault((*keys, "args", name), message, did_you_mean(name, parameters))
        earlier = self.file.shape.variants[:index]
        if entry.name and entry.name in [own.name for own in earlier]:
            self._fault((*keys, "name"), f"two variants are called `{entry.name}`", None)
        return len(self.faults) == count

    def _add_file(self, program: Program, entry: VariantShape, listed: list[str]) -> None:
        """Adds a variant for each of its models, unless the same models would answer for an earlier one."""
        chosen = [name for role, name in map(split_choice, self._models) if role is None]
        own_roles = [] if chosen else [f"{role}={name}" for role, name in _roles_of(entry).items()]
        arguments = {**self.file.shape.args, **entry.args, **(self._given.get("arguments") or {})}
        shared = self._shared_spec(program, self._given, arguments, (*own_roles, *self._models))
        is_overridden = any(applies_to(choice, program.roles) for choice in self._models)
        with self._part("data"):
            data = self._read_data(shared)
            models: list[str | None] = [*dict.fromkeys(chosen or listed)]
            for model in models or [None]:
                variant = Variant(entry.name, entry.file, model, is_overridden, _on_model(shared, model), data)
                if _what_runs(variant) in map(_what_runs, self.variants):
                    self._note_once(f"Variants of {entry.file} that have the same models and arguments are run as one.")
                else:
                    self.variants.append(variant)

    def _load(self, name: str) -> Program:
        self.programs.append(load_program(self.file.beside(name), self._config.limits))
        return self.programs[-1]

    def _shared_spec(
        self, program: Program, given: Given, offered: Mapping[str, Any], choices: tuple[str, ...]
    ) -> RunSpec:
        """With those of the arguments and of the choices of models that this file can take."""
        arguments = {key: value for key, value in offered.items() if key in program.signature.parameters}
        models = tuple(choice for choice in choices if applies_to(choice, program.roles))
        spec = run_spec(program, {**given, "arguments": arguments, "models": models}, self._config.limits)
        # Every file runs in the eval's project, wherever it lies.
        is_beside = Path(program.path).parent == self.file.path.parent
        project = None if is_beside else self.file.beside(PROJECT_FILE).absolute()
        return msgspec.structs.replace(spec, warns_of_findings=False, project=project)

    def _read_data(self, shared: RunSpec) -> DataSet:
        shape, limits = self.file.shape, self._config.limits
        path = self.file.beside(shape.data)
        if not path.exists():
            neighbours = (own.name for own in path.parent.glob("*"))
            raise usage_error(f"cannot read {path}: No such file or directory", did_you_mean(path.name, neighbours))
        takes_text = shared.program.signature.free_text or shared.program.signature.input
        column = (self._given.get("column") or shape.column or None) if takes_text else None
        try:
            data = DataSet(path, shared, column, limits, self.file.path, self._note_once, shape.file_column or None)
        except PromptError as error:
            place = place_text(shape.data, error.line)
            hint = error.hint and error.hint.replace(f"with {spelled('column')}", "with `column:` in the eval file")
            message = f"{place}, for {shared.program.name}: {error.message}"
            raise PromptError(error.kind, message, detail=error.detail, hint=hint) from None
        if self.variants and (data.header, len(data.digests)) != (self.data.header, len(self.data.digests)):
            raise usage_error(f"the files find different headers in {shape.data}", "make the header its first line")
        return data

    def _note_once(self, text: str) -> None:
        is_about_unused_columns = "that the file does not take" in text  # those are what the scores read
        if text not in self._noted and not is_about_unused_columns:
            self._noted.add(text)
            self._note(text)

    def _add_scores(self) -> None:
        shape = self.file.shape
        for name, entry in shape.scores.items():
            with self._part("scores", name):
                score = self._score(name, entry)
                if self.variants:
                    score.match_columns(self.data.header)
                if isinstance(score, LuaScore) and len(self._tested) == len(shape.files or shape.variants):
                    score.check_fields(self._tested)
                self.scores.append(score)
        if not self.file.shape.scores:
            self._fault(("scores",), "there is no score", "add one, such as `right: result == row.expected`")

    def _score(self, name: str, entry: str | JudgeShape) -> LuaScore | Judge:
        if isinstance(entry, str) and not names_a_judge(entry):
            return LuaScore(name, entry)
        path, label = (entry, None) if isinstance(entry, str) else (entry.judge, entry.label)
        # Only a choice by role reaches a judge, so that scores on different models can be compared.
        by_role = tuple(choice for choice in self._models if split_choice(choice)[0])
        given = self._given | {"input": None, "files": None}
        return Judge(name, path, self._shared_spec(self._load(path), given, self._arguments, by_role), label)

    def _check_labels(self) -> None:
        for score in self.scores:
            with self._part("scores", score.name):
                if isinstance(score, LuaScore):
                    if all(score.lacks_label(row) for _, row in self.rows(self.data)):
                        columns = " and ".join(f"`{column}`" for column in score.label_columns)
                        raise usage_error(f"no row has a label in {columns} for the score `{score.name}`")
                elif score.label:
                    self._check_peoples_labels(score)

    def _check_peoples_labels(self, judge: Judge) -> None:
        for number, row in self.rows(self.data):
            try:
                judge.label_in(row)
            except PromptError as error:
                raise usage_error(f"{self.file.shape.data}, row {number}: {error.message}", error.hint) from None

    def _check_requirements(self) -> None:
        scores = self.file.shape.scores
        for name, least in self.file.shape.require.items():
            if name not in scores:
                self._fault(("require", name), f"there is no score `{name}`", did_you_mean(name, scores))
            elif not math.isfinite(least):
                self._fault(("require", name), "the least mean must be a finite number", None)

    def _check_options_are_used(self) -> None:
        parameters = {name for program in self.programs for name in program.signature.parameters}
        for name in self._arguments.keys() - parameters:
            error = usage_error(f"no file takes the argument `{name}`", did_you_mean(name, parameters))
            self.faults.append(self.file.located(error, ("args", name)) if name in self.file.shape.args else error)
        for choice in self._models:
            if not any(applies_to(choice, program.roles) for program in self.programs):
                self.faults.append(usage_error(f"no file has the model role `{split_choice(choice)[0]}`"))

    def _fault(self, keys: KeyPath, message: str, hint: str | None) -> None:
        self.faults.append(self.file.located(usage_error(message, hint), keys, at_key=True))


def _roles_of(entry: VariantShape) -> dict[str, str]:
    return entry.models if isinstance(entry.models, dict) else {}


def _what_runs(variant: Variant) -> tuple[object, ...]:
    """Its file, its arguments, and the model that is chosen for each role."""
    roles = variant.shared.program.roles
    chosen = dict.fromkeys(roles, variant.model)
    for role, name in map(split_choice, variant.shared.models):
        if role:
            chosen |= dict.fromkeys(roles_meant_by(role, roles), name)
    return variant.file, variant.shared.arguments, chosen


def _on_model(shared: RunSpec, model: str | None) -> RunSpec:
    """The last choice for all roles is the one that counts."""
    return msgspec.structs.replace(shared, models=(*shared.models, model)) if model else shared
