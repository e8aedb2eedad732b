"""A run's record, read."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

import msgspec

from promptforge.contract.effects import TRAITS, EffectError
from promptforge.contract.fingerprint import hash_head, hash_message, request_digest
from promptforge.contract.setup import Setup
from promptforge.journal import entries
from promptforge.journal.blobs import BlobReader, Content
from promptforge.journal.header import Header, PackedSpec, read_limits, read_setup, read_spec
from promptforge.journal.outline import Attempt, Outline, RecordedCall, Visit


class Resumption(NamedTuple):
    at: float  # seconds into the run
    stopped_seconds: float
    writer: str


def _error_of(failure: entries.Failure | None) -> EffectError:
    """Raises `msgspec.ValidationError` for a field that only a later version knows."""
    msgspec.convert(failure, dict[Literal["message", "detail", "hint", "reason"], str])
    return EffectError(**failure or {})


class History:
    """Folds the entries, in order, into the state that they describe."""

    def __init__(self, header: Header, blobs: BlobReader, format: int) -> None:
        self.header, self.format = header, format  # the format that the record began in
        self.binding, self.limits = header.binding, read_limits(header.setup.limits)  # the latest
        self.calls: list[RecordedCall] = []  # in the order started
        self.answered: list[RecordedCall] = []  # in the order of delivery
        self.outline = Outline()
        self.resumptions: list[Resumption] = []
        self.logs: list[str] = []
        self.warnings: list[entries.Warned] = []
        self.has_ended = False  # so its result is known
        self.has_store = False
        self.result: str | None = None
        self.saved: set[str] = set()
        self.secrets: set[str] = set()  # the keys that its answers hold
        self.seconds = 0.0
        self.row_count = 0  # how much of the log had been written
        self.heads: list[Content] = []
        self.messages: list[entries.Message] = []
        self.last_messages: set[int | None] = set()  # the numbers of those with which a request ends
        self._blobs = blobs
        self._written: dict[str, Content | None] = {}
        self._stopped_seconds = 0.0
        self._ids_before_resume: set[str] = set()
        self._latest_answered: dict[str, RecordedCall] = {}  # by id, among the first `_indexed_answers`
        self._indexed_answers = 0
        self._moving: RecordedCall | None = None  # the next answer is a copy of this one's
        self._values: dict[str, Any] = {}  # the large ones, so that equal answers share their memory

    @cached_property
    def setup(self) -> Setup:
        """With the limits that the run had last."""
        setup = read_setup(self.header.setup, self._blobs)
        setup.limits = self.limits
        return setup

    @cached_property
    def spec(self) -> PackedSpec:
        return read_spec(self.header, self._blobs)

    @property
    def sample(self) -> int:
        return int(self.value(self.header.spec).get("sample", 0))

    def standing(self) -> list[RecordedCall]:
        """The answers that still count, in the order of delivery."""
        return [call for call in self.answered if not call.is_retried and not call.is_moved]

    def unfinished_acts(self) -> list[RecordedCall]:
        """The calls that may have changed the world, got no answer, and were not made again."""
        latest = {(call.id, self.digest(call)): call for call in self.calls if call.acts}
        return [call for call in latest.values() if not call.is_answered]

    def source(self, part: str | None = None) -> str:
        """The text of the run's file, or of that part of its spec. Unlike `setup`, this reads no other file."""
        return self._blobs.file(self.header.parts[part] if part else self.header.setup.source).decode()

    def written(self) -> dict[str, bytes]:
        """The files of the store that the run wrote or changed. Only for a run that `has_store`."""
        return {name: self._blobs.file(content) for name, content in self._written.items() if content is not None}

    def store(self) -> Mapping[str, bytes]:
        """The store at the end. Only for a run that `has_store`."""
        files = dict(self.setup.files)
        for name, content in self._written.items():
            if content is None:
                files.pop(name, None)
            else:
                files[name] = self._blobs.file(content)
        return files

    def head(self, call: RecordedCall) -> dict[str, Any]:
        head: dict[str, Any] = self.value(self.heads[call.head])
        return head

    def messages_since(self, call: RecordedCall, earlier: int | None) -> tuple[bool, list[Any]]:
        """Whether the call's messages run through the one numbered `earlier`; then those after it, else all."""
        messages, number = [], call.last_message
        while number is not None and number != earlier:
            messages.append(self.value(self.messages[number].content))
            number = self.messages[number].follows
        return number is not None, messages[::-1]

    def message(self, number: int) -> Any:
        """Decoded anew each time, so that looking through all of them does not keep them all in memory."""
        return self._blobs.value(self.messages[number].content)

    def digest(self, call: RecordedCall) -> bytes:
        """As `Fingerprinter` gives it for the same request."""
        return request_digest(call.kind, self._head_hashes[call.head], self.last_message_hash(call))

    def last_message_hash(self, call: RecordedCall) -> bytes:
        return b"" if call.last_message is None else self._message_hashes[call.last_message]

    @cached_property
    def _head_hashes(self) -> list[bytes]:
        return [hash_head(self._blobs.value(head)) for head in self.heads]

    @cached_property
    def _message_hashes(self) -> list[bytes]:
        hashes: list[bytes] = []
        for message in self.messages:
            previous = b"" if message.follows is None else hashes[message.follows]
            hashes.append(hash_message(previous, self._blobs.value(message.content)))
        return hashes

    def add(self, entry: entries.Entry) -> None:
        _HANDLERS[type(entry)](self, entry)

    def value(self, content: Content) -> Any:
        if not isinstance(content, str):
            return content[0]
        if content not in self._values:
            self._values[content] = self._blobs.value(content)
        return self._values[content]

    def _time(self, at: float) -> float:
        seconds = at - self._stopped_seconds
        if seconds > self.seconds:
            self.seconds = seconds
        return seconds

    def _head(self, entry: entries.Head) -> None:
        self.heads.append(entry.content)

    def _message(self, entry: entries.Message) -> None:
        self.messages.append(entry)

    def _sent(self, entry: entries.Sent) -> None:
        charge = None if entry.estimate is None else {"cost": entry.estimate}
        self.calls[entry.call].attempts.append(Attempt(entry.model, self._time(entry.at), charge=charge))

    def _missed(self, entry: entries.Missed) -> None:
        attempt = self.calls[entry.call].attempts[-1]
        attempt.ended, attempt.error, attempt.charge = self._time(entry.at), _error_of(entry.error), None

    def _charged(self, entry: entries.Charged) -> None:
        self.calls[entry.call].attempts[-1].charge = entry.usage

    def _stderr(self, entry: entries.Stderr) -> None:
        self.calls[entry.call].stderr = self.value(entry.text)

    def _secret(self, entry: entries.Secret) -> None:
        self.secrets.add(entry.text)

    def _cancelled(self, entry: entries.Cancelled) -> None:
        self.calls[entry.call].is_open = entry.is_open
        self._end(self.calls[entry.call], entry.at)

    def _rejected(self, entry: entries.Rejected) -> None:
        """Most runs have no such entry, so the answers are indexed only here."""
        self._latest_answered |= {call.id: call for call in self.answered[self._indexed_answers :]}
        self._indexed_answers = len(self.answered)
        if call := self._latest_answered.get(entry.id):
            call.rejection = entry.reason

    def _moved(self, entry: entries.Moved) -> None:
        self._moving = self.calls[entry.call]
        self._moving.is_moved = True

    def _entered(self, entry: entries.Entered) -> None:
        action = None if entry.action is None else self.value(entry.action)
        visit = Visit(entry.name, entry.id, entry.chain, self._time(entry.at), entry.member, entry.item, action)
        visit.file = entry.file
        visit.arguments = None if entry.arguments is None else self.value(entry.arguments)
        self.outline.enter(visit, entry.caller)

    def _skipped(self, entry: entries.Skipped) -> None:
        at = self._time(entry.at)
        self.outline.enter(Visit(entry.name, entry.name, entry.name, at, ended=at, status="skipped"), None)

    def _logged(self, entry: entries.Logged) -> None:
        self.logs.append(entry.text)

    def _warned(self, entry: entries.Warned) -> None:
        self.warnings.append(entry)

    def _restarted(self, entry: entries.Restarted) -> None:
        self.logs, self._written = [], {}
        self.warnings = [warning for warning in self.warnings if warning.is_lasting]
        self.has_ended = self.has_store = False

    def _wrote(self, entry: entries.Wrote) -> None:
        self._written |= entry.files

    def _ended(self, entry: entries.Ended) -> None:
        self.has_ended, self.has_store = True, entry.has_store
        self.result = None if entry.result is None else self._blobs.value(entry.result)

    def _saved(self, entry: entries.Saved) -> None:
        self.saved.update(entry.destinations)

    def _called(self, entry: entries.Called) -> None:
        role = self.value(self.heads[entry.head])["role"] if TRAITS[entry.kind].is_paid else ""
        call = RecordedCall(
            position=len(self.calls),
            chain=entry.chain,
            number=entry.number,
            kind=entry.kind,
            section=entry.section,
            line=entry.line,
            acts=entry.acts,
            head=entry.head,
            last_message=entry.last_message,
            started=self._time(entry.at),
            model=self.binding.get(role),
            file=entry.file,
        )
        if self._ids_before_resume:
            call.is_repeat = call.id in self._ids_before_resume
        if entry.last_message is not None:
            self.last_messages.add(entry.last_message)
        self.calls.append(call)
        self.outline.place(call)

    def _answered(self, entry: entries.Answered) -> None:
        call = self.calls[entry.call]
        call.is_answered, call.is_copy = True, entry.is_copy
        call.answer = _error_of(entry.error) if entry.answer is None else self.value(entry.answer)
        if call.attempts and not call.failed:
            call.attempts[-1].charge = None
        if self._moving:
            call.model, call.was_moved_here, self._moving = self._moving.model, True, None
        if entry.first_token_at is not None:
            call.attempts[-1].first_token = self._time(entry.first_token_at)
        self._end(call, entry.at)
        self.answered.append(call)

    def _end(self, call: RecordedCall, at: float) -> None:
        call.ended = self._time(at)
        if call.attempts and call.attempts[-1].ended is None:
            call.attempts[-1].ended = call.ended

    def _left(self, entry: entries.Left) -> None:
        visit = self.outline.current[entry.chain]
        if visit.status != "done":  # else a resumed run has only passed through it again
            visit.ended = self._time(entry.at)
        visit.status, visit.var_is_whole = entry.status, entry.var_is_whole
        visit.error = None if entry.error is None else self.value(entry.error)
        visit.error_file = entry.file
        visit.line, visit.caught = entry.line, () if entry.caught is None else self.value(entry.caught)
        if entry.output is not None:
            self.outline.prompt_starts.get(entry.chain, visit).output = self.value(entry.output)
        if entry.item is not None:
            visit.item = self.value(entry.item)
        visit.var = None if entry.var is None else {name: self.value(value) for name, value in entry.var.items()}

    def _retried(self, entry: entries.Retried) -> None:
        """A core of another version may have given the id to an earlier act, which was done all the same."""
        ids = set(entry.ids)
        named = [call for call in self.answered if call.id in ids]
        latest = {call.id: call for call in named if not call.is_moved}
        for call in named:
            if call is latest.get(call.id) or not call.acts or call.failed:
                call.is_retried = True

    def _resumed(self, entry: entries.Resumed) -> None:
        records_attempts = self.format > 1
        self._ids_before_resume = {
            call.id for call in self.calls if not (call.is_open or (records_attempts and call.never_left_the_queue))
        }
        for call in self.calls:
            if call.ended is None and call.lost_at is None:
                call.lost_at = self.seconds
        stopped_seconds = entry.at - self.seconds
        self.resumptions.append(Resumption(self.seconds, stopped_seconds - self._stopped_seconds, entry.writer))
        self._stopped_seconds = stopped_seconds
        self.binding, self.limits = entry.binding, read_limits(entry.limits)


_HANDLERS: dict[type[entries.Entry], Callable[[History, Any], None]] = {
    entries.Head: History._head,
    entries.Message: History._message,
    entries.Called: History._called,
    entries.Sent: History._sent,
    entries.Missed: History._missed,
    entries.Charged: History._charged,
    entries.Answered: History._answered,
    entries.Stderr: History._stderr,
    entries.Secret: History._secret,
    entries.Moved: History._moved,
    entries.Cancelled: History._cancelled,
    entries.Rejected: History._rejected,
    entries.Retried: History._retried,
    entries.Entered: History._entered,
    entries.Skipped: History._skipped,
    entries.Left: History._left,
    entries.Logged: History._logged,
    entries.Warned: History._warned,
    entries.Resumed: History._resumed,
    entries.Restarted: History._restarted,
    entries.Wrote: History._wrote,
    entries.Ended: History._ended,
    entries.Saved: History._saved,
}
