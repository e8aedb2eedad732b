"""OpenAI's Responses API, the only one on which its newer models can both reason and call tools."""

from collections.abc import Callable, Iterator
from typing import Any

from promptforge.contract.chat import ChatRequest, Message, Part
from promptforge.models.failures import POLICY, RoundError, from_stream
from promptforge.models.providers import Body
from promptforge.models.wire.dialect import Dialect, bearer, is_closed, json_text, text_of, without_nulls
from promptforge.models.wire.reader import PartialCall, Reader, member, string_of

headers = bearer

_SMALLEST_LIMIT = 16  # a lower `max_output_tokens` is refused
_INCOMPLETE = {"": "length", "max_output_tokens": "length", "content_filter": "content_filter"}


def path(base: str) -> str:
    return base.removesuffix("/responses") + "/responses"


def body(dialect: Dialect, request: ChatRequest) -> Body:
    limit = dialect.max_tokens(request)
    body = without_nulls(
        model=dialect.spec.model,
        input=[item for message in dialect.messages(request) for item in _items(dialect, message)],
        stream=True,
        store=False,
        temperature=dialect.temperature(request),
        max_output_tokens=max(limit, _SMALLEST_LIMIT) if limit else None,
    )
    if effort := dialect.thinking(request).get("reasoning_effort"):
        body["reasoning"] = {"effort": effort}
    if tools := request.get("tools"):
        # Strict mode, the default here, would turn every optional parameter into a required one.
        body["tools"] = [{"type": "function", **tool, "strict": False} for tool in tools]
        body["tool_choice"] = "auto"
        if dialect.provider.reasons:
            body["include"] = ["reasoning.encrypted_content"]
    if (schema := dialect.schema(request)) is not None:
        body["text"] = {
            "format": {"type": "json_schema", "name": "reply", "schema": schema, "strict": is_closed(schema)}
        }
    return body


def _items(dialect: Dialect, message: Message) -> Iterator[Body]:
    role = message["role"]
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": _content(message)}
    elif role == "assistant":
        yield from _assistant_items(dialect, message)
    else:
        yield {"role": role, "content": _content(message)}


def _assistant_items(dialect: Dialect, message: Message) -> Iterator[Body]:
    opaque, calls = dialect.opaque(message) or {}, message.get("tool_calls", [])
    reasoning = opaque.get("reasoning", [])
    later: dict[int, list[Body]] = {}  # reasoning that came between calls, by the number of calls before it
    for item, calls_before in zip(reasoning, opaque.get("calls_before") or [0] * len(reasoning), strict=True):
        later.setdefault(calls_before, []).append(item)
    yield from later.get(0, ())
    if (text := text_of(message)) or not calls:
        yield without_nulls(role="assistant", content=text, phase=opaque.get("phase"))
    for number, call in enumerate(calls, 1):
        arguments = json_text(call["arguments"])
        yield {"type": "function_call", "call_id": call["id"], "name": call["name"], "arguments": arguments}
        yield from later.get(number, ())


def _content(message: Message) -> str | list[Body]:
    content = message["content"]
    return content if isinstance(content, str) else [_part(part) for part in content]


def _part(part: Part) -> Body:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}


class Stream(Reader):
    def __init__(self, origin: str, on_text: Callable[[str], None] | None = None) -> None:
        super().__init__(origin, on_text)
        self.kept: Body = {}
        self.text_indexes: list[Any] = []  # for each piece of `text`, the index of its message
        self.commentary: set[Any] = set()  # the indexes of the messages that are no part of the answer

    def event(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "response.output_text.delta":
                self._text(event.get("output_index"), event["delta"])
            case "response.output_item.added":
                self._note_phase(event)
            case "response.output_item.done":
                self._note_phase(event)
                self._item(event["item"])
            case "response.refusal.done":
                self.fail(RoundError(POLICY, string_of(event["refusal"])))
            case "response.completed":
                self._finish(event["response"], "tool_calls" if self.calls else "stop")
            case "response.incomplete":
                reason = string_of(member(event["response"].get("incomplete_details"), "reason"))
                self._finish(event["response"], _INCOMPLETE.get(reason, f"incomplete: {reason}"))
            case "response.failed":
                self._usage(event["response"])
                raise from_stream(event["response"].get("error"))
            case "error":
                raise from_stream(event)

    def opaque(self) -> Body:
        return self.kept

    def _note_phase(self, event: Body) -> None:
        if event["item"].get("phase") == "commentary":
            self.commentary.add(event.get("output_index"))

    def _text(self, index: Any, piece: str) -> None:
        if index in self.commentary:
            self.text.append(string_of(piece))  # kept in case calls follow, but not shown as the answer
        else:
            self.add_text(piece)
        self.text_indexes.append(index)

    def _item(self, item: Body) -> None:
        if item["type"] == "function_call":
            self.calls.append(
                PartialCall(string_of(item["call_id"]), string_of(item["name"]), [string_of(item["arguments"])])
            )
        elif item["type"] == "message" and item.get("phase"):
            self.kept["phase"] = item["phase"]
        elif item["type"] == "reasoning":
            self.reasoned = True
            if item.get("encrypted_content"):  # without it the item would name something that was never stored
                fields = ("type", "id", "summary", "encrypted_content")
                self.kept.setdefault("reasoning", []).append({name: item[name] for name in fields})
                self.kept.setdefault("calls_before", []).append(len(self.calls))

    def _finish(self, response: Body, reason: str) -> None:
        self.finish_reason, self.ended = reason, True
        if not self.calls:
            pieces = zip(self.text_indexes, self.text, strict=True)
            self.text = [piece for index, piece in pieces if index not in self.commentary]
        self._usage(response)

    def _usage(self, response: Body) -> None:
        usage = response.get("usage")
        self.add_usage(
            input_tokens=member(usage, "input_tokens"),
            output_tokens=member(usage, "output_tokens"),
            cached_tokens=member(member(usage, "input_tokens_details"), "cached_tokens"),
            reasoning_tokens=member(member(usage, "output_tokens_details"), "reasoning_tokens"),
        )
        self.add_unlisted_output(member(usage, "total_tokens"))
        self.add_rare_usage(cache_write_tokens=member(member(usage, "input_tokens_details"), "cache_write_tokens"))
        self.add_terms(response)
