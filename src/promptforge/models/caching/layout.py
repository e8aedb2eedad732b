"""How each provider is told what to cache: where in a request's body a prefix may end, and the marks put there."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from hashlib import blake2b
from typing import Any, NamedTuple

from msgspec import Struct

from promptforge.base.json import to_json
from promptforge.config.settings import ModelSpec
from promptforge.models.providers import Body

_CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}
_LONG_CACHE_CONTROL = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_CACHE_POINT = {"cachePoint": {"type": "default"}}  # a block of its own
_USERS_OWN = ("cache_control", "prompt_cache_options")
_BEFORE_BREAKPOINTS = re.compile(r"^(ft:)?((chat)?gpt-([34]|5(\.[0-5])?(?![.\d]))|o\d)")
# A mark on less than a model's smallest prefix is ignored and costs nothing, so it is safe to guess low.
_SMALLEST_TOKENS = {
    r"(haiku-4|opus-4)[-.][56]\b": 4096,
    r"3([-.]5)?-haiku": 2048,
    r"(opus|fable|mythos)-[5-9]": 512,
    "": 1024,
}

BYTES_PER_TOKEN = 3  # on the low side, so that no prefix which could be cached is passed over
_IMAGE_BYTES = 4000  # the text that costs about as much
# Each prefix is longer than the last by at least this share, so a huge request has only a few thousand.
_FINENESS = 256
# Requests that differ in one of these share nothing.
_SETTINGS = ("thinking", "output_config", "reasoning", "reasoning_effort", "text", "response_format")
_MARKABLE = ("text", "input_text", "image", "input_image", "image_url", "tool_use", "tool_result")

Path = tuple[str | int, ...]  # the keys that lead from the body to a text or a list of blocks


class Style(NamedTuple):
    wire: str
    mark: dict[str, Any]  # what is added to a prefix's last block; nothing if the provider finds prefixes by itself
    smallest_tokens: int
    is_openais: bool = False  # it takes a key, and counts cached tokens against its rate limit
    life_seconds: float = 290  # providers keep a prefix for at least five minutes from its last use

    def for_batches(self) -> "Style":
        """A batch seldom starts within five minutes of the one before."""
        return self._replace(mark=_LONG_CACHE_CONTROL, life_seconds=3500) if self.mark == _CACHE_CONTROL else self


def style_of(spec: ModelSpec, wire: str) -> Style | None:
    """None if the provider takes no marks, or the user's `extra_body` sees to them."""
    if any(field in spec.extra_body for field in _USERS_OWN):
        return None
    maker, _, model = spec.model.partition("/") if spec.provider == "openrouter" else (spec.provider, "", spec.model)
    smallest = next(tokens for pattern, tokens in _SMALLEST_TOKENS.items() if re.search(pattern, spec.model))
    if wire == "messages" or (spec.provider == "openrouter" and wire == "chat" and "anthropic/" in spec.model):
        return Style(wire, _CACHE_CONTROL, smallest)
    if wire == "converse" and re.search(r"claude|amazon\.nova", spec.model):
        return Style(wire, _CACHE_POINT, smallest)
    if wire == "responses" or (maker in ("openai", "azure") and wire == "chat" and "gpt-oss" not in model):
        return Style(wire, {} if _BEFORE_BREAKPOINTS.match(model) else _BREAKPOINT, 1024, is_openais=True)
    return None


class Prefix(Struct, frozen=True, gc=False):
    """A start of the request that could be cached. It ends after a block, or after a line inside one."""

    digest: bytes  # of the whole prefix
    size: int  # in bytes
    path: Path
    block: int
    offset: int | None  # in the block's text; None at its end


def prefixes_in(body: Body, style: Style) -> list[Prefix]:
    """In order, from the smallest prefix that the provider caches."""
    smallest = style.smallest_tokens * BYTES_PER_TOKEN
    digest, size, prefixes = blake2b(to_json([body.get(name) for name in _SETTINGS]), digest_size=12), 0, []
    for path, role, content, takes_marks in _contents(body, style):
        for index, block in enumerate([{"type": "text", "text": content}] if isinstance(content, str) else content):
            digest.update(f"\0{role}\0".encode())
            kind = block.get("type") or next(iter(block), "")  # Converse names a block by its one key
            is_markable, is_image = takes_marks and (role == "tools" or kind in _MARKABLE), "image" in kind
            for piece, offset in _pieces(block, size, smallest):
                digest.update(piece)
                size += _IMAGE_BYTES if is_image else len(piece)
                if is_markable and size >= smallest:
                    prefixes.append(Prefix(digest.digest(), size, path, index, offset))
    return prefixes


def _contents(body: Body, style: Style) -> Iterator[tuple[Path, str, Any, bool]]:
    """Each text or list of blocks in the order of the cache, with its role and whether its blocks take marks."""
    yield (
        ("tools",),
        "tools",
        body.get("tools") or body.get("toolConfig", {}).get("tools", []),
        style.wire == "messages",
    )
    yield ("system",), "system", body.get("system") or [], True
    turns = "input" if style.wire == "responses" else "messages"
    for number, turn in enumerate(body[turns]):
        field = "output" if "output" in turn else "content"
        role = turn.get("role", "")
        if turn.get(field) and (role != "assistant" or style.wire == "messages"):
            yield (turns, number, field), role, turn[field], True
        else:
            yield (turns, number), role, [turn], False


def _pieces(block: Body, size: int, smallest: int) -> Iterator[tuple[bytes, int | None]]:
    """A block that comes after `size` bytes, cut at line ends, with the offset of each cut.

    A cut depends only on what comes before it. No piece is blank, since a blank block is refused.
    """
    text = block.get("text")
    if not isinstance(text, str):
        yield to_json(block), None
        return
    start, last = 0, len(text.rstrip())
    # A character has up to three bytes in the scripts that people write at length.
    earliest = max(0, smallest - size) // 3
    while cut := text.find("\n", earliest, last) + 1:
        if not (piece := text[start:cut]).isspace():
            yield piece.encode(errors="replace"), cut
            start = cut
        earliest = cut + (size + cut) // _FINENESS
    yield text[start:].encode(errors="replace") + b"\0", None


def with_marks(body: Body, style: Style, cuts: Collection[Prefix], marks: Collection[Prefix]) -> Body:
    """A copy of the body, with its texts cut into blocks where those prefixes end. The body itself is left as it is."""
    by_path: dict[Path, dict[int, list[Prefix]]] = defaultdict(lambda: defaultdict(list))
    for prefix in sorted({*cuts, *marks}, key=lambda prefix: prefix.size):
        by_path[prefix.path][prefix.block].append(prefix)
    marked = {name: list(value) if name in ("input", "messages") else value for name, value in body.items()}
    for path, by_block in by_path.items():
        holder: Any = marked
        if len(path) > 1:
            turns: Any = holder[path[0]]
            holder = turns[path[1]] = dict(turns[path[1]])
        content = holder[path[-1]]
        if isinstance(content, str):
            content = [{"type": "input_text" if style.wire == "responses" else "text", "text": content}]
        holder[path[-1]] = [
            piece for index, block in enumerate(content) for piece in _cut(block, by_block[index], marks, style)
        ]
    return marked


def _cut(block: Body, prefixes: list[Prefix], marks: Collection[Prefix], style: Style) -> Iterator[Body]:
    start = 0
    for prefix in prefixes:
        if prefix.offset is not None:
            yield from _marked(block | {"text": block["text"][start : prefix.offset]}, style, prefix in marks)
            start = prefix.offset
    rest = block | {"text": block["text"][start:]} if start else block
    is_marked = any(prefix.offset is None and prefix in marks for prefix in prefixes)
    yield from _marked(rest, style, is_marked)


def _marked(block: Body, style: Style, is_marked: bool) -> list[Body]:
    if not is_marked:
        return [block]
    return [block, style.mark] if style.wire == "converse" else [block | style.mark]
