"""A run's events as OpenTelemetry spans, by the GenAI conventions. It is imported only where a tracer is set up."""

import os
from collections.abc import Iterable
from contextvars import Token
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from promptforge.base.json import as_text, encodable
from promptforge.base.version import VERSION
from promptforge.config.settings import ModelSpec
from promptforge.contract import events
from promptforge.contract.chat import ChatRequest, Part, ToolCall
from promptforge.contract.effects import Answer, Effect, EffectError
from promptforge.redaction.secrets import Secrets

_CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT_IN_SPANS = ("true", "span_only", "span_and_event")
Attributes = dict[str, Any]

# Where the conventions' name for a provider is not ours. A server with no `provider` speaks OpenAI's protocol.
_PROVIDERS = {
    None: "openai",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
_OPERATIONS = {"chat": "chat", "embedding": "embeddings"}  # for the kinds of effect that a model answers
_USAGE = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
    "cost": "promptforge.cost",
}


def new_spans() -> "Spans | None":
    """None if the program has imported OpenTelemetry but set up no tracer."""
    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    return Spans(provider.get_tracer("promptforge", VERSION))


class Spans:
    """Those of one run. The first is a child of the span that is current where the run starts."""

    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer
        self._has_content = os.environ.get(_CONTENT_VARIABLE, "").strip().lower() in _CONTENT_IN_SPANS
        self._models: dict[str, ModelSpec] = {}
        self._secrets: Secrets
        self._run: Span = trace.INVALID_SPAN
        self._sections: dict[str, Span] = {}  # the open one of each chain
        self._chain_parents: dict[str, Span] = {}
        self._calls: dict[Effect, tuple[Span, Token[context.Context]]] = {}
        self._attempt_times: dict[Effect, float] = {}
        self._usages: dict[Effect, Attributes] = {}  # summed over each call's billed attempts

    def learn_models(self, models: Iterable[ModelSpec]) -> None:
        self._models = {model.name: model for model in models}

    def observe(self, event: events.Event, secrets: Secrets) -> None:
        self._secrets = secrets
        match event:
            case events.RunStarted():
                self._run = self._start(f"invoke_workflow {event.text}", None, event, _run_attributes(event))
            case events.RunEnded():
                self._end_run(event)
            case events.SectionStarted():
                self._start_section(event)
            case events.SectionEnded() if span := self._sections.pop(event.chain, None):
                span.set_attribute("promptforge.status", event.status)
                if event.status == "failed":
                    self._fail(span, "_OTHER", event.error)
                span.end(_nanoseconds(event))
            case events.CallStarted() if event.effect.kind != "timer":
                self._start_call(event)
            case events.CallEvent() if event.effect in self._calls:
                self._note_call(self._calls[event.effect][0], event)

    def _end_run(self, event: events.RunEnded) -> None:
        error = event.error
        if error and error.waiting:
            self._run.set_attribute("promptforge.status", "waiting")
        elif error:
            self._run.set_attribute("promptforge.status", "interrupted" if error.kind == "Cancelled" else "failed")
            self._fail(self._run, error.kind, error.message)
        else:
            self._run.set_attribute("promptforge.status", "done")
        self._run.end(_nanoseconds(event))

    def _start_section(self, event: events.SectionStarted) -> None:
        """The sections of one chain are siblings, under the section that started the chain."""
        if event.chain not in self._chain_parents:
            self._chain_parents[event.chain] = self._sections.get(event.caller or "", self._run)
        parent, attributes = self._chain_parents[event.chain], _section_attributes(event)
        self._sections[event.chain] = self._start(f"section {event.text}", parent, event, attributes)

    def _start_call(self, event: events.CallStarted) -> None:
        effect = event.effect
        name, attributes = _call_attributes(effect)
        parent = self._sections.get(effect.chain.partition("#")[0], self._run)  # an approval's chain is its call's id
        span = self._start(
            name, parent, event, attributes, SpanKind.CLIENT if effect.kind in _OPERATIONS else SpanKind.INTERNAL
        )
        if self._has_content:
            self._set_content(span, _request_content(effect))
        # A call starts and ends in the task that performs it, so a tool's own spans come under this one.
        self._calls[effect] = span, context.attach(trace.set_span_in_context(span))

    def _note_call(self, span: Span, event: events.CallEvent) -> None:
        effect = event.effect
        match event:
            case events.AttemptStarted() if model := self._models.get(event.text):
                attributes = _model_attributes(model, effect.request)
                span.update_name(self._shown(f"{_OPERATIONS[effect.kind]} {attributes['gen_ai.request.model']}"))
                span.set_attributes(self._shown(attributes))
                self._attempt_times[effect] = event.time
            case events.AttemptFailed():
                span.add_event("attempt_failed", {"message": self._shown(event.text)}, _nanoseconds(event))
            case events.Charged() | events.Replied():
                sums = self._usages.setdefault(effect, {})
                sums |= {
                    _USAGE[name]: sums.get(_USAGE[name], 0) + n for name, n in event.data.items() if name in _USAGE
                }
                span.set_attributes(sums)
            case events.ReplyBegan() if effect in self._attempt_times:
                span.set_attribute("gen_ai.response.time_to_first_chunk", event.time - self._attempt_times[effect])
            case events.CallAnswered():
                self._note_answer(span, event)
                self._end_call(event)
            case events.CallCancelled():
                span.set_attribute("promptforge.status", "stopped")
                self._end_call(event)

    def _note_answer(self, span: Span, event: events.CallAnswered) -> None:
        effect, answer = event.effect, event.answer
        if isinstance(answer, EffectError):
            self._fail(span, answer.reason or "_OTHER", answer.message)
            return
        if event.is_copy:  # nothing was paid, so it has no usage to add up
            span.set_attribute("promptforge.reused", True)
        elif effect.kind == "chat" and answer["finish_reason"]:
            span.set_attribute("gen_ai.response.finish_reasons", self._shown([answer["finish_reason"]]))
        if self._has_content:
            self._set_content(span, _answer_content(effect, answer))

    def _end_call(self, event: events.CallEvent) -> None:
        span, token = self._calls.pop(event.effect)
        self._attempt_times.pop(event.effect, None)
        self._usages.pop(event.effect, None)
        context.detach(token)
        span.end(_nanoseconds(event))

    def _start(
        self,
        name: str,
        parent: Span | None,
        event: events.Event,
        attributes: Attributes,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        under = None if parent is None else trace.set_span_in_context(parent)
        return self._tracer.start_span(
            self._shown(name), under, kind, self._shown(attributes), start_time=_nanoseconds(event)
        )

    def _fail(self, span: Span, kind: str, message: str | None) -> None:
        """An error's message may quote a prompt or a reply, so it counts as content."""
        span.set_attribute("error.type", kind)
        span.set_status(StatusCode.ERROR, self._shown(message) if self._has_content and message else None)

    def _set_content(self, span: Span, content: Attributes) -> None:
        for name, value in self._secrets.mask_data(content).items():
            span.set_attribute(name, encodable(as_text(value)))

    def _shown(self, value: Any) -> Any:
        return self._secrets.mask_data(value)


def _nanoseconds(event: events.Event) -> int:
    return int(event.time * 1e9)


def _run_attributes(event: events.RunStarted) -> Attributes:
    return {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.agent.name": event.text,
        "gen_ai.workflow.name": event.text,  # its name up to version 1.41 of the conventions
        "promptforge.run": event.run,
        "promptforge.resumed": event.is_resumed,
    }


def _section_attributes(event: events.SectionStarted) -> Attributes:
    attributes = {"promptforge.section": event.text, "promptforge.member": event.member, "promptforge.file": event.file}
    return _known(attributes)


def _call_attributes(effect: Effect) -> tuple[str, Attributes]:
    """The span's name, and its attributes. A model call gets its model from its first attempt."""
    request = effect.request
    attributes = _known({"promptforge.call": effect.id, "promptforge.line": effect.line})
    if operation := _OPERATIONS.get(effect.kind):
        attributes |= {"gen_ai.operation.name": operation, "promptforge.role": request["role"]}
        return operation, attributes | ({"gen_ai.output.type": "json"} if "schema" in request else {})
    if effect.kind == "tool":
        attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": request["path"]}
        return f"execute_tool {request['path']}", attributes | {"gen_ai.tool.type": "function"}
    return (f"system {request['op']}" if effect.kind == "system" else effect.kind), attributes


def _model_attributes(model: ModelSpec, request: ChatRequest) -> Attributes:
    attributes = {
        "gen_ai.provider.name": _PROVIDERS.get(model.provider, model.provider),
        "gen_ai.request.model": os.path.basename(model.model) if model.provider == "local" else model.model,
        "gen_ai.request.temperature": request.get("temperature", model.temperature),
        "gen_ai.request.max_tokens": request.get("max_tokens", model.max_tokens),
        "gen_ai.request.seed": model.seed,
    }
    return _known(attributes)


def _request_content(effect: Effect) -> Attributes:
    if effect.kind == "tool":
        return {"gen_ai.tool.call.arguments": effect.request["arguments"]}
    if effect.kind != "chat":
        return {}
    messages = []
    for message in effect.request["messages"]:
        if message["role"] == "tool":
            parts = [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": message["content"]}]
        else:
            parts = _parts(message["content"], message.get("tool_calls", []))
        messages.append({"role": message["role"], "parts": parts})
    return {"gen_ai.input.messages": messages}


def _answer_content(effect: Effect, answer: Answer) -> Attributes:
    if effect.kind == "tool":
        return {"gen_ai.tool.call.result": answer["text"]}
    if effect.kind != "chat":
        return {}
    ending = "tool_call" if answer["finish_reason"] == "tool_calls" else answer["finish_reason"] or "stop"
    parts = _parts(answer["text"], answer.get("tool_calls", []))
    return {"gen_ai.output.messages": [{"role": "assistant", "parts": parts, "finish_reason": ending}]}


def _parts(content: str | list[Part], calls: list[ToolCall]) -> list[Attributes]:
    """An image is only named, since its bytes would swamp a collector."""
    given: list[Part] = [{"text": content}] if isinstance(content, str) else content
    parts = [{"type": "text", "content": part["text"]} if "text" in part else {"type": "image"} for part in given]
    return [part for part in parts if part.get("content") != ""] + [
        {"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": call["arguments"]} for call in calls
    ]


def _known(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}
