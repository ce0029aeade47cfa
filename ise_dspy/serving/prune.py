"""Delete decisions from a log, also while a service writes to it."""

import time
from contextlib import closing
from datetime import timedelta

import sqlalchemy as sql

from ise_dspy.data.log import Database, Place
from ise_dspy.data.log_tables import DECISIONS
from ise_dspy.errors import InputError, LogError
from ise_dspy.models.cache import forget
from ise_dspy.serving.messages import Name
from ise_dspy.serving.options import Duration
from ise_dspy.settings import Settings

AT_ONCE = 2000  # Rows to a transaction, which keeps a running service waiting for a moment only.
PAUSE = 0.1  # Seconds in which the service's own writes get their turn.
CHECKPOINT_TRIES = 30
MAX_VACUUMED_BYTES = 100_000_000


class PruneOptions(Settings):
    older_than: Duration | None = None
    user: Name | None = None


def prune(log: Place, *, older_than: str | float | timedelta | None = None, user: str | int | None = None) -> int:
    """Delete, with their feedback, the decisions that are `older_than` an age such as "90d", a `user`'s, or both.

    It returns how many there were. The holds forget them, and a `user`'s cached replies are deleted too.
    """
    given, column, conditions = PruneOptions.of({"older_than": older_than, "user": user}), DECISIONS.c, []
    if given.older_than is not None:
        conditions.append(column.time < time.time() - given.older_than)
    if given.user is not None:
        conditions.append(column.user == given.user)
    if not conditions:
        raise InputError("Say what to delete: give --older-than AGE, --user USER, or both.")

    deleted, last = 0, ""
    with closing(Database(log)) as database:
        while True:
            some = sql.select(column.id).where(column.id > last, *conditions).order_by(column.id).limit(AT_ONCE)
            with database.transaction() as connection:
                ids = connection.scalars(some).all()
            if not ids:
                break
            with database.transaction() as connection:
                deleted += connection.execute(DECISIONS.delete().where(column.id.in_(ids))).rowcount
            last = ids[-1]
        if given.user is not None:
            forget(given.user)
            _rewrite_file(database)
        if database.file:
            _empty_write_ahead_file(database)
    return deleted


def _rewrite_file(database: Database) -> None:
    """SQLite leaves stale copies of the rows that it moves in the unused parts of its pages, even with secure_delete.

    VACUUM would stall a service for too long on a large file. There, each row is moved to a new page, a few at a time.
    """
    if database.file is None:
        return
    with database.transaction() as connection:
        if database.file.stat().st_size <= MAX_VACUUMED_BYTES:
            connection.exec_driver_sql("VACUUM")
            return
        last = connection.exec_driver_sql(f"SELECT max(rowid) FROM {DECISIONS.name}").scalar()
    oldest = f"SELECT rowid FROM {DECISIONS.name} WHERE rowid <= :last ORDER BY rowid LIMIT {AT_ONCE}"
    shift = f"(SELECT max(rowid) FROM {DECISIONS.name}) - (SELECT min(rowid) FROM {DECISIONS.name}) + 1"
    move = f"UPDATE {DECISIONS.name} SET rowid = rowid + {shift} WHERE rowid IN ({oldest})"
    while True:
        with database.transaction() as connection:
            if not connection.execute(sql.text(move), {"last": last}).rowcount:
                return
        time.sleep(PAUSE)


def _empty_write_ahead_file(database: Database) -> None:
    """Deleted text lingers there. A checkpoint stalls writers while it waits for readers, so each try is brief."""
    for _ in range(CHECKPOINT_TRIES):
        with database.transaction() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout = 20")
            if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                return
        time.sleep(PAUSE)
    raise LogError(
        f"The decisions are deleted, but their text is still on the disk, because something is reading "
        f"{database.name}, such as a backup. Repeat this command once that has finished."
    )
