"""The folders in which runs leave files, such as downloads and a declared output."""

import shutil
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from promptforge.base.folders import make_private_folder
from promptforge.contract.errors import PromptError
from promptforge.journal.journal import RUN_ID, Journal

REPLACED = "replaced"  # the subfolder with the old content of the user's files that a run wrote over
_OWNER_FILE = ".owner"  # is there while a run is going on, so that one with no record is not pruned


def folder_of(journal: Journal, run_id: str) -> Path:
    return journal.folder / "runs" / run_id


class RunFolder:
    """It is made on first use, for the user alone."""

    def __init__(self, journal: Journal, run_id: str) -> None:
        self._journal, self._run_id = journal, run_id
        self._path: Path | None = None

    def path(self) -> Path:
        if self._path is None:
            path = folder_of(self._journal, self._run_id)
            try:
                (make_private_folder(path) / _OWNER_FILE).write_text(self._journal.owners.own_name(), "ascii")
            except OSError as error:
                raise PromptError("Output", f"cannot make the folder {path}: {error.strerror}") from None
            self._path = path
        return self._path

    def close(self) -> None:
        if self._path:
            with suppress(OSError):
                (self._path / _OWNER_FILE).unlink()


def holds_output(folder: Path) -> bool:
    """Whether a run's declared output is in its folder. Whatever else a run leaves there is in subfolders."""
    return any(path.name != _OWNER_FILE and path.is_file() for path in folder.glob("*"))


def holds_replaced_files(folder: Path) -> bool:
    return any((folder / REPLACED).glob("*"))


def remove_folder(folder: Path, with_replaced: bool) -> None:
    if with_replaced or not holds_replaced_files(folder):
        shutil.rmtree(folder, ignore_errors=True)
        return
    for path in folder.iterdir():
        if not path.is_dir():
            with suppress(OSError):
                path.unlink()
        elif path.name != REPLACED:
            shutil.rmtree(path, ignore_errors=True)


def abandoned_folders(journal: Journal, recorded: Container[str], before: float) -> Iterator[Path]:
    """Those of runs that have no record and are over, last changed before that time."""
    for folder in journal.folder.glob("runs/*"):
        if RUN_ID.fullmatch(folder.name) and folder.name not in recorded and folder.stat().st_mtime < before:
            owner_file = folder / _OWNER_FILE
            if not owner_file.exists() or not journal.owners.is_alive(owner_file.read_text("ascii")):
                yield folder
