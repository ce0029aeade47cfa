"""Rates from counts. ACT is the positive class.

A table of counts is an array whose last axis is (tp, fp, fn, tn), so one call rates thousands of resamples at once.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Rate = Literal["f1", "precision", "recall", "fpr", "accuracy"]

# Each rate is a ratio of two weighted sums of (tp, fp, fn, tn).
_RATIOS: dict[Rate, tuple[tuple[int, ...], tuple[int, ...]]] = {
    "f1": ((2, 0, 0, 0), (2, 1, 1, 0)),
    "precision": ((1, 0, 0, 0), (1, 1, 0, 0)),
    "recall": ((1, 0, 0, 0), (1, 0, 1, 0)),
    "fpr": ((0, 1, 0, 0), (0, 1, 0, 1)),
    "accuracy": ((1, 0, 0, 1), (1, 1, 1, 1)),
}


def rate(name: Rate, counts: ArrayLike, undefined: float = 0.0) -> Floats:
    """
    >>> float(rate("f1", [131, 23, 4, 61]).round(3))
    0.907
    """
    above, below = (np.asarray(counts, dtype=float) @ np.array(terms, dtype=float) for terms in _RATIOS[name])
    return np.divide(above, below, out=np.full(np.shape(above), undefined), where=below > 0)


def effective_size(weights: NDArray[Any]) -> float:
    """Kish's effective sample size: a few heavy draws are worth fewer than their number."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0.0


def denominators(name: Rate, counts: Floats) -> Floats:
    return counts @ np.array(_RATIOS[name][1])


def cells_of(act: Flags, said: Flags, weight: Floats | float) -> Floats:
    """A table of counts with a line for each row, whose weight is in the one cell that it belongs to."""
    table = np.zeros((len(act), 4))
    table[np.arange(len(act)), 2 * ~said + ~act] = weight
    return table


def per_group(table: Floats, groups: ArrayLike) -> Floats:
    """A table with a line for each group, in the order of their names. Groups are what a bootstrap draws."""
    names, lines = np.unique(groups, return_inverse=True)
    totals = np.zeros((len(names), table.shape[1]))
    np.add.at(totals, lines, table)
    return totals
