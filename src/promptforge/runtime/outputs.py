"""A run's destinations: its declared output, its store and its recording."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from promptforge.base.paths import file_below
from promptforge.base.threads import in_thread
from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.program import path_of_file
from promptforge.contract.reasons import OF_THE_PROVIDER
from promptforge.contract.spec import RunSpec, spelled
from promptforge.journal.folders import REPLACED
from promptforge.runtime.files import describe_names, other_content, save_file, save_store, written_files
from promptforge.runtime.masking import secrets_of_recording

if TYPE_CHECKING:
    from promptforge.runtime.session import Session

DESTINATIONS = ("recording", "output", "save")  # the fields of a `RunSpec`


def check_destinations(spec: RunSpec) -> None:
    """Finds what would lose a run's files before any token is spent on them."""
    if spec.output and not spec.program.signature.output:
        raise usage_error(
            f"{spelled('output')} needs a prompt that declares `output:`", "the result itself is on standard output"
        )
    if spec.output and spec.locate(spec.output).is_dir():
        raise usage_error(f"{spelled('output')} takes a file, and {spec.output} is a folder")
    if spec.output and is_program_file(spec.locate(spec.output), spec):
        raise usage_error(f"{spelled('output')} would replace {spec.output}, which is part of the program")
    if spec.save and spec.locate(spec.save).exists() and not spec.locate(spec.save).is_dir():
        raise usage_error(f"{spelled('save')} takes a folder, and {spec.save} is a file")
    if spec.expects_failure and not spec.recording:
        raise usage_error(
            f"{spelled('expects_failure')} needs {spelled('recording')}", "it makes a recording of a run that fails"
        )
    if spec.recording:
        from promptforge.runtime.recording import check_recording_path

        check_recording_path(spec.locate(spec.recording))


def is_program_file(path: Path, spec: RunSpec) -> bool:
    """Whether it is the program itself, or a file that it uses."""
    first, (_, *used) = spec.absolute_program_path(), spec.program.sources
    return os.path.realpath(path) in {os.path.realpath(path_of_file(first, name)) for name in (None, *used)}


async def save_outputs(session: Session) -> None:
    """Tries every destination, and lists those written in the outcome. The first failure fails the run."""
    spec, outcome = session.spec, session.outcome
    wants_output = spec.program.signature.output and (spec.output or spec.keeps_output)
    warnings: list[str] = []  # the saving thread cannot publish them
    failures = []
    for name, is_wanted, save in (
        ("recording", spec.recording, _save_recording),
        ("output", wants_output and not outcome.error, _save_output),
        ("save", spec.save, lambda session: _save_store(session, warnings)),
    ):
        try:
            if is_wanted and await in_thread(save, session):
                outcome.saved.append(name)
        except PromptError as error:
            failures.append(error)
    for warning in warnings:
        session.warn(warning)
    for failure in failures:
        if outcome.error:
            session.warn(failure.message, failure.hint)
        else:
            outcome.error = failure


def _save_recording(session: Session) -> bool:
    """A failure is recorded only if it was expected, because its test would pass for a broken file."""
    from promptforge.runtime.recording import write_recording

    assert session.spec.recording and session.transcript
    path = session.spec.locate(session.spec.recording)
    error, expects_failure = session.outcome.error, session.spec.expects_failure
    if expects_failure and not error:
        hint = f"to keep this run as a test, record it without {spelled('expects_failure')}"
        raise PromptError("Replay", f"the run was expected to fail, so {path} was not written", hint=hint)
    if error and error.waiting:
        session.outcome.notes.append(f"{path} will be written when the run ends")
        return False
    if error and not expects_failure:
        session.outcome.notes.append(f"The run did not succeed, so {path} was not written")
        return False
    if error and (error is not session.transcript.failure or error.reason in OF_THE_PROVIDER):
        session.outcome.notes.append(f"This failure is not the file's own, so {path} was not written")
        return False
    secrets = secrets_of_recording(session.spec, session.transcript.answers.values(), session.secrets)
    write_recording(path, session.spec, session.transcript, session.outcome, secrets)
    session.outcome.notes.append(f"Recording saved in {path}")
    return True


def _save_output(session: Session) -> bool:
    spec, declared = session.spec, session.spec.program.signature.output
    assert declared
    if session.outcome.output is None:
        if spec.output:
            raise PromptError("Vfs", f"the declared output {declared.path} was not written")
        return False
    name = declared.path.rpartition("/")[2]
    path = spec.locate(spec.output) if spec.output else file_below(session.folder.path(), name)
    save_file(path, session.outcome.output)
    if not spec.output:
        session.outcome.notes.append(f"Output saved in {path}")
    return True


def _save_store(session: Session, warnings: list[str]) -> bool:
    """An input that the run left alone is not written, since the user may have edited it in the meantime."""
    spec, given, store, option = session.spec, session.setup.files, session.outcome.files, spelled("save")
    assert spec.save
    folder, written = spec.locate(spec.save), written_files(given, store)
    has_replaced = False
    for name in sorted(written):
        path = file_below(folder, name)
        if not path.as_posix().endswith(name):
            warnings.append(f"{name} cannot be a file's name on Windows, so {option} writes it as {path}")
        if (old := other_content(path, written[name])) is not None:
            copy, has_replaced = _keep_copy(session, path, old), True
            if old != spec.files.get(name, old) and path.stat().st_mtime > session.setup.started_ms / 1000:
                warnings.append(f"{path} was edited during the run, and {option} replaced it. The edit is in {copy}")
    save_store(folder, written)
    if has_replaced:
        session.outcome.notes.append(f"The files that {option} replaced are kept in {session.folder.path() / REPLACED}")
    if deleted := [name for name in given if name not in store and file_below(folder, name).exists()]:
        warnings.append(
            f"{option} deletes no file, so {folder} still has what the run deleted: {describe_names(deleted)}"
        )
    return True


def _keep_copy(session: Session, path: Path, content: bytes) -> Path:
    """Of a file that is about to be replaced, which the user may not expect if a model chose its name."""
    from promptforge.system.paths import new_file

    copy = new_file(session.folder.path() / REPLACED, path.name)
    save_file(copy, content)
    return copy
