"""The child process that holds one model.

It reads its settings from one line of standard input, answers with one line of standard output, and
serves on loopback until standard input closes, which it does however the parent ends.
"""

import os
import struct
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import psutil

from promptforge.base.json import from_json, to_json
from promptforge.contract.effects import EffectError
from promptforge.models.embedded import weights

_ERRORS_ONLY = 1
_PROMPT_CACHE_MIB = 1024

MOST_SLOTS = 4  # more gain little on a processor
_SHARE_OF_MEMORY = 0.5  # of what is free, for the weights and the windows together
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}  # by GGUF type
_STRING, _ARRAY = 8, 9
_LONGEST_TEXT = 1 << 20


def serve_parent(start: Callable[[dict[str, Any]], tuple[Any, str]]) -> None:
    """`start` is given the settings, and may fill in their `slots`. It gives a running server and its address."""
    settings = from_json(sys.stdin.buffer.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with open(os.dup(1), "wb") as answer:
        os.dup2(2, 1)
        try:
            _server, address = start(settings)  # it stops once nothing refers to it
            answer.write(to_json({"address": address, "slots": settings["slots"]}))
        except EffectError as error:
            answer.write(to_json({"error": error.to_json()}))
    threading.Event().wait()


def _start(settings: dict[str, Any]) -> tuple[Any, str]:
    files = files_of(settings["model"])
    settings["slots"] = settings["slots"] or slots_for(files, settings["window"], free_memory())
    server = _load(files, settings)
    return server, server.listening_address


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def files_of(model: str) -> list[str]:
    try:
        return weights.on_disk(model) or weights.download(model)
    except EffectError:
        raise
    except Exception as error:  # the hub's client raises many kinds, none of which the user should see as a traceback
        hint = "check the name, the network and the free disk space; a gated model needs HF_TOKEN"
        raise EffectError(f"could not download the model {model}", " ".join(str(error).split()), hint) from None


def _load(files: list[str], settings: dict[str, Any]) -> Any:
    try:
        import xllamacpp
    except ImportError as error:
        hint = "on Linux it needs the system's OpenMP library, such as Debian's package libgomp1"
        raise EffectError("llama.cpp cannot run on this machine", str(error), hint) from None

    params = xllamacpp.CommonParams()
    params.model.path = files[0]
    params.mmproj.path = next(filter(weights.is_projector, files[1:]), "")
    params.n_parallel = settings["slots"]
    params.n_ctx = settings["window"] * settings["slots"]
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [settings["key"]]
    params.ui = params.endpoint_slots = params.warmup = False
    params.prefill_assistant = False  # a last assistant message is history, as it is for every other provider
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.verbosity = _ERRORS_ONLY
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        try:
            return xllamacpp.Server(params)
        except RuntimeError:
            log.seek(0)
            first_error = log.readline().decode(errors="replace").partition(" E ")[2].strip()
            raise EffectError(f"llama.cpp could not load {files[0]}", first_error or None) from None


def slots_for(files: list[str], window: int, free_bytes: int) -> int:
    """How many requests to answer at once, each with a window of its own. One if the model does not give its sizes."""
    try:
        window_bytes = window * _bytes_per_token(files[0])
        spare = free_bytes * _SHARE_OF_MEMORY - sum(map(os.path.getsize, files))
        return max(1, min(MOST_SLOTS, int(spare // window_bytes)))
    except (OSError, KeyError, ValueError, ZeroDivisionError, RecursionError, struct.error):
        return 1


def free_memory() -> int:
    """The bytes that this process could still take."""
    free = 0
    with suppress(OSError):  # a sandbox may hide it
        free = psutil.virtual_memory().available
    for limit in "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes":  # a container's
        with suppress(OSError, ValueError):
            free = min(free, int(Path(limit).read_text("ascii")))
    return free


def _bytes_per_token(path: str) -> int:
    """Each layer keeps a key and a value for each head, as 16-bit numbers."""
    sizes = _sizes_in(path)
    heads = sizes["attention.head_count"]
    key = sizes.get("attention.key_length") or sizes["embedding_length"] // heads
    value = sizes.get("attention.value_length", key)
    return sizes["block_count"] * sizes.get("attention.head_count_kv", heads) * (key + value) * 2


def _sizes_in(path: str) -> dict[str, int]:
    """The numbers before a GGUF file's vocabulary, which the `gguf` package would take seconds to read as well."""
    sizes = {}
    with open(path, "rb") as file:
        magic, _, _, count = struct.unpack("<4sIQQ", file.read(24))
        for _ in range(count if magic == b"GGUF" else 0):
            name = _text(file)
            if name.startswith("tokenizer."):
                break
            sizes[name.partition(".")[2]] = _size(file, _number(file, "I"))
    return sizes


def _size(file: BinaryIO, kind: int) -> int:
    """Reads one value. A list, which has a number for each layer, gives its largest, and a text gives 0."""
    if kind == _STRING:
        _text(file)
        return 0
    if kind == _ARRAY:
        inner, count = _number(file, "I"), _number(file, "Q")
        return max((_size(file, inner) for _ in range(count)), default=0)
    return _number(file, _NUMBERS[kind])


def _number(file: BinaryIO, code: str) -> int:
    [number] = struct.unpack(f"<{code}", file.read(struct.calcsize(f"<{code}")))
    return number if isinstance(number, int) else 0


def _text(file: BinaryIO) -> str:
    return file.read(min(_number(file, "Q"), _LONGEST_TEXT)).decode()


if __name__ == "__main__":
    serve_parent(_start)
