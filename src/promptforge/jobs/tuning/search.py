"""The search for a better version, by GEPA: rewrite one block from a few rows, and keep what is best on some row.

GEPA only chooses which version, block and rows come next. It is seeded and stores nothing, and it blocks, so it has a
thread of its own. Whatever it wants done is handed to the coroutine that started it, where an error or a cancellation
ends the search as it would any other job. GEPA itself would swallow some errors and go on.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from promptforge.base.threads import in_thread
from promptforge.jobs.tuning.versions import Version, Versions

T = TypeVar("T")
Candidate = dict[str, str]  # GEPA's form of a version: the text of each block, by its index

ROWS_AT_A_TIME = 5  # that the writer sees
_PATIENCE = 30  # rounds without a better version


class _SearchOverError(Exception):
    """Unwinds GEPA's thread."""


class _Silence:
    def log(self, message: str) -> None:
        pass


class Search:
    """Its public methods but `run` are GEPA's adapter, and are called in GEPA's thread."""

    def __init__(self, versions: Versions, blocks: Sequence[int], on_step: Callable[[], None]) -> None:
        """`blocks` are those to rewrite. The original must have been run on the validation rows."""
        self._versions, self._blocks, self._on_step = versions, blocks, on_step
        self._by_texts: dict[tuple[str, ...], Version] = {}
        self._loop = asyncio.get_running_loop()
        self._requests: asyncio.Queue[Callable[[], Awaitable[Any]] | None] = asyncio.Queue()
        self._answers: SimpleQueue[Any] = SimpleQueue()
        self._is_over = False
        self._best, self._idle_rounds = versions.original, 0
        self._is_boolean = all(isinstance(own.value, bool | None) for own in versions.original.rows.values())

    async def run(self) -> None:
        """Returns when the score is perfect or has long stopped rising. Raises whatever a step does."""
        thread = asyncio.ensure_future(in_thread(self._optimize))
        thread.add_done_callback(lambda _: self._requests.put_nowait(None))
        try:
            while work := await self._requests.get():
                self._answers.put(await work())
                self._on_step()
            thread.result()
        finally:
            self._is_over = True
            self._answers.put(None)
            thread.cancel()

    def _optimize(self) -> None:
        split = self._versions.split
        adapter: Any = self
        optimize(
            self._candidate_for(self._versions.original),
            split.training,
            split.validation,
            adapter,
            reflection_minibatch_size=ROWS_AT_A_TIME,
            skip_perfect_score=self._is_boolean,  # a number has no known top
            stop_callbacks=self._should_stop,
            logger=_Silence(),
            track_best_outputs=False,
            seed=0,
        )

    def evaluate(self, batch: list[int], candidate: Candidate, capture_traces: bool = False) -> Any:
        values = self._on_loop(partial(self._values, self._version_for(candidate), batch))
        return EvaluationBatch(outputs=batch, scores=values, trajectories=batch)

    def make_reflective_dataset(
        self, candidate: Candidate, eval_batch: Any, components_to_update: list[str]
    ) -> dict[str, list[dict[str, int]]]:
        """Only the rows' numbers, since the records have the rest."""
        return {block: [{"row": row} for row in eval_batch.trajectories] for block in components_to_update}

    def propose_new_texts(
        self,
        candidate: Candidate,
        reflective_dataset: Mapping[str, Sequence[Mapping[str, int]]],
        components_to_update: list[str],
    ) -> Candidate:
        [block] = components_to_update
        rows = [entry["row"] for entry in reflective_dataset[block]]
        child = self._on_loop(partial(self._versions.rewrite, self._version_for(candidate), int(block), rows))
        return self._candidate_for(child) if child else {}

    def _should_stop(self, gepa_state: object) -> bool:
        if self._is_over:
            return True
        best = self._versions.best()
        self._idle_rounds = self._idle_rounds + 1 if best is self._best else 0
        self._best = best
        return self._idle_rounds > _PATIENCE or (self._is_boolean and self._versions.validation_mean(best) == 1)

    async def _values(self, version: Version, rows: list[int]) -> list[float]:
        if new := set(rows) - version.rows.keys():
            self._versions.bound.require_room(len(new))
            await self._versions.measure(version, rows)
        return self._versions.values(version, rows)

    def _on_loop(self, work: Callable[[], Awaitable[T]]) -> T:
        if not self._is_over:
            self._loop.call_soon_threadsafe(self._requests.put_nowait, work)
            answer: T = self._answers.get()
            if not self._is_over:
                return answer
        raise _SearchOverError

    def _candidate_for(self, version: Version) -> Candidate:
        candidate = {str(index): version.program.prose_blocks[index].text for index in self._blocks}
        self._by_texts.setdefault(tuple(candidate.values()), version)
        return candidate

    def _version_for(self, candidate: Candidate) -> Version:
        return self._by_texts[tuple(candidate.values())]
