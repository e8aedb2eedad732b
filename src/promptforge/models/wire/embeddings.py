"""OpenAI's embeddings API, which most other servers copy.

To the client an embedding request is a round with one message for each text. Its reply has `vectors` and no text.
"""

from collections.abc import Callable
from typing import Any, cast

import msgspec

from promptforge.base.json import from_json
from promptforge.contract.chat import ChatReply, ChatRequest
from promptforge.models.failures import malformed
from promptforge.models.providers import Body
from promptforge.models.wire.dialect import Dialect, bearer, text_of
from promptforge.models.wire.reader import Reader, member

_SHOWN_BYTES = 500

headers = bearer


def path(base: str) -> str:
    return base.removesuffix("/embeddings") + "/embeddings"


def body(dialect: Dialect, request: ChatRequest) -> Body:
    return {"model": dialect.spec.model, "input": [text_of(message) for message in request["messages"]]}


class Stream(Reader):
    """The body is one JSON object."""

    def __init__(self, origin: str, on_text: Callable[[str], None] | None = None) -> None:
        super().__init__(origin, on_text)
        self.vectors: Any = None
        self._body = bytearray()

    def feed(self, data: bytes) -> None:
        self._body += data

    def event(self, event: dict[str, Any]) -> None:
        # Gemini leaves out an index of 0.
        self.vectors = [item["embedding"] for item in sorted(event["data"], key=lambda item: item.get("index") or 0)]
        usage = event.get("usage")
        self.add_usage(input_tokens=member(usage, "prompt_tokens") or member(usage, "total_tokens"))

    def reply(self, model: str) -> ChatReply:
        start = self._body[:_SHOWN_BYTES].decode(errors="replace")
        try:
            self._dispatch(from_json(bytes(self._body)), start.encode())
            vectors = msgspec.convert(self.vectors, list[list[float]])
        except ValueError:
            vectors = []
        if len({len(vector) for vector in vectors}) != 1 or not vectors[0]:
            hint = "check the address of the API, which often ends in /v1, and that the model is an embedding model"
            raise malformed("the body is not a list of vectors", hint, start)
        usage = self.usage | {"output_tokens": 0, "cached_tokens": 0}
        return cast(
            ChatReply, {"model": model, "text": "", "finish_reason": "stop", "usage": usage, "vectors": vectors}
        )
