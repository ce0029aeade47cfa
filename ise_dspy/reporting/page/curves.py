"""What other thresholds would have scored, and how honest the probabilities are, from a histogram of them."""

from dataclasses import dataclass

import numpy as np

from ise_dspy.fitting.figures import Histogram
from ise_dspy.stats.rates import Floats, rate

BINS = 10


@dataclass(frozen=True)
class Curves:
    """Each rate when it acts at or above each threshold. Precision is NaN where it never acts."""

    thresholds: Floats
    f1: Floats
    precision: Floats
    recall: Floats
    fpr: Floats


def curves_of(histogram: Histogram) -> Curves:
    """Rows with a bad reply have no probability, and so are left out."""
    thresholds = np.arange(101) / 100
    acts = np.asarray(histogram.probability) >= thresholds[:, None]
    counts = np.stack([side @ weights for side in (acts, ~acts) for weights in (histogram.act, histogram.abstain)], -1)
    return Curves(
        thresholds, rate("f1", counts), rate("precision", counts, np.nan), rate("recall", counts), rate("fpr", counts)
    )


def reliability_of(histogram: Histogram) -> tuple[Floats, Floats, Floats]:
    """For each tenth of the range that has rows: their mean probability, their share of ACT, and their share of all."""
    probability, act = np.asarray(histogram.probability), np.asarray(histogram.act)
    weight = act + histogram.abstain
    totals, stated, acted = (
        np.histogram(probability, BINS, (0, 1), weights=values)[0] for values in (weight, weight * probability, act)
    )
    used = totals > 0
    return stated[used] / totals[used], acted[used] / totals[used], totals[used] / (totals.sum() or 1)
