"""Requests and answers as lines for a terminal. The caller makes them printable."""

from collections.abc import Iterator
from typing import Any

from promptforge.base.json import as_text, to_json
from promptforge.base.words import counted
from promptforge.contract.effects import TRAITS

_SHOWN_URL = 40


def request_lines(kind: str, request: dict[str, Any], continues: int = 0) -> Iterator[str]:
    """`continues` counts the messages that were shown with an earlier request, and are not in this one."""
    if kind == "command":
        yield from labelled("$", request["script"])
        for name, value in request["values"].items():
            yield from labelled(f"{name}:", value)
        return
    has_messages = TRAITS[kind].has_messages
    for name, value in request.items():
        if name == "tools" and has_messages:
            yield f"tools: {', '.join(tool['name'] for tool in value)}"
        elif not has_messages or name not in ("role", "messages"):
            yield from labelled(f"{name}:", value)
    if continues:
        yield f"(the {counted(continues, 'message')} of the previous request)"
    for message in request["messages"] if has_messages else ():
        yield from _message_lines(f"{message['role']}:", message["content"], message)


def answer_lines(kind: str, answer: Any) -> Iterator[str]:
    if TRAITS[kind].has_messages:
        yield from _message_lines("reply:", answer["text"], answer)
    elif answer is not None:
        yield from labelled("answer:", answer["text"] if kind == "tool" else answer)


def _message_lines(label: str, content: str | list[dict[str, Any]], message: dict[str, Any]) -> Iterator[str]:
    calls = [_call_text(call) for call in message.get("tool_calls", ())]
    parts = [content] if isinstance(content, str) else [_part_text(part) for part in content]
    yield from labelled(label, "\n".join(filter(None, [*parts, *calls])))


def _call_text(call: dict[str, Any]) -> str:
    return f"calls {call['name']} {call.get('malformed') or to_json(call['arguments']).decode()}"


def _part_text(part: dict[str, Any]) -> str:
    if part["type"] == "text":
        return str(part["text"])
    url = part["image_url"]["url"]
    return f"[image {url[:_SHOWN_URL]}... of {len(url):,} characters]" if url.startswith("data:") else f"[image {url}]"


def labelled(label: str, value: Any) -> Iterator[str]:
    """Lines after the first are barred, so that a text cannot pass for a label."""
    first, *rest = as_text(value).split("\n")
    yield f"{label} {first}"
    yield from (f"  | {line}" for line in rest)
