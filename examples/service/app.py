"""A shop's support service. Start it in this folder with `uvicorn app:app`."""

import json
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

from fastapi import FastAPI, HTTPException
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel

import promptforge

HERE = Path(__file__).parent
CHAT, TRIAGE, REFUND = (promptforge.load(HERE / f"{name}.md") for name in ("chat", "triage", "refund"))

ORDERS = {"A-1729": {"item": "Teapot", "dollars": 34}}
LEDGER = Path("refunds.log")  # a tool's state in memory would not survive a restart

runtime = promptforge.Runtime()


@asynccontextmanager
async def lifespan(_):
    async with runtime:
        yield


app = FastAPI(lifespan=lifespan)


@app.exception_handler(promptforge.PromptError)
async def report_failure(_, error: promptforge.PromptError):
    if error.waiting:
        return JSONResponse({"status": "waiting"}, 202)
    is_a_conflict = error.kind == "Usage" or error.reason == "running"
    return JSONResponse({"error": error.message, "run": error.run}, 409 if is_a_conflict else 502)


class Turn(BaseModel):
    role: Literal["user", "assistant"]
    content: str


@app.post("/chat")
async def chat(history: list[Turn]):
    """Streams the next turn as JSON lines. A client that hangs up cancels the run."""

    async def lines():
        try:
            async with runtime.astream(CHAT, {"history": [turn.model_dump() for turn in history]}) as stream:
                async for event in stream:
                    if event.kind == "text":
                        yield json.dumps({"text": event.text}) + "\n"
                    elif event.kind == "retry":
                        yield json.dumps({"start_again": True}) + "\n"
        except promptforge.PromptError as error:  # the status has been sent already
            yield json.dumps({"error": error.message}) + "\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")


class Message(BaseModel):
    text: str


class Ticket(BaseModel):
    topic: Literal["delivery", "refund", "product", "other"]
    is_urgent: bool


@app.post("/triage")
async def triage(message: Message) -> Ticket:
    result = await runtime.arun(TRIAGE, {"message": message.text, "schema": Ticket.model_json_schema()})
    return Ticket.model_validate(result.data)


def find_order(order: str) -> dict:
    """Gives an order's item and price."""
    return ORDERS[order]


def refund(order: str) -> str:
    """Pays the order's price back to the customer."""
    with LEDGER.open("a") as ledger:
        print(order, ORDERS[order]["dollars"], file=ledger)
    return "refunded"


PLUGINS = {"shop/orders": promptforge.Plugin([find_order, refund], trusted=True, ask=["refund"])}


@app.put("/refunds/{order}")
async def request_refund(order: str, reason: Message):
    """Safe to send again: the run goes on from where it stopped, or gives its stored result."""
    if order not in ORDERS:
        raise HTTPException(404, "There is no such order.")
    arguments = {"order": order, "reason": reason.text}
    result = await runtime.arun(REFUND, arguments, plugins=PLUGINS, run_id=f"refund-{order}")
    return {"status": "done", "message": result.text}


@app.get("/approvals")
async def approvals():
    return {run.run_id: run.waiting for run in await runtime.aruns(None, waiting=True) if run.run_id}


class Decision(BaseModel):
    question: str  # the id of the one that was shown, so that a repeated request approves nothing more
    approved: bool
    reason: str | None = None  # for the model, with a refusal


@app.post("/approvals/{run_id}")
async def decide(run_id: str, decision: Decision):
    result = await runtime.aresume(
        run_id, answer=decision.approved, question=decision.question, reason=decision.reason, plugins=PLUGINS
    )
    return {"status": "done", "message": result.text}
