"""Finding out how many tokens a nearby server can take, and telling Ollama how many to make room for."""

from collections.abc import Awaitable, Callable
from typing import Any

from promptforge.contract.chat import ChatRequest
from promptforge.models.failures import REJECTED, RoundError
from promptforge.models.network import is_nearby
from promptforge.models.nodes import Node
from promptforge.models.wire.dialect import json_text, text_of
from promptforge.models.wire.reader import member, token_count

Probe = Callable[[str, Any], Awaitable[Any]]  # from an address and a body, if any, to the JSON answer

_SMALLEST_WINDOW = 4096
_ROOM_FOR_A_REPLY = 8192
_BYTES_PER_TOKEN = 3  # on the low side, so that the estimate is on the high side


def can_tell(node: Node) -> bool:
    """Whether the server is of a kind that may tell its window when asked."""
    provider = node.model.dialect.provider
    return not provider.hosted and (node.spec.provider is not None or is_nearby(node.address))


async def ask_window(node: Node, probe: Probe) -> int | None:
    """The window that the server reports for the node's model, if it does."""
    if node.model.dialect.provider.wire == "ollama":
        return await _ask_ollama(node, probe)
    listed = member(await probe(f"{node.address}/models", None), "data")
    for entry in listed if isinstance(listed, list) else ():
        if member(entry, "id") == node.spec.model and (window := _window(entry.get("max_model_len"))):  # vLLM
            return window
    if listed is None:
        return None
    # llama.cpp lists the trained window with the model, but serves the one in its properties.
    properties = await probe(f"{node.address.removesuffix('/v1')}/props", None)
    return _window(member(member(properties, "default_generation_settings"), "n_ctx"))


async def _ask_ollama(node: Node, probe: Probe) -> int | None:
    """The trained window, since Ollama allocates whatever each request asks for up to that."""
    api = node.model.dialect.wire.path(node.address).removesuffix("/chat")
    facts = member(await probe(f"{api}/show", {"model": node.spec.model}), "model_info")
    return _window(member(facts, f"{member(facts, 'general.architecture')}.context_length"))


def window_for(node: Node, request: ChatRequest) -> int:
    """The window to ask Ollama for. A change reloads the model, so it only ever doubles."""
    if node.spec.context:
        return node.spec.context
    needed = _tokens_in(request) + (node.model.dialect.max_tokens(request) or _ROOM_FOR_A_REPLY)
    next_power_of_two = 2 ** needed.bit_length()
    wanted = max(node.window_in_use, _SMALLEST_WINDOW, next_power_of_two)
    node.window_in_use = min(wanted, node.window or wanted)
    return node.window_in_use


def widen(node: Node, refused: int) -> bool:
    """Makes more room after Ollama refused a window that `window_for` misjudged. False if there is no more."""
    if node.spec.context or not node.window or refused >= node.window:
        return False
    node.window_in_use = max(node.window_in_use, refused * 2)
    return True


def refuse_if_it_may_be_cut(node: Node, request: ChatRequest) -> None:
    """For Ollama behind its OpenAI-compatible API, where the window can be neither set nor asked for."""
    if not node.spec.context and _tokens_in(request) > _SMALLEST_WINDOW:
        hint = f'set `provider = "ollama"` for `{node.spec.name}`, or its `context` if you know the window'
        raise RoundError(REJECTED, "the server is Ollama, which may have cut this long prompt", hint=hint)


def _tokens_in(request: ChatRequest) -> int:
    size = sum(len(text_of(message).encode()) for message in request["messages"]) + len(json_text(request.get("tools")))
    return size // _BYTES_PER_TOKEN


def _window(value: Any) -> int | None:
    return token_count(value) or None
