"""Read a decision log as data. Users rate only what they were shown, so each row has its chance of being shown."""

import math
import os
import re
import sqlite3
from bisect import bisect
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from ise_dspy.data.cells import chance_in, source_in, text_in
from ise_dspy.data.facts import Facts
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
    from ise_dspy.data.log import opened  # SQLAlchemy is slow to import.
    from ise_dspy.data.log_tables import DECISIONS

    column = DECISIONS.c
    with opened(place) as connection:
        name = os.path.basename(connection.engine.url.database or "log")  # noqa: PTH119
        rated = connection.execute(DECISIONS.select().where(column.label.is_not(None))).all()
        rows = [row for row in rated if row.scenario is not None]
        textless = len(rated) - len(rows)
        newest = DECISIONS.select().where(column.label.is_(None), column.scenario.is_not(None))
        others = connection.execute(newest.order_by(column.id.desc()).limit(MAX_UNRATED if unrated else 0)).all()
        # With no explored row, the rated rows are a sample of the ACTs alone, so none is given a chance.
        switches = _exploration_switches(connection) if any(row.decided_by == "explore" for row in rows) else []
    if not (rows or others):
        if textless:
            raise InputError(f"{name} holds no scenario's text to learn from. Serve without --no-log-text.")
        raise InputError(f"{name} holds no rated decision. Send feedback, or label its rows with `ise label`.")
    check_row_count(name, len(rows) + len(others))

    lines = [
        _line(name, row, explored=bisect(switches, row.time) % 2 == 1)
        for row in sorted([*rows, *others], key=lambda row: row.id)
    ]
    readable = [*filter(_is_readable, lines)]
    notices = [f"{textless:,} rated decisions were logged without their text, and are left out."] if textless else []
    if len(others) == MAX_UNRATED:
        notices.append(f"Only the newest {MAX_UNRATED:,} unrated decisions were read.")
    if odd := len(lines) - len(readable):
        notices.append(f"{odd:,} scenarios cannot be read as data, such as for their depth, and are left out.")
    return [Table(name, readable)], Facts(name).with_notes(*notices)


def _exploration_switches(connection: Any) -> list[float]:
    """The times at which exploring went on and off, in turn. While it is on, an ABSTAIN has a chance of being shown."""
    from ise_dspy.data.log_tables import DECISIONS

    column = DECISIONS.c
    abstained = (column.decision == "ABSTAIN") | (column.decided_by == "explore")
    query = DECISIONS.select().where(abstained, column.decided_by != "limit", column.probability.is_not(None))
    switches: list[float] = []
    rows = connection.execute(query.with_only_columns(column.time, column.chance).order_by(column.time))
    for number, (time, chance) in enumerate(rows):
        if (chance > 0) != (len(switches) % 2 == 1):
            switches.append(time if number else -math.inf)
    return switches


def unexplored_decisions(lines: Sequence[Line]) -> set[str | None]:
    """The decisions that users rated, if no rated row was chosen by exploring."""
    rated = [line for line in lines if source_in(line) == "feedback" and line.has("decided_by")]
    explored = any(text_in(line, "decided_by") == "explore" for line in rated)
    return set() if explored else {text_in(line, "decision") for line in rated}


def outside_exploration(lines: Sequence[Line]) -> set[Line]:
    """The ACTs that were rated while exploring was off, in data that is all feedback and partly explored.

    No miss of that time could be seen, so these rows would inflate recall and the FPR.
    """
    if any(source_in(line) != "feedback" for line in lines) or not any(map(chance_in, lines)):
        return set()
    return {line for line in lines if text_in(line, "decision") == "ACT" and not chance_in(line)}


def _is_readable(line: Line) -> bool:
    """Nobody can correct a row of a log, so one odd event must not cost all the others."""
    try:
        return bool(scenario_in(line, ["scenario"], ()))
    except InputError:
        return False


def _line(name: str, row: Any, *, explored: bool) -> Line:
    decision = "ACT" if row.told else row.decision  # A held event may have been told later.
    cells = {
        "id": row.id,
        "time": datetime.fromtimestamp(row.time, UTC).isoformat(timespec="microseconds"),
        "user": row.user,
        "scenario": row.scenario,
        "decision": decision,
        "decided_by": row.decided_by,
        "label": row.label,
        "label_source": row.label and "feedback",
        "label_chance": row.chance if explored and row.label and decision == "ACT" else None,
    }
    if row.timezone:
        cells["timezone"] = row.timezone
    if row.urgent_by == "caller":
        cells["urgent"] = True
    return Line.of(f"{name}, decision {row.id}", cells.items())
