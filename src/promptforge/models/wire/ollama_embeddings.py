"""Ollama's own embeddings API. It takes what OpenAI's does, and cuts a text that is longer than the model's window."""

from typing import Any

from promptforge.models.wire import embeddings, ollama

headers, body = embeddings.headers, embeddings.body


def path(base: str) -> str:
    return ollama.path(base.removesuffix("/embed")).removesuffix("/chat") + "/embed"


class Stream(embeddings.Stream):
    def event(self, event: dict[str, Any]) -> None:
        self.vectors = event["embeddings"]
        self.add_usage(input_tokens=event.get("prompt_eval_count"))
