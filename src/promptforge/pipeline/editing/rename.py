"""Renames a step's tag with every use of it. The result is loaded, and must mean what the file meant before."""

import re
from collections.abc import Iterator, Mapping, Sequence

from promptforge.base.yaml_draft import DraftScalar
from promptforge.base.yaml_reader import Scalar
from promptforge.contract.editing import RenameRefusedError, Replacement, Span, replaced
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.pipeline.load import parse_pipeline
from promptforge.pipeline.model import Pipeline
from promptforge.pipeline.pipes import read_pipe

TAG = ("actions", "tag")
SOURCES = (("actions", "val", "data"), ("actions", "off", "data"))
GUARDS = (("actions", "val", "when"), ("actions", "val", "fail"), ("actions", "off", "when"))
PIPES = (*GUARDS, ("actions", "val", "mods"))

_WORD = re.compile(r"\w+")


def text_span(text: str, scalar: DraftScalar) -> Span:
    """Where a scalar's text stands, inside any quotes. All of the scalar, if it is written with escapes."""
    start = text.rfind(scalar.text, scalar.start, scalar.end)
    return Span(start, start + len(scalar.text)) if start >= 0 else Span(scalar.start, scalar.end)


def rename_tag(text: str, scalars: Sequence[DraftScalar], old: str, new: str, limits: Limits) -> list[Replacement]:
    before = _load(text, limits, "its uses cannot be found until this is fixed")
    if new == old:
        return []
    if not _WORD.fullmatch(new):
        raise RenameRefusedError("a tag that operators can read has only letters, digits and `_`")
    if new in before.tags or new == "query":
        raise RenameRefusedError(f"`{new}` is already the name of an argument, a step or the query")
    replacements = [Replacement(span, new) for span in _uses(text, scalars, old)]
    after = _load(replaced(text, replacements), limits, f"with the tag `{new}` the file would not load")
    for (line, meant), (_, means) in zip(_meaning(before, {old: new}), _meaning(after, {}), strict=False):
        if meant != means:
            reason = f"it may hold `{new}` as plain text, or share its text through a YAML alias"
            raise RenameRefusedError(f"line {line} would change its meaning: {reason}")
    return replacements


def _load(text: str, limits: Limits, refusal: str) -> Pipeline:
    try:
        return parse_pipeline(text, "the file", limits)
    except PromptError as error:
        raise RenameRefusedError(f"{refusal}: {error.message}") from None


def _uses(text: str, scalars: Sequence[DraftScalar], tag: str) -> Iterator[Span]:
    braced = re.compile(r"\{\{\w+\}\}|\{(" + re.escape(tag) + r")\}")  # double braces are an escape
    for scalar in scalars:
        if scalar.keys in (TAG, *SOURCES) and scalar.text == tag:
            yield text_span(text, scalar)
        elif scalar.keys in PIPES and _WORD.fullmatch(tag):  # only such a tag can be read in a pipe
            yield from (Span(*found.span(1)) for found in braced.finditer(text, scalar.start, scalar.end) if found[1])


def _meaning(pipeline: Pipeline, renamed: Mapping[str, str]) -> Iterator[tuple[int, object]]:
    """All the text that a run depends on, piece by piece with its line, as if the tags were `renamed`."""

    def literal(*scalars: Scalar | None) -> list[str | None]:
        return [scalar.text if scalar else None for scalar in scalars]

    yield pipeline.title.line, (pipeline.name, pipeline.about)
    for arg in pipeline.args:
        yield arg.line, (arg.name, arg.input, arg.short, arg.default)
    for action in pipeline.actions:
        yield action.line, (renamed.get(action.tag, action.tag), action.run, literal(action.template, action.reg))
        for candidate in action.candidates:
            separators = literal(candidate.each.split, candidate.each.merge) if candidate.each else None
            yield candidate.name.line, (candidate.name.text, candidate.data is None, separators)
        for source in action.sources():
            yield source.line, (source.text in pipeline.tags, renamed.get(source.text, source.text))
        for pipe in action.pipes():
            for call in read_pipe(pipe.text, pipeline.referable):
                yield pipe.line, (call.operator, call.parts, [renamed.get(tag, tag) for tag in call.references])
