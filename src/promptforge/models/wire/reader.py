"""What reading a streamed reply has in common across the wire formats.

A reader is fed bytes in pieces of any size, and takes time in proportion to their total.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any, cast

from msgspec import Struct

from promptforge.base.json import MAX_DEPTH, from_json, is_too_deep
from promptforge.base.text import WHITESPACE
from promptforge.config.settings import ModelSpec
from promptforge.contract.chat import TERMS, ChatReply, ToolCall, Usage
from promptforge.contract.endings import Ending, ending_of
from promptforge.models.failures import CONNECTION, TIMEOUT, RoundError, from_stream, malformed

_EVENT_FIELDS = (b"data:", b":", b"event:", b"id:", b"retry:")
_FIRST_HALF, _SECOND_HALF = rb"\\u[dD][89abAB]..", rb"\\u[dD][c-fC-F].."
_ESCAPES = rb"%b%b|(?P<first>%b)|(?P<second>%b)|\\." % (_FIRST_HALF, _SECOND_HALF, _FIRST_HALF, _SECOND_HALF)
_THINK, _END_THINK = "<think>", "</think>"
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls", "max_tokens": "length"}


class PartialCall(Struct):
    """A tool call whose pieces are still arriving."""

    id: str = ""
    name: str = ""
    arguments: list[str] = []  # pieces of JSON text
    opaque: Any = None


class Reader:
    """Reads one reply. A subclass implements `event`, and sets `finish_reason` only once the reply is whole."""

    prefix = b"data:"

    def __init__(self, origin: str, on_text: Callable[[str], None] | None = None) -> None:
        self.origin = origin
        self.show = _WithoutThinking(on_text) if on_text else None
        self.text: list[str] = []
        self.calls: list[PartialCall] = []
        self.reasoned = False
        self.cuts_prompts = False  # the server has shown itself to be one that does so in silence
        self.finish_reason: str | None = None
        self.usage: Usage = {}
        self.failure: RoundError | None = None  # raised once the stream has ended, since its usage may follow
        self.ended = False  # the stream has said that nothing follows
        self._open_line = bytearray()
        self._first_half = b""
        self._other_lines: list[bytes] | None = []  # a body that is no stream; None after the first event

    def event(self, event: dict[str, Any]) -> None:
        raise NotImplementedError

    def error(self, report: Any) -> None:
        raise from_stream(report)

    def opaque(self) -> Any:
        """What the provider wants back with a tool-calling turn."""

    def add_text(self, piece: str) -> None:
        self.text.append(string_of(piece))
        if self.show:
            self.show(piece)

    def add_usage(self, **counts: Any) -> None:
        """Takes the token counts that make sense. Bad usage never fails a round."""
        sensible = {name: count for name, count in counts.items() if token_count(count) is not None}
        self.usage.update(cast(Usage, sensible))

    def add_rare_usage(self, **counts: Any) -> None:
        """For counts that are left out where they are zero."""
        self.add_usage(**{name: count for name, count in counts.items() if count})

    def add_terms(self, holder: Any) -> None:
        for name in TERMS:
            if isinstance(value := member(holder, name), str):
                self.usage.setdefault("terms", {})[name] = value

    def fail(self, failure: RoundError) -> None:
        self.failure, self.finish_reason = failure, "error"

    def add_unlisted_output(self, total: Any) -> None:
        """Gemini and xAI bill reasoning as output but leave it out of that count. It shows in the `total`."""
        if "input_tokens" not in self.usage or "output_tokens" not in self.usage:
            return
        output, reasoning = self.usage["output_tokens"], self.usage.get("reasoning_tokens", 0)
        if token_count(total) is not None:
            unlisted = total - self.usage["input_tokens"] - output
        else:
            unlisted = reasoning if reasoning > output else 0
        if unlisted > 0:
            self.add_usage(output_tokens=output + unlisted, reasoning_tokens=reasoning or unlisted)

    def feed(self, data: bytes) -> None:
        """Takes the next piece of the body."""
        lines = data.splitlines()  # for bytes, only at CR, LF and CRLF
        rest = b""
        if lines and not data.endswith((b"\n", b"\r")):
            rest = lines.pop()
        if lines and self._open_line:
            lines[0] = bytes(self._open_line) + lines[0]
            self._open_line.clear()
        self._open_line += rest
        for line in lines:
            if line and not self.ended:
                self._line(line)

    def reply(self, model: str) -> ChatReply:
        """The reply, once the body has ended."""
        if self._open_line or self._other_lines:
            self._read_rest()
        if self.failure:
            raise self.failure
        if self.finish_reason is None:
            raise RoundError(CONNECTION, "the reply ended with no finish reason")
        if self._first_half:
            raise malformed("it has half of a character")
        whole = "".join(self.text)
        text = _after_thinking(whole)
        reply: ChatReply = {"model": model, "text": text, "finish_reason": self.finish_reason}
        if self.reasoned or len(text) < len(whole):
            reply["reasoned"] = True
        if self.usage:
            reply["usage"] = self.usage
        if self.calls:
            self._add_calls(reply)
        return reply

    def billed_usage(self, error: RoundError) -> Usage | None:
        """What the stream had reported when it failed. None if the model never set to work, which costs nothing."""
        has_counts = "input_tokens" in self.usage or "output_tokens" in self.usage
        if not (has_counts or self.text or self.calls or self.reasoned or self.failure or error.phrase == TIMEOUT):
            return None
        if self.finish_reason is None and "output_tokens" in self.usage:  # a count from before the text came
            pieces = [*self.text, *(piece for call in self.calls for piece in call.arguments)]
            self.usage["output_tokens"] = max(self.usage["output_tokens"], sum(map(len, pieces)) // 4)
        return self.usage

    def _line(self, line: bytes) -> None:
        if self._other_lines is not None:
            line = line.removeprefix(BOM_UTF8)
        if line.startswith(self.prefix):
            self._other_lines = None
            self._payload(line[len(self.prefix) :].strip())
        elif self._other_lines is not None and not line.startswith(_EVENT_FIELDS):
            self._other_lines.append(line)

    def _payload(self, payload: bytes) -> None:
        if payload == b"[DONE]":
            self.ended = True
        elif payload:
            try:
                event = from_json(payload)
            except ValueError:
                if (event := json_or_none(re.sub(_ESCAPES, self._whole_character, payload))) is None:
                    raise malformed("a chunk is not JSON", detail=payload.decode(errors="replace")) from None
            self._dispatch(event, payload)

    def _whole_character(self, escape: re.Match[bytes]) -> bytes:
        """A server that counts in UTF-16 may split a character between two chunks. Its halves are joined again."""
        if escape["first"] and not self._first_half:
            self._first_half = escape["first"]
            return b""
        if escape["second"]:
            first, self._first_half = self._first_half, b""
            return first + escape["second"]
        return escape[0]

    def _dispatch(self, event: Any, source: bytes) -> None:
        try:
            if event.get("error") is not None or event.get("object") == "error":
                self.error(event.get("error") or event)
            else:
                self.event(event)
        except (AttributeError, LookupError, TypeError):
            raise malformed("a chunk has a missing or mistyped field", detail=source.decode()) from None
        except RecursionError:  # from encoding a part of the event again
            raise malformed(f"a chunk is {_TOO_DEEP}") from None

    def _read_rest(self) -> None:
        """Reads a last line that has no line break, and a body that was one JSON value instead of a stream."""
        line = bytes(self._open_line)
        if self._other_lines is None or line.startswith(self.prefix):
            if not self.ended and json_or_none(line.removeprefix(self.prefix)) is not None:  # else it was cut short
                self._line(line)
            return
        body = b"".join([*self._other_lines, line]).strip()
        if whole := json_or_none(body):
            self._dispatch(whole[0] if isinstance(whole, list) else whole, body)
        was_cut = not whole and _starts_like_a_reply(body)
        if self.finish_reason is None and not was_cut:
            raise malformed("the body is not an event stream", _address_hint, body.decode(errors="replace"))

    def _add_calls(self, reply: ChatReply) -> None:
        if (ending := ending_of(self.finish_reason)).is_cut_short:
            failure = malformed(f"tool calls were cut off (finish reason {self.finish_reason})")
            if ending is Ending.LENGTH:
                failure.hint, failure.met_output_limit = _limit_hint, True
            raise failure
        reply["tool_calls"] = [self._tool_call(call) for call in self.calls]
        if opaque := self.opaque():
            reply["opaque"] = self._marked(opaque)

    def _marked(self, opaque: Any) -> Any:
        """Opaque data with the mark of its maker, to whom alone it goes back."""
        if is_too_deep(opaque):
            raise malformed(f"the provider's own data is {_TOO_DEEP}")
        return {"from": self.origin, "data": opaque}

    def _tool_call(self, call: PartialCall) -> ToolCall:
        text = "".join(call.arguments)
        arguments = json_or_none(text.strip() or "{}")
        if isinstance(arguments, str):  # encoded twice
            arguments = json_or_none(arguments)
        if not call.name.strip():
            raise malformed("a tool call has no name")
        if is_too_deep(arguments):
            raise malformed(f"the arguments of a tool call are {_TOO_DEEP}", detail=call.name)
        result: ToolCall = {"id": call.id, "name": call.name, "arguments": {}}
        if isinstance(arguments, dict):
            result["arguments"] = arguments
        else:
            result["malformed"] = text
        if call.opaque:
            result["opaque"] = self._marked(call.opaque)
        return result


def finish_reason_of(stop_reason: str) -> str:
    """A stop reason of Anthropic's or Bedrock's, by the name that chat completions have for it, if they have one."""
    return _FINISH_REASONS.get(stop_reason, stop_reason)


def string_of(value: Any) -> str:
    """A text field of an event, where null stands for empty."""
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError


def member(table: Any, key: str) -> Any:
    """A field of an optional part of an event."""
    return table.get(key) if isinstance(table, dict) else None


def token_count(value: Any) -> int | None:
    """The value, if it can be a number of tokens. JSON's integers have no bound, but those of a record do."""
    return value if type(value) is int and 0 <= value < 2**48 else None


def _starts_like_a_reply(body: bytes) -> bool:
    """Whether the body could be the start of a JSON object or of an event stream."""
    return any(body.startswith(start) or start.startswith(body) for start in (b"{", *_EVENT_FIELDS))


def json_or_none(text: bytes | str) -> Any:
    """The JSON value, or None if the text is not one."""
    try:
        return from_json(text)
    except ValueError:
        return None


def _after_thinking(text: str) -> str:
    if text.lstrip(WHITESPACE).startswith(_THINK):
        return text.partition(_END_THINK)[2].lstrip(WHITESPACE)
    return text


class _WithoutThinking:
    """Passes text on as it streams, holding back a leading `<think>` block."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self.show = show
        self.step: Callable[[str], None] = self._start
        self.blanks: list[str] = []
        self.held = ""

    def __call__(self, piece: str) -> None:
        self.step(piece)

    def _start(self, piece: str) -> None:
        if not self.held:
            rest = piece.lstrip(WHITESPACE)
            self.blanks.append(piece[: len(piece) - len(rest)])
            piece = rest
        self.held += piece
        if self.held.startswith(_THINK):
            self.step = self._inside
            self.step("")
        elif not _THINK.startswith(self.held):
            self.step = self.show
            self.step("".join(self.blanks) + self.held)

    def _inside(self, piece: str) -> None:
        before, found, after = (self.held + piece).partition(_END_THINK)
        self.held = before[-len(_END_THINK) :]
        if found:
            self.step = self._after
            self.step(after)

    def _after(self, piece: str) -> None:
        if piece := piece.lstrip(WHITESPACE):
            self.step = self.show
            self.step(piece)


def _address_hint(model: ModelSpec) -> str:
    return f"check that {model.key_name('base_url')} is the address of the API, which often ends in /v1"


def _limit_hint(model: ModelSpec) -> str:
    return f"raise {model.key_name('max_tokens')}"
