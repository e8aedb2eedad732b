"""One model round, in terms that belong to no provider. Everything here is JSON data."""

from typing import Any, Literal, NotRequired, TypedDict

# {"type": "text", "text": ...} or {"type": "image_url", "image_url": {"url": ...}}
Part = dict[str, Any]


class ToolCall(TypedDict):
    id: str  # in a reply it may be empty or repeated; the engine makes it unique
    name: str
    arguments: dict[str, Any]
    opaque: NotRequired[Any]
    malformed: NotRequired[str]  # in a reply: what the model wrote, if it is no JSON object; `arguments` is then empty


class Message(TypedDict):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[Part]
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]
    opaque: NotRequired[Any]  # a reply's `opaque`, handed back untouched


class ToolOffer(TypedDict):
    name: str
    description: str
    parameters: dict[str, Any]


class ChatRequest(TypedDict):
    role: str  # a prompt's role label or a pipeline's size; the runtime knows which models serve it
    messages: list[Message]
    tools: NotRequired[list[ToolOffer]]
    temperature: NotRequired[float]
    max_tokens: NotRequired[int]
    thinking: NotRequired[bool]
    schema: NotRequired[dict[str, Any]]  # the JSON Schema that the reply should satisfy


class Usage(TypedDict, total=False):
    """A missing key means unknown, which is not zero."""

    input_tokens: int  # cached ones included
    output_tokens: int  # reasoning included
    cached_tokens: int
    reasoning_tokens: int
    cost: float
    cache_write_tokens: int  # these two are missing where they are zero
    cache_saving: float  # what the cost would be with no cache, less the cost
    long_cache_write_tokens: int  # those of the writes that last an hour
    compaction_input_tokens: int  # of the provider's own summary of the history, and no part of the counts above
    compaction_output_tokens: int
    terms: dict[str, str]  # on which it was served, such as a `service_tier`. Pricing takes this out


class ChatReply(TypedDict):
    model: str  # the catalog name of the model that answered
    text: str
    finish_reason: str | None  # "stop", "length", "tool_calls" or the provider's own word: see endings.py
    tool_calls: NotRequired[list[ToolCall]]
    reasoned: NotRequired[bool]
    usage: NotRequired[Usage]
    is_fallback: NotRequired[bool]  # `model` stood in for the role's own
    seconds: NotRequired[float]  # that the answered attempt took. A reused reply keeps the figure
    opaque: NotRequired[Any]  # reasoning and signatures that the provider wants back in a tool loop


TERMS = ("service_tier", "speed", "inference_geo")  # fields of a request or a reply that change its price
CUT_OFF = "the reply was cut off at the model's output limit"
EMPTY_REPLY = "the model replied with no text and no tool calls"
MALFORMED = "the model backend sent a reply that could not be understood"
OVERFLOW = "overflow"  # the `reason` of a failure that means the request does not fit the window
