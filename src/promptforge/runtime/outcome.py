"""What a run gives back."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from promptforge.contract.effects import TRAITS, Effect, StoreFiles
from promptforge.contract.errors import PromptError
from promptforge.cost.usage import Totals
from promptforge.redaction.secrets import Secrets
from promptforge.runtime.field_order import in_schema_order
from promptforge.runtime.verdict import Verdict, data_of

if TYPE_CHECKING:
    from promptforge.cost.estimate import Estimate
    from promptforge.journal.history import History
    from promptforge.journal.outline import RecordedCall

_MOST_SCHEMAS = 16  # a prompt may build one for each item


def usage_of(calls: Iterable["RecordedCall"]) -> Totals:
    """What a recorded run has paid for."""
    totals = Totals()
    for call in calls:
        _add_charges(totals, call)
        if (usage := call.usage) is not None:
            totals.add(usage, call.answer["model"])
    return totals


def known_cost(calls: Iterable["RecordedCall"]) -> float:
    """Of the attempts that have a cost."""
    usages = (usage for call in calls for usage in (call.usage, *(attempt.charge for attempt in call.attempts)))
    return float(sum(usage.get("cost", 0) for usage in usages if usage))


def _add_charges(totals: Totals, call: "RecordedCall") -> None:
    for attempt in call.attempts:
        if attempt.charge:
            totals.add_charge(attempt.charge, attempt.model)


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
    reused_usage: Totals = msgspec.field(default_factory=Totals)  # of the replies that it did not pay for
    latencies: list[float] = []  # the seconds that each of its replies took, whenever that was
    has_looked_outside: bool = False  # so the same replies may lead to another result next time
    secrets: Secrets | None = None  # all but `result`, `output` and `files` is masked already
    requests: list[Effect] = []  # those that a dry run would have made
    estimate: "Estimate | None" = None  # of what those would cost
    saved: list[str] = []  # the destinations that were written, by their fields in the spec
    verdict: Verdict | None = None  # of the spec's `fail_if`, on a run that succeeded
    schemas: list[Any] = []  # of the replies that it asked for

    @property
    def data(self) -> Any:
        """The result decoded, if it is a JSON object or array. Otherwise None. Its keys are in the schemas' order."""
        data = None if self.error else data_of(self.result)
        return in_schema_order(data, self.schemas) if data and self.schemas else data

    @property
    def status(self) -> str:
        """As the list of runs has it. A run whose outputs could not be saved is done all the same."""
        if self.result is not None:
            return "done"
        if self.error and self.error.waiting:
            return "waiting"
        return "interrupted" if self.error and self.error.kind == "Cancelled" else "failed"

    @property
    def reused(self) -> int:
        return self.reused_usage.calls

    @property
    def usage_with_reused(self) -> Totals:
        total = Totals()
        for part in (self.usage, self.reused_usage):
            for model, usage in part.models.items():
                total.add(usage.to_json(), model)
        return total

    def count_reply(self, reply: Mapping[str, Any], is_copy: bool) -> None:
        (self.reused_usage if is_copy else self.usage).add(reply.get("usage", {}), reply["model"])
        if "seconds" in reply and "vectors" not in reply:  # embeddings would hide how slow the answers are
            self.latencies.append(reply["seconds"])

    def count_calls(self, calls: Iterable["RecordedCall"]) -> None:
        """Those of the run's earlier sessions."""
        for call in calls:
            _add_charges(self.usage, call)
            self.has_acted |= call.acts
            self.has_looked_outside |= TRAITS[call.kind].looks_outside
            if TRAITS[call.kind].is_paid and call.is_answered and not call.failed and not call.was_moved_here:
                self.count_reply({"seconds": call.latency} | call.answer, call.is_copy)

    def note_schema_of(self, request: Mapping[str, Any]) -> None:
        if (schema := request.get("schema")) and len(self.schemas) < _MOST_SCHEMAS and schema not in self.schemas:
            self.schemas.append(schema)

    def note_schemas_of(self, history: "History") -> None:
        for call in {call.head: call for call in history.calls if call.kind == "chat"}.values():
            self.note_schema_of(history.head(call))

    def masked(self) -> "Outcome":
        """For whoever stores the result or passes it on. The one who started a run gets the exact text."""
        if not self.secrets:
            return self
        secrets, output = self.secrets.for_results(), self.output
        if output:
            output = secrets.mask(output.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        return msgspec.structs.replace(self, result=self.result and secrets.mask(self.result), output=output)

    def to_json(self) -> dict[str, Any]:
        ending: dict[str, Any]
        ending = {"ok": False, "error": self.error.to_json()} if self.error else {"ok": True, "result": self.result}
        ending |= {"data": self.data} | (self.verdict.to_json() if self.verdict else {})
        if self.error and self.error.waiting:
            ending["waiting"] = self.error.waiting
        return ending | {"logs": self.logs, "warnings": self.warnings, "run": self.run, "usage": self.usage.to_json()}
