"""Chat completions, which every OpenAI-compatible server speaks."""

from bisect import bisect_right
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

from promptforge.contract.chat import ChatRequest, Message, ToolCall
from promptforge.contract.endings import Ending, ending_of
from promptforge.models.failures import CONNECTION, FAULT, POLICY, RoundError, explanation, from_stream
from promptforge.models.providers import Body
from promptforge.models.wire.dialect import Dialect, bearer, is_closed, json_text
from promptforge.models.wire.reader import PartialCall, Reader, json_or_none, member, string_of

headers = bearer

_WITH_USAGE = {"include_usage": True}
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
_CACHED_FIELDS = ("prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens")  # DeepSeek; Mistral; Kimi


def path(base: str) -> str:
    return base.removesuffix("/chat/completions") + "/chat/completions"


def body(dialect: Dialect, request: ChatRequest) -> Body:
    body: Body = {
        "model": dialect.spec.model,
        "messages": [_message(dialect, message) for message in dialect.messages(request)],
        "stream": True,
        **dialect.thinking(request),
    }
    if dialect.provider.takes_stream_options:
        body["stream_options"] = _WITH_USAGE
    if tools := request.get("tools"):
        body["tools"] = [{"type": "function", "function": tool} for tool in tools]
        body["tool_choice"] = "auto"
    if (temperature := dialect.temperature(request)) is not None:
        body["temperature"] = temperature
    if limit := dialect.max_tokens(request):
        body[dialect.provider.limit_field] = limit
    if dialect.spec.seed is not None and dialect.provider.takes_seed:
        body["seed"] = dialect.spec.seed
    if "schema" in request:
        body |= _response_format(dialect, request)
    return body


def _response_format(dialect: Dialect, request: ChatRequest) -> Body:
    if (schema := dialect.schema(request)) is not None:
        described = {"name": "reply", "schema": schema, "strict": is_closed(schema)}
        return {"response_format": {"type": "json_schema", "json_schema": described}}
    if dialect.schema_support(request) == "json" and request["schema"].get("type") == "object":
        return {"response_format": {"type": "json_object"}}
    return {}


def _message(dialect: Dialect, message: Message) -> Body:
    sent: Body = {"role": message["role"], "content": message["content"]}
    if "tool_call_id" in message:
        sent["tool_call_id"] = _call_id(dialect, message["tool_call_id"])
    if calls := message.get("tool_calls"):
        sent["tool_calls"] = [_call(dialect, call) for call in calls]
        sent["tool_calls"][0] = dialect.provider.call_filler | sent["tool_calls"][0]
        sent |= dialect.provider.message_filler | (dialect.opaque(message) or {})
    return sent


def _call(dialect: Dialect, call: ToolCall) -> Body:
    function = {"name": call["name"], "arguments": json_text(call["arguments"])}
    call_id = _call_id(dialect, call["id"])
    return {"id": call_id, "type": "function", "function": function, **(dialect.opaque(call) or {})}


def _call_id(dialect: Dialect, call_id: str) -> str:
    """An id made by an author or another provider may not have the form that this one demands."""
    length = dialect.provider.call_id_length
    if length is None or (len(call_id) == length and call_id.isascii() and call_id.isalnum()):
        return call_id
    return blake2b(call_id.encode()).hexdigest()[:length]


class Stream(Reader):
    def __init__(self, origin: str, on_text: Callable[[str], None] | None = None) -> None:
        super().__init__(origin, on_text)
        self.reasoning: dict[str, list[str]] = {}  # by the field it came in, which is the one it goes back in
        self.details: list[tuple[Body, list[str]]] = []
        self.extra_content: Any = None
        self.refusal: list[str] = []
        self.latest: dict[int | None, PartialCall] = {}  # by index
        self.by_id: dict[str, PartialCall] = {}
        self.indexes: list[int] = []  # of `calls`

    def event(self, event: dict[str, Any]) -> None:
        for choice in event.get("choices") or ():
            if _index(choice):
                continue
            if choice.get("error"):  # OpenRouter
                raise from_stream(choice["error"])
            self._delta(choice.get("delta") or choice.get("message") or {})
            if reason := choice.get("finish_reason"):
                self._finish(string_of(reason))
        if usage := event.get("usage"):
            self._usage(usage if isinstance(usage, dict) else {})
            self.add_terms(event)
            self.cuts_prompts = event.get("system_fingerprint") == "fp_ollama"

    def error(self, report: Any) -> None:
        """Groq checks tool calls itself. One that it refuses is the model's slip, which the engine tells it of."""
        if member(report, "code") != "tool_use_failed":
            raise from_stream(report)
        call = json_or_none(string_of(report.get("failed_generation")))
        if not isinstance(name := member(call, "name"), str) or not name.strip():
            self.fail(RoundError(FAULT, explanation(report)))  # another attempt may well get it right
        else:
            self.calls.append(PartialCall("", name, [json_text(call.get("arguments", {}))]))
            self.finish_reason = "tool_calls"
        self.ended = True

    def opaque(self) -> Body:
        data: Body = {name: "".join(pieces) for name, pieces in self.reasoning.items()}
        if self.details:
            data["reasoning_details"] = [_joined(detail, pieces) for detail, pieces in self.details]
        if self.extra_content:
            data["extra_content"] = self.extra_content
        return data

    def _delta(self, delta: Body) -> None:
        if content := delta.get("content"):
            self._content(content)
        for name, value in delta.items():
            if not value or name == "content":
                continue
            if name in _REASONING_FIELDS:
                self.reasoned = True
                self.reasoning.setdefault(name, []).append(string_of(value))
            elif name == "tool_calls":
                for fragment in value:
                    self._fragment(fragment)
            elif name == "reasoning_details":
                for detail in value:
                    self._detail(detail)
            elif name == "extra_content":
                self.extra_content = value
            elif name == "refusal":
                self.refusal.append(string_of(value))

    def _content(self, content: Any) -> None:
        if not isinstance(content, list):
            self.add_text(content)
            return
        for part in content:  # Mistral's reasoning models stream parts
            if part["type"] == "text":
                self.add_text(part["text"])
            elif part["type"] == "thinking":
                self.reasoned = True

    def _finish(self, reason: str) -> None:
        if ending_of(reason) is Ending.BROKEN:  # another attempt may well finish
            self.fail(RoundError(CONNECTION, f"the reply ended with the finish reason `{reason}`"))
        elif self.refusal:
            self.fail(RoundError(POLICY, "".join(self.refusal)))
        else:
            self.finish_reason = reason

    def _fragment(self, fragment: Body) -> None:
        function = fragment.get("function") or {}
        name, arguments = string_of(function.get("name")), function.get("arguments")
        call = self._call_of(_index(fragment), string_of(fragment.get("id")), name)
        if name != call.name:  # some servers repeat the name in every fragment
            call.name += name
        if arguments:
            call.arguments.append(json_text(arguments) if isinstance(arguments, dict) else string_of(arguments))
        if extra := fragment.get("extra_content"):
            call.opaque = {"extra_content": extra}

    def _call_of(self, index: int | None, call_id: str, name: str) -> PartialCall:
        """The call that a fragment continues, or a new one. Servers omit and repeat both ids and indexes."""
        call = self.latest.get(index)
        if call and call_id and call_id != call.id:
            call = self.by_id.get(call_id)
        elif call and index is None and not call_id and name and call.arguments:
            call = None
        if call is None:
            call = self.by_id[call_id] = PartialCall(call_id)
            self._insert(call, index)
        self.latest[index] = self.latest[None] = call
        return call

    def _insert(self, call: PartialCall, index: int | None) -> None:
        """Keeps the calls in the order of their indexes. One that has none goes last."""
        if index is None:
            index = self.indexes[-1] if self.indexes else 0
        position = bisect_right(self.indexes, index)
        self.calls.insert(position, call)
        self.indexes.insert(position, index)

    def _detail(self, detail: Body) -> None:
        """OpenRouter streams a reasoning block in pieces, and wants it back whole."""
        self.reasoned = True
        text_field = _text_field(detail)
        last = self.details[-1][0] if self.details else {}
        if not text_field or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            self.details.append(({}, []))
        block, pieces = self.details[-1]
        block |= {key: value for key, value in detail.items() if value or key not in block}
        if text_field:
            pieces.append(string_of(detail.get(text_field)))

    def _usage(self, usage: Body) -> None:
        prompt = usage.get("prompt_tokens_details") or usage.get("prompt_token_details")
        counts = member(prompt, "cached_tokens"), *map(usage.get, _CACHED_FIELDS)
        self.add_usage(
            input_tokens=usage.get("prompt_tokens"),
            output_tokens=usage.get("completion_tokens"),
            cached_tokens=next((count for count in counts if count is not None), None),
            reasoning_tokens=member(usage.get("completion_tokens_details"), "reasoning_tokens"),
        )
        self.add_rare_usage(cache_write_tokens=member(prompt, "cache_write_tokens"))
        self.add_unlisted_output(usage.get("total_tokens"))
        if "cost" in usage and (cost := _cost(usage)) is not None:
            self.usage["cost"] = cost


def _cost(usage: Any) -> float | None:
    """With the user's own key for a provider, OpenRouter's `cost` is only its fee.

    https://openrouter.ai/docs/use-cases/usage-accounting, January 2027
    """
    charges = [member(usage, "cost")]
    if member(usage, "is_byok"):
        charges.append(member(member(usage, "cost_details"), "upstream_inference_cost"))
    are_known = all(type(charge) in (int, float) and 0 <= charge < 2**48 for charge in charges)
    return sum(charges) if are_known else None


def _index(item: Body) -> int | None:
    index = item.get("index")
    if index is None or type(index) is int:
        return index
    raise TypeError


def _text_field(detail: Body) -> str | None:
    return {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))


def _joined(detail: Body, pieces: list[str]) -> Body:
    text_field = _text_field(detail)
    return detail | {text_field: "".join(pieces)} if text_field else detail
