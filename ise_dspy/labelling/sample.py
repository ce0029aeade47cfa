"""The random sample. Each row has a fixed place in a random order, and the sample is the start of that order.

A later round therefore extends the sample. A row that a person labelled for another reason joins it when its turn
comes: passing over such rows, which are the doubtful ones, would leave a sample of easy rows.
"""

import math
from collections import Counter
from itertools import islice, takewhile

import numpy as np
from scipy.optimize import brentq

from ise_dspy.data.rows import Label
from ise_dspy.data.split import uniform
from ise_dspy.labelling.entries import Entry
from ise_dspy.labelling.table import LabelTable

RARE_SHARE = 1 / 3  # Of the sample, for the model's rarer label.
MOST_BOOST = 10


class RandomSample:
    """Weighted sampling by exponential keys. A row comes sooner if the model gave it the rarer label."""

    def __init__(self, table: LabelTable, seed: int) -> None:
        boosts = _boosts(table)
        self._weights = {entry: boosts.get(entry.model_label, 1.0) for entry in table.entries}
        keys = {  # Drawn from the text, so that they are the same in any file format.
            entry: -math.log(uniform(f"ask {seed}:{text}{f' {copy}' if copy else ''}")) / self._weights[entry]
            for text, copies in table.texts.items()
            for copy, entry in enumerate(copies)
        }
        self._order = sorted(keys, key=keys.__getitem__)
        self._earlier = {entry: entry.chance for entry in table.entries if entry.answered and entry.chance}

    def next(self, count: int) -> list[Entry]:
        return list(islice((entry for entry in self._order if not entry.answered), count))

    def record_chances(self) -> None:
        """They follow from how many rows were answered, and not from how many were asked."""
        start = list(takewhile(lambda entry: entry.asked == "random" or entry.answered, self._order))
        while start and not (start[-1].asked == "random" and start[-1].answered):
            start.pop()
        new = [one for one in self._order if one.asked == "random" and one.answered and one not in self._earlier]
        members = {*new, *(entry for entry in start if entry.answered)} if new else set()
        cutoff = self._expected_cutoff(len(members))
        for entry in self._order:
            if entry.answered:  # Once the log has grown, its older rows have had the greater chance.
                chance = float(f"{-math.expm1(-cutoff * self._weights[entry]):.6g}") if entry in members else 0
                entry.chance = max(chance, self._earlier.get(entry, 0)) or None

    def _expected_cutoff(self, members: int) -> float:
        """The key below which that many rows lie, on average."""
        if members == len(self._order):
            return math.inf
        weights, counts = np.unique(list(self._weights.values()), return_counts=True)
        return float(brentq(lambda cutoff: -np.expm1(-cutoff * weights) @ counts - members, 0, 100))


def _boosts(table: LabelTable) -> dict[Label | None, float]:
    """Without this, a sample of a log with 3% ACT would hold too few ACT rows to measure recall."""
    counts = Counter(entry.model_label for entry in table.entries if entry.model_label)
    if len(counts) < 2:
        return {}
    label, rare = counts.most_common()[-1]
    return {label: min(max(RARE_SHARE / (1 - RARE_SHARE) * (len(table.entries) - rare) / rare, 1), MOST_BOOST)}
