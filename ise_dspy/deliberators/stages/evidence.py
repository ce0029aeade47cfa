"""What a readout reads in a deciding call: its answer, its odds at the decision's token, and a hidden state."""

import math
import re
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, Literal, Self

from dspy.lm15 import Response, TokenLogprob

from .speech import as_label, debate_in, mean_score

Feature = Literal["decision", "probability_logit", "token_logit", "argument_score", "severity"]
SPEECH_FEATURES: tuple[Feature, ...] = ("argument_score", "severity")

PROBABILITY_FLOOR = 0.01
TOKEN_LOGIT_LIMIT = 15.0
# A decision is a word or a bool. These are what precedes it, and the letters that tell ACT from ABSTAIN.
_AS_A_WORD = re.compile(r'"decision"\s*:\s*"'), "AC", "AB"
_AS_A_BOOL = re.compile(r'"decision"\s*:\s*(?=true|false)'), "T", "F"


@dataclass(frozen=True, slots=True)
class Evidence:
    """A call's own answer, its log odds at the decision token, and the embedded model's hidden state.

    A verdict `by_code` is one that a user's module reached by itself, with no call that said the same. `speech`
    holds the figures of the self-dialogue that led to it.
    """

    acts: bool
    probability: float
    token_logit: float | None = None
    hidden: Sequence[float] = ()
    by_code: bool = False
    speech: Mapping[Feature, float] = field(default_factory=dict)

    @classmethod
    def of(cls, outputs: Mapping[str, Any], response: Response | None) -> Self:
        """An answer that states no probability is taken to be certain."""
        acts, stated = as_label(outputs["decision"]) == "ACT", outputs.get("probability")
        probability = float(acts if stated is None else stated)
        if response is None:
            return cls(acts, probability, by_code=True)
        extra, tokens = response.provider_data or {}, response.logprobs or ()
        token_logit = extra.get("decision_logit", _token_logit(tokens))
        return cls(acts, probability, token_logit, array("f", extra.get("hidden", ())))

    def with_speech(self, said: Mapping[str, Any]) -> Self:
        """With the arguments' mean score and the challenge's severity, from all that its stages `said`."""
        if not (debate := debate_in(said)):
            return self
        speech: dict[Feature, float] = {"argument_score": mean_score(*debate)}
        if isinstance(severity := said.get("severity"), float):
            speech["severity"] = severity
        return replace(self, speech=speech)

    def features(self) -> dict[Feature, float]:
        """A feature that is missing is left out, and is never imputed."""
        stated = min(max(self.probability, PROBABILITY_FLOOR), 1 - PROBABILITY_FLOOR)
        features: dict[Feature, float] = {
            "decision": float(self.acts),
            "probability_logit": math.log(stated / (1 - stated)),
        }
        if self.token_logit is not None:
            features["token_logit"] = min(max(self.token_logit, -TOKEN_LOGIT_LIMIT), TOKEN_LOGIT_LIMIT)
        return features | dict(self.speech)


def _token_logit(tokens: Sequence[TokenLogprob]) -> float | None:
    """log P(ACT) - log P(ABSTAIN) at the token where the two words first differ, which is their second letter."""
    whole = "".join(token.token for token in tokens)
    key, act, abstain = _AS_A_WORD if _AS_A_WORD[0].search(whole) else _AS_A_BOOL
    keys = list(key.finditer(whole))
    if not keys:
        return None
    start, shared = keys[-1].end(), act[:-1]
    for token, end in zip(tokens, accumulate(len(token.token) for token in tokens), strict=True):
        if end > start + len(shared):
            begin = end - len(token.token)
            lead, written = max(start - begin, 0), shared * (begin > start)
            choices = {choice.token: choice.logprob for choice in (*token.top, token)}
            mass = {act: 0.0, abstain: 0.0}
            for text, logprob in choices.items():
                if (letters := (written + text[lead:])[: len(act)].upper()) in mass:
                    mass[letters] += math.exp(logprob)
            # A word that is not among the alternatives is at most as likely as the last of them.
            floor = max(math.exp(min(choices.values())), 1e-12)
            if max(mass.values()) > floor or all(mass.values()):
                return math.log((mass[act] or floor) / (mass[abstain] or floor))
            break
    return None
