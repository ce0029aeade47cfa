"""What a decision log says of a program in production."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime

import sqlalchemy as sql

from ise_dspy.data.log import Place, opened
from ise_dspy.data.log_tables import DAY, DECISIONS, PROGRAMS
from ise_dspy.evaluation.activity import Activity, ActivityCounter, Decision
from ise_dspy.evaluation.drift import FEWEST, WINDOW, Drift, Expected, drift_of

_RECOMPILE = (
    "Label recent events with `ise label LOG --out labels.jsonl --ask 100`, then recompile with "
    "`ise compile PROGRAM --data labels.jsonl`."
)


class Day(Activity):
    day: date


class Monitoring(Activity):
    """The totals, each UTC day, and the drift of the `program` that decided last."""

    days: list[Day]
    user: str | None
    program: str | None
    drift: Drift | None
    warnings: list[str]
    notices: list[str]


def monitor(log: Place, *, user: str | int | None = None) -> Monitoring:
    """Read a log, given as a file or a URL, or one `user`'s part of it. It may be in use."""
    column, whole, days = DECISIONS.c, ActivityCounter(), defaultdict[float, ActivityCounter](ActivityCounter)
    chosen = [] if user is None else [column.user == str(user)]
    with opened(log) as connection:
        rows = sql.select(*column[("explore", "time", *Decision._fields)]).where(*chosen).order_by(column.id)
        for explore, time, *cells in connection.execute(rows.execution_options(yield_per=10_000)):
            decision = Decision(*cells)
            whole.add(decision, exploring=bool(explore))
            days[time // DAY].add(decision, exploring=bool(explore))
        program = connection.scalar(sql.select(column.program).where(*chosen).order_by(column.id.desc()).limit(1))
        drift, notices = _drift(connection, program) if program and user is None else (None, [])
    return Monitoring(
        **whole.activity(),
        days=[Day(day=datetime.fromtimestamp(day * DAY, UTC).date(), **days[day].activity()) for day in sorted(days)],
        user=None if user is None else str(user),
        program=program,
        drift=drift,
        warnings=[*(_advice(drift) if drift else ()), *whole.warnings()],
        notices=[*notices, *whole.notices()],
    )


def _drift(connection: sql.Connection, program: str) -> tuple[Drift | None, list[str]]:
    column = DECISIONS.c
    stored = connection.scalar(sql.select(PROGRAMS.c.expected).where(PROGRAMS.c.id == program))
    if stored is None:
        return None, ["This program holds no scores to measure drift from. `ise compile` stores them."]
    scored = column.program == program, column.decided_by != "fallback", column.probability.is_not(None)
    query = sql.select(column.probability, column.stranger).where(*scored).order_by(column.id.desc()).limit(WINDOW)
    rows = connection.execute(query).all()
    if len(rows) < FEWEST:
        return None, [f"Drift is measured once this program has scored {FEWEST} events."]
    return drift_of(Expected.model_validate_json(stored), *zip(*rows, strict=True)), []


def _advice(drift: Drift) -> Iterator[str]:
    newest, scores, strangers = f"the newest {drift.decisions:,} decisions", drift.scores, drift.strangers
    if scores.drifted:
        means = (
            f"P(ACT) averages {scores.observed:.2f} over {newest}, and {scores.expected:.2f} over the compile's rows"
        )
        yield f"The scores have drifted: {means}. The threshold may no longer meet its goal. {_RECOMPILE}"
    if strangers and strangers.drifted:
        shares = f"{strangers.observed:.0%} of {newest}, against {strangers.expected:.0%} of the compile's rows"
        yield f"The events have drifted: strangers, whose words the screen does not know, are {shares}. {_RECOMPILE}"
