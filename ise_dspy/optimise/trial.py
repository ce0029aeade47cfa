"""Set prompts against each other on rows that no search has seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.state import State
from ise_dspy.fitting.bands import best_point, counts_by_group
from ise_dspy.fitting.goal import EPSILON, Goal
from ise_dspy.fitting.thresholds import Point
from ise_dspy.optimise.development import Development, Outcomes
from ise_dspy.stats.errors import paired_error
from ise_dspy.stats.rates import Floats

# Leads, in standard errors of the paired difference.
ENOUGH_TO_ADOPT = 0.95  # One row mended and none broken comes to about 1.
ENOUGH_TO_DROP = 2.0


@dataclass(frozen=True)
class Trial:
    """What some replies come to on `rows` rows, with a readout and threshold fitted to those rows alone.

    Every side of a comparison is fitted on the same rows, so none gains from having run on more. `loss` is the
    Brier score, which shows a small change for the better or the worse long before verdicts do.
    """

    point: Point
    by_group: Floats
    loss: float
    rows: int
    tokens: float
    goal: Goal

    @classmethod
    def of(cls, development: Development, state: State, outcomes: Outcomes, rows: Sequence[Row]) -> Self:
        ids, options = {row.id for row in rows}, development.options
        outcomes = {name: outcome for name, outcome in outcomes.items() if name in ids}
        method = development.candidate(state, outcomes).fit.method
        method = method.but(left_out=np.array([row.id not in ids for row in development.rows]))
        # So few rows may earn no confidence, and calls are saved later, for the winner alone.
        goal, budget = options.goal.model_copy(update={"confidence": None}), options.budget
        point = best_point(development.labels, method, goal, budget.model_copy(update={"gate_tolerance": 0.0}))
        labels = method.usable(development.labels, unseen=False)
        tokens = [outcome.spend.input_tokens + outcome.spend.output_tokens for outcome in outcomes.values()]
        errors = np.nan_to_num(method.probabilities({method.screen or "": development.max_band}) - labels.act, nan=1)
        return cls(
            point,
            counts_by_group(labels, method, point),
            float(np.average(errors**2, weights=labels.weight)),
            len(rows),
            float(np.mean(tokens or [0])),
            goal,
        )

    def lead_over(self, other: Self) -> float:
        """In standard errors. Keeping the goal comes before any merit."""
        if self.point.meets_goal != other.point.meets_goal:
            return ENOUGH_TO_ADOPT if self.point.meets_goal else -ENOUGH_TO_ADOPT
        error = paired_error(self.goal.merit, self.by_group, other.by_group)
        return (self.point.merit - other.point.merit) / max(error, EPSILON)
