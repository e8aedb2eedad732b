"""A pipeline in an editor: what may stand at the cursor, and what the word there means."""

from collections import defaultdict

from promptforge.base.validation import KeyPath
from promptforge.base.yaml_draft import DraftScalar, YamlDraft
from promptforge.contract.editing import (
    Draft,
    Kind,
    Name,
    RenameRefusedError,
    Replacement,
    Span,
    Symbol,
    Word,
    word_span,
)
from promptforge.contract.limits import Limits
from promptforge.pipeline import model
from promptforge.pipeline.editing import help
from promptforge.pipeline.editing.rename import GUARDS, PIPES, SOURCES, TAG, rename_tag, text_span
from promptforge.pipeline.operators import OPERATORS
from promptforge.pipeline.pipes import segments


def _plain(*words: str) -> list[Name]:
    return [Name(word, "value", "") for word in words]


_PROVIDERS = [Name(tag, "variable", help.PROVIDERS[tag]) for tag in model.QUERY_TAGS + model.SYSTEM_TAGS]
_QUERY_TAGS = [name for name in _PROVIDERS if name.text in model.QUERY_TAGS]
_OPERATORS = [Name(name, "operator", help.OPERATORS[name]) for name in OPERATORS]
_INSPECTORS = [name for name in _OPERATORS if OPERATORS[name.text].inspects]
_VALUES: dict[tuple[str, ...], list[Name]] = {
    ("version",): _plain(model.VERSION),
    ("notify",): _plain("true", "false"),
    ("args", "input"): _plain(*model.INPUT_TYPES),
    ("actions", "run"): [Name(run, "value", help.RUN_TYPES[run]) for run in model.RUN_TYPES],
    ("actions", "ask"): _plain("true", "false"),
    ("actions", "val", "each"): _plain("true", "false"),
    ("api", "output"): _plain(*model.API_OUTPUTS),
    ("api", "input"): _QUERY_TAGS,
}


class PipelineDraft(Draft):
    def __init__(self, text: str, limits: Limits) -> None:
        self._text, self._limits = text, limits
        self._yaml = YamlDraft(text)
        # The scalars of each argument and step, by a path such as ("actions", 0).
        self._parts: dict[KeyPath, list[DraftScalar]] = defaultdict(list)
        for scalar in self._yaml.scalars:
            self._parts[scalar.path[:2]].append(scalar)
        self._values = {scalar.path: scalar.text for scalar in self._yaml.scalars if not scalar.is_key}

    def word_at(self, offset: int) -> Word | None:
        if not (typed := self._yaml.at(offset)):
            return None
        span = word_span(self._text, offset)
        if typed.is_key:
            choices = [Name(key, "key", text) for key, text in help.KEYS.get(typed.keys, {}).items()]
        elif typed.keys in SOURCES or typed.keys == TAG:
            return self._tag_word(typed, offset)
        elif typed.keys in PIPES:
            choices = self._in_pipe(typed, span)
        elif typed.keys == ("actions", "action"):
            choices = self._candidates(typed.path[:2]) if self._text.endswith("{", 0, span.start) else []
        elif typed.keys[:2] == ("api", "args"):
            choices = _QUERY_TAGS
        else:
            choices, span = _VALUES.get(typed.keys, []), word_span(self._text, offset, also=".")
        return Word.among(choices, span, self._text)

    def outline(self) -> list[Symbol]:
        symbols = []
        for name, part in self._named_parts():
            scalars = self._parts[part]
            span = Span(scalars[0].start, scalars[-1].end)
            detail = self._field(part, "run" if name.kind == "step" else "input")
            candidates = [
                Symbol(each.text, each.kind, "", each.definition, each.definition)
                for each in self._candidates(part)
                if each.definition
            ]
            symbols.append(Symbol(name.text, name.kind, detail, span, name.definition or span, candidates))
        return symbols

    def name_to_rename(self, offset: int) -> Span:
        word = self.word_at(offset)
        if not (word and word.meaning and word.meaning.kind == "step"):
            raise RenameRefusedError("only a step's tag can be renamed: put the cursor on one, or on a use of one")
        return word.span

    def rename(self, offset: int, new_name: str) -> list[Replacement]:
        old_name = self.name_to_rename(offset).of(self._text)
        return rename_tag(self._text, self._yaml.scalars, old_name, new_name.strip(), self._limits)

    def _tag_word(self, typed: DraftScalar, offset: int) -> Word:
        """Only a whole scalar names a tag: in `data: a list`, the word `list` is text."""
        values = (scalar for scalar in self._parts[typed.path[:2]] if not scalar.is_key and scalar.text)
        whole = next((scalar for scalar in values if scalar.path == typed.path), None)
        span = text_span(self._text, whole) if whole else word_span(self._text, offset)
        if not span.touches(offset):
            span = word_span(self._text, offset)
        if typed.keys == TAG:
            return Word.among(self._tags(), span, self._text)._replace(choices=())
        return Word.among(self._tags(except_for=typed.path[:2]), span, self._text)

    def _in_pipe(self, typed: DraftScalar, span: Span) -> list[Name]:
        before = typed.text[: len(typed.text) - (typed.end - span.start)]
        if before.endswith("{") and not before.endswith("{{"):
            return self._tags(except_for=typed.path[:2])
        if segments(before + "?")[-1] == ("?", ""):  # the next word would be an operator's name
            return _INSPECTORS if typed.keys in GUARDS else _OPERATORS
        return []

    def _tags(self, except_for: KeyPath = ()) -> list[Name]:
        return [name for name, part in self._named_parts() if part != except_for] + _PROVIDERS

    def _named_parts(self) -> list[tuple[Name, KeyPath]]:
        """The arguments and steps, in file order."""
        named = []
        for scalar in self._yaml.scalars:
            if scalar.is_key or not scalar.text.strip() or scalar.keys not in (TAG, ("args", "name")):
                continue
            part = scalar.path[:2]
            kind: Kind = "step" if scalar.keys == TAG else "variable"
            if kind == "step":
                text = f"The output of a `{self._field(part, 'run')}` step."
                text += f"\n\n`````text\n{self._field(part, 'action')[:600].rstrip()}\n`````"
            else:
                text = f"An argument of the type `{self._field(part, 'input')}`. {self._field(part, 'help')}"
            named.append((Name(scalar.text, kind, text, text_span(self._text, scalar)), part))
        return named

    def _candidates(self, step: KeyPath) -> list[Name]:
        names: dict[str, Name] = {}
        for scalar in self._parts[step]:
            if scalar.keys == ("actions", "val", "name") and scalar.text.strip() and scalar.text not in names:
                fields = [(key, self._field(scalar.path[:-1], key)) for key in ("data", "when", "mods")]
                text = "A candidate of this step." + "".join(f"\n- {key}: `{value}`" for key, value in fields if value)
                names[scalar.text] = Name(scalar.text, "field", text, text_span(self._text, scalar))
        return list(names.values())

    def _field(self, mapping: KeyPath, key: str) -> str:
        return self._values.get((*mapping, key), "")
