"""A person's answer to a waiting run. It goes to the question that they were shown, and never to another.

Requests get retried and two people may answer at once, so an answer can arrive when the run has moved on. One that
names its question is then refused. One that does not is taken only if it cannot be meant for an earlier approval.
"""

from promptforge.contract.effects import Effect
from promptforge.contract.errors import PromptError, require_utf8, usage_error
from promptforge.contract.fingerprint import Fingerprinter
from promptforge.contract.spec import worded
from promptforge.journal.history import History
from promptforge.journal.journal import RunSummary
from promptforge.journal.outline import RecordedCall
from promptforge.runtime.hooks import GivenAnswer
from promptforge.runtime.stopped import StoppedRun
from promptforge.runtime.waiting import answer_command, waiting_of

_VERDICTS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


class CheckedAnswer:
    def __init__(self, run: StoppedRun, given: GivenAnswer) -> None:
        """Raises a usage error unless the answer is for the question that the run waits at, and suits it."""
        history, waiting = run.history, waiting_of(run.summary)
        self._effect_id = run.summary.ending.get("awaited")
        asked = next((call for call in reversed(history.calls) if call.id == self._effect_id), None)
        if not waiting or not asked:
            message = f"run {run.id} is not waiting for an answer: its status is {run.summary.status}"
            listing = worded("`promptforge runs --waiting`", "`promptforge.runs(waiting=True)`")
            raise usage_error(message, f"{listing} lists those that are; name the one to answer")
        self._id, self._digest = waiting["id"], history.digest(asked)
        is_approval = history.head(asked)["form"] == "confirm"
        if problem := self._doubt_about(given, history, asked):
            example = ("no" if _verdict(given.value) is False else "yes") if is_approval else "TEXT"
            hint = f"if you mean this one, answer with {answer_command(run.id, self._id, example)}"
            raise PromptError("Usage", f"run {run.id} {problem}", detail=f"it asks: {waiting['question']}", hint=hint)
        self.value = _checked_verdict(given.value) if is_approval else _checked_text(given.value)
        self.reason = require_utf8((given.reason or "").strip(), "the reason")
        if self.reason and self.value is not False:
            raise usage_error("a reason goes only with the answer `no` to an approval")

    def check_still_wanted(self, now: RunSummary) -> None:
        """Another process may have resumed the run since it was found."""
        if not (waiting := waiting_of(now)) or waiting["id"] != self._id:
            raise usage_error(f"the question of run {now.id} has just been answered elsewhere")

    def is_for(self, effect: Effect) -> bool:
        return effect.id == self._effect_id and Fingerprinter().digest_of(effect) == self._digest

    def _doubt_about(self, given: GivenAnswer, history: History, asked: RecordedCall) -> str | None:
        if given.question is not None:
            return None if given.question == self._id else f"waits at another question than {given.question!r:.100}"
        # A "yes" that was sent twice to a question in words must not approve what came next.
        is_repeat = any(call.kind == "question" and call.answer == given.value for call in history.answered)
        if _is_past_an_approval(history) or (_gives_consent(asked, history) and is_repeat):
            return "has gone on to another question, so an answer must name the one that it is for"
        return None


def _gives_consent(call: RecordedCall, history: History) -> bool:
    """A tool's own question counts as an approval, since the tool acts on the answer."""
    return call.kind == "question" and (call.is_about_a_call or history.head(call)["form"] == "confirm")


def _is_past_an_approval(history: History) -> bool:
    """Whether one has been answered, or was open before the latest resume and is no longer, as after a timeout."""
    approvals = [call for call in history.calls if _gives_consent(call, history)]
    resumed_at = history.resumptions[-1].at if history.resumptions else 0
    still_open = {(call.id, history.digest(call)) for call in approvals if call.started >= resumed_at}
    return any(call.is_answered or (call.id, history.digest(call)) not in still_open for call in approvals)


def _verdict(given: str | bool) -> bool | None:
    return _VERDICTS.get(str(given).strip().lower())


def _checked_verdict(given: str | bool) -> bool:
    if (verdict := _verdict(given)) is None:
        raise usage_error(f"the question takes `yes` or `no`, not {given!r:.100}")
    return verdict


def _checked_text(given: str | bool) -> str:
    if not isinstance(given, str):
        raise usage_error(f"the question takes text, not {given}")
    return require_utf8(given, "the answer")
