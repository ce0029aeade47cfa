"""McNemar's exact test, and Holm's correction for making many tests at once."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from ise_dspy.stats.intervals import Gain, unseen_share
from ise_dspy.stats.rates import Floats

LEVEL = 0.05


class McNemar(BaseModel):
    """The rows, or groups, that only the first method got right, and those that only the second did."""

    wins: int
    losses: int
    p_value: float


def exact_mcnemar(wins: int, losses: int) -> McNemar:
    from scipy.stats import binomtest  # It is slow to load, and scoring one program never needs it.

    p_value = binomtest(wins, wins + losses).pvalue if wins + losses else 1.0
    return McNemar(wins=wins, losses=losses, p_value=p_value)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values: the chance that any true null falls below a level is at most that level.

    >>> holm([0.01, 0.04, 0.03])
    [0.03, 0.06, 0.06]
    """
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [float(value) for value in np.minimum(adjusted, 1)]


def shown_within(margin: float, gain: Gain, groups: Floats) -> bool:
    """Whether the rows show that a loss is at most `margin`. Too few to show any difference do not show that."""
    return min(gain.interval[0], gain.delta_f1 - unseen_share("accuracy", groups)) >= -margin


def reversed_gain(gain: Gain) -> Gain:
    """The same difference from the other side. A second bootstrap would give a slightly different interval."""
    low, high = gain.interval
    return gain.model_copy(update={"delta_f1": 0 - gain.delta_f1, "interval": (0 - high, 0 - low)})
