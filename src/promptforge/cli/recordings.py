"""`--record` and `--replay`."""

from functools import partial
from pathlib import Path

from promptforge.cli.progress import Progress
from promptforge.cli.running import carry_out_session
from promptforge.errors import Finding, PromptError
from promptforge.harness.job import Job, Outcome
from promptforge.harness.recordings import recorded_job, write_recording
from promptforge.harness.replay import ReplaySession
from promptforge.records.recording import read_recording
from promptforge.settings import Config
from promptforge.text import printable


def replay(path: Path, given: Job, progress: Progress, warnings: list[Finding]) -> Outcome:
    """Arguments and files that the command line gave take the place of the recorded ones."""
    recording = read_recording(path)
    job = recorded_job(recording, given.program)
    job.arguments, job.files = given.arguments or job.arguments, given.files or job.files
    job.input, job.on_event = job.input if given.input is None else given.input, given.on_event
    start = partial(ReplaySession, recording=recording, path=path)
    return carry_out_session(start, job, Config(), progress, warnings).outcome


def save_recording(path: Path, job: Job, outcome: Outcome, config: Config, progress: Progress) -> None:
    """A failure to save becomes the outcome's error."""
    if outcome.error:
        progress.say(printable(f"The run did not succeed, so {path} was not written"))
        return
    try:
        write_recording(path, job, outcome, config)
        progress.say(printable(f"Recording saved in {path}"))
    except PromptError as error:
        outcome.error = error
