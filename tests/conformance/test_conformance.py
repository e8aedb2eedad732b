"""Runs the model-written conformance cases through the command line, in this process."""

import json
import re
from pathlib import Path

import pytest
import yaml
from support.prompts import cli, prompt, prompt_file
from support.scripted import ScriptedServer, last_text

HERE = Path(__file__).parent
CASES = [case for file in sorted(HERE.glob("cases/*.yaml")) for case in yaml.load(file.read_bytes(), yaml.CSafeLoader)]


def source_of(case):
    if "lua" in case:
        return prompt(case["lua"], front=case.get("front", ""))
    return case.get("prompt") or case.get("pipeline") or prompt_file(case["body"], case.get("front", ""))


def config_of(case, server):
    plugins = f"""
        [plugins."test/kit"]
        python = {json.dumps(str(HERE / "plugins/kit.py"))}
        trusted = true
        [plugins."test/wild"]
        python = {json.dumps(str(HERE / "plugins/wild.py"))}
    """
    web = f'[web]\nallow = ["{server.base}"]\n' if case.get("allow_local") else ""
    return server.config(**case.get("catalog", {})) + plugins + web


def restricted(got, want):
    """`got` with only the keys that `want` has, at every depth."""
    if isinstance(want, dict) and isinstance(got, dict):
        return {key: restricted(got.get(key), value) for key, value in want.items()}
    if isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        return [restricted(*pair) for pair in zip(got, want, strict=True)]
    return got


def run_case(case, server, root):
    file = root / ("case.yaml" if "pipeline" in case else "case.md")
    texts = {file: source_of(case), root / "config.toml": config_of(case, server), root / "in": case.get("input", "")}
    for path, text in (texts | {Path(name): text for name, text in case.get("files", {}).items()}).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    words = ["run", file, "--json", "--config", root / "config.toml"]
    words += ["--input", root / "in"] if "input" in case else []
    words += ["--output", ".out"] if "output" in case["expect"] else []
    words += ["--", *(case.get("argv", []) if "pipeline" in case else [case.get("args", "")])]
    return cli(*words, stdin=case.get("stdin", "".join(f"{line}\n" for line in case.get("operator", []))))


def check_ending(expect, report, status):
    if "error" in expect:
        assert status in (1, 2), report
        fields = dict(expect["error"])
        for part in fields.pop("contains", []):
            assert part in report["error"]["message"]
        assert restricted(report["error"], fields) == fields
        return
    assert status == 0, report
    assert report["result"] == expect.get("result", report["result"])
    assert re.search(expect.get("result_matches", ""), report["result"])
    for part in expect.get("result_contains", []):
        assert part in report["result"]


def check_requests(expect, requests):
    assert len(requests) == expect.get("request_count", len(requests))
    for index, wanted in enumerate(expect.get("requests", [])):
        request, fields = requests[index], dict(wanted)
        for part in fields.pop("last_contains", []):
            assert part in last_text(request)
        names = [tool["function"]["name"] for tool in request.get("tools", [])]
        assert restricted(request | {"tool_names": names}, fields) == fields


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    with ScriptedServer(case.get("model", []), case.get("pages")) as server:
        case = json.loads(json.dumps(case).replace("$BASE", server.base))
        done = run_case(case, server, tmp_path)
    expect, report = case["expect"], json.loads(done.stdout)
    check_ending(expect, report, done.exit_code)
    check_requests(expect, server.requests)
    assert report["logs"] == expect.get("logs", report["logs"])
    for name, text in (expect.get("files", {}) | ({".out": expect["output"]} if "output" in expect else {})).items():
        assert (Path(name).read_bytes().decode() if Path(name).exists() else None) == text
