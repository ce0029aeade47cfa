"""A decision log as data. Users rate only what they were shown, so each row carries its chance of having been."""

import os
import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from ise_dspy.data.cells import source_in, text_in
from ise_dspy.data.facts import ONLY_ACTS, UNEXPLORED, Facts  # noqa: F401
from ise_dspy.data.formats import READERS
from ise_dspy.data.scenarios import scenario_in
from ise_dspy.data.tables import Line, Table, check_row_count
from ise_dspy.errors import InputError

MAX_UNRATED = 100_000
_URL = re.compile(r"(sqlite|postgres|postgresql|mysql|mariadb|mssql|oracle|\w+\+\w+)://")


def is_log(source: str) -> bool:
    """Whether it is a database's URL, or an SQLite file."""
    path = os.path.expanduser(source)  # noqa: PTH111
    other_format = source.lower().endswith((*READERS, ".txt"))
    return bool(_URL.match(source)) or (not other_format and os.path.isfile(path) and _is_sqlite(path))  # noqa: PTH113


def _is_sqlite(path: str) -> bool:
    """SQLite is asked, since opening and closing the file ourselves would drop this process's locks on it."""
    try:
        with closing(sqlite3.connect(path)) as connection:
            return bool(connection.execute("PRAGMA schema_version").fetchone()[0])
    except sqlite3.Error:
        return False


def read_log(place: str, *, unrated: bool) -> tuple[list[Table], Facts]:
    """The rated decisions, oldest first. With `unrated`, the newest of the others come too, to be labelled."""
    from ise_dspy.data.log import DECISIONS, opened  # SQLAlchemy is slow to import.

    column = DECISIONS.c
    with opened(place) as connection:
        name = os.path.basename(connection.engine.url.database or "log")  # noqa: PTH119
        rated = connection.execute(DECISIONS.select().where(column.label.is_not(None))).all()
        rows = [row for row in rated if row.scenario is not None]
        textless = len(rated) - len(rows)
        newest = DECISIONS.select().where(column.label.is_(None), column.scenario.is_not(None))
        others = connection.execute(newest.order_by(column.id.desc()).limit(MAX_UNRATED * unrated)).all()
    if not (rows or others):
        if textless:
            raise InputError(f"{name} holds no scenario's text to learn from. Serve without --no-log-text.")
        raise InputError(f"{name} holds no rated decision. Send feedback, or label its rows with `ise label`.")
    check_row_count(name, len(rows) + len(others))

    # Without an explored row, the shown ones are a sample of the ACTs alone, and must not judge as one of all rows.
    explored = any(row.decided_by == "explore" for row in rows)
    lines = [_line(name, row, explored) for row in sorted([*rows, *others], key=lambda row: row.id)]
    readable = [*filter(_is_readable, lines)]
    notices = [f"{textless:,} rated decisions were logged without their text, and are left out."] * bool(textless)
    notices += [f"Only the newest {MAX_UNRATED:,} unrated decisions were read."] * (len(others) == MAX_UNRATED)
    if odd := len(lines) - len(readable):
        notices.append(f"{odd:,} scenarios cannot be read as data, such as for their depth, and are left out.")
    return [Table(name, readable)], Facts(name).with_notes(*notices)


def unexplored_decisions(lines: Iterable[Line]) -> set[str | None]:
    """The decisions that were rated, if the lines are all feedback from a log that did not explore."""
    decisions = set()
    for line in lines:
        if source_in(line) != "feedback" or not line.has("decided_by") or text_in(line, "decided_by") == "explore":
            return set()
        decisions.add(text_in(line, "decision"))
    return decisions


def _is_readable(line: Line) -> bool:
    """Nobody can correct a row of a log, so one odd event must not cost all the others."""
    try:
        return bool(scenario_in(line, ["scenario"], ()))
    except InputError:
        return False


def _line(name: str, row: Any, explored: bool) -> Line:
    cells = {
        "id": row.id,
        "time": datetime.fromtimestamp(row.time, UTC).isoformat(timespec="microseconds"),
        "user": row.user,
        "scenario": row.scenario,
        "decision": row.decision,
        "decided_by": row.decided_by,
        "label": row.label,
        "label_source": row.label and "feedback",
        "label_chance": row.chance if explored and row.label and row.decision == "ACT" else None,
    }
    return Line.of(f"{name}, decision {row.id}", cells.items())
