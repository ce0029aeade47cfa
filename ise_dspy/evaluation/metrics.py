"""Rates from counts. ACT is the positive class.

A table of counts is an array whose last axis is (tp, fp, fn, tn), so one call rates thousands of resamples at once.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ise_dspy.evaluation.outcomes import Outcome

Floats = NDArray[np.float64]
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


def trials(name: Rate, counts: ArrayLike) -> int:
    """How many rows a rate rests on."""
    return int(np.asarray(counts) @ np.sign(_RATIOS[name][1]))


def cells(outcomes: Sequence[Outcome], *, weighted: bool = True) -> Floats:
    """A table with a line for each outcome, which holds its weight in its one cell."""
    table = np.zeros((len(outcomes), 4))
    for line, outcome in zip(table, outcomes, strict=True):
        line[2 * (not outcome.acts) + (not outcome.row.act)] = outcome.row.weight if weighted else 1
    return table


def by_group(outcomes: Sequence[Outcome]) -> Floats:
    """A table with a line for each group, in the order of their names. Groups are what a bootstrap draws."""
    lines = {group: line for line, group in enumerate(sorted({outcome.row.group for outcome in outcomes}))}
    table = np.zeros((len(lines), 4))
    np.add.at(table, [lines[outcome.row.group] for outcome in outcomes], cells(outcomes))
    return table


def f1_of(outcomes: Sequence[Outcome]) -> float:
    return float(rate("f1", cells(outcomes).sum(axis=0)))
