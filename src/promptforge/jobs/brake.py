"""Notices a failure that every further row would meet."""

from promptforge.contract.errors import PromptError
from promptforge.contract.reasons import NO_ACCESS, OUTAGE, OVER_BUDGET, QUOTA_SPENT
from promptforge.jobs.results import Line

RUN_AGAIN = "run the command again"
_LASTING_OUTAGE = 5  # rows in a row, each of which has used up its attempts


class Brake:
    """Once it has an `error`, no more rows start. Those under way end by themselves."""

    def __init__(self, job: str = "batch", again: str = RUN_AGAIN) -> None:
        self._job, self._again = job, again
        self.error: PromptError | None = None
        self._outages = 0

    def notice(self, line: Line, had_failed: bool) -> None:
        """A row that failed last time too may be what upsets the server, so it is no sign of an outage."""
        reason = None if line["ok"] else line["error"].get("reason")
        if reason != OUTAGE:
            self._outages = 0
        elif not had_failed:
            self._outages += 1
        if not self.error and (reason in (NO_ACCESS, QUOTA_SPENT, OVER_BUDGET) or self._outages >= _LASTING_OUTAGE):
            cause = line["error"]
            advice = [cause["hint"], f"{self._again} to go on"]
            hint = ", then ".join(part for part in advice if part)
            message = f"the {self._job} has stopped: {cause['message']}"
            self.error = PromptError(cause["kind"], message, detail=cause["detail"], hint=hint, reason=reason)
