"""Cuts a text into pieces that fit a size, at the best boundary that each piece offers."""

from collections.abc import Iterator

# Best first: the marks to look for, and how many of a mark's bytes stay with the earlier piece.
_BOUNDARIES: tuple[tuple[tuple[bytes, ...], int | None], ...] = (
    (tuple(b"\n" + b"#" * level + b" " for level in range(1, 7)), 1),
    ((b"\n\n", b"\n\r\n"), None),
    ((b". ", b"! ", b"? ", b".\n", b"!\n", b"?\n", "。".encode(), "！".encode(), "？".encode()), None),
    ((b"\n",), None),
    ((b" ",), None),
)


def chunk_lengths(text: bytes, most: int) -> Iterator[int]:
    """The pieces' lengths in bytes. `most` is at least 4, so that any character fits."""
    start = 0
    while start < len(text):
        end = len(text) if len(text) - start <= most else _cut(text, start, start + most)
        yield end - start
        start = end


def _cut(text: bytes, start: int, limit: int) -> int:
    earliest = start + (limit - start) // 4  # a better boundary is not worth a scrap of a piece
    for marks, kept in _BOUNDARIES:
        cuts = [at + (kept or len(mark)) for mark in marks if (at := text.rfind(mark, earliest, limit)) >= 0]
        if cuts:
            return max(cuts)
    while text[limit] & 0xC0 == 0x80:  # inside a character
        limit -= 1
    return limit
