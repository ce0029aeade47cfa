"""Choose the rows to ask a person about: a random sample to test on, and doubtful rows to train on."""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import islice, takewhile, zip_longest

import numpy as np
from scipy.optimize import brentq

from ise_dspy.data.rows import Label
from ise_dspy.data.split import uniform_hash
from ise_dspy.labelling.entries import Entry
from ise_dspy.labelling.table import LabelTable

RARE_SHARE = 1 / 3  # The share of the sample that should have the model's rarer label.
MAX_BOOST = 10


class RandomSample:
    """Each row has a fixed place in a weighted random order, by exponential keys. The sample is the start of it.

    A later round therefore extends the sample. A row that a person labelled for another reason joins it when its turn
    comes. Such rows are the doubtful ones, so skipping them would leave a sample of easy rows.
    """

    def __init__(self, table: LabelTable, seed: int) -> None:
        boosts = _boosts(table)
        self._weights = {entry: boosts.get(entry.model_label, 1.0) for entry in table.entries}
        keys = {  # Drawn from the text, so that they are the same in any file format.
            entry: -math.log(uniform_hash(f"ask {seed}:{key}{f' {copy}' if copy else ''}")) / self._weights[entry]
            for key, copies in table.copies.items()
            for copy, entry in enumerate(copies)
        }
        self._order = sorted(keys, key=keys.__getitem__)
        self._earlier = {entry: entry.chance for entry in table.entries if entry.answered and entry.chance}

    def next(self, count: int) -> list[Entry]:
        return list(islice((entry for entry in self._order if not entry.answered), count))

    def record_chances(self) -> None:
        """Give each answered row its chance of being in the sample. That depends on the answers, not the questions."""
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
    """Oversample the model's rarer label, or a log with 3% ACT would give too few ACT rows to measure recall."""
    counts = Counter(entry.model_label for entry in table.entries if entry.model_label)
    if len(counts) < 2:
        return {}
    label, rare = counts.most_common()[-1]
    return {label: min(max(RARE_SHARE / (1 - RARE_SHARE) * (len(table.entries) - rare) / rare, 1), MAX_BOOST)}


def choose(table: LabelTable, sample: RandomSample, doubts: Mapping[str, float], count: int) -> list[Entry]:
    """Mark `count` rows as asked. Random and doubtful rows alternate, so that stopping early leaves some of each.

    Where people have labelled everything, the questions are its conflicts and its likeliest mistakes.
    """
    doubted = (table.copies[key] for key in doubts)
    if unlabelled := sum(not entry.by_people for entry in table.entries):
        fresh = (copies for copies in doubted if not any(entry.answered for entry in copies))
        pool = [entry for copies in fresh for entry in islice((one for one in copies if not one.by_people), 1)]
        random = sample.next(count if count >= unlabelled else count - min(count // 2, len(pool)))
        if len({*random, *pool}) < count:
            random = sample.next(count)
    else:
        sides = (
            {one.label: one for one in copies[::-1] if not (one.asked and one.answered)} for copies in table.conflicts()
        )
        pool = [entry for side in sides for entry in side.values()]
        pool += [copies[0] for copies in doubted if not any(entry.asked for entry in copies)]
        random = []
    drawn = set(random)
    doubtful = list(islice((entry for entry in dict.fromkeys(pool) if entry not in drawn), count - len(random)))
    for entry in (*random, *doubtful):
        entry.asked = "random" if entry in drawn else entry.asked or "doubtful"
    return [entry for pair in zip_longest(random, doubtful) for entry in pair if entry]
