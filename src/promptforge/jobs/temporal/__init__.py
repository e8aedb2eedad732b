"""Hands rows to Temporal, which owns the queue, the retries and the survival of lost workers.

Each row is a workflow of its own with one activity, so no history grows with the batch.
"""

from importlib.util import find_spec

from promptforge.contract.errors import install_hint, usage_error


def require_temporal() -> None:
    if not find_spec("temporalio"):
        raise usage_error("--temporal needs the `temporal` extra", install_hint("temporal"))
