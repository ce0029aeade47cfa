"""The data behind the charts: the scores at other thresholds and bands, and the calibration curve."""

from dataclasses import dataclass

import numpy as np

from ise_dspy.fitting.bands import banded_tiers, ladder
from ise_dspy.fitting.figures import Histogram
from ise_dspy.fitting.thresholds import Point, between, counts_at, point_at
from ise_dspy.reporting.details import Detail
from ise_dspy.stats.rates import Floats, Rate, rate

BINS = 10
MAX_STOPS = 400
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
    """A program's other operating points, on the `rows` that set its threshold. Those are people's, if `by_sample`.

    `by_band` has the best point at each width of the screen's band, or else of the gate's.
    """

    rows: int
    by_sample: bool
    now: Point
    curves: Curves
    by_band: list[Point]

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
    """`None` where there is no one program to move, as under folds, or no scores to move it by."""
    stored = detail.stored
    if detail.path is None or stored.scores is None:
        return None
    everyone, method = stored.scores.calibration()
    labels, probabilities = method.usable(everyone, unseen=True), method.probabilities(stored.bands)
    scores = np.sort(probabilities[labels.weight > 0])
    # A stop lies between each two scores that occur. Even steps would skip over a cluster of close scores.
    stops = between(scores[:: len(scores) // MAX_STOPS + 1])
    thresholds = np.union1d(stops, [0, stored.threshold, 1])
    curves = Curves(thresholds, counts_at(labels, probabilities, thresholds), [stored.threshold])
    now = point_at(labels, method, stored.bands, stored.threshold, stored.goal)
    by_band = ladder(labels, method, banded_tiers(method)[0], now, stored.goal) if banded_tiers(method) else []
    return Choices(len(scores), stored.scores.by_sample, now, curves, by_band)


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
