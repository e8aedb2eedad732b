"""Turns whatever went wrong in a round into the language's fixed phrases, and says whether to try again."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from promptforge.base.json import as_text, from_json, is_too_deep, to_json
from promptforge.config.settings import ModelSpec
from promptforge.contract import reasons
from promptforge.contract.chat import MALFORMED, OVERFLOW, Usage
from promptforge.contract.effects import EffectError
from promptforge.redaction.secrets import SERVER_MASK, Secrets

TOO_LARGE = "the request is larger than the model's context window"
QUOTA = "the model backend says the usage quota is spent"
THROTTLED = "the model backend is limiting the request rate"
OVERLOADED = "the model backend is overloaded"
FAULT = "the model backend reported a fault of its own"
CREDENTIALS = "the model backend did not accept the credentials"
POLICY = "the model backend refused the request on content policy grounds"
REJECTED = "the model backend rejected the request"
TIMEOUT = "the model backend did not answer in time"
CONNECTION = "the connection to the model backend failed"
NO_ACCESS = "model access is turned off or not configured"

LONGEST_WAIT = 600.0  # seconds with no progress, after which a round fails

Hint = str | Callable[[ModelSpec], str]  # one that names a key of the configuration needs to know the model

_TRANSIENT = (THROTTLED, OVERLOADED, FAULT, TIMEOUT, CONNECTION)
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')

# The codes and words by which providers say what went wrong, as of January 2027. All are in lower case.
# The patterns are plain text, so that a run with no error compiles none of them.

# The status that an error's `code`, `type` or `status` stands for, when it comes inside a stream.
STATUS_OF_CODE = {
    # `ErrorType` in the `anthropic` SDK, 2.25
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "conflict_error": 409,
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
    # Anthropic's, as reported in packages/ai/src/utils/overflow.ts of earendil-works/pi
    "request_too_large": 413,
    # `ResponseError` in the `openai` SDK, 3.77, and OpenAI's guide to error codes. See also `BAD_REQUEST_CODE`.
    "data_residency_mismatch": 400,
    "context_length_exceeded": 400,
    "invalid_api_key": 401,
    "model_not_found": 404,
    "rate_limit_exceeded": 429,
    "insufficient_quota": 429,
    "server_error": 500,
    "vector_store_timeout": 504,
    # https://ai.google.dev/gemini-api/docs/troubleshooting
    "failed_precondition": 400,
    "permission_denied": 403,
    "resource_exhausted": 429,
    "internal": 500,
    "unavailable": 503,
    # A copy of https://docs.z.ai/api-reference/api-code. Z.ai puts no code in a stream, but a gateway may.
    "1113": 429,
    "1261": 400,
    "1302": 429,
}
BAD_REQUEST_CODE = "^invalid_|image"
_POLICY_CODES = (
    "policy|content_filter",  # OpenAI, Azure and Kimi
    "^130[01]$",  # Z.ai's table, as above
    "data_?inspection",  # Qwen: `ErrorCode` in the `dashscope` SDK, 2.2. Its chat completions add underscores.
)
POLICY_CODE = "|".join(_POLICY_CODES)

THROTTLE_CODES = {"rate_limit_exceeded", "rate_limit_error", "resource_exhausted"}  # OpenAI; Anthropic; Gemini
SPENT_CODES = {
    "insufficient_quota",  # OpenAI
    "exceeded_current_quota_error",  # Kimi, as its users report it
    "arrearage",  # Qwen: `ErrorCode` in the `dashscope` SDK, 2.2
    # Z.ai's table of codes: arrears, a daily limit, a plan's allowance, an expired plan, a weekly or monthly limit
    *("1113", "1304", "1308", "1309", "1310"),
}
# Qwen gives its limit per minute OpenAI's code for an empty account. Only the link in its message differs.
QWEN_THROTTLE = "error-code#token-limit"
EMPTY_BALANCE = (
    "insufficient.(account.)?(balance|credit)|credit balance is too low|spend_limit|billing_hard_limit|余额不足"
    "|reached your specified (workspace )?api usage limits"  # a spend limit that Anthropic's customer has set
)
OVER_ALLOWANCE = "request too large for"  # OpenAI, with status 429, and Groq, with 413
QUOTA_WORDS = "quota|billing|credit"
DAILY_QUOTA = "perday"  # in the `quotaId` of Gemini's errors
THROTTLE_WORDS = "rate.?limit|per.?min|too many requests|throttl|retrydelay|(retry|try again) (in|after)"
POLICY_WORDS = "content_filter|content policy|safety|refus"

# The language's own list, and the wordings reported in packages/ai/src/utils/overflow.ts of earendil-works/pi.
_OVERFLOWS = (
    "context (length|window|size)|context_length_exceeded|exceed_context_size|too many tokens",
    "(prompt|input) (is )?too long|request_too_large|context_window_exceeded",  # Anthropic, Bedrock, Z.ai, Ollama
    "exceeds the maximum number of tokens",  # Gemini
    "maximum allowed input length",  # OpenRouter
    "too large for model",  # Mistral
    "maximum prompt length",  # xAI
    "reduce the length of the messages",  # Groq
    "exceeded model token limit|input token length too long",  # Kimi: https://platform.kimi.ai/docs/api/errors
    "range of input length",  # Qwen
    "prompt exceeds max length",  # Z.ai
    r"prompt token count of \d+ exceeds",  # GitHub Copilot
    "maximum model length|max_tokens must be at least 1, got -",  # vLLM: its issue 4667
)
OVERFLOW_WORDS = "|".join(_OVERFLOWS)


class RoundError(Exception):
    """One attempt failed. `detail` may still hold a key: only `public` is fit to show."""

    def __init__(self, phrase: str, detail: str | None = None, status: int | None = None, hint: Hint | None = None):
        super().__init__(phrase)
        self.phrase, self.detail, self.status, self.hint = phrase, detail, status, hint
        self.transient = phrase in _TRANSIENT or status in (408, 409)
        self.wait: float | None = None  # the seconds that the server asked for
        self.in_stream = False  # then `status` is only what the error's code stands for
        self.is_over_allowance = False
        self.usage: Usage | None = None  # for this and the next, see `EffectError`
        self.met_output_limit = False

    @property
    def blames_the_node(self) -> bool:
        """Whether another node might take the same request, though this one never will."""
        return self.status in (401, 402, 403, 404) or self.phrase == QUOTA or isinstance(self, NoKey)

    def mark_as_over_allowance(self) -> None:
        """The request alone is more than a rate limit allows, so no wait helps, and it says nothing of others."""
        self.is_over_allowance, self.transient, self.wait = True, False, None
        self.hint = "the request is larger than the account's whole limit on tokens: send less, or lower `max_tokens`"

    def public(self, secrets: Secrets, hint: str | None) -> EffectError:
        """The failure as a user may see it, with the secrets masked."""
        message = self.phrase if self.status is None or self.in_stream else f"{self.phrase} (status {self.status})"
        detail = masked(self.detail, secrets)[:2000] if self.detail else None
        failure = EffectError(message, detail, hint, self._reason())
        failure.usage, failure.met_output_limit = self.usage, self.met_output_limit
        return failure

    def _reason(self) -> str | None:
        if self.phrase == TOO_LARGE:
            return OVERFLOW
        if self.is_over_allowance:
            return None
        if self.phrase == QUOTA or self.status == 402:
            return reasons.QUOTA_SPENT
        if self.status in (401, 404) or isinstance(self, NoKey):
            return reasons.NO_ACCESS
        # Some providers give a 403 for one request's content, so it counts only if it goes on.
        return reasons.OUTAGE if self.phrase in _TRANSIENT or self.status in (403, 408) else None


class Unreachable(RoundError):
    """Nothing is listening at the address."""


class NoKey(RoundError):
    """There is no usable key to send."""


def masked(text: str, secrets: Secrets) -> str:
    """The text with `***` for each secret, and for anything else that looks like a key."""
    return re.sub(r"\bsk-[\w*-]{3,}", SERVER_MASK, secrets.mask(text, SERVER_MASK))


def malformed(why: str, hint: Hint | None = None, detail: str | None = None) -> RoundError:
    return RoundError(f"{MALFORMED}: {why}", detail, hint=hint)


def oversized(what: str, cap: int) -> RoundError:
    return malformed(
        f"{what} exceeds the {cap}-byte limit", "raise `response_bytes` under [limits] in the configuration"
    )


def from_status(status: int, headers: Mapping[str, str], body: bytes) -> RoundError:
    """The failure for a response whose status is not a success."""
    text = body.decode(errors="replace")
    report, wait = _json_or_text(text), _requested_wait(headers, text)
    error = RoundError(_phrase(status, _codes(report), text.lower(), wait), explanation(report), status)
    should_retry = headers.get("x-should-retry")
    if should_retry in ("true", "false"):
        error.transient = should_retry == "true"
    error.wait = wait
    if status in (413, 429) and OVER_ALLOWANCE in text.lower():
        error.mark_as_over_allowance()
    return error


def from_stream(report: Any) -> RoundError:
    """The failure for an error that came inside a reply with a success status."""
    text, codes = to_json(report).decode(), _codes(report)
    status, wait = _status_of(codes), _requested_wait({}, text)
    error = RoundError(_phrase_in_stream(status, codes, text.lower(), wait), explanation(report), status)
    error.wait, error.in_stream = wait, True
    return error


def explanation(report: Any) -> str | None:
    """The provider's own message, from any of the shapes that error bodies come in."""
    if not report or is_too_deep(report):
        return None
    if isinstance(report, list):
        return explanation(report[0])
    if not isinstance(report, dict):
        return as_text(report)
    if isinstance(path := report.get("loc"), list):  # from a server built on pydantic
        return f"{'.'.join(map(str, path))}: {report.get('msg') or report.get('type')}"
    for key in ("error", "message", "detail"):
        if message := explanation(report.get(key)):
            return message + _remarks(report, message)
    return to_json(report).decode()


def _remarks(error: dict[str, Any], message: str) -> str:
    """What an error says beside its message: the field at fault, and the reason that OpenRouter was given."""
    remarks = ""
    if isinstance(field := error.get("param"), str) and field not in message:
        remarks += f" (in `{field}`)"
    if isinstance(metadata := error.get("metadata"), dict) and (raw := metadata.get("raw")):
        reason = explanation(_json_or_text(raw) if isinstance(raw, str) else raw)
        remarks += f" ({metadata.get('provider_name') or 'its provider'}: {reason})"
    return remarks


def _json_or_text(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError:
        return text.strip()


def _codes(report: Any) -> list[str]:
    """What the error calls itself, the most exact name first."""
    if isinstance(report, list) and report:
        report = report[0]
    if isinstance(report, dict) and isinstance(report.get("error"), dict):
        report = report["error"]
    if not isinstance(report, dict):
        return []
    return [str(report[key]).lower() for key in ("code", "status", "type") if isinstance(report.get(key), str | int)]


def _status_of(codes: list[str]) -> int | None:
    for code in codes:
        if re.fullmatch("[45][0-9][0-9]", code):
            return int(code)
        if code in STATUS_OF_CODE:
            return STATUS_OF_CODE[code]
        if re.search(BAD_REQUEST_CODE, code) or re.search(POLICY_CODE, code):
            return 400
    return None


def _phrase(status: int, codes: list[str], words: str, wait: float | None) -> str:
    if status == 429:
        return QUOTA if _is_spent(codes, words, wait) else THROTTLED
    if status >= 500:
        return OVERLOADED if status in (503, 529) or "overloaded" in words else FAULT
    if status in (401, 403):
        return CREDENTIALS
    if status == 400 and any(re.search(POLICY_CODE, code) for code in codes):
        return POLICY
    if status in (400, 413) and re.search(OVERFLOW_WORDS, words):
        return TOO_LARGE
    if status == 400 and (SPENT_CODES.intersection(codes) or re.search(EMPTY_BALANCE, words)):
        return QUOTA
    return POLICY if status == 400 and re.search(POLICY_WORDS, words) else REJECTED


def _phrase_in_stream(status: int | None, codes: list[str], words: str, wait: float | None) -> str:
    """A gateway calls whatever it is told by the model's server a fault, so an overflow counts under any 5xx."""
    if status is not None and status < 500:
        return QUOTA if status == 402 else _phrase(status, codes, words, wait)
    is_throttle = re.search(THROTTLE_WORDS, words)
    if re.search(OVERFLOW_WORDS, words) and not is_throttle:
        return TOO_LARGE
    if status is not None:
        return _phrase(status, codes, words, wait)
    if _is_spent(codes, words, wait):
        return QUOTA
    if is_throttle:
        return THROTTLED
    if "overloaded" in words:
        return OVERLOADED
    return POLICY if re.search(POLICY_WORDS, words.replace("connection refused", "")) else CONNECTION


def _is_spent(codes: list[str], words: str, wait: float | None) -> bool:
    """Whether the error tells of a quota that a short wait will not bring back."""
    if QWEN_THROTTLE in words:
        return False
    if SPENT_CODES.intersection(codes) or re.search(EMPTY_BALANCE, words):
        return True
    if not re.search(QUOTA_WORDS, words):
        return False
    if DAILY_QUOTA in words:
        return True
    return not (wait or THROTTLE_CODES.intersection(codes) or re.search(THROTTLE_WORDS, words))


def _requested_wait(headers: Mapping[str, str], body: str) -> float | None:
    """The seconds that the server asks us to wait. A wait of nothing is no advice: it would spend every attempt."""
    from email.utils import parsedate_to_datetime

    waits = []
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            waits.append(float(headers[name]) / per_second)
    with suppress(KeyError, ValueError, OverflowError):
        waits.append(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    if found := _RETRY_DELAY.search(body):
        waits.append(float(found[1]))
    return next((wait for wait in waits if wait > 0), None)
