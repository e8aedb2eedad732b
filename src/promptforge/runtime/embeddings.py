"""Turns the texts that a search needs vectors for into `embedding` effects, which are paid for as any model call is."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import count
from typing import TYPE_CHECKING, Any

from promptforge.base.threads import in_thread
from promptforge.contract.chat import ChatRequest
from promptforge.contract.effects import EMBEDDINGS_ROLE, Answer, Effect, EffectError
from promptforge.contract.errors import install_hint
from promptforge.runtime.session import Session

if TYPE_CHECKING:
    from promptforge.documents.search.vectors import VectorCache

_search: ContextVar[Effect] = ContextVar("search")  # the effect that the current task is performing


class RunEmbeddings:
    """Serves one run. Texts and vectors go beside the effects, so that no record holds them."""

    def __init__(self, session: Session, model_hash: str) -> None:
        self._session, self._model_hash = session, model_hash
        self._numbers = count()
        self._texts: dict[Effect, Sequence[str]] = {}
        self._vectors: dict[Effect, list[list[float]]] = {}

    @cached_property
    def cache(self) -> VectorCache:
        if not find_spec("numpy"):
            raise EffectError("searching by meaning needs NumPy", hint=install_hint("embeddings"))
        return self._session.resources.indexes.cache_of(self._model_hash, may_store=self._session.spec.is_recorded)

    @contextmanager
    def serving(self, search: Effect) -> Iterator[None]:
        """What is embedded within the block is put down to that effect."""
        token = _search.set(search)
        try:
            yield
        finally:
            _search.reset(token)

    async def fetch(self, texts: Sequence[str], of: str) -> bool:
        if self._session.outcome.estimate is None:
            await self.cache.fill(texts, partial(self._embed, of))
            return True
        missing = await in_thread(self.cache.missing, texts)
        if missing:  # a dry run shows them as one request
            await self._session.answer(self._new_effect(missing, of))
        return not missing

    async def perform(self, effect: Effect, ask: Callable[[Effect, ChatRequest], Awaitable[Any]]) -> Answer:
        """`ask` makes the round."""
        messages: Any = [{"role": "user", "content": text} for text in self._texts[effect]]
        reply = await ask(effect, {"role": EMBEDDINGS_ROLE, "messages": messages})
        self._vectors[effect] = reply["vectors"]
        return {name: reply[name] for name in ("model", "usage", "seconds")} | {"vectors": len(reply["vectors"])}

    async def _embed(self, of: str, texts: list[str]) -> list[list[float]]:
        effect = self._new_effect(texts, of)
        self._texts[effect] = texts
        try:
            answer = await self._session.answer(effect)
        finally:
            del self._texts[effect]
        if isinstance(answer, EffectError):
            message = f"the {of} could not be embedded: {answer.message}"
            raise EffectError(message, answer.detail, answer.hint, answer.reason)
        return self._vectors.pop(effect)

    def _new_effect(self, texts: Sequence[str], of: str) -> Effect:
        """Its chain is the search's id, so that the core's own effects keep their numbers."""
        search, size = _search.get(), sum(len(text.encode()) for text in texts)
        request = {"role": EMBEDDINGS_ROLE, "of": of, "count": len(texts), "bytes": size}
        number = next(self._numbers)
        return Effect(search.id, number, "embedding", request, search.section, search.line, file=search.file)
