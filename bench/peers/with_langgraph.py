"""With no checkpointer, and the chain as one node in a loop, which is its cheapest form.

Usage: BASE_URL chain|fanout COUNT
"""

import asyncio
import operator
import sys
from typing import Annotated, TypedDict

from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

base, shape, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
model = ChatOpenAI(model="bench", base_url=base, api_key="none")


class Chain(TypedDict):
    topic: str
    done: int


class Fanout(TypedDict):
    replies: Annotated[list, operator.add]


def link(state):
    return {"topic": model.invoke(f"Say something about {state['topic']}.").content, "done": state["done"] + 1}


async def arm(state):
    return {"replies": [(await model.ainvoke(f"Say something about {state['topic']}.")).content]}


if shape == "chain":
    graph = StateGraph(Chain).add_node("link", link).add_edge(START, "link")
    graph.add_conditional_edges("link", lambda state: "link" if state["done"] < count else END)
    print(graph.compile().invoke({"topic": "tides", "done": 0}, {"recursion_limit": count + 1})["topic"])
else:
    graph = StateGraph(Fanout).add_node("arm", arm).add_edge("arm", END)
    graph.add_conditional_edges(START, lambda _: [Send("arm", {"topic": n}) for n in range(count)])
    print(asyncio.run(graph.compile().ainvoke({"replies": []}, {"max_concurrency": 64}))["replies"][-1])
