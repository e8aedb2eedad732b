"""Gathers what a core needs before it starts, and refuses a program whose Plugins or models fall short."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from hashlib import blake2b

import msgspec

from promptforge.base.threads import in_thread
from promptforge.config.settings import Config, ModelSpec
from promptforge.contract.errors import PromptError, did_you_mean
from promptforge.contract.limits import Limits
from promptforge.contract.plugins import BUILT_IN
from promptforge.contract.program import KEYWORD_RULED_OUT_BY, PluginDeclaration, Program, Role, Slot
from promptforge.contract.setup import EDITION, BoundModel, Setup
from promptforge.contract.spec import Origin, RunSpec, worded
from promptforge.cost.prices import PriceList
from promptforge.plugins.session import Activation
from promptforge.runtime.routes import Routes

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
    unread = list(spec.unread)
    text = await in_thread(_input_text, spec, unread.append)
    return msgspec.structs.replace(spec, input=text, unread=tuple(unread))


def _input_needs_reading(spec: RunSpec) -> bool:
    if spec.input is None:
        return False
    from promptforge.documents.inputs import needs_reading

    return needs_reading(spec.program.signature, spec.input)


def _input_text(spec: RunSpec, warn: Callable[[str], None] | None = None) -> bytes:
    from promptforge.documents.inputs import input_text

    return input_text("the input", spec.input or b"", warn).encode()


async def add_listed_windows(setup: Setup, routes: Routes, prices: PriceList) -> None:
    for role, bound in setup.roles.items():
        model = routes.by_role[role][0]
        if bound.context is None and prices.may_list(model):
            setup.roles[role] = msgspec.structs.replace(bound, listed_context=await prices.window(model))


def usual_concurrency(config: Config, models: Iterable[ModelSpec]) -> int:
    """The configured limit, or else enough for the pacer to keep any of the models busy."""
    return config.concurrency or max([USUAL_CEILING, *(model.concurrency or 0 for model in models)])


def limits_for(spec: RunSpec, config: Config, models: Iterable[ModelSpec]) -> Limits:
    usual = (config.concurrency or DEFERRED_CEILING) if spec.is_deferred else usual_concurrency(config, models)
    concurrency = spec.concurrency or usual
    model_calls = config.limits.model_calls if spec.max_calls is None else spec.max_calls
    return _with_bounds(config.limits, concurrency, model_calls)


@lru_cache(maxsize=8)  # the rows of a job all ask for the same
def _with_bounds(limits: Limits, concurrency: int, model_calls: int) -> Limits:
    return replace(limits, concurrency=concurrency, model_calls=model_calls)


_Gap = tuple[str, Role | Slot | PluginDeclaration, str | None]  # its line in the notice, what asks for it, a hint


def check_requirements(program: Program, plugins: Activation, roles: Mapping[str, BoundModel], config: Config) -> None:
    """Lists every gap at once."""
    gaps = [*_plugin_gaps(program, plugins, config)]
    for label, role in sorted(program.roles.items()):
        for miss in _misses(role, roles[label]):
            hint = "choose another model with " + worded(f"-m {label}=MODEL", f'`model={{"{label}": MODEL}}`')
            gaps.append((f"role '{label}': {miss}", role, hint))
    if gaps:
        message = "\n- ".join(["the environment cannot satisfy this prompt:", *(text for text, _, _ in gaps)])
        detail = "\n".join(f"{plugin}: {reason}" for plugin, reason in plugins.failed.items())
        _, first, hint_for_first = gaps[0]
        raise PromptError(
            "RequirementsUnmet", message, file=first.file, line=first.line, hint=hint_for_first, detail=detail or None
        )


def _plugin_gaps(program: Program, plugins: Activation, config: Config) -> Iterator[_Gap]:
    required = {plugin.id: plugin for plugin in program.plugins if not plugin.optional}
    accounted_for = {plugin.id for plugin in plugins.active if plugin.tools}.union(plugins.needs_operator)
    missing: dict[str, Slot | PluginDeclaration] = {}
    for _, slot in sorted(program.slots.items()):
        if slot.plugin not in accounted_for:
            missing.setdefault(slot.plugin, slot)
    for plugin in (*plugins.uninstalled, *plugins.failed):
        if plugin in required:
            missing.setdefault(plugin, required[plugin])
    for plugin, asker in missing.items():
        if plugin in plugins.uninstalled:
            install = f'add [plugins."{plugin}"] to the configuration'
            hint: str | None = did_you_mean(plugin, [*BUILT_IN, *config.plugins]) or install
        else:
            hint = None if plugin in required else f"list {plugin} under `plugins:` in the frontmatter"
        yield f"missing required Plugin: {plugin}", asker, hint
    for plugin in plugins.needs_operator:
        text = f"{plugin} needs promptforge/input-broker, and the environment provides none"
        yield text, required[plugin], "run it where a person can answer, or declare the Plugin `optional: true`"


def _misses(role: Role, model: BoundModel) -> Iterator[str]:
    context = model.reported_context
    if role.min_context and context is not None and context < role.min_context:
        yield f"requires a context of at least {role.min_context} tokens; the current model provides {context}"
    for keyword in role.keywords:
        if keyword == KEYWORD_RULED_OUT_BY.get(model.thinking):
            yield f"requires '{keyword}'; the current model's thinking capability is {model.thinking.title()}"
