"""The words tier: TF-IDF with logistic regression, applied from stored weights."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, Self

from ..stages.speech import Fraction
from .terms import WORD, as_written, terms, tfidf
from .tier import OutOfFold, Score, TextTier, Trainer

TERMS_SHOWN = 3
STOP_WORDS = frozenset(
    WORD.findall(
        "a about after all also am an and any are as at be been before being but by can could d did do does for from "
        "had has have he her here him his how i if in into is it its just ll m may me more my no not of off on one or "
        "other our out over re s she should so some t than that the their them then there these they this those to up "
        "us user ve was we were what when where which while who will with would you your "
        "的 了 是 在 我 你 他 她 它 们 这 那 个 就 也 都 和 有 不 吗 呢 吧 啊 一"
    )
)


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
        top = _top_terms({term: -part for term, part in parts.items()}), _top_terms(parts)
        return Score.of(self.bias + sum(parts.values()), out_of_distribution=unfamiliar, terms=top)

    @cached_property
    def _idf(self) -> dict[str, float]:
        return {term: idf for term, (idf, _) in self.terms.items()}


def _top_terms(parts: Mapping[str, float]) -> tuple[str, ...]:
    """The terms that contribute most, leaving out stop words, bare numbers, lone characters and repeats."""
    chosen: list[str] = []
    used = set(STOP_WORDS)
    for term in sorted((term for term in parts if parts[term] > 0), key=parts.__getitem__, reverse=True):
        if len(term) > 1 and used.isdisjoint(words := term.split()) and term.strip("0123456789 "):
            chosen.append(as_written(term))
            used.update(words)
            if len(chosen) == TERMS_SHOWN:
                break
    return tuple(chosen)
