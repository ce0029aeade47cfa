"""Set an operating point by a random sample that people labelled, where a model labelled the development rows.

Caps rest on people's answers alone. The goal's merit is estimated by prediction-powered inference, with the weight of
the model's labels tuned as in PPI++ (Angelopoulos et al., arXiv 2301.09633 and 2311.01453). The sample is also the
test, so its figures are cross-fitted: each answer is scored at a point that was chosen without it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ise_dspy.data.provenance import PERSON_WEIGHT
from ise_dspy.fitting.table import Labels, Method, Scores
from ise_dspy.fitting.thresholds import Point

FOLDS = 10  # With fewer, each fold's bound is wider than the program's, and its threshold is stricter.


def with_sample(labels: Labels, method: Method, sample: Labels, on_sample: Method) -> tuple[Labels, Method]:
    """The development rows and then the sample. Only the sample has a `weight`; the `correction` covers both."""
    by_model = np.array([source == "model" for source in labels.source])
    drawn = method.usable(labels, unseen=False).weight / np.where(by_model, 1, PERSON_WEIGHT)
    drawn *= ~np.isnan(labels.predicted)
    trust, total = _trust(sample, int(np.count_nonzero(drawn))), sample.weight.sum()
    joined = Labels(
        act=np.r_[labels.act, sample.act],
        weight=np.r_[np.zeros(len(drawn)), sample.weight],
        group=np.r_[labels.group, sample.group + len(drawn)],
        model_act=np.r_[labels.predicted, sample.predicted],
        correction=trust * np.r_[drawn * total / (drawn.sum() or 1), -sample.weight],
    )
    tiers = {name: _joined(scores, on_sample.tiers[name]) for name, scores in method.tiers.items()}
    return joined, Method(tiers=tiers, max_band=method.max_band, faults=on_sample.faults)


def cross_fitted(labels: Labels, method: Method, choose: Callable[[Labels], Point]) -> Point:
    """The point that the whole sample chooses, with each answer's verdict at the point that the other folds choose."""
    answered = labels.weight > 0
    fold_of = np.where(answered, labels.group % FOLDS, -1)
    exits, thresholds = np.zeros(len(answered), int), np.zeros(len(answered))
    for fold in np.unique(fold_of[answered]):
        held_out = fold_of == fold
        point = choose(_without(labels, held_out))
        exits[held_out], thresholds[held_out] = method.exits(point.bands)[held_out], point.threshold
    return replace(choose(labels), cross_fitted=(exits[answered], thresholds[answered]))


def _without(labels: Labels, held_out: Any) -> Labels:
    assert labels.correction is not None
    kept = 1 - labels.weight[held_out].sum() / labels.weight.sum()
    correction = np.where(labels.weight > 0, labels.correction, labels.correction * kept)
    return labels.but(weight=labels.weight * ~held_out, correction=correction * ~held_out)


def _trust(sample: Labels, others: int) -> float:
    """PPI++'s lambda: 0 if the model's labels say nothing of people's, and near 1 if they always agree."""
    if not others or np.isnan(sample.predicted).any():
        return 0.0
    (_, covariance), (_, variance) = np.cov(sample.act, sample.predicted, aweights=sample.weight, ddof=0)
    return float(np.clip(covariance / variance / (1 + len(sample.act) / others), 0, 1)) if variance else 0.0


def _joined(first: Scores, second: Scores) -> Scores:
    names = "out_of_fold", "out_of_distribution", "danger", "urgent", "calls"
    columns = {name: np.r_[first.column(name), second.column(name)] for name in names}
    return Scores(spent={"calls": columns.pop("calls")}, **columns)
