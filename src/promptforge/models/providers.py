"""What differs between providers, as data."""

import os
import re
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from promptforge.config.settings import ModelSpec

Body = dict[str, Any]
WIRES = ("chat", "responses", "messages", "ollama")


def _switch(on: Body, off: Body) -> dict[bool | None, Body]:
    return {True: on, False: off}


def _effort(off: str) -> dict[bool | None, Body]:
    return _switch({"reasoning_effort": "medium"}, {"reasoning_effort": off})


_TEMPLATE_SWITCH = _switch(
    {"chat_template_kwargs": {"enable_thinking": True}}, {"chat_template_kwargs": {"enable_thinking": False}}
)
_TYPED_SWITCH = _switch({"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}})
# These always think, so the least effort stands for off. From the makers' guides to thinking, August 2026.
_GLM_EXCEPTIONS: dict[str, Body] = {
    r"glm-5\.[3-9]": {"thinking": _switch(_TYPED_SWITCH[True], _TYPED_SWITCH[True] | {"reasoning_effort": "low"})}
}
_KIMI_EXCEPTIONS: dict[str, Body] = {
    r"k2\.7-code": {"thinking": {}},
    r"kimi-k3": {"thinking": _switch({}, {"reasoning_effort": "low"})},
}


class Provider(Struct, frozen=True):
    base_url: str = ""
    key_env: str | None = None
    hosted: bool = True  # it needs a key, and has no way to tell its window
    queues: bool = False  # it answers few requests at a time, and is silent to those that wait
    wire: str = "chat"
    limit_field: str = "max_tokens"
    default_limit: int | None = None  # for a provider that insists on one
    # What is added to the body for each position of a role's thinking switch; None is unset.
    thinking: dict[bool | None, Body] = {}
    temperature: Literal["always", "unless thinking", "never"] = "always"
    takes_seed: bool = True
    takes_stream_options: bool = True  # if not, it sends the token counts unasked
    call_id_length: int | None = None  # for a provider whose ids are exactly that many letters and digits
    # The schemas it can hold a reply to: any; those of an object; only closed ones; none, but it has a JSON mode.
    schemas: Literal["any", "object", "closed", "json", "none"] = "any"
    # Elsewhere a schema beside tools is refused, or binds every reply so that no tool is ever called.
    takes_schema_with_tools: bool = False
    reasons: bool = True
    # What stands in a tool-calling turn that it did not write, for the data it demands back.
    message_filler: Body = {}
    call_filler: Body = {}
    exceptions: dict[str, Body] = {}  # fields that differ for model ids matching a pattern
    is_cloud: bool = False  # its address and credentials are the business of `clouds/`
    # A cloud serves others' models. Those whose id matches a pattern follow that provider's rules.
    makers: dict[str, str] = {}


COMPATIBLE = Provider(hosted=False, thinking=_TEMPLATE_SWITCH)

PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        wire="responses",
        limit_field="max_completion_tokens",
        thinking=_effort(off="none"),
        temperature="unless thinking",
        schemas="object",
        takes_schema_with_tools=True,
        exceptions={
            r"^(ft:)?(chat)?gpt-[34]|-chat\b": {"thinking": {}, "reasons": False, "temperature": "always"},
            r"^o\d": {"thinking": _effort(off="low"), "temperature": "never"},
            r"^gpt-5(-mini|-nano)?(-\d|$)": {"thinking": _effort(off="minimal"), "temperature": "never"},
            # It refuses the effort `none`: https://github.com/decolua/9router/issues/4031, read in January 2027
            r"^gpt-6[.\d]*-astra": {"thinking": _effort(off="low"), "temperature": "never"},
        },
    ),
    "anthropic": Provider(
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        wire="messages",
        default_limit=32000,
        thinking=_switch({"thinking": {"type": "adaptive"}}, {"thinking": {"type": "disabled"}}),
        temperature="unless thinking",
        takes_seed=False,
        schemas="closed",
        takes_schema_with_tools=True,
        exceptions={
            r"claude-3|-4-[015]\b|-4-20": {
                "thinking": _switch({"thinking": {"type": "enabled", "budget_tokens": 8192}}, _TYPED_SWITCH[False])
            },
            r"claude-3|-4-0\b|-4-20": {"schemas": "none"},
            r"claude-3-5": {"default_limit": 8192},
            r"claude-3-[a-z]": {"default_limit": 4096},
            r"fable|mythos|opus-5-[5-9]\b": {"thinking": {}},  # always on, and the switch is refused
            # It refuses `disabled`: Anthropic's migration guide for Sonnet 5.5, and its SDK 2.25 (January 2027)
            r"sonnet-5-[5-9]\b": {
                "thinking": _switch({"thinking": {"type": "adaptive"}}, {"thinking": {"type": "between_tools"}})
            },
            r"opus-4-[7-9]\b|claude-[a-z]+-[5-9]\b": {"temperature": "never"},
        },
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        thinking=_effort(off="low"),
        takes_seed=False,
        call_filler={"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}},
        exceptions={r"2\.5-flash": {"thinking": _effort(off="none")}},
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        thinking=_switch({"reasoning": {"enabled": True}}, {"reasoning": {"enabled": False}}),
        schemas="object",
    ),
    "deepseek": Provider(
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        thinking=_TYPED_SWITCH,
        schemas="json",
        message_filler={"reasoning_content": ""},
    ),
    "qwen": Provider(
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "DASHSCOPE_API_KEY",
        thinking=_switch({"enable_thinking": True}, {"enable_thinking": False}),
        schemas="json",
    ),
    "kimi": Provider(
        "https://api.moonshot.ai/v1",
        "MOONSHOT_API_KEY",
        thinking=_TYPED_SWITCH,
        schemas="json",
        exceptions=_KIMI_EXCEPTIONS,
    ),
    "zhipu": Provider(
        "https://open.bigmodel.cn/api/paas/v4",
        "ZHIPUAI_API_KEY",
        thinking=_TYPED_SWITCH,
        schemas="json",
        exceptions=_GLM_EXCEPTIONS,
    ),
    # From the packages zai-sdk 0.2.3, groq 1.7, mistralai 3.14 and together 3.7 (January 2027).
    "zai": Provider(
        "https://api.z.ai/api/paas/v4",
        "ZAI_API_KEY",
        thinking=_TYPED_SWITCH,
        schemas="json",
        exceptions=_GLM_EXCEPTIONS,
    ),
    "groq": Provider(
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        limit_field="max_completion_tokens",
        schemas="json",
        exceptions={
            r"gpt-oss": {"thinking": _effort(off="low"), "schemas": "object"},
            r"qwen3": {"thinking": _switch({"reasoning_effort": "default"}, {"reasoning_effort": "none"})},
        },
    ),
    "mistral": Provider(
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        takes_seed=False,  # it calls the field `random_seed`
        takes_stream_options=False,
        call_id_length=9,  # as reported in https://github.com/jackmpcollins/magentic/issues/276 (July 2024)
        schemas="object",
        exceptions={
            r"^mistral-(small|medium)-(latest|2[6-9]|3[.-]5)": {
                "thinking": _switch({"reasoning_effort": "high"}, {"reasoning_effort": "none"})
            }
        },
    ),
    "together": Provider(
        "https://api.together.ai/v1",
        "TOGETHER_API_KEY",
        thinking=_switch({"reasoning": {"enabled": True}}, {"reasoning": {"enabled": False}}),
        schemas="object",
        exceptions={r"gpt-oss": {"thinking": _effort(off="low")}},
    ),
    # The efforts that each model takes are as Pydantic AI 2.85 reports them (January 2027).
    "xai": Provider(
        "https://api.x.ai/v1",
        "XAI_API_KEY",
        schemas="object",
        exceptions={
            r"^grok-(4\.3|latest)": {"thinking": _effort(off="none")},
            r"^grok-(4\.[5-9]|[5-9])": {"thinking": _effort(off="low")},
        },
    ),
    "azure": Provider(key_env="AZURE_OPENAI_API_KEY", is_cloud=True, makers={"": "openai"}),
    "bedrock": Provider(
        key_env="AWS_BEARER_TOKEN_BEDROCK",
        is_cloud=True,
        makers={"claude": "anthropic"},
        wire="converse",
        limit_field="max_completion_tokens",
        takes_seed=False,
        schemas="none",
        exceptions={r"gpt-oss": {"thinking": _effort(off="low")}},
    ),
    "vertex": Provider(is_cloud=True, makers={"claude": "anthropic", "gemini": "gemini"}, schemas="none"),
    "lmstudio": Provider("http://localhost:1234/v1", "LM_API_TOKEN", hosted=False, queues=True),
    "ollama": Provider(
        "http://localhost:11434", hosted=False, queues=True, wire="ollama", thinking=_effort(off="none")
    ),
    "vllm": Provider(
        "http://localhost:8000/v1",
        "VLLM_API_KEY",
        hosted=False,
        # Chat templates disagree on the switch's name, and ignore the one they do not know.
        thinking={on: {"chat_template_kwargs": {"enable_thinking": on, "thinking": on}} for on in (True, False)},
    ),
    "llama.cpp": replace(COMPATIBLE, base_url="http://localhost:9931/v1", key_env="LLAMA_API_KEY", queues=True),
    # Thinking takes minutes on a laptop's processor, so only a role that asks for it gets it.
    "local": replace(COMPATIBLE, thinking={**_TEMPLATE_SWITCH, None: _TEMPLATE_SWITCH[False]}),
}


def provider_of(spec: ModelSpec) -> Provider:
    """The rules for this one model."""
    provider = PROVIDERS[spec.provider] if spec.provider and not spec.function else COMPATIBLE
    if provider.is_cloud:
        provider = _makers_rules(provider, spec)
    for pattern, changes in provider.exceptions.items():
        if re.search(pattern, spec.model.replace("@", "-")):  # Vertex writes a model's date after an @
            provider = replace(provider, **changes)
    if provider.hosted and spec.thinking != "switchable":
        provider = replace(provider, thinking={}, reasons=spec.thinking == "always")
    return replace(provider, wire=spec.wire or provider.wire)


def _makers_rules(cloud: Provider, spec: ModelSpec) -> Provider:
    """The rules of the model's maker, with the cloud's key. An id may not tell, so `wire = "messages"` means Claude."""
    model = "claude" if spec.wire == "messages" else spec.model
    for pattern, maker in cloud.makers.items():
        if re.search(pattern, model):
            return replace(PROVIDERS[maker], base_url="", key_env=cloud.key_env, is_cloud=True)
    return cloud


def is_in_cloud(spec: ModelSpec) -> bool:
    return PROVIDERS.get(spec.provider or "", COMPATIBLE).is_cloud


def addresses(spec: ModelSpec) -> tuple[str, ...]:
    """The base address of each replica. That of a cloud's model is empty until its region or the like is set."""
    if spec.function:
        return ()
    if is_in_cloud(spec):
        from promptforge.models.clouds.addresses import NoAddress, cloud_addresses

        try:
            return cloud_addresses(spec)
        except NoAddress:
            return ("",)  # the first round says what is missing
    if spec.base_urls or spec.provider == "local":
        return tuple(url.rstrip("/") for url in spec.base_urls)
    host = os.environ.get("OLLAMA_HOST", "").strip() if spec.provider == "ollama" else ""
    return (_ollama_address(host) if host else provider_of(spec).base_url,)


def key_variable(spec: ModelSpec, address: str) -> str | None:
    """The variable whose key may go to `address`. A provider's own key goes only to that provider."""
    if spec.api_key_env:
        return spec.api_key_env
    provider = provider_of(spec)
    if provider.is_cloud:
        from promptforge.models.clouds.addresses import is_vendors_own

        return provider.key_env if is_vendors_own(spec, address) else None
    is_providers_own = address.split("/")[:3] == provider.base_url.split("/")[:3]  # the scheme, host and port
    return provider.key_env if is_providers_own else None


def needs_key(spec: ModelSpec) -> bool:
    """Whether the key variable must be set. A server of one's own often has no key, and a cloud has other ways."""
    return bool(spec.api_key_env) or (provider_of(spec).hosted and not is_in_cloud(spec))


def _ollama_address(host: str) -> str:
    """`$OLLAMA_HOST` may leave out the scheme, the host or the port, and is often the address to listen on."""
    scheme, _, rest = host.rpartition("://")
    authority, slash, path = rest.rstrip("/").partition("/")
    if re.fullmatch(r"(?i)([0-9a-f]*:){2,}[0-9a-f]*", authority):
        authority = f"[{authority}]"  # an IPv6 address without its brackets
    authority = re.sub(r"^(0\.0\.0\.0|\[::\]|)(?=:|$)", "localhost", authority)
    if not scheme and not re.search(r":\d+$", authority):
        authority += ":11434"
    return f"{scheme or 'http'}://{authority}{slash}{path}"
