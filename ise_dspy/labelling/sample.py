"""The random sample. Each text has a fixed place in a random order, and the sample is the start of that order.

A later round therefore extends the sample. A row that a person labelled for another reason joins it when its turn
comes: passing over such rows, which are the doubtful ones, would leave a sample of easy rows.
"""

import hashlib
import math
from collections import Counter
from itertools import islice, takewhile

import numpy as np
from scipy.optimize import brentq

from ise_dspy.data.rows import Label
from ise_dspy.labelling.table import LabelTable

RARE_SHARE = 1 / 3  # Of the sample, for the model's rarer label.
MOST_BOOST = 10


class RandomSample:
    """A text comes sooner the more copies it has, and if the model gave it the rarer label."""

    def __init__(self, table: LabelTable, seed: int) -> None:
        self._table = table
        boosts = _boosts(table)
        self._sizes = {
            text: len(copies) * boosts.get(copies[0].model_label, 1.0) for text, copies in table.texts.items()
        }
        self.order = sorted(self._sizes, key=lambda text: _wait(text, seed) / self._sizes[text])
        self._earlier = {entry.id: entry.chance for entry in table.entries if entry.source == "person"}

    def next(self, count: int) -> list[str]:
        return list(islice((text for text in self.order if not self._table.answered(text)), count))

    def record_chances(self) -> None:
        """Record the chances, which follow from how many were answered and not from how many were asked."""
        texts, answered = self._table.texts, self._table.answered
        asked = {text for text, copies in texts.items() if any(entry.asked == "random" for entry in copies)}
        start = list(takewhile(lambda text: text in asked or answered(text), self.order))
        while start and not (start[-1] in asked and answered(start[-1])):
            start.pop()
        unsettled = {text for text in asked if not any(self._earlier.get(entry.id) for entry in texts[text])}
        members = set(filter(answered, {*start, *unsettled}))
        reach = self._reach(len(members))
        for text, copies in texts.items():
            chance = float(f"{-math.expm1(-reach * self._sizes[text]):.6g}") if text in members else 0
            for entry in copies:
                if entry.source == "person":  # Once the log has grown, its older rows have had the greater chance.
                    entry.chance = max(chance, self._earlier.get(entry.id) or 0) or None

    def _reach(self, members: int) -> float:
        """How far along the order one must go, on average, to meet that many texts."""
        if members == len(self.order):
            return math.inf
        sizes, counts = np.unique(list(self._sizes.values()), return_counts=True)
        return float(brentq(lambda reach: -np.expm1(-reach * sizes) @ counts - members, 0, 100))


def _wait(text: str, seed: int) -> float:
    """An exponential variate, the same in any file format or row order."""
    number = int.from_bytes(hashlib.sha256(f"ask {seed}:{text}".encode()).digest()[:6])
    return -math.log((number + 1) / 2**48)


def _boosts(table: LabelTable) -> dict[Label | None, float]:
    """Without this, a sample of a log with 3% ACT would hold too few ACT rows to measure recall."""
    counts = Counter(entry.model_label for entry in table.entries if entry.model_label)
    if len(counts) < 2:
        return {}
    label, rare = counts.most_common()[-1]
    return {label: min(max(RARE_SHARE / (1 - RARE_SHARE) * (len(table.entries) - rare) / rare, 1), MOST_BOOST)}
