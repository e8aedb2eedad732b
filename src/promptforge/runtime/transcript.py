"""All that a core asked for and was told, from which a recording is made."""

from collections.abc import Callable
from functools import partial

from promptforge.contract.effects import TRAITS, Answer, Core, Effect, Step
from promptforge.contract.errors import PromptError
from promptforge.contract.setup import Setup


class Transcript:
    def __init__(self) -> None:
        self.setup: Setup | None = None
        self.effects: list[Effect] = []
        self.answers: dict[Effect, Answer] = {}  # in the order of delivery
        self.used_files: set[str] = set()  # in the store
        self.failure: PromptError | None = None  # the core's own, which the same answers would cause again

    def watch(self, core: Core, setup: Setup) -> Core:
        """Starts afresh, and returns a core that reports here."""
        self.setup, self.effects, self.answers, self.failure = setup, [], {}, None
        self.used_files = core.used_files()
        return _Watched(core, self)


class _Watched:
    def __init__(self, core: Core, transcript: Transcript) -> None:
        self._core, self._transcript = core, transcript
        self._withdrawn: set[Effect] = set()
        self.halt, self.overdue, self.files, self.close = core.halt, core.overdue, core.files, core.close
        self.used_files = core.used_files

    def start(self) -> Step:
        return self._note(self._core.start)

    def deliver(self, effect: Effect, answer: Answer) -> Step:
        if effect not in self._withdrawn:
            self._transcript.answers[effect] = _without_timing(effect, answer)
        return self._note(partial(self._core.deliver, effect, answer))

    def _note(self, advance: Callable[[], Step]) -> Step:
        try:
            step = advance()
        except PromptError as error:
            if error.kind != "Cancelled":
                self._transcript.failure = error
            raise
        self._transcript.effects += step.effects
        self._withdrawn.update(step.withdrawn)
        return step


def _without_timing(effect: Effect, answer: Answer) -> Answer:
    """It would change a recording at every run."""
    if TRAITS[effect.kind].is_paid and isinstance(answer, dict):
        return {name: value for name, value in answer.items() if name != "seconds"}
    return answer
