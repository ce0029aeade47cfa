"""What a decision log says of a program in production."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import sqlalchemy as sql
from pydantic import BaseModel

from ise_dspy.data.feedback import ONLY_ACTS
from ise_dspy.data.log import DAY, DECISIONS, PROGRAMS, Place, opened
from ise_dspy.evaluation.drift import FEWEST, WINDOW, Drift, Expected, drift_of
from ise_dspy.stats.score import Latency

_RECOMPILE = (
    "Label recent events with `ise label LOG --out labels.jsonl --ask 100`, then recompile with "
    "`ise compile PROGRAM --data labels.jsonl`."
)


class Activity(BaseModel):
    """`decisions` were answered. `faults` has every failure by kind, whether a fallback answered or nothing did.

    `precision` is over the rated ACTs that the program chose. `recall` needs rated decisions that were explored.
    """

    decisions: int
    acts: int
    act_share: float | None
    decided_by: dict[str, int]
    calls: int
    cost: float | None
    latency: Latency | None
    faults: dict[str, int]
    feedback: int
    precision: float | None
    recall: float | None


class Day(Activity):
    day: date


class Monitoring(Activity):
    """The totals, each UTC day, and the drift of the `program` that decided last."""

    days: list[Day]
    program: str | None
    drift: Drift | None
    warnings: list[str]
    notices: list[str]


class _Count:
    def __init__(self) -> None:
        self.by, self.faults, self.rated = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
        self.acts, self.calls, self.cost, self.missed = 0, 0, 0.0, 0.0
        self.latencies = array("f")

    def add(
        self, decision: str, by: str, chance: float, calls: int, cost: Any, took: float, fault: str, label: str
    ) -> None:
        self.calls += calls
        self.cost += np.nan if cost is None else cost
        if fault:
            self.faults[fault] += 1
        if decision:
            self.by[by] += 1
            self.acts += decision == "ACT"
            self.latencies.append(took)
        if label:
            self.rated["explore" if by == "explore" else decision, label] += 1
            self.missed += 1 / chance if by == "explore" and label == "ACT" else 0

    def activity(self) -> dict[str, Any]:
        decisions, hits, false_alarms = self.by.total(), self.rated["ACT", "ACT"], self.rated["ACT", "ABSTAIN"]
        explored = any(kind == "explore" for kind, _ in +self.rated)
        median, p95 = np.quantile(self.latencies or [0], [0.5, 0.95])
        return {
            "decisions": decisions,
            "acts": self.acts,
            "act_share": self.acts / decisions if decisions else None,
            "decided_by": dict(self.by.most_common()),
            "calls": self.calls,
            "cost": None if np.isnan(self.cost) else self.cost,
            "latency": Latency(median=median, p95=p95) if decisions else None,
            "faults": dict(self.faults),
            "feedback": self.rated.total(),
            "precision": hits / (hits + false_alarms) if hits + false_alarms else None,
            "recall": hits / (hits + self.missed) if explored and hits + self.missed else None,
        }


def monitor(log: Place) -> Monitoring:
    """Read a log, given as a file or a URL. It may be in use."""
    column, whole, days = DECISIONS.c, _Count(), defaultdict[float, _Count](_Count)
    counted = column["time", "decision", "decided_by", "chance", "calls", "cost", "latency", "fault", "label"]
    with opened(log) as connection:
        for when, *cells in connection.execute(sql.select(*counted).execution_options(yield_per=10_000)):
            whole.add(*cells)
            days[when // DAY].add(*cells)
        program = connection.scalar(sql.select(column.program).order_by(column.id.desc()).limit(1))
        drift, notices = _drift(connection, program) if program else (None, [])
    only_acts = {kind for kind, _ in whole.rated} == {"ACT"}
    return Monitoring(
        **whole.activity(),
        days=[Day(day=datetime.fromtimestamp(day * DAY, UTC).date(), **days[day].activity()) for day in sorted(days)],
        program=program,
        drift=drift,
        warnings=[*(_advice(drift) if drift else ()), *[ONLY_ACTS] * only_acts],
        notices=notices,
    )


def _drift(connection: sql.Connection, program: str) -> tuple[Drift | None, list[str]]:
    column = DECISIONS.c
    stored = connection.scalar(sql.select(PROGRAMS.c.expected).where(PROGRAMS.c.id == program))
    if stored is None:
        return None, ["This program holds no scores to measure drift from. `ise compile` stores them."]
    scored = column.program == program, column.decided_by.in_(["model", "screen", "explore"])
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
