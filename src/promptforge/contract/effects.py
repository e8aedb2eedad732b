"""The contract between a core, which does no I/O, and the runtime, which does all of it.

A core asks for *effects* and is fed their *answers*. Given the same `Setup` and the same answers in the
same order it does the same thing, which is all that resume and replay need. Requests and answers are
JSON data, and nobody changes one after handing it over.

| Kind       | Request                                  | Answer                                |
|------------|------------------------------------------|---------------------------------------|
| `chat`     | `ChatRequest`                            | `ChatReply`                           |
| `tool`     | `path`, `arguments`, `by` (script/model) | `text`, `trusted`                     |
| `timer`    | `seconds`                                | null                                  |
| `file`     | `name`, `form` (text/image)              | the passed-in file's text or data URL |
|            | `form` (search), `query`, `count`, maybe | passages: `name`, `line`, `text`, and |
|            | `column`                                 | maybe `page` or `row`                 |
| `command`  | `script`, `values`                       | standard output                       |
| `question` | `form`, `text`, and mostly a `tag`       | see below                             |
| `system`   | `op` and its fields                      | depends on `op`                       |

No core asks for an `embedding`: a search does, on its way to its own answer. The request has `role`, `of` (query or
passages), `count` and `bytes`, and the answer has `model`, `usage` and the count of `vectors`. The texts and the
vectors themselves go beside them.

A question is the one way in which anything asks a person. The form `confirm` is answered with a boolean, and `line`
with a line of text. So is `message`, but with null where the run has no operator.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from promptforge.base.json import encodable
from promptforge.contract.chat import Usage
from promptforge.contract.errors import PromptError

Kind = Literal["chat", "embedding", "tool", "timer", "file", "command", "question", "system"]


class Traits(NamedTuple):
    """How the runtime treats a kind of effect."""

    noun: str  # for messages
    is_paid: bool = False  # a model answers it, so it is paced, counted and bounded by cost
    fills_a_cache: bool = False  # for another effect. Its record lacks what it fetched, so it answers nothing later
    has_messages: bool = False  # its request has `messages`, which a conversation's rounds share
    only_waits: bool = False  # it does no work on this machine, so any number may be under way
    looks_outside: bool = False  # the same request may get another answer tomorrow, for no reason that we can see

    @property
    def is_reusable(self) -> bool:
        """Whether its answer serves the same request in another run."""
        return self.is_paid and not self.fills_a_cache


TRAITS: dict[str, Traits] = {
    "chat": Traits("model request", is_paid=True, has_messages=True, only_waits=True),
    "embedding": Traits("embedding request", is_paid=True, fills_a_cache=True, only_waits=True),
    "tool": Traits("tool call", looks_outside=True),
    "timer": Traits("timer", only_waits=True),
    "file": Traits("file read"),
    "command": Traits("command", looks_outside=True),
    "question": Traits("question", only_waits=True),
    "system": Traits("operation", looks_outside=True),
}


@dataclass(slots=True, eq=False)
class Effect:
    chain: str  # a prompt's chain id or a pipeline's step tag
    number: int  # within that chain, whatever order the answers come in
    kind: Kind
    request: Any
    section: str = ""
    line: int | None = None
    acts: bool = False  # it may change the world, so it is not repeated unasked
    file: str | None = None  # that `line` is in: a key of `Program.sources`, or None for the first file
    may_be_caught: bool = False  # it is a question of the author's own Lua, which can catch the end of input
    is_internal: bool = False  # its reply is not for the reader, as a compactor's summary is not, so it is not streamed

    @property
    def id(self) -> str:
        return f"{self.chain}#{self.number}"


def program_order(chain: str, number: int) -> tuple[list[tuple[int, str]], int]:
    """A key that sorts effects as the file has them: `0.9` comes before `0.10`."""
    return [(len(part), part) for part in chain.split(".")], number


class EffectError(Exception):
    """An effect failed. The runtime catches it and hands it to the core as that effect's answer."""

    usage: Usage | None = None  # what a model's failed attempt was billed for, as far as it said. None if it was free
    met_output_limit = False  # so a higher one might have given a reply

    def __init__(
        self, message: str, detail: str | None = None, hint: str | None = None, reason: str | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.detail, self.hint, self.reason = message, detail, hint, reason

    def to_json(self) -> dict[str, str]:
        """The arguments that build this error again."""
        fields = {"message": self.message, "detail": self.detail, "hint": self.hint, "reason": self.reason}
        return {name: encodable(text) for name, text in fields.items() if text is not None}


class Unanswered(EffectError):
    """Nobody can answer a question now. The runtime keeps this from the core, and the question stays open."""

    question: Effect | None = None  # the runtime fills this in


class EndOfInput(Unanswered):
    """The operator's lines have run out. A prompt may take that for the end of its conversation."""


EMBEDDINGS_ROLE = "(embeddings)"  # no file can give a role this name
OVER_LIMIT = "limit"  # the `reason` of an effect that was stopped by one of the run's limits

StoreFiles = Mapping[str, bytes | bytearray]  # by path
Answer = Any  # JSON data, or an EffectError


class Step(Struct):
    """What a core wants once it can go no further by itself."""

    effects: list[Effect] = []
    withdrawn: list[Effect] = []  # earlier effects whose answers are no longer wanted
    result: str | None = None  # set when the run is complete


class Core(Protocol):
    """One run of a prompt or a pipeline. `start` and `deliver` raise `PromptError` when the run fails."""

    def start(self) -> Step: ...

    def deliver(self, effect: Effect, answer: Answer) -> Step:
        """Hands over one answer. One for a withdrawn effect is ignored."""

    def halt(self, reason: PromptError) -> None:
        """Makes a running `start` or `deliver` raise `reason` soon. Safe from another thread."""

    def overdue(self) -> PromptError | None:
        """The failure to report if the running step is past its time limit. Safe from another thread."""

    def files(self) -> StoreFiles:
        """The store as it stands."""

    def used_files(self) -> set[str]:
        """The paths of the store that have been read or written. The set grows as the run goes on."""

    def close(self) -> None: ...


class Operator(Protocol):
    """The person at the other end, if there is one. Raises `Unanswered` when nobody can answer now."""

    async def ask(self, text: str) -> str:
        """Shows `text`, if any, and returns their next line."""

    async def confirm(self, tag: str, text: str) -> bool: ...
