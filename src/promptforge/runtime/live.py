"""A run whose effects are performed for real, and recorded."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from promptforge.base.json import to_json
from promptforge.contract.effects import Answer, Core, Effect, EffectError, Step, Unanswered
from promptforge.contract.errors import PromptError
from promptforge.contract.setup import ActivePlugin, Setup
from promptforge.contract.spec import RunSpec, current_folder
from promptforge.journal import entries
from promptforge.journal.journal import NewRun
from promptforge.journal.writer import RunWriter
from promptforge.runtime.driver import Driver
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.in_flight import InFlight
from promptforge.runtime.listed_windows import add_listed_windows
from promptforge.runtime.masking import secrets_in_answer
from promptforge.runtime.packing import pack_spec
from promptforge.runtime.performer import Performer
from promptforge.runtime.prepare import limits_for, new_setup, with_input_read
from promptforge.runtime.requirements import check_requirements
from promptforge.runtime.resources import Resources
from promptforge.runtime.routes import Routes, routes_for
from promptforge.runtime.saving import SavingSession, check_destinations
from promptforge.runtime.stepper import Stepper
from promptforge.runtime.waiting import OpenQuestions, mark_as_waiting

if TYPE_CHECKING:
    from promptforge.cost.budget import Budget
    from promptforge.runtime.deferred.calls import DeferredCalls
    from promptforge.runtime.reuse import Reuse


class LiveSession(SavingSession):
    def __init__(self, resources: Resources, spec: RunSpec, hooks: Hooks, resumed_id: str | None = None) -> None:
        super().__init__(resources, spec, hooks, resumed_id)
        self._writer: RunWriter | None = None
        self._performer: Performer | None = None
        self._reuse: Reuse | None = None
        self._deferred: DeferredCalls | None = None
        self._model_calls = 0
        self._spent_earlier = 0.0
        self._has_run_core = False
        self._questions = OpenQuestions()
        self._noted_secrets: set[str] = set()

    async def _run(self) -> str:
        spec = self._spec
        check_destinations(spec)
        self._warn_before_starting()
        self._config = self._resources.config_for(self._spec, self._hooks)
        if spec.reuse is not None:
            await self._load_reuse(spec.reuse)
        origin = self._reuse.origin if self._reuse else spec.origin
        spec = self._spec = await with_input_read(spec)
        setup = self._setup = new_setup(spec, self._run_id, origin, self._hooks.operator is not None)
        routes = routes_for(spec, self._config)
        setup.limits, setup.roles_fell_back = limits_for(spec, self._config, routes.models()), routes.fell_back
        client = self._resources.client(self._config.limits)
        setup.roles = {role: await client.describe(models[0]) for role, models in routes.by_role.items()}
        await add_listed_windows(setup, spec.program, routes, self._resources.prices)
        setup.plugins = await self._get_ready(routes)
        if spec.is_recorded:
            self._record_with(await self._resources.journal.create(self._new_run(routes)))
        self.outcome.run = self._run_id
        with self._stepping(setup) as stepper:
            return await self._drive(stepper, await stepper.run(stepper.core.start))

    async def _load_reuse(self, name: str) -> None:
        from promptforge.runtime.reuse import load_reuse

        self._reuse = await load_reuse(self._resources.journal, name, self._spec)
        if not self._reuse:
            self._warn("this file has no earlier run, so no reply is reused")

    async def _get_ready(self, routes: Routes) -> list[ActivePlugin]:
        """Makes the performer and starts the Plugins. Refuses a program whose requirements are not met."""
        self._learn_secrets(self._config, routes.models_and_fallbacks())
        self._secrets = self._secrets.including(self._noted_secrets)  # a resumed run's, from before
        if self._reuse:
            changed_roles = self._reuse.keep_for(routes)
            if self._spec.warns_of_findings:  # an eval's rows do not, and they reuse unasked
                for role in changed_roles:
                    self._warn(f"role `{role}` has another model or other settings now, so its replies are not reused")
        self._performer = Performer(
            self._resources,
            self._spec,
            self._hooks,
            self._config,
            self._setup,
            routes,
            self._folder,
            self.publish,
            self._questions,
        )
        if self._spec.is_deferred:
            self._defer(self._performer, routes)
        if budget := self._hooks.budget or self._own_budget():
            await self._performer.rounds.keep_to(budget)
        plugins = await self._performer.plugins.activate(self._spec.program.plugins)
        check_requirements(self._spec.program, plugins, self._setup.roles, self._config)
        for plugin, reason in plugins.failed.items():
            self._warn(f"the optional Plugin {plugin} could not start: {reason}")
        return plugins.active

    def _defer(self, performer: Performer, routes: Routes) -> None:
        from promptforge.runtime.deferred.calls import DeferredCalls, require_deferrable

        require_deferrable(self._spec, routes)
        pool, client = self._resources.deferred_pool(), self._resources.client(self._config.limits)
        self._deferred = DeferredCalls(pool, client, self._run_id, self._spec.assume_yes, self.publish)
        performer.rounds.deferred = self._deferred
        self._subscribers.append(self._deferred.on_event)

    def _own_budget(self) -> Budget | None:
        if self._spec.max_cost is None:
            return None
        from promptforge.cost.budget import Budget

        return Budget(self._spec.max_cost, self._spent_earlier)

    def _new_run(self, routes: Routes) -> NewRun:
        folder, program = self._spec.folder or current_folder(), self._spec.program
        as_started = msgspec.structs.replace(
            self._spec, folder=folder, config=self._config.path, project=self._config.project
        )
        reused_run = self._reuse.run_id if self._reuse else None
        file = as_started.absolute_program_path()
        packed, key = pack_spec(as_started), self._spec.key
        return NewRun(self._run_id, program.name, file, packed, self._setup, routes.binding, reused_run, key)

    def _record_with(self, writer: RunWriter) -> None:
        self._writer, self.outcome.is_recorded = writer, True
        self._subscribers.insert(0, writer.on_event)

    def _note_secrets(self, answer: Answer) -> None:
        """The record names the keys that it holds, since a later `runs show` may have another environment."""
        if self._writer and self._secrets:
            for secret in set(secrets_in_answer(answer, self._secrets)) - self._noted_secrets:
                self._noted_secrets.add(secret)
                self._writer.add(entries.Secret(secret))

    def _new_core(self, setup: Setup) -> Core:
        self._has_run_core = True
        return super()._new_core(setup)

    async def _drive(self, stepper: Stepper, step: Step) -> str:
        if not self._writer:  # with no record, a late reply would be of no use
            return await Driver(stepper, self._perform, questions=self._questions).drive(step)
        in_flight = InFlight(self.publish)
        driver = Driver(stepper, self._perform, self._commit, in_flight, self._questions)
        if self._deferred:
            await self._deferred.start(stepper)
        else:  # a batch's replies keep, so a deferred run does not wait for them
            self._subscribers.append(in_flight.on_event)
        interruption = self._hooks.interruption
        try:
            if interruption:
                interruption.join(in_flight, driver.interrupt)
            return await driver.drive(step)
        except PromptError as error:
            if stop := self._questions.stop_for(error):
                mark_as_waiting(error, stop.question, self._run_id)
            raise
        finally:
            if not self._deferred:
                self._subscribers.remove(in_flight.on_event)
            if interruption:
                interruption.leave(in_flight)

    async def _commit(self) -> None:
        if self._writer and self._deferred:
            await self._deferred.commit(self._writer)
        elif self._writer:
            await self._writer.commit()

    async def _perform(self, effect: Effect) -> Answer:
        assert self._performer
        if self._hooks.wait_for_reader:
            await self._hooks.wait_for_reader()
        if effect.kind == "chat":
            if self._reuse and (call := self._reuse.take(effect)):
                self.outcome.reused += 1
                return self._call_answered_already(effect, call.answer)
            self._count_model_call(effect)
        elif effect.kind == "tool" and (refusal := await self._refusal_of(effect)):
            return self._call_answered_already(effect, refusal)
        elif effect.kind == "question" and effect.id in self._questions.given_up:
            return await self._call(effect, self._questions.fail)
        async with self._performer.place_for(effect):
            answer = await self._call(effect, self._perform_once_recorded if effect.acts else self._performer.perform)
        if effect.kind != "chat":
            self._note_secrets(answer)
        return answer

    async def _perform_once_recorded(self, effect: Effect) -> Answer:
        """A resumed run has to know of whatever may have changed the world."""
        assert self._performer
        await self._commit()
        return await self._performer.perform(effect)

    def _count_model_call(self, effect: Effect) -> None:
        self._model_calls += 1
        if self._model_calls > self._setup.limits.model_calls:
            error = self._setup.limits.exceeded("model_calls", "the number of model calls")
            error.file, error.line = effect.file, effect.line
            error.hint = f"pass a larger --max-calls, or {error.hint}"
            raise error

    async def _refusal_of(self, effect: Effect) -> EffectError | None:
        """Asks the operator about a tool call that needs approval. None means that it may go ahead."""
        assert self._performer
        path = effect.request["path"]
        if self._spec.assume_yes or not self._performer.plugins.needs_approval(effect.request):
            return None
        caller = "the model" if effect.request["by"] == "model" else "the prompt"
        text = f"{caller} calls it with {to_json(effect.request['arguments']).decode()}"
        request = {"form": "confirm", "tag": path, "text": text}
        question = Effect(effect.id, 0, "question", request, effect.section, effect.line, file=effect.file)
        try:
            answer = await self._perform(question)
        except Unanswered as unanswered:
            unanswered.message = f"{path} needs the operator's approval, and nobody is there to give it"
            raise
        return None if answer is True else EffectError(f"the operator refused this call to {path}")

    async def _finish(self) -> None:
        outcome, saved = self.outcome, []
        if self._spec.reuse is not None and outcome.run:
            outcome.notes.append(f"Replies reused: {outcome.reused:,}; model calls made: {outcome.usage.calls:,}")
        performer, self._performer = self._performer, None  # it refers back to this session
        try:
            saved = await self._save()
        finally:  # a cancellation while saving must not leave the run marked as running
            self._folder.close()
            try:
                if self._writer:
                    await self._finish_record(self._writer, saved)
            finally:
                if self._deferred:
                    self._deferred.leave()
                    self._subscribers.remove(self._deferred.on_event)
                    self._deferred = None
                if performer:
                    await performer.plugins.close()

    async def _finish_record(self, writer: RunWriter, saved: list[str]) -> None:
        outcome, error = self.outcome, self.outcome.error
        if self._has_run_core:
            writer.add_ending(outcome.result, self._setup.files, outcome.files)
        if saved and outcome.result is not None:
            writer.add(entries.Saved(saved))
        summary: dict[str, object] = {"usage": outcome.usage.to_json()}
        if error:
            summary |= {"error": error.to_json(), "cause": error.cause}
        if error and error.waiting and (stop := self._questions.stop):
            summary |= {"waiting": error.waiting, "awaited": stop.question.id, "timeouts": stop.timeouts}
        try:
            await writer.finish(self._status(), summary)
            if self._deferred:
                outcome.notes += await self._deferred.finish(is_done=outcome.result is not None)
        except PromptError as failure:  # the outcome stands, whether or not the record says so
            if not error or error.message != failure.message:
                self._warn(failure.message, failure.hint)

    def _status(self) -> str:
        if self.outcome.result is not None:
            return "done"
        if self.outcome.error and self.outcome.error.waiting:
            return "waiting"
        return "interrupted" if self.outcome.error and self.outcome.error.kind == "Cancelled" else "failed"
