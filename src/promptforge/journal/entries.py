"""The entries of a run's log, to which entries are only ever added.

Each is stored as a JSON array: its tag, then its fields in order. `at` is seconds since the record was made.
Heads, messages and calls are each numbered from 0 in the order written, and later entries refer to those numbers.
"""

from typing import Literal

from msgspec import Struct

from promptforge.contract.effects import Kind
from promptforge.journal.blobs import Content
from promptforge.journal.header import Binding, StoredLimits

Failure = dict[str, str]  # `message`, and any `detail`, `hint` and `reason`


class _Entry(Struct, array_like=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Head(_Entry, tag="head"):
    """A request without its messages. Equal heads are written once."""

    content: Content


class Message(_Entry, tag="message"):
    """Conversations that start alike share those messages."""

    content: Content
    follows: int | None = None


class Called(_Entry, tag="call"):
    """An effect is about to be performed. If it `acts`, this is on disk first."""

    at: float
    chain: str
    number: int
    kind: Kind
    section: str
    line: int | None
    acts: bool
    head: int
    last_message: int | None = None
    file: str | None = None  # here and below: the name of a file that the program uses, or None for its first


class Sent(_Entry, tag="sent"):
    """An attempt at a model call has left the queue."""

    at: float
    call: int
    model: str
    estimate: float | None = None  # of its cost, which counts if nothing more is said of the attempt


class Missed(_Entry, tag="missed"):
    """The call's latest attempt failed."""

    at: float
    call: int
    error: Failure


class Charged(_Entry, tag="charge"):
    """The call's latest attempt was billed, and gave no answer."""

    call: int
    usage: dict[str, int | float]


class Stderr(_Entry, tag="stderr"):
    """The end of what a command printed to standard error."""

    call: int
    text: Content


class Secret(_Entry, tag="secret"):
    """An answer holds this key. Whoever shows the record masks it, though their environment may no longer have it."""

    text: str


class Answered(_Entry, tag="answer"):
    """Answers are in the order of their delivery, and on disk before it."""

    at: float
    call: int
    answer: Content | None  # None if it failed
    first_token_at: float | None = None
    error: Failure | None = None
    is_copy: bool = False  # nothing was performed: the answer came from this run or a reused one


class Moved(_Entry, tag="moved"):
    """A resumed run has used this call's answer at a later point, so it no longer counts here."""

    call: int


class Cancelled(_Entry, tag="cancel"):
    at: float
    call: int
    is_open: bool = False  # nobody could answer its question at the time


class Rejected(_Entry, tag="reject"):
    """The core did not use the latest reply to the effect with this id."""

    id: str
    reason: str


class Retried(_Entry, tag="retry"):
    """The answers so far to the effects with these ids no longer count."""

    ids: list[str]


class Entered(_Entry, tag="in"):
    at: float
    chain: str
    id: str
    name: str
    caller: str | None = None
    member: int | None = None
    item: str | None = None  # the start of that member's JSON
    action: Content | None = None  # a step's command or template, as its author wrote it
    file: str | None = None
    arguments: Content | None = None  # the start of a child prompt's, in its first section


class Skipped(_Entry, tag="skip"):
    at: float
    name: str


class Left(_Entry, tag="out"):
    """The chain's latest section has ended."""

    at: float
    chain: str
    var: dict[str, Content] | None = None
    var_is_whole: bool = True
    status: Literal["done", "failed", "stopped"] = "done"
    error: Content | None = None
    line: int | None = None  # of the error
    caught: Content | None = None  # a list of the first few errors that the section caught
    output: Content | None = None  # the start of a `value` step's text, or of a child prompt's result
    file: str | None = None  # of the error
    item: Content | None = None  # the whole JSON of its arm's member, if the section failed or caught an error


class Logged(_Entry, tag="log"):
    text: str


class Warned(_Entry, tag="warning"):
    text: str
    line: int | None = None
    file: str | None = None
    is_lasting: bool = False  # it outlasts a restart


class Resumed(_Entry, tag="resume"):
    at: float
    writer: str
    binding: Binding
    limits: StoredLimits


class Restarted(_Entry, tag="restart"):
    """A new core goes through the answers so far, and so repeats its sections, logs and warnings."""


class Wrote(_Entry, tag="wrote"):
    """The files that the store has at the run's end and was not given. None is a file that was deleted."""

    files: dict[str, Content | None]


class Ended(_Entry, tag="end"):
    """The run has stopped. The `Wrote` entries since the last start are its changes to the store."""

    result: Content | None
    has_store: bool = True  # else its changes were too large to keep, and only a core can make them again


class Saved(_Entry, tag="saved"):
    """These of a finished run's destinations have been written: `output`, `save` or `recording`."""

    destinations: list[str]


Entry = (
    Head | Message | Called | Sent | Missed | Answered | Moved | Cancelled | Retried
    | Entered | Skipped | Left | Logged | Warned | Resumed | Restarted | Wrote | Ended | Saved
    | Stderr | Secret | Charged | Rejected
)  # fmt: skip
