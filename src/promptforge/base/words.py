"""Numbers as a message words them."""

import math
from collections.abc import Mapping
from typing import Any


def counted(count: int, noun: str) -> str:
    """Such as `1 run` and `2,000 runs`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def dollars(amount: float) -> str:
    """Such as `$1,204.50`, `$0.042` and `$0.000013`: cents, or two significant digits where that shows more."""
    if not 0 < amount < 0.1:
        return f"${amount:,.2f}"
    places = 1 - math.floor(math.log10(amount))
    digits = f"{amount:.{places}f}".rstrip("0")
    return f"${digits:0<4}"


def duration(seconds: float) -> str:
    return f"{max(0, seconds) * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"


def cost_text(cost: float | None) -> str:
    return "unknown" if cost is None else dollars(cost)


def spending(usage: Mapping[str, Any]) -> str:
    """The tokens and the cost of one call or of many, saying so where they are unknown."""
    tokens_in, out = usage.get("input_tokens"), usage.get("output_tokens")
    parts = [
        "tokens unknown" if tokens_in is None else f"{tokens_in:,} tokens in",
        f"{usage['cached_tokens']:,} cached" if usage.get("cached_tokens") else "",
        "" if out is None else f"{out:,} out",
        f"{usage['reasoning_tokens']:,} reasoning" if usage.get("reasoning_tokens") else "",
        "cost unknown" if usage.get("cost") is None else dollars(usage["cost"]),
    ]
    return ", ".join(filter(None, parts))


def page_list(numbers: list[int], most: int = 10) -> str:
    """Such as `pages 2, 5`."""
    listed = f"{'page' if len(numbers) == 1 else 'pages'} {', '.join(map(str, numbers[:most]))}"
    return f"{listed} and {len(numbers) - most:,} more" if len(numbers) > most else listed
