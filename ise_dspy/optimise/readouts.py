"""Fit a readout: a logistic regression from a call's evidence to P(ACT)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.readout import Evidence, Feature, Readout
from ise_dspy.optimise.crossfit import CrossFit
from ise_dspy.stats.rates import Floats

# Values of scikit-learn's C. A hidden state has more numbers than there are rows, and must be held in hard.
STRENGTHS = (0.1, 1.0, 10.0)
HIDDEN_STRENGTHS = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)
LOGPROB_COVERAGE = 0.9


@dataclass(frozen=True)
class Scores:
    """P(ACT) for each row, out of fold and from the final fit. Both are NaN where the reply was bad."""

    out_of_fold: Floats
    refitted: Floats


def fit_readout(
    rows: Sequence[Row], evidence: Sequence[Evidence | None], *, hidden: bool, seed: int
) -> tuple[Readout, Scores]:
    """Choose features and regularisation by out-of-fold log loss, then refit on all the rows."""
    usable = np.array([found is not None for found in evidence])
    present = [found for found in evidence if found is not None]
    folds = CrossFit([row for row, keep in zip(rows, usable, strict=True) if keep], seed)
    scores = Scores(np.full(len(rows), np.nan), np.full(len(rows), np.nan))
    if folds.acts.all() or not folds.acts.any():  # Bad replies left one label, so there is nothing to learn.
        share = (folds.acts.sum() + 1) / (len(present) + 2)
        scores.out_of_fold[usable] = scores.refitted[usable] = share
        return Readout(bias=math.log(share / (1 - share)), weights={}), scores

    names: list[Feature] = ["decision", "probability_logit"]
    if np.mean([found.token_logit is not None for found in present]) >= LOGPROB_COVERAGE:
        names.append("token_logit")
    stated = np.array([[found.features()[name] for name in names] for found in present])
    choices = [(stated, strength) for strength in STRENGTHS]
    if hidden and all(len(found.hidden) for found in present):
        everything = np.hstack([stated, np.array([found.hidden for found in present])])
        choices += [(everything, strength) for strength in HIDDEN_STRENGTHS]

    tried = [(folds.out_of_fold(_classifier(strength), table), table, strength) for table, strength in choices]
    predicted, table, strength = min(
        tried, key=lambda entry: log_loss(folds.acts, entry[0], sample_weight=folds.weights)
    )
    fitted = folds.fit(_classifier(strength), table)
    scores.out_of_fold[usable] = _tied(predicted, table)
    scores.refitted[usable] = fitted.predict_proba(table)[:, 1]
    return _as_readout(fitted, names), scores


def _classifier(strength: float) -> Pipeline:
    return Pipeline([("standardise", StandardScaler()), ("classify", LogisticRegression(C=strength, max_iter=500))])


def _tied(predicted: Floats, table: Floats) -> Floats:
    """Give rows with the same evidence one probability.

    A model that only ever says 0.9 or 0.1 gets slightly different predictions from each fold. A threshold between those
    would split rows that the final readout cannot split.
    """
    _, kind = np.unique(table, axis=0, return_inverse=True)
    return (np.bincount(kind, predicted) / np.bincount(kind))[kind]


def _as_readout(fitted: Pipeline, names: Sequence[Feature]) -> Readout:
    scaler, regression = fitted["standardise"], fitted["classify"]
    weights = [float(f"{weight:.8g}") for weight in regression.coef_[0] / scaler.scale_]
    return Readout(
        bias=float(f"{regression.intercept_[0] - np.dot(weights, scaler.mean_):.10g}"),
        weights=dict(zip(names, weights, strict=False)),
        hidden_weights=tuple(weights[len(names) :]),
    )
