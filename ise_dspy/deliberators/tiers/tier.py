"""A tier scores a scenario, and either settles it or passes it on to the next."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

from ..stages.signature import Frozen
from ..stages.speech import Fraction

Band = tuple[Fraction, Fraction]
EVERY_ROW: Band = (0.0, 1.0)
NO_ROW: Band = (0.0, 0.0)


def passes_on(probability: Any, band: Band, out_of_distribution: Any = False) -> Any:
    """The one routing rule. It takes a scenario's score when deciding, and whole columns of scores when fitting."""
    low, high = band
    # A very sure score rounds to 0, which the empty band would otherwise take in.
    return out_of_distribution | ((low <= probability) & (probability <= high) & (low < high))


def sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2


@dataclass(frozen=True, slots=True)
class Score:
    """What a tier makes of a scenario. `explain` gives a text tier's reason for acting, or for not acting."""

    logit: float
    probability: float
    out_of_distribution: bool = False
    explain: Callable[[bool], str] | None = None

    @classmethod
    def of(cls, logit: float, out_of_distribution: bool = False, explain: Callable[[bool], str] | None = None) -> Self:
        return cls(logit, sigmoid(logit), out_of_distribution, explain)


class Stack(Frozen):
    """A logistic regression on a tier's own log odds and those of the screen before it."""

    bias: float
    own: float
    screen: float


class Tier(Frozen):
    """It passes on the scenarios whose probability lies in its `band`. With no band, it settles them all."""

    name: str
    band: Band | None = None
    stack: Stack | None = None

    def score(self, given: Any) -> Score:
        """Its own score, from the scenario's text or from a call's evidence."""
        raise NotImplementedError

    def stacked(self, own: Score, screen: Score | None) -> Score:
        """A screen has no say on a scenario that is out of its distribution, where its bias would outvote the model."""
        if self.stack is None or screen is None or screen.out_of_distribution:
            return own
        logit = self.stack.bias + self.stack.own * own.logit + self.stack.screen * screen.logit
        return replace(own, logit=logit, probability=sigmoid(logit))

    def settles(self, score: Score) -> bool:
        return self.band is None or not passes_on(score.probability, self.band, score.out_of_distribution)


class OutOfFold(NamedTuple):
    """Each training text's log odds from a fit that never saw it, and whether it was out of that fit's distribution."""

    logits: Any
    out_of_distribution: Any = None


class Trainer(Protocol):
    """Cross-validated logistic regressions on a compile's labels. They need scikit-learn, so they live in `fitting`."""

    def dense(self, features: Any) -> tuple[dict[str, Any], OutOfFold]:
        """On a row of numbers for each text. It gives a `bias` and `weights`."""

    def tfidf(self, texts: Sequence[str]) -> tuple[dict[str, Any], OutOfFold]:
        """On the texts' terms. It gives a `bias`, the `terms` and the `least_familiar` share of known terms."""


class TextTier(Tier):
    """A tier that reads the scenario itself, and makes no call. Together they are the screen."""

    @classmethod
    def fit(cls, texts: Sequence[str], trainer: Trainer) -> tuple[Self, OutOfFold]:
        raise NotImplementedError
