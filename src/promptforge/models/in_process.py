"""Models that need no server: `echo`, and a Python function. They use no tokens and cost nothing."""

from collections.abc import Awaitable, Callable
from copy import deepcopy
from typing import Any

import msgspec

from promptforge.config.settings import ModelSpec, Prices
from promptforge.contract.chat import ChatReply, ChatRequest, Message

ModelFunction = Callable[[list[Message]], Awaitable[object]]

FUNCTION = "function"


class _ToolCall(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any] = {}


class _Reply(msgspec.Struct, forbid_unknown_fields=True):
    text: str = ""
    tool_calls: list[_ToolCall] = []


def function_model(name: str, function: ModelFunction) -> ModelSpec:
    """One function cannot be told from another of its name, so its replies must serve no run but their own."""
    return ModelSpec(f"{FUNCTION}:{name}", name, FUNCTION, prices=Prices(0, 0), function=function)


async def _echo(messages: list[Message]) -> str:
    content = messages[-1]["content"] if messages else ""
    return "echo: " + (content if isinstance(content, str) else "".join(part.get("text", "") for part in content))


ECHO = ModelSpec("echo", "echo", "echo", prices=Prices(0, 0), function=_echo)


async def reply_of(spec: ModelSpec, request: ChatRequest) -> ChatReply:
    """An exception in the function is a fault of its program and not of a model, so it passes through."""
    assert spec.function
    returned = await spec.function(deepcopy(request["messages"]))
    try:
        given = _Reply(returned) if isinstance(returned, str) else msgspec.convert(returned, _Reply)
    except msgspec.ValidationError as error:
        raise TypeError(f"the model `{spec.model}` must return text, or a dict with `tool_calls`: {error}") from None
    reply: ChatReply = {"model": spec.name, "text": given.text, "finish_reason": "stop"}
    reply["usage"] = {"input_tokens": 0, "output_tokens": 0, "cached_tokens": 0, "cost": 0.0}
    if given.tool_calls:
        reply["finish_reason"] = "tool_calls"
        reply["tool_calls"] = [{"id": "", "name": call.name, "arguments": call.arguments} for call in given.tool_calls]
    return reply
