"""What a run gives back."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from promptforge.contract.effects import Effect, StoreFiles
from promptforge.contract.errors import PromptError
from promptforge.cost.usage import Totals
from promptforge.runtime.verdict import Verdict, data_of

if TYPE_CHECKING:
    from promptforge.cost.estimate import Estimate
    from promptforge.journal.outline import RecordedCall


def usage_of(calls: Iterable["RecordedCall"]) -> Totals:
    """What a recorded run has paid for."""
    totals = Totals()
    for call in calls:
        if (usage := call.usage) is not None:
            totals.add(usage, call.answer["model"])
    return totals


def known_cost(calls: Iterable["RecordedCall"]) -> float:
    """Of the replies that have a cost."""
    return float(sum((call.usage or {}).get("cost", 0) for call in calls))


class Outcome(Struct):
    run: str | None = None  # None if it never started
    result: str | None = None
    error: PromptError | None = None
    logs: list[str] = []
    warnings: list[str] = []
    notes: list[str] = []  # what was reused and saved, for a person to read
    usage: Totals = msgspec.field(default_factory=Totals)
    files: StoreFiles = {}  # the store at the end
    output: bytes | None = None  # the declared output, if it was written
    is_recorded: bool = False
    is_stuck: bool = False  # it was resumed, and its recorded answers led straight to a failure of its own
    has_acted: bool = False  # before it was resumed
    reused: int = 0  # replies taken from an earlier run, which `usage` leaves out
    requests: list[Effect] = []  # those that a dry run would have made
    estimate: "Estimate | None" = None  # of what those would cost
    saved: list[str] = []  # the destinations that were written, by their fields in the spec
    verdict: Verdict | None = None  # of the spec's `fail_if`, on a run that succeeded

    @property
    def data(self) -> Any:
        """The result decoded, if it is a JSON object or array. Otherwise None."""
        return None if self.error else data_of(self.result)

    def to_json(self) -> dict[str, Any]:
        ending: dict[str, Any]
        ending = {"ok": False, "error": self.error.to_json()} if self.error else {"ok": True, "result": self.result}
        ending |= {"data": self.data} | (self.verdict.to_json() if self.verdict else {})
        if self.error and self.error.waiting:
            ending["waiting"] = self.error.waiting
        return ending | {"logs": self.logs, "warnings": self.warnings, "run": self.run, "usage": self.usage.to_json()}
