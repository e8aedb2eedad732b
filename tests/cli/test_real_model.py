import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.prompts import PROGRAM, prompt

from promptforge.models.binding import TINY
from promptforge.models.embedded.weights import download

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_demo_gets_typed_answers_from_the_real_embedded_model():
    words = ["run", EXAMPLES / "extract.md", "-m", "local:tiny", "--input", EXAMPLES / "data/messages.txt", "--json"]
    report = json.loads(subprocess.check_output([*PROGRAM, *words]))
    contacts = [json.loads(line) for line in report["result"].split("\n")]
    assert [sorted(contact) for contact in contacts] == [["city", "name", "seats"]] * 3
    assert contacts[0]["city"] == "Lisbon"
    assert report["usage"]["output_tokens"] > 0


class _Hub(BaseHTTPRequestHandler):
    """As much of the Hugging Face API as a download uses, for one repository with one real model."""

    def do_HEAD(self):
        self.answer(self.server.weights.stat().st_size)

    def do_GET(self):
        if "/tree/" in self.path:
            names = ("README.md", "m-Q4_K_M.gguf", "m-Q8_0.gguf")
            body = json.dumps([{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names]).encode()
        else:
            self.server.downloads.append(self.path)
            body = self.server.weights.read_bytes()
        self.answer(len(body))
        self.wfile.write(body)

    def answer(self, size):
        self.send_response(200)
        for name, value in {"Content-Length": size, "ETag": '"e1"', "X-Repo-Commit": "c" * 40}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


def test_a_gguf_repository_is_downloaded_once_and_run(tmp_path):
    (tmp_path / "t.md").write_text(
        prompt("return models.infer(models.use('w', {max_tokens = 4}), 'Hi')", front="models: {w: {}}")
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hub) as hub:
        hub.weights, hub.downloads = Path(download(TINY)[0]), []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        caches = {"HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path, "XDG_CACHE_HOME": tmp_path}
        env = os.environ | caches | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "127.0.0.1"}
        replies = [
            subprocess.check_output([*PROGRAM, "run", tmp_path / "t.md", "-m", "local:a/m"], env=env) for _ in range(2)
        ]
        hub.shutdown()
    assert all(reply.strip() for reply in replies)
    assert hub.downloads == ["/a/m/resolve/main/m-Q4_K_M.gguf"]
