"""Hands rows to Temporal, which owns the queue, the retries and the survival of lost workers.

Each row is a workflow of its own with one activity, so no history grows with the batch.

Models and Plugins are the worker's, so a submitter first asks what a program would use there. That answer goes into
the id of each row's workflow, and a result is kept by Temporal only if the worker that ran the row still agrees with
it. So Temporal never hands out a result of one configuration for another.
"""

from importlib.util import find_spec

from promptforge.contract.errors import install_hint, usage_error
from promptforge.contract.spec import spelled

REFUSED = "worker"  # the reason of an error with which a worker stops the whole job
SAME_VERSION = "give the workers and the submitter the same version of promptforge-py"


def require_temporal() -> None:
    if not find_spec("temporalio"):
        raise usage_error(f"{spelled('temporal')} needs the `temporal` extra", install_hint("temporal"))
