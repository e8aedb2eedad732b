"""Writes schemas/eval.schema.json from the shape of an eval file: python tests/docs/eval_schema.py"""

import json
from pathlib import Path

import msgspec

from promptforge.jobs.evals.file import EvalShape

TARGET = Path(__file__).parents[2] / "schemas/eval.schema.json"


def eval_schema():
    shape = msgspec.json.schema(EvalShape)["$defs"]["EvalShape"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **shape, "title": "promptforge eval"}


if __name__ == "__main__":
    TARGET.write_text(json.dumps(eval_schema(), indent=2) + "\n")
