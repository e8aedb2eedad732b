"""Choosing a model, `models.infer`, and one round of `models.loop`."""

from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from promptforge.base.json import from_json, to_json
from promptforge.base.text import quoted, trim
from promptforge.contract.chat import EMPTY_REPLY, OVERFLOW, ChatReply, ChatRequest, Message
from promptforge.contract.corrections import correction
from promptforge.contract.effects import Effect, EffectError
from promptforge.contract.endings import Ending, ending_of
from promptforge.contract.errors import did_you_mean
from promptforge.contract.events import Rejected
from promptforge.engine.arguments import for_lua
from promptforge.engine.calls.batches import Slip, batch_of, check_is_no_call
from promptforge.engine.calls.tools import check_alias, offers
from promptforge.engine.conversation import Anchor, Conversation
from promptforge.engine.faults import Fault
from promptforge.engine.schema import TYPED_ROUNDS, Schema, no_fitting_reply, parsed, read_typed
from promptforge.engine.state import Chain, Parking, SectionEntry, Selection

_OVERFLOW_REASONS = {
    "precheck": "the request precheck overflowed the model's context window",
    "provider": "the provider rejected the request as exceeding the model's context window",
}
_MAX_DEFAULT_RESERVE = 8192
_CORRECTIONS = 2  # the rounds in a row in which a model's slips go back to it
_CUT_SHORT_HINTS = {
    Ending.LENGTH: "ask for less, or set max_tokens in models.use to accept a reply that is cut short",
    Ending.WINDOW: "send less, or choose a model with a larger window",
}

# What a round tells loop.lua: `text` and the reply, `overflow` and the reason, or one of these with JSON: `calls`,
# `written call`, and where there is a schema, `value` and `miss`.
Outcome = tuple[str, str | bytes]
MISFIT = "the reply does not satisfy the schema"
_ASKED_AGAIN = {"miss": MISFIT, "written call": "the reply is a tool call written as text"}


def _selection_of(handle: str) -> Selection:
    """Lua knows a handle as a role's label, or as the JSON of a selection with options."""
    return Selection(*from_json(handle)) if handle.startswith("[") else Selection(handle)


def _thinking_switch(entry: SectionEntry, label: str) -> bool | None:
    """Whether the role turns thinking on or off. The last keyword wins; None leaves it to the model."""
    hard = [word for word in entry.run.prompt.front.models[label].keywords if word in ("thinking", "no-thinking")]
    return hard[-1] == "thinking" if hard else None


def bound_role(entry: SectionEntry, what: str, label: str) -> str:
    check_alias(label)
    if label not in entry.run.setup.roles:
        hint = did_you_mean(label, entry.run.setup.roles) or "declare the role under `models:` in the frontmatter"
        raise Fault(f"{what} {quoted(label)} is not a bound model role", hint=hint)
    return label


def select_model(entry: SectionEntry, label: str, temperature: float | None, max_tokens: int | None) -> bytes:
    entry.selection = Selection(label, temperature, max_tokens)
    return to_json(tuple(entry.selection))


def set_default_model(entry: SectionEntry, label: str) -> str:
    bound_role(entry, "models.default label", label)
    if (existing := entry.run.default_role) not in (None, label):
        raise Fault(f'models.default is already "{existing}": the prompt-wide default cannot change mid-run')
    entry.run.default_role = label
    return label


def model_fields(entry: SectionEntry, handle: str) -> bytes:
    label, temperature, max_tokens = _selection_of(handle)
    role, model = entry.run.prompt.front.models[label], entry.run.setup.roles[label]
    fields = {
        "name": label,
        "label": label,
        "description": model.description if role.description is None else role.description,
        "capabilities": role.keywords,
        "model_id": model.model_id,
        "context": model.reported_context,
        "thinking": _thinking_switch(entry, label),
        "temperature": temperature,
        "max_tokens": max_tokens,
    }
    return to_json(fields)


def new_request(entry: SectionEntry, handle: str | None, messages: list[Message]) -> ChatRequest:
    """A request for the handle's model, or else the section's, or else the prompt's default."""
    selection = _selection_of(handle) if handle else entry.selection
    if not selection and entry.run.default_role:
        selection = Selection(entry.run.default_role)
    if not selection:
        label = next(iter(entry.run.setup.roles), None)
        hint = f"call models.default('{label}') first" if label else "declare a role: `models: {writer: {}}`"
        raise Fault(f"model binding required for section {entry.section.name}", "internal", {}, "Binding", hint=hint)
    request: ChatRequest = {"role": selection.label, "messages": messages}
    if selection.temperature is not None:
        request["temperature"] = selection.temperature
    if selection.max_tokens is not None:
        request["max_tokens"] = selection.max_tokens
    if (thinking := _thinking_switch(entry, selection.label)) is not None:
        request["thinking"] = thinking
    return request


def _accepted(entry: SectionEntry, effect: Effect, answer: ChatReply | EffectError) -> ChatReply:
    """The reply, counted as one of the task's turns. Raises `Fault` if the call failed."""
    if isinstance(answer, EffectError):
        raise Fault.of_effect(effect, answer, "internal")
    entry.chain.task.turns += 1
    return answer


def _final_text(entry: SectionEntry, effect: Effect, reply: ChatReply) -> str:
    """The text of a reply that calls no tool. Refuses one that is empty or was cut short."""
    if not trim(reply["text"]):
        finish = reply["finish_reason"]
        ending = ending_of(finish)
        message = EMPTY_REPLY + (": reasoning content was present but ignored" if reply.get("reasoned") else "")
        fields = {"finish_reason": finish} if finish else {}
        detail = ending.described(finish) if ending.is_cut_short else None
        raise Fault(message, "empty_model_reply", fields, detail=detail, cause=effect.id)
    _check_ending(entry, effect, reply["finish_reason"])
    return reply["text"]


def _check_ending(entry: SectionEntry, effect: Effect, finish: str | None) -> None:
    """Refuses a reply that was cut short, unless the author's own `max_tokens` cut it."""
    ending = ending_of(finish)
    if ending is Ending.WHOLE:
        return
    if ending is Ending.LENGTH and "max_tokens" in effect.request:
        entry.run.warn(f"the reply was cut off at max_tokens = {effect.request['max_tokens']}", entry.line)
    elif ending.is_cut_short and (entry.run.setup.edition >= 2 or finish == "length"):
        raise Fault(ending.described(finish), "internal", hint=_CUT_SHORT_HINTS.get(ending), cause=effect.id)
    else:
        entry.run.warn(ending.described(finish), entry.line)


def text_round(entry: SectionEntry, request: ChatRequest) -> Parking[tuple[Effect, str]]:
    """One model call with no tools."""
    effect, answer = yield from entry.run.perform(entry, "chat", request)
    return effect, reply_text(entry, effect, answer)


def reply_text(entry: SectionEntry, effect: Effect, answer: ChatReply | EffectError) -> str:
    """Raises `Fault` for any answer but a whole text."""
    reply = _accepted(entry, effect, answer)
    try:
        if reply.get("tool_calls"):
            raise Fault("model inference received tool calls but no tools were advertised", cause=effect.id)
        return _final_text(entry, effect, reply)
    except Fault as fault:
        reject(entry, effect, fault.message)
        raise


def reject(entry: SectionEntry, effect: Effect, why: str) -> None:
    """Has whatever was streamed of the reply taken back."""
    entry.run.emit(Rejected(text=why, chain=effect.chain, effect=effect))


def infer(entry: SectionEntry, handle: str | None, prompt: str) -> Parking[str]:
    _, text = yield from text_round(entry, new_request(entry, handle, [{"role": "user", "content": prompt}]))
    return text


def round_cap(entry: SectionEntry) -> int:
    return entry.run.prompt.front.max_tool_iterations or entry.run.limits.tool_rounds


def add_records(entry: SectionEntry, records: str, continues: bool) -> None:
    """Takes new records of the author's message list. Unless it `continues`, the conversation starts afresh."""
    if not (continues and entry.conversation):
        entry.conversation = Conversation(partial(_opaque_for, entry.chain))
    entry.conversation.add(from_json(entry.run.images.put_into(records)))


def _opaque_for(chain: Chain | None, call_id: str, name: str) -> tuple[Any, Any]:
    while chain and (call_id, name) not in chain.opaque:
        chain = chain.parent
    return chain.opaque[call_id, name] if chain else (None, None)


def loop_round(
    entry: SectionEntry,
    handle: str | None,
    answered_calls: bool,
    slipped_rounds: int,
    schema_text: str | None,
    misses: int,
) -> Parking[Outcome]:
    """One round. `slipped_rounds` counts the rounds just before it in which the model made a slip.

    `json.infer` gives a schema, and counts in `misses` the replies so far that did not satisfy it.
    """
    edition = entry.run.setup.edition
    schema = None if schema_text is None else Schema(parsed("schema", schema_text, edition), edition)
    conversation = entry.conversation
    assert conversation
    request = new_request(entry, handle, [])
    if tools := offers(entry):
        request["tools"] = tools
    if schema:
        request["schema"] = schema.data
    request["messages"] = conversation.compose()
    if _overflows(entry, conversation, request):
        return "overflow", "precheck"
    effect, answer = yield from entry.run.perform(entry, "chat", request)
    if isinstance(answer, EffectError) and answer.reason == OVERFLOW:
        entry.failed_effect = effect.id
        return "overflow", "provider"
    reply = _accepted(entry, effect, answer)
    _set_anchor(entry.chain, request, reply)
    try:
        outcome = _outcome_of(entry, effect, reply, answered_calls, slipped_rounds, schema, schema_text, misses)
    except Fault as fault:
        reject(entry, effect, fault.message)
        raise
    if why := _ASKED_AGAIN.get(outcome[0]):
        reject(entry, effect, why)
    return outcome


def _outcome_of(
    entry: SectionEntry,
    effect: Effect,
    reply: ChatReply,
    answered_calls: bool,
    slipped_rounds: int,
    schema: Schema | None,
    schema_text: str | None,
    misses: int,
) -> Outcome:
    edition, conversation = entry.run.setup.edition, entry.conversation
    assert conversation
    offered = {tool["name"] for tool in effect.request.get("tools", ())}
    if reply.get("tool_calls"):
        _check_ending(entry, effect, reply["finish_reason"])
        batch = batch_of(entry, reply, offered, conversation.call_ids)
        _check_may_correct(entry, effect, batch.slips, slipped_rounds)
        return "calls", batch.to_lua()
    has_no_more_to_say = answered_calls and reply["finish_reason"] == "stop" and not trim(reply["text"])
    text = "" if has_no_more_to_say else _final_text(entry, effect, reply)
    value, miss = read_typed(text, schema, edition) if schema else (None, None)
    if schema and miss is None:
        return "value", to_json({"text": text, "value": for_lua("reply", to_json(value), edition).decode()})
    try:
        if offered and edition >= 2:
            check_is_no_call(text, offered)
    except Slip as slip:
        _check_may_correct(entry, effect, [slip], slipped_rounds)
        return "written call", to_json({"text": text, "advice": slip.advice})
    if miss is None or schema_text is None:
        return "text", text
    if misses + 1 >= TYPED_ROUNDS:
        raise no_fitting_reply(miss, effect.id)
    return "miss", to_json({"text": text, "advice": correction(miss, schema_text)})


def _check_may_correct(entry: SectionEntry, effect: Effect, slips: list[Slip], slipped_rounds: int) -> None:
    """Raises the first slip's fault if the model has had its chances. In edition 1 an unknown tool gave it none."""
    for slip in slips:
        is_final = entry.run.setup.edition < 2 and slip.fault.kind == "out_of_scope_tool"
        if is_final or slipped_rounds >= _CORRECTIONS:
            raise replace(slip.fault, cause=effect.id)


def _overflows(entry: SectionEntry, conversation: Conversation, request: ChatRequest) -> bool:
    """Whether the messages, with room kept for the reply, are estimated not to fit the context window."""
    room = room_for_messages(entry, request)
    return room is not None and conversation.tokens(entry.chain.anchor) > room


def room_for_messages(entry: SectionEntry, request: ChatRequest) -> int | None:
    """The model's window in tokens, less what is kept for the reply. None if it is unknown."""
    window = entry.run.setup.roles[request["role"]].context
    if window is None:
        return None
    return window - min(request.get("max_tokens", min(window // 8, _MAX_DEFAULT_RESERVE)), window // 2)


def _set_anchor(chain: Chain, request: ChatRequest, reply: ChatReply) -> None:
    usage = reply.get("usage", {})
    if "input_tokens" in usage and (reply.get("tool_calls") or trim(reply["text"])):
        tokens = usage["input_tokens"] + usage.get("output_tokens", 0) - usage.get("reasoning_tokens", 0)
        chain.anchor = Anchor(request["messages"], max(tokens, 0))


def exhaust_context(_: SectionEntry, reason: str, detail: str | None = None) -> NoReturn:
    if reason not in _OVERFLOW_REASONS:
        raise Fault(f'unknown overflow reason {quoted(reason)}; expected "precheck" or "provider"')
    message = f"context exhausted: {_OVERFLOW_REASONS[reason]}"
    hint = None if detail else "pass compactors.summarise after the message list, and the loop can go on"
    raise Fault(message, "context_exhausted", {"reason": reason}, detail=detail, hint=hint)


def exhaust_rounds(entry: SectionEntry) -> NoReturn:
    hint = f"the model still called tools after {round_cap(entry)} rounds; `max_tool_iterations` sets that cap"
    raise Fault("tool-call loop did not converge", "tool_loop_exhausted", hint=hint)


CALLS = (
    *(bound_role, select_model, set_default_model, model_fields, infer),
    *(round_cap, add_records, loop_round, exhaust_context, exhaust_rounds),
)
