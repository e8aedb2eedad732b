"""Turns a wire's request into a cloud's: its URL, its credentials and the few fields that differ."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from urllib.parse import quote

from promptforge.contract.errors import install_hint
from promptforge.models.clouds import addresses
from promptforge.models.clouds.credentials import Aws, Credentials, Entra, Google, Grant, Vendor
from promptforge.models.failures import CREDENTIALS, NO_ACCESS, NoKey, RoundError, masked
from promptforge.models.network import shown
from promptforge.models.nodes import Node
from promptforge.models.providers import Body
from promptforge.models.transport import Route, Transport
from promptforge.redaction.secrets import Secrets

# Each cloud's name for version 2023-06-01 of the Messages API, which is the one that our wire speaks.
# From Claude's examples in awsdocs/aws-doc-sdk-examples, and Anthropic's page on Vertex, read in January 2027.
# The `anthropic` SDK, 2.25, sends both clouds the later version 2026-10-21 instead.
_ANTHROPIC_VERSIONS = {"bedrock": "bedrock-2023-05-31", "vertex": "vertex-2023-10-16"}
_PERMISSIONS = {
    "azure": "the role Cognitive Services OpenAI User on the resource",
    "bedrock": "the permission bedrock:InvokeModelWithResponseStream, and access to the model in this region",
    "vertex": "the role Vertex AI User, and the model enabled in the project",
}


class Clouds:
    """The clouds of one client. Models that sign in the same way share their credentials."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._credentials: dict[tuple[str, str], Credentials] = {}
        self._models: dict[Node, CloudModel] = {}

    def model(self, node: Node) -> "CloudModel":
        """Raises `NoKey` if the user has something left to set up."""
        if node not in self._models:
            try:
                if not node.address:
                    addresses.cloud_addresses(node.spec)
                route = self._transport.route(_url(node), _headers(node))
                self._models[node] = CloudModel(node, route, self._credentials_of(node), _unwrapper(node))
            except addresses.NoAddress as missing:
                raise NoKey(missing.reason, hint=missing.hint) from None
        return self._models[node]

    def _credentials_of(self, node: Node) -> Credentials | None:
        """None if a key or a header of the user's does the job."""
        spec = node.spec
        if node.key or {"authorization", "api-key"} & {name.lower() for name in spec.headers}:
            return None
        if not addresses.is_vendors_own(spec, node.address):
            message = f"your cloud credentials are not sent to {shown(node.address)}, which is not the vendor's"
            key, variable = spec.key_name("api_key_env"), addresses.endpoint_variable(spec)
            hint = f"name a key in {key}, or put the address in {variable} to trust it"
            raise NoKey(message, hint=hint)
        vendor: Vendor
        if spec.provider == "azure":
            audience = addresses.entra_scope(node.address)
            vendor = Entra(audience)
        elif spec.provider == "bedrock":
            audience = addresses.aws_region(spec, node.address)
            vendor = Aws(audience)
        else:
            audience, vendor = "", Google()
        return self._credentials.setdefault((vendor.name, audience), Credentials(vendor))


Unwrap = Callable[[bytes], bytes]


@dataclass(frozen=True, slots=True)
class CloudModel:
    """One model at one address of a cloud."""

    node: Node
    route: Route  # without the credentials that change
    credentials: Credentials | None
    new_unwrap: Callable[[], Unwrap] | None

    async def prepare(self, body: Body, encode: Callable[[Body], bytes]) -> "CloudRequest":
        """The request of one attempt. Call it last: a signature covers the body, and lasts for only minutes."""
        data = encode(_reshaped(self.node, body))
        unwrap = self.new_unwrap() if self.new_unwrap else None
        if not self.credentials:
            return CloudRequest(self, self.route, data, unwrap)
        grant = await self.credentials.current()
        headers = self.route.options["headers"]
        headers = headers | grant.authorize(str(self.route.url), headers, data)
        route = replace(self.route, options=self.route.options | {"headers": headers})
        return CloudRequest(self, route, data, unwrap, grant, self.credentials.renewals)


@dataclass(frozen=True, slots=True, repr=False)
class CloudRequest:
    model: CloudModel
    route: Route
    data: bytes
    unwrap: Unwrap | None  # for the reply's bytes, on their way to the wire's reader
    grant: Grant | None = None
    renewals: int = 0

    def note_failure(self, error: RoundError) -> bool:
        """Hides the credentials in the error, and says whether to send the request again with new ones."""
        credentials = self.model.credentials
        if not (self.grant and credentials):
            return False
        error.detail = error.detail and masked(error.detail, Secrets(self.grant.secrets))
        if error.phrase != CREDENTIALS:
            return False
        needed = _PERMISSIONS[self.model.node.spec.provider or ""]
        error.hint = f"check that your {credentials.vendor.name} sign-in is current, and that it has {needed}"
        return credentials.renew_after_refusal(self.renewals)


def _is_claude(node: Node) -> bool:
    """Bedrock and Vertex serve Anthropic's format, each with the model's id in the URL."""
    return node.model.dialect.provider.wire == "messages" and node.spec.provider in _ANTHROPIC_VERSIONS


def _url(node: Node) -> str:
    base, mark, query = node.address.partition("?")
    model, wire = quote(node.spec.model, safe=":@"), node.model.dialect.wire
    match node.spec.provider:
        case "bedrock" if _is_claude(node):
            url = f"{base}/model/{model}/invoke-with-response-stream"
        case "bedrock" if node.model.dialect.provider.wire == "converse":
            url = wire.path(f"{base}/model/{model}")
        case "bedrock":
            url = wire.path(f"{base}/openai/v1")
        case "vertex" if _is_claude(node):
            url = f"{base}/publishers/anthropic/models/{model}:streamRawPredict"
        case "vertex":
            url = wire.path(f"{base}/endpoints/openapi")
        case _:
            url = wire.path(base)
    return url + mark + query


def _headers(node: Node) -> dict[str, str]:
    """Every cloud takes a key as a bearer token, for Claude too."""
    headers = node.headers()
    if _is_claude(node) and node.key and headers.get("x-api-key") == node.key:
        del headers["x-api-key"]
        return {"Authorization": f"Bearer {node.key}"} | headers
    return headers


def _reshaped(node: Node, body: Body) -> Body:
    cloud = node.spec.provider or ""
    if _is_claude(node):
        in_the_url = ("model", "stream") if cloud == "bedrock" else ("model",)
        rest = {name: value for name, value in body.items() if name not in in_the_url}
        return {"anthropic_version": _ANTHROPIC_VERSIONS[cloud]} | rest
    if cloud == "vertex" and body["model"].startswith("gemini"):
        return body | {"model": f"google/{body['model']}"}  # Vertex names a model with its publisher
    return body


def _unwrapper(node: Node) -> Callable[[], Unwrap] | None:
    if node.spec.provider != "bedrock" or node.model.dialect.provider.wire not in ("messages", "converse"):
        return None
    if not find_spec("botocore"):
        raise NoKey(
            NO_ACCESS, "the library that reads Bedrock's replies is not installed", hint=install_hint("bedrock")
        )
    from promptforge.models.clouds.frames import Frames

    return Frames
