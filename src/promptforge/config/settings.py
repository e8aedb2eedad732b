"""The user's configuration, once read."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple

from promptforge.contract.limits import Limits
from promptforge.contract.setup import Thinking

RECORDS_VARIABLE = "PROMPTFORGE_RECORDS"  # it overrides `records`


class Prices(Struct, frozen=True):
    """Dollars per million tokens."""

    input: float
    output: float
    cached: float | None = None  # input read from the provider's cache; None means the price of `input`
    cache_write: float | None = None
    long_cache_write: float | None = None  # for an hour; None means twice the price of `input`

    @property
    def dearest_input(self) -> float:
        return max(self.input, self.cache_write or 0)

    def times(self, factor: float) -> "Prices":
        return Prices(*(price and price * factor for price in astuple(self)))


@dataclass(frozen=True, slots=True, eq=False)
class ModelSpec:
    name: str
    model: str  # the id sent
    provider: str | None = None
    base_urls: tuple[str, ...] = ()  # replicas; none means the provider's own address
    api_key_env: str | None = None
    api_key: str | None = field(default=None, repr=False)  # only a Vibe Action configuration holds one
    context: int | None = None
    thinking: Thinking = "switchable"
    keywords: tuple[str, ...] = ()
    description: str = ""
    concurrency: int | None = None
    temperature: float | None = None  # these three apply where a request sets none
    max_tokens: int | None = None
    seed: int | None = None
    attempts: int | None = None  # as the user gave it, which counts every request
    usual_attempts: int = 5  # otherwise. Being told to wait uses none of these
    receive_seconds: float | None = None
    extra_body: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    wire: str | None = None  # in place of the provider's own format
    prices: Prices | None = None
    fallback: tuple[str, ...] = ()  # names of models
    implicit: bool = False  # nobody chose this model, so it is not downloaded unasked
    region: str | None = None  # of Bedrock or Vertex
    project: str | None = None  # of Vertex
    function: Callable[[Any], Awaitable[object]] | None = None  # gives the replies, in place of a server
    key_names: dict[str, str] = field(default_factory=dict)  # for our keys, where its file calls them otherwise

    @property
    def is_for_embeddings(self) -> bool:
        return self.wire in ("embeddings", "ollama_embeddings")

    def key_name(self, key: str) -> str:
        """A key of the model's table as its own file has it, quoted for a message."""
        return f"`{self.key_names.get(key, key)}`"


@dataclass(frozen=True, slots=True)
class PluginSpec:
    """One of `python`, `functions`, `command` and `url` gives the tools; `lua` gives a prelude."""

    python: Path | None = None
    functions: Sequence[Callable[..., Any]] = ()  # from the Python API
    lua: Path | None = None
    command: tuple[str, ...] = ()
    url: str | None = None
    folder: Path | None = None  # the configuration's folder, where a command starts
    env: dict[str, str] = field(default_factory=dict, repr=False)
    pass_env: tuple[str, ...] = ()  # variables of ours that the command may see
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    api_key_env: str | None = None  # holds the bearer token for `url`
    client_id: str | None = None  # these four are of an OAuth client that was registered beforehand
    client_secret_env: str | None = None
    issuer: str | None = None
    redirect_uri: str | None = None
    trusted: bool = False
    allow: bool | tuple[str, ...] | None = None  # the tools that a model may call unasked; None: all Python ones
    ask: bool | tuple[str, ...] = False  # the tools that ask first, whoever calls them
    timeout_seconds: float | None = None  # None: 120 for an MCP server, and no limit for Python
    shared: bool = False  # one MCP server may serve all the runs of a runtime

    @property
    def has_key(self) -> bool:
        """Whether the configuration itself authorizes the requests to `url`, so that OAuth does not."""
        has_password = "@" in (self.url or "").partition("://")[2].partition("/")[0]
        return bool(self.api_key_env) or has_password or "authorization" in map(str.lower, self.headers)


class WebSettings(Struct, frozen=True):
    allow: tuple[str, ...] = ()  # origins exempt from the scheme, port and address rules
    search: Literal["brave", "searxng"] | None = None
    search_url: str | None = None
    search_key_env: str = "BRAVE_API_KEY"


@dataclass(frozen=True, slots=True)
class Config:
    path: Path | None = None
    default: str | None = None
    embeddings: str | None = None
    models: dict[str, ModelSpec] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    plugins: dict[str, PluginSpec] = field(default_factory=dict)
    web: WebSettings = field(default_factory=WebSettings)
    limits: Limits = field(default_factory=Limits)
    concurrency: int | None = None  # that of `limits`, if the user wrote one
    records: str | None = field(default=None, repr=False)  # a PostgreSQL address, which may hold a password
    project: Path | None = None  # the `promptforge.toml` that is laid over the file at `path`
    is_final: bool = False  # its project, or the lack of one, is settled, and none is looked for
