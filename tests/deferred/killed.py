"""Runs the command, and signals itself at a point of its first batch of several calls. Usage: SIGNAL POINT WORD..."""

import asyncio
import os
import signal
import sys

from promptforge.cli import main
from promptforge.journal.submissions import Submissions
from promptforge.models.deferred.api import BatchApi
from promptforge.runtime.deferred import choice, tracker

POINTS = {
    "before the upload": (tracker.Tracker, "send", "before"),
    "before the create": (BatchApi, "create", "before"),
    "after the create": (BatchApi, "create", "after"),
    "while polling": (BatchApi, "status", "after"),
    "while reading results": (Submissions, "store_results", "after"),
    "before the answers are recorded": (Submissions, "result_of", "after"),
    "after the answers are recorded": (Submissions, "forget", "before"),
}
name, point, *words = sys.argv[1:]
owner, method, when = POINTS[point]
original, add, sizes = getattr(owner, method), Submissions.add, [0]


async def noting_size(self, submission, entries):
    sizes.append(submission.size)
    await add(self, submission, entries)


async def stop(now):
    if now == when and max(sizes) > 1:
        if name == "SIGINT":  # on Windows `kill` ends the process, whatever the signal
            signal.raise_signal(signal.SIGINT)
        else:
            os.kill(os.getpid(), getattr(signal, name))
        await asyncio.Future()


async def stopping(*arguments):
    await stop("before")
    result = await original(*arguments)
    await stop("after")
    return result


tracker.FIRST_PAUSE, tracker._RESULTS_AT_ONCE = 0.05, 3
choice.ALLOWED_LOSS = 100
Submissions.add = noting_size
setattr(owner, method, stopping)
main(words)
