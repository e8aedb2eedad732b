"""What a reply's finish reason means. The wires and both cores ask here, so that they cannot disagree."""

from enum import Enum

from promptforge.contract.chat import CUT_OFF


class Ending(Enum):
    WHOLE = "the reply is whole"
    LENGTH = CUT_OFF
    WINDOW = "the reply was cut off at the end of the model's context window"
    FILTERED = "the provider's content filter stopped the reply"
    BROKEN = "the provider stopped before the reply was finished"
    UNKNOWN = "the reply ended in a way that is not known here, so it may be incomplete"

    @property
    def is_cut_short(self) -> bool:
        return self not in (Ending.WHOLE, Ending.UNKNOWN)

    def described(self, finish_reason: str | None) -> str:
        """The ending in words, with the provider's own name for it where that adds something."""
        return self.value if self is Ending.LENGTH else f"{self.value} (finish reason `{finish_reason}`)"


# As of January 2027, from the types of the packages openai 3.77, anthropic 2.25, botocore 1.45, google-genai 3.12,
# mistralai 3.14 and together 3.7, from vllm/v1/engine/__init__.py, and from copies of Z.ai's API reference.
# The names from DeepSeek and TGI, and Gemini's `function_call_filter`, are in none of those.
_REASONS = {
    Ending.WHOLE: (
        *("stop", "tool_calls", "function_call"),  # OpenAI
        *("end_turn", "stop_sequence", "tool_use"),  # Anthropic
        *("eos", "eos_token"),  # Together; Hugging Face's TGI
    ),
    Ending.LENGTH: (
        *("length", "max_tokens", "max_output_tokens"),
        "continuation",  # Gemini
    ),
    Ending.WINDOW: (
        "model_context_window_exceeded",  # Anthropic, Z.ai
        "model_length",  # Mistral
    ),
    Ending.FILTERED: (
        *("content_filter", "refusal"),  # OpenAI; Anthropic
        "sensitive",  # Z.ai
        *("content_filtered", "guardrail_intervened"),  # Bedrock
        *("safety", "recitation", "blocklist", "prohibited_content", "spii"),  # Gemini
        *("language", "escalation", "pup_limited_disabled", "model_armor"),  # Gemini
    ),
    Ending.BROKEN: (
        "error",  # OpenRouter, Mistral
        "network_error",  # Z.ai
        "insufficient_system_resource",  # DeepSeek
        *("abort", "repetition"),  # vLLM
        *("pause_turn", "schema_enforcement_failed"),  # Anthropic
        "incomplete",  # OpenAI's Responses API
        *("malformed_function_call", "function_call_filter", "malformed_response"),  # Gemini
        *("unexpected_tool_call", "too_many_tool_calls", "missing_thought_signature"),  # Gemini
    ),
}
_ENDINGS = {reason: ending for ending, reasons in _REASONS.items() for reason in reasons}


def was_stopped_by_provider(finish_reason: str | None) -> bool:
    """By a filter or a fault, so that the same request may well get a whole reply next time."""
    return ending_of(finish_reason) in (Ending.FILTERED, Ending.BROKEN)


def ending_of(finish_reason: str | None) -> Ending:
    """Letter case is ignored, and so is a remark after a colon, as in Gemini's `content_filter: RECITATION`."""
    if not finish_reason:  # an answer that came from no provider
        return Ending.WHOLE
    return _ENDINGS.get(finish_reason.partition(":")[0].strip().lower(), Ending.UNKNOWN)
