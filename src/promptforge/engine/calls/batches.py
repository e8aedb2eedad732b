"""Turns a reply's tool calls into the batch that `models.loop` runs and records.

A *slip* is a mistake in calling a tool that the model is told of, so that it can correct it.
"""

import re
from contextlib import suppress
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple

from promptforge.base.json import from_json, to_json
from promptforge.base.text import quoted, trim
from promptforge.base.value_json import large_integer_path, large_integers_as_text
from promptforge.contract.chat import MALFORMED, ChatReply, ToolCall, ToolOffer
from promptforge.engine.calls.model_tasks import BUILT_INS
from promptforge.engine.calls.tools import out_of_scope
from promptforge.engine.faults import Fault
from promptforge.engine.schema import unfenced
from promptforge.engine.state import SectionEntry

_SHOWN_LENGTH = 500
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,2})?")
_BOOLEANS = {"true": True, "false": False}
_EXACT_FLOATS = 2**53  # above this, a float stands for several integers
_EXPECTED = {"string": "a string", "integer": "an integer", "number": "a number", "boolean": "true or false"}

# How the chat templates of open models spell a call. It reaches us as text when the server fails to parse it.
_WRITTEN_CALL = re.compile(
    r"""(?:
        (?:<tool_call>|<function_call>|<\|tool_call\|>|<\|python_tag\|>|\[TOOL_CALLS\])  # Qwen, GLM, Llama, Mistral
        [\s\[]*+ (?:\{.{0,2000}?"name"\s*+:\s*+")?
      | <function=                                  # Llama 3.1, Qwen3-Coder
      | invoke\ name="                              # MiniMax, DeepSeek V3.2
      | <\|tool_call_begin\|>\s*+functions\.        # Kimi
      | \bto=functions\.                            # gpt-oss
      | <.tool.sep.>                                # DeepSeek V3
    )([\w-]++)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED_CODE = re.compile(r"```.*?```|`[^`\n]++`", re.DOTALL)
_PYTHON_CALL = re.compile(r"\[([\w-]++)\(.*\)\]", re.DOTALL)  # Llama 3.2 and 4
_ARGUMENT_KEYS = {"arguments", "parameters"}
_CALL_KEYS = {"name", "type", "id", *_ARGUMENT_KEYS}

_REFUSED_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_NAME = 64


class Slip(Exception):
    """A mistake of the model's. It is sent `advice`; if it keeps slipping, the loop raises `fault`."""

    def __init__(self, advice: str, fault: Fault) -> None:
        super().__init__(advice)
        self.advice, self.fault = advice, fault


def _not_understood(problem: str, advice: str, detail: str) -> Slip:
    return Slip(advice, Fault(f"{MALFORMED}: {problem}", "internal", detail=detail[:_SHOWN_LENGTH]))


def check_is_object(call: ToolCall) -> None:
    if (text := call.get("malformed")) is not None:
        advice = f"The arguments must be one valid JSON object, and yours were: {text[:_SHOWN_LENGTH]}"
        raise _not_understood("the arguments of a tool call are not a JSON object", advice, f"{call['name']}: {text}")


def declared_arguments(tool: ToolOffer, given: dict[str, Any]) -> dict[str, Any]:
    """A local tool's arguments in their declared types. Those that it does not declare pass as they are."""
    arguments, problems = dict(given), []
    for name, declared in tool["parameters"]["properties"].items():
        if given.get(name) is None and name not in tool["parameters"]["required"]:
            continue
        expected = _EXPECTED[declared["type"]]
        arguments[name] = _converted(given.get(name), declared["type"])
        if given.get(name) is None:
            problems.append(f"{quoted(name)} is missing, and must be {expected}")
        elif arguments[name] is None:
            problems.append(f"{quoted(name)} must be {expected}, not {to_json(given[name]).decode()[:_SHOWN_LENGTH]}")
    if path := large_integer_path("arguments", arguments):
        problems.append(f"{path} is an integer that does not fit in 64 bits")
    if not problems:
        is_unchanged = all(value is given[name] for name, value in arguments.items())
        return given if is_unchanged else arguments
    listed = "; ".join(problems)
    problem = "the arguments of a tool call do not fit the tool"
    raise _not_understood(problem, f"The arguments do not fit: {listed}", f"{tool['name']}: {listed}")


def _converted(value: Any, kind: str) -> Any:
    """The same value as that type, or None if it has no exact form in it."""
    if kind == "string":
        if isinstance(value, int):  # a float is left out, since 1.10 has become 1.1 by now
            return to_json(value).decode()
        return value if isinstance(value, str) else None
    if kind == "boolean":
        if isinstance(value, str):
            return _BOOLEANS.get(trim(value).lower())
        return value if isinstance(value, bool) else None
    if isinstance(value, str) and _NUMBER.fullmatch(text := trim(value)):
        value = from_json(text)
        if Decimal(repr(value)) != Decimal(text):
            return None
    if type(value) is float and kind == "integer":
        return int(value) if value.is_integer() and abs(value) <= _EXACT_FLOATS else None
    return value if type(value) in (int, float) else None


def check_is_no_call(text: str, offered: set[str]) -> None:
    """Raises `Slip` if the text of a reply is a call to an offered tool."""
    for name in _names_called(text):
        if name in offered:
            advice = (
                f"You wrote a call to {quoted(name)} as text, so it was not run. "
                "Make it as a real tool call, or give your answer without one."
            )
            slip = _not_understood("a tool call was written as text", advice, text)
            slip.fault.hint = "check that the server parses this model's tool calls, or choose another model"
            raise slip


def _names_called(text: str) -> list[str]:
    """A reply that only quotes a call, as code within other text, calls nothing."""
    whole = trim(unfenced(text))
    if python_call := _PYTHON_CALL.fullmatch(whole):
        return [python_call[1]]
    with suppress(ValueError):
        value = from_json(whole)
        return [item["name"] for item in (value if isinstance(value, list) else [value]) if _is_call(item)]
    return _WRITTEN_CALL.findall(_QUOTED_CODE.sub("", whole))


def _is_call(value: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return False
    return value.keys() <= _CALL_KEYS and bool(value.keys() & _ARGUMENT_KEYS)


class Batch(NamedTuple):
    record: dict[str, Any]  # the assistant record for the author's list
    # For each call: a `failure` to answer it with, or the JSON of the `arguments` to run it with, or neither, which
    # means the arguments in the record.
    plans: list[dict[str, str]]
    slips: list[Slip]

    def to_lua(self) -> bytes:
        """Nearly always the record says everything, and Lua has no more to decode."""
        if not any(self.plans):
            return to_json({"record": self.record})
        return to_json({"record": self.record, "plans": self.plans, "slipped": bool(self.slips)})


def batch_of(entry: SectionEntry, reply: ChatReply, offered: set[str], earlier_ids: set[str]) -> Batch:
    calls: list[ToolCall] = []
    plans, slips = [], []
    for call_id, call in zip(_unique_ids(reply["tool_calls"], earlier_ids), reply["tool_calls"], strict=True):
        name, recorded = call["name"], call["arguments"]
        if entry.run.setup.edition >= 2:
            recorded = large_integers_as_text(recorded)
        try:
            arguments = _checked_arguments(entry, call, offered)
            plans.append({} if arguments is recorded else {"arguments": to_json(arguments).decode()})
        except Slip as slip:
            plans.append({"failure": f"This call was not run. {slip.advice}"})
            slips.append(slip)
            name = _REFUSED_IN_A_NAME.sub("_", name)[:_LONGEST_NAME]  # or the provider would refuse the history
        calls.append({"id": call_id, "name": name, "arguments": recorded})
        entry.chain.opaque[call_id, name] = reply.get("opaque"), call.get("opaque")
    text = reply["text"] if trim(reply["text"]) else ""
    return Batch({"role": "assistant", "content": text, "tool_calls": calls}, plans, slips)


def _checked_arguments(entry: SectionEntry, call: ToolCall, offered: set[str]) -> dict[str, Any]:
    """What the tool is given. Raises `Slip`. Bound tools and the task built-ins check their own arguments."""
    name, edition = call["name"], entry.run.setup.edition
    if name not in offered:
        choices = f"The tools are: {', '.join(sorted(offered))}." if offered else "Answer without one."
        raise Slip(f"There is no tool of that name. {choices}", out_of_scope(entry, name, offered))
    check_is_object(call)
    if edition >= 2 and name in entry.local_tools and name not in BUILT_INS:
        return declared_arguments(entry.local_tools[name], call["arguments"])
    return call["arguments"]


def _unique_ids(calls: list[ToolCall], earlier_ids: set[str]) -> list[str]:
    """The calls' ids, with a new one for each that is blank or already used."""
    ids: dict[str, None] = {}
    spare_ids = (f"call_{number}" for number in count(len(earlier_ids) + 1))
    for call in calls:
        call_id = call["id"]
        while not trim(call_id) or call_id in earlier_ids or call_id in ids:
            call_id = next(spare_ids)
        ids[call_id] = None
    return list(ids)
