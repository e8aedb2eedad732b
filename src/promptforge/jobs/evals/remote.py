"""An eval's runs on Temporal: the submitter names each slot, and a worker fills it from its own records."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from promptforge.contract.errors import PromptError
from promptforge.contract.events import Emit
from promptforge.contract.spec import RunSpec
from promptforge.cost.budget import Budget
from promptforge.cost.usage import Totals
from promptforge.jobs import identity
from promptforge.jobs.evals.slots import Slot, configured_for_eval
from promptforge.jobs.evals.trials import Trial, Trials, without_fallbacks
from promptforge.jobs.rows import digest
from promptforge.jobs.runner import RowRuntime
from promptforge.jobs.temporal.orders import Answer, Order
from promptforge.redaction.secrets import secrets_of
from promptforge.runtime.hooks import Hooks

if TYPE_CHECKING:
    from promptforge.jobs.temporal.submit import Submitter

EVAL = "eval"

_NOT_THE_VARIANTS_DOING = ("Cancelled", "Limit", "Record", "Resume")  # kinds of failure


class RemoteTrials:
    """The submitter's side. It takes the place of `Trials`."""

    def __init__(self, workers: Submitter, generation: int) -> None:
        self._workers, self._generation = workers, generation

    async def get(self, spec: RunSpec, slot: Slot, paid: Totals, on_event: Emit) -> Trial:
        spec = msgspec.structs.replace(spec, key=slot.key(self._generation))
        details = {"slot": slot.name, "version": f"{slot.version:x}", "generation": self._generation}
        answer = await self._workers.run(spec, slot.configured, details, _paid_now)
        trial = Trial(answer.line, latencies=answer.line.get("latencies", []))
        trial.usage.add(answer.line["usage"])
        if "paid" in answer.line and not answer.is_collected:
            paid.add(answer.line["paid"])
        return trial


def _paid_now(answer: Answer) -> float:
    return 0 if answer.is_collected else answer.charged


class WorkerTrials:
    """The worker's side."""

    def __init__(self, runtime: RowRuntime) -> None:
        self._runtime, self.config = runtime, without_fallbacks(runtime.config)
        self._secrets = secrets_of(self.config)

    def uses(self, spec: RunSpec) -> identity.Uses:
        return configured_for_eval(spec, self.config)

    async def run(self, spec: RunSpec, order: Order, uses: identity.Uses, budget: Budget | None) -> Answer:
        if uses != order.uses:
            message = "the models or Plugins are not those that the eval began with"
            hint = "give all workers on the queue the same ones, at the same addresses, then run the command again"
            raise PromptError("Temporal", message, hint=hint)
        slot = Slot(order.details["slot"], int(order.details["version"], 16), uses)
        reads_files_here = bool(identity.path_arguments(spec))
        if reads_files_here:  # the submitter cannot see them change
            slot = slot._replace(version=digest(slot.version, identity.shared_files(spec)))
        hooks, paid = Hooks(budget=budget, models=self.config.models), Totals()
        secrets = self._secrets.without_dummies_in(*spec.program.sources.values())
        trials = Trials(self._runtime, hooks, order.details["generation"], secrets)
        trial = await trials.get(spec, slot, paid, lambda _: None)
        line = trial.line | {"usage": trial.usage.to_json(), "paid": paid.to_json(), "latencies": trial.latencies}
        stands = trial.line["ok"] or await self._failure_stands(spec, trial)
        return Answer(line, is_final=stands and not reads_files_here and not trial.has_looked_outside)

    async def _failure_stands(self, spec: RunSpec, trial: Trial) -> bool:
        """Whether it came of bad replies. Another worker has no record of those, and would give it a second chance."""
        line, journal = trial.line, self._runtime.journal
        if line["error"]["kind"] in _NOT_THE_VARIANTS_DOING or "waiting" in line:
            return False
        if not (spec.is_recorded and trial.usage.calls):
            return False
        history = await journal.history(await journal.find(line["run"]), with_files=False)
        return not any(call.failed for call in history.standing())
