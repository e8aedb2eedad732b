"""The rules for addresses, which contact nothing."""

import anthropic
import pytest

from promptforge.config.settings import ModelSpec
from promptforge.models.clouds.addresses import NoAddress, aws_region, cloud_addresses, entra_scope, is_vendors_own
from promptforge.models.providers import addresses, key_variable, provider_of
from promptforge.runtime.routes import Routes


def spec(provider, model="m", **settings):
    return ModelSpec("m", model, provider, **settings)


@pytest.mark.parametrize("region", ["global", "us", "eu", "europe-west4"])
def test_a_vertex_region_has_the_host_that_the_sdk_gives_it(region):
    root = anthropic.AnthropicVertex(region=region, project_id="p", access_token="made-up").base_url
    assert addresses(spec("vertex", region=region, project="p")) == (f"{root}projects/p/locations/{region}",)


@pytest.mark.parametrize("region", ["us-east-1", "us-gov-west-1"])
def test_a_bedrock_region_has_the_host_that_the_sdk_gives_it(region):
    root = anthropic.AnthropicBedrock(aws_region=region, api_key="made-up").base_url
    assert addresses(spec("bedrock", region=region)) == (str(root).rstrip("/"),)


def test_the_region_of_an_aws_profile_is_used(monkeypatch, tmp_path):
    (tmp_path / "aws-config").write_text("[profile work]\nregion = ap-south-1\n")
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert addresses(spec("bedrock")) == ("https://bedrock-runtime.ap-south-1.amazonaws.com",)


def test_a_replica_is_signed_for_its_own_region():
    address = "https://vpce-1-a.bedrock-runtime.us-west-2.vpce.amazonaws.com"
    assert aws_region(spec("bedrock", region="us-east-1"), address) == "us-west-2"


@pytest.mark.parametrize(
    "ending", ["", "/", "/openai", "/openai/v1/", "/openai/deployments/d/chat/completions?api-version=2025-01-01"]
)
def test_an_azure_endpoint_is_read_as_the_portal_shows_it(monkeypatch, ending):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"https://openai.openai.azure.com{ending}")
    assert addresses(spec("azure")) == ("https://openai.openai.azure.com/openai/v1",)


def test_a_government_cloud_has_its_own_scope():
    assert entra_scope("https://r.openai.azure.us/openai/v1") == "https://cognitiveservices.azure.us/.default"


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (spec("azure"), "AZURE_OPENAI_ENDPOINT"),
        (spec("bedrock"), "AWS_REGION"),
        (spec("bedrock", region="US East"), "AWS_REGION"),
        (spec("vertex", region="global"), "GOOGLE_CLOUD_PROJECT"),
        (spec("vertex", project="p"), "GOOGLE_CLOUD_LOCATION"),
        (spec("vertex", project="p", region="other.invalid/"), "GOOGLE_CLOUD_LOCATION"),
    ],
)
def test_a_missing_or_malformed_part_of_an_address_is_named(model, named):
    with pytest.raises(NoAddress) as raised:
        cloud_addresses(model)
    assert named in raised.value.hint


@pytest.mark.parametrize(
    ("provider", "address", "is_own"),
    [
        ("azure", "https://r.openai.azure.com/openai/v1", True),
        ("azure", "https://r.services.ai.azure.com/openai/v1", True),
        ("azure", "http://r.openai.azure.com/openai/v1", False),
        ("azure", "https://r.openai.azure.com.other.invalid/openai/v1", False),
        ("bedrock", "https://bedrock-runtime-fips.us-east-1.amazonaws.com", True),
        ("bedrock", "https://abc.execute-api.us-east-1.amazonaws.com", False),
        ("vertex", "https://us-east5-aiplatform.googleapis.com/v1", True),
        ("vertex", "https://aiplatform.googleapis.com@other.invalid/v1", False),
    ],
)
def test_credentials_are_only_for_the_vendors_own_addresses(provider, address, is_own):
    assert is_vendors_own(spec(provider), address) == is_own
    assert is_own or key_variable(spec(provider), address) is None


def test_a_record_tells_regions_projects_and_deployments_apart():
    models = [
        spec("bedrock", region="us-east-1"),
        spec("bedrock", region="us-west-2"),
        spec("vertex", region="global", project="a"),
        spec("vertex", region="global", project="b"),
        spec("vertex", region="eu", project="b"),
        spec("azure", base_urls=("https://a.openai.azure.com",)),
        spec("azure", base_urls=("https://b.openai.azure.com",)),
        spec("azure", "other", base_urls=("https://b.openai.azure.com",)),
    ]
    assert len({Routes({"w": [model]}).binding["w"].hash for model in models}) == len(models)


@pytest.mark.parametrize(
    ("provider", "model"),
    [("vertex", "claude-sonnet-4@20250514"), ("bedrock", "us.anthropic.claude-sonnet-4-20250514-v1:0")],
)
def test_a_model_follows_its_makers_rules_in_a_cloud(provider, model):
    at_home = provider_of(spec("anthropic", "claude-sonnet-4-20250514"))
    abroad = provider_of(spec(provider, model))
    assert (abroad.wire, abroad.thinking, abroad.schemas) == (at_home.wire, at_home.thinking, at_home.schemas)
    assert abroad.key_env != at_home.key_env
