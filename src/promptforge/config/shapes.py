"""What `config.toml` may hold. The reader checks a file against these shapes, and the published schema is made of them.

To add a key, give it a line here and a field of the same name in `settings.py`, which holds its default. A new field of
`Limits` needs nothing here. Then run `python tests/docs/config_schema.py`.
"""

from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, defstruct

from promptforge.contract.limits import Limits
from promptforge.contract.setup import Thinking
from promptforge.models.providers import PROVIDERS, WIRES

LARGEST = 2**63 - 1
JSON_TABLE = "a table of JSON data"
OPTIONAL: Any = UNSET


def about(text: str) -> Meta:
    """What an editor shows for a key."""
    return Meta(extra_json_schema={"description": text})


# Each description ends the sentence "`KEY` must be ...".
Text = Annotated[str, Meta(description="a string")]
Name = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]+\Z", description="a string that is not empty")]
Names = Annotated[list[Name], Meta(description="a list of strings")]
Whole = Annotated[int, Meta(ge=0, le=LARGEST, description="a whole number, 0 or more")]
Count = Annotated[int, Meta(ge=1, le=LARGEST, description="a whole number, 1 or more")]
Seconds = Annotated[float, Meta(gt=0, le=LARGEST, description="a number above 0")]
Price = Annotated[float, Meta(ge=0, le=LARGEST, description="a number, 0 or more")]
Temperature = Annotated[float, Meta(ge=0, le=2, description="a number from 0 to 2")]
JsonTable = Annotated[dict[str, Any], Meta(description=JSON_TABLE)]
Url = Annotated[
    str, Meta(pattern=r"^(https?://[^\s/?#]|\$\{)\S*\Z", description="an address that starts with http:// or https://")
]
Replicas = Annotated[
    Url | Annotated[list[Url], Meta(min_length=1)],
    Meta(description="an address that starts with http:// or https://, or a list of them"),
]
Origins = Annotated[list[Url], Meta(description='a list of origins such as "http://127.0.0.1:8080"')]
Variable = Annotated[
    str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z", description="the name of an environment variable, not its value")
]
Variables = Annotated[list[Variable], Meta(description="a list of variable names")]
Environment = Annotated[dict[Variable, str], Meta(description="a table of variable names and strings")]
HeaderName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]+\Z")]
OneLine = Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f]*\Z")]
Headers = Annotated[dict[HeaderName, OneLine], Meta(description="a table of header names and one-line strings")]
Command = Annotated[list[str], Meta(min_length=1, description="a list of strings: the program, then its arguments")]
AllowedTools = Annotated[bool | Names, Meta(description="true, false or a list of tool names")]


class Table(Struct, forbid_unknown_fields=True):
    pass


if TYPE_CHECKING:  # these three are built from values, which a type checker cannot follow
    ProviderName = str
    WireName = str
    LimitsTable = Table
else:
    ProviderName = Literal[*PROVIDERS]
    WireName = Literal[*WIRES]
    LimitsTable = defstruct(
        "LimitsTable",
        [(limit.name, Seconds if limit.type is float else Count, limit.default) for limit in fields(Limits)],
        bases=(Table,),
    )


class PricesTable(Table):
    input: Price
    output: Price
    cached: Price = OPTIONAL
    cache_write: Price = OPTIONAL


class ModelTable(Table):
    provider: Annotated[
        ProviderName, about("Sets the address, key variable and wire format. Omit it for any OpenAI-compatible server.")
    ] = OPTIONAL
    model: Annotated[Name, about("The id sent to the provider. Default: the table's name.")] = OPTIONAL
    base_url: Annotated[Replicas, about("The address of the API, or a list of replicas.")] = OPTIONAL
    api_key_env: Annotated[Variable, about("The environment variable that holds the key.")] = OPTIONAL
    region: Annotated[Name, about("The region of Bedrock or Vertex. Default: the vendor's variable.")] = OPTIONAL
    project: Annotated[Name, about("The project of Vertex. Default: $GOOGLE_CLOUD_PROJECT.")] = OPTIONAL
    context: Annotated[Count, about("The context window, in tokens.")] = OPTIONAL
    thinking: Annotated[Thinking, about("Whether the model thinks before it answers.")] = OPTIONAL
    keywords: Annotated[Names, about("Matched against a role's keywords to choose its model.")] = OPTIONAL
    description: Annotated[Text, about("What a prompt sees in the role's handle.")] = OPTIONAL
    concurrency: Annotated[Count, about("The most requests in flight, over all replicas.")] = OPTIONAL
    temperature: Annotated[Temperature, about("Used where the prompt sets none.")] = OPTIONAL
    max_tokens: Annotated[Count, about("The output limit, where the prompt sets none.")] = OPTIONAL
    seed: Annotated[Whole, about("The sampling seed, for providers that take one.")] = OPTIONAL
    attempts: Annotated[Count, about("How often a round is tried. Default: 5, not counting waits.")] = OPTIONAL
    receive_seconds: Annotated[Seconds, about("The longest silence from the server.")] = OPTIONAL
    extra_body: Annotated[JsonTable, about("Merged into every request body.")] = OPTIONAL
    headers: Annotated[Headers, about("Sent with every request.")] = OPTIONAL
    wire: Annotated[WireName, about("The wire format, in place of the provider's own.")] = OPTIONAL
    prices: Annotated[PricesTable, about("Dollars per million tokens.")] = OPTIONAL
    fallback: Annotated[Names, about("The models to try, in order, when this one's provider fails.")] = OPTIONAL


class PluginTable(Table):
    python: Annotated[Name, about("A Python file whose public functions are the tools.")] = OPTIONAL
    lua: Annotated[Name, about("A Lua prelude.")] = OPTIONAL
    command: Annotated[Command, about("An MCP server to start: the program, then its arguments.")] = OPTIONAL
    url: Annotated[Url, about("The address of an MCP server.")] = OPTIONAL
    env: Annotated[Environment, about("Variables set for the command.")] = OPTIONAL
    pass_env: Annotated[Variables, about("Variables of yours that the command may see.")] = OPTIONAL
    headers: Annotated[Headers, about("Sent to the MCP server at `url`.")] = OPTIONAL
    api_key_env: Annotated[Variable, about("The variable that holds the bearer token for `url`.")] = OPTIONAL
    client_id: Annotated[Name, about("The OAuth client to sign in as, if one was registered beforehand.")] = OPTIONAL
    client_secret_env: Annotated[Variable, about("The variable that holds that client's secret.")] = OPTIONAL
    issuer: Annotated[Url, about("The authorization server with which that client is registered.")] = OPTIONAL
    redirect_uri: Annotated[Url, about("That client's registered loopback address, with a port.")] = OPTIONAL
    trusted: Annotated[bool, about("Whether the tools' output reaches the model unmarked.")] = OPTIONAL
    allow: Annotated[AllowedTools, about("The tools that a model may call without asking.")] = OPTIONAL
    ask: Annotated[AllowedTools, about("The tools that ask you first, whoever calls them.")] = OPTIONAL
    timeout_seconds: Annotated[Seconds, about("The longest one tool call may take.")] = OPTIONAL
    shared: Annotated[bool, about("Whether one MCP server may serve many runs, such as a batch's rows.")] = OPTIONAL


class WebTable(Table):
    allow: Annotated[Origins, about("Origins exempt from the scheme, port and address rules.")] = OPTIONAL
    search: Annotated[Literal["brave", "searxng"], about("The search provider.")] = OPTIONAL
    search_url: Annotated[Url, about("The search provider's address.")] = OPTIONAL
    search_key_env: Annotated[Variable, about("The variable that holds the search key.")] = OPTIONAL


class ConfigFile(Table):
    default: Annotated[Name, about("The model for roles that nothing else decides. Default: the first.")] = OPTIONAL
    embeddings: Annotated[Name, about("The model with which files are searched by meaning too.")] = OPTIONAL
    records: Annotated[str, about("The postgresql:// address of shared records. A project cannot set it.")] = OPTIONAL
    models: dict[str, ModelTable] = OPTIONAL
    roles: Annotated[dict[str, Name], about("The model of each role label or pipeline size.")] = OPTIONAL
    plugins: dict[str, PluginTable] = OPTIONAL
    web: WebTable = OPTIONAL
    limits: LimitsTable = OPTIONAL
