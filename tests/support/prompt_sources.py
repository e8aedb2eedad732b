"""Prompt files for tests that read prompts without running them."""

from pathlib import Path

import yaml
from support.prompts import prompt, prompt_file

CASES = Path(__file__).parent.parent / "conformance" / "cases"


def main_block(lua, front=""):
    return prompt(lua, front=front)


def conformance_prompts():
    """Each conformance case that is a prompt, with its text under `source`."""
    cases = [case for path in sorted(CASES.glob("*.yaml")) for case in yaml.load(path.read_bytes(), yaml.CSafeLoader)]
    return [{**case, "source": _source(case)} for case in cases if "pipeline" not in case]


def _source(case):
    if "prompt" in case:
        return case["prompt"]
    front = case.get("front", "")
    return prompt_file(case["body"], front) if "body" in case else main_block(case["lua"], front)
