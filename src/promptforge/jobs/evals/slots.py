"""Names the slots of an eval's runs, and the versions that fill them. `trials.py` says how they are used."""

import os
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from promptforge.config.settings import Config
from promptforge.contract.spec import RunSpec
from promptforge.jobs import identity
from promptforge.jobs.rows import Row, digest
from promptforge.runtime.routes import routes_for


def group_of(eval_path: Path) -> str:
    """Starts the key of every run of this eval file."""
    return f"eval-{digest(os.path.realpath(eval_path)):016x}"


class RowNames:
    """A row is known by what its run is given, so it may move, and its other columns may change."""

    def __init__(self, digests: Iterable[int]) -> None:
        self._repeated = {first for first, second in pairwise(sorted(digests)) if first == second}
        self._seen: Counter[int] = Counter()

    def take(self, row_digest: int) -> tuple[int, int]:
        """Equal rows are told apart by their order, so that each is a sample of its own."""
        if row_digest not in self._repeated:
            return row_digest, 1
        self._seen[row_digest] += 1
        return row_digest, self._seen[row_digest]


def configured_for_eval(spec: RunSpec, config: Config) -> identity.Uses:
    """Unlike in a batch, addresses count: servers may be just what is being compared."""
    uses = identity.configured(spec, config)
    uses |= {f"role {role}": model.hash for role, model in routes_for(spec, config).binding.items()}
    if addresses := [plugin.url for plugin in identity.plugins_of(spec, config) if plugin.url]:
        uses["servers"] = f"{digest(addresses):016x}"
    return uses


class Slot(NamedTuple):
    name: str
    version: int  # that is wanted in it
    configured: identity.Uses  # the part of the version that comes from the configuration

    def key(self, generation: int) -> str:
        return f"{self.name}:{generation}-{self.version:016x}"


def generation_of(key: str) -> int:
    return int(key.rpartition(":")[2].partition("-")[0])


class Version:
    """A digest of all that the result of a variant or a judge depends on, beside its slot."""

    def __init__(self, shared: RunSpec, configured: identity.Uses) -> None:
        self._configured = configured
        uses = identity.shared_files(shared) | configured
        self._shared = digest(identity.options_digest(shared), sorted(uses.items()))
        self._row_files = identity.RowFiles(shared, ())

    def slot(self, name: str, row: Row) -> Slot:
        return Slot(name, digest(self._shared, row.digest(), self._row_files.digest_now(row)), self._configured)
