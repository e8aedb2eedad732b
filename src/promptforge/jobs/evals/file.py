"""An eval file: its shape, and the place of each of its parts."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from promptforge.base.validation import KeyPath, ShapeError, validated
from promptforge.base.yaml_reader import (
    Mapping,
    Node,
    Scalar,
    Sequence,
    YamlError,
    node_at,
    plain_data,
    read_yaml,
    syntax_hint,
)
from promptforge.contract.errors import PromptError, did_you_mean, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.source import read_source
from promptforge.formats import EVAL_SUFFIXES

_VERSION_KEY = re.compile(r"""^[ {"']*promptforge_eval["']? *:""", re.MULTILINE)
_SNIFFED_BYTES = 1 << 16
_QUOTING_HINT = "put an expression in quotes if it holds `: ` or ` #`, or starts with a sign"

Text = Annotated[str, Meta(min_length=1, description="text that is not empty")]
Arguments = dict[str, str | bool | int | float]


class VariantShape(Struct, frozen=True, forbid_unknown_fields=True):
    """A file with its own models and arguments."""

    file: Text
    name: Text | None = None
    models: Text | dict[str, Text] | None = None  # one for every role, or one for each
    args: Arguments = {}


class JudgeShape(Struct, frozen=True, forbid_unknown_fields=True):
    """`label` is a column in which people have scored some of the rows."""

    judge: Text
    label: Text | None = None


class EvalShape(Struct, frozen=True, forbid_unknown_fields=True):
    """Each variant, or else each of the files on each of the models, runs for every row, and each result is scored."""

    promptforge_eval: Literal[1]
    data: Annotated[str, Meta(min_length=1, description="the path of a .csv, .tsv, .xlsx or .jsonl file, or a folder")]
    scores: dict[str, Annotated[str, Meta(description="a Lua expression, or the path of a judge")] | JudgeShape]
    files: Annotated[list[Text], Meta(description="a list of one or more prompts or pipelines")] = []
    models: Annotated[list[Text], Meta(description="a list of models, named as for -m")] = []
    variants: list[VariantShape] = []
    require: dict[str, Annotated[float, Meta(description="a number, the least mean")]] = {}
    column: Annotated[str, Meta(description="the name of the column with the input or the argument string")] = ""
    file_column: Annotated[str, Meta(description="the name of the column that names each row's file")] = ""
    args: Arguments = {}


class EvalFile:
    """Making one reads the file, and raises the first fault in its shape."""

    def __init__(self, path: Path, limits: Limits) -> None:
        self.path, self.source = path, read_source(path, limits)
        if path.suffix.lower() == ".md":
            hint = "an eval file is YAML that names prompts, data and scores; `promptforge new --eval NAME` writes one"
            raise usage_error(f"{path} is a prompt, not an eval file", hint)
        try:
            self._tree = read_yaml(self.source, limits.file_bytes)
        except YamlError as error:
            hint = syntax_hint(error, self.source) or _QUOTING_HINT
            raise self._placed(usage_error(error.message, hint), error.line, error.column) from None
        self._check_mappings(self._tree)
        try:
            self.shape = validated(plain_data(self._tree), EvalShape)
        except ShapeError as error:
            raise self.located(_explained(error), error.path, at_key=bool(error.unknown_key)) from None
        if not self.shape.files and not self.shape.variants:
            raise self.located(usage_error("an eval file needs one or more `files` or `variants`"), ("files",))
        if self.shape.variants and (self.shape.files or self.shape.models):
            clash = usage_error("`variants` takes the place of `files` and `models`", "give each variant its own")
            raise self.located(clash, ("files" if self.shape.files else "models",), at_key=True)

    def beside(self, name: str) -> Path:
        """Where a path of the file's leads."""
        return self.path.parent / name

    def located(self, error: PromptError, keys: KeyPath, at_key: bool = False) -> PromptError:
        """The error, placed at the value that these keys lead to, or else as near to it as they go."""
        place = node_at(self._tree, keys, at_key)
        return self._placed(error, place.line, place.column)

    def _placed(self, error: PromptError, line: int, column: int) -> PromptError:
        error.path, error.source, error.line, error.column = str(self.path), self.source, line, column
        return error

    def _check_mappings(self, node: Node) -> None:
        """Refuses what YAML would drop without a word: a repeated key, and Lua's `#` taken for a comment."""
        for item in node.items if isinstance(node, Sequence) else ():
            self._check_mappings(item)
        seen = set()
        for key, value in node.pairs if isinstance(node, Mapping) else ():
            if key.text in seen:
                raise self._placed(usage_error(f"`{key.text}` is given twice"), key.line, key.column)
            seen.add(key.text)
            if isinstance(value, Scalar) and not value.style and self._is_cut_by_length_operator(value):
                error = usage_error("YAML reads the `#` here as the start of a comment", "put the expression in quotes")
                raise self._placed(error, key.line, key.column)
            self._check_mappings(value)

    def _is_cut_by_length_operator(self, value: Scalar) -> bool:
        line = "".join(self.source.split("\n")[value.line - 1 : value.line])
        return bool(re.search(rf"{re.escape(value.text)} +#(result|data|row)\b", line))


def _explained(error: ShapeError) -> PromptError:
    if error.unknown_key:
        hint = did_you_mean(error.unknown_key, error.choices) or f"the keys are: {', '.join(error.choices)}"
        return usage_error(error.message, hint)
    subject = f"`{'.'.join(map(str, error.path))}`" if error.path else "an eval file"
    return usage_error(f"{subject} {error.message}")


def is_eval_file(path: Path) -> bool:
    """Goes by its name or one key, so that a broken file is still found."""
    if path.name.lower().endswith(EVAL_SUFFIXES):
        return True
    if path.suffix.lower() not in (".yaml", ".yml") or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return bool(_VERSION_KEY.search(file.read(_SNIFFED_BYTES).decode("utf-8-sig", "replace")))
    except OSError:
        return False
