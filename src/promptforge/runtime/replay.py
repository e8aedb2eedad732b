"""Runs a file against a recording, with no model, tool, command or question."""

import os
from collections.abc import Iterator, Mapping
from difflib import unified_diff
from functools import partial
from heapq import heappop, heappush
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from promptforge.base.json import from_json, to_canonical_json
from promptforge.base.projects import is_inside
from promptforge.base.yaml_writer import to_yaml
from promptforge.config.reader import project_for_reading
from promptforge.config.settings import Config
from promptforge.contract import events
from promptforge.contract.effects import TRAITS, Core, Effect, Step, program_order
from promptforge.contract.errors import PromptError
from promptforge.contract.fingerprint import Fingerprinter
from promptforge.contract.plugins import BUILT_IN
from promptforge.contract.setup import ActivePlugin, BoundModel, Setup
from promptforge.contract.source import read_source
from promptforge.contract.spec import RunSpec, worded
from promptforge.formats import load_program
from promptforge.plugins.builtin import built_in_tools
from promptforge.recordings.reading import read_recording
from promptforge.recordings.recording import Exchange, Failure, Recording
from promptforge.runtime.files import written_files
from promptforge.runtime.outputs import check_destinations
from promptforge.runtime.prepare import new_setup
from promptforge.runtime.recording import recorded_spec
from promptforge.runtime.reuse import Pairing
from promptforge.runtime.session import Session

_DIFF_LINES = 200


class Playback:
    """Pairs each effect with an exchange as it appears, and delivers the answers in the recorded order."""

    def __init__(self, exchanges: list[Exchange]) -> None:
        self.unpaired: list[Effect] = []
        self.waiting: dict[Effect, None] = {}  # for answers that the recording lacks
        self.unused = {exchange: position for position, exchange in enumerate(exchanges) if exchange.is_answered}
        self._exchanges = exchanges
        self._fingerprinter = Fingerprinter()
        self._pairing: Pairing[Exchange] = Pairing()
        self._due: list[tuple[int, Effect]] = []  # a heap
        for call in sorted(exchanges, key=lambda exchange: program_order(exchange.chain, exchange.number)):
            self._pairing.add(call.chain, self._fingerprinter.digest(call.chain, call.kind, call.request), call)

    def play(self, core: Core) -> str | None:
        """The result, or None if the run is left waiting."""
        step = self._pair(core.start())
        while step.result is None and self._due:
            position, effect = heappop(self._due)
            step = self._pair(core.deliver(effect, self._exchanges[position].answer))
        return step.result

    def _pair(self, step: Step) -> Step:
        for effect in step.effects:
            exchange = self._pairing.take(effect.chain, self._fingerprinter.digest_of(effect))
            if exchange and exchange.is_answered:
                heappush(self._due, (self.unused.pop(exchange), effect))
            else:
                self.waiting[effect] = None
            if not exchange:
                self.unpaired.append(effect)
        for effect in step.withdrawn:
            self.waiting.pop(effect, None)
        return step


class Replay:
    """Any difference from the recorded run is a failure of kind `Replay`."""

    def __init__(self, path: Path, given: RunSpec | None) -> None:
        self._recording, self._path = read_recording(path), path
        self.spec = _spec_for(self._recording, given)
        self._last_left = ""
        self._files_by_chain: dict[str, str] = {}  # for the chains of child prompts

    async def run(self, session: Session) -> str | None:
        """None if the run fails as it was recorded to."""
        check_destinations(self.spec)
        session.warn_before_starting(lambda: project_for_reading(self.spec.project_folder()))
        session.subscribers.append(self._note_section)
        recording, outcome = self._recording, session.outcome
        session.setup, playback = self._new_setup(session.run_id), Playback(recording.exchanges)
        outcome.run = session.run_id
        try:
            with session.stepping() as stepper:
                result = await stepper.run(partial(playback.play, stepper.core))
        except PromptError as error:
            if not recording.failure:
                raise
            self._compare_failure(error, recording.failure, playback)
            outcome.notes.append(f"The run failed as recorded: {recording.failure.message}")
            result = None
        else:
            if result is None or playback.unused:
                raise self._mismatch(playback)
            if recording.failure:
                diff = _diff(str(recording.failure), result)
                raise self._changed("the run no longer fails", diff, self._line_of_ending())
            if result != recording.result:
                diff = _diff(recording.result, result)
                raise self._changed("the result differs from the recorded one", diff, self._line_of_ending())
        self._compare_files(written_files(session.setup.files, outcome.files))
        return result

    def _compare_failure(self, error: PromptError, recorded: Failure, playback: Playback) -> None:
        if Failure.of(error) != recorded:
            diff = _diff(str(recorded), str(Failure.of(error)))
            raise self._changed("the run fails in another way than the recorded one", diff, error.line, error.file)
        if playback.unused or playback.unpaired:
            raise self._mismatch(playback)

    def _new_setup(self, run_id: str) -> Setup:
        recorded, spec = self._recording.setup, self.spec
        setup = new_setup(spec, run_id, spec.origin, recorded.has_operator, recorded.edition)
        setup.limits = recorded.limits
        setup.roles_fell_back = recorded.roles_fell_back
        setup.roles = {role: recorded.roles.get(role) or BoundModel(role) for role in spec.program.roles}
        setup.plugins = list(self._plugins())
        return setup

    def _plugins(self) -> Iterator[ActivePlugin]:
        recorded = {plugin.id: plugin for plugin in self._recording.setup.plugins}
        declared = self.spec.program.plugins
        has_its_own = any(plugin.id not in BUILT_IN for plugin in declared)
        project = project_for_reading(self.spec.project_folder()) if has_its_own else Config()
        for plugin in declared:
            active = recorded.get(plugin.id)
            if plugin.id not in BUILT_IN:
                active = _with_current_prelude(plugin.id, active, project)
            if active:
                yield active
            elif plugin.id in BUILT_IN:
                yield ActivePlugin(plugin.id, built_in_tools(plugin.id))
            elif not plugin.optional:
                raise self._changed(f"the recording has no Plugin {plugin.id}", None, plugin.line, plugin.file)

    def _note_section(self, event: events.Event) -> None:
        if isinstance(event, events.SectionEnded):
            self._last_left = event.text
        elif isinstance(event, events.SectionStarted) and event.file:
            self._files_by_chain[event.chain] = event.file

    def _line_of_ending(self) -> int | None:
        return self.spec.program.line_of(self._last_left)

    def _mismatch(self, playback: Playback) -> PromptError:
        """Blames the request that most plainly took the place of a recorded one."""
        unused = {(exchange.id, exchange.kind): exchange for exchange in playback.unused}
        suspects = sorted(
            [*playback.unpaired, *playback.waiting],
            key=lambda effect: ((effect.id, effect.kind) not in unused, effect.kind == "timer"),
        )
        if not suspects:
            gone = next(iter(playback.unused))
            message = f"the recorded {TRAITS[gone.kind].noun} in `{gone.section}` is no longer made"
            diff = _diff(_request_text(gone.request), "")
            if file := self._files_by_chain.get(gone.chain):
                return self._changed(message, diff, None, file)
            return self._changed(message, diff, self.spec.program.line_of(gone.section))
        effect = suspects[0]
        alike = (exchange for exchange in playback.unused if exchange.kind == effect.kind)
        recorded = unused.get((effect.id, effect.kind)) or next(alike, None)
        problem = "differs from the recorded one" if recorded else "has no answer in the recording"
        diff = _diff(_request_text(recorded.request) if recorded else "", _request_text(effect.request))
        return self._changed(
            f"the {TRAITS[effect.kind].noun} in `{effect.section}` {problem}", diff, effect.line, effect.file
        )

    def _compare_files(self, wrote: dict[str, bytes]) -> None:
        for name in sorted(wrote.keys() | self._recording.wrote.keys()):
            before, now = self._recording.wrote.get(name), wrote.get(name)
            if before != now:
                problem = "is new" if before is None else "has changed"
                if now is None:
                    problem = "is no longer written"
                diff = _diff(_file_text(before), _file_text(now))
                raise self._changed(f"the store's file {name} {problem}", diff, self._line_of_ending())

    def _changed(self, message: str, detail: str | None, line: int | None, file: str | None = None) -> PromptError:
        hint = f"if that is meant, record it again: promptforge test --update {self._path}"
        if self._recording.failure:
            hint += f", or with {worded('`run --record`', '`record=`')} if it should succeed now"
        return PromptError("Replay", message, file=file, line=line, detail=detail, hint=hint)


def _spec_for(recording: Recording, given: RunSpec | None) -> RunSpec:
    """What the caller gave takes the place of what was recorded."""
    if given is None:
        return recorded_spec(recording, load_program(recording.file, recording.setup.limits))
    recorded = recorded_spec(recording, given.program)
    return msgspec.structs.replace(
        given,
        arguments=_spelled_as_recorded(given.arguments, recorded.arguments) or recorded.arguments,
        input=recorded.input if given.input is None else given.input,
        files=given.files or recorded.files,
        system_text=recorded.system_text,
        origin=recorded.origin,
    )


def _spelled_as_recorded(given: Any, recorded: Any) -> Any:
    """Arguments in which a path that differs from the recorded one only in its separators is the recorded one."""
    if isinstance(given, Mapping) and isinstance(recorded, Mapping):
        return {name: _spelled_as_recorded(value, recorded.get(name)) for name, value in given.items()}
    is_path = isinstance(given, os.PathLike) or (isinstance(given, str) and os.path.isabs(given))
    if is_path and isinstance(recorded, str) and str(given).replace("\\", "/") == recorded.replace("\\", "/"):
        return recorded
    return given


def _file_text(data: bytes | None) -> str:
    return (data or b"").decode(errors="backslashreplace")


def _request_text(request: dict[str, Any]) -> str:
    """With its keys in one order, since their order is no difference. The messages come last."""
    ordered = from_json(to_canonical_json(request))
    if "messages" in ordered:
        ordered["messages"] = [_role_first(message) for message in ordered.pop("messages")]
    return to_yaml(ordered).rstrip("\n")


def _role_first(message: dict[str, Any]) -> dict[str, Any]:
    return {"role": message.get("role")} | message


def _diff(recorded: str, now: str) -> str:
    before, after = (text.split("\n") if text else [] for text in (recorded, now))
    lines = unified_diff(before, after, lineterm="")
    shown = "\n".join(["- as recorded, + now", *islice(lines, 2, _DIFF_LINES)])
    return shown + ("\n..." if next(lines, None) else "")


def _with_current_prelude(plugin_id: str, recorded: ActivePlugin | None, project: Config) -> ActivePlugin | None:
    """With a project's Lua as it is now, which runs in the sandbox and so needs no trust, and the recorded tools.

    None if the Plugin is neither recorded nor made of Lua alone.
    """
    spec = project.plugins.get(plugin_id)
    if not spec or not project.project:
        return recorded
    if spec.lua and not is_inside(spec.lua, project.project.parent):
        return recorded  # without trust, nothing outside the project is read
    if not recorded and (spec.python or spec.command or spec.url):
        return None
    try:
        prelude = read_source(spec.lua, project.limits).removeprefix("\ufeff") if spec.lua else None
    except PromptError as error:
        raise PromptError("RequirementsUnmet", f"Plugin `{plugin_id}`: {error.message}", hint=error.hint) from None
    return msgspec.structs.replace(recorded or ActivePlugin(plugin_id), prelude=prelude)
