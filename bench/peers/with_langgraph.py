"""The chain is one node in a loop, which is LangGraph's cheapest form of it.

Usage: BASE_URL chain|fanout COUNT [checkpoints]
"""

import asyncio
import operator
import sys
import uuid
from contextlib import nullcontext
from typing import Annotated, TypedDict

from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

base, shape, count, checkpoints = sys.argv[1], sys.argv[2], int(sys.argv[3]), bool(sys.argv[4:])
if checkpoints:
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

model = ChatOpenAI(model="bench", base_url=base, api_key="none")
settings = {"recursion_limit": count + 1, "max_concurrency": 64, "configurable": {"thread_id": str(uuid.uuid4())}}


class Chain(TypedDict):
    topic: str
    done: int


class Fanout(TypedDict):
    replies: Annotated[list, operator.add]


def link(state):
    return {"topic": model.invoke(f"Say something about {state['topic']}.").content, "done": state["done"] + 1}


async def arm(state):
    return {"replies": [(await model.ainvoke(f"Say something about {state['topic']}.")).content]}


def chain():
    graph = StateGraph(Chain).add_node("link", link).add_edge(START, "link")
    graph.add_conditional_edges("link", lambda state: "link" if state["done"] < count else END)
    with SqliteSaver.from_conn_string("langgraph.db") if checkpoints else nullcontext() as saver:
        return graph.compile(saver).invoke({"topic": "tides", "done": 0}, settings)["topic"]


async def fanout():
    graph = StateGraph(Fanout).add_node("arm", arm).add_edge("arm", END)
    graph.add_conditional_edges(START, lambda _: [Send("arm", {"topic": n}) for n in range(count)])
    async with AsyncSqliteSaver.from_conn_string("langgraph.db") if checkpoints else nullcontext() as saver:
        return (await graph.compile(saver).ainvoke({"replies": []}, settings))["replies"][-1]


print(chain() if shape == "chain" else asyncio.run(fanout()))
