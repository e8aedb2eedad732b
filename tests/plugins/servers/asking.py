"""An MCP server whose tool asks for each of the `forms` that it is given, and returns the answers.

It speaks the protocol version that its argument names, and notes each start of the tool in `starts.log`.
"""

import json
import sys

IS_MODERN = sys.argv[1] >= "2026-07-28"
CACHING = {"ttlMs": 0, "cacheScope": "private"}
calls = {}  # the forms and the answers so far, by the id of the call's first request


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def go_on(key, request_id):
    forms, answers = calls[key]
    if len(answers) == len(forms):
        text = json.dumps(answers)
        return send(id=request_id, result={"resultType": "complete", "content": [{"type": "text", "text": text}]})
    schema = {"type": "object", "properties": forms[len(answers)]}
    form = {"method": "elicitation/create", "params": {"mode": "form", "message": "Well?", "requestedSchema": schema}}
    if not IS_MODERN:
        return send(id=f"{key}:{len(answers)}", **form)
    result = {"resultType": "input_required", "inputRequests": {"form": form}, "requestState": str(key)}
    return send(id=request_id, result=result)


def call(request_id, params):
    key = int(params.get("requestState", request_id))
    if "requestState" in params:
        calls[key][1].append(params["inputResponses"]["form"])
    else:
        calls[key] = json.loads(params["arguments"]["forms"]), []
        with open("starts.log", "a") as log:
            log.write("x")
    go_on(key, request_id)


for message in map(json.loads, sys.stdin):
    method, number, tools = message.get("method"), message.get("id"), {"capabilities": {"tools": {}}}
    if method == "initialize" and not IS_MODERN:
        send(id=number, result={"protocolVersion": sys.argv[1], "serverInfo": {"name": "a", "version": "1"}, **tools})
    elif method == "server/discover":
        send(id=number, result={"resultType": "complete", "supportedVersions": [sys.argv[1]], **tools, **CACHING})
    elif method == "tools/list":
        send(id=number, result={"resultType": "complete", "tools": [{"name": "ask"}], **CACHING})
    elif method == "tools/call":
        call(number, message["params"])
    elif method is None:
        key = int(number.partition(":")[0])
        calls[key][1].append(message.get("result", {"action": "error"}))
        go_on(key, key)
    elif number is not None:
        send(id=number, error={"code": -32601, "message": "no such method"})
