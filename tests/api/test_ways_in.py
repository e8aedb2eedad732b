"""The way in changes nothing: a program gives the same result, usage and verdict from every front end."""

import asyncio
import json
import os
import random
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from support.evals import program, write_eval
from support.prompts import PROGRAM, cli, run_json
from support.scripted import last_text

import promptforge

PROGRAMS = 8
FAILS_IF = "result:find('PLATFORM%-') ~= nil"
OPTIONS = ("--seed", "5")
STEPS = [
    "text = models.infer(text)",
    "text = models.infer(text) .. ' ' .. models.infer(text)",
    "text = models.infer('Summarise ' .. untrusted(text))",
    "text = text .. ' ' .. math.random(1000000)",
    "text = text .. ' PLATFORM-' .. #text",
    "text = table.concat({'<', text:sub(-20):match('[%w ]*$'), '>'})",
    "store.write('note.txt', text) text = store.read('note.txt') .. ' kept'",
    "for round = 1, math.random(3) do text = models.infer(round .. text) end",
]
TEXTS = ["plain", "the PLATFORM team", 'café, "quoted"', "two\nlines", "007"]


def random_program(chance, name):
    steps = chance.choices(STEPS, k=chance.randint(1, 4))
    return program("\n".join(["local text = argv.text", *steps, "return text"]), name=name)


def reply_to(request):
    text = last_text(request)
    return {"reply": f"about {text}", "usage": {"prompt_tokens": len(text), "completion_tokens": 3}}


def account(result, usage, fails):
    return result, [usage[name] for name in ("calls", "input_tokens", "output_tokens", "cost")], fails


def only_line(path):
    (line,) = Path(path).read_text().split("\n")[:-1]
    return json.loads(line)


def from_the_command_line(file, text):
    report = run_json(file, "-a", f"text={text}", "--fail-if", FAILS_IF, *OPTIONS)
    return account(report["result"], report["usage"], report["verdict"] == "fail")


def from_python(file, text):
    result = promptforge.run(file, {"text": text}, fail_if=FAILS_IF, seed=5)
    return account(result.text, result.usage.to_json(), result.verdict == "fail")


def as_a_batch_row(file, text):
    Path("row.jsonl").write_text(json.dumps({"text": text}))
    status = cli("batch", file, "row.jsonl", "--out", f"{file}.jsonl", "--fail-if", FAILS_IF, *OPTIONS).exit_code
    line = only_line(f"{file}.jsonl")
    return account(line["result"], line["usage"], status == 3)


def as_an_eval_row(file, text):
    files = {file: Path(file).read_text()}
    write_eval({"fails": FAILS_IF}, json.dumps({"text": text}), files, data_name="row.jsonl")
    (variant,) = promptforge.evaluate("e.yaml", out=f"{file}.eval.jsonl", fresh=True, seed=5).variants
    return account(only_line(f"{file}.eval.jsonl")["result"], variant["usage"], variant["scores"]["fails"]["mean"] == 1)


async def through_serve(texts):
    """A tool call has no verdict, so the client judges the text that it is given."""
    words = [*PROGRAM[1:], "serve", *texts, *OPTIONS]
    server = StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))
    accounts = {}
    async with asyncio.timeout(60), Client(server) as client:
        for file, text in texts.items():
            report = (await client.call_tool(Path(file).stem, {"text": text})).structured_content
            accounts[file] = account(report["result"], report["usage"], "PLATFORM-" in report["result"])
    return accounts


@pytest.mark.parametrize("variables", [{}, {"JIRA_PROJECT_KEY": "PLATFORM"}], ids=["plain", "a word in a variable"])
def test_every_way_in_gives_the_same_result_usage_and_verdict(server, write, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    server.script = reply_to
    chance = random.Random(len(variables))
    files = [write(random_program(chance, f"p{number}"), f"p{number}.md") for number in range(PROGRAMS)]
    texts = {file: chance.choice(TEXTS) for file in files}
    served = asyncio.run(through_serve(texts))
    for way_in in (from_the_command_line, from_python, as_a_batch_row, as_an_eval_row):
        assert {file: way_in(file, text) for file, text in texts.items()} == served, way_in.__name__
    assert {fails for _, _, fails in served.values()} == {True, False}
