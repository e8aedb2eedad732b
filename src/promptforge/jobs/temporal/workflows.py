"""The two workflows. They are deterministic, and never look inside what they carry."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError

ROW_ACTIVITY = "promptforge.run"
ROW_FAILED = "RowFailed"
LOST_AFTER = timedelta(seconds=15)
ATTEMPTS = 10  # so that a row which kills its worker cannot go on doing so


@workflow.defn(name="promptforge.row", sandboxed=False)
class RowWorkflow:
    """It fails unless its answer is final, which lets the same id be started again."""

    @workflow.run
    async def run(self, spec: bytes) -> bytes:
        line: bytes = await workflow.execute_activity(
            ROW_ACTIVITY,
            spec,
            result_type=bytes,
            start_to_close_timeout=timedelta(days=30),
            heartbeat_timeout=LOST_AFTER,
            retry_policy=RetryPolicy(maximum_attempts=ATTEMPTS),
        )
        return line


@workflow.defn(name="promptforge.piece", sandboxed=False)
class PieceWorkflow:
    """Holds a value: a part of something that is too large for one payload, or the id of a row's run that acted."""

    @workflow.run
    async def run(self, piece: bytes) -> bytes:
        return piece


def row_failed(message: str, answer: bytes) -> ApplicationError:
    """Carries an answer that Temporal must not keep. It is not retried: the model client has done that already."""
    return ApplicationError(message[:500], answer, type=ROW_FAILED, non_retryable=True)
