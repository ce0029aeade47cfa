"""The decision log as a stored format: its tables and their indexes."""

from typing import Literal

import sqlalchemy as sql
from sqlalchemy import Boolean, Column, Double, Integer, String, Text

FORMAT_VERSION = 2
MAX_NAME_CHARACTERS = 200  # Of a user or an event id.
DAY = 86_400
ABANDONED = "abandoned"  # The fault of an ACT whose client had gone.

Hold = Literal["cooldown", "daily_limit", "quiet_hours", "repeat", "taste"]

TABLES = sql.MetaData()
FORMAT = sql.Table("ise_format", TABLES, Column("version", Integer, primary_key=True, autoincrement=False))
PROGRAMS = sql.Table(
    "ise_programs",
    TABLES,
    Column("id", String(12), primary_key=True),
    Column("variant", Text, nullable=False),
    Column("model", Text),
    Column("expected", Text),  # As JSON, the scores of the compile's rows. Drift is measured from them.
)
DECISIONS = sql.Table(
    "ise_decisions",
    TABLES,
    # The event and its verdict, which never change.
    Column("id", String(32), primary_key=True),  # It begins with the time, so a new row goes at the index's end.
    Column("time", Double, nullable=False),
    Column("user", String(MAX_NAME_CHARACTERS), nullable=False),
    Column("event_id", String(MAX_NAME_CHARACTERS)),
    Column("timezone", String(64)),
    Column("program", String(12), nullable=False),
    Column("scenario", Text),
    Column("structured", Boolean),  # Whether `scenario` is the JSON of a record or a chat.
    Column("excerpt", Text),  # The text that later events are compared with, where that is not `scenario`.
    Column("fingerprint", String(16)),
    Column("decision", String(7)),  # Null, like `decided_by`, where the caller got an error.
    Column("decided_by", String(8)),
    Column("probability", Double),
    Column("threshold", Double),
    Column("held", String(12)),
    Column("held_until", Double),
    Column("urgent", Boolean),  # Null where the question never came up.
    Column("urgent_by", String(8)),  # Who answered it: caller, model or screen.
    Column("passed", String(12)),  # The hold that an urgent event passed.
    Column("verdict", Text),  # As JSON, kept for a retry of the `event_id`.
    Column("explore", Double),  # The share of ABSTAINs that the service was exploring.
    Column("stranger", Boolean),
    Column("calls", Integer, nullable=False),
    Column("cost", Double),
    Column("latency", Double, nullable=False),
    # What became of it.
    Column("fault", String(16)),
    Column("told", Double),  # When it reached the user. Events that were collected together share one time.
    Column("waiting", Boolean),  # For `pending`.
    Column("chance", Double, nullable=False),  # Of being shown to the user.
    Column("label", String(7)),  # The feedback.
    Column("label_time", Double),
    Column("taste", Boolean),  # Whether the feedback counts towards its user's taste.
)
SPENDING = sql.Table(  # Kept only under a daily cap, since it must count requests that are still in flight.
    "ise_spending",
    TABLES,
    Column("day", Integer, primary_key=True, autoincrement=False),  # UTC's, numbered by `time // DAY`.
    Column("calls", Integer, nullable=False),
    Column("cost", Double, nullable=False),
)


def _partial_index(name: str, where: sql.ColumnElement[bool], *columns: str) -> None:
    sql.Index(name, *DECISIONS.c[("user", *columns)], sqlite_where=where, postgresql_where=where)


# A query must repeat one of these conditions word for word to use its index.
IS_TOLD = DECISIONS.c.told.is_not(None)
IS_WAITING = DECISIONS.c.waiting.is_not(None)
IS_TASTE = DECISIONS.c.taste.is_not(None)
sql.Index("ise_users", DECISIONS.c.user, DECISIONS.c.time)
_partial_index("ise_told", IS_TOLD, "told")
_partial_index("ise_told_texts", IS_TOLD, "fingerprint", "told")
_partial_index("ise_waiting", IS_WAITING, "time")
_partial_index("ise_tastes", IS_TASTE, "label_time")
_partial_index("ise_events", DECISIONS.c.event_id.is_not(None), "event_id")

LOCK = FORMAT.update().values(version=FORMAT.c.version)  # In any database, other writers now wait for our commit.
