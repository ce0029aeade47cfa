"""Choose the threshold that serves a goal best."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ise_dspy.errors import IseError
from ise_dspy.fitting.goal import EPSILON, Goal
from ise_dspy.fitting.table import DECIMALS, Bands, Labels, Method
from ise_dspy.stats.rates import Floats, Rate, rate


@dataclass(frozen=True)
class Point:
    """An operating point: a threshold and bands, with their figures out of fold.

    If no point meets the goal, the best is the nearest that acts at all.
    """

    threshold: float
    bands: Bands
    counts: Floats
    merit: float
    shortfall: float
    calls: float
    cross_fitted: tuple[Any, Floats] | None = None  # Where the test rows chose it: each one's tier and threshold.

    def on_test(self, method: Method) -> tuple[Any, float | Floats]:
        return self.cross_fitted or (method.exits(self.bands), self.threshold)

    @property
    def meets_goal(self) -> bool:
        return self.shortfall == 0

    def rate(self, name: Rate) -> float:
        return float(rate(name, self.counts))


def best_threshold(labels: Labels, method: Method, bands: Bands, goal: Goal) -> Point:
    """The goal must hold both out of fold, which is unbiased, and for the refitted readout, which is what will run."""
    held_out, in_sample = (method.probabilities(bands, by) for by in ("out_of_fold", "refitted"))
    thresholds = np.concatenate([[0.0], between(held_out[labels.weight > 0])])
    counts, refitted = counts_at(labels, held_out, thresholds), counts_at(labels, in_sample, thresholds)
    groups = labels.groups if goal.bounded else None
    missed = np.maximum(goal.shortfall(counts, groups), goal.shortfall(refitted, groups))
    missed[(counts[:, 0] < EPSILON) | (refitted[:, 0] < EPSILON)] = np.inf  # Never acting meets most caps, uselessly.
    # A threshold that only just keeps a cap on these rows breaks it on average. Where it can, it allows for one more
    # error of each kind, since the next row is as likely as any of these to be the worst.
    tight = np.where(missed == missed.min(), goal.shortfall(counts + _one_more_error(labels)), np.inf)
    merit = np.where(tight == tight.min(), goal.merit(_smoothed(labels, held_out, thresholds, counts)), -np.inf)
    best = np.flatnonzero(merit >= merit.max() - EPSILON)
    chosen = best[len(best) // 2]
    shortfall, calls = float(missed[chosen]) if goal.capped else 0.0, mean_calls(labels, method, bands)
    return Point(float(thresholds[chosen]), bands, counts[chosen], float(goal.merit(counts[chosen])), shortfall, calls)


def _smoothed(labels: Labels, probabilities: Floats, thresholds: Floats, counts: Floats) -> Floats:
    """Counts with less variance than the observed ones, whose best threshold is now and then an outlier.

    They are corrected by a model's labels where there is a sample. Otherwise they are averaged with the counts that the
    calibrated probabilities lead one to expect.
    """
    if labels.correction is not None:
        by_model = labels.but(act=labels.predicted == 1, weight=labels.correction)
        return np.maximum(counts + counts_at(by_model, probabilities, thresholds), 0)
    shares = np.where(np.isnan(probabilities), labels.act, probabilities)
    return (counts + counts_at(labels, probabilities, thresholds, shares)) / 2


def point_at(labels: Labels, method: Method, bands: Bands, threshold: float, goal: Goal) -> Point:
    counts = labels.cells(method.probabilities(bands), threshold).sum(axis=0)
    merit, shortfall = float(goal.merit(counts)), float(goal.shortfall(counts))
    return Point(threshold, bands, counts, merit, shortfall, mean_calls(labels, method, bands))


def mean_calls(labels: Labels, method: Method, bands: Bands) -> float:
    return float(np.average(method.column("calls", method.exits(bands)), weights=labels.weight))


def unreachable(point: Point, goal: Goal, method: Method) -> IseError:
    """Bad replies score as false alarms and misses, so they alone can put a goal out of reach."""
    bad = list(method.faults.values())
    replies = f" Bad replies count as wrong, and there were {len(bad):,}. {bad[0]}" if bad else ""
    if method.screen == method.order[-1] and (told := method.tiers[method.screen].marks("urgent")).any():
        replies = f" With no model, danger is told at any threshold, and {told.mean():.1%} of the rows look like it."
    who = "Only never acting" if goal.min_recall is None else "No threshold"
    fix = "Loosen the goal, lower --confidence, add rows," if goal.bounded else "Loosen the goal,"
    return IseError(
        f"{who} can meet {goal}. The best reachable is FPR {point.rate('fpr'):.3f} with "
        f"precision {point.rate('precision'):.3f} and recall {point.rate('recall'):.3f} (F1 {point.rate('f1'):.3f}). "
        f"{fix} or change the model.{replies}"
    )


def _one_more_error(labels: Labels) -> Floats:
    counted = labels.weight > 0
    totals, rows = (np.bincount(labels.act, weights, 2) for weights in (labels.weight, counted))
    return np.array([0, *totals / np.maximum(rows, 1), 0])


def between(probabilities: Floats) -> Floats:
    """The midpoints of neighbouring values, which leave the most room on both sides."""
    values = np.unique(probabilities[~np.isnan(probabilities)].round(DECIMALS))
    return ((values[:-1] + values[1:]) / 2).round(DECIMALS + 1)


def counts_at(labels: Labels, probabilities: Floats, thresholds: Any, shares: Floats | None = None) -> Floats:
    """(tp, fp, fn, tn) at each threshold. A bad reply is wrong at all of them. `shares` are soft labels."""
    acts = labels.act.astype(float) if shares is None else shares
    values = np.where(np.isnan(probabilities), np.where(labels.act, -np.inf, np.inf), probabilities)
    order = np.argsort(values)
    by_label = labels.weight[order, None] * np.column_stack([acts, 1 - acts])[order]
    cumulative = np.vstack([[0.0, 0.0], by_label.cumsum(axis=0)])
    below = cumulative[np.searchsorted(values[order], thresholds)]
    return np.hstack([cumulative[-1] - below, below])
