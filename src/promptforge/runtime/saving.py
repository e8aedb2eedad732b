"""A run's destinations: its declared output, its store and its recording."""

import os
from pathlib import Path

from promptforge.base.threads import in_thread
from promptforge.config.settings import Config
from promptforge.contract.effects import Core
from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.program import path_of_file
from promptforge.contract.reasons import OF_THE_PROVIDER
from promptforge.contract.setup import Setup
from promptforge.contract.spec import RunSpec
from promptforge.journal.folders import REPLACED, RunFolder
from promptforge.runtime.files import other_content, save_file, save_store, written_files
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.masking import secrets_of_recording
from promptforge.runtime.resources import Resources
from promptforge.runtime.session import Session
from promptforge.runtime.transcript import Transcript

DESTINATIONS = ("recording", "output", "save")  # the fields of a `RunSpec`


def check_destinations(spec: RunSpec) -> None:
    """Finds what would lose a run's files before any token is spent on them."""
    if spec.output and not spec.program.signature.output:
        raise usage_error("--output needs a prompt that declares `output:`", "the result itself is on standard output")
    if spec.output and spec.locate(spec.output).is_dir():
        raise usage_error(f"--output takes a file, and {spec.output} is a folder")
    if spec.output and is_program_file(spec.locate(spec.output), spec):
        raise usage_error(f"--output would replace {spec.output}, which is part of the program")
    if spec.save and spec.locate(spec.save).exists() and not spec.locate(spec.save).is_dir():
        raise usage_error(f"--save takes a folder, and {spec.save} is a file")
    if spec.expects_failure and not spec.recording:
        raise usage_error("--expect-failure needs --record", "it makes a recording of a run that fails")
    if spec.recording:
        from promptforge.runtime.recording import check_recording_path

        check_recording_path(spec.locate(spec.recording))


def is_program_file(path: Path, spec: RunSpec) -> bool:
    """Whether it is the program itself, or a file that it uses."""
    first, (_, *used) = spec.absolute_program_path(), spec.program.sources
    return os.path.realpath(path) in {os.path.realpath(path_of_file(first, name)) for name in (None, *used)}


class SavingSession(Session):
    """A session that writes its spec's destinations once the outcome is known."""

    _setup: Setup

    def __init__(self, resources: Resources, spec: RunSpec, hooks: Hooks, resumed_id: str | None = None) -> None:
        super().__init__(resources, spec, hooks, resumed_id)
        self._config = Config()
        self._folder = RunFolder(resources.journal, self._run_id)
        self._edits_kept: list[str] = []  # warnings, which the saving thread cannot publish
        self._transcript = Transcript() if spec.recording else None

    def _new_core(self, setup: Setup) -> Core:
        self._setup = setup
        core = super()._new_core(setup)
        return self._transcript.watch(core, setup) if self._transcript else core

    def _limits(self) -> Limits:
        return self._setup.limits

    async def _finish(self) -> None:
        try:
            await self._save()
        finally:
            self._folder.close()

    async def _save(self) -> list[str]:
        """Tries every destination, and gives the names of those written. The first failure fails the run."""
        if not self.outcome.run:
            return []
        spec, saved, failures = self._spec, self.outcome.saved, []
        wants_output = spec.program.signature.output and (spec.output or spec.keeps_output)
        for name, is_wanted, save in (
            ("recording", spec.recording, self._save_recording),
            ("output", wants_output and not self.outcome.error, self._save_output),
            ("save", spec.save, self._save_store),
        ):
            try:
                if is_wanted and await in_thread(save):
                    saved.append(name)
            except PromptError as error:
                failures.append(error)
        for warning in self._edits_kept:
            self._warn(warning)
        for failure in failures:
            if self.outcome.error:
                self._warn(failure.message, failure.hint)
            else:
                self.outcome.error = failure
        return saved

    def _save_recording(self) -> bool:
        """A failure is recorded only if it was expected, because its test would pass for a broken file."""
        from promptforge.runtime.recording import write_recording

        assert self._spec.recording and self._transcript
        path = self._spec.locate(self._spec.recording)
        error, expects_failure = self.outcome.error, self._spec.expects_failure
        if expects_failure and not error:
            hint = "to keep this run as a test, record it without --expect-failure"
            raise PromptError("Replay", f"the run was expected to fail, so {path} was not written", hint=hint)
        if error and error.waiting:
            self.outcome.notes.append(f"{path} will be written when the run ends")
            return False
        if error and not expects_failure:
            self.outcome.notes.append(f"The run did not succeed, so {path} was not written")
            return False
        if error and (error is not self._transcript.failure or error.reason in OF_THE_PROVIDER):
            self.outcome.notes.append(f"This failure is not the file's own, so {path} was not written")
            return False
        secrets = secrets_of_recording(self._spec, self._transcript.answers.values(), self._secrets)
        write_recording(path, self._spec, self._transcript, self.outcome, secrets)
        self.outcome.notes.append(f"Recording saved in {path}")
        return True

    def _save_output(self) -> bool:
        spec, declared = self._spec, self._spec.program.signature.output
        assert declared
        if self.outcome.output is None:
            if spec.output:
                raise PromptError("Vfs", f"the declared output {declared.path} was not written")
            return False
        path = spec.locate(spec.output) if spec.output else self._folder.path() / Path(declared.path).name
        save_file(path, self.outcome.output)
        if not spec.output:
            self.outcome.notes.append(f"Output saved in {path}")
        return True

    def _save_store(self) -> bool:
        """An input that the run left alone is not written, since the user may have edited it in the meantime."""
        assert self._spec.save
        folder = self._spec.locate(self._spec.save)
        written = written_files(self._setup.files, self.outcome.files)
        copies = [self._keep_old(folder / name, name, written[name]) for name in sorted(written)]
        save_store(folder, written)
        if any(copies):
            self.outcome.notes.append(f"The files that --save replaced are kept in {self._folder.path() / REPLACED}")
        return True

    def _keep_old(self, path: Path, name: str, new: bytes) -> Path | None:
        """Copies a file that is about to be replaced, which the user may not expect if a model chose its name."""
        from promptforge.system.paths import new_file

        if (old := other_content(path, new)) is None:
            return None
        copy = new_file(self._folder.path() / REPLACED, path.name)
        save_file(copy, old)
        if old != self._spec.files.get(name, old) and path.stat().st_mtime > self._setup.started_ms / 1000:
            self._edits_kept.append(f"{path} was edited during the run, and --save replaced it. The edit is in {copy}")
        return copy
