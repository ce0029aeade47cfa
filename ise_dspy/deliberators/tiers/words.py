"""The words tier: TF-IDF with logistic regression, applied from stored weights."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Literal, Self

from ..stages.speech import Fraction
from .terms import as_written, terms, tfidf
from .tier import OutOfFold, Score, TextTier, Trainer

WORDS_SHOWN = 5


class Words(TextTier):
    """`terms` gives each term's inverse document frequency and weight.

    A text is out of distribution if the share of its distinct terms that are known is below `least_familiar`.
    """

    name: Literal["words"] = "words"
    bias: float
    least_familiar: Fraction
    terms: dict[str, tuple[float, float]]

    @classmethod
    def fit(cls, texts: Sequence[str], trainer: Trainer) -> tuple[Self, OutOfFold]:
        fields, out_of_fold = trainer.tfidf(texts)
        return cls(**fields), out_of_fold

    def score(self, given: str) -> Score:
        counts = Counter(terms(given))
        parts = {term: value * self.terms[term][1] for term, value in tfidf(counts, self._idf).items()}
        unfamiliar = not parts or len(parts) / len(counts) < self.least_familiar
        return Score.of(self.bias + sum(parts.values()), unfamiliar, partial(_heaviest, parts))

    @cached_property
    def _idf(self) -> dict[str, float]:
        return {term: idf for term, (idf, _) in self.terms.items()}


def _heaviest(parts: Mapping[str, float], acts: bool) -> str:
    """The words that weighed most towards the verdict."""
    heaviest = sorted(parts, key=parts.__getitem__, reverse=acts)[:WORDS_SHOWN]
    words = ", ".join([term for term in heaviest if (parts[term] > 0 if acts else parts[term] < 0)])
    return f"The words that weighed most: {as_written(words)}." if words else "No word weighed either way."
