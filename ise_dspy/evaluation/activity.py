"""Count what a service did, from the rows of its log."""

from array import array
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from ise_dspy.data.facts import ONLY_ACTS
from ise_dspy.data.log_tables import ABANDONED
from ise_dspy.stats.score import Latency

FEWEST_ANSWERS = 10  # To the second question, before their share of urgent ones says anything.


class Activity(BaseModel):
    """What a service did over some time."""

    decisions: int  # Those that were answered.
    acts: int
    act_share: float | None
    decided_by: dict[str, int]
    held: dict[str, int]  # The ACTs that each hold stopped.
    told_later: int  # Those of them that came out of `pending`.
    urgent_passed: int
    calls: int
    cost: float | None
    latency: Latency | None
    faults: dict[str, int]  # Every failure by kind, whether a fallback answered or nothing did.
    feedback: int
    precision: float | None  # Over the rated ACTs that the program chose.
    recall: float | None  # Over the time in which the service explored.


class Decision(NamedTuple):
    """The columns of the log that are counted."""

    decision: str | None
    decided_by: str
    held: str | None
    told: float | None
    urgent: bool | None
    urgent_by: str | None
    passed: str | None
    chance: float
    calls: int
    cost: float | None
    latency: float
    fault: str | None
    label: str | None


def too_many_urgent(urgent: int, asked: int) -> str | None:
    """A warning, if the model finds most of the events that it is asked about urgent."""
    if asked < FEWEST_ANSWERS or urgent <= asked / 2:
        return None
    return (
        f"The model found {urgent:,} of {asked:,} events urgent, and those pass every hold. If they were not, say what "
        "is urgent in the policy, reword urgency.yaml with --signatures, or use a stronger model."
    )


class ActivityCounter:
    """Takes a log's rows one at a time, so that a long log need not fit in memory."""

    def __init__(self) -> None:
        self._decided_by, self._held, self._faults = Counter[str](), Counter[str](), Counter[str]()
        self._rated = Counter[tuple[str | None, str]]()  # By what the program chose, and then the label.
        self._model_found_urgent = Counter[bool | None]()
        self._acts = self._told_later = self._passed = self._calls = self._hits_while_exploring = 0
        self._cost = self._misses = 0.0
        self._latencies = array("f")

    def add(self, row: Decision, *, exploring: bool) -> None:
        self._calls += row.calls
        self._cost += np.nan if row.cost is None else row.cost
        if row.fault:
            self._faults[row.fault] += 1
        if row.decision is None or row.fault == ABANDONED:
            return
        self._decided_by[row.decided_by] += 1
        self._acts += row.decision == "ACT"
        self._passed += row.passed is not None
        self._latencies.append(row.latency)
        if row.held:
            self._held[row.held] += 1
            self._told_later += row.told is not None
        if row.urgent_by == "model":
            self._model_found_urgent[row.urgent] += 1
        if row.label:
            chose = "explore" if row.decided_by == "explore" else "ACT" if row.held else row.decision
            self._rated[chose, row.label] += 1
            self._hits_while_exploring += exploring and chose == row.label == "ACT"
            self._misses += 1 / row.chance if (chose, row.label) == ("explore", "ACT") else 0

    def activity(self) -> dict[str, Any]:
        decisions = self._decided_by.total()
        hits, false_alarms = self._rated["ACT", "ACT"], self._rated["ACT", "ABSTAIN"]
        wanted = self._hits_while_exploring + self._misses
        return {
            "decisions": decisions,
            "acts": self._acts,
            "act_share": self._acts / decisions if decisions else None,
            "decided_by": dict(self._decided_by.most_common()),
            "held": dict(self._held.most_common()),
            "told_later": self._told_later,
            "urgent_passed": self._passed,
            "calls": self._calls,
            "cost": None if np.isnan(self._cost) else self._cost,
            "latency": Latency.of(self._latencies) if decisions else None,
            "faults": dict(self._faults),
            "feedback": self._rated.total(),
            "precision": hits / (hits + false_alarms) if hits + false_alarms else None,
            "recall": self._hits_while_exploring / wanted if "explore" in self._kinds_rated and wanted else None,
        }

    def warnings(self) -> Iterator[str]:
        if self._kinds_rated == {"ACT"}:
            yield ONLY_ACTS
        if warning := too_many_urgent(self._model_found_urgent[True], self._model_found_urgent.total()):
            yield warning

    def notices(self) -> Iterator[str]:
        if "explore" in self._kinds_rated and self._hits_while_exploring < self._rated["ACT", "ACT"]:
            yield "Recall is over the time in which the service explored, since no miss could be seen outside it."

    @property
    def _kinds_rated(self) -> set[str | None]:
        return {chose for chose, _ in self._rated}
