"""The results file, which says what a batch has done.

Each line has an `origin`: the names of the file and the data, and digests of the file with its settings and
of the row, and of what else they use (`identity.py`). A success is kept for whichever row has its digest now, so
rows may be added or moved. If no row has it, the file is refused untouched. A failure, and a last line torn by a
kill, are dropped, and those rows go on from their records (`keys.py`).
"""

import fcntl
import os
import stat
from array import array
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

from promptforge.base.json import from_json, to_json
from promptforge.contract.errors import PromptError
from promptforge.jobs.identity import DIFFERENCES, Uses

Line = dict[str, Any]

_NONE = -1
_START = b'{"row":'
_ELSEWHERE = "choose another --out, or delete that file to start afresh"
_OR_KEEP = "or pass --keep-earlier to do only the other rows"


@dataclass(frozen=True, slots=True)
class Source:
    """What a batch's lines come from."""

    file: str
    data: str
    file_digest: str
    uses: Uses
    keeps_earlier: bool = False  # successes of the same file stand, though it or its settings have changed


class Results:
    def __init__(self, path: Path, origin: Source, digests: "array[int]", file_digests: "array[int]") -> None:
        """`file_digests` are of the files that each row names. It is empty if the rows name none."""
        self.path, self._origin, self._digests, self._file_digests = path, origin, digests, file_digests
        self._failed_before: set[int] = set()  # digests
        self._files_read: dict[int, list[str]] = {}  # what the line at each offset says of its row's files
        self._offsets = array("q", [_NONE]) * len(digests)  # of each row's line
        self._is_tidy = True  # one line a row, in order, and nothing else
        self._last_row = 0
        self._has_lines = False  # that a batch wrote
        self._file: BinaryIO
        self.earlier_cost = 0.0  # of the successes that it held, as far as that is known
        self.is_new = True

    def __enter__(self) -> Self:
        self.is_new = not self.path.exists()
        try:
            self._file = _open_locked(self.path)
            try:
                self._adopt()
                self.tidy()
            except BaseException:
                self._file.close()
                raise
        except OSError as error:
            raise self._unwritable(error) from None
        return self

    def peek(self) -> None:
        """Finds which rows have a success, and changes nothing."""
        try:
            if self.path.is_file():
                with self.path.open("rb") as self._file:
                    self._adopt()
        except OSError as error:
            raise PromptError("Usage", f"cannot read {self.path}: {error.strerror}") from None

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def count_among(self, rows: int) -> int:
        """How many of the first rows have a line."""
        return rows - self._offsets[:rows].count(_NONE)

    def lacks(self, number: int) -> bool:
        return self._offsets[number - 1] == _NONE

    def successes(self) -> Iterator[Line]:
        """The lines of the rows that have succeeded, now or earlier, in the order of the data."""
        return (line for line in self.lines() if line["ok"])

    def lines(self) -> Iterator[Line]:
        """Those of the failures too."""
        with self.path.open("rb") as lines:
            for offset in self._offsets:
                if offset != _NONE:
                    lines.seek(offset)
                    yield from_json(lines.readline())

    def had_failed(self, number: int) -> bool:
        return self._digests[number - 1] in self._failed_before

    def add(self, number: int, line: Line, files_afterwards: int) -> None:
        """A row may rewrite its own files, so its line stands for them as they were before it and after.

        A line that has `uses` is from a worker whose models or Plugins are not those of the batch.
        """
        origin = self._origin
        uses = origin.uses | line.pop("uses") if "uses" in line else origin.uses
        stamp: dict[str, object] = {
            "file": origin.file,
            "data": origin.data,
            "digest": f"{origin.file_digest}-{self._digests[number - 1]:016x}",
        }
        if uses:
            stamp["uses"] = uses
        if self._file_digests:
            stamp["reads"] = [f"{own:016x}" for own in sorted({self._file_digests[number - 1], files_afterwards})]
        data = memoryview(to_json({"row": number, **line, "origin": stamp}) + b"\n")
        try:
            offset = os.lseek(self._file.fileno(), 0, os.SEEK_END)
            while data:  # past the buffer, so that a kill loses nothing
                data = data[os.write(self._file.fileno(), data) :]
        except OSError as error:
            raise self._unwritable(error) from None
        self._place(number, offset)

    def tidy(self) -> None:
        """Puts the lines in row order, in one step that a kill cannot leave half done."""
        if self._is_tidy:
            return
        target = Path(os.path.realpath(self.path))
        draft = target.with_name(f".{target.name}.tmp")
        try:
            draft.unlink(missing_ok=True)
            copy = _open_locked(draft, stat.S_IMODE(target.stat().st_mode))
            self._copy_in_order(target, copy)
            draft.replace(target)
        except OSError as error:
            raise self._unwritable(error) from None
        finally:
            draft.unlink(missing_ok=True)
        self._file.close()
        self._file, self._is_tidy = copy, True

    def _copy_in_order(self, source: Path, copy: BinaryIO) -> None:
        size = 0
        with source.open("rb") as lines:
            for number, offset in enumerate(self._offsets, 1):
                if offset != _NONE:
                    lines.seek(offset)
                    self._offsets[number - 1], self._last_row = size, number
                    size += copy.write(_numbered(lines.readline(), number))
        copy.flush()
        os.fsync(copy.fileno())

    def _place(self, number: int, offset: int) -> None:
        self._offsets[number - 1] = offset
        self._is_tidy &= number > self._last_row
        self._last_row = number

    def _adopt(self) -> None:
        moved: dict[int, deque[int]] = defaultdict(deque)  # offsets by digest
        offset = 0
        self._file.seek(0)
        for at, text in enumerate(self._file, 1):
            number, digest = self._success_in(text, at, offset) or (0, None)
            if 0 < number <= len(self._digests) and self._digests[number - 1] == digest and self.lacks(number):
                self._place(number, offset)
                self._is_tidy &= text.endswith(b"\n")
            else:
                self._is_tidy = False
                if digest is not None:
                    moved[digest].append(offset)
            offset += len(text)
        if moved:
            self._follow(moved)
        self._check_row_files()

    def _check_row_files(self) -> None:
        stale = [
            number
            for number, (offset, now) in enumerate(zip(self._offsets, self._file_digests, strict=False), 1)
            if offset in self._files_read and f"{now:016x}" not in self._files_read[offset]
        ]
        self._files_read.clear()
        if stale and not self._origin.keeps_earlier:
            message = f"{self.path} holds results of rows whose files have changed since"
            detail = f"{len(stale):,} of them; the first is row {stale[0]}"
            raise PromptError("Usage", message, detail=detail, hint=f"to redo such a row, delete its line; {_OR_KEEP}")

    def _follow(self, moved: dict[int, deque[int]]) -> None:
        """Equal rows keep their lines in the same order, though some of those may have found a place already."""
        for index, digest in enumerate(self._digests):
            if digest in moved and self._offsets[index] != _NONE:
                moved[digest].append(self._offsets[index])
                self._offsets[index] = _NONE
        moved = {digest: deque(sorted(offsets)) for digest, offsets in moved.items()}
        for index, digest in enumerate(self._digests):
            if offsets := moved.get(digest):
                self._offsets[index] = offsets.popleft()
        if lost := [offset for offsets in moved.values() for offset in offsets]:
            self._file.seek(min(lost))
            line = from_json(self._file.readline())
            message = f"{self.path} holds results of rows that are not in {self._origin.data}"
            detail = f"{len(lost):,} of them; the first was row {line['row']} of {line['origin']['data']}"
            hint = f"{_ELSEWHERE}; to redo a row that you have edited, delete its line"
            raise PromptError("Usage", message, detail=detail, hint=hint)

    def _success_in(self, text: bytes, at: int, offset: int) -> tuple[int, int] | None:
        """Its row's number and digest. None for a line that can be dropped."""
        try:
            line = from_json(text)
            file_digest, row_digest = line["origin"]["digest"].split("-")
            self._check_origin(line["ok"], line["origin"]["file"], line["origin"]["data"], file_digest)
            self._has_lines = True
            if not line["ok"]:
                self._failed_before.add(int(row_digest, 16))
                return None
            self._check_uses(line["origin"].get("uses", {}))
            self.earlier_cost += line.get("usage", {}).get("cost") or 0
            if "reads" in line["origin"]:
                self._files_read[offset] = list(line["origin"]["reads"])
            return int(line["row"]), int(row_digest, 16)
        except (ValueError, LookupError, TypeError, AttributeError):
            is_torn = not text.endswith(b"\n") and (self._has_lines or _START.startswith(text[: len(_START)]))
            if is_torn or not text.strip():
                return None
            raise PromptError("Usage", f"line {at} of {self.path} is not a batch's result", hint=_ELSEWHERE) from None

    def _check_origin(self, ok: bool, file: str, data: str, file_digest: str) -> None:
        ours, is_unchanged = self._origin, file_digest == self._origin.file_digest
        if (not is_unchanged and file != ours.file) or (not ok and data != ours.data):
            raise PromptError("Usage", f"{self.path} holds the results of {file} over {data}", hint=_ELSEWHERE)
        if ok and not is_unchanged and not ours.keeps_earlier:
            message = f"{self.path} holds results of another version of {file}, or of other -a, -m, --input or --files"
            raise PromptError("Usage", message, hint=f"{_ELSEWHERE}; {_OR_KEEP}")

    def _check_uses(self, uses: Uses) -> None:
        """A line that version 0.1.0 wrote says nothing of these, so it stands."""
        ours = self._origin
        for kind, now in ours.uses.items():
            if uses.get(kind, now) != now and not ours.keeps_earlier:
                message = f"{self.path} holds results {DIFFERENCES[kind].format(file=ours.file)}"
                raise PromptError("Usage", message, hint=f"{_ELSEWHERE}; {_OR_KEEP}")

    def _unwritable(self, error: OSError) -> PromptError:
        return PromptError("Output", f"cannot write {self.path}: {error.strerror}")


def holds_results(path: Path) -> bool:
    """Whether it starts as a batch's JSON Lines do."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_START)) == _START


def _numbered(text: bytes, number: int) -> bytes:
    if text.startswith(b"%b%d," % (_START, number)) and text.endswith(b"\n"):
        return text
    return to_json(from_json(text) | {"row": number}) + b"\n"


def _open_locked(path: Path, mode: int = 0o666) -> BinaryIO:
    """The lock lasts as long as the file is open, so a killed batch leaves none behind."""
    if path.exists() and not path.is_file():
        raise PromptError("Usage", f"--out takes a regular file, which {path} is not")
    path.parent.mkdir(parents=True, exist_ok=True)
    file = open(path, "a+b", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # else its holder has just replaced it
            return file
    except BlockingIOError:
        pass
    file.close()
    raise PromptError("Usage", f"another batch is writing {path}", hint="wait for it, or choose another --out")
