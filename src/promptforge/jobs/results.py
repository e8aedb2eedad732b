"""A batch's JSON Lines file, which takes each row as it ends and says which rows the user still wants kept.

Each line has an `origin`: the names of the file and the data, and digests of the file with its settings and
of the row, and of what else they use (`identity.py`). A success is kept for whichever row has its digest now, so
rows may be added or moved. If no row has it, the file is refused untouched. A failure, and a last line torn by a
kill, are dropped, and those rows go on from their records.
"""

import os
from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from promptforge.base.atomic import replacing, why_unwritable
from promptforge.base.json import from_json, to_json
from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.spec import spelled
from promptforge.jobs.identity import DIFFERENCES, Uses

Line = dict[str, Any]

_NONE = -1
_START = b'{"row":'


class StaleResultsError(PromptError):
    """The results are from before a change to the program, its settings or the files that it reads."""


@dataclass(slots=True)
class Source:
    """What a batch's lines come from."""

    file: str
    data: str
    file_digest: str
    uses: Uses
    rows: "array[int]"  # the digest of each
    row_files: "array[int]"  # of the files that each row names. It is empty if the rows name none
    row_folders: "array[int]"  # likewise
    keeps_earlier: bool = False  # successes of the same file stand, though it or its settings have changed
    is_recorded: bool = True
    documents: dict[str, tuple[int, float]] = field(default_factory=dict)  # as `DataSet` has them


class Results:
    """It starts with no lines, and may `read` or `restore` some. Nothing is written before `tidy`."""

    def __init__(self, path: Path, source: Source) -> None:
        self.path, self._source = path, source
        self._file: IO[bytes] | None = None  # which holds the lines
        self._offsets = array("q", [_NONE]) * len(source.rows)  # of each row's line
        self._failed_before: dict[int, int] = {}  # the offset of a line, by its row's digest
        self._is_tidy = False  # `path` has one line a row, in order, and nothing else
        self._last_row = 0
        self._has_lines = False  # that a batch wrote
        self._drops_stale_lines = False
        self._cost_dropped_before = self._cost_of_failures = 0.0

    @property
    def dropped_cost(self) -> float:
        """Of the failures that have left the file. With no job in the records, only the lines can pass that on."""
        return 0 if self._source.is_recorded else self._cost_dropped_before + self._cost_of_failures

    def close(self) -> None:
        if self._file:
            self._file.close()

    def read(self, path: Path) -> None:
        """Takes the successes in that file. Raises a usage error if any is not this batch's."""
        try:
            self._file, self._is_tidy = path.open("rb"), path == self.path
            self._adopt(self._file)
        except OSError as error:
            raise usage_error(f"cannot read {path}: {error.strerror}") from None
        except PromptError:
            self.close()  # or Windows would not let the caller delete what was refused
            raise

    def restore(self, texts: Iterable[bytes]) -> None:
        """Takes those of a job's lines that still stand."""
        self._file, self._drops_stale_lines = TemporaryFile(), True  # noqa: SIM115
        self._file.writelines(texts)
        self._adopt(self._file)

    def count_among(self, rows: int) -> int:
        """How many of the first rows have a line."""
        return rows - self._offsets[:rows].count(_NONE)

    def lacks(self, number: int) -> bool:
        return not 0 < number <= len(self._offsets) or self._offsets[number - 1] == _NONE

    def had_failed(self, number: int) -> bool:
        return self._source.rows[number - 1] in self._failed_before

    @contextmanager
    def with_failures(self) -> Iterator[None]:
        """Within the block, which must come before `tidy`, the rows that failed last time have their lines too."""
        successes, self._offsets = self._offsets, array("q", self._offsets)
        for index, row_digest in enumerate(self._source.rows):
            if successes[index] == _NONE:
                self._offsets[index] = self._failed_before.get(row_digest, _NONE)
        try:
            yield
        finally:
            self._offsets = successes

    def text_of(self, number: int) -> bytes:
        """The row's line as it is written."""
        return self._text_at(self._offsets[number - 1])

    def numbers(self) -> Iterator[int]:
        """Of the rows that have a line."""
        return (number for number, offset in enumerate(self._offsets, 1) if offset != _NONE)

    def lines(self) -> Iterator[Line]:
        return (from_json(self.text_of(number)) for number in self.numbers())

    def add(self, number: int, key: str, line: Line, files_afterwards: int) -> bytes:
        """Appends the line, and gives it as written. A line that has `uses` is from a worker that differs.

        A row may rewrite its own files, so its line stands for them as they were before it and after.
        """
        source, index = self._source, number - 1
        origin: Line = {"file": source.file, "data": source.data}
        origin |= {"digest": f"{source.file_digest}-{source.rows[index]:016x}", "key": key.partition(":")[2]}
        if uses := source.uses | line.pop("uses", {}):
            origin["uses"] = uses
        if source.row_files:
            origin["reads"] = [f"{files:016x}" for files in sorted({source.row_files[index], files_afterwards})]
        if source.row_folders:
            origin["folders"] = f"{source.row_folders[index]:016x}"
        if self.dropped_cost:
            origin["dropped_cost"] = self.dropped_cost
        text = to_json({"row": number, **line, "origin": origin}) + b"\n"
        assert self._file
        try:
            offset, unwritten = self._file.seek(0, os.SEEK_END), memoryview(text)
            while unwritten:  # past the buffer, so that a kill loses nothing
                unwritten = unwritten[os.write(self._file.fileno(), unwritten) :]
        except OSError as error:
            raise _unwritable(self.path, error) from None
        self._place(number, offset)
        return text

    def tidy(self, folders_now: "array[int] | None" = None) -> None:
        """Leaves the lines in row order, in one step that a kill cannot leave half done, and opens the file to add.

        Rows may write into their folders. With `folders_now`, the lines come to stand for those as they were left.
        """
        try:
            if not self._is_tidy or folders_now:
                self._replace(folders_now)
            self.close()
            self._file, self._is_tidy = self.path.open("a+b"), True
        except OSError as error:
            raise _unwritable(self.path, error) from None

    def _replace(self, folders_now: "array[int] | None") -> None:
        offsets = array("q", self._offsets)
        with replacing(self.path, is_locked=True) as copy:
            for number in self.numbers():
                offsets[number - 1], self._last_row = copy.tell(), number
                text = _numbered(self.text_of(number), number)
                if folders_now:
                    text = _with_folders(text, self._source.row_folders[number - 1], folders_now[number - 1])
                copy.write(text)
            self.close()  # or Windows would not replace it
        self._offsets = offsets

    def _text_at(self, offset: int) -> bytes:
        assert self._file
        self._file.seek(offset)
        return self._file.readline()

    def _place(self, number: int, offset: int) -> None:
        self._offsets[number - 1] = offset
        self._is_tidy &= number > self._last_row
        self._last_row = number

    def _adopt(self, file: IO[bytes]) -> None:
        moved: dict[int, deque[int]] = defaultdict(deque)  # offsets by digest
        digests, offset = self._source.rows, 0
        file.seek(0)
        for at, text in enumerate(file, 1):
            number, digest = self._success_in(text, at, offset) or (0, None)
            if 0 < number <= len(digests) and digests[number - 1] == digest and self.lacks(number):
                self._place(number, offset)
                self._is_tidy &= text.endswith(b"\n")
            else:
                self._is_tidy = False
                if digest is not None:
                    moved[digest].append(offset)
            offset += len(text)
        if moved:
            self._follow(moved)
        if (self._source.row_files or self._source.row_folders) and not self._source.keeps_earlier:
            self._check_row_files()

    def _check_row_files(self) -> None:
        stale = [number for number in self.numbers() if self._has_other_files(number)]
        for number in stale:
            self._offsets[number - 1] = _NONE
        if stale and not self._drops_stale_lines:
            message = f"{self.path} holds results of rows whose files have changed since"
            detail = f"{len(stale):,} of them; the first is row {stale[0]}"
            hint = f"to redo such a row, delete its line; {_or_keep()}"
            raise StaleResultsError("Usage", message, detail=detail, hint=hint)

    def _has_other_files(self, number: int) -> bool:
        origin, source = from_json(self.text_of(number))["origin"], self._source
        if source.row_files and "reads" in origin and f"{source.row_files[number - 1]:016x}" not in origin["reads"]:
            return True
        now = f"{source.row_folders[number - 1]:016x}" if source.row_folders else None
        return bool(origin.get("folders", now) != now)

    def _follow(self, moved: dict[int, deque[int]]) -> None:
        """Equal rows keep their lines in the same order, though some of those may have found a place already."""
        for index, digest in enumerate(self._source.rows):
            if digest in moved and self._offsets[index] != _NONE:
                moved[digest].append(self._offsets[index])
                self._offsets[index] = _NONE
        moved = {digest: deque(sorted(offsets)) for digest, offsets in moved.items()}
        for index, digest in enumerate(self._source.rows):
            if offsets := moved.get(digest):
                self._offsets[index] = offsets.popleft()
        lost = [offset for offsets in moved.values() for offset in offsets]
        if lost and not self._drops_stale_lines:
            line = from_json(self._text_at(min(lost)))
            message = f"{self.path} holds results of rows that are not in {self._source.data}"
            detail = f"{len(lost):,} of them; the first was row {line['row']} of {line['origin']['data']}"
            hint = f"{start_elsewhere()}; to redo a row that you have edited, delete its line"
            raise StaleResultsError("Usage", message, detail=detail, hint=hint)

    def _success_in(self, text: bytes, at: int, offset: int) -> tuple[int, int] | None:
        """Its row's number and digest. None for a line that can be dropped."""
        try:
            line = from_json(text)
            file_digest, row_digest = line["origin"]["digest"].split("-")
            self._check_origin(line["ok"], line["origin"], file_digest)
            self._has_lines = True
            self._cost_dropped_before = max(self._cost_dropped_before, line["origin"].get("dropped_cost", 0))
            if not line["ok"]:
                self._cost_of_failures += line.get("usage", {}).get("cost") or 0
                self._failed_before[int(row_digest, 16)] = offset
                return None
            return int(line["row"]), self._digest_of_a_reworded(line) or int(row_digest, 16)
        except StaleResultsError:
            if self._drops_stale_lines:
                return None
            raise
        except (ValueError, LookupError, TypeError, AttributeError):
            is_torn = not text.endswith(b"\n") and (self._has_lines or _START.startswith(text[: len(_START)]))
            if is_torn or not text.strip():
                return None
            raise not_results(self.path, at) from None

    def _digest_of_a_reworded(self, line: Line) -> int | None:
        """A released version, whose lines have no key, read documents as other text. Its result stands for the file."""
        if "key" in line["origin"] or line.get("file") not in self._source.documents:
            return None
        digest, modified = self._source.documents[line["file"]]
        return digest if not self.path.exists() or modified <= self.path.stat().st_mtime else None

    def _check_origin(self, ok: bool, origin: Line, file_digest: str) -> None:
        """A kind of `uses` that an older version's line does not have is no difference."""
        ours, file, is_unchanged = self._source, origin["file"], file_digest == self._source.file_digest
        if (not is_unchanged and file != ours.file) or (not ok and origin["data"] != ours.data):
            message = f"{self.path} holds the results of {file} over {origin['data']}"
            raise StaleResultsError("Usage", message, hint=start_elsewhere())
        if not ok or ours.keeps_earlier:
            return
        if not is_unchanged:
            options = "{}, {}, {} or {}".format(*map(spelled, ("arguments", "models", "input", "files")))
            raise self._changed(f"of another version of {file}, or of other {options}")
        for kind, now in ours.uses.items():
            if origin.get("uses", {}).get(kind, now) != now:
                raise self._changed(DIFFERENCES[kind].format(file=ours.file))

    def _changed(self, difference: str) -> PromptError:
        hint = f"{start_elsewhere()}; {_or_keep()}"
        return StaleResultsError("Usage", f"{self.path} holds results {difference}", hint=hint)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other batches from these results. The system releases the lock of a batch that is killed."""
    from filelock import FileLock, Timeout

    target = Path(os.path.realpath(path))
    lock = FileLock(target.with_name(f".{target.name}.lock"), blocking=False)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise in_use(path) from None
    except OSError as error:
        raise _unwritable(path, error) from None
    try:
        yield
    finally:
        with suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()


def holds_results(path: Path) -> bool:
    """Whether it starts as a batch's JSON Lines do."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_START)) == _START


def in_use(path: Path) -> PromptError:
    return usage_error(f"another batch is writing {path}", f"wait for it, or choose another {spelled('out')}")


def not_results(path: Path, line: int) -> PromptError:
    hint = f"choose another {spelled('out')}, or delete that file"
    return usage_error(f"line {line} of {path} is not a batch's result", hint)


def _unwritable(path: Path, error: OSError) -> PromptError:
    return PromptError("Output", f"cannot write {path}: {why_unwritable(path, error)}")


def start_elsewhere() -> str:
    return f"choose another {spelled('out')}, or pass {spelled('is_fresh')} to start afresh"


def _or_keep() -> str:
    return f"or pass {spelled('keeps_earlier')} to do only the other rows"


def _numbered(text: bytes, number: int) -> bytes:
    if text.startswith(b"%b%d," % (_START, number)) and text.endswith(b"\n"):
        return text
    return to_json(from_json(text) | {"row": number}) + b"\n"


def _with_folders(text: bytes, before: int, now: int) -> bytes:
    """A line that was stale already, and was only kept, stays so."""
    line = from_json(text)
    if line["origin"].get("folders") == f"{before:016x}":
        line["origin"]["folders"] = f"{now:016x}"
    return to_json(line) + b"\n"
