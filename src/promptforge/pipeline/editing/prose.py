"""Lists the templates of a pipeline's model steps, and puts other text in their place."""

from dataclasses import replace
from typing import Any

import msgspec

from promptforge.base.text import trim, with_span_replaced
from promptforge.base.yaml_reader import (
    YamlError,
    comment_offsets,
    node_at,
    plain_data,
    read_yaml,
    scalar_spans,
)
from promptforge.base.yaml_writer import spellings_of
from promptforge.contract.limits import Limits
from promptforge.contract.program import ProseBlock
from promptforge.pipeline.load import as_parsed
from promptforge.pipeline.model import SIZES, Action, Pipeline
from promptforge.pipeline.template import read_template


def prose_blocks(source: str, pipeline: Pipeline) -> list[ProseBlock]:
    return [_block_of(pipeline.actions[step]) for step in _spans_by_step(as_parsed(source), pipeline)]


def source_with_prose(source: str, pipeline: Pipeline, index: int, text: str, limits: Limits) -> str | None:
    parsed = as_parsed(source)
    step, (start, end) = list(_spans_by_step(parsed, pipeline).items())[index]
    old = pipeline.actions[step].template.text
    text = old.replace(trim(old), text, 1)  # with the same space around it
    data, comments = expected = _contents(parsed, limits)
    data["actions"][step]["action"] = text
    # The line that opens a block of text may end in a comment.
    placed = zip(comment_offsets(parsed), comments, strict=True)
    comment = "".join(f" {own}" for offset, own in placed if start < offset < end)
    key = node_at(read_yaml(parsed, limits.file_bytes), ("actions", step, "action"), at_key=True)
    for spelling in spellings_of(text, key.column - 1):
        first_line, line_end, rest = spelling.partition("\n")
        rewritten = with_span_replaced(source, start, end, first_line + comment + line_end + rest)
        try:
            if _contents(as_parsed(rewritten), limits) == expected:
                return rewritten
        except YamlError:
            continue
    return None


def _spans_by_step(parsed: str, pipeline: Pipeline) -> dict[int, tuple[int, int]]:
    """A template with an anchor starts at no scalar, so it is left out: a command might share its text."""
    spans = scalar_spans(parsed)
    return {
        step: spans[place]
        for step, action in enumerate(pipeline.actions)
        if action.run in SIZES and trim(action.template.text)
        if (place := (action.template.line, action.template.column)) in spans
    }


def _block_of(action: Action) -> ProseBlock:
    text = trim(action.template.text)
    template = read_template(replace(action, template=msgspec.structs.replace(action.template, text=text)))
    spellings = tuple("{" + placeholder.name + "}" for placeholder in template.placeholders)
    return ProseBlock(action.tag, text, spellings, tuple(template.texts))


def _contents(parsed: str, limits: Limits) -> tuple[Any, list[str]]:
    """The file's data, and its comments."""
    comments = [parsed[offset:].partition("\n")[0] for offset in comment_offsets(parsed)]
    return plain_data(read_yaml(parsed, limits.file_bytes)), comments
