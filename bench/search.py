"""Times `files.search` over 10,000 files of 10 kB. Usage: [COUNT]

The text is made up: 50,000 words, drawn as often as Zipf's law has it. A query should take under 50 ms once indexed.
"""

import random
import statistics
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

from rig import print_table

from promptforge.documents.search.shelf import Index

RNG = random.Random(0)
WORDS = ["".join(RNG.choices("abcdefghijklmnopqrstuvwxyz", k=RNG.randint(3, 9))) for _ in range(50_000)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def words(count):
    return " ".join(RNG.choices(WORDS, cum_weights=WEIGHTS, k=count))


QUERIES = {
    "One rare word": lambda: RNG.choice(WORDS[10_000:]),
    "Three words of the text": lambda: words(3),
    "Eight words of the text": lambda: words(8),
    "Three of the 20 commonest words": lambda: " ".join(RNG.sample(WORDS[:20], 3)),
    "A paragraph of 100 words": lambda: words(100),
}


def milliseconds(index, query):
    started = time.process_time()
    index.search(query, 5)
    return (time.process_time() - started) * 1000


def rows(index):
    for name, new_query in QUERIES.items():
        times = [milliseconds(index, new_query()) for _ in range(20)]
        yield [name, f"{statistics.median(times):.1f} ms", f"{max(times):.1f} ms"]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    lines = [words(12) for _ in range(100_000)]
    files = {f"notes/{n}.md": "\n".join(RNG.choices(lines, k=150)).encode()[:10_000] for n in range(count)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name) / "indexes"
        built, reopened = (milliseconds(Index(files, folder), "word") / 1000 for _ in range(2))
        size = sum(path.stat().st_size for path in folder.iterdir()) / 2**20
        print(f"The index takes {built:.1f} s to build, {reopened:.2f} s to find in a later run, and {size:.0f} MiB.")
        index = Index(files, folder)
        index.search("word", 1)
        print_table([f"A query of {count:,} files, in CPU time", "Median", "Slowest of 20"], rows(index))
