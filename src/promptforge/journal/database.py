"""What the journal asks of a database. `sqlite.py` and `postgres.py` provide it, and only they differ in their SQL.

Every other statement is written once, in the SQL that both know, with `?` for each value and nowhere else. Both have
the functions `instr(text, part)` and `is_alive(owner)`.

Nothing holds a transaction open between two trips to the database, so a process that freezes holds no lock. A write
is a list of statements that carry their own conditions. It may be sent twice after a lost connection, so repeating it
must change nothing.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from promptforge.contract.errors import PromptError
from promptforge.contract.reasons import UNWRITABLE
from promptforge.contract.spec import spelled

T = TypeVar("T")
Row = tuple[Any, ...]
Query = Callable[..., list[Row]]  # takes a statement and its values, and blocks

# Of a run or a job.
STATUS = "CASE WHEN status != 'running' THEN status WHEN is_alive(owner) THEN status ELSE 'killed' END"


class Change(NamedTuple):
    """A statement, to be run for each of the rows.

    If all its values are in one `VALUES (?, ...)`, PostgreSQL gets the rows of many writes as one statement.
    """

    sql: str
    rows: Sequence[Row]


def change(sql: str, *values: object) -> Change:
    return Change(sql, (values,))


def marks(count: int) -> str:
    return ", ".join("?" * count)


class UnwritableError(PromptError):
    """The records cannot be written, most likely because the disk is full."""

    def __init__(self, kind: str, message: str, **more: Any) -> None:
        super().__init__(kind, message, **more)
        self.reason = UNWRITABLE


class UnreachableError(PromptError):
    """The server did not answer. A write that met this may have been made all the same."""


def without_records() -> str:
    return f"run with {spelled('is_recorded')}"


def later_format(place: object, format: int, known: int) -> PromptError:
    message = f"the records in {place} have format {format}, and this version reads up to {known}"
    return PromptError("Record", message, hint=f"upgrade promptforge-py, or {without_records()}")


class Database(ABC):
    """It is opened on first use. Every failure is raised as a `PromptError`."""

    is_shared: bool  # with other machines
    safe_seconds: float  # for how long after a write began its owner is sure to count as alive

    @property
    @abstractmethod
    def owner(self) -> str:
        """A name for which `is_alive` holds from the next write until this is closed, or its process stops."""

    async def read(self, sql: str, *values: object) -> list[Row]:
        return await self.use(lambda query: query(sql, *values))

    async def look_up(self, check: Change) -> Row | None:
        """Makes a `check` as `write` does, with no changes. It is for a question that many runs ask at once."""
        return next(iter(await self.read(check.sql, *check.rows[0])), None)

    @abstractmethod
    async def use(self, work: Callable[[Query], T]) -> T:
        """For a few short reads. `work` may run in another thread, and more than once."""

    @abstractmethod
    def query(self, sql: str, *values: object) -> list[Row]:
        """Reads from any thread but the event loop's, once something has been read or written there."""

    @abstractmethod
    async def write(self, *changes: Change, check: Change | None = None, for_run: str | None = None) -> Row | None:
        """Makes all the changes or none. Cancelling this does not call them off.

        `check` is a query with one row of values, made after the changes. The result is the row of its answer that
        starts with its first value, if there is one.

        A write sees no other under way, except that those which only add to a run, and name it, may overlap.
        """

    @abstractmethod
    def write_eventually(self, change: Change) -> None:
        """For tidying up after a write that failed or was cancelled. It comes after that write."""

    @abstractmethod
    async def sync(self) -> None:
        """Returns once the finished writes would outlast a power cut."""

    @abstractmethod
    async def give_back_space(self) -> None:
        """After much has been deleted."""

    @abstractmethod
    def version(self) -> object:
        """Differs from an earlier one if anything has been written since. It blocks, like `query`."""

    @abstractmethod
    def number_in_ending(self, path: str) -> str:
        """SQL for the number at a path such as `usage.cost` in the column `runs.ending`, or NULL."""

    @abstractmethod
    def damaged(self, problem: object) -> PromptError: ...

    def is_new(self) -> bool:
        """Whether it is known to hold nothing, so that a mere look need not make it."""
        return False

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    async def wait_closed(self) -> None: ...
