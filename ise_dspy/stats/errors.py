"""The standard error of a difference between two methods on the same groups."""

from collections.abc import Callable

import numpy as np

from ise_dspy.stats.rates import Floats


def paired_error(measure: Callable[[Floats], Floats], ours: Floats, theirs: Floats) -> float:
    """By the jackknife, which takes no resampling. Each table has a line of counts for each group."""
    without = measure(ours.sum(axis=0) - ours) - measure(theirs.sum(axis=0) - theirs)
    return float(without.std() * np.sqrt(len(without) - 1))
