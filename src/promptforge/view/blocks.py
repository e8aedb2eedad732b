"""The texts of a step as titled blocks, which is what a page shows, searches and compares.

All data becomes text here, so a page never rounds a large integer, and every text is masked in one place.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from promptforge.base.json import encodable, to_indented_json, to_json
from promptforge.base.plain_words import in_plain_words
from promptforge.base.text import printable, shortened, without_terminal_codes
from promptforge.base.words import counted
from promptforge.contract.effects import EffectError
from promptforge.journal.outline import RecordedCall, Visit
from promptforge.reports.recorded import RecordedRun, RecordedStep, member_text
from promptforge.runtime.waiting import question_of

# A `failure` is what ended the step, and any other `error` did not. What is `folded` is shown on request.
Tone = Literal["request", "reply", "failure", "source", "question", "error", "note", "image", "folded"]

# Characters that reorder the text around them or take no room. Joiners are not here, since scripts and emoji need them.
_INVISIBLE = re.compile(r"[\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\U000e0000-\U000e007f]")
_LONGEST_ARGUMENTS = 60  # in a heading


class Block(Struct, array_like=True, omit_defaults=True, frozen=True):
    heading: str
    text: str
    tone: Tone
    values: str | None = None  # if the text is JSON: its values without their field names, for searching


def spelled_out(text: str) -> str:
    return _INVISIBLE.sub(lambda found: f"\\u{{{ord(found[0]):04x}}}", printable(text))


def error_text(error: dict[str, Any]) -> str:
    message, detail = in_plain_words(error["message"], error.get("line")), in_plain_words(error.get("detail") or "")
    return "\n".join(filter(None, (message, detail, error.get("hint"))))


class Blocks:
    def __init__(self, run: RecordedRun) -> None:
        self._run, self._history = run, run.history

    def shown(self, text: str) -> str:
        """The text without keys, and with its escape sequences and other invisible characters spelled out."""
        mask = self._run.secrets.mask
        if text.isprintable():
            return mask(text)
        text = mask(encodable(text))
        if "\x1b" in text and (masked := mask(plain := without_terminal_codes(text))) != plain:
            text = masked  # a colour had split a key
        return spelled_out(text)

    def block(self, heading: str, value: Any, tone: Tone) -> Block:
        if isinstance(value, str):
            return Block(self.shown(heading), self.shown(value), tone)
        values = self.shown("\n".join(_values_in(value)))
        return Block(self.shown(heading), self.shown(to_indented_json(value)), tone, values)

    def error(self, heading: str, error: dict[str, Any], tone: Tone) -> Block:
        return self.block(heading, error_text(error), tone)

    def of_step(self, step: RecordedStep) -> list[Block]:
        if isinstance(step, Visit):
            return list(self._of_visit(step))
        return [*self.of_request(step), *self.of_answer(step)]

    def _of_visit(self, visit: Visit) -> Iterator[Block]:
        if visit.error is not None and self._run.status_of(visit) != "waiting":
            yield self.block("error", in_plain_words(visit.error, visit.line), "failure")
        for message in visit.caught:
            yield self.block("caught error", in_plain_words(message), "error")
        if visit.item is not None:
            yield self.block(f"member {visit.member}" if visit.member else "member", member_text(visit), "request")
        if visit.arguments:
            yield self.block(f"arguments of {visit.file or 'the prompt'}", visit.arguments, "request")
        if visit.action is not None:
            yield self.block("action", visit.action, "request")
        if visit.output is not None:
            heading = "value" if visit.arguments is None else f"result of {visit.file or 'the prompt'}"
            yield self.block(heading, visit.output, "reply")
        if visit.var:
            yield self.block("var afterwards" if visit.var_is_whole else "var, where it changed", visit.var, "note")

    def of_request(self, call: RecordedCall) -> Iterator[Block]:
        """Of a conversation, only the `own_messages`."""
        if call.kind == "chat":
            for number in self.own_messages(call):
                yield from self.of_message(number)
            return
        head = self._history.head(call)
        if call.kind == "embedding":
            yield self.block("to embed", embedded_text(head), "request")
            return
        if call.kind == "question":
            yield self.block("question", question_of(head), "request")
            return
        for name, value in ({"script": head["script"]} | head["values"] if call.kind == "command" else head).items():
            yield self.block(name, value, "request")

    def own_messages(self, call: RecordedCall) -> list[int]:
        """The numbers of a request's messages from the reply to the round before. That round shows the others."""
        numbers, number = [], call.last_message
        while number is not None:
            numbers.append(number)
            follows = self._history.messages[number].follows
            if follows in self._history.last_messages and self._history.message(number)["role"] == "assistant":
                break
            number = follows
        return numbers[::-1]

    def of_message(self, number: int) -> Iterator[Block]:
        message = self._history.message(number)
        heading = self._result_heading(number, message) if message["role"] == "tool" else message["role"]
        return self._of_turn(heading, message["content"], message, "request")

    def _result_heading(self, number: int, result: dict[str, Any]) -> str:
        """Names the call that a tool's result answers. That is in the last message which is not such a result."""
        message = result
        while message["role"] == "tool" and (follows := self._history.messages[number].follows) is not None:
            number, message = follows, self._history.message(follows)
        for call in message.get("tool_calls", ()):
            if call["id"] == result.get("tool_call_id"):
                arguments = shortened(self.shown(to_json(call["arguments"]).decode()), _LONGEST_ARGUMENTS)
                return f"result of {call['name']} {arguments if call['arguments'] else ''}".rstrip()
        return "result of a tool"

    def of_answer(self, call: RecordedCall) -> Iterator[Block]:
        last_error = call.answer.message if isinstance(call.answer, EffectError) else None
        for number, attempt in enumerate(call.attempts, 1):
            if attempt.error and (number < len(call.attempts) or attempt.error.message != last_error):
                yield self.error(f"attempt {number} failed", attempt.error.to_json(), "error")
        if call.rejection:
            yield self.block("reply rejected", call.rejection, "error")
        if isinstance(call.answer, EffectError):
            if self._run.status_of(call) != "waiting":
                yield self.error("error", call.answer.to_json(), "failure")
        elif call.answer is not None and call.kind == "chat":
            yield from self._of_turn("reply", call.answer["text"], call.answer, "reply")
        elif call.answer is not None:
            yield self.block(*self._answer_of(call), "reply")
        if call.stderr:
            yield self.block("standard error", call.stderr, "note")

    def _answer_of(self, call: RecordedCall) -> tuple[str, Any]:
        match call.kind:
            case "tool":
                return f"result of {self._history.head(call)['path']}", call.answer["text"]
            case "embedding":
                return "answer", counted(call.answer["vectors"], "vector")
            case "command":
                return "standard output", call.answer
        return "answer", call.answer

    def _of_turn(self, heading: str, content: Any, turn: dict[str, Any], tone: Tone) -> Iterator[Block]:
        tool_calls = turn.get("tool_calls", ())
        if not isinstance(content, str):
            yield from (self._of_part(heading, part, tone) for part in content)
        elif content or not tool_calls:
            yield self.block(heading, content, tone)
        for call in tool_calls:
            yield self.block(f"{heading}: calls {call['name']}", call.get("malformed", call["arguments"]), tone)

    def _of_part(self, heading: str, part: dict[str, Any], tone: Tone) -> Block:
        if part["type"] == "text":
            return self.block(heading, part["text"], tone)
        url = part["image_url"]["url"]
        return self.block(heading, url, "image" if url.startswith("data:image/") else tone)


def embedded_text(request: dict[str, Any]) -> str:
    """The record has only the number and the size of the texts."""
    noun = "search text" if request["of"] == "query" else "passage"
    return f"{counted(request['count'], noun)}, {counted(request['bytes'], 'byte')}"


def _values_in(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _values_in(item)
    else:
        yield data if isinstance(data, str) else to_indented_json(data)
