"""Sees one submission through, from wherever the journal says that it had got to.

| The journal has | So |
|---|---|
| The entries | The provider has no batch. The calls go into the next wave. |
| `sent` | It may have one, which is looked for in its list. Only if it is not there do the calls go again. |
| `batch` | It is asked until the batch ends, and the results are stored. |
| `rest` | Every result is in the journal. |
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from hashlib import blake2b
from typing import TypeVar

from promptforge.base.json import to_json
from promptforge.base.words import counted
from promptforge.contract import events
from promptforge.contract.events import Emit
from promptforge.journal.submissions import Submission, Submissions
from promptforge.models.advice import explained
from promptforge.models.deferred.api import Batch, BatchApi, Result
from promptforge.models.failures import RoundError, Unreachable
from promptforge.models.nodes import Node

T = TypeVar("T")

ARRIVAL_SECONDS = 30.0  # within which a request that was cut off may still become a batch
FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0
_CLOCK_ERROR_SECONDS = 24 * 3600  # between this machine and the provider
_REPORT_SECONDS = 600
_RESULTS_AT_ONCE = 200


class UnreadableBatch(Exception):
    """The batch may have been paid for, and cannot be had."""

    def __init__(self, submission: Submission, problem: str, cause: RoundError | None = None) -> None:
        self.submission, self.problem, self.cause = submission, problem, cause


def account_of(node: Node, submission_id: str) -> str:
    """Tells whether the address and the key are still the same, and gives neither away."""
    return blake2b(to_json([submission_id, node.address, node.key]), digest_size=4).hexdigest()


class Tracker:
    def __init__(self, submission: Submission, api: BatchApi, journal: Submissions) -> None:
        self.submission, self._api, self._journal = submission, api, journal
        self.listeners: dict[str, Emit] = {}  # by run
        self._pause = FIRST_PAUSE
        self._calls = f"{counted(submission.size, 'call')} to {api.node.spec.name}"

    async def send(self, entries: Sequence[bytes]) -> None:
        """A failure becomes the entries' result, unless the provider may have the batch all the same."""
        submission = self.submission
        try:
            prepared = await self._api.prepare(submission.id, entries)
            submission.sent = time.time()
            await self._journal.update(submission)
            submission.batch = (await self._api.create(prepared)).id
        except RoundError as error:
            is_refusal = error.status is not None and error.status < 500 and error.status != 408
            if is_refusal or isinstance(error, Unreachable) or submission.sent is None:
                detail = explained(error, self._api.node).detail
                result = Result("error", detail, error.status) if error.status else Result("unsent", detail)
                submission.rest = to_json(result)
                await asyncio.sleep(min(error.wait or FIRST_PAUSE, _LONGEST_PAUSE) if error.transient else 0)
        await self._journal.update(submission)

    async def follow(self) -> None:
        """Returns once every entry has its result. Raises `UnreadableBatch`."""
        submission = self.submission
        if submission.rest is not None:
            return
        if submission.sent is not None and submission.batch is None:
            submission.batch = await self._find(submission.sent)
            await self._journal.update(submission)
        if submission.batch is None:
            await self._end(Result("unsent"))
            return
        batch = await self._wait_for_end(submission.batch)
        await self._with_retries(lambda: self._store_results(batch))
        await self._end(batch.rest)
        with suppress(RoundError):  # the provider removes it after 30 days anyway
            await self._api.tidy(batch)

    async def _end(self, rest: Result) -> None:
        self.submission.rest = to_json(rest)
        await self._journal.update(self.submission)

    async def _find(self, sent: float) -> str | None:
        """The id of the batch, or None if the provider has none of ours."""
        submission = self.submission
        self._say(f"Looking for the batch of {self._calls}, which was being sent when contact was lost.")
        others, deadline = await self._journal.known_batches(), min(sent, time.time()) + ARRIVAL_SECONDS
        while True:
            is_last_look = time.time() > deadline
            listed = await self._with_retries(lambda: self._api.created_since(sent - _CLOCK_ERROR_SECONDS))
            verdicts = {batch.id: await self._is_ours(batch) for batch in listed if batch.id not in others}
            if found := next((name for name, is_ours in verdicts.items() if is_ours), None):
                return found
            others |= {name for name, is_ours in verdicts.items() if is_ours is False}
            if is_last_look and None not in verdicts.values():
                break
            await self._back_off()
        if submission.account != account_of(self._api.node, submission.id):
            raise UnreadableBatch(
                submission, f"a batch of {self._calls} may have been sent, with another key or to another address"
            )
        return None

    async def _is_ours(self, batch: Batch) -> bool | None:
        """None if that cannot be told yet. Without a label, only the custom ids among the results tell."""
        if self._api.keeps_labels:
            return batch.label == self.submission.id
        if batch.size != self.submission.size:
            return False
        return await self._with_retries(lambda: self._has_our_ids(batch)) if batch.has_ended else None

    async def _has_our_ids(self, batch: Batch) -> bool:
        async with aclosing(self._api.results(batch)) as results:
            async for custom_id, _ in results:
                return custom_id.startswith(self.submission.id)
        return False

    async def _wait_for_end(self, batch_id: str) -> Batch:
        waiting = f"Waiting for {self._calls} in batch {batch_id}"
        self._say(f"{waiting}, which may take up to a day. It goes on if you stop this program.")
        started = reported = time.monotonic()
        while not (batch := await self._with_retries(lambda: self._api.status(batch_id))).has_ended:
            if (now := time.monotonic()) > reported + _REPORT_SECONDS:
                reported = now
                done = f": {batch.done:,} done" if batch.done else ""
                self._say(f"{waiting}, after {(now - started) / 60:.0f} minutes{done}.")
            await self._back_off()
        return batch

    async def _store_results(self, batch: Batch) -> None:
        unstored: list[tuple[bytes, str]] = []
        async with aclosing(self._api.results(batch)) as results:
            async for custom_id, result in results:
                unstored.append((to_json(result), custom_id))
                if len(unstored) == _RESULTS_AT_ONCE:
                    await self._journal.store_results(unstored)
                    unstored = []
        await self._journal.store_results(unstored)

    async def _with_retries(self, ask: Callable[[], Awaitable[T]]) -> T:
        """Outlasts any outage, since giving up would gain nothing."""
        has_said = False
        while True:
            try:
                return await ask()
            except RoundError as error:
                if not error.transient:
                    name = f"batch {self.submission.batch}" if self.submission.batch else "a batch"
                    problem = f"{name} of {self._calls} may be paid for, and cannot be read"
                    raise UnreadableBatch(self.submission, problem, error) from None
                if not has_said:
                    has_said = True
                    self._say(f"Still trying for the batch of {self._calls}: {error.phrase}.")
                await self._back_off(error.wait or 0)

    async def _back_off(self, at_least: float = 0) -> None:
        await asyncio.sleep(max(self._pause, min(at_least, _REPORT_SECONDS)))
        self._pause = min(_LONGEST_PAUSE, self._pause * 1.3)

    def _say(self, text: str) -> None:
        for publish in list(self.listeners.values()):
            publish(events.Deferred(text=text, batch=self.submission.batch, count=self.submission.size))
