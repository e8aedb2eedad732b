"""The one stream of what happens in a run. The journal, the terminal and Python's `on_event` all read it.

No event changes a run. Whatever starts also ends, after a failure too: a run, a section, a call and an attempt.
A core makes the events about sections, and `Rejected`. The runtime makes the others about calls.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

from msgspec import Struct

from promptforge.contract.chat import Usage
from promptforge.contract.effects import Answer, Effect, EffectError
from promptforge.contract.errors import Finding, PromptError


class Event(Struct, kw_only=True):
    kind: ClassVar[str]

    text: str = ""
    chain: str = ""
    time: float = 0.0  # Unix time. The runtime fills in this and `run`, since a core has no clock
    run: str = ""

    @property
    def data(self) -> dict[str, Any] | None:
        """The event's own fields as JSON data."""
        return None


Emit = Callable[[Event], None]


def _in_file(file: str | None) -> dict[str, Any]:
    return {"file": file} if file else {}


class RunStarted(Event, kw_only=True):
    """`text` is the program's name."""

    kind = "start"

    is_resumed: bool = False


class RunEnded(Event, kw_only=True):
    kind = "end"

    error: PromptError | None


class Collecting(Event, kw_only=True):
    """The run is stopping, and first waits up to `seconds` for `count` replies that are paid for already."""

    kind = "collecting"

    count: int
    seconds: float

    @property
    def data(self) -> dict[str, Any]:
        return {"count": self.count, "seconds": self.seconds}


class Deferred(Event, kw_only=True):
    """`text` says how it stands with a provider's batch of `count` calls, some of which are this run's."""

    kind = "deferred"

    batch: str | None  # the provider's id, once that is known
    count: int

    @property
    def data(self) -> dict[str, Any]:
        return {"batch": self.batch, "count": self.count}


class Delayed(Event):
    """`text` says what model calls have been waiting for, for more than a few seconds."""

    kind = "delay"


class Delays:
    """Every call that waits says so. This picks out what is news for a whole run or job."""

    _SAME_WAIT_SECONDS = 120

    def __init__(self) -> None:
        self._heard_at: dict[str, float] = {}

    def is_news(self, event: Delayed) -> bool:
        earlier = self._heard_at.get(event.text)
        self._heard_at[event.text] = event.time
        return earlier is None or event.time - earlier > self._SAME_WAIT_SECONDS


class Logged(Event):
    """`text` is the author's message."""

    kind = "log"


class Warned(Event, kw_only=True):
    kind = "warning"

    line: int | None = None
    column: int | None = None
    hint: str | None = None
    file: str | None = None  # here and below: a key of `Program.sources`, or None for the first file
    code: str | None = None  # of a finding
    is_lasting: bool = False  # a resumed run would not come upon its cause again

    @classmethod
    def of(cls, finding: Finding) -> "Warned":
        return cls(
            text=finding.message,
            line=finding.line,
            column=finding.column,
            hint=finding.hint,
            file=finding.file,
            code=finding.code,
        )

    @property
    def data(self) -> dict[str, Any]:
        return {"line": self.line, "column": self.column, "hint": self.hint} | _in_file(self.file)


class SectionStarted(Event, kw_only=True):
    """`text` is the name of a prompt's section or a pipeline's step."""

    kind = "enter"

    id: str
    caller: str | None = None  # the chain that started this one
    member: int | None = None  # which member of a fan-out it serves, counted from 1
    item: str | None = None  # that member, as JSON text
    action: str | None = None  # a step's command or template, as its author wrote it
    file: str | None = None
    arguments: str | None = None  # of a child prompt, in its first section

    @property
    def data(self) -> dict[str, Any]:
        return {"id": self.id} | _in_file(self.file)


class SectionEnded(Event, kw_only=True):
    kind = "leave"

    id: str
    status: Literal["done", "failed", "stopped"] = "done"
    error: str | None = None
    line: int | None = None  # of the error
    file: str | None = None  # of the error
    caught: Sequence[str] = ()  # the first few errors that the section's Lua caught
    output: str | None = None  # of a `value` step or, in its last section, a child prompt. No call shows these
    item: str | None = None  # the member that its arm serves, if the section failed or caught an error
    var: dict[str, str] | None = None  # JSON text for each field
    var_is_whole: bool = True  # if not, `var` has the fields that the section changed, or is None if those are large

    @property
    def data(self) -> dict[str, Any]:
        return {"id": self.id, "status": self.status}


class StepSkipped(Event):
    """`text` is the name of a pipeline's step whose guard did not hold."""

    kind = "skip"


class Progressed(Event, kw_only=True):
    """`text` is the worker of a fan-out."""

    kind = "progress"

    done: int
    total: int

    @property
    def data(self) -> dict[str, Any]:
        return {"done": self.done, "total": self.total}


class CallEvent(Event, kw_only=True):
    """Something that happened to one effect."""

    effect: Effect

    @property
    def data(self) -> dict[str, Any] | None:
        return {"id": self.effect.id}


class CallStarted(CallEvent):
    """A model call is queued from now until its first attempt."""

    kind = "call"


class CallAnswered(CallEvent, kw_only=True):
    """These come in the order in which the core gets the answers."""

    kind = "answer"

    answer: Answer
    is_copy: bool = False  # the answer was at hand, so nothing was performed


class CallJoined(CallEvent):
    """Another run is making the same model call, so this one only waits for that reply."""

    kind = "join"


class CallCancelled(CallEvent, kw_only=True):
    kind = "cancel"

    is_open: bool = False  # nobody could answer its question now, so a resumed run asks again


class StderrPrinted(CallEvent):
    """`text` is the end of what a command printed to standard error. It comes before the command's answer."""

    kind = "stderr"


class AttemptStarted(CallEvent, kw_only=True):
    """A request is going to the model named in `text`. The attempt fails, or ends with its call."""

    kind = "attempt"

    estimate: float | None = None  # of its cost, which stands if the run is killed now


class AttemptFailed(CallEvent, kw_only=True):
    kind = "attempt_failed"

    error: EffectError


class Charged(CallEvent, kw_only=True):
    """The model named in `text` has billed the call's latest attempt, which gave no answer."""

    kind = "charge"

    usage: Usage

    @property
    def data(self) -> dict[str, Any]:
        return dict(self.usage)


class ReplyBegan(CallEvent):
    """The first piece of an attempt's reply has arrived."""

    kind = "first_token"


class TextArrived(CallEvent):
    """`text` is a piece of a reply that is streaming."""

    kind = "text"


class Replied(CallEvent, kw_only=True):
    """The model named in `text` has completed a round."""

    kind = "reply"

    usage: Usage

    @property
    def data(self) -> dict[str, Any]:
        return dict(self.usage)


class Rejected(CallEvent):
    """The core will not use this call's reply. `text` says why."""

    kind = "rejected"


class Retrying(CallEvent, kw_only=True):
    """The last `discard` characters of this call's text are void. `text` says why. `Hooks.on_notice` gets these."""

    kind = "retry"

    discard: int

    @property
    def data(self) -> dict[str, Any]:
        return {"id": self.effect.id, "discard": self.discard}


class ToolCalled(CallEvent, kw_only=True):
    """`text` is the tool's path. Like the next two, it is a notice."""

    kind = "tool"

    arguments: Any

    @property
    def data(self) -> dict[str, Any]:
        return {"id": self.effect.id, "arguments": self.arguments}


class ToolReturned(CallEvent, kw_only=True):
    kind = "tool_result"

    status: str  # done, failed or stopped
    result: str | None = None  # or the failure's message

    @property
    def data(self) -> dict[str, Any]:
        return {"id": self.effect.id, "status": self.status, "result": self.result}


class Asked(CallEvent, kw_only=True):
    """`text` is a question for the operator."""

    kind = "question"

    is_approval: bool

    @property
    def data(self) -> dict[str, Any]:
        return {"id": self.effect.id, "approval": self.is_approval}
