"""Runs a batch on each of six rough providers, over loopback and under default settings. Usage: [--peers VENV]

Times are of the whole process, over the least that the provider allows. The six run side by side, as they mostly wait.
The status is 1 if one of ours misses its goal.
"""

import argparse
import asyncio
import json
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from providers import rough
from rig import HERE, PROMPTFORGE, Rig, print_table, prompt

MOST_REFUSED = 0.1
OURS = [PROMPTFORGE, "batch", "row.md", "rows.jsonl", "--out", "results.jsonl"]
MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude-sonnet-4-5",
    "content": [{"type": "text", "text": "ok"}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 20, "output_tokens": 1},
}
EVENTS = [
    {"type": "message_start", "message": MESSAGE | {"content": [], "stop_reason": None}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "ok"}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
    {"type": "message_stop"},
]
STREAM = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in EVENTS)
ERRORS = {429: "rate_limit_error", 529: "overloaded_error"}


@asynccontextmanager
async def served(provider, first_request):
    """Gives the origin at which the provider speaks Anthropic's Messages. Each reply comes whole."""
    began = []

    async def answer(request):
        body = await request.json()
        if not began:
            began.append(time.monotonic())
            first_request.set()
        row = provider.rows[provider.counts["taken"] % len(provider.rows)]
        status, headers = provider.judge(row, time.monotonic() - began[0])
        if status != 200:
            error = {"type": ERRORS.get(status, "api_error"), "message": "Not now."}
            return web.json_response({"type": "error", "error": error}, status=status, headers=headers)
        await provider.work(row, lambda: asyncio.sleep(0))
        if body.get("stream"):
            return web.Response(text=STREAM, headers=headers, content_type="text/event-stream")
        return web.json_response(MESSAGE, headers=headers)

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def measure(provider, command, first_request):
    """The job's time over the least, and the share of its requests that met a limit. None if it did not finish."""
    with tempfile.TemporaryDirectory() as folder:
        async with served(provider, first_request) as origin:
            bench = Rig(Path(folder), f"{origin}/v1")
            model = f'provider = "anthropic"\nmodel = "{MESSAGE["model"]}"\nbase_url = "{bench.base}"'
            bench.write("config.toml", f'[models.bench]\n{model}\napi_key_env = "ANTHROPIC_API_KEY"\n')
            bench.write("row.md", prompt("return models.infer(args)"))
            bench.write("rows.jsonl", "".join(f'"row {n}"\n' for n in range(len(provider.rows))))
            bench.env |= {"ANTHROPIC_API_KEY": "none", "ANTHROPIC_BASE_URL": origin}
            started = time.monotonic()
            quiet = dict.fromkeys(["stdin", "stdout", "stderr"], asyncio.subprocess.DEVNULL)
            process = await asyncio.create_subprocess_exec(*command, cwd=folder, env=bench.env, **quiet)
            status = await process.wait()
            first_request.set()
            if not status and provider.counts["taken"] >= len(provider.rows):
                ratio = (time.monotonic() - started) / provider.least_seconds(len(provider.rows))
                return ratio, provider.counts["refused"] / provider.counts.total()
    return None


async def measure_all(command):
    """A job needs the processor most as it starts, so two never start together."""
    jobs = []
    for provider, _ in rough().values():
        first_request = asyncio.Event()
        jobs.append(asyncio.create_task(measure(provider, command, first_request)))
        await first_request.wait()
        await asyncio.sleep(3)
    return await asyncio.gather(*jobs)


def cells(result):
    return [f"{result[0]:.2f}", f"{result[1]:.1%}"] if result else ["unfinished", ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, help="an environment that has peers/requirements.txt")
    commands = {"promptforge": OURS}
    if peers := parser.parse_args().peers:
        commands["Inspect AI"] = [peers.absolute() / "bin" / "python", HERE / "peers" / "rows_inspect.py"]
    results = [asyncio.run(measure_all(command)) for command in commands.values()]
    goals = {name: goal for name, (_, goal) in rough().items()}
    print("Rough providers: the time over the least possible\n")
    rows = zip(goals.items(), *results, strict=True)
    print_table(
        ["", "Goal", *(title for name in commands for title in (name, "Refused"))],
        ([name, str(goal), *(cell for result in both for cell in cells(result))] for (name, goal), *both in rows),
    )
    for (name, goal), ours in zip(goals.items(), results[0], strict=True):
        if not ours or ours[0] > goal or ours[1] >= MOST_REFUSED:
            raise SystemExit(f"Missed the goal: {name}")


if __name__ == "__main__":
    main()
