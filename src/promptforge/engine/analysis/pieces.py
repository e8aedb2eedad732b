"""Reads a block of Lua in cached pieces, so that an editor's keystroke has only one of them read again."""

import re
from functools import lru_cache

from msgspec.structs import replace

from promptforge.engine.analysis.lua import Code, Value, read_statements

# A long block is read in pieces. It is cut where an `end` or `}` at the margin is followed by a statement's keyword:
# if the text above such a place is whole Lua, nothing below can change how that is read.
_PIECE_SIZE = 2000
_BETWEEN_STATEMENTS = re.compile(r"\n(?:end|\})\n(?=(?:\n|--[^\[\n]*+\n)*+(?:local|function|do|if|for|while)\b)")

# Two caches, so that the versions of one long piece cannot fill the memory.
_read_short, _read_long = lru_cache(maxsize=1024)(read_statements), lru_cache(maxsize=32)(read_statements)


def read_lua(source: str) -> Code:
    """Recent results are shared, so never change one: after a keystroke in an editor, all pieces but one are known."""
    if len(source) <= _PIECE_SIZE:
        return _read_piece(source, frozenset(), False)
    whole, start, offset = Code(), 0, 0
    while start < len(source):
        cut = _BETWEEN_STATEMENTS.search(source, start + _PIECE_SIZE)
        text = source[start : cut.end()] if cut else source[start:]
        piece = _read_piece(text, whole.last_locals, whole.may_leave)
        if cut and not piece.readable:  # the cut may have fallen inside a statement or a string
            text = source[start:]
            piece = _read_piece(text, whole.last_locals, whole.may_leave)
        if not piece.readable:
            return piece
        _append(whole, piece, offset)
        start, offset = start + len(text), offset + len(text.encode())
    return whole


def _read_piece(source: str, locals: frozenset[str], may_leave: bool) -> Code:
    read = _read_short if len(source) <= 2 * _PIECE_SIZE else _read_long
    return read(source, locals, may_leave)


def _append(whole: Code, piece: Code, offset: int) -> None:
    """Adds a piece that starts at the byte `offset` of its block."""
    whole.uses += [
        replace(use, offset=use.offset + offset, arguments=[_moved(value, offset) for value in use.arguments])
        for use in piece.uses
    ]
    whole.local_names |= piece.local_names
    whole.returned_tables += [position + offset for position in piece.returned_tables]
    whole.prose_readers |= piece.prose_readers
    whole.ends |= piece.ends
    whole.may_leave, whole.last_locals = piece.may_leave, piece.last_locals


def _moved(value: Value, distance: int) -> Value:
    moved = replace(value, offset=value.offset + distance)
    if value.items:
        moved.items = [_moved(item, distance) for item in value.items]
    if value.fields:
        moved.fields = {name: _moved(field, distance) for name, field in value.fields.items()}
    return moved
