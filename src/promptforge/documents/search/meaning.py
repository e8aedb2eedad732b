"""Ranks passages by meaning and words together.

A passage's score is the cosine between its vector and the query's, plus a bonus for its share of the query's words.
The share is squared, so a passage that has a word or two of a question by chance gains little. Words that very few
passages have earn a second bonus, since models tell one error code or name from another badly.
"""

import asyncio
import math
import sqlite3
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, Protocol

import numpy as np

from promptforge.base.threads import in_thread
from promptforge.contract.effects import EffectError
from promptforge.documents.search import index
from promptforge.documents.search.shelf import Index, Ranking
from promptforge.documents.search.vectors import Matrix, VectorCache

_WEIGHT_OF_WORDS = 0.25  # the best on rows held out from Banking77's training set
_WEIGHT_OF_RARE_WORDS = 0.75
_RARE = 5  # passages
_MOST_RANKED = 2000
_LONGEST_EMBEDDED = 2000  # characters. Only a row can be longer


class Embeddings(Protocol):
    """One run's way to its embedding model."""

    @property
    def cache(self) -> VectorCache: ...

    async def fetch(self, texts: Sequence[str], of: Literal["query", "passages"]) -> bool:
        """Sees that the cache has the texts. False if it lacks some and this is a dry run, which asks no model."""


class PassageVectors:
    """Those of one index, from one model. The first run that wants them loads them for all."""

    def __init__(self) -> None:
        self._matrix: Matrix | None = None
        self._turn = asyncio.Lock()
        self._failure: EffectError | None = None  # of the latest try

    async def load(self, passages: Index, embeddings: Embeddings) -> Matrix | None:
        """None if there is no passage, or no way to embed them."""
        earlier_failure = self._failure
        async with self._turn:
            if self._failure and self._failure is not earlier_failure:  # or each row would sit out the same retries
                raise EffectError(**self._failure.to_json())
            if self._matrix is None:
                try:
                    self._matrix = await _embedded(passages, embeddings)
                except EffectError as error:
                    self._failure = error
                    raise
            return self._matrix


async def _embedded(passages: Index, embeddings: Embeddings) -> Matrix | None:
    texts = [text[:_LONGEST_EMBEDDED] for text in await in_thread(passages.texts)]
    if texts and await embeddings.fetch(texts, "passages"):
        return await in_thread(embeddings.cache.matrix, texts)
    return None


async def ranking_for(passages: Index, query: str, embeddings: Embeddings) -> Ranking:
    cache = embeddings.cache
    matrix = await passages.vectors.setdefault(cache, PassageVectors()).load(passages, embeddings)
    if not await embeddings.fetch([query], "query") or matrix is None:
        return index.ranked
    return partial(_ranked, matrix, await in_thread(cache.matrix, [query]))


def _ranked(matrix: Matrix, query_vector: Matrix, database: sqlite3.Connection, query: str) -> Iterator[int]:
    cosines = np.einsum("ij,j", matrix, query_vector[0])  # no slower than `@`, whose threads wait on a busy machine
    room = max(1 - float(cosines.mean()), 0.01)  # some models give even unrelated texts a cosine of 0.7
    scores = cosines + room * _bonus_for_words(database, query, len(matrix))
    lowest = np.partition(scores, -_MOST_RANKED)[-_MOST_RANKED] if len(scores) > _MOST_RANKED else -np.inf
    best = np.flatnonzero(scores >= lowest)
    for position in best[np.argsort(-scores[best], kind="stable")]:
        yield int(position) + 1


def _bonus_for_words(database: sqlite3.Connection, query: str, passage_count: int) -> Matrix:
    """For each passage, from 0 to 1. A word weighs what it does in BM25."""
    (of_all, of_rare), total = np.zeros((2, passage_count), np.float32), 0.0
    for count, numbers in index.matches_by_word(database, query):
        weight = math.log((passage_count + 1) / (count + 0.5))
        total += weight
        positions = np.fromstring(numbers, np.int64, sep=",") - 1
        of_all[positions] += weight
        if count <= _RARE:
            of_rare[positions] += weight
    bonus = _WEIGHT_OF_WORDS * of_all**2 + _WEIGHT_OF_RARE_WORDS * of_rare**2
    return np.asarray(bonus / (total or 1) ** 2, np.float32)
