"""OpenTelemetry spans."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from support.recorded import asking, fanning

import promptforge

KEY = "sk-made-up-0123456789abcdefghij"
LOOKS = asking("return models.infer('secret words ' .. tools.call('a/b/look'))", front="plugins: [a/b]")


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def look() -> str:
    """Looks."""
    with trace.get_tracer("app").start_as_current_span("database"):
        return f"found {KEY}"


PLUGINS = {"a/b": promptforge.Plugin([look], trusted=True)}


def parents(spans):
    names = {span.context.span_id: span.name for span in spans}
    return {span.name: span.parent and names[span.parent.span_id] for span in spans}


@pytest.mark.parametrize("is_async", [False, True])
def test_spans_nest_under_the_callers_and_hold_no_content(is_async, spans, server, write):
    server.script = [{"status": 500}, {"reply": "private", "usage": {"prompt_tokens": 9, "completion_tokens": 2}}]
    file = write(LOOKS)
    with trace.get_tracer("app").start_as_current_span("request"):
        asyncio.run(promptforge.arun(file, plugins=PLUGINS)) if is_async else promptforge.run(file, plugins=PLUGINS)
    tree = parents(spans())
    section = tree["chat mock-model"]
    assert tree["database"] == "execute_tool a/b/look" and tree["execute_tool a/b/look"] == section
    assert tree[section].startswith("invoke_workflow ") and tree[tree[section]] == "request"
    (chat,) = [span for span in spans() if span.name == "chat mock-model"]
    assert (chat.attributes["gen_ai.usage.input_tokens"], chat.kind) == (9, trace.SpanKind.CLIENT)
    assert [event.name for event in chat.events] == ["attempt_failed"]
    exported = "".join(span.to_json() for span in spans())
    assert not any(text in exported for text in ("secret words", "private", "found"))


def test_content_comes_on_request_with_keys_masked(spans, write, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    promptforge.run(write(LOOKS), plugins=PLUGINS, model="echo")
    (chat,) = [span for span in spans() if span.name == "chat echo"]
    assert json.loads(chat.attributes["gen_ai.input.messages"])[0]["parts"][0]["content"].startswith("secret words")
    assert KEY not in "".join(span.to_json() for span in spans())


def test_arms_come_under_their_section_and_a_failure_ends_every_span(spans, write):
    with pytest.raises(promptforge.PromptError):
        promptforge.run(write(fanning(3, "models.infer('x') error('bad')")), model="echo")
    tree = parents(spans())
    assert tree["chat echo"] == "section Arm" and tree["section Arm"].startswith("section ")
    assert spans()[-1].attributes["error.type"] == "Lua" and spans()[-1].status.description is None


def test_with_no_tracer_nothing_is_imported(write):
    code = "import sys, promptforge; promptforge.run('p.md', model='echo'); sys.exit('opentelemetry' in sys.modules)"
    write(fanning(2))
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_command_line_exports_under_its_callers_span(write):
    received = ExportTraceServiceRequest()

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.MergeFromString(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, args=(0.01,), daemon=True).start()
        settings = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "30",
            "TRACEPARENT": f"00-{'ab' * 16}-{'cd' * 8}-01",
        }
        words = [sys.executable, "-m", "promptforge", "run", write(fanning(2)), "-m", "echo"]
        subprocess.run(words, env=os.environ | settings, check=True)
        collector.shutdown()
    sent = [span for own in received.resource_spans for scope in own.scope_spans for span in scope.spans]
    assert [span.name for span in sent].count("chat echo") == 2
    assert {span.trace_id.hex() for span in sent} == {"ab" * 16}
