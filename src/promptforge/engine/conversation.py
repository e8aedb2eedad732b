"""Checks the records of an author's message list, and composes a request's messages from them, a few each round."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from promptforge.base.json import to_json
from promptforge.base.text import quoted
from promptforge.base.value_json import write_value
from promptforge.contract.chat import Message, Part, ToolCall
from promptforge.engine.faults import Fault

BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4
_CALL_FRAME_BYTES = len('{"id":,"type":"function","function":{"name":,"arguments":}}')

# Finds, by a call's id and name, what the provider wants back with the call's message and with the call.
OpaqueLookup = Callable[[str, str], tuple[Any, Any]]

_ROLES = ("system", "user", "assistant", "tool")


class Anchor(NamedTuple):
    """The provider's own token count for an earlier round. Only the messages added since need an estimate."""

    sent: list[Message]
    tokens: int


class Conversation:
    """A message is never changed once it is in `messages`, because earlier requests share it."""

    def __init__(self, opaque_for: OpaqueLookup) -> None:
        self.messages: list[Message] = []
        self.call_ids: set[str] = set()
        self._opaque_for = opaque_for
        self._bytes = 0
        self._records: list[Message] = []
        self._composed = 0
        self._unanswered: dict[str, int] = {}  # call id -> the number of its record

    def add(self, records: Any) -> None:
        self._records += checked_records(records, len(self._records) + 1)

    def compose(self) -> list[Message]:
        """The messages to send. Checks and adds the records that have come since the last call."""
        self._check_leading_block()
        for record in self._records[self._composed :]:
            self._composed += 1
            self._check_place(record, self._composed)
            self._append_or_merge(self._with_opaque(record))
        self._check_all_answered()
        return list(self.messages)

    def tokens(self, anchor: Anchor | None) -> int:
        """An estimate for the composed messages."""
        if anchor and self.messages[: len(anchor.sent)] == anchor.sent:
            since = self.messages[len(anchor.sent) :]
            if since and since[0]["role"] == "assistant":
                return anchor.tokens + _estimate(sum(map(_message_bytes, since[1:])), len(since) - 1)
        return _estimate(self._bytes, len(self.messages))

    def _check_leading_block(self) -> None:
        leading = list(takewhile(lambda record: record["role"] == "system", self._records))
        if len(leading) < 2:  # a single one is sent as it is
            return
        for number, record in enumerate(leading, 1):
            if not isinstance(record["content"], str):
                problem = "is a system message with content parts; only plain text system messages can be composed"
                raise record_fault(number, problem)

    def _check_place(self, record: Message, number: int) -> None:
        role = record["role"]
        if "tool_calls" in record and role != "assistant":
            raise record_fault(number, "sets tool_calls but is not an assistant message")
        if "tool_call_id" in record and role != "tool":
            raise record_fault(number, "sets a tool_call_id but is not a tool message")
        if role == "system" and self.messages and self.messages[-1]["role"] != "system":
            raise record_fault(number, "is a system message outside the leading system block")
        if role != "tool":
            self._check_all_answered()
        elif not self._unanswered.pop(record["tool_call_id"], None):
            problem = f"no pending assistant tool call with id {quoted(record['tool_call_id'])}"
            raise record_fault(number, f"is an orphan tool record: {problem}")
        for call in record.get("tool_calls", ()):
            if call["id"] in self.call_ids:
                raise record_fault(number, f"tool call id {quoted(call['id'])} duplicates an earlier tool call")
            self.call_ids.add(call["id"])
            self._unanswered[call["id"]] = number

    def _check_all_answered(self) -> None:
        for call_id, number in self._unanswered.items():
            raise record_fault(number, f"tool call {quoted(call_id)} has no tool result")

    def _with_opaque(self, record: Message) -> Message:
        """Puts back the provider's own data, such as signed reasoning, that came with the record's tool calls."""
        for call in record.get("tool_calls", ()):
            for holder, opaque in zip((record, call), self._opaque_for(call["id"], call["name"]), strict=True):
                if opaque is not None:
                    holder["opaque"] = opaque
        return record

    def _append_or_merge(self, record: Message) -> None:
        """Adds a message. Two in a row with the same role become one, unless they are tool results."""
        if self.messages and self.messages[-1]["role"] == record["role"] and record["role"] != "tool":
            previous = self.messages.pop()
            self._bytes -= _message_bytes(previous)
            separator = "" if record["role"] == "assistant" else "\n\n"
            record = {**record, "content": _joined(previous["content"], separator, record["content"])}
        self.messages.append(record)
        self._bytes += _message_bytes(record)


def _joined(left: str | list[Part], separator: str, right: str | list[Part]) -> str | list[Part]:
    if isinstance(left, str) and isinstance(right, str):
        return left + separator + right if left and right else left or right
    return [*_parts(left), *_parts(separator), *_parts(right)]


def _parts(content: str | list[Part]) -> list[Part]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return content


def estimated_tokens(messages: Sequence[Message]) -> int:
    return _estimate(sum(map(_message_bytes, messages)), len(messages))


def _estimate(size: int, count: int) -> int:
    return size // BYTES_PER_TOKEN + _TOKENS_PER_MESSAGE * count


def _message_bytes(message: Message) -> int:
    text = sum(len(part.get("text", "").encode()) for part in _parts(message["content"]))
    return text + sum(map(_call_bytes, message.get("tool_calls", ())))


def _call_bytes(call: ToolCall) -> int:
    strings = (call["id"], call["name"], write_value(call["arguments"]))
    return _CALL_FRAME_BYTES + sum(len(to_json(string)) for string in strings)


def record_fault(number: int, problem: str) -> Fault:
    return Fault(f"messages[{number}] {problem}")


def checked_records(records: Any, first_number: int) -> list[Message]:
    if not records and first_number == 1:
        raise Fault("messages must not be empty")
    if records and not isinstance(records, list):
        raise Fault("messages must be an array of message tables")
    checked: list[Message] = []
    try:
        for record in records:
            checked.append(_record(record))
    except Fault as fault:
        raise record_fault(first_number + len(checked), fault.message) from None
    return checked


def _keyed(value: Any) -> dict[str, Any] | None:
    """The value as a table with named keys, if it is one. In Lua an empty list is one too."""
    if value == []:
        return {}
    return value if isinstance(value, dict) else None


def _record(value: Any) -> Message:
    if (record := _keyed(value)) is None:
        raise Fault("must be a message table")
    role = record.get("role")
    if not isinstance(role, str):
        raise Fault(f"role must be a string, one of: {', '.join(_ROLES)}")
    if role not in _ROLES:
        raise Fault(f"role {quoted(role)} is unknown; known roles: {', '.join(_ROLES)}")
    message: Message = {"role": record["role"], "content": _content(record.get("content"))}
    if (call_id := record.get("tool_call_id")) is not None:
        if not isinstance(call_id, str):
            raise Fault("tool_call_id must be a string")
        message["tool_call_id"] = call_id
    elif role == "tool":
        raise Fault("is a tool message and must set a string tool_call_id")
    if (calls := record.get("tool_calls")) not in (None, {}, []):
        if not isinstance(calls, list):
            raise Fault("tool_calls must be an array")
        message["tool_calls"] = [_call(call, number) for number, call in enumerate(calls, 1)]
    return message


def _content(content: Any) -> str | list[Part]:
    if isinstance(content, str):
        return content
    if not isinstance(content, list) or not content:
        raise Fault("content must be a string or a non-empty array of content parts")
    return [_part(part, f"content part {number}") for number, part in enumerate(content, 1)]


def _part(part: Any, name: str) -> Part:
    match part:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "text"}:
            raise Fault(f"{name} is a text part and must set a string text field")
        case {"type": "image_url"}:
            raise Fault(f"{name} is an image_url part and must set an image_url table with a string url field")
        case {"type": str(kind)}:
            raise Fault(f"{name} has unknown type {quoted(kind)}; known types: text, image_url")
    raise Fault(f"{name} must be a table with a string type field")


def _call(value: Any, number: int) -> ToolCall:
    if not isinstance(value, dict | list):
        raise Fault(f"tool_calls[{number}] must be a table")
    call = _keyed(value) or {}
    for key in ("id", "name"):
        if not isinstance(call.get(key), str):
            raise Fault(f"tool_calls[{number}] must set a string {key}")
    arguments = {} if call.get("arguments") is None else _keyed(call["arguments"])
    if arguments is None:
        raise Fault(f"tool_calls[{number}] arguments must be a table")
    return {"id": call["id"], "name": call["name"], "arguments": arguments}
