"""The one way in. The other ways of running are imported on first use, to keep a plain run's start short."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec

from promptforge.config.settings import Config
from promptforge.contract.errors import PromptError
from promptforge.contract.spec import ANY, RunSpec
from promptforge.journal.journal import Journal
from promptforge.runtime import live
from promptforge.runtime.hooks import NO_HOOKS, Hooks
from promptforge.runtime.masking import secrets_of_record
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.resources import ConfirmDownload, Resources
from promptforge.runtime.session import Session, Work

if TYPE_CHECKING:
    from promptforge.journal.history import History
    from promptforge.redaction.secrets import Secrets
    from promptforge.runtime.stopped import Changes, StoppedRun


class Runtime:
    """Serves any number of runs on one event loop, and is closed by its owner.

    A run's failure is in its outcome. Cancelling the task cancels the run, which still completes its record.
    """

    def __init__(self, config: Config | None = None, *, confirm_download: ConfirmDownload | None = None) -> None:
        """With no `config`, the user's is read when a run first needs it."""
        self.resources = Resources(config, confirm_download)

    @property
    def config(self) -> Config:
        return self.resources.config

    def config_in(self, folder: str | Path) -> Config:
        """What a program in that folder runs with. Raises `PromptError` if its project is not trusted."""
        return self.resources.with_project(self.config, folder)

    @property
    def journal(self) -> Journal:
        return self.resources.journal

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.resources.close()

    async def run(self, spec: RunSpec, hooks: Hooks = NO_HOOKS) -> Outcome:
        """Performs the effects for real. If a recorded run has the spec's `key`, this goes on with that run."""
        work: Work = live.start
        if spec.key is not None and spec.is_recorded:
            from promptforge.runtime.stopped import find_keyed_run

            try:
                found = await find_keyed_run(self.journal, spec)
            except PromptError as error:  # a refusal has the events and the outcome of any other failure
                found, work = None, partial(_refuse, error)
            if found:
                return await self.resume(*found, hooks)
        return await Session(self.resources, spec, hooks).run(work)

    async def find(self, name: str | None) -> StoppedRun:
        """A recorded run by its id, or the start or end of that. None means the latest."""
        from promptforge.runtime.stopped import find_run

        return await find_run(self.journal, name)

    async def resume(self, run: StoppedRun, changes: Changes, hooks: Hooks = NO_HOOKS) -> Outcome:
        """Goes on with a run, repeating nothing that was answered. A finished one gives its stored result."""
        from promptforge.runtime.finished import give_result_again, spec_of_finished
        from promptforge.runtime.resume import Resumption

        if run.is_done and hooks.answer is None:
            session = Session(self.resources, spec_of_finished(run, changes), hooks, run.id)
            return await session.run(partial(give_result_again, run, changes))
        session = Session(self.resources, run.spec_with(changes), hooks, run.id)
        return await session.run(lambda session: Resumption(session, run).run())

    async def replay(self, recording: Path, spec: RunSpec | None = None, hooks: Hooks = NO_HOOKS) -> Outcome:
        """Answers from a recording, and fails on any difference. Raises `PromptError` if that cannot be read.

        `spec` gives the program in place of the file that the recording names, and may replace its arguments and files.
        """
        from promptforge.runtime.replay import Replay

        replay = Replay(recording, spec)
        return await Session(self.resources, replay.spec, hooks).run(replay.run)

    async def record_again(self, recording: Path, changes: Changes, hooks: Hooks = NO_HOOKS) -> Outcome:
        """Runs a recording's file for real, paying only for requests that are new, and writes the recording again.

        One that still replays is left alone, unless `changes` names models. Raises `PromptError` if it cannot be read.
        """
        from promptforge.recordings.reading import read_recording
        from promptforge.runtime.recording import spec_to_record_again

        if not changes.get("models") and not (replayed := await self.replay(recording)).error:
            return replayed
        spec = spec_to_record_again(recording, self.config_in(recording.parent).limits)
        given = {name: value for name, value in changes.items() if value is not None}
        session = Session(self.resources, msgspec.structs.replace(spec, reuse=ANY, **given), hooks)
        return await session.run(partial(live.start, replaced=read_recording(recording)))

    async def dry_run(self, spec: RunSpec, hooks: Hooks = NO_HOOKS) -> Outcome:
        """Answers with placeholders. The outcome lists the `requests`."""
        from promptforge.runtime.dry_run import dry_run

        spec = msgspec.structs.replace(spec, program=spec.program.for_placeholders())
        return await Session(self.resources, spec, hooks).run(dry_run)

    def secrets(self, history: History | None) -> Secrets:
        """What must be masked in all that is shown of this record, or with None, of any."""
        return secrets_of_record(self.resources, history)


async def _refuse(error: PromptError, _: Session) -> None:
    raise error
