import asyncio

import pytest
from support.prompts import prompt

from promptforge.config.settings import Config, PluginSpec
from promptforge.contract import events
from promptforge.contract.effects import Effect
from promptforge.contract.spec import RunSpec
from promptforge.formats import parse_program
from promptforge.jobs.admission import Admission, admission_for
from promptforge.jobs.data.rows import Row


def rows_admitted(text="x", calls=1, sent=1, admission=None):
    """When each row at once starts that many calls, of which the pacer lets `sent` go, and none ends."""
    admission = admission or Admission(fewest=8, most=512)

    async def fill():
        rows = 0
        while True:
            room = asyncio.ensure_future(admission.wait_for_room())
            await asyncio.sleep(0)
            if room.cancel():
                return rows
            rows += 1
            admission.row_started(Row({"text": text}))
            for number in range(calls):
                effect = Effect("0", number, "chat", {"messages": [{"role": "user", "content": text}]})
                admission.on_event(events.CallStarted(effect=effect, run=str(rows)))
                if number < sent:
                    admission.on_event(events.AttemptStarted(effect=effect, run=str(rows)))

    return asyncio.run(fill())


def test_rows_go_as_wide_as_their_calls_are_sent():
    assert rows_admitted() == 512


def test_rows_that_wait_for_the_pacer_or_make_no_call_stay_few():
    assert rows_admitted(sent=0) == rows_admitted(calls=100, sent=50) == rows_admitted(calls=0) == 8


def test_large_rows_stay_few():
    assert rows_admitted("x" * 5_000_000) == 8


@pytest.mark.parametrize(("is_shared", "rows"), [(False, 8), (True, 512)])
def test_rows_go_wide_only_if_they_share_their_mcp_server(is_shared, rows):
    config = Config(plugins={"acme/tools": PluginSpec(command=("server",), shared=is_shared)})
    program = parse_program(prompt("return args", front="plugins: [acme/tools]"), "p.md", config.limits)
    assert rows_admitted(admission=admission_for(RunSpec(program), config)) == rows
