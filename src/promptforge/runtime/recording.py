"""Turns a run into a recording, and a recording into the spec of a run."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from promptforge.base.words import counted
from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.plugins import FILES
from promptforge.contract.program import Arguments, Program
from promptforge.contract.setup import LEFT_OUT
from promptforge.contract.spec import Origin, RunSpec, spelled
from promptforge.formats import load_program
from promptforge.recordings.reading import is_recording, parse_recording, read_recording
from promptforge.recordings.recording import SUFFIX, Exchange, Failure, Recording, how_to_record_again
from promptforge.recordings.writing import recording_text
from promptforge.redaction.secrets import Secrets
from promptforge.runtime.files import read_input, save_file, written_files
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.transcript import Transcript
from promptforge.system.walk import walk_files


def check_recording_path(path: Path) -> None:
    if path.is_dir():
        raise usage_error(f"{spelled('recording')} takes a file, and {path} is a folder")
    if path.is_file() and path.stat().st_size and not is_recording(path):
        raise usage_error(f"{spelled('recording')} would replace {path}, which is not a recording")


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
    if files_from := _readable_folder(recording):
        folder = folder or files_from
        recording.files |= _files_on_disk(files_from, _left_out(recording.files), limits)
    missing = _left_out(recording.files)
    if missing and _has_search(recording.exchanges):
        raise _lacking(missing)
    program = load_program(recording.file.absolute() if folder else recording.file, limits)
    return msgspec.structs.replace(
        recorded_spec(recording, program),
        skipped_files=_lacking(missing).message if missing else None,
        folder=folder,
        recording=path.absolute(),
        expects_failure=recording.failure is not None,
    )


def _readable_folder(recording: Recording) -> Path | None:
    """Where its unused files came from. A stranger may have written it, so it cannot lead out of the current folder."""
    folder = recording.files_from and recording.files_from.resolve()
    return folder if folder and folder.is_dir() and folder.is_relative_to(Path.cwd()) else None


def _files_on_disk(folder: Path, names: set[str], limits: Limits) -> dict[str, bytes]:
    """Only those that giving the whole current folder would give, so none that is hidden or ignored."""
    found = {file.relative_to(folder).as_posix(): file for file in walk_files(Path.cwd()) if folder in file.parents}
    return {name: read_input(file, limits) for name, file in found.items() if name in names}


def _left_out(files: Mapping[str, bytes]) -> set[str]:
    return {name for name, data in files.items() if data == LEFT_OUT}


def _lacking(names: set[str]) -> PromptError:
    others = f" and {counted(len(names) - 1, 'other file')}" if len(names) > 1 else ""
    message = f"the recording only names {min(names)}{others}, which cannot be taken from under the current folder"
    return PromptError("Replay", message, hint=f"{how_to_record_again()}, giving {spelled('files')}")


def write_recording(path: Path, spec: RunSpec, transcript: Transcript, outcome: Outcome, secrets: Secrets) -> None:
    """It is read back first, so that a file which could not be replayed never replaces one that can."""
    secrets = secrets.without_those_in(*spec.program.sources.values())  # a replay will put those into its requests
    recording = _recording_of(spec, transcript, outcome)
    _leave_out_unused_files(recording, spec, transcript.used_files)
    if path.is_file() and path.stat().st_size and path.read_bytes() in recording.files.values():
        hint = f"leave it out of {spelled('files')}, or end its name in {SUFFIX}"
        raise PromptError("Output", f"the run read {path}, and a recording cannot hold itself", hint=hint)
    text = recording_text(recording, path, secrets, spec.folder)
    try:
        parse_recording(text, path)
    except PromptError as fault:
        raise PromptError("Output", f"the run cannot be written as a recording: {fault.message}") from None
    save_file(path, text.encode())


def _recording_of(spec: RunSpec, transcript: Transcript, outcome: Outcome) -> Recording:
    assert transcript.setup
    setup, answers = transcript.setup, transcript.answers
    exchanges = [
        Exchange(
            effect.chain,
            effect.number,
            effect.section,
            effect.kind,
            effect.request,
            answers.get(effect),
            effect in answers,
        )
        for effect in dict.fromkeys([*answers, *transcript.effects])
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


def _leave_out_unused_files(recording: Recording, spec: RunSpec, used_in_store: set[str]) -> None:
    """Their names stay, so a replay lists the same files. A search needs no content, since its answer is recorded."""
    signature = spec.program.signature
    read = {*_names_read(recording.exchanges), *(file.path for file in (signature.input, signature.output) if file)}
    used = read | used_in_store
    needed = set(spec.files if _has_search(recording.exchanges) else read)
    if lacking := needed & _left_out(spec.files):
        raise _lacking(lacking)
    if recording.failure and recording.failure.kind == "Limit":  # their size may have filled the store
        return
    recording.files = {name: data if name in used else LEFT_OUT for name, data in spec.files.items()}
    if _left_out(recording.files):
        recording.files_from = spec.folder or Path.cwd()


def _names_read(exchanges: list[Exchange]) -> Iterator[str]:
    """The files that `promptforge/files` read, for the prompt or for a model."""
    for exchange in exchanges:
        if exchange.kind == "file" and "name" in exchange.request:
            yield exchange.request["name"]
        elif exchange.kind == "tool" and exchange.request.get("path") == f"{FILES}/read":
            arguments = exchange.request["arguments"]
            if isinstance(arguments, dict):
                yield str(arguments.get("name")).removeprefix("./")


def _has_search(exchanges: list[Exchange]) -> bool:
    requests = (exchange.request for exchange in exchanges if exchange.kind in ("file", "tool"))
    return any(request.get("form") == "search" or request.get("path") == f"{FILES}/search" for request in requests)


def _as_text(arguments: Arguments) -> str | dict[str, str] | None:
    if arguments is None or isinstance(arguments, str):
        return arguments
    given = {name: value for name, value in arguments.items() if value is not None}
    return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in given.items()}
