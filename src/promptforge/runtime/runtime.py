"""The one way in. The other ways of running are imported on first use, to keep a plain run's start short."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Self

from promptforge.config.settings import Config
from promptforge.contract.spec import RunSpec
from promptforge.journal.journal import Journal
from promptforge.runtime.hooks import NO_HOOKS, Hooks
from promptforge.runtime.live import LiveSession
from promptforge.runtime.masking import secrets_of_record
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.resources import ConfirmDownload, Resources

if TYPE_CHECKING:
    from promptforge.journal.history import History
    from promptforge.redaction.secrets import Secrets
    from promptforge.runtime.stopped import Changes, StoppedRun


class Runtime:
    """Serves any number of runs on one event loop, and is closed by its owner.

    A run's failure is in its outcome. Cancelling the task cancels the run, which still completes its record.
    """

    def __init__(
        self,
        config: Config | None = None,
        *,
        confirm_download: ConfirmDownload | None = None,
        most_calls_at_once: int | None = None,
    ) -> None:
        """With no `config`, the user's is read when a run first needs it."""
        self.resources = Resources(config, confirm_download, most_calls_at_once)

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
        if spec.key is not None and spec.is_recorded:
            from promptforge.runtime.keyed import session_for_key

            return await (await session_for_key(self.resources, spec, hooks)).run()
        return await LiveSession(self.resources, spec, hooks).run()

    async def find(self, name: str | None) -> StoppedRun:
        """A recorded run by its id, or the start or end of that. None means the latest."""
        from promptforge.runtime.stopped import find_run

        return await find_run(self.journal, name)

    async def resume(self, run: StoppedRun, changes: Changes, hooks: Hooks = NO_HOOKS) -> Outcome:
        """Goes on with a run, repeating nothing that was answered. A finished one gives its stored result."""
        from promptforge.runtime.finished import FinishedSession
        from promptforge.runtime.resume import ResumedSession

        session = FinishedSession if run.is_done and hooks.answer is None else ResumedSession
        return await session(self.resources, run, changes, hooks).run()

    async def replay(self, recording: Path, spec: RunSpec | None = None, hooks: Hooks = NO_HOOKS) -> Outcome:
        """Answers from a recording, and fails on any difference. Raises `PromptError` if that cannot be read.

        `spec` gives the program in place of the file that the recording names, and may replace its arguments and files.
        """
        from promptforge.runtime.replay import ReplaySession

        return await ReplaySession(self.resources, recording, spec, hooks).run()

    async def dry_run(self, spec: RunSpec, hooks: Hooks = NO_HOOKS) -> Outcome:
        """Answers with placeholders. The outcome lists the `requests`."""
        from promptforge.runtime.dry_run import DrySession

        return await DrySession(self.resources, spec, hooks).run()

    def secrets(self, history: History | None) -> Secrets:
        """What must be masked in all that is shown of this record, or with None, of any."""
        return secrets_of_record(self.resources, history)
