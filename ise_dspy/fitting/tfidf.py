"""Cross-validated TF-IDF with logistic regression: `tiers.terms.tfidf` in sparse form, for many texts at once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from ise_dspy.deliberators.tiers.terms import terms
from ise_dspy.deliberators.tiers.tier import OutOfFold
from ise_dspy.fitting.crossfit import CrossFit, LinearModel
from ise_dspy.fitting.table import Labels
from ise_dspy.stats.rates import Floats

STRENGTH = 10.0
MOST_TERMS = 200_000
LEAST_GROUPS = 2  # A name or a number from one row stays out of the program file.
OUTLIER_SHARE = 0.04  # Of new rows that are like the development rows, about this share are out of distribution.
WEIGHT_DECIMALS = 5


def fit_tfidf(texts: Sequence[str], folds: CrossFit) -> tuple[dict[str, Any], OutOfFold]:
    """The log odds are rescaled to be calibrated out of fold, so that one threshold can serve every tier."""
    labels = folds.labels
    names, distinct, counts = _counted(texts, labels)
    logit, familiarity = np.zeros(len(texts)), np.zeros(len(texts))
    for seen, held_out in folds.folds():
        kept, idf = _vocabulary(counts[seen], labels.group[seen])
        model = folds.regress(_unit(_weighted(counts[seen], kept, idf)), seen, STRENGTH)
        known = _weighted(counts[held_out], kept, idf)
        logit[held_out] = model(_unit(known))
        familiarity[held_out] = known.getnnz(axis=1) / np.maximum(distinct[held_out], 1)

    (scale,), shift = _rescaling(folds, logit)
    kept, idf = _vocabulary(counts, labels.group)
    model = folds.regress(_unit(_weighted(counts[folds.counted], kept, idf)), folds.counted, STRENGTH)
    weights = (scale * model.weights).round(WEIGHT_DECIMALS)
    least = math.floor(np.quantile(familiarity, OUTLIER_SHARE, method="lower") * 1e4) / 1e4
    fields = {
        "bias": round(scale * model.bias + shift, WEIGHT_DECIMALS),
        "least_familiar": least,
        "terms": dict(zip(names[kept], zip(idf.tolist(), weights.tolist(), strict=True), strict=True)),
    }
    return fields, OutOfFold(scale * logit + shift, (familiarity < least) | (familiarity == 0))


def _counted(texts: Sequence[str], labels: Labels) -> tuple[Any, Any, Any]:
    """The terms, each text's number of distinct terms, and sublinear counts. Texts are read once, for all the folds."""
    # The empty term is in every row, so that scenarios of nothing but symbols leave a vocabulary.
    counter = CountVectorizer(analyzer=lambda text: [*terms(text), ""], dtype=np.float32)
    counts = counter.fit_transform(texts)[:, 1:]
    kept, _ = _vocabulary(counts, labels.group)
    names, distinct = counter.get_feature_names_out()[1:][kept], counts.getnnz(axis=1)
    counts = counts[:, kept].astype(float)
    counts.data = 1 + np.log(counts.data)
    return names, distinct, counts


def _vocabulary(counts: Any, groups: Floats) -> tuple[Any, Floats]:
    """The columns to keep, and their inverse document frequencies."""
    rows = np.arange(len(groups))
    members = sparse.csr_matrix(
        (np.ones(len(rows), np.float32), (groups.astype(int), rows)), (int(groups.max(initial=0)) + 1, len(rows))
    )
    in_groups = (members @ counts).getnnz(axis=0)
    commonest = np.argsort(-in_groups, kind="stable")[:MOST_TERMS]
    kept = np.sort(commonest[in_groups[commonest] >= LEAST_GROUPS])
    return kept, (1 + np.log((1 + len(rows)) / (1 + counts.getnnz(axis=0)[kept]))).round(3)


def _weighted(counts: Any, kept: Any, idf: Floats) -> Any:
    known = counts[:, kept]
    known.data *= idf[known.indices]
    return known


def _unit(weighted: Any) -> Any:
    return normalize(weighted) if all(weighted.shape) else weighted


def _rescaling(folds: CrossFit, logit: Floats) -> LinearModel:
    """Text that predicts backwards out of fold has taught nothing, and leaves the share of ACT."""
    model = folds.dense_fitter(logit[:, None], 1.0)(folds.counted)
    return model if model.weights[0] > 0 else folds.dense_fitter(np.zeros((len(logit), 1)), 1.0)(folds.counted)
