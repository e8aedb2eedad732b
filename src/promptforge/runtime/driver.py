"""The one loop: perform a core's effects, see that their answers are on disk, and hand them over."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from promptforge.contract.effects import TRAITS, Answer, Core, Effect, Step, Unanswered
from promptforge.contract.errors import PromptError
from promptforge.runtime.in_flight import InFlight
from promptforge.runtime.threads import Stepper
from promptforge.runtime.waiting import OpenQuestions

Perform = Callable[[Effect], Awaitable[Answer]]  # an exception ends the run
Commit = Callable[[], Awaitable[None]]  # returns once the answers so far are on disk
Answered = tuple[Effect, Answer]

# When hundreds of answers arrive together, the first arms' next requests should not wait for the last arm.
_ANSWERS_PER_STEP = 24
WITHDRAWN = "withdrawn"  # the message that cancels an effect whose answer no resumed run will want


class Driver:
    def __init__(
        self,
        stepper: Stepper,
        perform: Perform,
        commit: Commit | None = None,
        in_flight: InFlight | None = None,
        questions: OpenQuestions | None = None,
    ) -> None:
        """With `in_flight`, a run that fails or is interrupted first collects the replies that it has paid for."""
        self._stepper, self._perform, self._commit, self._in_flight = stepper, perform, commit, in_flight
        self._task = asyncio.current_task()
        self._interrupted_by: str | None = None
        self._deadline: asyncio.TimerHandle | None = None  # set once replies are being collected
        self._questions = questions or OpenQuestions()
        self._running: dict[Effect, asyncio.Task[None]] = {}
        self._stopping: set[asyncio.Task[None]] = set()
        self._arrived: list[Answered] = []
        self._crash: Exception | None = None
        self._arrival = asyncio.Event()

    async def drive(self, step: Step) -> str:
        """Goes on from `step` to the run's result."""
        try:
            return await self._drive(step)
        except PromptError:
            await self._collect_replies()
            raise
        except asyncio.CancelledError:
            if self._interrupted_by:
                await self._collect_replies()
            raise
        finally:
            if self._deadline:
                self._deadline.cancel()
            await self._stop_all()

    def interrupt(self, by: str) -> None:
        """Cancels the task that drives the run, but lets the replies in flight arrive."""
        assert self._task and self._in_flight
        task, self._interrupted_by = self._task, by
        if self._in_flight.effects and not self._running and not self._stopping:
            # That task is itself performing the one request, which cancelling it would end.
            self._deadline = self._in_flight.collect(lambda _: task.cancel(by))
        else:
            task.cancel(by)

    async def _collect_replies(self) -> None:
        """The core never sees them. They are on record, for a resumed run or for `--reuse`."""
        if not self._in_flight or self._deadline:
            return
        for effect in self._running.keys() - self._in_flight.effects:
            self._stop(effect)
        if tasks := list(self._running.values()):
            self._deadline = self._in_flight.collect(self._stop)
            await asyncio.wait(tasks)

    async def _drive(self, step: Step) -> str:
        undelivered: deque[Answered] = deque()
        while step.result is None:
            for effect in step.withdrawn:
                self._stop(effect, WITHDRAWN)
            if undelivered:
                self._start(step.effects)
                await asyncio.sleep(0)  # lets those requests leave
            else:
                undelivered += await self._next_answers(step.effects)
                if self._interrupted_by:
                    raise asyncio.CancelledError(self._interrupted_by)
                if self._commit:
                    await self._commit()
            batch = [undelivered.popleft() for _ in range(min(len(undelivered), _ANSWERS_PER_STEP))]
            step = await self._stepper.run(partial(_deliver_all, self._stepper.core, batch))
        for effect in list(self._running):
            self._stop(effect, WITHDRAWN)
        return step.result

    def _start(self, effects: Sequence[Effect]) -> None:
        for effect in effects:
            self._running[effect] = asyncio.create_task(self._answer_later(effect))

    async def _next_answers(self, new_effects: Sequence[Effect]) -> list[Answered]:
        """Starts the new effects, and waits until there is at least one answer."""
        if len(new_effects) == 1 and not self._running and not self._arrived and not self._crash:
            alone = new_effects[0]
            if alone.kind != "timer":
                try:
                    return [(alone, await self._perform(alone))]  # it needs no task of its own
                except Unanswered as unanswered:
                    self._questions.add(alone, unanswered)
                    new_effects = ()
        self._start(new_effects)
        while not self._arrived and not self._crash:
            if given_up := self._questions.stop_if_blocked(self._running):
                self._start([given_up])
            if not self._running:
                raise PromptError("Internal", "internal invariant violated: the run waits for nothing")
            self._arrival.clear()
            await self._arrival.wait()
        if self._crash:
            await self._let_rounds_end()
            raise self._crash
        batch, self._arrived = self._arrived, []
        return batch

    async def _let_rounds_end(self) -> None:
        """Model calls that were within a limit are being paid for, so a resumed run should have their replies."""
        rounds = [task for effect, task in self._running.items() if TRAITS[effect.kind].is_paid]
        if rounds and isinstance(self._crash, PromptError) and self._crash.kind == "Limit":
            await asyncio.wait(rounds)

    async def _answer_later(self, effect: Effect) -> None:
        try:
            answer = await self._perform(effect)
            self._arrived.append((effect, answer))
        except Unanswered as unanswered:
            if effect in self._running:  # else it has been withdrawn
                self._questions.add(effect, unanswered)
        except Exception as error:
            self._crash = self._crash or error
        self._running.pop(effect, None)
        self._arrival.set()

    def _stop(self, effect: Effect, message: str | None = None) -> None:
        self._questions.withdraw(effect)
        if task := self._running.pop(effect, None):
            task.cancel(message)
            self._stopping.add(task)
            task.add_done_callback(self._stopping.discard)

    async def _stop_all(self) -> None:
        for effect in list(self._running):
            self._stop(effect)
        if self._stopping:
            await asyncio.wait(self._stopping)


def _deliver_all(core: Core, batch: Sequence[Answered]) -> Step:
    """Hands over the answers in order, and sums up what the core wants after the last."""
    wanted: dict[Effect, None] = {}
    withdrawn: list[Effect] = []
    for answered, answer in batch:
        step = core.deliver(answered, answer)
        if step.result is not None:
            return step
        wanted.update(dict.fromkeys(step.effects))
        for effect in step.withdrawn:
            if effect in wanted:
                del wanted[effect]
            else:
                withdrawn.append(effect)
    return Step(list(wanted), withdrawn)
