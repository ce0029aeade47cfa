"""Events that wait for a better moment, and what the log says of events that never reached their client."""

import json
from collections.abc import Sequence

import sqlalchemy as sql

from ise_dspy.data.log_tables import ABANDONED, DECISIONS, IS_WAITING
from ise_dspy.serving.history import PENDING_EXPIRY, read_history
from ise_dspy.serving.limits import Held, limit_at
from ise_dspy.serving.messages import PendingEvent
from ise_dspy.serving.options import ServiceOptions
from ise_dspy.serving.record import as_datetime

MAX_COLLECTED = 500
GRACE = 600  # Seconds. The daily limit can hold an event until just before it would expire.

_column, _now = DECISIONS.c, sql.bindparam("now", type_=sql.Double)
_WAITING = (
    DECISIONS.select()
    .where(_column.user == sql.bindparam("user"), IS_WAITING, _column.time > _now - PENDING_EXPIRY - GRACE)
    .where((_column.time > _now - PENDING_EXPIRY) | (_column.held_until > _now - GRACE))
    .order_by(_column.time, _column.id)
    .limit(MAX_COLLECTED)
)


def waiting_rows(connection: sql.Connection, user: str, now: float) -> Sequence[sql.Row]:
    return connection.execute(_WAITING, {"user": user, "now": now}).all()


def collect(connection: sql.Connection, options: ServiceOptions, user: str, now: float) -> list[PendingEvent] | Held:
    """The waiting events, oldest first, which now count as one interruption; or the limit that still holds them."""
    rows = waiting_rows(connection, user, now)
    if not rows:
        return []
    history = read_history(connection, options, user, now)
    if held := limit_at(now, history.interruptions, rows[-1].timezone, options):
        return held
    distinct: dict[str, sql.Row] = {}
    for row in rows:  # Two replicas may each have kept a copy.
        distinct.setdefault(row.fingerprint, row)
    stop_waiting(connection, [row.id for row in rows])
    given = DECISIONS.update().where(_column.id.in_([row.id for row in distinct.values()]))
    connection.execute(given.values(told=history.next_time(now), chance=1.0))
    return [_pending_event(row) for row in distinct.values()]


def stop_waiting(connection: sql.Connection, ids: Sequence[str]) -> None:
    connection.execute(DECISIONS.update().where(_column.id.in_(ids)).values(waiting=None))


def undo_telling(connection: sql.Connection, ids: Sequence[str]) -> None:
    """The client had gone. An ACT is marked as abandoned, and a collected event waits again."""
    untold = DECISIONS.update().where(_column.id.in_(ids)).values(told=None, chance=0.0)
    connection.execute(untold.where(_column.held.is_(None)).values(fault=ABANDONED))
    connection.execute(untold.where(_column.held.is_not(None)).values(waiting=True))


def _pending_event(row: sql.Row) -> PendingEvent:
    scenario = json.loads(row.scenario) if row.structured else row.scenario
    return PendingEvent(row.id, scenario, row.event_id, as_datetime(row.time), row.held, row.probability)
