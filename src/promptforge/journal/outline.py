"""A run's tree of sections and calls."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from promptforge.contract.effects import TRAITS, Answer, EffectError
from promptforge.journal.header import ModelRecord


class Attempt(Struct):
    """One request to a model."""

    model: str
    started: float
    first_token: float | None = None
    ended: float | None = None
    error: EffectError | None = None
    charge: dict[str, Any] | None = None  # what it was billed, if it gave no answer. An estimate while in flight


class RecordedCall(Struct, eq=False):
    """An effect, as the log has it. Times are seconds into the run, not counting the time that it was stopped."""

    position: int  # in `History.calls`
    chain: str
    number: int
    kind: str
    section: str
    line: int | None
    acts: bool
    head: int
    last_message: int | None
    started: float
    model: ModelRecord | None  # the one behind its role at the time
    attempts: list[Attempt] = field(default_factory=list)
    ended: float | None = None  # None: it was in flight when the run was killed, or still is
    answer: Answer = None
    is_answered: bool = False
    is_copy: bool = False  # its answer was at hand, so nothing was performed
    is_retried: bool = False
    is_moved: bool = False
    was_moved_here: bool = False  # its answer is that of an earlier call, which `is_moved`
    stderr: str | None = None  # the end of a command's
    is_repeat: bool = False  # it was sent or performed before the latest resume
    is_open: bool = False  # it ended because nobody could answer its question at the time
    rejection: str | None = None  # why the core did not use its reply
    lost_at: float | None = None  # it was in flight when the run was killed at this time, and the run was resumed
    file: str | None = None  # that `line` is in, unless that is the program's first

    @property
    def id(self) -> str:
        return f"{self.chain}#{self.number}"

    @property
    def is_about_a_call(self) -> bool:
        """Whether it is the runtime's own question, such as an approval. Its chain starts with that call's id."""
        return self.kind == "question" and "#" in self.chain

    @property
    def failed(self) -> bool:
        return isinstance(self.answer, EffectError)

    @property
    def never_left_the_queue(self) -> bool:
        return TRAITS[self.kind].is_paid and not self.attempts and not self.is_answered

    @property
    def usage(self) -> dict[str, Any] | None:
        """What this run paid for it. None unless a model answered it."""
        if (
            not TRAITS[self.kind].is_paid
            or not self.is_answered
            or self.is_copy
            or isinstance(self.answer, EffectError)
        ):
            return None
        usage: dict[str, Any] = self.answer.get("usage", {})
        return usage

    @property
    def latency(self) -> float:
        """The seconds of the attempt that was answered."""
        started = self.attempts[-1].started if self.attempts else self.started
        return self.end(started) - started

    def end(self, now: float) -> float:
        """When it ended or was lost. If it is still under way, `now`."""
        if self.ended is not None:
            return self.ended
        return now if self.lost_at is None else self.lost_at

    def seconds(self, now: float) -> float:
        """Its own time. A model call's leaves out the queue and the pauses between its attempts."""
        end = self.end(now)
        if not self.attempts:
            return 0.0 if self.never_left_the_queue else end - self.started
        seconds = 0.0
        for attempt in self.attempts:
            seconds += (end if attempt.ended is None else attempt.ended) - attempt.started
        return seconds


class Visit(Struct, eq=False):
    """One visit to a prompt's section or a pipeline's step."""

    name: str
    id: str
    chain: str
    started: float
    member: int | None = None
    item: str | None = None  # the start of that member's JSON, or all of it if the section failed or caught an error
    action: str | None = None  # a step's command or template, as its author wrote it
    row: int = -1  # in `Outline.rows`
    ended: float | None = None
    status: str = "unfinished"  # or done, failed, stopped or skipped
    error: str | None = None
    line: int | None = None  # of the error
    file: str | None = None  # the child prompt that has this section
    error_file: str | None = None  # that `line` is in, unless that is the program's first
    caught: Sequence[str] = ()
    output: str | None = None  # of a `value` step, or of the child prompt that starts here
    arguments: str | None = None  # of the child prompt that starts here
    var: dict[str, Any] | None = None
    var_is_whole: bool = True
    steps: list["Visit | RecordedCall"] = field(default_factory=list)


class Outline:
    def __init__(self) -> None:
        self.steps: list[Visit | RecordedCall] = []
        self.rows: list[Visit | RecordedCall] = []  # every step at any depth, in the order started
        self.parents: list[int] = []  # for each row, that of its section, or -1
        self.current: dict[str, Visit] = {}  # by chain
        self.visits: dict[tuple[str, str], Visit] = {}  # by id and name
        self.prompt_starts: dict[str, Visit] = {}  # the first section of each child prompt, by chain

    def enter(self, visit: Visit, caller: str | None) -> None:
        """A resumed run enters its sections again. Each keeps its place and its first start."""
        first = self.visits.setdefault((visit.id, visit.name), visit)
        if first is visit:
            visit.row = len(self.rows)
            self._add(visit, caller)
        elif first.status in ("failed", "stopped"):
            first.status, first.ended, first.error = "unfinished", None, None
        self.current[visit.chain] = first
        if first.arguments is not None:
            self.prompt_starts[visit.chain] = first

    def place(self, call: RecordedCall) -> None:
        """Puts a call under the section that its chain is in."""
        chain = call.chain.partition("#")[0]  # an approval's chain is the id of its tool call
        if call.kind == "timer":
            if not call.section:  # one of the scheduler's own pauses
                return
            chain = chain.rpartition(".")[0]  # a timer is a child of the chain that waits
        self._add(call, chain)

    def _add(self, step: Visit | RecordedCall, chain: str | None) -> None:
        parent = None if chain is None else self.current.get(chain)
        (parent.steps if parent else self.steps).append(step)
        self.rows.append(step)
        self.parents.append(parent.row if parent else -1)
