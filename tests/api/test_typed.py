"""The caller's own types as results and as arguments, and a `Runtime` with a model of its own."""

import asyncio
import json
import pickle
from dataclasses import dataclass
from datetime import date
from typing import TypedDict

import pytest
from pydantic import BaseModel
from support.prompts import prompt
from support.recorded import asking

import promptforge


class Model(BaseModel):
    due: date
    tags: list[str]


@dataclass
class Record:
    due: date
    tags: list[str]


class Fields(TypedDict):
    due: date
    tags: list[str]


DAY = date(2030, 1, 2)


@pytest.mark.parametrize("kind", [Model, Record, Fields])
def test_the_data_has_the_output_type(kind, write):
    file = write(prompt("return json.encode({due = '2030-01-02', tags = {}})", front="plugins: [promptforge/json]"))
    result = promptforge.load(file).run(output_type=kind)

    async def streamed():
        async with promptforge.astream(file, output_type=kind) as stream:
            _ = [event async for event in stream]
            return stream.result

    for own in (result, promptforge.resume(result.run, output_type=kind), asyncio.run(streamed())):
        assert own.data == kind(due=DAY, tags=[])


@pytest.mark.parametrize(("text", "why"), [('[{"due": "soon"}]', "data.0.tags: Field required"), ("No.", "not a JSON")])
def test_a_misfit_says_where_and_keeps_the_result(text, why, write):
    with pytest.raises(promptforge.PromptError, match=why) as caught:
        promptforge.run(write(asking("return models.infer('?')")), model=lambda _: text, output_type=list[Model])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.kind, error.result.text, error.usage.calls) == ("Result", text, 1)
    assert promptforge.resume(error.run).text == text


@pytest.mark.parametrize("wrong", ["Model", int, Record(DAY, []), list[asyncio.Lock]])
def test_a_wrong_output_type_is_refused_before_the_run(wrong, write):
    with pytest.raises(TypeError):
        promptforge.run(write(prompt("return '{}'")), output_type=wrong)
    assert promptforge.runs() == []


@pytest.mark.parametrize("kind", [Model, Record])
def test_objects_are_arguments(kind, write):
    file = write(prompt("return argv.due .. argv.tags", front="args: {due: {type: string}, tags: {type: string}}"))
    given = kind(due=DAY, tags=["a"])
    assert promptforge.run(file, given).text == '2030-01-02["a"]'
    assert json.loads(promptforge.run(file, {"due": "", "tags": [given]}).text) == [
        {"due": "2030-01-02", "tags": ["a"]}
    ]


def test_a_runtimes_model_serves_every_call(server, write):
    file, rows = write(asking("return models.infer('?')")), write("prose\nx\n", "rows.csv")

    async def main():
        async with promptforge.Runtime(model=lambda _: "Mine.") as runtime:
            await runtime.batch(file, rows, out="out.jsonl")
            return [(await runtime.run(file, **options)).text for options in ({}, {"model": "echo"})]

    assert (asyncio.run(main()), server.requests) == (["Mine.", "Mine."], [])
    assert promptforge.resume(promptforge.runs()[-1].id).text == "Mine."
