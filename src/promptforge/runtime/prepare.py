"""Gathers what a core needs before it starts."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace
from hashlib import blake2b

import msgspec

from promptforge.base.threads import in_thread
from promptforge.config.settings import Config, ModelSpec
from promptforge.contract.limits import Limits
from promptforge.contract.setup import EDITION, Setup
from promptforge.contract.spec import Origin, RunSpec

USUAL_CEILING = 512  # arms, tasks or items at once
DEFERRED_CEILING = 2000  # or rows. A wave may take hours however small it is, so it is as wide as memory allows


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(6).hex()}"


def new_setup(spec: RunSpec, run_id: str, origin: Origin | None, has_operator: bool, edition: int = EDITION) -> Setup:
    """With the caller's arguments and files checked. It has no limits, models or Plugins yet."""
    origin = origin or Origin(os.urandom(16).hex(), int(time.time() * 1000), run_id)
    setup = Setup(spec.program.path, spec.program.source, origin.seed, origin.started_ms, origin.execution)
    setup.has_operator, setup.system_text = has_operator, spec.system_text
    setup.edition = edition
    given = _input_text(spec) if edition >= 2 and _input_needs_reading(spec) else spec.input
    spec.program.fill(setup, spec.arguments, given, spec.files)
    if spec.seed is not None:
        setup.seed = _fixed_seed(spec, setup)
    return setup


def _fixed_seed(spec: RunSpec, setup: Setup) -> str:
    """What the run was given counts too, or every row and sample of a job would draw the same numbers."""
    given = spec.seed, spec.sample, setup.args, sorted(setup.options.items()), setup.query, sorted(setup.files.items())
    return blake2b(ascii(given).encode(), digest_size=16).hexdigest()


async def with_input_read(spec: RunSpec) -> RunSpec:
    """Reads a document's text ahead of `new_setup`, in a thread, so that a long PDF stalls no other run."""
    if not _input_needs_reading(spec):
        return spec
    return msgspec.structs.replace(spec, input=await in_thread(_input_text, spec))


def _input_needs_reading(spec: RunSpec) -> bool:
    if spec.input is None:
        return False
    from promptforge.documents.inputs import needs_reading

    return needs_reading(spec.program.signature, spec.input)


def _input_text(spec: RunSpec) -> bytes:
    from promptforge.documents.inputs import input_text

    return input_text("the input", spec.input or b"").encode()


def usual_concurrency(config: Config, models: Iterable[ModelSpec]) -> int:
    """The configured limit, or else enough for the pacer to keep any of the models busy."""
    return config.concurrency or max([USUAL_CEILING, *(model.concurrency or 0 for model in models)])


def limits_for(spec: RunSpec, config: Config, models: Iterable[ModelSpec]) -> Limits:
    usual = (config.concurrency or DEFERRED_CEILING) if spec.is_deferred else usual_concurrency(config, models)
    concurrency = spec.concurrency or usual
    model_calls = config.limits.model_calls if spec.max_calls is None else spec.max_calls
    return replace(config.limits, concurrency=concurrency, model_calls=model_calls)
