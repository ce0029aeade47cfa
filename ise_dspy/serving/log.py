"""Write the decision log. It is a service's only state, so its limits hold across restarts and processes."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import sqlalchemy as sql

from ise_dspy import files
from ise_dspy.data.log import ACTED, DAY, DECISIONS, FORMAT, PROGRAMS, SPENDING, Database
from ise_dspy.errors import LogError
from ise_dspy.models.forks import renew_in_every_process
from ise_dspy.serving.batch import Batch
from ise_dspy.serving.entry import Entry
from ise_dspy.serving.options import ServiceOptions

MAX_BATCH = 500
T = TypeVar("T")

_LOCK = FORMAT.update().values(version=FORMAT.c.version)  # In any database, other writers now wait for our commit.
_INSERT = DECISIONS.insert()
_ACTS = sql.select(DECISIONS.c.user, DECISIONS.c.time).where(
    ACTED, DECISIONS.c.user.in_(sql.bindparam("users", expanding=True)), DECISIONS.c.time >= sql.bindparam("since")
)


class Log:
    """One thread does all its work, and the entries that arrive during one commit share the next."""

    def __init__(self, options: ServiceOptions) -> None:
        self._options = options
        self.database = Database(options.log or files.home() / "decisions.db", create=True)
        self.database.close()
        renew_in_every_process(self)

    def renew(self) -> None:
        self.database.engine.dispose(close=False)
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="ise-log")
        self._filling: Batch | None = None
        self._lock = threading.Lock()

    def add(self, entry: Entry) -> Batch:
        """The batch that will commit the entry. If its user is at a limit by then, it is silenced."""
        with self._lock:
            if self._filling is None or len(self._filling.entries) == MAX_BATCH:
                self._filling = Batch(lambda batch: self._submit(lambda: self._commit(batch)))
            self._filling.entries.append(entry)
            return self._filling

    def limit_on(self, user: str) -> str | None:
        """Why the user may not be interrupted now, if that is so."""
        now = time.time()
        return self._limit(self._run(lambda connection: self._acts(connection, [user], now))[user], now)

    def rate(self, id: str, label: str) -> bool:
        """Whether there was such a decision."""
        update = DECISIONS.update().where(DECISIONS.c.id == id).values(label=label, label_time=time.time())
        return bool(self._run(lambda connection: connection.execute(update).rowcount))

    def enrol(self, program: Mapping[str, Any]) -> None:
        def enrol(connection: sql.Connection) -> None:
            connection.execute(_LOCK)
            if not connection.execute(PROGRAMS.select().where(PROGRAMS.c.id == program["id"])).first():
                connection.execute(PROGRAMS.insert(), program)

        self._run(enrol)

    def spend(self, day: int, calls: int, cost: float, allowed: Callable[[int, float], bool] | None = None) -> bool:
        """Add to a day's spending, if the new totals are `allowed`."""

        def spend(connection: sql.Connection) -> bool:
            connection.execute(_LOCK)
            spent = connection.execute(SPENDING.select().where(SPENDING.c.day == day)).first()
            totals = (spent.calls + calls, spent.cost + cost) if spent else (calls, cost)
            if allowed and not allowed(*totals):
                return False
            change = SPENDING.update().where(SPENDING.c.day == day) if spent else SPENDING.insert()
            connection.execute(change.values(day=day, calls=totals[0], cost=totals[1]))
            return True

        return self._run(spend)

    def close(self) -> None:
        self._writer.shutdown()
        self.database.close()

    def _submit(self, work: Callable[[], T]) -> Future[T]:
        try:
            return self._writer.submit(work)
        except RuntimeError:
            refused: Future[T] = Future()
            refused.set_exception(LogError("This service has been closed. Make a new one."))
            return refused

    def _run(self, work: Callable[[sql.Connection], T]) -> T:
        def run() -> T:
            with self.database.transaction() as connection:
                return work(connection)

        return self._submit(run).result()

    def _commit(self, batch: Batch) -> None:
        with self._lock:
            if self._filling is batch:
                self._filling = None
        with self.database.transaction() as connection:
            self._write(connection, batch.entries)

    def _write(self, connection: sql.Connection, entries: Sequence[Entry]) -> None:
        limited = [entry for entry in entries if entry.verdict] if self._options.limits_users else []
        if limited:
            connection.execute(_LOCK)
        now = time.time()
        acts = self._acts(connection, {entry.user for entry in limited}, now) if limited else {}
        for entry in limited:
            if why := self._limit(acts[entry.user], now):
                entry.silence("limit", why)
            elif entry.verdict and entry.verdict.decision == "ACT":
                acts[entry.user].append(now)
        connection.execute(_INSERT, [entry.row(now) for entry in entries])

    def _acts(self, connection: sql.Connection, users: Collection[str], now: float) -> dict[str, list[float]]:
        """The times of each user's ACTs, as far back as a limit looks."""
        since = now - max(self._options.cooldown, 0 if self._options.max_per_day is None else now % DAY)
        acts = defaultdict(list)
        for user, when in connection.execute(_ACTS, {"users": list(users), "since": since}):
            acts[user].append(when)
        return acts

    def _limit(self, acts: Sequence[float], now: float) -> str | None:
        cooldown, most = self._options.cooldown, self._options.max_per_day
        if most is not None and sum(when // DAY == now // DAY for when in acts) >= most:
            return f"This user has had the most ACTs that a day allows: {most}."
        if cooldown and acts and (left := max(acts) + cooldown - now) > 0:
            return f"This user's cooldown has {left:,.0f} seconds to run."
        return None
