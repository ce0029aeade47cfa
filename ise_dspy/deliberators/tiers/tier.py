"""A tier scores a scenario, and either settles it or passes it on to the next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

from ..stages.signature import Frozen
from ..stages.speech import Fraction
from .danger import Alarm, Danger
from .encoder import Encoder

Band = tuple[Fraction, Fraction]
EVERY_ROW: Band = (0.0, 1.0)
NO_ROW: Band = (0.0, 0.0)


def passes_on(probability: Any, band: Band, out_of_distribution: Any = False, danger: Any = False) -> Any:
    """The one routing rule. It takes a scenario's score when deciding, and whole columns of scores when fitting.

    What may be danger is settled only above the band, where the screen is sure of an ACT.
    """
    low, high = band
    if low >= high:  # A very sure score rounds to 0, which the empty band would otherwise take in.
        return out_of_distribution | danger | (probability < 0)
    return out_of_distribution | (((low <= probability) | danger) & (probability <= high))


def sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2


@dataclass(frozen=True, slots=True)
class Score:
    """A tier's score for a scenario. `terms` are its top terms for ABSTAIN, and for ACT."""

    logit: float
    probability: float
    out_of_distribution: bool = False
    terms: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    alarm: Alarm | None = None

    @classmethod
    def of(cls, logit: float, **fields: Any) -> Self:
        return cls(logit, sigmoid(logit), **fields)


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
        """A screen has no say on danger or outside its distribution, where its bias would outvote the model."""
        if self.stack is None or screen is None or screen.out_of_distribution or screen.alarm:
            return own
        logit = self.stack.bias + self.stack.own * own.logit + self.stack.screen * screen.logit
        return replace(own, logit=logit, probability=sigmoid(logit))

    def settles(self, score: Score) -> bool:
        danger = score.alarm is not None
        return self.band is None or not passes_on(score.probability, self.band, score.out_of_distribution, danger)


class OutOfFold(NamedTuple):
    """Each training text's log odds from a fit that never saw it, and whether it was out of that fit's distribution."""

    logits: Any
    out_of_distribution: Any = None


class Trainer(Protocol):
    """Cross-validated logistic regressions on a compile's labels. They need scikit-learn, so they live in `fitting`."""

    @property
    def encoder(self) -> Encoder | None: ...

    @property
    def vectors(self) -> Any:
        """The encoder's vector for each text."""

    def dense(self, features: Any) -> tuple[dict[str, Any], OutOfFold]:
        """Fit on a row of numbers for each text. It gives a `bias` and `weights`."""

    def tfidf(self, texts: Sequence[str]) -> tuple[dict[str, Any], OutOfFold]:
        """Fit on the texts' terms. It gives a `bias`, the `terms` and the `least_familiar` share of known terms."""


class TextTier(Tier):
    """A tier that reads the scenario itself, and makes no call. Together they are the screen.

    The last one's `danger` is the screen's. `policy` is a second classifier, whose band holds the kinds of scenario on
    which the model, reading the policy, went against the labels.
    """

    danger: Danger = Danger()
    policy: Self | None = None

    @classmethod
    def fit(cls, texts: Sequence[str], trainer: Trainer) -> tuple[Self, OutOfFold] | None:
        """`None` if the trainer lacks what it needs."""
        raise NotImplementedError

    def leaves_to_policy(self, text: str) -> bool:
        return bool(self.policy and self.policy.band and self.policy.score(text).probability >= self.policy.band[0])
