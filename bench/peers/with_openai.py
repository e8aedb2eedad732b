"""Usage: BASE_URL chain|fanout COUNT"""

import asyncio
import sys

from openai import AsyncOpenAI, OpenAI

base, shape, count = sys.argv[1], sys.argv[2], int(sys.argv[3])


def request(topic):
    return {"model": "bench", "messages": [{"role": "user", "content": f"Say something about {topic}."}]}


def chain():
    client, topic = OpenAI(base_url=base, api_key="none"), "tides"
    for _ in range(count):
        topic = client.chat.completions.create(**request(topic)).choices[0].message.content
    return topic


async def fanout():
    client, slots = AsyncOpenAI(base_url=base, api_key="none"), asyncio.Semaphore(64)

    async def ask(topic):
        async with slots:
            return (await client.chat.completions.create(**request(topic))).choices[0].message.content

    return (await asyncio.gather(*map(ask, range(count))))[-1]


print(chain() if shape == "chain" else asyncio.run(fanout()))
