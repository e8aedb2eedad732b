"""Writes and reads a recording's `calls`, in which a model request leaves out what an earlier one has said."""

import re
from typing import Any

from msgspec import UNSET

from promptforge.base.json import to_json
from promptforge.contract.effects import TRAITS, Answer, EffectError
from promptforge.contract.fingerprint import shared_messages
from promptforge.recordings import shapes
from promptforge.recordings.places import Place
from promptforge.recordings.recording import Exchange
from promptforge.recordings.texts import Allowance

_AS_BEFORE = "as before"  # in place of the tools that the chain's previous round had too
_AS_IN = "as in "  # before the id of an earlier call, in place of the same tools or schema
_REPEATABLE_KEYS = ("tools", "schema")
_SHORTEST_REPEATED_JSON = 300  # bytes; shorter tools or schemas read better in their own call
_CALL_ID = re.compile(r"(.*)#([0-9]{1,18})", re.DOTALL)
_BYTES_PER_CONTINUED_MESSAGE = 8  # the message itself is shared, so a round pays only for a pointer to it


class CallWriter:
    """Writes calls in the order of the file."""

    def __init__(self) -> None:
        self._latest_round: dict[str, shapes.Data] = {}  # by chain
        self._first_call_with: dict[tuple[str, bytes], str] = {}  # ids, by a repeatable key and its value

    def call(self, exchange: Exchange) -> shapes.Call:
        request = self._shortened(exchange) if TRAITS[exchange.kind].has_messages else exchange.request
        call = shapes.Call(exchange.id, exchange.section)
        setattr(call, exchange.kind, request)
        answer = exchange.answer
        if not exchange.is_answered:
            call.unanswered = True
        elif isinstance(answer, EffectError):
            call.error = shapes.Error(answer.message, answer.detail, answer.hint, answer.reason)
        elif exchange.kind == "chat":  # a reply's time changes at each run, and would change the file with it
            call.answer = {key: value for key, value in answer.items() if key != "seconds"}
        else:
            call.answer = answer
        return call

    def _shortened(self, exchange: Exchange) -> shapes.Data:
        request = dict(exchange.request)
        messages = request.pop("messages")
        previous = self._latest_round.get(exchange.chain, {})
        self._latest_round[exchange.chain] = exchange.request
        for key in _REPEATABLE_KEYS:
            if key not in request:
                continue
            if key == "tools" and request[key] == previous.get(key):
                request[key] = _AS_BEFORE
            else:
                request[key] = self._value_or_reference(exchange.id, key, request[key])
        continues = shared_messages(previous.get("messages", []), messages)
        if continues:
            request["continues"] = continues
        request["messages"] = messages[continues:]
        return request

    def _value_or_reference(self, call_id: str, key: str, value: Any) -> Any:
        encoded = to_json(value)
        if len(encoded) < _SHORTEST_REPEATED_JSON:
            return value
        first_id = self._first_call_with.setdefault((key, encoded), call_id)
        return value if first_id == call_id else _AS_IN + first_id


class CallReader:
    """Reads calls in the order of the file."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._latest_round: dict[str, shapes.Data] = {}  # by chain
        self._rounds: dict[str, shapes.Data] = {}  # by id

    def exchange(self, call: shapes.Call, place: Place) -> Exchange:
        found = _CALL_ID.fullmatch(call.id)
        if not found:
            raise place.fault("a call's `id` is its chain, `#` and its number")
        chain, number = found[1], int(found[2])
        kind = _kind(call, place)
        request = getattr(call, kind)
        if TRAITS[kind].has_messages:
            request = self._lengthened(request, self._latest_round.get(chain, {}), place.at(kind))
            self._latest_round[chain] = self._rounds[call.id] = request
        return Exchange(chain, number, call.section, kind, request, _answer(call, kind, place), not call.unanswered)

    def _lengthened(self, written: shapes.Data, previous: shapes.Data, place: Place) -> shapes.Data:
        continues = place.validated(written, shapes.ChatRequest).continues
        earlier_messages = previous.get("messages", [])
        if continues > len(earlier_messages):
            message = f"`continues` is {continues}, but the chain's previous round has {len(earlier_messages)} messages"
            raise place.at("continues").fault(message)
        self._allowance.spend(continues * _BYTES_PER_CONTINUED_MESSAGE, place.fault)
        request = {key: value for key, value in written.items() if key != "continues"}
        request["messages"] = earlier_messages[:continues] + written["messages"]
        for key in _REPEATABLE_KEYS:
            if isinstance(reference := request.get(key), str):
                source = previous if reference == _AS_BEFORE else self._rounds.get(reference.removeprefix(_AS_IN), {})
                if key not in source:
                    raise place.at(key).fault(f"`{key}` is `{reference}`, but no such call above has `{key}`")
                request[key] = source[key]
        return request


def _kind(call: shapes.Call, place: Place) -> str:
    kinds = [kind for kind in shapes.ANSWERS if getattr(call, kind) is not UNSET]
    if len(kinds) != 1:
        raise place.fault("a call must have exactly one of " + ", ".join(f"`{kind}`" for kind in shapes.ANSWERS))
    return kinds[0]


def _answer(call: shapes.Call, kind: str, place: Place) -> Answer:
    endings = [call.answer is not UNSET, call.error is not UNSET, call.unanswered]
    if endings.count(True) != 1:
        raise place.fault("a call must have exactly one of `answer`, `error`, `unanswered`")
    if call.unanswered:
        return None
    if call.error is not UNSET:
        return EffectError(call.error.message, call.error.detail, call.error.hint, call.error.reason)
    checked = place.at("answer").validated(call.answer, shapes.ANSWERS[kind])
    if kind == "chat":
        return call.answer | {"model": checked.model, "finish_reason": checked.finish_reason}
    return call.answer
