"""A loopback chat-completions server that costs as little as it can. Prints its port, then serves.

A request's text may hold `wait:MILLISECONDS`, `bytes:SIZE_OF_THE_REPLY` or `rounds:TOOL_ROUNDS`.
"""

import asyncio
import json
import re
from functools import cache

USAGE = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
ENVELOPE = {"id": "c", "created": 1, "model": "bench"}
PIECE = 512


def event(delta, finish=None, **more):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return f"data: {json.dumps({**ENVELOPE, 'object': 'chat.completion.chunk', 'choices': [choice], **more})}\n\n"


def response(content_type, text):
    return f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()


def streamed(events, finish):
    return response("text/event-stream", events + event({}, finish, usage=USAGE) + "data: [DONE]\n\n")


@cache
def text_reply(stream, size):
    if stream:
        pieces = event({"content": "x" * PIECE}) * (size // PIECE)
        return streamed(event({"role": "assistant", "content": "ok"}) + pieces, "stop")
    choice = {"index": 0, "message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}
    whole = {**ENVELOPE, "object": "chat.completion", "choices": [choice], "usage": USAGE}
    return response("application/json", json.dumps(whole))


def reply_to(body, asked):
    if "rounds" in asked and (answered := body.count(b'"tool_call_id"')) < asked["rounds"] - 1:
        call = {"index": 0, "id": f"c{answered}", "function": {"name": "step", "arguments": f'{{"n":{answered}}}'}}
        return streamed(event({"tool_calls": [call]}), "tool_calls")
    return text_reply(bool(re.search(rb'"stream": ?true', body)), asked.get("bytes", 0))


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, bytearray()

    def data_received(self, data):
        self.received += data
        if (start := self.received.find(b"\r\n\r\n") + 4) < 4:
            return
        length = re.search(rb"(?i)content-length: *(\d+)", self.received[:start])
        if len(self.received) - start < (int(length[1]) if length else 0):
            return
        body, self.received = bytes(self.received[start:]), bytearray()
        asked = {key.decode(): int(value) for key, value in re.findall(rb"(wait|bytes|rounds):(\d+)", body[:1000])}
        reply = reply_to(body, asked)
        if "wait" in asked:
            asyncio.get_running_loop().call_later(asked["wait"] / 1000, self.transport.write, reply)
        else:
            self.transport.write(reply)


async def main():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
