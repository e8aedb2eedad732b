"""Writes a run's events to its record."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from promptforge.base.json import encodable, to_json
from promptforge.base.text import shortened
from promptforge.contract import events
from promptforge.contract.effects import TRAITS, Effect, EffectError, StoreFiles
from promptforge.contract.errors import PromptError
from promptforge.contract.fingerprint import Fingerprinter
from promptforge.contract.reasons import STILL_RUNNING
from promptforge.journal import entries, rows
from promptforge.journal.blobs import BlobWriter, Content
from promptforge.journal.database import Change, Database, change
from promptforge.journal.header import Binding
from promptforge.journal.replies import RunReplies

if TYPE_CHECKING:
    from promptforge.journal.history import History

_MOST_UNWRITTEN = 1000  # entries
_LONGEST_ITEM, _LONGEST_TEXT = 120, 10_000  # characters of what is kept only for people to read
_LARGEST_KEPT_STORE = 4 * 1024 * 1024  # a store may be a run's scratch space, of up to half a gigabyte

_FINISH = "UPDATE runs SET status = ?, owner = NULL, ending = ?, is_indexed = ? WHERE claim = ? AND id = ?"


class RunWriter:
    """Holds a run that this process may add to.

    Entries wait in memory. `commit` is for whoever must not go on until they are on disk. The others are written
    while the run waits for its calls.
    """

    def __init__(self, database: Database, claim: rows.Claim, started: float, row_count: int = 0) -> None:
        self._database, self._claim, self._started, self.row_count = database, claim, started, row_count
        self._unwritten: list[entries.Entry] = []
        self._blobs = BlobWriter()
        # A write that seems to have failed may have arrived, so its rows go again just as they were.
        self._unconfirmed_rows: dict[int, bytes] = {}
        self._unconfirmed_blobs: dict[str, bytes | memoryview] = {}
        self._writing = asyncio.Lock()
        self._due_write: asyncio.Task[None] | None = None  # until it begins
        self._has_finished = False
        self._stopped_seconds = 0.0
        self._fingerprinter = Fingerprinter()
        self._heads: dict[bytes, int] = {}  # these two give the numbers by hash
        self._messages: dict[bytes, int] = {}
        self._head_count = self._message_count = self._call_count = 0
        self._calls: dict[Effect, int] = {}  # those under way
        self._first_tokens: dict[Effect, float] = {}
        self._binding: Binding = {}
        self._replies: RunReplies | None = None
        self._request_keys: dict[Effect, bytes] = {}  # of the paid calls under way

    def index_replies(self, binding: Binding, sample: int) -> None:
        """For a new run, all of whose replies come through this writer."""
        self._binding, self._replies = binding, RunReplies(sample)

    def go_on_from(self, history: History) -> None:
        self._head_count, self._message_count = len(history.heads), len(history.messages)
        self._call_count = len(history.calls)
        self._stopped_seconds = self.now() - history.seconds

    def now(self) -> float:
        return self._at(time.time())

    def add(self, entry: entries.Entry) -> None:
        self._unwritten.append(entry)
        if len(self._unwritten) >= _MOST_UNWRITTEN:
            self._write_soon()

    def on_event(self, event: events.Event) -> None:
        if handler := _HANDLERS.get(type(event)):
            handler(self, event)

    async def commit(self) -> None:
        """Raises `PromptError` if the entries cannot be written. They are then tried again with the next."""
        async with self._writing:
            if self._unwritten or self._unconfirmed_rows:
                await self._write()

    async def commit_before_acting(self) -> None:
        """Also waits for the disk, and makes sure that the run is still ours, as it may not be after a freeze."""
        while True:
            async with self._writing:
                began = time.monotonic()
                await self._write(is_before_acting=True)
            await self._database.sync()
            if time.monotonic() - began < self._database.safe_seconds:
                return

    def add_ending(self, result: str | None, given: Mapping[str, bytes], store: StoreFiles) -> None:
        """Adds the result, and how the store differs from the files that the run was `given`."""
        written = {name: data for name, data in store.items() if given.get(name) != data}
        has_store = sum(map(len, written.values())) <= _LARGEST_KEPT_STORE
        changes: dict[str, Content | None] = dict.fromkeys(name for name in given if name not in store)
        if has_store and (written or changes):
            changes |= {name: self._blobs.written_file(data) for name, data in written.items()}
            self.add(entries.Wrote(changes))
        self.add(entries.Ended(None if result is None else self._blobs.value(result), has_store))

    async def finish(self, status: str, summary: dict[str, Any]) -> None:
        """Writes what is left and gives the run up. `summary` is what a list of runs shows, beside their time."""
        stored = rows.encode_summary({"seconds": self.now() - self._stopped_seconds} | summary)
        changes = [change(_FINISH, status, stored, int(self._replies is not None), *self._claim)]
        if self._replies:
            changes.append(self._replies.insertion(self._claim, summary.get("cause")))
        self._has_finished = True
        try:
            async with self._writing:
                await self._write(*changes)
        except BaseException:
            self._database.write_eventually(self._claim.give_up())
            raise

    def _at(self, unix_time: float) -> float:
        return int((unix_time - self._started) * 1e6) / 1e6

    def _write_soon(self) -> None:
        if not self._due_write:
            self._due_write = asyncio.create_task(self._write_if_possible())

    async def _write_if_possible(self) -> None:
        async with self._writing:
            self._due_write = None
            if self._unwritten and not self._has_finished:
                with suppress(PromptError):  # the next commit meets it too
                    await self._write()

    async def _write(self, *more: Change, is_before_acting: bool = False) -> None:
        claim, log, blobs = self._claim, self._unconfirmed_rows, self._unconfirmed_blobs
        if self._unwritten:
            log[self.row_count] = to_json(self._unwritten)
            blobs |= self._blobs.unwritten
            self._unwritten, self._blobs.unwritten = [], {}
            self.row_count += 1
        changes = (claim.add_blobs(blobs), claim.use_blobs(blobs)) if blobs else ()
        # On one machine a run is not taken from a process that lives, so only an action is worth asking for.
        check = claim.check() if self._database.is_shared or is_before_acting else None
        is_ours = await self._database.write(*changes, claim.add_rows(log), *more, check=check, for_run=claim.run)
        if check and not is_ours:
            message = f"run {claim.run} has been taken over by another process, since this one seemed to have stopped"
            raise PromptError("Record", message, reason=STILL_RUNNING)
        log.clear()
        blobs.clear()

    def _call_started(self, event: events.CallStarted) -> None:
        effect = event.effect
        head, head_hash, messages, hashes = self._fingerprinter.fingerprint(effect.chain, effect.kind, effect.request)
        place = effect.chain, effect.number, effect.kind, effect.section, effect.line, effect.acts
        head_number, last_message = self._head_number(head, head_hash), self._last_message(messages, hashes)
        self.add(entries.Called(self._at(event.time), *place, head_number, last_message, effect.file))
        self._calls[effect] = self._call_count
        self._call_count += 1
        if self._replies and TRAITS[effect.kind].is_reusable:
            key = self._replies.key_for(self._binding[head["role"]], head, hashes[-1] if hashes else b"")
            if key:
                self._request_keys[effect] = key
        self._write_soon()

    def _head_number(self, head: dict[str, Any], head_hash: bytes) -> int:
        if head_hash not in self._heads:
            self.add(entries.Head(self._blobs.value(head)))
            self._heads[head_hash] = self._head_count
            self._head_count += 1
        return self._heads[head_hash]

    def _last_message(self, messages: list[Any], hashes: list[bytes]) -> int | None:
        """Adds the messages that are new, and gives the number of the last."""
        known = len(hashes)
        while known and hashes[known - 1] not in self._messages:
            known -= 1
        last = self._messages[hashes[known - 1]] if known else None
        for position in range(known, len(hashes)):
            self.add(entries.Message(self._blobs.value(messages[position]), last))
            last = self._messages[hashes[position]] = self._message_count
            self._message_count += 1
        return last

    def _attempt_started(self, event: events.AttemptStarted) -> None:
        self.add(entries.Sent(self._at(event.time), self._calls[event.effect], event.text, event.estimate))
        self._write_soon()

    def _attempt_failed(self, event: events.AttemptFailed) -> None:
        self._first_tokens.pop(event.effect, None)
        self.add(entries.Missed(self._at(event.time), self._calls[event.effect], event.error.to_json()))
        self._write_soon()

    def _charged(self, event: events.Charged) -> None:
        self.add(entries.Charged(self._calls[event.effect], event.data))
        self._write_soon()

    def _reply_began(self, event: events.ReplyBegan) -> None:
        self._first_tokens[event.effect] = self._at(event.time)

    def _stderr_printed(self, event: events.StderrPrinted) -> None:
        self.add(entries.Stderr(self._calls[event.effect], self._blobs.value(event.text)))

    def _call_answered(self, event: events.CallAnswered) -> None:
        entry = entries.Answered(self._at(event.time), self._calls.pop(event.effect), None, is_copy=event.is_copy)
        entry.first_token_at = self._first_tokens.pop(event.effect, None)
        key = self._request_keys.pop(event.effect, None)
        if isinstance(event.answer, EffectError):
            entry.error = event.answer.to_json()
        else:
            entry.answer = self._blobs.value(event.answer)
            if key and self._replies:
                self._replies.add(entry.call, event.effect.id, key, event.answer, event.is_copy)
        self.add(entry)

    def _call_cancelled(self, event: events.CallCancelled) -> None:
        self._first_tokens.pop(event.effect, None)
        self._request_keys.pop(event.effect, None)
        self.add(entries.Cancelled(self._at(event.time), self._calls.pop(event.effect), event.is_open))

    def _rejected(self, event: events.Rejected) -> None:
        self.add(entries.Rejected(event.effect.id, encodable(event.text)))

    def _section_started(self, event: events.SectionStarted) -> None:
        entry = entries.Entered(self._at(event.time), event.chain, event.id, event.text, event.caller, event.member)
        entry.file = event.file
        if event.item is not None:
            entry.item = shortened(event.item, _LONGEST_ITEM)
        if event.action is not None:
            entry.action = self._blobs.value(event.action)
        if event.arguments is not None:
            entry.arguments = self._blobs.value(shortened(encodable(event.arguments), _LONGEST_TEXT))
        self.add(entry)

    def _step_skipped(self, event: events.StepSkipped) -> None:
        self.add(entries.Skipped(self._at(event.time), event.text))

    def _section_ended(self, event: events.SectionEnded) -> None:
        entry = entries.Left(self._at(event.time), event.chain, None, event.var_is_whole, event.status)
        if event.var is not None:
            entry.var = {name: self._blobs.json(text.encode()) for name, text in event.var.items()}
        if event.error is not None:
            entry.error, entry.line, entry.file = self._blobs.value(encodable(event.error)), event.line, event.file
        if event.caught:
            entry.caught = self._blobs.value([shortened(text, _LONGEST_TEXT) for text in event.caught])
        if event.output is not None:
            entry.output = self._blobs.value(shortened(encodable(event.output), _LONGEST_TEXT))
        if event.item is not None:
            entry.item = self._blobs.value(event.item)
        self.add(entry)

    def _logged(self, event: events.Logged) -> None:
        self.add(entries.Logged(event.text))

    def _warned(self, event: events.Warned) -> None:
        self.add(entries.Warned(encodable(event.text), event.line, event.file, event.is_lasting))


_HANDLERS: dict[type[events.Event], Callable[[RunWriter, Any], None]] = {
    events.CallStarted: RunWriter._call_started,
    events.AttemptStarted: RunWriter._attempt_started,
    events.AttemptFailed: RunWriter._attempt_failed,
    events.Charged: RunWriter._charged,
    events.ReplyBegan: RunWriter._reply_began,
    events.StderrPrinted: RunWriter._stderr_printed,
    events.CallAnswered: RunWriter._call_answered,
    events.CallCancelled: RunWriter._call_cancelled,
    events.Rejected: RunWriter._rejected,
    events.SectionStarted: RunWriter._section_started,
    events.SectionEnded: RunWriter._section_ended,
    events.StepSkipped: RunWriter._step_skipped,
    events.Logged: RunWriter._logged,
    events.Warned: RunWriter._warned,
}
