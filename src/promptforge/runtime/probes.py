"""Finds out what works on a model, by running a tiny prompt for each feature. The runs are not recorded."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from string import Template
from typing import Any, Literal

from promptforge.contract.errors import PromptError
from promptforge.contract.events import CallAnswered, Event
from promptforge.contract.program import KEYWORD_RULED_OUT_BY
from promptforge.contract.setup import Thinking
from promptforge.contract.spec import RunSpec
from promptforge.formats import parse_program
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.runtime import Runtime

Status = Literal["works", "fails", "unclear", "skipped"]
Verdict = tuple[Status, str]

_MOST_CALLS = 3
_CODE = "7431"  # only the tool knows it
# The output limit leaves room for a model that always thinks. The answers themselves are a few tokens long.
_PROMPT = Template("""\
---
name: probe
description: Tries one feature of a model
promptforge: 0
models: {w: {keywords: [$keyword]}}
plugins: [promptforge/json]
---

# Probe

## Try

```lua
models.use('w', {max_tokens = 1024})
$lua
```
""")
_TOOL_ROUND = f"""\
tools.add_local('door_code', 'Gives the code of a door.', {{door = 'string'}}, function()
  log('called')
  return '{_CODE}'
end)
local talk = messages.new():user('Look up the code of the front door with the tool, then reply with only that code.')
models.loop(talk)
return talk[#talk].content"""
_SCHEMA = """\
local schema = {type = 'object', properties = {sum = {type = 'integer'}}, required = {'sum'}}
schema.additionalProperties = false
return json.infer('What is 2 + 3?', schema).sum"""
_PUZZLE = "return models.infer('How many primes are there between 100 and 130? Reply with only the number.')"


@dataclass(frozen=True, slots=True)
class ProbeResult:
    probe: str
    status: Status
    note: str = ""
    outcome: Outcome | None = None  # None if it was skipped

    @property
    def error(self) -> PromptError | None:
        return self.outcome.error if self.outcome else None

    def to_json(self) -> dict[str, Any]:
        return {
            "probe": self.probe,
            "status": self.status,
            "note": self.note,
            "error": self.error.to_json() if self.error else None,
            "usage": self.outcome.usage.to_json() if self.outcome else None,
        }


def _judge_text(outcome: Outcome, reasoned: bool) -> Verdict:
    return "works", ""


def _judge_tools(outcome: Outcome, reasoned: bool) -> Verdict:
    if not outcome.logs:
        return "fails", "the model answered without calling the tool"
    if _CODE not in (outcome.result or ""):
        return "fails", "the model called the tool, but its answer left out the result"
    return "works", ""


def _judge_schema(outcome: Outcome, reasoned: bool) -> Verdict:
    return "works", "" if outcome.usage.calls == 1 else f"it took {outcome.usage.calls} rounds"


def _judge_thinking(outcome: Outcome, reasoned: bool) -> Verdict:
    return ("works", "") if reasoned else ("unclear", "the model answered, but showed no reasoning")


def _judge_no_thinking(outcome: Outcome, reasoned: bool) -> Verdict:
    return ("unclear", "the model answered, but reasoned all the same") if reasoned else ("works", "")


@dataclass(frozen=True, slots=True)
class _Probe:
    name: str
    lua: str
    judge: Callable[[Outcome, bool], Verdict]  # of a run that ended well, and whether the model reasoned in it
    keyword: str = ""  # of its role


_TEXT = _Probe("text", "return models.infer('Reply with only the word ready.')", _judge_text)
_OTHERS = (
    _Probe("tools", _TOOL_ROUND, _judge_tools),
    _Probe("schema", _SCHEMA, _judge_schema),
    _Probe("thinking", _PUZZLE, _judge_thinking, "thinking"),
    _Probe("no-thinking", "return models.infer('Reply with only the word ready.')", _judge_no_thinking, "no-thinking"),
)


async def probe_model(runtime: Runtime, model: str, thinking: Thinking) -> list[ProbeResult]:
    """Tries each feature on `model`, named as for `-m`. If plain text fails, nothing more is sent."""
    text = await _run(runtime, model, thinking, _TEXT)
    if text.status == "fails":
        return [text, *(ProbeResult(probe.name, "skipped") for probe in _OTHERS)]
    return [text, *await asyncio.gather(*(_run(runtime, model, thinking, probe) for probe in _OTHERS))]


async def _run(runtime: Runtime, model: str, thinking: Thinking, probe: _Probe) -> ProbeResult:
    if KEYWORD_RULED_OUT_BY.get(thinking) == probe.keyword:
        return ProbeResult(probe.name, "skipped", f"the model's `thinking` is `{thinking}`")
    reasoned = False

    def watch(event: Event) -> None:
        nonlocal reasoned
        if isinstance(event, CallAnswered) and isinstance(reply := event.answer, dict):
            reasoned = reasoned or bool(reply.get("reasoned") or reply.get("usage", {}).get("reasoning_tokens"))

    source = _PROMPT.substitute(keyword=probe.keyword, lua=probe.lua)
    program = parse_program(source, "probe.md", runtime.config.limits)
    spec = RunSpec(program, models=(f"w={model}",), max_calls=_MOST_CALLS, is_recorded=False)
    outcome = await runtime.run(spec, Hooks(on_event=watch))
    if outcome.error:
        return ProbeResult(probe.name, "fails", outcome.error.message, outcome)
    return ProbeResult(probe.name, *probe.judge(outcome, reasoned), outcome)
