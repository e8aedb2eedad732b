"""Stored runs open in the viewer, with their sections."""

import asyncio

from stored.expected import each_format, expected_of

from promptforge.journal.listing import Filter
from promptforge.runtime.runtime import Runtime
from promptforge.view.records import Records
from promptforge.view.run_list import Window


@each_format
def test_every_run_opens_in_the_viewer(site, fixtures):
    async def check():
        async with Runtime() as runtime:
            await runtime.journal.latest(1)
            records = Records(runtime)
            for run in expected_of(fixtures)["runs"].values():
                view = await records.view(run["id"], 60)
                outline = view.outline()
                titles = {view.details.of_row(row)["title"] for row, *_ in outline["rows"]}
                assert titles >= {step["name"] for step in run["shown"]["steps"] if step["kind"] == "section"}
                assert outline["summary"]["status"] == run["shown"]["status"]
                [listed] = records.run_list.page(Filter(text=run["id"]), Window())["entries"]
                assert listed["calls"] == run["shown"]["usage"]["calls"]

    asyncio.run(check())
