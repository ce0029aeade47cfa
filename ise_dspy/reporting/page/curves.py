"""What other thresholds and other bands would score, and how honest the probabilities are."""

from dataclasses import dataclass

import numpy as np

from ise_dspy.fitting.bands import banded_tiers, ladder
from ise_dspy.fitting.figures import Histogram
from ise_dspy.fitting.thresholds import Point, counts_at, point_at
from ise_dspy.reporting.details import Detail
from ise_dspy.stats.rates import Floats, Rate, rate

BINS = 10
HUNDREDTHS = np.arange(101) / 100


@dataclass(frozen=True)
class Curves:
    """The counts when it acts at or above each threshold, and the thresholds that were `chosen`."""

    thresholds: Floats
    counts: Floats
    chosen: list[float]

    def rate(self, name: Rate) -> Floats:
        """Precision is NaN where it never acts."""
        return rate(name, self.counts, np.nan if name == "precision" else 0.0)


@dataclass(frozen=True)
class Choices:
    """A program's other operating points, on the development `rows` that no search saw.

    `rungs` are the best at each width of its screen's band, or else of its gate's.
    """

    rows: int
    now: Point
    curves: Curves
    rungs: list[Point]

    @property
    def stops(self) -> list[dict[str, str]]:
        """Where the slider can rest, with each rate as the page writes it."""
        rates = {name: self.curves.rate(name) for name in ("f1", "precision", "recall", "fpr")}
        return [
            {"threshold": np.format_float_positional(threshold, trim="-")}
            | {name: "-" if np.isnan(values[place]) else f"{values[place]:.3f}" for name, values in rates.items()}
            for place, threshold in enumerate(self.curves.thresholds)
        ]


def choices_of(detail: Detail) -> Choices | None:
    """Folds leave no one program to move, and release 0.1 kept no scores to move one by."""
    stored = detail.stored
    if detail.path is None or stored.scores is None:
        return None
    everyone, method = stored.scores.calibration()
    labels, thresholds = method.usable(everyone, unseen=True), np.union1d(HUNDREDTHS, stored.threshold)
    counts = counts_at(labels, method.probabilities(stored.bands), thresholds)
    now = point_at(labels, method, stored.bands, stored.threshold, stored.goal)
    rungs = ladder(labels, method, banded_tiers(method)[0], now, stored.goal) if banded_tiers(method) else []
    return Choices(int(np.count_nonzero(labels.weight)), now, Curves(thresholds, counts, [stored.threshold]), rungs)


def curves_of(histogram: Histogram, chosen: list[float]) -> Curves:
    """On the test rows. Those with a bad reply have no probability, and so are left out."""
    acts = np.asarray(histogram.probability) >= HUNDREDTHS[:, None]
    counts = np.stack([side @ weights for side in (acts, ~acts) for weights in (histogram.act, histogram.abstain)], -1)
    return Curves(HUNDREDTHS, counts, chosen)


def reliability_of(histogram: Histogram) -> tuple[Floats, Floats, Floats]:
    """For each tenth of the range that has rows: their mean probability, their share of ACT, and their share of all."""
    probability, act = np.asarray(histogram.probability), np.asarray(histogram.act)
    weight = act + histogram.abstain
    totals, stated, acted = (
        np.histogram(probability, BINS, (0, 1), weights=values)[0] for values in (weight, weight * probability, act)
    )
    used = totals > 0
    return stated[used] / totals[used], acted[used] / totals[used], totals[used] / (totals.sum() or 1)
