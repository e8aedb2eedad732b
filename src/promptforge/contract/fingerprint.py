"""Hashes requests, so that a recorded answer goes only to the request that it answered.

A request is a *head* and, for a model round, messages. Each message's hash covers those before it, so the
rounds of a conversation share their hashes and only new messages cost anything. The order of keys never counts.
No record holds such a hash: a reader works it out from the stored request.
"""

from collections import OrderedDict
from hashlib import blake2b
from typing import Any, NamedTuple

from promptforge.base.json import to_canonical_json
from promptforge.contract.corrections import without_fault
from promptforge.contract.effects import TRAITS, Effect

_REMEMBERED_CHAINS = 1024
_FEW_MESSAGES = 2  # hashing so few again is cheaper than remembering them


def hash_head(head: dict[str, Any]) -> bytes:
    return blake2b(to_canonical_json(head), digest_size=16).digest()


def hash_message(previous_hash: bytes, message: Any) -> bytes:
    return blake2b(previous_hash + to_canonical_json(without_fault(message)), digest_size=16).digest()


def request_digest(kind: str, head_hash: bytes, last_message_hash: bytes) -> bytes:
    """Equal for equal requests."""
    return kind.encode() + head_hash + last_message_hash


def shared_messages(earlier: list[Any], messages: list[Any]) -> int:
    """How many messages both lists start with."""
    count = 0
    for before, now in zip(earlier, messages, strict=False):
        if before is not now and before != now:
            break
        count += 1
    return count


class Fingerprint(NamedTuple):
    head: dict[str, Any]
    head_hash: bytes
    messages: list[Any]
    message_hashes: list[bytes]


class Fingerprinter:
    """Remembers each chain's latest conversation, so that a long one is not hashed again at every round."""

    def __init__(self) -> None:
        self._latest: OrderedDict[str, tuple[list[Any], list[bytes]]] = OrderedDict()  # by chain

    def fingerprint(self, chain: str, kind: str, request: dict[str, Any]) -> Fingerprint:
        head = dict(request)
        messages = head.pop("messages") if TRAITS[kind].has_messages else []
        return Fingerprint(head, hash_head(head), messages, self._message_hashes(chain, messages))

    def digest(self, chain: str, kind: str, request: dict[str, Any]) -> bytes:
        _, head_hash, _, hashes = self.fingerprint(chain, kind, request)
        return request_digest(kind, head_hash, hashes[-1] if hashes else b"")

    def digest_of(self, effect: Effect) -> bytes:
        return self.digest(effect.chain, effect.kind, effect.request)

    def _message_hashes(self, chain: str, messages: list[Any]) -> list[bytes]:
        is_long = len(messages) > _FEW_MESSAGES
        hashes = []
        if is_long and chain in self._latest:
            earlier, earlier_hashes = self._latest.pop(chain)
            hashes = earlier_hashes[: shared_messages(earlier, messages)]
        for message in messages[len(hashes) :]:
            hashes.append(hash_message(hashes[-1] if hashes else b"", message))
        if is_long:
            self._latest[chain] = messages, hashes
            if len(self._latest) > _REMEMBERED_CHAINS:
                self._latest.popitem(last=False)
        return hashes
