"""One tool-calling reply in each wire format, written to the shapes that the providers document."""

import json

from models.backend import chunk, sse

TEXT = "Look\u2028ing é😀"
ARGUMENTS = {"city": "Zürich"}
PIECES = ('{"city": ', '"Zürich"}')

CHAT = [
    chunk(role="assistant", content=None, reasoning_content="h"),
    chunk(reasoning_content="m"),
    chunk(content=TEXT[:3]),
    chunk(content=TEXT[3:]),
    chunk(tool_calls=[{"index": 0, "id": "c1", "function": {"name": "weather", "arguments": PIECES[0]}}]),
    chunk("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": PIECES[1]}}]),
    {
        "choices": [],
        "usage": {"prompt_tokens": 30, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 20}},
    },
]

THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
_SAID = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "phase": "commentary"}
_CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "weather"}
_OUTPUT = [
    THOUGHT,
    _SAID | {"content": [{"type": "output_text", "text": TEXT, "annotations": []}]},
    _CALL | {"arguments": "".join(PIECES)},
]
RESPONSE = {
    "id": "resp_1",
    "object": "response",
    "created_at": 1,
    "model": "m",
    "output": _OUTPUT,
    "error": None,
    "parallel_tool_calls": True,
    "tool_choice": "auto",
    "tools": [],
}
_USAGE = {
    "input_tokens": 30,
    "input_tokens_details": {"cached_tokens": 20, "cache_write_tokens": 0},
    "output_tokens": 7,
    "output_tokens_details": {"reasoning_tokens": 2},
    "total_tokens": 37,
}
_TEXT_DELTA = {"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 1, "content_index": 0}
RESPONSES = [
    {"sequence_number": number, **event}
    for number, event in enumerate(
        [
            {"type": "response.created", "response": RESPONSE | {"output": []}},
            {"type": "response.output_item.done", "output_index": 0, "item": _OUTPUT[0]},
            _TEXT_DELTA | {"delta": TEXT[:3], "logprobs": []},
            _TEXT_DELTA | {"delta": TEXT[3:], "logprobs": []},
            {"type": "response.output_item.done", "output_index": 1, "item": _OUTPUT[1]},
            {"type": "response.output_item.added", "output_index": 2, "item": _CALL | {"arguments": ""}},
            {"type": "response.output_item.done", "output_index": 2, "item": _OUTPUT[2]},
            {"type": "response.completed", "response": RESPONSE | {"usage": _USAGE}},
        ]
    )
]


def _block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


_COUNTS = {"input_tokens": 4, "cache_creation_input_tokens": 6, "cache_read_input_tokens": 20, "output_tokens": 1}
MESSAGES = [
    {
        "type": "message_start",
        "message": {"id": "1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": _COUNTS},
    },
    *_block(
        0,
        {"type": "thinking", "thinking": "", "signature": ""},
        *({"type": "thinking_delta", "thinking": piece} for piece in "hm"),
        {"type": "signature_delta", "signature": "signed"},
    ),
    *_block(1, {"type": "redacted_thinking", "data": "sealed"}),
    *_block(2, {"type": "text", "text": ""}, *({"type": "text_delta", "text": t} for t in (TEXT[:3], TEXT[3:]))),
    *_block(
        3,
        {"type": "tool_use", "id": "c1", "name": "weather", "input": {}},
        *({"type": "input_json_delta", "partial_json": piece} for piece in PIECES),
    ),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}},
    {"type": "message_stop"},
]

OLLAMA = [
    {"message": {"role": "assistant", "content": "", "thinking": "hm"}, "done": False},
    {"message": {"content": TEXT[:3]}, "done": False},
    {"message": {"content": TEXT[3:]}, "done": False},
    {"message": {"tool_calls": [{"id": "c1", "function": {"name": "weather", "arguments": ARGUMENTS}}]}, "done": False},
    {"message": {"content": ""}, "done": True, "done_reason": "stop", "prompt_eval_count": 30, "eval_count": 7},
]


def named(events):
    return b"".join(f"event: {event['type']}\n".encode() + sse(event) for event in events)


BODIES = {
    "chat": b": waiting\n\n" + sse(*CHAT) + b"data: [DONE]\n\n",
    "responses": named(RESPONSES),
    "messages": named([MESSAGES[0], {"type": "ping"}, *MESSAGES[1:]]),
    "ollama": "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in OLLAMA).encode(),
}
