"""The child process that holds one embedding model, and serves OpenAI's embeddings API with ONNX Runtime.

It starts and ends as `server.py` does.
"""

import os
import sys
import threading
from contextlib import suppress
from functools import partial
from hmac import compare_digest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError
from tokenizers import Padding, Tokenizer, Truncation

from promptforge.base.json import from_json, to_json
from promptforge.contract.effects import EffectError
from promptforge.models.embedded.server import exit_with_parent

_WEIGHTS, _TOKENIZER = "onnx/model.onnx", "tokenizer.json"
_POOLING, _LARGE_WEIGHTS = "1_Pooling/config.json", "onnx/model.onnx_data"  # not every model has these
_MOST_TOKENS = 512  # of a text, which is all that many models can read
_TEXTS_PER_PASS = 8  # more are no faster on a processor, and take more memory
_SLOTS = 2  # so that one request is read or written while the other is computed


class Encoder:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER)).compile()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # a failure is raised as well
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # spinning starves other programs
        self._session = onnxruntime.InferenceSession(folder / _WEIGHTS, options, providers=["CPUExecutionProvider"])
        pooling = from_json((folder / _POOLING).read_bytes()) if (folder / _POOLING).exists() else {}
        self._takes_first_token = pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"

    def embed(self, texts: list[str]) -> dict[str, Any]:
        """The body of the reply."""
        vectors, token_count = [], 0
        for start in range(0, len(texts), _TEXTS_PER_PASS):
            some = texts[start : start + _TEXTS_PER_PASS]
            encodings = self._tokenizer.encode_batch(list(some), padding=Padding(), truncation=Truncation(_MOST_TOKENS))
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


def main() -> None:
    settings = from_json(sys.stdin.buffer.readline())
    threading.Thread(target=exit_with_parent, daemon=True).start()
    with open(os.dup(1), "wb") as answer:
        os.dup2(2, 1)
        try:
            server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, _load(settings["model"]), settings["key"]))
        except EffectError as error:
            answer.write(to_json({"error": error.to_json()}))
            return
        address = f"http://127.0.0.1:{server.server_port}"
        answer.write(to_json({"address": address, "slots": settings["slots"] or _SLOTS}))
    server.serve_forever()


def _load(model: str) -> Encoder:
    try:
        return Encoder(_folder_of(model))
    except Exception as error:  # the hub's client and the two libraries raise many kinds
        hint = f"check the name and the network, and that the repository has {_WEIGHTS} and {_TOKENIZER}"
        raise EffectError(f"could not load the embedding model {model}", " ".join(str(error).split()), hint) from None


def _folder_of(model: str) -> Path:
    """Once on disk it stays as it is, since newer weights would not fit the vectors that are saved."""
    with suppress(LocalEntryNotFoundError):
        hf_hub_download(model, _TOKENIZER, local_files_only=True)
        return Path(hf_hub_download(model, _WEIGHTS, local_files_only=True)).parents[1]
    print(f"Downloading {model}; later runs will find it on disk.", file=sys.stderr)
    hf_hub_download(model, _TOKENIZER)
    for name in (_POOLING, _LARGE_WEIGHTS):
        with suppress(RemoteEntryNotFoundError):
            hf_hub_download(model, name)
    return Path(hf_hub_download(model, _WEIGHTS)).parents[1]  # last, so that it stands for a whole download


if __name__ == "__main__":
    main()
