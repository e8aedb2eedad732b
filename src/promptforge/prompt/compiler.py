"""Compiles Lua source to bytecode, once, for every VM to load."""

from functools import cache
from typing import Any

from lupa.lua55 import LuaRuntime

# A to-be-closed local turns off tail calls, so `return models.infer(prose)` still has a line to blame.
_KEEP_FRAME = b"local _keep_frame <close> = nil; "

_COMPILE = b"""
local source, name, strip = ...
local chunk, diagnostic = load(source, name, 't')
if chunk then return true, string.dump(chunk, strip) end
return false, diagnostic
"""


class LuaSyntaxError(Exception):
    """The compiler's own diagnostic."""


@cache
def _compiler() -> Any:
    return LuaRuntime(encoding=None).compile(_COMPILE)


def compile_chunk(source: bytes, chunk_name: bytes, strip: bool = False) -> bytes:
    compiled, output = _compiler()(source, chunk_name, strip)
    if not compiled:
        raise LuaSyntaxError(output.decode(errors="replace"))
    return bytes(output)


def compile_block(source: str, first_line: int) -> bytes:
    """Compiles a block of a prompt. A diagnostic counts file lines, and starts `LINE: ` when Lua names one.

    Padding every block down to its place would cost time by the square of the file's length. So a chunk
    is named `\\1FIRST_LINE\\2`, and the engine turns that mark and the line after it into a file line.
    """
    code = _KEEP_FRAME + source.encode()
    try:
        return compile_chunk(code, b"=\1%d\2" % first_line)
    except LuaSyntaxError:
        try:
            return compile_chunk(b"\n" * (first_line - 1) + code, b"=")
        except LuaSyntaxError as error:
            raise LuaSyntaxError(str(error).removeprefix(":")) from None
