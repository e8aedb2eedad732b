"""Usage: BASE_URL chain|fanout COUNT"""

import asyncio
import sys

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

base, shape, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
agent = Agent(OpenAIChatModel("bench", provider=OpenAIProvider(base_url=base, api_key="none")))
slots = asyncio.Semaphore(64)


async def ask(topic):
    async with slots:
        return (await agent.run(f"Say something about {topic}.")).output


async def main():
    if shape == "fanout":
        return (await asyncio.gather(*map(ask, range(count))))[-1]
    topic = "tides"
    for _ in range(count):
        topic = await ask(topic)
    return topic


print(asyncio.run(main()))
