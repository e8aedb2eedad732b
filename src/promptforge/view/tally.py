"""What a run that has not ended has paid so far. A run writes its sums only at its end, so these come from its log."""

from promptforge.contract.effects import TRAITS
from promptforge.contract.errors import PromptError
from promptforge.cost.usage import Totals
from promptforge.journal import entries
from promptforge.journal.journal import Journal


class Tally:
    """Follows one run's log. Unlike a `History` it keeps no texts, so the list can follow many large runs."""

    def __init__(self, journal: Journal, run_id: str, number: int) -> None:
        self.row_count = 0
        self._reader = journal.reader(run_id, number)
        self._blobs = self._reader.blobs()
        self._totals = Totals()
        self._is_paid: list[bool] = []  # by the call's number
        self._is_damaged = False

    def totals(self, most_seconds: float) -> Totals | None:
        """Reads on for about that long at most. None until it has caught up, and for a record that cannot be read."""
        try:
            if not self._is_damaged and self._reader.read_on(self, most_seconds):
                return self._totals
        except PromptError:
            self._is_damaged = True
        return None

    def add(self, entry: entries.Entry) -> None:
        if type(entry) is entries.Called:
            self._is_paid.append(TRAITS[entry.kind].is_paid)
        elif type(entry) is entries.Charged:
            self._totals.add_charge(entry.usage)
        elif type(entry) is entries.Answered and self._is_paid[entry.call] and entry.answer and not entry.is_copy:
            self._totals.add(self._blobs.value(entry.answer).get("usage", {}))
