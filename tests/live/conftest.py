"""A real llama-server and a real Ollama, each serving the tiny model on a port of its own."""

import os
import shutil
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from models.backend import free_port

from promptforge.models.binding import TINY
from promptforge.models.embedded import weights


@pytest.fixture(scope="session")
def programs():
    """Install the two apart: in one conda environment Ollama loads llama.cpp's ggml library, and crashes."""
    if not (folders := os.environ.get("LIVE_SERVERS_PATH")):
        pytest.skip("set LIVE_SERVERS_PATH to the folders that hold llama-server and ollama, as in PATH")
    found = {name: shutil.which(name, path=folders) for name in ("llama-server", "ollama")}
    assert all(found.values()), found
    return {name: Path(path).absolute() for name, path in found.items()}


@pytest.fixture(scope="session")
def tiny_file(programs):
    return weights.download(TINY)[0]


@contextmanager
def running(command, health, log, **settings):
    env = {"PATH": os.environ["PATH"], "OMP_WAIT_POLICY": "passive", **settings}
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as server:
        try:
            wait_for(health, server, log)
            yield
        finally:
            server.terminate()


def wait_for(url, server, log):
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
            return
        time.sleep(0.1)
    pytest.fail(f"the server did not start:\n{log.read_text()[-2000:]}")


@pytest.fixture(scope="session")
def llama_server(programs, tiny_file, tmp_path_factory):
    port = free_port()
    command = [programs["llama-server"], "-m", tiny_file, "--port", str(port), "-c", "2048", "-np", "1", "--jinja"]
    with running(command, f"http://127.0.0.1:{port}/health", tmp_path_factory.mktemp("llama") / "log"):
        yield f"http://127.0.0.1:{port}/v1"


@pytest.fixture(scope="session")
def ollama(programs, tiny_file, tmp_path_factory):
    home, host = tmp_path_factory.mktemp("ollama"), f"127.0.0.1:{free_port()}"
    env = {"HOME": str(home), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    (home / "Modelfile").write_text(f"FROM {tiny_file}\n")
    with running([programs["ollama"], "serve"], f"http://{host}/", home / "log", **env):
        subprocess.run([programs["ollama"], "create", "tiny"], cwd=home, env=env, check=True, capture_output=True)
        yield f"http://{host}"
