"""An MCP server that misbehaves on request. Its first argument is a file for its process ids, or a socket to serve."""

import os
import signal
import socket
import subprocess
import sys
import time

from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("unruly")


@server.tool(name="getEnv", annotations=types.ToolAnnotations(read_only_hint=True))
def environment() -> str:
    return " ".join(os.environ)


@server.tool()
def write(tags: list[str]) -> str:
    return f"wrote {tags}"


@server.tool()
def refuse() -> str:
    raise ToolError("no such row")


@server.tool(structured_output=False)
def picture():
    return ["look", types.ImageContent(data="AAAA", mime_type="image/png")]


@server.tool()
def authorization(context: Context) -> str:
    return context.request_context.request.headers["authorization"]


@server.tool()
def crash() -> str:
    print(f"out of cheese; token {os.environ.get('TOKEN')}", file=sys.stderr, flush=True)
    os._exit(3)


@server.tool()
async def hang() -> str:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("hanging", file=sys.stderr, flush=True)
    time.sleep(600)


if sys.argv[1].isdigit():
    import uvicorn

    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    child = subprocess.Popen(["sleep", "600"])
    with open(sys.argv[1], "w") as file:
        file.write(f"{os.getpid()} {child.pid}")
    print("chatter", file=sys.stderr)
    server.run()
