"""The two baselines that need no language model."""

from collections.abc import Sequence

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.recall import terms
from ise_dspy.evaluation.outcomes import Outcome


def always_act(rows: Sequence[Row]) -> list[Outcome]:
    return [Outcome(row, "ACT", 1.0) for row in rows]


def tfidf() -> Pipeline:
    """TF-IDF over words and pairs of words, where each Chinese character is a word, with logistic regression."""
    vectoriser = TfidfVectorizer(analyzer=_terms, sublinear_tf=True, max_features=200_000)
    return Pipeline([("vectorise", vectoriser), ("classify", LogisticRegression(C=10, max_iter=1000))])


def _terms(text: str) -> list[str]:
    return terms(text) or [text]  # Scenarios of nothing but symbols must not leave the vocabulary empty.
