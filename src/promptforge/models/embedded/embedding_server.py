"""The child process that holds one embedding model, and serves OpenAI's embeddings API with ONNX Runtime.

It starts and ends as `server.py` does.
"""

import threading
from contextlib import suppress
from functools import partial
from hmac import compare_digest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Padding, Tokenizer, Truncation

from promptforge.base.json import from_json, to_json
from promptforge.contract.effects import EffectError
from promptforge.models.embedded.server import files_of, serve_parent
from promptforge.models.embedded.weights import ONNX

_USUAL_TOKENS, _MOST_TOKENS = 512, 1024  # of a text. A passage in Chinese needs more than many models can read
_TEXTS_PER_PASS = 8  # more are no faster on a processor, and take more memory
_SLOTS = 2  # so that one request is read or written while the other is computed


class Encoder:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # a failure is raised as well
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # spinning starves other programs
        self._session = onnxruntime.InferenceSession(
            folder / "onnx/model.onnx", options, providers=["CPUExecutionProvider"]
        )
        config, pooling = _settings_in(folder / "config.json"), _settings_in(folder / "1_Pooling/config.json")
        reads_more = config.get("max_position_embeddings", 0) > _MOST_TOKENS
        self._truncation = Truncation(_MOST_TOKENS if reads_more else _USUAL_TOKENS)
        self._takes_first_token = pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"

    def embed(self, texts: list[str]) -> dict[str, Any]:
        """The body of the reply."""
        vectors, token_count = [], 0
        for start in range(0, len(texts), _TEXTS_PER_PASS):
            some = texts[start : start + _TEXTS_PER_PASS]
            encodings = self._tokenizer.encode_batch(list(some), padding=Padding(), truncation=self._truncation)
            ids = np.array([encoding.ids for encoding in encodings], np.int64)
            mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
            vectors += self._vectors(ids, mask).tolist()
            token_count += int(mask.sum())
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        return {"data": data, "usage": {"prompt_tokens": token_count}}

    def _vectors(self, ids: Any, mask: Any) -> Any:
        """Unless the model pools its tokens itself, a text's vector is that of its first, or the sum of all."""
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        inputs = {wanted.name: known[wanted.name] for wanted in self._session.get_inputs() if wanted.name in known}
        if any(output.name == "sentence_embedding" for output in self._session.get_outputs()):
            return self._session.run(["sentence_embedding"], inputs)[0]
        tokens = self._session.run(None, inputs)[0]
        return tokens[:, 0] if self._takes_first_token else (tokens * mask[..., None]).sum(axis=1)


def _settings_in(path: Path) -> Any:
    return from_json(path.read_bytes()) if path.exists() else {}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, encoder: Encoder, key: str, *connection: Any) -> None:
        self._encoder, self._key = encoder, key
        super().__init__(*connection)

    def do_POST(self) -> None:
        if not compare_digest(self.headers.get("Authorization", "").encode(), f"Bearer {self._key}".encode()):
            self.send_error(401)
            return
        texts = from_json(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        try:
            status, body = 200, to_json(self._encoder.embed(texts))
        except Exception as error:  # ONNX Runtime's errors share no base class
            status, body = 400, to_json({"error": {"message": str(error)}})
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        with suppress(ConnectionError):  # the run was cancelled
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass


def _start(settings: dict[str, Any]) -> tuple[Any, str]:
    settings["slots"] = settings["slots"] or _SLOTS
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, _load(settings["model"]), settings["key"]))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server, f"http://127.0.0.1:{server.server_port}"


def _load(model: str) -> Encoder:
    """Once on disk a model stays as it is, so it goes on fitting the vectors that are saved."""
    folder = Path(files_of(f"{model}:{ONNX}")[0]).parent
    try:
        return Encoder(folder)
    except Exception as error:  # the two libraries raise many kinds
        raise EffectError(f"could not load the embedding model {model}", " ".join(str(error).split())) from None


if __name__ == "__main__":
    serve_parent(_start)
