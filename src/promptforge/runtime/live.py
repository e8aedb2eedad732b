"""Starts a run whose effects are performed for real, and recorded."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from promptforge.contract.setup import EDITION
from promptforge.contract.spec import current_folder
from promptforge.journal.creation import NewRun
from promptforge.runtime.outputs import check_destinations
from promptforge.runtime.packing import pack_spec
from promptforge.runtime.prepare import add_listed_windows, limits_for, new_setup, with_input_read
from promptforge.runtime.routes import Routes
from promptforge.runtime.session import Session
from promptforge.runtime.world import World

if TYPE_CHECKING:
    from promptforge.recordings.recording import Recording


async def start(session: Session, replaced: Recording | None = None) -> str:
    """`replaced` is the recording that the run is making again, whose replies need not be paid for twice."""
    check_destinations(session.spec)
    session.warn_before_starting(lambda: session.config)
    config, resources = session.config, session.resources
    spec = session.spec = await with_input_read(session.spec)
    origin, edition, earlier = spec.origin, EDITION, None
    if spec.reuse is not None:
        from promptforge.runtime.reuse import earlier_replies

        earlier = await earlier_replies(session, spec.reuse)
        if earlier and earlier.named:
            origin, edition = earlier.named.origin, earlier.named.edition

    setup = session.setup = new_setup(spec, session.run_id, origin, session.hooks.operator is not None, edition)
    routes = resources.routes(spec, config)
    setup.limits, setup.roles_fell_back = limits_for(spec, config, routes.models()), routes.fell_back
    client = resources.client(config.limits)
    setup.roles = {role: await client.describe(models[0]) for role, models in routes.of_the_program().items()}
    await add_listed_windows(setup, routes, resources.prices)

    world = World(session, routes)
    if replaced:
        from promptforge.runtime.reuse import RecordedReplies

        session.sources.append(RecordedReplies(session, routes, replaced).answer)
    if earlier:
        session.sources.append(earlier.source_for(routes))
    session.sources.append(world.answer)
    setup.plugins = await world.open()

    if spec.is_recorded:
        await _begin_record(session, routes, earlier.named.id if earlier and earlier.named else None)
    session.outcome.run = session.run_id
    for warning in spec.unread:
        session.warn_of_unread(warning)
    with session.stepping() as stepper:
        return await world.drive(stepper, await stepper.run(stepper.core.start))


async def _begin_record(session: Session, routes: Routes, reused_run: str | None) -> None:
    spec, config = session.spec, session.config
    spec = msgspec.structs.replace(
        spec, folder=spec.folder or current_folder(), config=config.path, project=config.project
    )
    name, file = spec.program.name, spec.absolute_program_path()
    run = NewRun(session.run_id, name, file, pack_spec(spec), session.setup, routes.binding, reused_run, spec.key)
    writer = await session.resources.journal.create(run)
    writer.index_replies(routes.binding, spec.sample)
    session.record_with(writer)
