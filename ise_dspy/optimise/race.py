"""Compare prompts on rows that no search has seen: one at a time against the best so far, or all at once."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.state import State
from ise_dspy.errors import BadReplyError, IseError
from ise_dspy.fitting.bands import best_point, counts_by_group
from ise_dspy.fitting.goal import EPSILON, Goal
from ise_dspy.fitting.thresholds import Point
from ise_dspy.optimise.demos import has_demos
from ise_dspy.optimise.development import Development
from ise_dspy.optimise.result import Finalist
from ise_dspy.stats.intervals import paired_error
from ise_dspy.stats.rates import Floats, per_group

FIRST_ROUND = 60  # Rows. Each later round has twice as many.
# Leads, in standard errors of the paired difference.
ENOUGH_TO_ADOPT = 0.95  # One row mended and none broken comes to about 1.
ENOUGH_TO_DROP = 2.0
ENOUGH_TO_ADOPT_AGAIN = 2.0  # The same rows have already picked one winner, and another costs as much again.


@dataclass(frozen=True)
class Trial:
    """A prompt on some rows, with a readout and threshold fitted to those alone, so that rivals have the same data."""

    point: Point
    by_group: Floats  # Each group's counts.
    losses: Floats  # Each group's squared error and weight, for the Brier score.
    rows: int
    tokens: float
    goal: Goal

    @classmethod
    def of(cls, development: Development, state: State, rows: Sequence[Row], title: str) -> Self:
        candidate, options = development.candidate(state, rows, title), development.options
        # These rows may be too few for a confidence bound. Calls are traded for merit later, for the winner alone.
        goal, method = options.goal.without_confidence(), candidate.fit.method
        point = best_point(development.labels, method, goal, options.budget.model_copy(update={"gate_tolerance": 0.0}))
        labels = method.usable(development.labels, unseen=False)
        errors = np.nan_to_num(method.probabilities({method.screen or "": method.max_band}) - labels.act, nan=1)
        counted = labels.weight > 0
        losses = per_group(np.column_stack([errors**2 * labels.weight, labels.weight])[counted], labels.group[counted])
        tokens = [one.spend.input_tokens + one.spend.output_tokens for one in candidate.outcomes.values()]
        counts = counts_by_group(labels, method, point)
        return cls(point, counts, losses, len(rows), float(np.mean(tokens or [0])), goal)

    @property
    def rank(self) -> tuple[float, ...]:
        return self.point.shortfall, -round(self.point.merit, 9), self.tokens

    def lead_over(self, other: Self) -> float:
        """The lead in the goal's merit, in standard errors. Keeping the caps comes before any merit."""
        if self.point.meets_goal != other.point.meets_goal:
            return ENOUGH_TO_ADOPT if self.point.meets_goal else -ENOUGH_TO_ADOPT
        error = paired_error(self.goal.merit, self.by_group, other.by_group)
        return (self.point.merit - other.point.merit) / max(error, EPSILON)

    def brier_lead_over(self, other: Self) -> float:
        """The same in the Brier score, which shows a change for the better or the worse long before verdicts do."""
        difference = _brier(other.losses.sum(axis=0)) - _brier(self.losses.sum(axis=0))
        return float(difference / max(paired_error(_brier, self.losses, other.losses), EPSILON))

    def as_finalist(self, name: str, lost_because: str | None) -> Finalist:
        return Finalist(
            name=name,
            f1=self.point.rate("f1"),
            rows=self.rows,
            tokens=self.tokens,
            meets_goal=self.point.meets_goal,
            chosen=lost_because is None,
            lost_because=lost_because,
        )


class Challenge:
    """Candidates come one at a time, and each must be shown to beat the best so far."""

    def __init__(self, development: Development, start: State, rows: Sequence[Row]) -> None:
        self._development, self._rows = development, rows
        self.best, self.wins, self._tried = start, 0, [start]
        self._trial = Trial.of(development, start, rows, "Running the starting prompt")
        self.finalists = [self._trial.as_finalist("incoming", None)]

    def enter(self, state: State, kind: str) -> bool:
        """Whether it is the new best."""
        if state in self._tried:
            return False
        name = f"{kind} {len(self._tried)}"
        self._tried.append(state)
        try:
            trial = Trial.of(self._development, state, self._rows, f"Trying {name}")
        except BadReplyError:
            return False
        leader = next(one for one in self.finalists if one.chosen)
        lost_because: str | None
        if trial.point.shortfall > self._trial.point.shortfall:
            lost_because = "it misses the goal"
        elif trial.lead_over(self._trial) <= -ENOUGH_TO_ADOPT or (lead := trial.brier_lead_over(self._trial)) <= 0:
            lost_because = f"it did no better than {leader.title}"
        else:
            enough = ENOUGH_TO_ADOPT_AGAIN if self.wins else ENOUGH_TO_ADOPT
            lost_because = None if lead >= enough else f"its lead over {leader.title} could be chance"
        self.finalists.append(trial.as_finalist(name, lost_because))
        if lost_because is None:
            leader.lose(f"{name} did better")
            self.best, self._trial, self.wins = state, trial, self.wins + 1
        return lost_because is None


def race(development: Development, states: Sequence[State], rows: Sequence[Row]) -> tuple[State, list[Finalist]]:
    """The best of some prompts, of which the first is the starting one. A tie goes to fewer tokens."""
    needs_demos = development.options.require_demos
    entrants = [place for place, state in enumerate(states) if has_demos(state) or not needs_demos]
    trials = _in_rounds(development, states, entrants, rows)
    if not (finished := [place for place in entrants if place in trials and trials[place].rows == len(rows)]):
        raise IseError(
            "The search made no demos, and --require-demos needs them. Try --optimiser labeled, or a --teacher."
        )
    best = min(finished, key=lambda place: trials[place].rank)

    def lost_because(place: int, trial: Trial) -> str | None:
        reasons = {
            "it has no demos": place not in entrants,
            "it fell clearly behind, and ran no further": trial.rows < len(rows),
            "it misses the goal": trial.point.shortfall > trials[best].point.shortfall,
            "it scored lower": trial.point.merit < trials[best].point.merit - EPSILON,
            "it scored the same, for no fewer tokens": place != best,
        }
        return next((reason for reason, applies in reasons.items() if applies), None)

    return states[best], [
        trial.as_finalist(f"candidate {place}" if place else "incoming", lost_because(place, trial))
        for place, trial in trials.items()
    ]


def _in_rounds(
    development: Development, states: Sequence[State], entrants: Sequence[int], rows: Sequence[Row]
) -> dict[int, Trial]:
    """Each finalist's last trial. One that is clearly behind after a round runs no further."""
    rows = random.Random(development.options.seed).sample(rows, len(rows))
    running, trials = sorted({0, *entrants}), {}
    size = FIRST_ROUND if len(running) > 1 else len(rows)
    while True:
        batch = rows if 1.5 * size >= len(rows) else rows[:size]
        for place in list(running):
            try:
                trials[place] = Trial.of(development, states[place], batch, f"Running finalist {place}")
            except BadReplyError as error:
                development.warn(f"Finalist {place} was dropped. {error}")
                running.remove(place)
                trials.pop(place, None)
        if len(batch) == len(rows) or not (rivals := [place for place in running if place in entrants]):
            return trials
        leader = min((trials[place] for place in rivals), key=lambda trial: trial.rank)
        running = [place for place in running if not place or leader.lead_over(trials[place]) < ENOUGH_TO_DROP]
        size *= 2


def _brier(losses: Floats) -> Floats:
    return losses[..., 0] / np.maximum(losses[..., 1], EPSILON)
