"""Reads records of format 1 as if they had today's format. Their rows are never rewritten.

Format 1 has no sections, logs, store or result: those come from running the recorded answers through a core.
A resumed run adds rows of today's format, which refer to the heads, messages and calls as this module numbers them.
"""

import json
import os
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any

import msgspec

from promptforge.base.json import encodable
from promptforge.base.paths import path_to_text
from promptforge.config.settings import ModelSpec
from promptforge.contract import format1
from promptforge.contract.effects import Kind
from promptforge.journal import entries
from promptforge.journal.header import Binding, Header, ModelRecord, StoredLimits, StoredRole, StoredSetup

WRITER = "0.1.0"


def model_hash(specs: Sequence[ModelSpec]) -> str:
    """What format 1 would have stored for these models. It does not cover their server."""
    shaping = [(s.name, s.provider, s.model, s.temperature, s.max_tokens, s.seed, s.extra_body) for s in specs]
    return blake2b(repr(shaping).encode(), digest_size=8).hexdigest()


def read_json(data: bytes) -> Any:
    """Format 1 may hold lone surrogates, which only the standard library's decoder takes."""
    return _without_surrogates(json.loads(data)) if b"\\ud" in data else json.loads(data)


def program_file(data: bytes) -> str:
    """The absolute path of the run's file, from its header."""
    header = json.loads(data)
    return str(os.path.join(header["folder"], header["setup"]["path"]))


def read_header(data: bytes) -> Header:
    with_paths, header = json.loads(data), read_json(data)
    setup = _setup(header["setup"], with_paths["setup"]["path"])
    notes, query = header["notes"], header["setup"]["query"]
    paths = {name: with_paths["notes"].get(name) for name in ("output", "save", "vibe_config")}
    paths |= {"recording": with_paths["notes"].get("record"), "folder": with_paths["folder"]}
    paths |= {"config": with_paths["config"], "program": with_paths["setup"]["path"]}
    spec = {name: path_to_text(path) for name, path in paths.items() if path} | {
        "arguments": notes.get("arguments"),
        "max_calls": header["max_calls"],
        "use_clipboard": header["use_clipboard"],
        "keeps_output": True,
    }
    parts = {"source": setup.source} | {f"file:{name}": content for name, content in setup.files.items()}
    if notes.get("has_input") and query:
        parts["input"] = [query]
    return Header(WRITER, [spec], parts, setup, _binding(header["binding"]), header["reuse"])


def _setup(setup: dict[str, Any], path: str) -> StoredSetup:
    system_text = setup["system_text"]
    if system_text is None and path.lower().endswith((".yaml", ".yml")):
        system_text = format1.PIPELINE_SYSTEM_TEXT
    return StoredSetup(
        path=path_to_text(path),
        source=setup["source"],
        seed=setup["seed"],
        started_ms=setup["started_ms"],
        execution=setup["execution"],
        edition=format1.EDITION,
        limits=_limits(setup["limits"]),
        roles=msgspec.convert(setup["roles"], dict[str, StoredRole]),
        args=[setup["args"]],
        files=setup["files"],
        plugins=setup["plugins"] or [[]],
        has_operator=setup["has_operator"],
        options=[setup["options"]],
        query=[setup["query"]],
        system_text=[system_text],
        roles_fell_back=setup["roles_fell_back"],
    )


def _limits(changed: dict[str, Any]) -> StoredLimits:
    return StoredLimits(**format1.LIMITS | changed)


def _binding(binding: dict[str, dict[str, Any]]) -> Binding:
    return {
        role: ModelRecord(model["name"], model["implicit"], model["hash"], provider=None, model_id=None, settings={})
        for role, model in binding.items()
    }


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, dict):
        return {encodable(key): _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_surrogates(item) for item in value]
    return encodable(value) if isinstance(value, str) else value


class LogReader:
    """Translates the rows of one run, in order.

    Format 1 has one entry for an answered effect, after another without `ended` if the effect acts.
    """

    def __init__(self) -> None:
        self._questions: set[int] = set()  # the heads of the tool calls that are questions today
        self._heads = self._messages = self._calls = 0
        self._started: dict[tuple[str, int, str], int] = {}  # these two give a call's number by its id and digest
        self._answered: dict[tuple[str, int, str], int] = {}

    def entries_in(self, row: bytes) -> Iterator[entries.Entry]:
        for entry in read_json(row):
            if "effect" in entry:
                yield from self._effect(entry)
            elif "retry" in entry:
                yield entries.Retried(entry["retry"])
            else:
                self._started.clear()  # what is answered from here on was started again
                yield entries.Resumed(entry["resumed"], WRITER, _binding(entry["binding"]), _limits(entry["limits"]))

    def _effect(self, entry: dict[str, Any]) -> Iterator[entries.Entry]:
        chain, number, kind, section, line, acts = entry["effect"]
        head = entry["head"]
        if isinstance(head, dict):
            question = format1.as_question(kind, head)
            yield entries.Head([question or head])
            head, self._heads = self._heads, self._heads + 1
            if question:
                self._questions.add(head)
        is_question = head in self._questions

        last_message = entry.get("follows")
        for message in entry.get("messages", ()):
            yield entries.Message([message], last_message)
            last_message, self._messages = self._messages, self._messages + 1

        key = chain, number, entry["digest"]
        call = self._started.pop(key, None) if "ended" in entry else None
        if call is None:
            kind_today: Kind = "question" if is_question else kind
            yield entries.Called(entry["started"], chain, number, kind_today, section, line, acts, head, last_message)
            call, self._calls = self._calls, self._calls + 1
        if "ended" not in entry:
            self._started[key] = call
            return

        if "copy" in entry and key in self._answered:
            yield entries.Moved(self._answered[key])
        self._answered[key] = call
        answer = None if "error" in entry else [entry["answer"]["text"] if is_question else entry["answer"]]
        yield entries.Answered(entry["ended"], call, answer, error=entry.get("error"), is_copy="copy" in entry)
