"""What the requests of a dry run would cost."""

from dataclasses import dataclass, field
from typing import Any

from promptforge.config.settings import ModelSpec
from promptforge.contract.chat import ChatRequest
from promptforge.cost.forecast import BYTES_PER_TOKEN, REPLY_TOKENS
from promptforge.cost.prices import PriceList, cost_of, size_of


@dataclass(slots=True)
class Estimate:
    """It allows for no cache, and for no round that a real reply would bring on."""

    calls: float = 0
    input_tokens: float = 0
    input_cost: float = 0
    output_cost: float = 0
    unpriced: set[str] = field(default_factory=set)  # the models whose calls the costs leave out
    is_partial: bool = False  # a dry run stopped before its end
    indexing: "Estimate | None" = None  # the part for embedding the files, which later runs over them do not pay

    async def add_request(
        self, request: ChatRequest, model: ModelSpec, price_list: PriceList, is_deferred: bool
    ) -> None:
        tokens = -(-size_of(request) // BYTES_PER_TOKEN)
        self.calls += 1
        self.input_tokens += tokens
        if price_list.lacks(model):
            await price_list.load(model)
        if prices := price_list.prices(model, tokens, is_deferred):
            reply_tokens = min(REPLY_TOKENS, request.get("max_tokens") or model.max_tokens or REPLY_TOKENS)
            self.input_cost += cost_of(tokens, 0, prices)
            self.output_cost += cost_of(0, reply_tokens, prices)
        else:
            self.unpriced.add(model.name)

    def add(self, other: "Estimate", times: float) -> None:
        self.calls += other.calls * times
        self.input_tokens += other.input_tokens * times
        self.input_cost += other.input_cost * times
        self.output_cost += other.output_cost * times
        self.unpriced |= other.unpriced
        self.is_partial |= other.is_partial

    def to_json(self) -> dict[str, Any]:
        return {
            "calls": round(self.calls),
            "input_tokens": round(self.input_tokens),
            "input_cost": None if self.unpriced else self.input_cost,
            "cost": None if self.unpriced else self.input_cost + self.output_cost,
            "partial": self.is_partial,
        }
