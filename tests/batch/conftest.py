import json

import pytest
from support.prompts import cli


class Batch:
    """Runs `batch` in this process, on files in one folder."""

    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out.jsonl"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def __call__(self, source, data, *words, file="p.md", name="data.csv"):
        data_path = self.folder / name if data is None else self.write(name, data)
        return cli("batch", self.write(file, source), data_path, "--out", self.out, *words)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.read_bytes().splitlines()]

    @property
    def results(self):
        return [line["result"] if line["ok"] else "! " + line["error"]["message"] for line in self.lines]


@pytest.fixture
def batch(tmp_path):
    return Batch(tmp_path)


@pytest.fixture(scope="session")
def new_batch():
    return Batch
