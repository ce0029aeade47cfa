"""How far a figure could move on other rows: standard errors, and 95% bootstrap intervals over whole groups."""

import math
from collections.abc import Callable

import numpy as np
from pydantic import BaseModel
from scipy.special import ndtr, ndtri, stdtr, stdtrit  # These load far sooner than scipy.stats.

from ise_dspy.stats.rates import Floats, Rate, denominators, effective_size, rate

RESAMPLES = 4000
TAIL = 0.025
Interval = tuple[float, float]


class Gain(BaseModel):
    """One method's F1 minus another's, on the same rows. It is `significant` when the interval leaves out zero."""

    delta_f1: float
    interval: Interval
    significant: bool
    p_value: float


def rate_intervals(groups: Floats) -> dict[str, Interval | None]:
    """From a table of counts with a line for each group."""
    totals = _resampled_totals(groups)
    names: tuple[Rate, ...] = ("f1", "precision", "recall", "fpr", "accuracy")
    return {name: _interval(name, totals, groups) for name in names}


def unseen_share(name: Rate, groups: Floats) -> float:
    """The share of groups that could be unlike any that were drawn, which no resample can show.

    It is Wilson's upper bound on what never happened in that many tries.
    """
    squared = float(ndtri(TAIL)) ** 2
    return squared / (effective_size(denominators(name, groups)) + squared)


def paired_gain(ours: Floats, theirs: Floats) -> Gain:
    """A paired bootstrap: each resample draws the same groups for both.

    Only the groups on which the two differ tell them apart, and those are often few. A plain percentile interval is
    then too narrow, so its tails are set by Student's t on that count: the expanded percentile interval.
    """
    table = np.hstack([ours, theirs])

    def difference(totals: Floats) -> Floats:
        return rate("f1", totals[..., :4]) - rate("f1", totals[..., 4:])

    delta_f1 = float(difference(table.sum(axis=0)))
    if len(table) == 1:  # Every resample of one group is that group.
        return Gain(delta_f1=delta_f1, interval=(-1.0, 1.0), significant=False, p_value=1.0)
    deltas = difference(_resampled_totals(table))
    differing = max(2, int((ours != theirs).any(axis=1).sum()))
    freedom, scale = differing - 1, math.sqrt(differing / (differing - 1))
    low, high = _percentiles(deltas, tail=ndtr(stdtrit(freedom, TAIL) * scale))
    return Gain(
        delta_f1=delta_f1,
        interval=(low, high),
        significant=not low <= 0 <= high,
        p_value=2 * stdtr(freedom, -_z_score(deltas) / scale),
    )


def paired_error(measure: Callable[[Floats], Floats], ours: Floats, theirs: Floats) -> float:
    """The standard error of a difference between two methods on the same groups, by the jackknife."""
    without = measure(ours.sum(axis=0) - ours) - measure(theirs.sum(axis=0) - theirs)
    return float(without.std() * np.sqrt(len(without) - 1))


def _resampled_totals(table: Floats) -> Floats:
    """The column totals of each resample of a table's lines.

    Most lines are alike, so drawing how often each kind turns up is the same bootstrap, at a cost that does not grow
    with the rows. The seed is fixed: the same outcomes always have the same interval.
    """
    kinds, copies = np.unique(table, axis=0, return_counts=True)
    rng, shares = np.random.default_rng(0), copies / len(table)
    # In batches, since a table of weighted rows can have as many kinds as lines.
    return np.vstack([rng.multinomial(len(table), shares, RESAMPLES // 40) @ kinds for _ in range(40)])


def _z_score(deltas: Floats) -> float:
    """A p-value from counting resamples has a floor, which Holm's correction would lift above any level."""
    crossing = min(np.sum(deltas <= 0), np.sum(deltas >= 0))
    counted = abs(float(ndtri(min((crossing + 1) / (RESAMPLES + 1), 0.5))))
    return counted if crossing else max(counted, abs(deltas.mean()) / max(deltas.std(), 1e-9))


def _interval(name: Rate, totals: Floats, groups: Floats) -> Interval | None:
    """The bootstrap's, or wider where the groups that were never drawn could take the rate further."""
    values = rate(name, totals, undefined=np.nan)
    if np.isnan(values).all():
        return None
    low, high = _percentiles(values[~np.isnan(values)])
    seen, unseen = float(rate(name, groups.sum(axis=0))), unseen_share(name, groups)
    return min(low, seen - unseen * seen), max(high, seen + unseen * (1 - seen))


def _percentiles(values: Floats, tail: float = TAIL) -> Interval:
    low, high = np.quantile(values, [tail, 1 - tail])
    return float(low), float(high)
