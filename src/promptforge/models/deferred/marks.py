"""Cache marks for the entries of one endpoint's batches.

An entry can count only on what was cached before its batch was submitted. So the entry that writes a shared prefix goes
in one wave, and those that read it wait for the next, just as live calls wait for the reply that warms theirs.
"""

from promptforge.contract.chat import ChatRequest
from promptforge.models.caching.cache import Plan, PromptCache
from promptforge.models.caching.layout import BYTES_PER_TOKEN, style_of
from promptforge.models.providers import Body
from promptforge.models.wire.dialect import Dialect

# The next round of a tool loop may be hours away, so no history is written in the hope of it.
_NO_LOOP: ChatRequest = {"role": "", "messages": []}


class Marks:
    def __init__(self, dialect: Dialect) -> None:
        # Not the cache of the live calls, which must never wait for a batch to warm a prefix.
        style = style_of(dialect.spec, dialect.provider.wire)
        self._cache = PromptCache(style.for_batches()) if style else None

    def could_cache(self, size: int) -> bool:
        """Whether a request of that many bytes is long enough."""
        return self._cache is not None and size >= self._cache.style.smallest_tokens * BYTES_PER_TOKEN

    async def plan(self, body: Body, seconds_since_last: float) -> Plan | None:
        """Waits while another entry warms a prefix of this one. The caller must `close` the plan."""
        if not self._cache:
            return None
        is_remembered = seconds_since_last < self._cache.style.life_seconds / 2  # from this call's last attempt
        return await self._cache.plan(body, _NO_LOOP, is_retry=is_remembered)

    def answered(self, plan: Plan, seconds: float) -> None:
        """`seconds` is how long the batch took. What a slow one read may have expired since."""
        if plan.writes or (self._cache and seconds < self._cache.style.life_seconds):
            plan.reply_began()
