"""The floor: nothing but the HTTP calls. Usage: BASE_URL chain|fanout COUNT"""

import asyncio
import json
import sys

import aiohttp

base, shape, count = sys.argv[1], sys.argv[2], int(sys.argv[3])


async def ask(session, topic):
    body = {"model": "bench", "messages": [{"role": "user", "content": f"Say something about {topic}."}]}
    async with session.post(f"{base}/chat/completions", json=body) as response:
        return json.loads(await response.read())["choices"][0]["message"]["content"]


async def main():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=64)) as session:
        if shape == "fanout":
            return (await asyncio.gather(*(ask(session, n) for n in range(count))))[-1]
        topic = "tides"
        for _ in range(count):
            topic = await ask(session, topic)
        return topic


print(asyncio.run(main()))
