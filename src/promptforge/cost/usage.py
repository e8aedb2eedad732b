"""Sums over model calls."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Totals:
    """Sums over model calls. A sum is None, meaning unknown, once any call has not reported its part."""

    calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cached_tokens: int | None = 0
    cost: float | None = 0
    models: dict[str, "Totals"] = field(default_factory=dict)
    cache_saving: float = 0  # what the cost would be with no cache, less the cost
    unanswered: int = 0  # attempts that were billed and gave no answer. They are in every sum but `calls`

    @property
    def is_empty(self) -> bool:
        return not self.calls and not self.unanswered

    def add_charge(self, usage: Mapping[str, Any], model: str | None = None) -> None:
        """Adds an attempt that was billed and gave no answer."""
        self.add(
            {"input_tokens": 0, "output_tokens": 0, "cached_tokens": 0, **usage, "calls": 0, "unanswered": 1}, model
        )

    def add(self, usage: Mapping[str, Any], model: str | None = None) -> None:
        """Adds one call's usage, or the sums of `to_json`."""
        self.calls += usage.get("calls", 1)
        self.unanswered += usage.get("unanswered", 0)
        self.input_tokens = _plus(self.input_tokens, usage.get("input_tokens"))
        self.output_tokens = _plus(self.output_tokens, usage.get("output_tokens"))
        self.cached_tokens = _plus(self.cached_tokens, usage.get("cached_tokens"))
        self.cost = _plus(self.cost, usage.get("cost"))
        self.cache_saving += usage.get("cache_saving", 0)
        if model is not None:
            if model not in self.models:
                self.models[model] = Totals()
            self.models[model].add(usage)

    def to_json(self) -> dict[str, Any]:
        sums: dict[str, Any] = {
            "calls": self.calls,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cached_tokens": self.cached_tokens,
            "cost": self.cost,
        }
        if self.cache_saving:
            sums["cache_saving"] = self.cache_saving
        if self.unanswered:
            sums["unanswered"] = self.unanswered
        if self.models:
            sums["models"] = {name: totals.to_json() for name, totals in self.models.items()}
        return sums


def _plus(total: Any, part: float | None) -> Any:
    return None if total is None or part is None else total + part
