"""Reads an entry's result. A whole reply is retold as the events of a stream, so that one reader's rules serve both."""

from collections.abc import Iterator
from typing import Any

from promptforge.base.json import to_json
from promptforge.contract.chat import ChatReply
from promptforge.models.deferred.api import Result
from promptforge.models.failures import (
    CONNECTION,
    REJECTED,
    THROTTLED,
    TIMEOUT,
    RoundError,
    explanation,
    from_status,
    from_stream,
    malformed,
)
from promptforge.models.providers import Body
from promptforge.models.wire.dialect import Dialect

_UNANSWERED = {
    "expired": (TIMEOUT, "the batch expired before it came to this request"),
    "unsent": (CONNECTION, "the batch did not reach the provider"),
    "cancelled": (REJECTED, "the batch was cancelled at the provider"),
    "missing": (REJECTED, "the batch's results leave this request out"),
}


def reply_in(result: Result, dialect: Dialect) -> ChatReply:
    """Raises `RoundError` if there is none."""
    if result.kind != "reply":
        raise _failure_in(result)
    reader = dialect.wire.Stream(dialect.origin)
    try:
        for event in _RETELLERS[dialect.provider.wire](result.body):
            reader.feed(b"data:%b\n" % to_json(event))
        return reader.reply(dialect.spec.name)
    except (AttributeError, LookupError, TypeError):
        failure = malformed("a batch's reply has a missing or mistyped field")
    except RoundError as error:
        failure = error
    failure.usage = reader.usage  # whatever is wrong with a reply, it is billed
    raise failure


def _failure_in(result: Result) -> RoundError:
    if result.kind == "crowded":
        return RoundError(THROTTLED, explanation(result.body), hint="wait for the account's other batches to end")
    if result.kind != "error":
        phrase, detail = _UNANSWERED[result.kind]
        return RoundError(phrase, result.body or detail)
    return from_status(result.status, {}, to_json(result.body)) if result.status else from_stream(result.body)


def _message_events(message: Any) -> Iterator[Body]:
    yield {"type": "message_start", "message": {"usage": message.get("usage")}}
    for index, block in enumerate(message["content"]):
        yield {"type": "content_block_start", "index": index, "content_block": block}
    yield {"type": "message_delta", "delta": {name: message.get(name) for name in ("stop_reason", "stop_details")}}


def _response_events(response: Any) -> Iterator[Body]:
    for index, item in enumerate(response.get("output") or ()):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        for part in item["content"] if item["type"] == "message" else ():
            if part["type"] == "output_text":
                yield {"type": "response.output_text.delta", "output_index": index, "delta": part["text"]}
            elif part["type"] == "refusal":
                yield {"type": "response.refusal.done", "refusal": part["refusal"]}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _completion_events(completion: Any) -> Iterator[Body]:
    yield completion  # that reader takes a whole reply as it is


_RETELLERS = {"messages": _message_events, "responses": _response_events, "chat": _completion_events}
