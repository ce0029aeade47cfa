"""An `event_id` makes a request safe to send again, across restarts and replicas."""

import sqlalchemy as sql

from ise_dspy.data.log_tables import ABANDONED, DECISIONS
from ise_dspy.serving.record import Record

_column = DECISIONS.c
_LATEST = (
    sql.select(_column.verdict, _column.fault)
    .where(_column.user == sql.bindparam("user"), _column.event_id.is_not(None))
    .where(_column.event_id == sql.bindparam("event_id"), _column.verdict.is_not(None))
    .order_by(_column.id.desc())
)


def earlier_verdict(connection: sql.Connection, record: Record) -> tuple[str | None, bool]:
    """The stored verdict for this user's `event_id`, if there is one, and whether it was given to a client."""
    if not record.event.event_id:
        return None, False
    rows = connection.execute(_LATEST, {"user": record.user, "event_id": record.event.event_id}).all()
    given = [verdict for verdict, fault in rows if fault != ABANDONED]
    return (given[0], True) if given else (rows[0].verdict if rows else None, False)


def is_unanswered(connection: sql.Connection, record: Record) -> bool:
    return not earlier_verdict(connection, record)[1]
