"""A text classifier in front of the model: TF-IDF with logistic regression, applied from stored weights."""

import math
from collections import Counter
from typing import NamedTuple

from ..stages.signature import Frozen
from ..stages.speech import Fraction
from .readout import Band, Exit, sigmoid
from .terms import as_written, terms

WORDS_SHOWN = 5


class Reading(NamedTuple):
    """What a screen makes of a scenario. A `stranger` is unlike the rows that it was fitted on.

    `pulls` is how hard each known term pulls towards ACT, up to a common factor.
    """

    logit: float
    familiarity: float
    stranger: bool
    pulls: dict[str, float]

    @property
    def probability(self) -> float:
        return sigmoid(self.logit)

    def rationale(self, acts: bool) -> str:
        """The words that weighed most towards the verdict."""
        pulls = self.pulls
        heaviest = sorted(pulls, key=pulls.__getitem__, reverse=acts)[:WORDS_SHOWN]
        words = ", ".join([term for term in heaviest if (pulls[term] > 0 if acts else pulls[term] < 0)])
        return f"The words that weighed most: {as_written(words)}." if words else "No word weighed either way."


class Blend(Frozen):
    """How the screen's log odds join those of the model's readout, on a scenario that is passed on."""

    bias: float
    model: float
    screen: float

    def __call__(self, model: float, screen: float) -> float:
        return self.bias + self.model * model + self.screen * screen


class Screen(Frozen):
    """`terms` gives each term's rarity and weight.

    A scenario goes on to the model if it is a stranger or its probability lies in `band`. With no band there is no
    model behind the screen. `threshold` is the screen's own, for when it must stand in for the model.
    """

    bias: float
    least_familiar: Fraction
    threshold: float = 0.5
    band: Band | None = None
    blends: dict[Exit, Blend] = {}
    terms: dict[str, tuple[float, float]]

    def read(self, text: str) -> Reading:
        """Familiarity is the share of the text's distinct terms that the screen knows."""
        known, pulls, length, unknown = self.terms.get, {}, 0.0, 0
        for term, count in Counter(terms(text)).items():
            if (entry := known(term)) is None:
                unknown += 1
                continue
            value = entry[0] if count == 1 else entry[0] * (1 + math.log(count))
            length += value * value
            pulls[term] = value * entry[1]
        if not length:
            return Reading(self.bias, 0.0, True, pulls)
        familiarity = len(pulls) / (len(pulls) + unknown)
        logit = self.bias + sum(pulls.values()) / math.sqrt(length)
        return Reading(logit, familiarity, familiarity < self.least_familiar, pulls)

    def probability(self, text: str) -> float:
        return self.read(text).probability

    def settles(self, reading: Reading) -> bool:
        if self.band is None:
            return True
        return not (reading.stranger or self.band[0] <= reading.probability <= self.band[1])
