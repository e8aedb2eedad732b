"""The one JSON encoder and decoder. Integers of any size stay exact."""

from collections.abc import Callable
from typing import Any

import msgspec

MAX_DEPTH = 128

_ENCODER = msgspec.json.Encoder()
_SORTING_ENCODER = msgspec.json.Encoder(order="sorted")
_DECODER = msgspec.json.Decoder()

to_json = _ENCODER.encode


def to_canonical_json(value: Any) -> bytes:
    """JSON with sorted keys, so that equal data gives equal bytes however it was built."""
    return _SORTING_ENCODER.encode(value)


def to_indented_json(value: Any) -> str:
    """For a person to read."""
    return msgspec.json.format(to_json(value)).decode()


def as_text(value: Any) -> str:
    """A text as it is, and any other value as its JSON."""
    return value if isinstance(value, str) else to_json(value).decode()


def cell_text(value: Any) -> str:
    """As `as_text`, but a missing value is empty."""
    return "" if value is None else as_text(value)


def from_json(text: str | bytes | bytearray | memoryview) -> Any:
    """Raises `ValueError` for anything that is not one JSON value."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def decoder_of(shape: Any) -> Callable[[bytes], Any]:
    """Decodes JSON straight into this shape. It raises `msgspec.ValidationError` for JSON of another shape."""
    return msgspec.json.Decoder(shape).decode


def is_too_deep(value: Any) -> bool:
    """Whether lists and dicts nest more than `MAX_DEPTH` levels. Ask this of data from outside that we encode again."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = []
        for container in containers:
            level.extend(container.values() if isinstance(container, dict) else container)
    return True


def encodable(text: str) -> str:
    """The text with `?` for each lone surrogate, which is how Python holds a file name that is not UTF-8."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of the data with `change` applied to every text, the keys of mappings included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_texts(key, change): map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(item, change) for item in value]
    return value
