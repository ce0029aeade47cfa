"""What the log remembers of one user. Each query is bounded and has an index, so a long past costs nothing."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sql

from ise_dspy.data.log_tables import DAY, DECISIONS, IS_TASTE, IS_TOLD, IS_WAITING
from ise_dspy.serving.options import ServiceOptions
from ise_dspy.serving.record import MAX_EXCERPT

URGENT_WINDOW = 60  # The same urgent event is told at most once in this many seconds.
PENDING_EXPIRY = DAY
TASTE_EXPIRY = 180 * DAY
MAX_COMPARED = 30  # Of the told events, and of the waiting ones.
MAX_RATINGS = 100
MAX_BACKGROUND = 12

_column = DECISIONS.c
_user = _column.user == sql.bindparam("user")
_text = sql.func.substr(sql.func.coalesce(_column.excerpt, _column.scenario), 1, MAX_EXCERPT)


class Past(NamedTuple):
    """An earlier event. `time` is when it was told, held or rated, by the list that it is in."""

    id: str
    time: float
    text: str | None
    fingerprint: str | None
    urgent: bool | None = None
    held: str | None = None
    label: str | None = None


@dataclass(frozen=True)
class History:
    """Each list is newest first. `interruptions` are the times that count against the limits.

    Nothing that was told after `as_of` is in it.
    """

    told: list[Past]
    waiting: list[Past]
    ratings: list[Past]
    interruptions: list[float]
    as_of: float

    def next_time(self, now: float) -> float:
        """When to say that an event was told: always after `as_of`, even if another replica's clock is ahead."""
        return max(now, math.nextafter(self.as_of, math.inf))


def _newest(kind: str, time: sql.Column, since: str, limit: int, *conditions: Any) -> sql.Select:
    columns = _column.id, time.label("at"), _text.label("text"), *_column["fingerprint", "urgent", "held", "label"]
    query: sql.Select = sql.select(sql.literal_column(f"'{kind}'").label("kind"), *columns)
    query = query.where(_user, time > sql.bindparam(since), *conditions).order_by(time.desc()).limit(limit)
    return sql.select(query.subquery())


_RATINGS = _newest("rating", _column.label_time, "rated_since", MAX_RATINGS, IS_TASTE)
_EVENTS = sql.union_all(
    _newest("told", _column.told, "told_since", MAX_COMPARED, IS_TOLD),
    _newest("told", _column.told, "told_since", 1, IS_TOLD, _column.fingerprint == sql.bindparam("fingerprint")),
    _newest("waiting", _column.time, "held_since", MAX_COMPARED, IS_WAITING),
    _RATINGS,
)
_INTERRUPTIONS = (
    sql.select(_column.told)
    .distinct()
    .where(_user, IS_TOLD, _column.told > sql.bindparam("since"), _column.decided_by != "explore")
    .order_by(_column.told.desc())
    .limit(sql.bindparam("limit"))
)
_TOLD_SINCE = sql.select(_column.id).where(_user, IS_TOLD, _column.told > sql.bindparam("since")).limit(1)
_LATEST = (
    sql.select(*_column["decision", "held", "id", "time"], _text, _column.fingerprint)
    .where(_user)
    .order_by(_column.time.desc())
    .limit(MAX_BACKGROUND)
)


def read_history(
    connection: sql.Connection, options: ServiceOptions, user: str, now: float, fingerprint: str = ""
) -> History:
    """An event with this `fingerprint` is among the `told` however many have been told since."""
    told_since = now - max(options.repeat_window, URGENT_WINDOW)
    bounds = {"told_since": told_since, "held_since": now - PENDING_EXPIRY, "rated_since": now - TASTE_EXPIRY}
    found = defaultdict(list)
    rows = connection.execute(_EVENTS, {"user": user, "fingerprint": fingerprint, **bounds}).all()
    for kind, *cells in sorted(set(rows), key=lambda row: (row[2], row[1]), reverse=True):
        found[kind].append(Past(*cells))
    as_of = found["told"][0].time if found["told"] else told_since
    return History(
        found["told"], found["waiting"], found["rating"], interruptions(connection, options, user, now), as_of
    )


def interruptions(connection: sql.Connection, options: ServiceOptions, user: str, now: float) -> list[float]:
    """As many of the newest as the limits look at. An explored ACT is never one of them."""
    if not (options.cooldown or options.max_per_day):
        return []
    bounds = {"since": now - max(options.cooldown, DAY), "limit": options.max_per_day or 1}
    return list(connection.scalars(_INTERRUPTIONS, {"user": user, **bounds}))


def was_told_since(connection: sql.Connection, user: str, since: float) -> bool:
    return connection.scalar(_TOLD_SINCE, {"user": user, "since": since}) is not None


def read_ratings(connection: sql.Connection, user: str, now: float) -> list[Past]:
    return [
        Past(*cells) for _, *cells in connection.execute(_RATINGS, {"user": user, "rated_since": now - TASTE_EXPIRY})
    ]


def read_background(connection: sql.Connection, user: str) -> list[Past]:
    """Of the user's latest events, those with a text that the program itself passed over."""
    latest = connection.execute(_LATEST, {"user": user})
    return [Past(*cells) for decision, held, *cells in latest if cells[2] and decision == "ABSTAIN" and not held]
