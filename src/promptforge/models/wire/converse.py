"""Bedrock's Converse API, the only one that all its chat models share. The shapes are those of botocore 1.45.

Its events reach the reader from `clouds/frames.py`, each as an object whose one key is the event's type.
"""

import re
from collections.abc import Callable
from typing import Any

from promptforge.contract.chat import ChatRequest, Message, Part, ToolOffer
from promptforge.contract.effects import EffectError
from promptforge.models.failures import FAULT, REJECTED, RoundError
from promptforge.models.providers import Body
from promptforge.models.wire.dialect import Dialect, bearer, inline_image, json_text, parts_of, text_of, without_nulls
from promptforge.models.wire.reader import PartialCall, Reader, finish_reason_of, member, string_of, token_count

headers = bearer


def path(base: str) -> str:
    return f"{base}/converse-stream"


def body(dialect: Dialect, request: ChatRequest) -> Body:
    messages, tools = dialect.messages(request), request.get("tools")
    temperature = dialect.temperature(request)
    settings = without_nulls(maxTokens=dialect.max_tokens(request), temperature=temperature and min(temperature, 1.0))
    system = [block for message in messages if message["role"] == "system" for block in _content(message)]
    return without_nulls(
        messages=_turns(dialect, messages, has_tools=bool(tools)),
        system=system or None,
        inferenceConfig=settings or None,
        toolConfig={"tools": [_tool(tool) for tool in tools]} if tools else None,
        additionalModelRequestFields=dialect.thinking(request) or None,
    )


def _tool(tool: ToolOffer) -> Body:
    schema = {"json": tool["parameters"]}
    return {"toolSpec": without_nulls(name=tool["name"], description=tool["description"] or None, inputSchema=schema)}


def _turns(dialect: Dialect, messages: list[Message], has_tools: bool) -> list[Body]:
    """Turns must alternate, and none may be empty."""
    turns: list[Body] = []
    for message in messages:
        if message["role"] == "system":
            continue
        role = "assistant" if message["role"] == "assistant" else "user"
        blocks = _blocks(dialect, message) if has_tools else _blocks_without_tools(message)
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    return turns


def _blocks(dialect: Dialect, message: Message) -> list[Body]:
    if message["role"] == "tool":
        return [{"toolResult": {"toolUseId": _call_id(message["tool_call_id"]), "content": _content(message)}}]
    calls = [
        {"toolUse": {"toolUseId": _call_id(call["id"]), "name": call["name"], "input": call["arguments"]}}
        for call in message.get("tool_calls", ())
    ]
    return [*(dialect.opaque(message) or ()), *_content(message), *calls]


def _blocks_without_tools(message: Message) -> list[Body]:
    """A request that offers no tools is refused if it has their blocks, so earlier calls are told in words."""
    if message["role"] == "tool":
        return [{"text": f"The tool returned: {text_of(message)}"}]
    calls = message.get("tool_calls", ())
    return _content(message) + [{"text": f"I called {call['name']}({json_text(call['arguments'])})."} for call in calls]


def _call_id(call_id: str) -> str:
    """Ids made by an author or another provider may be too long, or hold characters that are refused here."""
    return re.sub(r"[^A-Za-z0-9_.:-]", lambda found: f"-{ord(found[0]):x}-", call_id)[-64:]


def _content(message: Message) -> list[Body]:
    return [_part(part) for part in parts_of(message) if part["type"] != "text" or part["text"].strip()]


def _part(part: Part) -> Body:
    if part["type"] == "text":
        return {"text": part["text"]}
    if not (inline := inline_image(part["image_url"]["url"])):
        raise EffectError(REJECTED, "Bedrock does not fetch images", "send the image itself, as a data: address")
    return {"image": {"format": inline[0].removeprefix("image/"), "source": {"bytes": inline[1]}}}


class Stream(Reader):
    def __init__(self, origin: str, on_text: Callable[[str], None] | None = None) -> None:
        super().__init__(origin, on_text)
        self.arguments: dict[int, list[str]] = {}  # by the block's index
        self.thoughts: dict[int, dict[str, list[str]]] = {}  # by the block's index, then by field

    def event(self, event: dict[str, Any]) -> None:
        if start := event.get("contentBlockStart"):
            if call := start["start"].get("toolUse"):
                pieces = self.arguments[start["contentBlockIndex"]] = []
                self.calls.append(PartialCall(string_of(call["toolUseId"]), string_of(call["name"]), pieces))
        elif change := event.get("contentBlockDelta"):
            self._delta(change["contentBlockIndex"], change["delta"])
        elif stop := event.get("messageStop"):
            reason = string_of(stop["stopReason"])
            if reason.startswith("malformed_"):
                self.fail(RoundError(FAULT, f"the reply ended as {reason}"))
            else:
                self.finish_reason = finish_reason_of(reason)
        elif "metadata" in event:
            self._usage(member(event["metadata"], "usage"))
            self.ended = self.finish_reason is not None

    def opaque(self) -> list[Body]:
        """Signed and redacted reasoning has to go back. Models that do not sign theirs may refuse to be sent it."""
        blocks: list[Body] = []
        for fields in self.thoughts.values():
            thought = {name: "".join(pieces) for name, pieces in fields.items()}
            if "redactedContent" in thought:
                blocks.append({"reasoningContent": {"redactedContent": thought["redactedContent"]}})
            elif "signature" in thought:
                blocks.append({"reasoningContent": {"reasoningText": {"text": "", **thought}}})
        return blocks

    def _delta(self, index: int, delta: Body) -> None:
        if "text" in delta:
            self.add_text(delta["text"])
        elif "toolUse" in delta:
            self.arguments[index].append(string_of(delta["toolUse"]["input"]))
        elif "reasoningContent" in delta:
            self.reasoned = True
            for name, piece in delta["reasoningContent"].items():
                self.thoughts.setdefault(index, {}).setdefault(name, []).append(string_of(piece))

    def _usage(self, usage: Any) -> None:
        """`inputTokens` leaves out whatever involved the cache."""
        fresh, cached = token_count(member(usage, "inputTokens")), token_count(member(usage, "cacheReadInputTokens"))
        written = token_count(member(usage, "cacheWriteInputTokens")) or 0
        self.add_rare_usage(cache_write_tokens=written)
        self.add_usage(
            input_tokens=None if fresh is None else fresh + (cached or 0) + written,
            output_tokens=member(usage, "outputTokens"),
            cached_tokens=cached,
        )
