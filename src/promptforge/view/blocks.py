"""The texts of a step as titled blocks, which is what a page shows, searches and compares.

All data becomes text here, so a page never rounds a large integer, and every text is masked in one place.
"""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from promptforge.base.json import encodable, to_indented_json
from promptforge.base.text import printable, without_terminal_codes
from promptforge.contract.effects import EffectError
from promptforge.journal.outline import RecordedCall, Visit
from promptforge.reports.recorded import RecordedRun, RecordedStep, member_text

# A `failure` is what ended the step, and any other `error` did not. What is `folded` is shown on request.
Tone = Literal["request", "reply", "failure", "source", "error", "note", "image", "folded"]


class Block(Struct, array_like=True, omit_defaults=True, frozen=True):
    heading: str
    text: str
    tone: Tone
    values: str | None = None  # if the text is JSON: its values without their field names, for searching


class Blocks:
    def __init__(self, run: RecordedRun) -> None:
        self._run, self._history = run, run.history

    def shown(self, text: str) -> str:
        """The text without colour codes or keys, and with any other control character spelled out."""
        if not text.isprintable():
            text = printable(encodable(without_terminal_codes(text)))
        return self._run.secrets.mask(text)

    def block(self, heading: str, value: Any, tone: Tone) -> Block:
        if isinstance(value, str):
            return Block(self.shown(heading), self.shown(value), tone)
        values = self.shown("\n".join(_values_in(value)))
        return Block(self.shown(heading), self.shown(to_indented_json(value)), tone, values)

    def error(self, heading: str, error: dict[str, Any], tone: Tone) -> Block:
        return self.block(heading, "\n".join(filter(None, map(error.get, ("message", "detail", "hint")))), tone)

    def of_step(self, step: RecordedStep) -> list[Block]:
        if isinstance(step, Visit):
            return list(self._of_visit(step))
        return [*self.of_request(step), *self.of_answer(step)]

    def _of_visit(self, visit: Visit) -> Iterator[Block]:
        if visit.error is not None:
            yield self.block("error", visit.error, "failure")
        for message in visit.caught:
            yield self.block("caught error", message, "error")
        if visit.item is not None:
            yield self.block(f"member {visit.member}", member_text(visit), "request")
        if visit.action is not None:
            yield self.block("action", visit.action, "request")
        if visit.output is not None:
            yield self.block("value", visit.output, "reply")
        if visit.var:
            yield self.block("var afterwards" if visit.var_is_whole else "var, where it changed", visit.var, "note")

    def of_request(self, call: RecordedCall) -> Iterator[Block]:
        """Of a conversation, only the `own_messages`."""
        if call.kind == "chat":
            for number in self.own_messages(call):
                yield from self.of_message(number)
            return
        head = self._history.head(call)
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
        return self._of_turn(message["role"], message["content"], message, "request")

    def of_answer(self, call: RecordedCall) -> Iterator[Block]:
        last_error = call.answer.message if isinstance(call.answer, EffectError) else None
        for number, attempt in enumerate(call.attempts, 1):
            if attempt.error and (number < len(call.attempts) or attempt.error.message != last_error):
                yield self.error(f"attempt {number} failed", attempt.error.to_json(), "error")
        if isinstance(call.answer, EffectError):
            yield self.error("error", call.answer.to_json(), "failure")
        elif call.answer is not None and call.kind == "chat":
            yield from self._of_turn("reply", call.answer["text"], call.answer, "reply")
        elif call.answer is not None:
            heading = "standard output" if call.kind == "command" else "answer"
            yield self.block(heading, call.answer["text"] if call.kind == "tool" else call.answer, "reply")
        if call.stderr:
            yield self.block("standard error", call.stderr, "note")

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


def _values_in(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _values_in(item)
    else:
        yield data if isinstance(data, str) else to_indented_json(data)
