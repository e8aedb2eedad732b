"""A generation is the time of the `--fresh` that began it, or 0. No reply is reused from an earlier one.

The keys of recorded runs say which generation each slot has reached. That is not enough for the slots that a stopped
`--fresh` never came to, nor for a submitter to Temporal, which has no records. In those cases a file gives the least
generation of all the eval's slots.
"""

import time
from pathlib import Path

from promptforge.jobs.evals.summaries import summary_path
from promptforge.jobs.options import JobOptions
from promptforge.runtime.files import save_file


class Generation:
    def __init__(self, group: str, job: JobOptions, is_fresh: bool) -> None:
        """Without records nothing is reused, and nothing is left for later."""
        self._path = summary_path(group).with_suffix(".generation")
        noted = _read(self._path)
        self.number = time.time_ns() // 1000 if is_fresh or job.no_record else noted or 0
        self._is_to_be_noted = not job.no_record and self.number != noted and bool(is_fresh or job.temporal)
        self._is_noted_until_the_end = self._is_to_be_noted and noted is None and not job.temporal

    def begin(self) -> None:
        if self._is_to_be_noted:
            save_file(self._path, b"%d" % self.number)

    def complete(self) -> None:
        """The rows and variants that this eval left out keep their replies, where the keys are enough for that."""
        if self._is_noted_until_the_end:
            self._path.unlink(missing_ok=True)


def _read(path: Path) -> int | None:
    try:
        return int(path.read_bytes())
    except (OSError, ValueError):
        return None
