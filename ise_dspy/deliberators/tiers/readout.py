"""The model's tiers: a first look and the deciding call. Each turns a call's evidence into P(ACT)."""

from typing import Literal

from ..stages.evidence import Evidence, Feature
from .tier import Band, Score, Tier

ModelTier = Literal["gate", "final"]
UNTUNED_BAND: Band = (0.25, 0.75)


class Readout(Tier):
    """A logistic regression from evidence to P(ACT), with any standardising folded into its weights."""

    name: ModelTier = "final"
    bias: float
    weights: dict[Feature, float]
    hidden_weights: tuple[float, ...] = ()

    def score(self, given: Evidence) -> Score:
        features = given.features()
        if given.by_code and (self.hidden_weights or "token_logit" in self.weights):
            # No development row was decided so, or these would have no weight.
            return Score.of(features["probability_logit"])
        if lacking := self.weights.keys() - features.keys():
            what = "log probabilities" if "token_logit" in lacking else "arguments"
            raise MissingEvidenceError(f"the reply came without the {what} that this program's readout needs")
        logit = self.bias + sum(weight * features[name] for name, weight in self.weights.items())
        if self.hidden_weights:
            if len(self.hidden_weights) != len(given.hidden):
                raise ForeignEvidenceError("its readout needs the hidden state of the model that it was compiled for")
            logit += sum(weight * value for weight, value in zip(self.hidden_weights, given.hidden, strict=True))
        return Score.of(logit)


class Uncalibrated(Tier):
    """The probability that the model states, for a program that has no readout yet."""

    def score(self, given: Evidence) -> Score:
        return Score(given.features()["probability_logit"], given.probability)


UNCALIBRATED = (Uncalibrated(name="gate", band=UNTUNED_BAND), Uncalibrated(name="final"))


class ForeignEvidenceError(ValueError):
    """A readout was handed evidence from another model than its own."""


class MissingEvidenceError(ValueError):
    """A reply lacks a feature that the readout has weights for."""
