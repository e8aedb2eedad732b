"""The run's tree of text files, in memory. Callers check a path's spelling first."""

from array import array
from collections.abc import Iterator, Mapping
from itertools import accumulate, islice

from promptforge.base.text import quoted
from promptforge.contract.effects import StoreFiles
from promptforge.contract.errors import PromptError, did_you_mean
from promptforge.contract.limits import Limits
from promptforge.contract.setup import LEFT_OUT
from promptforge.contract.spec import spelled, worded
from promptforge.engine.faults import Fault
from promptforge.engine.store_paths import Glob, folders_above, store_fault

_INDEXING_BYTES = 1 << 20


class _File:
    __slots__ = ("_indexed", "_line_starts", "data", "is_text")

    def __init__(self, data: bytes, is_text: bool | None = True) -> None:
        self.data: bytes | bytearray = data
        self.is_text = is_text  # None until a passed-in file is first read
        self._line_starts: array[int] | None = None
        self._indexed = 0

    def append(self, data: bytes) -> None:
        if isinstance(self.data, bytes):
            self.data = bytearray(self.data)
        self.data += data

    def line_starts(self) -> "array[int]":
        """The offset after each line break, and 0. Kept, so that a ranged read costs only its range."""
        starts = self._line_starts = self._line_starts or array("Q", [0])
        while self._indexed < len(self.data):
            piece = self.data[self._indexed : self._indexed + _INDEXING_BYTES]
            lengths = [len(line) + 1 for line in piece.split(b"\n")[:-1]]
            starts.extend(islice(accumulate(lengths, initial=self._indexed), 1, None))
            self._indexed += len(piece)
        return starts


class _Contents(StoreFiles):
    """The files of a run that has ended. None is copied, since the store may fill half of the memory."""

    def __init__(self, files: dict[str, _File]) -> None:
        self._files = files

    def __getitem__(self, path: str) -> bytes | bytearray:
        return self._files[path].data

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def range_fault(path: str, why: str) -> Fault:
    return store_fault("invalid_range", f"invalid line range for {path}: {why}", path)


class Store:
    def __init__(self, files: Mapping[str, bytes], limits: Limits) -> None:
        self._limits = limits
        self._files: dict[str, _File] = {}
        self._folders: dict[str, set[str]] = {"": set()}  # the paths directly inside each
        self._size = 0
        self.used: set[str] = set()  # a recording keeps the content of only these
        for path, data in files.items():
            self._put(path, _File(data, is_text=None))

    def files(self) -> StoreFiles:
        return _Contents(self._files)

    def exists(self, path: str) -> bool:
        return path in self._files or path in self._folders

    def write(self, path: str, contents: str) -> None:
        self.used.add(path)
        self._put(path, _File(contents.encode()))

    def append(self, path: str, contents: str) -> None:
        if path not in self._files:
            return self.write(path, contents)
        self._use(path)
        data = contents.encode()
        self._grow(len(data))
        return self._files[path].append(data)

    def str_replace(self, path: str, old: str, new: str) -> None:
        if not old:
            raise store_fault("anchor", f"str_replace requires a non-empty anchor: {path}", path, anchor=old, count=0)
        data = self._text_file(path).data
        count = data.count(old.encode())
        if count == 1:
            return self._put(path, _File(bytes(data.replace(old.encode(), new.encode()))))
        problem = f"was not found in {path}, expected exactly one"
        if count:
            problem = f"occurs {count} times in {path}, expected exactly one"
            problem += "; include more surrounding text so it matches once"
        raise store_fault("anchor", f"anchor {quoted(old)} {problem}", path, anchor=old, count=count)

    def delete(self, path: str) -> None:
        if self._folders.get(path):
            raise store_fault("directory_not_empty", f"directory not empty in store: {path}", path)
        if self.exists(path):
            self._folders.pop(path, None)
            if path in self._files:
                self._size -= len(self._files.pop(path).data)
            self._folders[path.rpartition("/")[0]].remove(path)

    def read(self, path: str, start: int | None, end: int | None) -> bytes:
        if start is None:
            return bytes(self._text_file(path).data)
        return b"\n".join(self._lines(path, start, end))

    def read_numbered(self, path: str, start: int | None, end: int | None) -> bytes:
        start = 1 if start is None else start
        lines = self._lines(path, start, end)
        width = len(str(start + len(lines) - 1))
        return b"\n".join(b"%*d| %b" % (width, number, line) for number, line in enumerate(lines, start))

    def glob(self, glob: Glob) -> list[str]:
        kind = self._folders if glob.wants_folders else self._files
        return sorted(path for path in self._candidates(glob) if path in kind and glob.matches(path))

    def _candidates(self, glob: Glob) -> Iterator[str]:
        folders = [glob.base]
        while folders:
            for path in self._folders.get(folders.pop(), ()):
                yield path
                if path in self._folders and (glob.recurses or path.count("/") + 1 < glob.depth):
                    folders.append(path)

    def _lines(self, path: str, start: int, end: int | None) -> list[bytes]:
        file = self._text_file(path)
        if start < 1:
            raise range_fault(path, "start must be at least 1")
        starts = file.line_starts()
        count = len(starts)
        if starts[-1] == len(file.data):  # a final line break starts no line
            count -= 1
        if start > count:
            return []
        end = count if end is None else min(end, count)
        if end < start:
            raise range_fault(path, "end must not be before start")
        text = bytes(file.data[starts[start - 1] : starts[end] if end < len(starts) else None])
        return text.replace(b"\r\n", b"\n").removesuffix(b"\n").split(b"\n")

    def _text_file(self, path: str) -> _File:
        self._refuse_folder(path)
        file = self._files.get(path)
        if file is None:
            fault = store_fault("not_found", f"file not found in store: {path}", path)
            fault.hint = did_you_mean(path, self._files) if len(self._files) < 50 else None
            raise fault
        if file.is_text is None:
            self._use(path)
            file.is_text = file.data.decode(errors="ignore").encode() == file.data
        if not file.is_text:
            raise store_fault("not_utf8", f"file in store is not UTF-8: {path}", path)
        return file

    def _use(self, path: str) -> None:
        self.used.add(path)
        if self._files[path].data == LEFT_OUT:
            update = worded("promptforge test --update", "promptforge.rerecord")
            hint = f"`{update}` takes it from the disk; if it is not there, record again with {spelled('files')}"
            raise PromptError("Replay", f"the recording lacks {path}, which the recorded run never read", hint=hint)

    def _refuse_folder(self, path: str) -> None:
        if path in self._folders:
            raise store_fault("is_a_directory", f"is a directory in store: {path}", path)

    def _put(self, path: str, file: _File) -> None:
        self._refuse_folder(path)
        folders = list(folders_above(path))
        for folder in folders:
            if folder in self._files:
                raise store_fault("not_a_directory", f"not a directory in store: {folder}", folder)
        self._grow(len(file.data) - (len(self._files[path].data) if path in self._files else 0))
        self._files[path] = file
        for folder, inside in zip(["", *folders], [*folders, path], strict=True):
            self._folders.setdefault(folder, set()).add(inside)

    def _grow(self, by: int) -> None:
        if self._size + by > self._limits.store_bytes:
            raise self._limits.exceeded("store_bytes", "the store")
        self._size += by
