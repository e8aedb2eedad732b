"""Anthropic's Messages API."""

import re
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

from promptforge.contract.chat import ChatRequest, Message, Part
from promptforge.models.failures import POLICY, RoundError
from promptforge.models.providers import PROVIDERS, Body
from promptforge.models.wire.dialect import (
    Dialect,
    inline_image,
    json_text,
    parts_of,
    text_of,
    thought_key,
    without_nulls,
)
from promptforge.models.wire.reader import PartialCall, Reader, finish_reason_of, member, string_of, token_count

_SMALLEST_BUDGET = 1024


def path(base: str) -> str:
    return base.removesuffix("/messages").removesuffix("/v1") + "/v1/messages"


def headers(key: str | None) -> dict[str, str]:
    return without_nulls(**{"anthropic-version": "2023-06-01", "x-api-key": key or None})


def body(dialect: Dialect, request: ChatRequest) -> Body:
    messages = dialect.messages(request)
    temperature = dialect.temperature(request)
    body = without_nulls(
        model=dialect.spec.model,
        max_tokens=dialect.max_tokens(request) or PROVIDERS["anthropic"].default_limit,
        system="\n\n".join(text_of(message) for message in messages if message["role"] == "system") or None,
        messages=_turns(dialect, messages),
        stream=True,
        temperature=None if temperature is None else min(temperature, 1.0),
    )
    if thinking := dialect.thinking(request).get("thinking"):
        body |= _thinking(thinking, body["max_tokens"])
    if tools := request.get("tools"):
        body["tools"] = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in tools
        ]
    if (schema := dialect.schema(request)) is not None:
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    return body


def _thinking(thinking: Body, limit: int) -> Body:
    """A budget for thinking must leave room for the answer within the output limit."""
    if "budget_tokens" not in thinking:
        return {"thinking": thinking}
    budget = max(_SMALLEST_BUDGET, min(thinking["budget_tokens"], limit // 2))
    if limit <= budget:
        limit += budget
    return {"thinking": thinking | {"budget_tokens": budget}, "max_tokens": limit}


def _turns(dialect: Dialect, messages: list[Message]) -> list[Body]:
    """The results of one batch of calls go in one user turn, and no turn may be empty."""
    turns: list[Body] = []
    for message in messages:
        role = "assistant" if message["role"] == "assistant" else "user"
        if message["role"] == "system" or not (blocks := _blocks(dialect, message)):
            continue
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    return turns


def _blocks(dialect: Dialect, message: Message) -> list[Body]:
    content = [_part(part) for part in parts_of(message) if part["type"] != "text" or part["text"].strip()]
    if message["role"] == "tool":
        return [
            without_nulls(type="tool_result", tool_use_id=_call_id(message["tool_call_id"]), content=content or None)
        ]
    calls = [
        {"type": "tool_use", "id": _call_id(call["id"]), "name": call["name"], "input": call["arguments"]}
        for call in message.get("tool_calls", ())
    ]
    if not (layout := dialect.opaque(message)):
        return [*content, *calls]
    blocks = _in_first_order(layout, content, calls)
    return [block for block in blocks if thought_key(block) not in dialect.refused.thoughts]


def _in_first_order(layout: list[Body], content: list[Body], calls: list[Body]) -> list[Body]:
    """A turn's blocks in the order in which Claude wrote them. Whatever has no place in `layout` goes last."""
    lengths = [block["length"] for block in layout if block["type"] == "text"]
    if len(content) == 1 and len(text := content[0].get("text", "")) == sum(lengths) > 0:  # the author left it alone
        content = [{"type": "text", "text": text[start:end]} for start, end in pairwise(accumulate([0, *lengths]))]
    waiting = {"text": iter(content), "tool_use": iter(calls)}
    blocks = [next(waiting[block["type"]], None) if block["type"] in waiting else block for block in layout]
    blocks += [*waiting["text"], *waiting["tool_use"]]
    return [block for block in blocks if block and (block["type"] != "text" or block["text"].strip())]


def _call_id(call_id: str) -> str:
    """Ids made by an author or another provider may hold characters that are refused here."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: f"-{ord(found[0]):x}-", call_id)


def _part(part: Part) -> Body:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    url = part["image_url"]["url"]
    if inline := inline_image(url):
        return {"type": "image", "source": {"type": "base64", "media_type": inline[0], "data": inline[1]}}
    return {"type": "image", "source": {"type": "url", "url": url}}


class Stream(Reader):
    def __init__(self, origin: str, on_text: Callable[[str], None] | None = None) -> None:
        super().__init__(origin, on_text)
        self.pieces: dict[int, list[str]] = {}  # of each thinking block's text and each call's arguments
        self.blocks: dict[int, Body] = {}  # thinking whole; of text and calls, only a mark of their place
        self.counts: dict[str, int] = {}

    def event(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "message_start":
                self._usage(event["message"].get("usage"))
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_delta":
                self._delta(event["index"], event["delta"])
            case "message_delta":
                self._usage(event.get("usage"))
                self._finish(event["delta"])
            case "message_stop":
                self.ended = True

    def opaque(self) -> list[Body]:
        """Thinking goes back exactly as it came, and in its place among the other blocks, or its signature fails."""
        if not self.reasoned:
            return []
        return [
            block | {"thinking": "".join(self.pieces[index])} if block["type"] == "thinking" else block
            for index, block in self.blocks.items()
        ]

    def _start(self, index: int, block: Body) -> None:
        pieces = self.pieces.setdefault(index, [])
        if block["type"] == "text" and block.get("text"):
            self._text(index, block["text"])
        elif block["type"] == "tool_use":
            self.blocks[index] = {"type": "tool_use"}
            self.calls.append(PartialCall(string_of(block["id"]), string_of(block["name"]), pieces))
            if block.get("input"):
                pieces.append(json_text(block["input"]))
        elif block["type"] in ("thinking", "redacted_thinking"):
            self.reasoned = True
            self.blocks[index] = block
            pieces.append(string_of(block.get("thinking")))

    def _delta(self, index: int, delta: Body) -> None:
        match delta["type"]:
            case "text_delta":
                self._text(index, delta["text"])
            case "input_json_delta":
                self.pieces[index].append(string_of(delta["partial_json"]))
            case "thinking_delta":
                self.pieces[index].append(string_of(delta["thinking"]))
            case "signature_delta":
                self.blocks[index]["signature"] = string_of(delta["signature"])

    def _text(self, index: int, piece: str) -> None:
        self.add_text(piece)
        self.blocks.setdefault(index, {"type": "text", "length": 0})["length"] += len(piece)

    def _finish(self, delta: Body) -> None:
        reason = string_of(delta.get("stop_reason"))
        if reason == "refusal":
            self.fail(RoundError(POLICY, string_of(member(delta.get("stop_details"), "explanation"))))
        elif reason:
            self.finish_reason = finish_reason_of(reason)

    def _usage(self, usage: Any) -> None:
        """Counts are running totals, and `input_tokens` leaves out whatever involved the cache."""
        if not isinstance(usage, dict):
            return
        self.counts |= {name: count for name, count in usage.items() if token_count(count) is not None}
        fresh, cached = self.counts.get("input_tokens"), self.counts.get("cache_read_input_tokens")
        written = self.counts.get("cache_creation_input_tokens", 0)
        self.add_usage(
            input_tokens=None if fresh is None else fresh + (cached or 0) + written,
            output_tokens=self.counts.get("output_tokens"),
            cached_tokens=cached,
            reasoning_tokens=member(usage.get("output_tokens_details"), "thinking_tokens"),
        )
        steps = usage["iterations"] if isinstance(usage.get("iterations"), list) else ()
        compactions = [step for step in steps if member(step, "type") == "compaction"]
        self.add_rare_usage(
            cache_write_tokens=written,
            long_cache_write_tokens=member(usage.get("cache_creation"), "ephemeral_1h_input_tokens"),
            compaction_input_tokens=sum(token_count(step.get("input_tokens")) or 0 for step in compactions),
            compaction_output_tokens=sum(token_count(step.get("output_tokens")) or 0 for step in compactions),
        )
        self.add_terms(usage)
