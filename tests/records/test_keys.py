"""A run that its caller names by a key."""

import asyncio

import msgspec
import pytest
from support.recorded import asked, asking

from promptforge.contract.limits import Limits
from promptforge.contract.spec import RunSpec
from promptforge.formats import parse_program
from promptforge.runtime.runtime import Runtime

pytestmark = pytest.mark.usefixtures("either_database")

PROGRAM = parse_program(asking("return models.infer(args) .. models.infer('b')"), "p.md", Limits())
SPEC = RunSpec(PROGRAM, "a", key="order-17")


async def in_own_runtime(spec):
    async with Runtime() as runtime:
        return await runtime.run(spec)


def run(**changes):
    return asyncio.run(in_own_runtime(msgspec.structs.replace(SPEC, **changes)))


def test_a_key_resumes_its_run_and_then_gives_its_result(server):
    server.script = [{"reply": "A"}, {"status": 400}, {"reply": "B"}]
    failed, resumed, stored = run(), run(), run()
    assert (failed.result, resumed.result, stored.result) == (None, "AB", "AB")
    assert failed.run == resumed.run == stored.run and asked(server) == ["a", "b", "b"]
    assert run(key="order-18").run != failed.run


@pytest.mark.parametrize("changes", [{"arguments": "other"}, {"files": {"a.txt": b"x"}}])
def test_a_key_is_refused_for_anything_else(server, changes):
    first = run()
    refusal = run(**changes).error
    assert refusal.kind == "Usage" and first.run in refusal.message and len(asked(server)) == 2


def test_of_several_that_start_together_one_runs(server):
    async def together():
        return await asyncio.gather(*(in_own_runtime(SPEC) for _ in range(4)))

    server.script = [{"reply": "A", "delay_ms": 200}]
    outcomes = asyncio.run(together())
    assert len({outcome.run for outcome in outcomes if outcome.run}) == 1 and asked(server) == ["a", "b"]
    assert {outcome.error.reason for outcome in outcomes if outcome.error} == {"running"}
