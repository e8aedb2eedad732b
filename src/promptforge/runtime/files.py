"""Real files on their way into a run's store, and out of it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from promptforge.base.atomic import replace_file
from promptforge.base.paths import file_below, readable_path
from promptforge.contract.effects import StoreFiles
from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.spec import spelled
from promptforge.formats import store_path_fault

_SHOWN_NAMES = 10


def read_input(path: str | Path | int, limits: Limits) -> bytes:
    """`path` may be a file descriptor."""
    pieces, size = [], 0
    try:
        with open(path, "rb", closefd=not isinstance(path, int)) as file:
            while piece := file.read(1 << 20):
                pieces.append(piece)
                if (size := size + len(piece)) > limits.store_bytes:
                    raise limits.exceeded("store_bytes", "the input")
    except OSError as error:
        raise usage_error(f"cannot read {path}: {error.strerror}") from None
    return b"".join(pieces)


class GatheredFiles(NamedTuple):
    files: dict[str, bytes]  # by store path
    skipped: str | None  # a warning about those that were passed over


def gather_files(paths: Iterable[Path], limits: Limits) -> GatheredFiles:
    """A file's store path is its path from the current folder, or from the parent of a path outside it."""
    skipped: list[str] = []
    found: dict[str, Path] = {}
    try:
        for name, file in (pair for path in paths for pair in _named_files(path, skipped.append)):
            if found.setdefault(name, file) != file:
                raise usage_error(f"{found[name]} and {file} would both be {name} in the store")
        size = sum(file.stat().st_size for file in found.values())
    except OSError as error:
        raise usage_error(f"cannot read {error.filename}: {error.strerror}") from None
    if size > limits.store_bytes:
        raise limits.exceeded("store_bytes", f"the size of the files, {size} bytes,")
    files = {name: read_input(file, limits) for name, file in found.items()}
    return GatheredFiles(files, f"{spelled('files')} skipped {describe_skipped(skipped)}" if skipped else None)


def describe_skipped(names: Sequence[str]) -> str:
    return f"{len(names)} hidden, ignored or unusable: {describe_names(names)}"


def describe_names(names: Sequence[str]) -> str:
    return ", ".join([*names[:_SHOWN_NAMES], "..."] if len(names) > _SHOWN_NAMES else names)


def _named_files(given: Path, skipped: Callable[[str], None]) -> Iterator[tuple[str, Path]]:
    from promptforge.recordings.recording import SUFFIX
    from promptforge.system.walk import walk_files

    path = Path(os.path.abspath(given))
    base = Path.cwd() if path.is_relative_to(Path.cwd()) else path.parent

    def name_of(file: Path) -> str:
        return readable_path(file.relative_to(base))

    files = walk_files(path, lambda left_out: skipped(name_of(left_out))) if path.is_dir() else [path]
    for file in files:
        fault = store_path_fault(name_of(file))
        if not fault and (file == path or not file.name.endswith(SUFFIX)):  # or a recording might hold the last one
            yield name_of(file), file
        elif file == path:
            raise usage_error(f"{given} cannot be in the store: {fault}")
        else:
            skipped(name_of(file))


def save_file(path: Path, data: bytes) -> None:
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        replace_file(path, data)
    except OSError as error:
        raise PromptError("Output", f"cannot write {path}: {error.strerror}") from None


def check_report_may_go_to(path: Path, our_start: re.Pattern[bytes], what: str) -> None:
    """A report replaces only an earlier one: `--html review.md` is a slip that would cost the user their prompt."""
    try:
        if not (path.is_file() or path.is_dir()) or str(path).startswith("/dev/"):
            return
        with path.open("rb") as file:
            start = file.read(1000)
    except OSError as error:
        raise usage_error(f"cannot write {path}: {error.strerror}") from None
    if start and not our_start.match(start):
        message = f"{path} exists, and is not a {what} that promptforge wrote"
        raise usage_error(message, "name another file, or remove that one first")


def written_files(before: Mapping[str, bytes], after: StoreFiles) -> dict[str, bytes]:
    """The files of a store that the run wrote or changed."""
    return {name: bytes(data) for name, data in after.items() if before.get(name) != data}


def save_store(folder: Path, files: StoreFiles) -> None:
    """A model may have chosen these names, so none may lead out of `folder`, through a link or otherwise."""
    root = folder.resolve()
    saved: dict[str, Path] = {}  # by name in lower case, since Windows and macOS take `A` and `a` for one file
    for name, data in files.items():
        path = file_below(folder, name)
        if not path.resolve().is_relative_to(root):
            raise PromptError("Output", f"cannot write {path}: it leads out of {folder}")
        twin = saved.setdefault(str(path).casefold(), path)
        if twin is not path and os.path.exists(path) and path.samefile(twin):
            raise PromptError("Output", f"cannot write {path}: here it is the same file as {twin}, also in the store")
        save_file(path, bytes(data))


def other_content(path: Path, new: bytes) -> bytes | None:
    """What would be lost by writing `new` to the file."""
    try:
        content = path.read_bytes() if path.is_file() else None
    except OSError:
        return None
    return content if content and content != new else None
