"""Choose the threshold that maximises F1 under a goal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ise_dspy.data.rows import Row
from ise_dspy.optimise.readouts import Scores
from ise_dspy.programs.file import Goal
from ise_dspy.stats.rates import Floats, rate

EPSILON = 1e-9


@dataclass(frozen=True)
class Cut:
    """A threshold with its out-of-fold rates. One that does not meet the goal is the nearest that acts at all."""

    threshold: float
    f1: float
    precision: float
    fpr: float
    shortfall: float

    @property
    def meets_goal(self) -> bool:
        return self.shortfall == 0


@dataclass(frozen=True)
class Labels:
    acts: Any
    weights: Floats

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Labels":
        return cls(np.array([row.act for row in rows]), np.array([row.weight for row in rows]))


def best_cut(labels: Labels, scores: Scores, goal: Goal) -> Cut:
    """The goal must hold out of fold, which is honest, and for the final readout, which is what will run."""
    thresholds = np.concatenate([[0.0], between(scores.out_of_fold)])
    counts, refitted = (_counts(labels, values, thresholds) for values in (scores.out_of_fold, scores.refitted))
    missed = np.maximum(shortfall(counts, goal), shortfall(refitted, goal))
    missed[(counts[:, 0] < EPSILON) | (refitted[:, 0] < EPSILON)] = np.inf  # Never acting meets any cap, uselessly.
    f1 = np.where(missed == missed.min(), rate("f1", counts), -1)
    best = np.flatnonzero(f1 >= f1.max() - EPSILON)
    chosen = best[len(best) // 2]
    rates = {name: float(rate(name, counts[chosen])) for name in ("f1", "precision", "fpr")}
    return Cut(float(thresholds[chosen]), **rates, shortfall=float(missed[chosen]) if goal else 0.0)


def shortfall(counts: Floats, goal: Goal) -> Floats:
    """How far the counts are from the goal; zero where they meet it."""
    over = rate("fpr", counts) - (1.0 if goal.max_fpr is None else goal.max_fpr)
    under = (goal.min_precision or 0.0) - rate("precision", counts)
    worst = np.maximum(over, under)
    return np.where(worst > EPSILON, worst, 0.0)


def between(probabilities: Floats) -> Floats:
    """The midpoints of neighbouring values, which leave the most room on both sides."""
    values = np.unique(probabilities[~np.isnan(probabilities)].round(6))
    return (values[:-1] + values[1:]) / 2


def _counts(labels: Labels, probabilities: Floats, thresholds: Floats) -> Floats:
    """(tp, fp, fn, tn) at each threshold. A bad reply is wrong at all of them."""
    values = np.where(np.isnan(probabilities), np.where(labels.acts, -np.inf, np.inf), probabilities)
    order = np.argsort(values)
    by_label = labels.weights[order, None] * np.column_stack([labels.acts, ~labels.acts])[order]
    running = np.vstack([[0.0, 0.0], by_label.cumsum(axis=0)])
    below = running[np.searchsorted(values[order], thresholds)]
    return np.hstack([running[-1] - below, below])
