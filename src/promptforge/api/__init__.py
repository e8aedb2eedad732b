"""The Python API. The package offers these names as its own.

`calls.py` has each call once, as async code. Here each gets the shared runtime, and a twin that blocks.
"""

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from promptforge.api.background import run_blocking
from promptforge.api.batch import BatchResult
from promptforge.api.calls import Calls, FileFinding, Removed, RunInfo, Runtime
from promptforge.api.estimates import BatchEstimate, DryRun, Estimate
from promptforge.api.evaluation import EvalResult
from promptforge.api.hosts import SHARED_HOST
from promptforge.api.options import (
    BatchOptions,
    CallbackOptions,
    DryRunOptions,
    EvalOptions,
    Options,
    Plugin,
    ResumeOptions,
    TuneOptions,
)
from promptforge.api.prompt import Prompt, load
from promptforge.api.result import Result
from promptforge.api.stream import Stream
from promptforge.api.tuning import TuneResult
from promptforge.contract.chat import Message
from promptforge.contract.errors import PromptError
from promptforge.contract.events import Event

# No subpackage may have one of these names: importing it would put it in that name's place.
__all__ = [
    "BatchEstimate", "BatchOptions", "BatchResult", "CallbackOptions", "DryRun", "DryRunOptions", "Estimate",
    "EvalOptions", "EvalResult", "Event", "FileFinding", "Message", "Options", "Plugin", "Prompt", "PromptError",
    "Removed", "Result", "ResumeOptions", "RunInfo", "Runtime", "Stream", "TuneOptions", "TuneResult", "abatch",
    "acheck", "adry_run", "aestimate_batch", "aevaluate", "aprune_runs", "aremove_runs", "areplay", "areport",
    "arerecord", "aresume", "arun", "aruns", "astream", "atune", "batch", "check", "dry_run", "estimate_batch",
    "evaluate", "load", "prune_runs", "remove_runs", "replay", "report", "rerecord", "resume", "run", "runs", "tune",
]  # fmt: skip

_Parameters = ParamSpec("_Parameters")
_Returned = TypeVar("_Returned")

_shared = Calls(SHARED_HOST)


def _blocking(
    call: Callable[Concatenate[Calls, _Parameters], Awaitable[_Returned]],
) -> Callable[_Parameters, _Returned]:
    """The twin of an async call that waits for it, with the same signature and docstring."""

    @wraps(getattr(_shared, call.__name__))
    def wait(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Returned:
        return run_blocking(lambda call_back: call(Calls(SHARED_HOST, call_back), *arguments, **options))

    wait.__name__ = wait.__qualname__ = call.__name__.removeprefix("a")  # by which a process pool finds it
    wait.__module__ = __name__
    return wait


run, arun = _blocking(Calls.arun), _shared.arun
resume, aresume = _blocking(Calls.aresume), _shared.aresume
dry_run, adry_run = _blocking(Calls.adry_run), _shared.adry_run
replay, areplay = _blocking(Calls.areplay), _shared.areplay
rerecord, arerecord = _blocking(Calls.arerecord), _shared.arerecord
batch, abatch = _blocking(Calls.abatch), _shared.abatch
estimate_batch, aestimate_batch = _blocking(Calls.aestimate_batch), _shared.aestimate_batch
evaluate, aevaluate = _blocking(Calls.aevaluate), _shared.aevaluate
tune, atune = _blocking(Calls.atune), _shared.atune
check, acheck = _blocking(Calls.acheck), _shared.acheck
runs, aruns = _blocking(Calls.aruns), _shared.aruns
report, areport = _blocking(Calls.areport), _shared.areport
remove_runs, aremove_runs = _blocking(Calls.aremove_runs), _shared.aremove_runs
prune_runs, aprune_runs = _blocking(Calls.aprune_runs), _shared.aprune_runs
astream = _shared.astream
