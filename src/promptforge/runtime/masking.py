"""Where the runtime applies `redaction/`: to a run's events, its error, and what is read from its record."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from promptforge.base.paths import path_from_text
from promptforge.config.reader import load_config
from promptforge.config.settings import Config, ModelSpec
from promptforge.contract import events
from promptforge.contract.effects import Answer, EffectError
from promptforge.contract.errors import PromptError
from promptforge.contract.spec import RunSpec
from promptforge.redaction.secrets import Secrets, secrets_of
from promptforge.runtime.resources import Resources

if TYPE_CHECKING:
    from promptforge.journal.history import History

# The events whose text may quote what a command or a tool printed.
QUOTING_EVENTS = frozenset(
    (events.Logged, events.Warned, events.StderrPrinted, events.SectionStarted, events.SectionEnded)
)


def masked_event(event: events.Event, secrets: Secrets) -> events.Event:
    """One of `QUOTING_EVENTS`, fit to show."""
    if isinstance(event, events.SectionStarted):  # the record cuts a member short, which could leave half a key
        if not (event.item or event.arguments):
            return event
        item, arguments = (text and secrets.mask(text) for text in (event.item, event.arguments))
        return msgspec.structs.replace(event, item=item, arguments=arguments)
    if isinstance(event, events.SectionEnded):
        if not (event.error or event.caught or event.output):
            return event
        error, caught, output, item = secrets.mask_data([event.error, event.caught, event.output, event.item])
        return msgspec.structs.replace(event, error=error, caught=caught, output=output, item=item)
    return msgspec.structs.replace(event, text=secrets.mask(event.text))


def mask_error(error: PromptError, secrets: Secrets) -> None:
    error.message = secrets.mask(error.message)
    error.detail = error.detail and secrets.mask(error.detail)
    error.hint = error.hint and secrets.mask(error.hint)
    if error.waiting:
        error.waiting = {"id": error.waiting["id"], "question": secrets.mask(error.waiting["question"])}
    error.args = error.kind, error.message  # `repr` shows these


def secrets_in_answer(answer: Answer, secrets: Secrets) -> list[str]:
    """Those in the answer of a command, a tool, a file or a person."""
    return [secret for text in _texts_of(answer) for secret in secrets.found_in(text)]


def secrets_of_recording(spec: RunSpec, answers: Iterable[Answer], secrets: Secrets) -> Secrets:
    files = [spec.input or b"", *spec.files.values()]
    texts = [data.decode(errors="replace") for data in files]
    texts += [text for given in (spec.arguments, *answers) for text in _texts_of(given)]
    return secrets.for_recording(texts)


def _texts_of(answer: Answer) -> list[str]:
    if isinstance(answer, EffectError):
        answer = answer.to_json()
    parts = answer.values() if isinstance(answer, dict) else answer if isinstance(answer, list) else [answer]
    return [part for part in parts if isinstance(part, str)]


def secrets_of_record(resources: Resources, history: History | None) -> Secrets:
    """Those that the run saw, and those of its configuration and of the environment as they are today."""
    from promptforge.config.vibe import load_vibe_config

    options = history.value(history.header.spec) if history else {}
    config = Config()
    nodes: list[ModelSpec] = []
    with suppress(PromptError):  # a record is still shown once its configuration is gone or broken
        config = resources.config
    with suppress(PromptError):
        if options.get("config") and Path(path_from_text(options["config"])) != config.path:
            config = load_config(Path(path_from_text(options["config"])))
    with suppress(PromptError):
        if options.get("project"):
            from promptforge.config.project import Project

            config = Project(Path(path_from_text(options["project"]))).for_reading(config)
    with suppress(PromptError):
        if options.get("vibe_config"):
            cluster = load_vibe_config(Path(path_from_text(options["vibe_config"])), config.limits)
            nodes = [node for _, node in cluster.nodes]
    secrets = secrets_of(config, nodes)
    return secrets.including(history.secrets).without_dummies_in(history.source()) if history else secrets
