"""A service's connection to its log, which is its only state. Limits so hold across restarts and processes."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sql

from ise_dspy import files
from ise_dspy.data.log import Database, Place
from ise_dspy.data.log_tables import DECISIONS, LOCK, PROGRAMS
from ise_dspy.errors import LogError

MAX_BATCH = 500
T = TypeVar("T")

_INSERT = DECISIONS.insert()
_PROBE = {"id": "probe", "time": 0, "user": "", "program": "", "chance": 0, "calls": 0, "latency": 0}

logger = logging.getLogger("ise_dspy.serving")


class _Job(NamedTuple):
    """`row` is inserted if `work` returns something true, or if there is no `work`."""

    work: Callable[[sql.Connection], Any] | None
    locks: bool
    row: dict[str, Any] | None
    result: asyncio.Future


class Log:
    """One thread runs all queries, and those that arrive during one transaction share the next (group commit).

    `failure` is why the last write failed, until one succeeds.
    """

    def __init__(self, place: Place | None, *, create: bool = True) -> None:
        self.database = Database(place or files.home() / "decisions.db", create=create)
        self.failure: str | None = None
        self._inode = self._present_inode()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="ise-log")
        self._queue: list[_Job] = []
        self._draining: asyncio.Task | None = None

    def read(self, query: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """The result of `query(connection, *arguments)`."""
        return self._submit(lambda connection: query(connection, *arguments), locks=False)

    def write(self, change: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """Likewise, while no other process can write. The result comes once it is committed."""
        return self._submit(lambda connection: change(connection, *arguments), locks=True)

    def write_unawaited(self, change: Callable[..., Any], *arguments: Any) -> None:
        """For a correction that nobody waits for. If it fails, `failure` says so."""
        self.write(change, *arguments).add_done_callback(asyncio.Future.exception)

    def append(
        self, row: dict[str, Any], only_if: Callable[[sql.Connection], bool] | None = None
    ) -> asyncio.Future[bool]:
        """Whether the row was added. `only_if` runs under the lock, and does not see the rest of its own batch."""
        return self._submit(only_if, locks=only_if is not None, row=row)

    def add_program(self, row: dict[str, Any]) -> None:
        """This one blocks, and needs no event loop."""
        with self.database.transaction() as connection:
            connection.execute(LOCK)
            if not connection.execute(PROGRAMS.select().where(PROGRAMS.c.id == row["id"])).first():
                connection.execute(PROGRAMS.insert(), row)
        self.database.close()  # A server may yet fork, and a child must inherit no connection.

    async def check(self) -> None:
        """Raise `LogError` unless a decision could be logged now."""
        await self.write(_write_and_delete)

    async def close(self) -> None:
        if self._draining:
            await self._draining
        self._thread.shutdown()
        self.database.close()

    def _submit(self, work: Any, *, locks: bool, row: dict[str, Any] | None = None) -> asyncio.Future:
        loop = asyncio.get_running_loop()
        self._queue.append(job := _Job(work, locks, row, loop.create_future()))
        self._draining = self._draining or loop.create_task(self._drain())
        return job.result

    async def _drain(self) -> None:
        while self._queue:
            batch, self._queue = self._queue[:MAX_BATCH], self._queue[MAX_BATCH:]
            try:
                results = await asyncio.get_running_loop().run_in_executor(self._thread, self._run, batch)
            except Exception as error:
                self._note(str(error))
                for job in batch:
                    if not job.result.cancelled():
                        job.result.set_exception(error)
            else:
                if any(job.locks or job.row for job in batch):
                    self._note(None)
                for job, result in zip(batch, results, strict=True):
                    if not job.result.cancelled():
                        job.result.set_result(result)
        self._draining = None

    def _run(self, batch: list[_Job]) -> list[Any]:
        if self._present_inode() != self._inode:  # SQLite would go on writing to the deleted file.
            raise LogError(f"The log {self.database.name} has been deleted or replaced. Restart the service.")
        with self.database.transaction() as connection:
            if any(job.locks for job in batch):
                connection.execute(LOCK)
            results = [job.work(connection) if job.work else True for job in batch]
            if rows := [job.row for job, result in zip(batch, results, strict=True) if job.row and result]:
                blank = dict.fromkeys(name for row in rows for name in row)
                connection.execute(_INSERT, [blank | row for row in rows])
        return results

    def _note(self, failure: str | None) -> None:
        if bool(failure) != bool(self.failure):
            logger.warning(f"Only urgent events can be told. {failure}" if failure else "The log is back.")
        self.failure = failure

    def _present_inode(self) -> int | None:
        try:
            return self.database.file.stat().st_ino if self.database.file else None
        except OSError:
            return None


def _write_and_delete(connection: sql.Connection) -> None:
    connection.execute(_INSERT, _PROBE)
    connection.execute(DECISIONS.delete().where(DECISIONS.c.id == _PROBE["id"]))
