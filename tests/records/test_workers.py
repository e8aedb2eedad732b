"""The threads that run Lua, with the work of many runs handed over together."""

import asyncio
import random
import threading
from functools import partial

import pytest

from promptforge.runtime.threads import Work, Workers


@pytest.mark.parametrize("seed", range(10))
def test_stuck_work_holds_up_no_other_and_each_runs_once_unless_cancelled(seed):
    choose, calls, release = random.Random(seed), [], threading.Event()
    kinds = choose.choices(["quick", "failing", "stuck", "cancelled"], [12, 2, 1, 2], k=60)

    def function(number):
        calls.append(number)
        if kinds[number] == "stuck":
            release.wait()
        if kinds[number] == "failing":
            raise ValueError(number)
        return number

    async def one(workers, number):
        await workers.start(work := Work(partial(function, number)))
        if work.thread:
            assert await work.thread.ends_within(60)
            workers.give_back(work.thread)
        try:
            return work.result()
        except ValueError as error:
            return error.args[0]

    async def main():
        workers = Workers()
        workers.run_count = len(kinds)
        tasks = [asyncio.create_task(one(workers, number)) for number in range(len(kinds))]
        await asyncio.sleep(0)
        for task, kind in zip(tasks, kinds, strict=True):
            if kind == "cancelled":
                task.cancel()
        await asyncio.wait([task for task, kind in zip(tasks, kinds, strict=True) if kind != "stuck"])
        release.set()
        await asyncio.wait(tasks)
        workers.close()
        return [task.result() for task in tasks if not task.cancelled()]

    wanted = [number for number, kind in enumerate(kinds) if kind != "cancelled"]
    assert asyncio.run(main()) == sorted(calls) == wanted
