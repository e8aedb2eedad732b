"""Never run: mypy checks here what a type checker infers for the API's users."""

from dataclasses import dataclass
from typing import Any, TypedDict, assert_type

import promptforge


@dataclass
class Ticket:
    topic: str


class Fields(TypedDict):
    topic: str


async def use(runtime: promptforge.Runtime, loaded: promptforge.Prompt) -> promptforge.Result:
    assert_type(promptforge.run("p.md", Ticket("x"), output_type=Ticket).data, Ticket)
    assert_type(promptforge.run("p.md").data, Any)
    assert_type(promptforge.resume("r", output_type=Fields).data, Fields)
    assert_type((await promptforge.arun("p.md", output_type=list[Ticket])).data, list[Ticket])
    assert_type(loaded.run(output_type=Ticket).data, Ticket)
    async with runtime.stream("p.md", output_type=Ticket) as stream:
        assert_type(stream.result.data, Ticket)
    assert_type((await runtime.run("p.md", output_type=Ticket)).data, Ticket)
    return await runtime.run("p.md")
