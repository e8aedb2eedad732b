"""A run's events as OpenTelemetry spans, by the GenAI conventions. It is imported only where a tracer is set up."""

import os
from collections.abc import Iterable
from contextvars import Token
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from promptforge.base.json import encodable, to_json
from promptforge.base.version import VERSION
from promptforge.config.settings import ModelSpec
from promptforge.contract import events
from promptforge.contract.effects import Effect, EffectError
from promptforge.redaction.secrets import Secrets
from promptforge.runtime import span_attributes as attributes

_CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT_IN_SPANS = ("true", "span_only", "span_and_event")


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

    def learn_models(self, models: Iterable[ModelSpec]) -> None:
        self._models = {model.name: model for model in models}

    def observe(self, event: events.Event, secrets: Secrets) -> None:
        self._secrets = secrets
        match event:
            case events.RunStarted():
                self._run = self._start(f"invoke_workflow {event.text}", None, event, attributes.of_run(event))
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
        parent, own = self._chain_parents[event.chain], attributes.of_section(event)
        self._sections[event.chain] = self._start(f"section {event.text}", parent, event, own)

    def _start_call(self, event: events.CallStarted) -> None:
        effect = event.effect
        name, own = attributes.of_call(effect)
        parent = self._sections.get(effect.chain.partition("#")[0], self._run)  # an approval's chain is its call's id
        span = self._start(name, parent, event, own, SpanKind.CLIENT if effect.kind == "chat" else SpanKind.INTERNAL)
        if self._has_content:
            self._set_content(span, attributes.request_content(effect))
        # A call starts and ends in the task that performs it, so a tool's own spans come under this one.
        self._calls[effect] = span, context.attach(trace.set_span_in_context(span))

    def _note_call(self, span: Span, event: events.CallEvent) -> None:
        effect = event.effect
        match event:
            case events.AttemptStarted() if model := self._models.get(event.text):
                own = attributes.of_model(model, effect.request)
                span.update_name(self._shown(f"chat {own['gen_ai.request.model']}"))
                span.set_attributes(self._shown(own))
                self._attempt_times[effect] = event.time
            case events.AttemptFailed():
                span.add_event("attempt_failed", {"message": self._shown(event.text)}, _nanoseconds(event))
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
        elif effect.kind == "chat":
            span.set_attributes(self._shown(attributes.of_reply(answer)))
        if self._has_content:
            self._set_content(span, attributes.answer_content(effect, answer))

    def _end_call(self, event: events.CallEvent) -> None:
        span, token = self._calls.pop(event.effect)
        self._attempt_times.pop(event.effect, None)
        context.detach(token)
        span.end(_nanoseconds(event))

    def _start(
        self,
        name: str,
        parent: Span | None,
        event: events.Event,
        own: attributes.Attributes,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        under = None if parent is None else trace.set_span_in_context(parent)
        return self._tracer.start_span(self._shown(name), under, kind, self._shown(own), start_time=_nanoseconds(event))

    def _fail(self, span: Span, kind: str, message: str | None) -> None:
        """An error's message may quote a prompt or a reply, so it counts as content."""
        span.set_attribute("error.type", kind)
        span.set_status(StatusCode.ERROR, self._shown(message) if self._has_content and message else None)

    def _set_content(self, span: Span, content: attributes.Attributes) -> None:
        for name, value in self._secrets.mask_data(content).items():
            span.set_attribute(name, encodable(value) if isinstance(value, str) else to_json(value).decode())

    def _shown(self, value: Any) -> Any:
        return self._secrets.mask_data(value)


def _nanoseconds(event: events.Event) -> int:
    return int(event.time * 1e9)
