"""Turn what a deciding call gave away into P(ACT)."""

import math
import re
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal, Self

from dspy.lm15 import Response, TokenLogprob

from .signature import Frozen
from .speech import Fraction

Feature = Literal["decision", "probability_logit", "token_logit"]
Exit = Literal["gate", "final"]
Band = tuple[Fraction, Fraction]

PROBABILITY_FLOOR = 0.01
TOKEN_LOGIT_LIMIT = 15.0
_DECISION_KEY = re.compile(r'"decision"\s*:\s*"')


@dataclass(frozen=True, slots=True)
class Evidence:
    """A call's own answer, its log odds at the decision token, and the embedded model's hidden state."""

    acts: bool
    probability: float
    token_logit: float | None = None
    hidden: Sequence[float] = ()

    @classmethod
    def of(cls, outputs: Mapping[str, Any], response: Response) -> Self:
        extra = response.provider_data or {}
        token_logit = extra.get("decision_logit", _token_logit(response.logprobs or ()))
        hidden = array("f", extra.get("hidden", ()))
        return cls(outputs["decision"] == "ACT", outputs["probability"], token_logit, hidden)

    def features(self) -> dict[Feature, float]:
        """A block that is missing stays missing. Nothing stands in for it."""
        stated = min(max(self.probability, PROBABILITY_FLOOR), 1 - PROBABILITY_FLOOR)
        features: dict[Feature, float] = {
            "decision": float(self.acts),
            "probability_logit": math.log(stated / (1 - stated)),
        }
        if self.token_logit is not None:
            features["token_logit"] = min(max(self.token_logit, -TOKEN_LOGIT_LIMIT), TOKEN_LOGIT_LIMIT)
        return features


class Readout(Frozen):
    """A logistic regression from evidence to P(ACT), with any standardising folded into its weights."""

    bias: float
    weights: dict[Feature, float]
    hidden_weights: tuple[float, ...] = ()

    def __call__(self, evidence: Evidence) -> float:
        return sigmoid(self.logit(evidence))

    def logit(self, evidence: Evidence) -> float:
        features = evidence.features()
        if not self.weights.keys() <= features.keys():
            raise MissingEvidenceError("the reply came without the log probabilities that this program's readout needs")
        logit = self.bias + sum(weight * features[name] for name, weight in self.weights.items())
        if self.hidden_weights:
            if len(self.hidden_weights) != len(evidence.hidden):
                raise ForeignEvidenceError("its readout needs the hidden state of the model that it was compiled for")
            logit += sum(weight * value for weight, value in zip(self.hidden_weights, evidence.hidden, strict=True))
        return logit


class ForeignEvidenceError(ValueError):
    """A readout was handed evidence from another model than its own."""


class MissingEvidenceError(ValueError):
    """A reply lacks a block of evidence that the readout has weights for."""


def sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2


def _token_logit(tokens: Sequence[TokenLogprob]) -> float | None:
    """log P(ACT) - log P(ABSTAIN) at the token where the two words part: the one that holds their second letter."""
    keys = list(_DECISION_KEY.finditer("".join(token.token for token in tokens)))
    if not keys:
        return None
    start = keys[-1].end()
    for token, end in zip(tokens, accumulate(len(token.token) for token in tokens), strict=True):
        if end > start + 1:
            begin = end - len(token.token)
            lead, written = max(start - begin, 0), "A" * (begin > start)
            choices = {choice.token: choice.logprob for choice in (*token.top, token)}
            mass = {"AC": 0.0, "AB": 0.0}
            for text, logprob in choices.items():
                if (letters := (written + text[lead:])[:2].upper()) in mass:
                    mass[letters] += math.exp(logprob)
            # A word that is not among the alternatives is at most as likely as the last of them.
            floor = max(math.exp(min(choices.values())), 1e-12)
            if max(mass.values()) > floor or all(mass.values()):
                return math.log((mass["AC"] or floor) / (mass["AB"] or floor))
            break
    return None
