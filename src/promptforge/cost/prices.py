"""What a model costs, and its window where a list knows it.

Configured prices win. Otherwise they come from the list inside `genai-prices`, which is never updated over the network.
It takes 0.4 s to import, so it is loaded in another thread, and only for a model that it may know.
A run needs its models' windows before it can start, so those are kept in a small file in the user's cache folder.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from promptforge.base.atomic import replace_file
from promptforge.base.folders import cache_folder
from promptforge.base.threads import in_thread
from promptforge.config.settings import ModelSpec, Prices
from promptforge.contract.chat import TERMS, Usage
from promptforge.models.providers import PROVIDERS, addresses

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# What the list calls our providers. Azure is left out: its model id is a deployment's name, which proves nothing.
_LISTED_AS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "gemini": "google",
    "vertex": "google",
    "bedrock": "aws",
    "openrouter": "openrouter",
    "deepseek": "deepseek",
    "kimi": "moonshotai",
    "zhipu": "zhipuai",
    "zai": "zai",
    "groq": "groq",
    "mistral": "mistral",
    "together": "together",
    "xai": "x-ai",
}
_RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")  # in the order of `Prices`
_USUAL_TERMS = ("auto", "default", "standard", "standard_only", "on_demand")
_DEFERRED_SHARE = 0.5  # of the price, where the list has none for batches
# Claude costs more where the place of its inference is chosen, from version 4.5 on Vertex. The list leaves this out.
# https://platform.claude.com/docs/en/about-claude/pricing, January 2027
_REGIONAL_FACTOR = 1.1
_CLAUDE_WITH_REGIONAL_PRICES = r"claude-[a-z]+-(4-[5-9]|[5-9])\b"
_BYTES_PER_IMAGE = 4000  # of text that would cost as much


class PriceList:
    """The listings that one event loop has looked up."""

    def __init__(self) -> None:
        self._listings: dict[ModelSpec, ModelInfo | None] = {}
        self._loading: dict[ModelSpec, asyncio.Task[None]] = {}
        self._windows: dict[str, int | None] = {}

    def may_list(self, model: ModelSpec) -> bool:
        return _list_name(model) is not None

    def lacks(self, model: ModelSpec) -> bool:
        """Whether `prices` has to wait for `load`."""
        return model.prices is None and model not in self._listings and self.may_list(model)

    def start_loading(self, model: ModelSpec) -> asyncio.Task[None]:
        if model not in self._loading:
            self._loading[model] = asyncio.create_task(self._load(model))
        return self._loading[model]

    async def load(self, model: ModelSpec) -> None:
        if model not in self._listings and self.may_list(model):
            await asyncio.shield(self.start_loading(model))  # other rounds may be waiting for it too

    def prices(
        self, model: ModelSpec, input_tokens: int = 0, is_deferred: bool = False, terms: Mapping[str, str] = {}
    ) -> Prices | None:
        """Listed ones may depend on the date, the hour, the size of the request and the `terms` of its reply."""
        listing = self._listings.get(model)
        if model.prices or not listing:
            return model.prices.times(_DEFERRED_SHARE) if model.prices and is_deferred else model.prices
        terms = {name: str(model.extra_body[name]) for name in TERMS if name in model.extra_body} | dict(terms)
        factor = _REGIONAL_FACTOR if terms.pop("inference_geo", None) == "us" or _is_regional(model) else 1
        context = {name: value for name, value in terms.items() if value not in _USUAL_TERMS}
        listed = [variant.when for variant in listing.price_variants or ()]
        if is_deferred:
            context = {"processing": "batch"}
            factor *= 1 if context in listed else _DEFERRED_SHARE
        elif any({name: value} not in listed for name, value in context.items()):
            return None
        rates = vars(listing.get_prices(datetime.now(UTC), context))
        input, output, *cache = (_rate(rates.get(f"{name}_mtok"), input_tokens) for name in _RATES)
        if model.is_for_embeddings:
            output = 0
        if input is None or output is None:
            return None
        prices = Prices(input, output, *cache)
        return prices if factor == 1 else prices.times(factor)

    async def window(self, model: ModelSpec) -> int | None:
        """Loads the list only if this version of it was never asked about the model."""
        if not self.may_list(model):
            return None
        key = f"{_list_name(model)}:{model.model}"
        if key not in self._windows:
            self._windows |= _cached_windows()
        if key not in self._windows:
            await self.load(model)
            if key not in self._windows:  # another run may have waited too
                listing = self._listings[model]
                self._windows[key] = listing.context_window if listing else None
                _cache_windows(self._windows)
        return self._windows[key]

    async def _load(self, model: ModelSpec) -> None:
        self._listings[model] = await in_thread(_look_up, model)


def add_cost(usage: Usage, prices: Prices) -> None:
    """Adds the cost, unless the provider gave it, and what its cache saved. Writing to a cache saves less than 0."""
    if "input_tokens" not in usage or "output_tokens" not in usage:
        return
    saving = 0.0
    if prices.cached is not None:
        saving += usage.get("cached_tokens", 0) * (prices.input - prices.cached)
    if prices.cache_write is not None:
        saving += usage.get("cache_write_tokens", 0) * (prices.input - prices.cache_write)
    if long_writes := usage.get("long_cache_write_tokens"):
        saving -= long_writes * ((prices.long_cache_write or 2 * prices.input) - (prices.cache_write or prices.input))
    if saving:
        usage["cache_saving"] = saving / 1e6
    if "cost" not in usage:
        input_tokens = usage["input_tokens"] + usage.get("compaction_input_tokens", 0)
        output_tokens = usage["output_tokens"] + usage.get("compaction_output_tokens", 0)
        usage["cost"] = max(0.0, cost_of(input_tokens, output_tokens, prices) - saving / 1e6)


def cost_of(input_tokens: float, output_tokens: float, prices: Prices) -> float:
    """With nothing cached."""
    return (input_tokens * prices.input + output_tokens * prices.output) / 1e6


def size_of(request: Mapping[str, Any]) -> int:
    """About how many bytes of text the model reads."""
    if "messages" not in request:  # it is for embeddings
        return int(request["bytes"])
    size = len(str(request.get("tools", ""))) + len(str(request.get("schema", "")))
    for message in request["messages"]:
        content = message["content"]
        for part in [{"text": content}] if isinstance(content, str) else content:
            size += len(part["text"].encode(errors="replace")) if "text" in part else _BYTES_PER_IMAGE
        for call in message.get("tool_calls", ()):
            size += len(str(call["arguments"]))
    return size


@lru_cache(maxsize=256)
def _list_name(model: ModelSpec) -> str | None:
    """None at any address but the provider's own, since a gateway or a look-alike sets its own prices."""
    if model.provider not in _LISTED_AS:
        return None
    own_origin = PROVIDERS[model.provider].base_url.split("/")[:3]
    return _LISTED_AS[model.provider] if all(url.split("/")[:3] == own_origin for url in model.base_urls) else None


@lru_cache(maxsize=256)
def _is_regional(model: ModelSpec) -> bool:
    if model.provider != "vertex" or not re.search(_CLAUDE_WITH_REGIONAL_PRICES, model.model):
        return False
    return not addresses(model)[0].endswith("/locations/global")


def _look_up(model: ModelSpec) -> ModelInfo | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model.model, None, _list_name(model), None)[1]
    except LookupError:
        return None


def _cached_windows() -> dict[str, int | None]:
    try:
        return msgspec.json.decode(_windows_file().read_bytes(), type=dict[str, int | None])
    except (OSError, ValueError):
        return {}


def _cache_windows(windows: dict[str, int | None]) -> None:
    with suppress(OSError):  # a cache that cannot be written only costs time
        path = _windows_file()
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, msgspec.json.encode(windows))


def _windows_file() -> Path:
    """Named for the list's version, as its installed folder is. `importlib.metadata` would slow every start."""
    package = find_spec("genai_prices")
    assert package and package.origin
    for installed in Path(package.origin).parent.parent.glob("genai_prices-*.dist-info"):
        return cache_folder() / "windows" / f"{installed.stem}.json"
    raise FileNotFoundError("the version of genai-prices is unknown")


def _rate(listed: Any, input_tokens: int) -> float | None:
    """A tier's rate applies to all the tokens of a request that is over its start."""
    if not hasattr(listed, "tiers"):
        return None if listed is None else float(listed)
    return float(next((tier.price for tier in reversed(listed.tiers) if input_tokens > tier.start), listed.base))
