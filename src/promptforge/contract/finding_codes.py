"""The kinds of finding. Users write their names in comments, so none may change. docs/check.md explains each."""

from typing import Literal, get_args

# The file cannot run, or the check is incomplete, so no comment silences these.
_Firm = Literal["parse-error", "version", "unusable-file", "invalid-pipeline", "invalid-eval", "too-many-findings"]

_General = Literal["unknown-code", "unknown-model", "cycle", "cache-order"]
_OfMarkdown = Literal["not-a-lua-block", "fence-end", "accidental-heading", "hidden-heading"]
_OfProse = Literal["unsent-prose", "empty-prose", "bad-placeholder"]
_OfFlow = Literal["bad-heading", "falls-through", "runs-again", "unreached-section", "returned-table", "too-early"]
_OfNames = Literal["unknown-global", "unknown-field", "unset-field", "read-only", "no-item", "colon-call", "old-form"]
_OfModels = Literal["unknown-role", "no-model", "unasked-model", "ignored-options"]
_OfDeclarations = Literal["unknown-tool", "unknown-plugin", "undeclared-plugin", "name-clash", "unwritten-output"]
_OfCalls = Literal["bad-argument", "child-arguments"]
_OfPipelines = Literal[
    "unknown-key", "misspelt-tag", "unresolved-tag", "lone-braces", "lost-braces", "value-as-code", "stray-dollar"
]

FindingCode = Literal[
    _Firm, _General, _OfMarkdown, _OfProse, _OfFlow, _OfNames, _OfModels, _OfDeclarations, _OfCalls, _OfPipelines
]

CODES: tuple[str, ...] = get_args(FindingCode)
NEVER_SILENCED: tuple[str, ...] = get_args(_Firm)

# For `cache-order`, which both formats report in the same words.
LONG_TEXT = 4096  # characters: about the smallest prefix that providers cache
ORDER_HINT = "put the fixed text first and the placeholder on a line below it, so that the calls share a prefix"


def order_note(placeholder: str, fixed_characters: int) -> str:
    return (
        f"{placeholder} stands before {fixed_characters:,} characters of fixed text, "
        "which every call pays for in full and none can read from the prompt cache"
    )
