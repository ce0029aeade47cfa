"""Choose a gate's uncertainty band, together with the threshold."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from ise_dspy.optimise.options import Options
from ise_dspy.optimise.readouts import Scores
from ise_dspy.optimise.thresholds import EPSILON, Cut, Labels, best_cut, between
from ise_dspy.stats.rates import Floats

EDGES = 19
NEVER_DELIBERATE = (0.0, 0.0)


@dataclass(frozen=True)
class Banded:
    band: tuple[float, float]
    scores: Scores
    cut: Cut
    deliberates: Any
    mean_calls: float


def best_band(labels: Labels, gate: Scores, final: Scores, calls: Floats, options: Options) -> Banded:
    """The fewest calls within `gate_tolerance` of the best F1, or the best F1 within `max_mean_calls`.

    `calls` is what each row takes when it goes on to deliberate.
    """

    def tried(band: tuple[float, float]) -> Banded:
        def inside(probabilities: Floats) -> Any:
            return (band[0] <= probabilities) & (probabilities <= band[1])

        def mixed(first: Floats, second: Floats) -> Floats:
            return np.where(inside(first), second, first)

        scores = Scores(mixed(gate.out_of_fold, final.out_of_fold), mixed(gate.refitted, final.refitted))
        # The cap on calls, like the goal, must hold both out of fold and for the final readout.
        mean_calls = max(
            float(np.average(np.where(inside(first), calls, 1), weights=labels.weights))
            for first in (gate.out_of_fold, gate.refitted)
        )
        return Banded(band, scores, best_cut(labels, scores, options.goal), inside(gate.out_of_fold), mean_calls)

    choices = [tried(band) for band in [NEVER_DELIBERATE, *combinations(_edges(gate.out_of_fold), 2)]]
    tolerance = options.gate_tolerance
    if options.max_mean_calls is not None:
        choices = [choice for choice in choices if choice.mean_calls <= options.max_mean_calls + EPSILON] or choices[:1]
        tolerance = 0.0
    nearest = min(choice.cut.shortfall for choice in choices)
    choices = [choice for choice in choices if choice.cut.shortfall == nearest]
    good_enough = max(choice.cut.f1 for choice in choices) - tolerance - EPSILON
    return min(
        (choice for choice in choices if choice.cut.f1 >= good_enough),
        key=lambda choice: (choice.mean_calls, -choice.cut.f1),
    )


def _edges(probabilities: Floats) -> list[float]:
    inner = between(probabilities)
    if len(inner) > EDGES:
        inner = np.quantile(inner, np.arange(1, EDGES + 1) / (EDGES + 1), method="nearest")
    return [0.0, *map(float, np.unique(inner)), 1.0]
