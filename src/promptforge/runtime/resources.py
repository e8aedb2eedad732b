"""What the runs of one event loop share: configuration, connections, threads and the journal."""

import asyncio
import os
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from promptforge.base.environment import environment_state
from promptforge.base.folders import data_folder
from promptforge.config.reader import LaidProjects, load_config, may_name_records, with_project
from promptforge.config.settings import RECORDS_VARIABLE, Config, ModelSpec
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.contract.spec import RunSpec, current_folder
from promptforge.cost.forecast import Sample
from promptforge.cost.prices import PriceList
from promptforge.journal.journal import Journal
from promptforge.models.client import ModelClient
from promptforge.models.nodes import Endpoints
from promptforge.plugins.session import SharedServers
from promptforge.redaction.secrets import Secrets, secrets_of
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.routes import Routes, routes_for
from promptforge.runtime.threads import Workers
from promptforge.system.processes import Watchdog

if TYPE_CHECKING:
    from promptforge.documents.search.shelf import Shelf
    from promptforge.runtime.deferred.pool import Pool
    from promptforge.runtime.reuse import SharedReplies

T = TypeVar("T")
ConfirmDownload = Callable[[str], Awaitable[bool]]

_MOST_CACHED = 32


class Resources:
    def __init__(self, config: Config | None, confirm_download: ConfirmDownload | None) -> None:
        self.workers = Workers()
        self.servers = SharedServers()
        self.watchdog = Watchdog()
        self.journal = Journal(data_folder(), self._records_address)  # opened on first use
        self.connection_permits = asyncio.Semaphore(_most_connections())
        self._endpoints: Endpoints = {}
        self.prices = PriceList()
        self.samples: dict[Hashable, Sample] = defaultdict(Sample)  # by a call's place and model
        self.resting: dict[ModelSpec, float] = {}  # until when each model that failed goes behind its fallbacks
        self._given_config = config
        self._cache: dict[Hashable, Any] = {}
        self._cache_config: Config | None = None
        self._cache_environment: object = None
        self._projects: LaidProjects = {}
        self._confirm_download = confirm_download
        self._clients: dict[tuple[int, float], ModelClient] = {}
        self._pool: Pool | None = None

    @cached_property
    def config(self) -> Config:
        return self._given_config or load_config(None)

    def _records_address(self) -> str | None:
        """Local records can be looked at whatever is wrong with the configuration."""
        try:
            return os.environ.get(RECORDS_VARIABLE) or self.config.records
        except PromptError:
            if may_name_records():
                raise
            return None

    def config_for(self, spec: RunSpec, hooks: Hooks) -> Config:
        """With the program's project and the caller's own Plugins. A resumed run keeps the files that it began with."""
        is_ours = spec.config is None or (self._given_config and self._given_config.path == spec.config)
        config = hooks.config or (self.config if is_ours else load_config(spec.config))
        if not config.is_final:
            config = self.with_project(config, spec.project_folder())
        if hooks.models:
            config = replace(config, models={**config.models, **hooks.models})
        return replace(config, plugins={**config.plugins, **hooks.plugins}) if hooks.plugins else config

    def with_project(self, config: Config, folder: str | Path) -> Config:
        return with_project(config, folder, self._projects)

    @cached_property
    def indexes(self) -> "Shelf":
        from promptforge.documents.search.shelf import Shelf

        return Shelf(data_folder())

    @cached_property
    def replies(self) -> "SharedReplies":
        from promptforge.runtime.reuse import SharedReplies

        return SharedReplies(self.journal)

    def secrets(self, config: Config, models: Iterable[ModelSpec]) -> Secrets:
        own_models = tuple(models)
        return self._cached(config, own_models, partial(secrets_of, config, own_models))

    def routes(self, spec: RunSpec, config: Config) -> Routes:
        if spec.vibe_config:  # that file may have changed
            return routes_for(spec, config)
        choice = spec.program, spec.models, spec.embeddings, spec.folder or current_folder()
        return self._cached(config, choice, partial(routes_for, spec, config))

    def _cached(self, config: Config, key: Hashable, find: Callable[[], T]) -> T:
        """For what a job's rows have in common, while the configuration and the environment stay as they are."""
        environment = environment_state()
        if (
            config is not self._cache_config
            or environment != self._cache_environment
            or len(self._cache) > _MOST_CACHED
        ):
            self._cache, self._cache_config, self._cache_environment = {}, config, environment
        if key not in self._cache:
            self._cache[key] = find()
        found: T = self._cache[key]
        return found

    def deferred_pool(self) -> "Pool":
        from promptforge.runtime.deferred.pool import Pool

        self._pool = self._pool or Pool(self.journal.database)
        return self._pool

    def client(self, limits: Limits) -> ModelClient:
        key = limits.response_bytes, limits.receive_seconds
        if key not in self._clients:
            self._clients[key] = ModelClient(limits, self._confirm_download, self._endpoints)
        return self._clients[key]

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()
        self.workers.close()
        self.watchdog.close()
        self.journal.close()
        await self.journal.wait_closed()
        await self.servers.close()
        for client in self._clients.values():
            await client.close()


def _most_connections() -> int:
    """A third of the files that the process may open. The rest is for idle connections, tools and the program."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if allowed == resource.RLIM_INFINITY else max(1, allowed // 3)
