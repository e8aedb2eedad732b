"""Measures searching by meaning, through whole runs. Usage: [BANKING77] [--embeddings MODEL]

1. Speed: 100,000 rows of made-up words, with random vectors of 384 numbers from a server in this process. A query
   should take under 50 ms beyond its embedding.
2. Accuracy: a batch gives each test row of Banking77 the label of its nearest training row, with a real local model.
   At least 90% should be right. BANKING77 is the folder of the data, and banking77.py says where it is published.
"""

import argparse
import json
import statistics
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import banking77
import numpy as np
import orjson
import psutil
from rig import PROMPTFORGE, print_table, prompt, rig
from search import QUERIES, words

PASSAGES, DIMENSIONS, QUERIES_OF_A_KIND = 100_000, 384, 20
FRONT = "plugins: [promptforge/files, promptforge/json]\nargs: {text: {type: string}}"
NEAREST = "local found = files.search(argv.text, 1, {column = 'text'})[1]\nreturn found and found.row.label or ''"
EACH_QUERY = "for _, query in ipairs(json.decode(argv.text)) do files.search(query, 5, {column = 'text'}) end"


class RandomVectors(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        vectors = np.random.default_rng().standard_normal((len(texts), DIMENSIONS), np.float32)
        body = orjson.dumps({"data": [{"embedding": row} for row in vectors]}, option=orjson.OPT_SERIALIZE_NUMPY)
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def measured(bench, *words):
    """A command's seconds, the peak memory of it and the model's process together, and its output."""
    peak, done = 0, threading.Event()
    others = set(psutil.Process().children())

    def watch():
        nonlocal peak
        while not done.wait(0.1):
            try:
                peak = max(peak, sum(own.memory_info().rss for own in set(psutil.Process().children(True)) - others))
            except psutil.NoSuchProcess:
                continue

    threading.Thread(target=watch, daemon=True).start()
    timing = bench.time(PROMPTFORGE, *words)
    done.set()
    return [f"{timing.seconds:.1f} s", f"{max(peak / 2**20, timing.mebibytes):.0f} MiB"], timing.output


def calls_in(steps):
    for step in steps:
        yield from calls_in(step["steps"]) if step["kind"] == "section" else [step]


def speed(bench):
    server = ThreadingHTTPServer(("127.0.0.1", 0), RandomVectors)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    bench.write("config.toml", f'embeddings = "random"\n[models.random]\nbase_url = "{address}"\n')
    banking77.write(bench.folder / "rows.csv", ((words(60), "label") for _ in range(PASSAGES)))
    bench.write("queries.md", prompt(EACH_QUERY, front=FRONT))

    def run(queries):
        given = ["--files", "rows.csv", "-a", f"text={json.dumps(queries)}", "-m", "echo"]
        return measured(bench, "run", "queries.md", *given)[0]

    runs = [["The first run, which indexes them", *run(["word"])], ["A later run", *run(["word"])]]
    print_table([f"{PASSAGES:,} passages, with a simulated model", "Time", "Peak memory"], runs)
    queries = [new_query() for new_query in QUERIES.values() for _ in range(QUERIES_OF_A_KIND)]
    run(["word", *queries])
    calls = list(calls_in(json.loads(bench.time(PROMPTFORGE, "runs", "show", "--json").output)["steps"]))
    embedding = {call["id"].rpartition("#")[0]: call["seconds"] for call in calls if call["kind"] == "embedding"}
    times = [(call["seconds"] - embedding.get(call["id"], 0)) * 1000 for call in calls if call["kind"] == "file"][1:]
    by_kind = zip(QUERIES, np.reshape(times, (len(QUERIES), -1)), strict=True)
    rows = ([kind, f"{statistics.median(own):.0f} ms", f"{max(own):.0f} ms"] for kind, own in by_kind)
    print_table(["A query, beyond its embedding", "Median", f"Slowest of {QUERIES_OF_A_KIND}"], rows)


def accuracy(bench, data, model):
    test = banking77.read(data, "test")
    banking77.write(bench.folder / "train.csv", banking77.read(data, "train"))
    banking77.write(bench.folder / "test.csv", test)
    bench.write("nearest.md", prompt(NEAREST, front=FRONT))

    def batch(embeddings):
        given = ["--files", "train.csv", "--embeddings", embeddings, "-m", "echo", "--out", "out.jsonl", "--fresh"]
        figures, _ = measured(bench, "batch", "nearest.md", "test.csv", *given)
        lines = map(json.loads, (bench.folder / "out.jsonl").read_text().splitlines())
        right = sum(line["result"] == test[line["row"] - 1][1] for line in lines)
        return [*figures, f"{right / len(test):.1%}"]

    first = ["run", "nearest.md", "--files", "train.csv", "-a", "text=card", "--embeddings", model, "-m", "echo"]
    rows = [
        [f"Indexing the training rows with {model}", *measured(bench, *first)[0], ""],
        ["A batch of the test rows, by words and meaning", *batch(model)],
        ["The same by words alone", *batch("none")],
    ]
    print_table(["Banking77", "Time", "Peak memory, with the model", "Right"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("banking77", type=Path, nargs="?")
    parser.add_argument("--embeddings", default="local:Xenova/all-MiniLM-L6-v2")
    options = parser.parse_args()
    with rig() as bench:
        speed(bench)
    if not options.banking77:
        print("Accuracy was not measured: set BANKING77 to the folder of that data (see bench/banking77.py).\n")
        return
    with rig() as bench:
        accuracy(bench, options.banking77, options.embeddings)


if __name__ == "__main__":
    main()
