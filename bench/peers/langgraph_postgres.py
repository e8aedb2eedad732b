"""Runs of three calls in LangGraph, with its PostgreSQL checkpointer. Prints how many it finishes a second.

Usage: BASE_URL ADDRESS RUNS AT_ONCE DURABILITY
"""

import asyncio
import sys
import time
import uuid
from typing import TypedDict

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, StateGraph
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

base, address, runs, at_once, durability = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), sys.argv[5]
model = ChatOpenAI(model="bench", base_url=base, api_key="none")


class State(TypedDict):
    text: str


async def ask(state):
    return {"text": (await model.ainvoke(state["text"])).content}


async def main():
    steps = StateGraph(State).add_sequence([(name, ask) for name in "abc"]).add_edge(START, "a")
    settings = {"autocommit": True, "row_factory": dict_row, "prepare_threshold": 0}
    async with AsyncConnectionPool(address, min_size=10, kwargs=settings) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        graph = steps.compile(saver)

        async def keep_running(numbers):
            for _ in numbers:
                thread = {"configurable": {"thread_id": str(uuid.uuid4())}}
                await graph.ainvoke({"text": "tides"}, thread, durability=durability)

        async def rate(count):
            numbers, started = iter(range(count)), time.perf_counter()
            await asyncio.gather(*(keep_running(numbers) for _ in range(at_once)))
            return count / (time.perf_counter() - started)

        await rate(at_once)
        print(await rate(runs))


asyncio.run(main())
