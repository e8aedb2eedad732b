"""What an eval file asks for, with its files loaded and checked against each other. It makes no call."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from promptforge.base.projects import PROJECT_FILE
from promptforge.base.validation import KeyPath
from promptforge.config.settings import Config
from promptforge.contract.errors import PromptError, did_you_mean, place_text, usage_error
from promptforge.contract.program import Program
from promptforge.contract.spec import RunSpec, spelled
from promptforge.formats import load_program
from promptforge.jobs.data import DataSet
from promptforge.jobs.data.rows import Note
from promptforge.jobs.evals.file import EvalFile
from promptforge.jobs.evals.scores import Judge, LuaScore, names_a_judge
from promptforge.models.binding import model_named, roles_meant_by, split_choice
from promptforge.runtime.options import Given, run_spec, with_files_read


@dataclass(frozen=True, slots=True)
class Variant:
    """One file on one model."""

    file: str  # as the eval file names it
    model: str | None  # None leaves it to the configuration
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
        self._add_variants()
        self._add_scores()
        self._check_requirements()
        if not self.faults:
            self._check_options_are_used()

    @property
    def data(self) -> DataSet:
        """Each variant reads the data for its own arguments, and all find the same rows and columns."""
        return self.variants[0].data

    @property
    def judges(self) -> list[Judge]:
        return [score for score in self.scores if isinstance(score, Judge)]

    def unknown_models(self) -> list[PromptError]:
        """These are no `faults`, since another machine's configuration may have them."""
        unknown = []
        for index, name in enumerate(self.file.shape.models):
            try:
                model_named(name, self._config.models, Path.cwd())
            except PromptError as error:
                unknown.append(self.file.located(error, ("models", index)))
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
        chosen = [name for role, name in map(split_choice, self._models) if role is None]
        models: list[str | None] = [*dict.fromkeys(chosen or shape.models)] or [None]
        for index, name in enumerate(shape.files):
            with self._part("files", index):
                if name in shape.files[:index]:
                    raise usage_error(f"{name} is listed twice", f"to run it several times, pass {spelled('repeat')}")
                shared = self._shared_spec(name, self._given)
                with self._part("data"):
                    data = self._read_data(shared)
                    self.variants += [Variant(name, model, _on_model(shared, model), data) for model in models]

    def _shared_spec(self, name: str, given: Given) -> RunSpec:
        """With those of the arguments and of the choices of models that this file can take."""
        program = load_program(self.file.beside(name), self._config.limits)
        self.programs.append(program)
        arguments = {key: value for key, value in self._arguments.items() if key in program.signature.parameters}
        models = tuple(choice for choice in self._models if _applies_to(choice, program))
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
            data = DataSet(path, shared, column, limits, self.file.path, self._note_once)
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
        tested = list(self.programs)
        for name, text in self.file.shape.scores.items():
            with self._part("scores", name):
                score = self._judge(name, text) if names_a_judge(text) else LuaScore(name, text)
                if self.variants:
                    score.match_columns(self.data.header)
                if isinstance(score, LuaScore) and len(tested) == len(self.file.shape.files):
                    score.check_fields(tested)
                self.scores.append(score)
        if not self.file.shape.scores:
            self._fault(("scores",), "there is no score", "add one, such as `right: result == row.expected`")

    def _judge(self, name: str, path: str) -> Judge:
        """Its model does not follow `models`, since every variant must face the same judge."""
        return Judge(name, path, self._shared_spec(path, self._given | {"input": None, "files": None}))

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
            if not any(_applies_to(choice, program) for program in self.programs):
                self.faults.append(usage_error(f"no file has the model role `{split_choice(choice)[0]}`"))

    def _fault(self, keys: KeyPath, message: str, hint: str | None) -> None:
        self.faults.append(self.file.located(usage_error(message, hint), keys, at_key=True))


def _applies_to(choice: str, program: Program) -> bool:
    role, _ = split_choice(choice)
    return role is None or bool(roles_meant_by(role, program.roles))


def _on_model(shared: RunSpec, model: str | None) -> RunSpec:
    """The last choice for all roles is the one that counts."""
    return msgspec.structs.replace(shared, models=(*shared.models, model)) if model else shared
