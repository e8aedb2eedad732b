"""The `json`, `text`, `files` and `input` tables of the built-in Plugins."""

import re
from collections.abc import Iterator

from promptforge.base.json import to_json
from promptforge.base.text import WHITESPACE, trim
from promptforge.contract.chat import Message
from promptforge.contract.corrections import correction
from promptforge.contract.effects import EffectError
from promptforge.contract.plugins import MOST_PASSAGES, USUAL_PASSAGES
from promptforge.engine.arguments import for_lua
from promptforge.engine.calls.models import MISFIT, new_request, reject, text_round
from promptforge.engine.calls.pages import read_file
from promptforge.engine.conversation import BYTES_PER_TOKEN
from promptforge.engine.faults import Fault
from promptforge.engine.schema import TYPED_ROUNDS, Schema, no_fitting_reply, parsed, read_typed
from promptforge.engine.state import Parking, SectionEntry

_WORD = re.compile(f"[^{WHITESPACE}]+")

# Best first: the marks to look for, and how many of a mark's bytes stay with the earlier piece.
_BOUNDARIES: tuple[tuple[tuple[bytes, ...], int | None], ...] = (
    (tuple(b"\n" + b"#" * level + b" " for level in range(1, 7)), 1),
    ((b"\n\n", b"\n\r\n"), None),
    ((b". ", b"! ", b"? ", b".\n", b"!\n", b"?\n", "。".encode(), "！".encode(), "？".encode()), None),
    ((b"\n",), None),
    ((b" ",), None),
)


def has_operator(entry: SectionEntry) -> bool:
    return entry.run.setup.has_operator


def compact_json(entry: SectionEntry, text: str) -> bytes:
    """Checks an author's JSON, and rewrites it in the one form that decode.lua reads."""
    edition = entry.run.setup.edition
    return for_lua("value", to_json(parsed("text", text, edition)), edition)


def infer_json(entry: SectionEntry, handle: str | None, prompt: str, schema_text: str) -> Parking[bytes]:
    """`json.infer`: asks until a reply satisfies the schema, showing the model each miss."""
    edition = entry.run.setup.edition
    schema = Schema(parsed("schema", schema_text, edition), edition)
    messages: list[Message] = [{"role": "user", "content": prompt}]
    for _ in range(TYPED_ROUNDS):
        request = new_request(entry, handle, messages)
        request["schema"] = schema.data
        effect, reply = yield from text_round(entry, request)
        value, miss = read_typed(reply, schema, edition)
        if miss is None:
            return for_lua("reply", to_json(value), edition)
        reject(entry, effect, MISFIT)
        told = correction(miss, schema_text)
        messages = [*messages, {"role": "assistant", "content": reply}, {"role": "user", "content": told}]
    raise no_fitting_reply(miss, effect.id)


def text_upper(_: SectionEntry, text: str) -> str:
    return text.upper()


def text_lower(_: SectionEntry, text: str) -> str:
    return text.lower()


def text_trim(_: SectionEntry, text: str) -> str:
    return trim(text)


def tokens_in_bytes(_: SectionEntry, size: int) -> int:
    return size // BYTES_PER_TOKEN


def text_split(_: SectionEntry, text: str, separator: str | None) -> bytes:
    if separator is None:
        return to_json(_WORD.findall(text))
    return to_json(text.split(separator) if separator else list(text))


def text_lines(_: SectionEntry, text: str) -> bytes:
    return to_json(text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else [])


def text_chunk_lengths(_: SectionEntry, text: str, tokens: int) -> bytes:
    return to_json(list(chunk_lengths(text.encode(), tokens * BYTES_PER_TOKEN)))


def passed_files(entry: SectionEntry) -> bytes:
    return to_json(sorted(entry.run.setup.files))


def read_passed_file(entry: SectionEntry, name: str, form: str) -> Parking[str]:
    answer = yield from read_file(entry, name, form)
    if form == "image" and entry.run.setup.edition >= 2:
        return entry.run.images.handle_for(answer)
    return str(answer)


def search_passed_files(entry: SectionEntry, query: str, count: int | None, column: str | None) -> Parking[bytes]:
    if count is not None and not 1 <= count <= MOST_PASSAGES:
        raise Fault(f"count must be from 1 to {MOST_PASSAGES}, got {count}")
    request = {"form": "search", "query": query, "count": count or USUAL_PASSAGES}
    if column is not None:
        request["column"] = column
    effect, answer = yield from entry.run.perform(entry, "file", request)
    if isinstance(answer, EffectError):
        raise Fault.of_effect(effect, answer, "lua")
    return to_json(answer)


def chunk_lengths(text: bytes, most: int) -> Iterator[int]:
    """The pieces' lengths in bytes. `most` is at least 4, so that any character fits."""
    start = 0
    while start < len(text):
        end = len(text) if len(text) - start <= most else _cut(text, start, start + most)
        yield end - start
        start = end


def _cut(text: bytes, start: int, limit: int) -> int:
    earliest = start + (limit - start) // 4  # a better boundary is not worth a scrap of a piece
    for marks, kept in _BOUNDARIES:
        cuts = [at + (kept or len(mark)) for mark in marks if (at := text.rfind(mark, earliest, limit)) >= 0]
        if cuts:
            return max(cuts)
    while text[limit] & 0xC0 == 0x80:  # inside a character
        limit -= 1
    return limit


CALLS = (
    *(has_operator, compact_json, infer_json, passed_files, read_passed_file, search_passed_files),
    *(text_upper, text_lower, text_trim, tokens_in_bytes, text_split, text_lines, text_chunk_lengths),
)
