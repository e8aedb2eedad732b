"""Calls one served file once, speaking just enough MCP to add no start-up of its own. Usage: PROGRAM FILE"""

import json
import subprocess
import sys

server = subprocess.Popen([sys.argv[1], "serve", sys.argv[2]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)


def request(method, **params):
    send(id=method, method=method, params=params)
    return next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == method)["result"]


request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "bench", "version": "1"})
send(method="notifications/initialized")
result = request("tools/call", name="bench", arguments={})
server.stdin.close()
server.wait()
sys.exit(str(result) if result.get("isError") else 0)
