"""What the runs of one event loop share: the configuration, connections and threads."""

from collections.abc import Awaitable, Callable
from typing import Self

from promptforge.harness.stepper import Workers
from promptforge.models.client import ModelClient
from promptforge.settings import Config


class Runtime:
    def __init__(self, config: Config, confirm_download: Callable[[str], Awaitable[bool]] | None = None) -> None:
        self.config = config
        self.client = ModelClient(config.limits, confirm_download)
        self.workers = Workers()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self.workers.close()
        await self.client.close()
