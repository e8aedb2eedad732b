"""Large content, stored once under its hash and shared by all the runs that have it."""

from collections.abc import Callable, Iterator, Mapping
from hashlib import blake2b
from typing import Any

from msgspec import Raw

from promptforge.base.json import from_json, to_json
from promptforge.contract.errors import PromptError

# A small value in a list of one, or the hashes of the blobs that hold a large one, with spaces between them.
Content = str | list[Any]

_LARGEST_INLINE = 2048
# Requests that share a document differ at its start or end, so content is cut where the content itself says.
# Each variation costs about one piece. The average size of a piece, for content of up to each size:
_PIECE_SIZES = ((64 * 1024, 1024), (1024 * 1024, 4096), (32 * 1024 * 1024, 32 * 1024))
_PIECE_SIZE_BEYOND = 256 * 1024
LARGEST_PIECE = 4 * _PIECE_SIZE_BEYOND  # a larger blob is a file that a run was given, or a list of them


def damaged(run_id: str) -> PromptError:
    """For when what is stored is not what was written."""
    hint = f"run the file afresh; `promptforge runs rm {run_id}` removes this record"
    return PromptError("Record", f"the record of run {run_id} is damaged", hint=hint)


def hash_of(data: bytes | memoryview) -> str:
    return blake2b(data, digest_size=16).hexdigest()


class BlobWriter:
    """Turns one run's values into `Content`, and collects the blobs that are new to that run."""

    def __init__(self, file_hashes: Mapping[bytes, str] | None = None) -> None:
        self.unwritten: dict[str, bytes | memoryview] = {}
        self.file_hashes: dict[bytes, str] = {}
        self._earlier_file_hashes = file_hashes or {}  # the rows of a batch need not hash the same files again
        self._known: set[str] = set()

    def value(self, value: Any) -> Content:
        return self.json(to_json(value))

    def json(self, text: bytes) -> Content:
        return [Raw(text)] if len(text) <= _LARGEST_INLINE else self._in_pieces(text)

    def shared_value(self, value: Any) -> str:
        """A value that many runs have. It goes into a blob however small it is."""
        text = to_json(value)
        return self._keep(hash_of(text), text) if len(text) <= LARGEST_PIECE else self._in_pieces(text)

    def given_file(self, data: bytes) -> Content:
        """A file that many runs are given, kept whole."""
        if data not in self.file_hashes:
            self.file_hashes[data] = self._earlier_file_hashes.get(data) or hash_of(data)
        return self._keep(self.file_hashes[data], data)

    def written_file(self, data: bytes | bytearray) -> Content:
        """A file of the store, which holds only text once a run has written it."""
        if len(data) <= _LARGEST_INLINE and data.isascii():
            return [data.decode()]
        return self._in_pieces(data)

    def _in_pieces(self, data: bytes | bytearray) -> str:
        return " ".join([self._keep(hash_of(piece), piece) for piece in _pieces(data)])

    def _keep(self, name: str, data: bytes | memoryview) -> str:
        if name not in self._known:
            self._known.add(name)
            self.unwritten[name] = data
        return name


def _pieces(data: bytes | bytearray) -> Iterator[memoryview]:
    from pyfastcdc import FastCDC

    size = next((size for most, size in _PIECE_SIZES if len(data) <= most), _PIECE_SIZE_BEYOND)
    for piece in FastCDC(size, max_size=4 * size).cut_buf(data):
        yield piece.data


class BlobReader:
    """Turns one run's `Content` back into values."""

    def __init__(self, run_id: str, find: Callable[[list[str]], Mapping[str, bytes]]) -> None:
        """`find` gives at least the blobs with those hashes."""
        self._run_id, self._find = run_id, find
        self._verified: set[str] = set()

    def value(self, content: Content) -> Any:
        return from_json(self.file(content)) if isinstance(content, str) else content[0]

    def file(self, content: Content) -> bytes:
        if isinstance(content, str):
            found = self._find(names := content.split())
            return b"".join([self._checked(name, found.get(name)) for name in names])
        return str(content[0]).encode()

    def _checked(self, name: str, data: object) -> bytes:
        if not isinstance(data, bytes) or (name not in self._verified and hash_of(data) != name):
            raise damaged(self._run_id)
        self._verified.add(name)
        return data
