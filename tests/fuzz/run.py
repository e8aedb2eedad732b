"""Fuzzes one target with atheris. Usage, with tests/ on PYTHONPATH: TARGET SECONDS"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["promptforge"]):
    from fuzz.targets import TARGETS, seeds

name, seconds = sys.argv[1:]
corpus = Path(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
for number, seed in enumerate(seeds(TARGETS[name])):
    (corpus / str(number)).write_bytes(seed)
options = [f"-max_total_time={seconds}", "-timeout=10", "-verbosity=0", "-print_final_stats=1"]
atheris.Setup(
    [sys.argv[0], str(corpus), f"-artifact_prefix={Path(__file__).parent}/found/{name}-", *options], TARGETS[name]
)
atheris.Fuzz()
