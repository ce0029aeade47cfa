"""Choose the bands in which a screen and a first look pass a row on, together with the threshold.

The best of all pairs of edges would fit the noise in the development rows, and not hold on new ones. So a tier has one
short ladder of bands, each inside the next, and the merit along it is smoothed before a rung is chosen.
"""

import numpy as np
from scipy.optimize import isotonic_regression

from ise_dspy.deliberators.tiers.tier import EVERY_ROW, NO_ROW, Band
from ise_dspy.fitting.goal import EPSILON, CallBudget, Goal
from ise_dspy.fitting.table import DECIMALS, Bands, Labels, Method
from ise_dspy.fitting.thresholds import Point, best_threshold
from ise_dspy.stats.intervals import paired_error
from ise_dspy.stats.rates import Floats, per_group

RUNGS = 20


def best_point(labels: Labels, method: Method, goal: Goal, budget: CallBudget) -> Point:
    """Under a cap, only the rows that no search saw have a say. The first tier's band keeps the cap on calls."""
    labels, early = method.usable(labels, unseen=goal.capped), banded_tiers(method)
    widest = {tier: _widest(method, tier) for tier in method.order[:-1]}
    point = best_threshold(labels, method, widest, goal)
    for tier in reversed(early):
        rungs, tolerance = ladder(labels, method, tier, point, goal), budget.gate_tolerance
        rungs.sort(key=lambda rung: rung.calls)  # The empty band passes on all danger, so it may not be the cheapest.
        if tier == early[0] and budget.max_mean_calls is not None:
            most, tolerance = budget.max_mean_calls + EPSILON, 0
            rungs = [rung for rung in rungs if _calls_bound(labels, method, rung.bands) <= most] or rungs[:1]
        point = _cheapest_good_enough(labels, method, rungs, goal, tolerance)
    return point


def banded_tiers(method: Method) -> list[str]:
    """The tiers whose bands are chosen."""
    return [tier for tier in method.order[:-1] if tier in (method.screen, "gate")]


def _widest(method: Method, tier: str) -> Band:
    return method.max_band if tier == method.screen else EVERY_ROW


def ladder(labels: Labels, method: Method, tier: str, near: Point, goal: Goal) -> list[Point]:
    """The best point at each of a tier's bands, from the one that passes nothing on to the widest."""
    price = goal.price(near.rate("f1"), near.threshold)
    low, high = _widest(method, tier)
    bands = (doubtful_band(labels, method, tier, price, rung / RUNGS) for rung in range(1, RUNGS + 1))
    within = [(max(start, low), min(end, high)) for start, end in bands if start <= high and end >= low]
    distinct = dict.fromkeys([NO_ROW, *within])
    return [best_threshold(labels, method, {**near.bands, tier: band}, goal) for band in distinct]


def doubtful_band(labels: Labels, method: Method, tier: str, price: float, share: float) -> Band:
    """The band around that `share` of the rows on which the tier's own verdict has the greatest expected loss."""
    probability = method.tiers[tier].out_of_fold
    counted = (labels.weight > 0) & ~np.isnan(probability)
    if share >= 1 or not counted.any():
        return EVERY_ROW
    loss = np.minimum(probability * (1 - price), (1 - probability) * price)[counted]
    order = np.argsort(-loss)
    passed = np.cumsum(labels.weight[counted][order])
    least = loss[order][np.searchsorted(passed, share * passed[-1])]
    edge = (least + loss[loss < least - EPSILON].max(initial=0.0)) / 2
    return round(float(edge / (1 - price)), DECIMALS + 1), round(float(1 - edge / price), DECIMALS + 1)


def _cheapest_good_enough(labels: Labels, method: Method, rungs: list[Point], goal: Goal, tolerance: float) -> Point:
    """The first rung whose merit is within the tolerance of the last one's, by the one-standard-error rule."""
    nearest = min(rung.shortfall for rung in rungs)
    rungs = [rung for rung in rungs if rung.shortfall == nearest]
    merit = isotonic_regression([rung.merit for rung in rungs]).x
    best = counts_by_group(labels, method, rungs[-1])
    for rung, behind in zip(rungs, merit[-1] - merit, strict=True):
        if behind <= tolerance + EPSILON:
            error = paired_error(goal.merit, counts_by_group(labels, method, rung), best) if tolerance else 0
            if behind + error <= tolerance + EPSILON:
                return rung
    return rungs[-1]


def counts_by_group(labels: Labels, method: Method, point: Point) -> Floats:
    cells = labels.cells(method.probabilities(point.bands), point.threshold)
    return per_group(cells[labels.weight > 0], labels.group[labels.weight > 0])


def _calls_bound(labels: Labels, method: Method, bands: Bands) -> float:
    """The mean calls plus one standard error, since the cap is for new rows. It is the worse of the two fits'."""

    def bound(by: str) -> float:
        calls = method.column("calls", method.exits(bands, by))
        mean = np.average(calls, weights=labels.weight)
        return float(mean + np.sqrt(np.average((calls - mean) ** 2, weights=labels.weight) / labels.groups.all))

    return max(bound("out_of_fold"), bound("refitted"))
