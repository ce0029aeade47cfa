"""The words tier: TF-IDF with logistic regression, applied from stored weights."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Self

from ..stages.speech import Fraction
from .reasons import telling_terms
from .terms import terms, tfidf
from .tier import OutOfFold, Score, TextTier, Trainer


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
        telling = telling_terms({term: -pull for term, pull in parts.items()}), telling_terms(parts)
        return Score.of(self.bias + sum(parts.values()), out_of_distribution=unfamiliar, terms=telling)

    @cached_property
    def _idf(self) -> dict[str, float]:
        return {term: idf for term, (idf, _) in self.terms.items()}
