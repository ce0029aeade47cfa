"""Predict every row with a classifier that never saw its group."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from ise_dspy.data.rows import Row
from ise_dspy.stats.rates import Floats

FOLDS = 5


@dataclass(frozen=True)
class CrossFit:
    """The folds of some rows. A classifier is a pipeline whose last step is named `classify`."""

    rows: Sequence[Row]
    seed: int

    @cached_property
    def acts(self) -> Any:
        return np.array([row.act for row in self.rows], dtype=bool)

    @cached_property
    def weights(self) -> Floats:
        """With a mean of one, so that a strength of regularisation means the same under any `--limit`."""
        weights = np.array([row.weight for row in self.rows])
        return weights / weights.mean()

    @cached_property
    def fold_of(self) -> Any:
        """Groups are dealt into folds by their share of ACT, since `StratifiedGroupKFold` crawls on many groups."""
        _, group_of = np.unique([row.group for row in self.rows], return_inverse=True)
        mostly_act = np.bincount(group_of, self.acts) * 2 >= np.bincount(group_of)
        fold_of_group = np.arange(len(mostly_act)) % FOLDS
        if np.bincount(mostly_act).max() >= FOLDS:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # A class with under five groups.
                folds = StratifiedKFold(FOLDS, shuffle=True, random_state=self.seed).split(mostly_act, mostly_act)
                for fold, (_, held_out) in enumerate(folds):
                    fold_of_group[held_out] = fold
        return fold_of_group[group_of]

    def out_of_fold(self, classifier: Pipeline, features: Any) -> Floats:
        probabilities = np.full(len(self.rows), 0.5)
        for fold in np.unique(self.fold_of):
            held_out = self.fold_of == fold
            seen = self.acts[~held_out]
            if seen.any() and not seen.all():
                fitted = self.fit(classifier, features, ~held_out)
                probabilities[held_out] = fitted.predict_proba(features[held_out])[:, 1]
            elif len(seen):
                probabilities[held_out] = seen.mean()
        return probabilities

    def fit(self, classifier: Pipeline, features: Any, where: Any = slice(None)) -> Pipeline:
        # One thread: sums then come out the same on any machine, and problems this small run faster.
        with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return clone(classifier).fit(features[where], self.acts[where], classify__sample_weight=self.weights[where])
