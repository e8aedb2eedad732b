"""Where a cloud's model is, from the configuration and the vendor's usual variables. Nothing here uses the network.

An address holds the resource, region or project, so that a record can tell two models with the same id apart.
The forms are those of the `openai` 3.77 and `anthropic` 2.25 packages (January 2027).
"""

import os
import re
from functools import cache
from importlib.util import find_spec

from promptforge.config.settings import ModelSpec

_ENDPOINT_VARIABLES = {
    "azure": ("AZURE_OPENAI_ENDPOINT",),
    "bedrock": ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL"),
    "vertex": ("GOOGLE_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL"),
}
_AWS_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-\d+"
_VENDORS_ORIGINS = {
    "azure": r"https://[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)",
    "bedrock": rf"https://(vpce-[\w-]+\.)?bedrock-runtime(-fips)?\.(?P<region>{_AWS_REGION})"
    r"\.(vpce\.)?amazonaws\.(com|com\.cn|eu)",
    "vertex": r"https://([a-z0-9-]+-)?aiplatform\.((us|eu)\.rep\.)?googleapis\.com",
}
_AWS_DOMAINS = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}
_GOOGLE_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}


class NoAddress(Exception):
    """A part of the address is missing or malformed."""

    def __init__(self, reason: str, hint: str) -> None:
        super().__init__(reason)
        self.reason, self.hint = reason, hint


def cloud_addresses(spec: ModelSpec) -> tuple[str, ...]:
    """The base address of each replica. Raises `NoAddress`."""
    build = {"azure": _azure_address, "bedrock": _bedrock_address, "vertex": _vertex_address}[spec.provider or ""]
    endpoints = spec.base_urls or (_named_endpoint(spec),)
    if not all(re.fullmatch(r"(https?://[^\s/?#]\S*)?", endpoint) for endpoint in endpoints):
        variables = " and ".join(_ENDPOINT_VARIABLES[spec.provider or ""])
        raise NoAddress(f"the endpoint of `{spec.name}` is not an address with https://", f"check {variables}")
    return tuple(build(spec, endpoint.rstrip("/")) for endpoint in endpoints)


def is_vendors_own(spec: ModelSpec, address: str) -> bool:
    """Whether the user's cloud credentials may go there: to the vendor, or to where the vendor's variable points."""
    origin = _origin(address)
    return origin == _origin(_named_endpoint(spec)) or bool(re.fullmatch(_VENDORS_ORIGINS[spec.provider or ""], origin))


def endpoint_variable(spec: ModelSpec) -> str:
    return _ENDPOINT_VARIABLES[spec.provider or ""][0]


def entra_scope(address: str) -> str:
    """What an Entra token is asked for. Azure's clouds for the US government and China have their own."""
    found = re.search(r"\.azure\.(us|cn)$", _origin(address))
    return f"https://cognitiveservices.azure.{found[1] if found else 'com'}/.default"


def aws_region(spec: ModelSpec, address: str = "") -> str:
    """The region that the address names, else the one that is configured. Raises `NoAddress`."""
    if found := re.fullmatch(_VENDORS_ORIGINS["bedrock"], _origin(address)):
        return found["region"]
    region = spec.region or _variable("AWS_REGION", "AWS_DEFAULT_REGION")
    region = region or _region_of_profile(_variable("AWS_PROFILE"), _variable("AWS_CONFIG_FILE"))
    return _checked(region, _AWS_REGION, "region", spec, "AWS_REGION", "us-east-1")


def _azure_address(spec: ModelSpec, endpoint: str) -> str:
    """The v1 API, which needs no dated version. The portal also shows longer addresses, which are cut back."""
    if not endpoint:
        hint = "set AZURE_OPENAI_ENDPOINT, or `base_url` in the configuration, to https://RESOURCE.openai.azure.com"
        raise NoAddress(f"`{spec.name}` has no endpoint", hint)
    base, _, query = endpoint.partition("?")
    root = re.sub(r"(?<!/)/openai(/.*)?$", "", base.rstrip("/"))
    kept = "&".join(pair for pair in query.split("&") if not pair.startswith("api-version="))
    return f"{root}/openai/v1?{kept}" if kept else f"{root}/openai/v1"


def _bedrock_address(spec: ModelSpec, endpoint: str) -> str:
    if endpoint:
        return endpoint.removesuffix("/openai/v1")
    region = aws_region(spec)
    return f"https://bedrock-runtime.{region}.{_AWS_DOMAINS.get(region.partition('-')[0], 'amazonaws.com')}"


def _vertex_address(spec: ModelSpec, endpoint: str) -> str:
    """There is no default region, since it decides where the user's data goes."""
    if "/projects/" in endpoint:
        return endpoint.removesuffix("/endpoints/openapi")
    project = spec.project or _variable("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
    project = _checked(project, r"\w[\w.:-]*", "project", spec, "GOOGLE_CLOUD_PROJECT", "my-project")
    region = spec.region or _variable("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION")
    region = _checked(region, r"[a-z][a-z0-9-]*", "region", spec, "GOOGLE_CLOUD_LOCATION", "global or europe-west4")
    root = endpoint.removesuffix("/v1") or "https://" + _GOOGLE_HOSTS.get(region, f"{region}-aiplatform.googleapis.com")
    return f"{root}/v1/projects/{project}/locations/{region}"


def _checked(value: str, pattern: str, key: str, spec: ModelSpec, variable: str, example: str) -> str:
    """The value, if it is fit to be part of an address."""
    if re.fullmatch(pattern, value):
        return value
    reason = f"`{value}` is not a valid {key}" if value else f"`{spec.name}` has no {key}"
    raise NoAddress(reason, f"set {variable}, or `{key}` in the configuration, to a {key} such as {example}")


@cache  # every run asks for its models' addresses; the arguments are what the answer depends on
def _region_of_profile(profile: str, config_file: str) -> str:
    if not find_spec("botocore"):
        return ""
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        return Session().get_config_variable("region") or ""
    except BotoCoreError as error:
        raise NoAddress(str(error), "check AWS_PROFILE and the AWS configuration file") from None


def _named_endpoint(spec: ModelSpec) -> str:
    return _variable(*_ENDPOINT_VARIABLES[spec.provider or ""])


def _variable(*names: str) -> str:
    """The value of the first that is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _origin(address: str) -> str:
    return "/".join(address.split("/")[:3]).lower()
