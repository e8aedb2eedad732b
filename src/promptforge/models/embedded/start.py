"""Starts the embedded model on first use, and keeps it loaded for as long as the program runs.

llama.cpp and ONNX Runtime each run in a child process. They hold the interpreter lock while they load a model, which
in our own process would freeze every other run, and Ctrl-C, for as long as that takes.
"""

import asyncio
import atexit
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from promptforge.base.json import from_json, to_json
from promptforge.config.settings import ModelSpec
from promptforge.contract.effects import EffectError
from promptforge.contract.errors import install_hint
from promptforge.models.binding import DEFAULT_WINDOW, STANDARD_SIZE, how_to_choose, is_file
from promptforge.models.embedded.weights import on_disk
from promptforge.models.failures import NO_ACCESS

_LIBRARIES = ("xllamacpp", "huggingface_hub", "gguf")
_EMBEDDING_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")
_RECEIVE_SECONDS = 3600.0  # a processor can take many minutes to read a long prompt
_CHILD_DEFAULTS = {
    "HF_HUB_VERBOSITY": "error",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OMP_WAIT_POLICY": "passive",  # threads that spin are dozens of times slower once another program needs a core
}


class _ModelProcess:
    """The process that serves one model. `answer` gets its address, or the reason why it could not start."""

    def __init__(self, program: str, model: str, window: int, slots: int | None) -> None:
        """With no `slots`, the process takes as many as fit in memory."""
        self.key = secrets.token_urlsafe(24)
        settings = to_json({"model": model, "window": window, "slots": slots, "key": self.key})
        self.answer: Future[dict[str, Any]] = Future()
        self.answer.set_running_or_notify_cancel()  # so that one cancelled run does not cancel it for the others
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.{program}"],  # -P: nothing from the current folder
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=_CHILD_DEFAULTS | dict(os.environ),
            start_new_session=True,  # Ctrl-C is ours to handle
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # the same, for Windows
        )
        atexit.register(self._stop)
        threading.Thread(target=self._await_loading, args=(model, settings), daemon=True).start()

    def _await_loading(self, model: str, settings: bytes) -> None:
        assert self.process.stdin and self.process.stdout
        try:
            self.process.stdin.write(settings + b"\n")
            answer = from_json(self.process.stdout.read())
        except (OSError, ValueError):
            message = f"the model's process ended with status {self.process.wait()} while loading {model}"
            answer = {"error": {"message": message, "hint": "the model may need more memory than is free"}}
        if "error" in answer:
            self._stop()
        self.answer.set_result(answer)

    def _stop(self) -> None:
        with self.process:
            self.process.kill()


_children: dict[tuple[str, str, int, int | None], _ModelProcess] = {}
_children_lock = threading.Lock()  # each thread has its own event loop, and all share the models


async def serve(spec: ModelSpec, confirm_download: Callable[[str], Awaitable[bool]] | None) -> ModelSpec:
    """The spec by which to reach the running model."""
    if spec.is_for_embeddings and not all(map(find_spec, _EMBEDDING_LIBRARIES)):
        raise EffectError(NO_ACCESS, "the embedding model's libraries are not installed", install_hint("embeddings"))
    if not spec.is_for_embeddings and not all(map(find_spec, _LIBRARIES)):
        hint = f"{install_hint('local')}; or {how_to_choose()}"
        raise EffectError(NO_ACCESS, "the embedded model's libraries are not installed", hint)
    if is_file(spec.model) and not os.path.isfile(spec.model):
        raise EffectError(f"no such model file: {spec.model}")
    if spec.implicit and not on_disk(spec.model):
        question = f"No model is chosen. Download {spec.model} ({STANDARD_SIZE}) and run it on this machine?"
        if not (confirm_download and await confirm_download(question)):
            raise EffectError(NO_ACCESS, "no model is chosen", how_to_choose())
    program = "embedding_server" if spec.is_for_embeddings else "server"
    child = _running(program, spec.model, spec.context or DEFAULT_WINDOW, spec.concurrency)
    answer = await asyncio.wrap_future(child.answer)
    if "error" in answer:
        raise EffectError(**answer["error"])
    return replace(
        spec,
        base_urls=(f"{answer['address']}/v1",),
        api_key=child.key,
        concurrency=answer["slots"],
        receive_seconds=spec.receive_seconds or _RECEIVE_SECONDS,
    )


def _running(program: str, model: str, window: int, slots: int | None) -> _ModelProcess:
    with _children_lock:
        child = _children.get((program, model, window, slots))
        if child is None or child.process.poll() is not None:
            child = _children[program, model, window, slots] = _ModelProcess(program, model, window, slots)
        return child
