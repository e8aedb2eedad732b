"""What a recording holds, once its references and marks are filled in.

Users keep these files, so every name and default here is part of the format. None is taken from the classes that the
runtime uses, and a change to any of them needs a new format.
"""

from types import NoneType
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

FORMAT = 3
FORMAT_KEY = "promptforge_recording"

Number = Annotated[int | float, Meta(description="a number")]
Data = dict[str, Any]


class Shape(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Limits(Shape):
    file_bytes: int
    lua_seconds: Number
    lua_heap_bytes: int
    log_events: int
    store_bytes: int
    command_output_bytes: int
    fanout_items: int
    model_calls: int
    concurrency: int
    tool_rounds: int
    response_bytes: int
    receive_seconds: Number


class Model(Shape):
    model_id: str
    context: int | None = None
    description: str = ""
    thinking: Literal["never", "always", "switchable"] = "switchable"
    listed_context: int | None = None


class Tool(Shape):
    name: str
    description: str
    parameters: Any
    structured: bool = False
    read_only: bool = False


class Plugin(Shape):
    id: str
    tools: list[Tool] = []
    prelude: str | None = None


class Binary(Shape):
    base64: str


class Error(Shape):
    message: str
    detail: str | None = None
    hint: str | None = None
    reason: str | None = None


class Call(Shape):
    """It has a request under one of the kinds of `ANSWERS`, and one of `answer`, `error` and `unanswered`."""

    id: str
    section: str = ""
    chat: Data | UnsetType = UNSET
    tool: Data | UnsetType = UNSET
    timer: Data | UnsetType = UNSET
    file: Data | UnsetType = UNSET
    command: Data | UnsetType = UNSET
    question: Data | UnsetType = UNSET
    system: Data | UnsetType = UNSET
    answer: Any = UNSET
    error: Error | UnsetType = UNSET
    unanswered: bool = False


class ChatRequest(Struct):
    """Other keys pass, as in any request: a request is only compared with the run's own, so none can be misread."""

    role: str
    messages: list[Data]
    continues: Annotated[int, Meta(ge=0, description="a number of messages")] = 0


class ToolCall(Shape):
    id: str
    name: str
    arguments: Data
    opaque: Any = None
    malformed: str | None = None


class ChatReply(Shape):
    text: str
    model: str = ""
    finish_reason: str | None = "stop"
    tool_calls: list[ToolCall] = []
    reasoned: bool = False
    usage: dict[str, Number] = {}
    is_fallback: bool = False
    opaque: Any = None


class ToolAnswer(Shape):
    text: str
    trusted: bool


class Passage(Shape):
    name: str
    line: int
    text: str
    page: int | None = None
    row: dict[str, Any] | None = None


class Pages(Shape):
    texts: list[str]
    has_images: bool
    incomplete: list[int]


ANSWERS: dict[str, Any] = {
    "chat": ChatReply,
    "tool": ToolAnswer,
    "timer": NoneType,
    "file": str | Pages | list[Passage],
    "command": str,
    "question": bool | str | None,  # null when nobody was there
    "system": str | list[str | bool] | dict[str, str] | None,
}


class Failure(Shape):
    kind: str
    message: str


class Document(Shape, kw_only=True):
    """The whole file, in the order in which it is written. `paths` and `texts` are read before the rest."""

    promptforge_recording: int
    written_by: str | None = None
    file: str
    folder: str | None = None
    files_from: str | None = None
    paths: dict[str, str] = {}
    edition: Annotated[int, Meta(ge=1, description="a whole number from 1 up")]
    seed: str
    started_ms: int
    execution: str
    has_operator: bool = False
    system_text: str | None = None
    roles_fell_back: bool = False
    limits: Limits
    models: dict[str, Model] = {}
    plugins: list[Plugin] = []
    arguments: str | dict[str, str] | None = None
    input: str | Binary | None = None
    files: dict[str, str | Binary] = {}
    unused_files: list[str] = []
    calls: list[Call]
    order: str = ""
    result: str | UnsetType = UNSET  # it has this or `failure`
    failure: Failure | None = None
    wrote: dict[str, str | Binary] = {}
    texts: dict[str, str] = {}
