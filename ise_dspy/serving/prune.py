"""Delete decisions from a log, also while a service writes to it."""

import time
from contextlib import closing
from typing import Any

import sqlalchemy as sql

from ise_dspy.data.log import DECISIONS, Database, Place
from ise_dspy.errors import InputError
from ise_dspy.serving.entry import checked_user
from ise_dspy.serving.options import Duration
from ise_dspy.settings import Settings

AT_ONCE = 5000  # Rows to a transaction, which keeps a running service waiting for a moment only.


class PruneOptions(Settings):
    older_than: Duration | None = None
    user: str | int | None = None


def prune(log: Place, **options: Any) -> int:
    """Delete, with their feedback, the decisions that are `older_than` an age such as "90d", a `user`'s, or both.

    It returns how many there were. The limits forget the deleted ACTs.
    """
    given, column, conditions = PruneOptions.of(options), DECISIONS.c, []
    if given.older_than is not None:
        conditions.append(column.time < time.time() - given.older_than)
    if given.user is not None:
        conditions.append(column.user == checked_user(given.user))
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
        if database.file:  # The text would linger in the write-ahead file.
            with database.transaction() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return deleted
