"""Turns a run into a recording, and a recording into the spec of a run."""

from pathlib import Path

import msgspec

from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.program import Arguments, Program
from promptforge.contract.spec import Origin, RunSpec
from promptforge.formats import load_program
from promptforge.recordings.recording import (
    Exchange,
    Failure,
    Recording,
    is_recording,
    parse_recording,
    read_recording,
    recording_text,
)
from promptforge.redaction.secrets import Secrets
from promptforge.runtime.files import save_file, written_files
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.transcript import Transcript


def check_recording_path(path: Path) -> None:
    if path.is_dir():
        raise usage_error(f"--record takes a file, and {path} is a folder")
    if path.is_file() and path.stat().st_size and not is_recording(path):
        raise usage_error(f"--record would replace {path}, which is not a recording")


def recorded_spec(recording: Recording, program: Program) -> RunSpec:
    """It has no models: those are the user's choice, since a recording may come with a cloned repository."""
    setup = recording.setup
    return RunSpec(
        program,
        recording.arguments,
        recording.input,
        recording.files,
        system_text=setup.system_text,
        concurrency=setup.limits.concurrency,
        warns_of_findings=False,
        origin=Origin(setup.seed, setup.started_ms, setup.execution),
    )


def spec_to_record_again(path: Path, limits: Limits) -> RunSpec:
    """The spec of a real run that replaces the recording at `path`."""
    recording = read_recording(path)
    folder = recording.folder and recording.folder.resolve()
    if folder and not folder.is_dir():
        raise usage_error(f"the pipeline ran in {folder}, which does not exist")
    program = load_program(recording.file.absolute() if folder else recording.file, limits)
    spec, expects_failure = recorded_spec(recording, program), recording.failure is not None
    return msgspec.structs.replace(spec, folder=folder, recording=path.absolute(), expects_failure=expects_failure)


def write_recording(path: Path, spec: RunSpec, transcript: Transcript, outcome: Outcome, secrets: Secrets) -> None:
    """It is read back first, so that a file which could not be replayed never replaces one that can."""
    secrets = secrets.without_those_in(*spec.program.sources.values())  # a replay will put those into its requests
    text = recording_text(_recording_of(spec, transcript, outcome), path, secrets, spec.folder)
    try:
        parse_recording(text, path)
    except PromptError as fault:
        raise PromptError("Output", f"the run cannot be written as a recording: {fault.message}") from None
    save_file(path, text.encode())


def _recording_of(spec: RunSpec, transcript: Transcript, outcome: Outcome) -> Recording:
    assert transcript.setup
    setup, answers = transcript.setup, transcript.answers
    exchanges = [
        Exchange(own.chain, own.number, own.section, own.kind, own.request, answers.get(own), own in answers)
        for own in dict.fromkeys([*answers, *transcript.effects])
    ]
    return Recording(
        file=spec.locate(spec.program.path),
        folder=(spec.folder or Path.cwd()) if spec.program.acts_in_its_folder else None,
        setup=setup,
        arguments=_as_text(spec.arguments),
        input=spec.input,
        files=dict(spec.files),
        exchanges=exchanges,
        result=outcome.result or "",
        wrote=written_files(setup.files, outcome.files),
        failure=Failure.of(outcome.error) if outcome.error else None,
    )


def _as_text(arguments: Arguments) -> str | dict[str, str] | None:
    if arguments is None or isinstance(arguments, str):
        return arguments
    given = {name: value for name, value in arguments.items() if value is not None}
    return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in given.items()}
