"""The example service, under a real server that is killed and started again."""

import json
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import promptforge

EXAMPLE = Path(__file__).parents[2] / "examples/service"
REASON = {"text": "It arrived broken."}
# The socket listens before its port is printed, so nothing has to poll.
SERVE = """
import socket, sys, uvicorn
sys.path.insert(0, sys.argv[1])
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config("app:app", access_log=False)).run([listener])
"""


@contextmanager
def service():
    """Its process, and a function that sends it a request."""
    process = subprocess.Popen([sys.executable, "-c", SERVE, EXAMPLE], stdout=subprocess.PIPE)
    base = f"http://127.0.0.1:{int(process.stdout.readline())}"

    def send(method, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(base + path, data, {"Content-Type": "application/json"}, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return [json.loads(line) for line in response]

    with process:
        try:
            yield process, send
        finally:
            process.kill()


def test_a_chat_streams_and_a_result_is_typed(server):
    dropped = {"stream": 'data: {"choices": [{"index": 0, "delta": {"content": "Part"}}]}\n\n'}
    server.script = [dropped, {"reply": "Partly."}, {"reply": '{"topic": "refund", "is_urgent": true}'}]
    turns = [{"role": role, "content": "Tea?"} for role in ("user", "assistant", "user")]
    with service() as (_, send):
        assert send("POST", "/chat", turns) == [{"text": "Part"}, {"start_again": True}, {"text": "Partly."}]
        assert send("POST", "/triage", REASON) == [{"topic": "refund", "is_urgent": True}]
    assert server.requests[0]["messages"][1:] == turns


def test_a_refund_outlives_two_kills_with_no_reply_paid_for_twice(server):
    replies = {
        1: {"tool_calls": [{"name": "find_order", "arguments": {"order": "A-1729"}}]},
        3: {"tool_calls": [{"name": "refund", "arguments": {"order": "A-1729"}}]},
        5: {"reply": "Your money is on its way."},
    }
    answered, is_mid_run = [], threading.Event()

    def script(request):
        turn = len(request["messages"])
        if turn == 3 and not is_mid_run.is_set():
            is_mid_run.set()
            return {"status": 500, "delay_ms": 5000}
        answered.append(turn)
        return replies[turn]

    server.script = script
    with ThreadPoolExecutor() as pool, service() as (process, send):
        first = pool.submit(send, "PUT", "/refunds/A-1729", REASON)
        assert is_mid_run.wait(60)
        process.kill()
        with pytest.raises(OSError):
            first.result()
    assert promptforge.runs()[0].status == "killed"
    with service() as (_, send):
        assert send("PUT", "/refunds/A-1729", REASON) == [{"status": "waiting"}]
    assert not Path("refunds.log").exists()
    done = [{"status": "done", "message": "Your money is on its way."}]
    with service() as (_, send):
        shown = send("GET", "/approvals")[0]["refund-A-1729"]
        assert "shop/orders/refund" in shown["question"]
        assert send("POST", "/approvals/refund-A-1729", {"question": shown["id"], "approved": True}) == done
        assert send("PUT", "/refunds/A-1729", REASON) == done
    assert (answered, Path("refunds.log").read_text()) == ([1, 3, 5], "A-1729 34\n")
