"""Runs a file against a recording, with no model, tool, command or question."""

from collections.abc import Iterator
from difflib import unified_diff
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from promptforge.base.json import from_json, to_canonical_json
from promptforge.base.yaml_writer import to_yaml
from promptforge.config.reader import project_for_reading
from promptforge.config.settings import Config
from promptforge.contract import events
from promptforge.contract.errors import PromptError
from promptforge.contract.plugins import BUILT_IN
from promptforge.contract.setup import ActivePlugin, BoundModel, Setup
from promptforge.contract.spec import RunSpec
from promptforge.formats import load_program
from promptforge.plugins.builtin import built_in_tools
from promptforge.recordings.recording import Failure, Recording, read_recording
from promptforge.runtime.files import written_files
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.playback import Playback
from promptforge.runtime.preludes import with_current_prelude
from promptforge.runtime.prepare import new_setup
from promptforge.runtime.recording import recorded_spec
from promptforge.runtime.resources import Resources
from promptforge.runtime.saving import SavingSession, check_destinations

_DIFF_LINES = 200
_NOUNS = {"chat": "model request", "tool": "tool call", "file": "file read", "system": "operation"}


class ReplaySession(SavingSession):
    """Any difference from the recorded run is a failure of kind `Replay`."""

    def __init__(self, resources: Resources, path: Path, given: RunSpec | None, hooks: Hooks) -> None:
        self._recording, self._path = read_recording(path), path
        super().__init__(resources, _spec_for(self._recording, given), hooks)
        self._last_left = ""
        self._files_by_chain: dict[str, str] = {}  # for the chains of child prompts
        self._subscribers.append(self._note_section)

    def _config_of_plugins(self) -> Config:
        return project_for_reading(self._spec.project_folder())

    async def _run(self) -> str:
        check_destinations(self._spec)
        self._warn_before_starting()
        recording = self._recording
        setup, playback = self._new_setup(), Playback(recording.exchanges)
        self.outcome.run = self._run_id
        try:
            with self._stepping(setup) as stepper:
                result = await stepper.run(partial(playback.play, stepper.core))
        except PromptError as error:
            if not recording.failure:
                raise
            self._compare_failure(error, recording.failure, playback)
            result = ""
        else:
            if result is None or playback.unused:
                raise self._mismatch(playback)
            if recording.failure:
                diff = _diff(str(recording.failure), result)
                raise self._changed("the run no longer fails", diff, self._line_of_ending())
        if result != recording.result:
            diff = _diff(recording.result, result)
            raise self._changed("the result differs from the recorded one", diff, self._line_of_ending())
        self._compare_files(written_files(setup.files, self.outcome.files))
        return result

    def _compare_failure(self, error: PromptError, recorded: Failure, playback: Playback) -> None:
        if Failure.of(error) != recorded:
            diff = _diff(str(recorded), str(Failure.of(error)))
            raise self._changed("the run fails in another way than the recorded one", diff, error.line, error.file)
        if playback.unused or playback.unpaired:
            raise self._mismatch(playback)
        self.outcome.notes.append(f"The run failed as recorded: {recorded.message}")

    def _collect_output(self) -> None:
        if not self._recording.failure:
            super()._collect_output()

    async def _judge(self, result: str) -> None:
        if not self._recording.failure:
            await super()._judge(result)

    def _new_setup(self) -> Setup:
        recorded, spec = self._recording.setup, self._spec
        setup = new_setup(spec, self._run_id, spec.origin, recorded.has_operator, recorded.edition)
        setup.limits = recorded.limits
        setup.roles_fell_back = recorded.roles_fell_back
        setup.roles = {role: recorded.roles.get(role) or BoundModel(role) for role in spec.program.roles}
        setup.plugins = list(self._plugins())
        return setup

    def _plugins(self) -> Iterator[ActivePlugin]:
        recorded = {plugin.id: plugin for plugin in self._recording.setup.plugins}
        declared = self._spec.program.plugins
        has_its_own = any(plugin.id not in BUILT_IN for plugin in declared)
        project = project_for_reading(self._spec.project_folder()) if has_its_own else Config()
        for plugin in declared:
            active = recorded.get(plugin.id)
            if plugin.id not in BUILT_IN:
                active = with_current_prelude(plugin.id, active, project)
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
        return self._spec.program.line_of(self._last_left)

    def _mismatch(self, playback: Playback) -> PromptError:
        """Blames the request that most plainly took the place of a recorded one."""
        unused = {(exchange.id, exchange.kind): exchange for exchange in playback.unused}
        suspects = sorted(
            [*playback.unpaired, *playback.waiting],
            key=lambda effect: ((effect.id, effect.kind) not in unused, effect.kind == "timer"),
        )
        if not suspects:
            gone = next(iter(playback.unused))
            message = f"the recorded {_noun(gone.kind)} in `{gone.section}` is no longer made"
            diff = _diff(_request_text(gone.request), "")
            if file := self._files_by_chain.get(gone.chain):
                return self._changed(message, diff, None, file)
            return self._changed(message, diff, self._spec.program.line_of(gone.section))
        effect = suspects[0]
        alike = (exchange for exchange in playback.unused if exchange.kind == effect.kind)
        recorded = unused.get((effect.id, effect.kind)) or next(alike, None)
        problem = "differs from the recorded one" if recorded else "has no answer in the recording"
        diff = _diff(_request_text(recorded.request) if recorded else "", _request_text(effect.request))
        return self._changed(
            f"the {_noun(effect.kind)} in `{effect.section}` {problem}", diff, effect.line, effect.file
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
            hint += ", or with `run --record` if it should succeed now"
        return PromptError("Replay", message, file=file, line=line, detail=detail, hint=hint)


def _spec_for(recording: Recording, given: RunSpec | None) -> RunSpec:
    """What the caller gave takes the place of what was recorded."""
    if given is None:
        return recorded_spec(recording, load_program(recording.file, recording.setup.limits))
    recorded = recorded_spec(recording, given.program)
    return msgspec.structs.replace(
        given,
        arguments=given.arguments or recorded.arguments,
        input=recorded.input if given.input is None else given.input,
        files=given.files or recorded.files,
        system_text=recorded.system_text,
        origin=recorded.origin,
    )


def _noun(kind: str) -> str:
    return _NOUNS.get(kind, kind)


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
