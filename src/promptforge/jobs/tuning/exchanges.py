"""Finds in a run's record what one block of prose was sent in, and what came back.

Lua can take prose anywhere, so a block is known by its words. One that has none is known by its section.
"""

from collections.abc import Iterator
from typing import Any

from promptforge.base.json import to_json
from promptforge.contract.effects import program_order
from promptforge.contract.program import ProseBlock
from promptforge.journal.history import History
from promptforge.journal.outline import RecordedCall


def exchange_of(block: ProseBlock, history: History) -> tuple[str, str] | None:
    """The request and the reply of the first model call that the block reached. Its own section's come first."""
    chats = [call for call in history.standing() if call.kind == "chat"]
    for call in sorted(chats, key=lambda call: (call.section != block.section, program_order(call.chain, call.number))):
        _, messages = history.messages_since(call, None)
        texts = [_text_of(message["content"]) for message in messages]
        if holding := [place for place, text in enumerate(texts) if _holds(block, call, text)]:
            return "\n\n".join(texts[holding[0] :]), _reply_of(call)
    return None


def reaches_a_tool(block: ProseBlock, history: History) -> bool:
    """Whether the program itself hands the block to a tool, which might take it for a command or a query."""
    requests = ((call, history.head(call)) for call in history.calls if call.kind == "tool")
    return any(
        _holds(block, call, text)
        for call, request in requests
        if request["by"] != "model"
        for text in _texts_in(request["arguments"])
    )


def _holds(block: ProseBlock, call: RecordedCall, text: str) -> bool:
    if words := [piece.strip() for piece in block.fixed if piece.strip()]:
        return all(piece in text for piece in words)
    return call.section == block.section and call.file is None


def _text_of(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "[an image]") for part in content)


def _reply_of(call: RecordedCall) -> str:
    if call.failed:
        return f"[the call failed: {call.answer.message}]"
    tool_calls = call.answer.get("tool_calls", ())
    tools = [f"[calls {own['name']} with {to_json(own['arguments']).decode()}]" for own in tool_calls]
    return "\n".join(filter(None, [call.answer.get("text"), *tools]))


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
