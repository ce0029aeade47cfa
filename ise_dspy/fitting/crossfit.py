"""Score every row with a logistic regression that never saw its group."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import ThreadpoolController

from ise_dspy.fitting.table import Labels
from ise_dspy.stats.rates import Flags, Floats

FOLDS = 5
_threads = functools.cache(ThreadpoolController)


class LinearModel(NamedTuple):
    """A fitted regression, which gives log odds."""

    weights: Floats
    bias: float

    def __call__(self, features: Any) -> Floats:
        return np.asarray(features @ self.weights + self.bias)


@dataclass(frozen=True)
class CrossFit:
    """Cross-validation folds of some rows. A row with no weight is scored, but never fitted on."""

    labels: Labels
    seed: int

    @cached_property
    def counted(self) -> Flags:
        return self.labels.weight > 0

    @cached_property
    def weights(self) -> Floats:
        """With a mean of one, so that a strength of regularisation means the same under any `--limit`."""
        return self.labels.weight / self.labels.weight[self.counted].mean()

    @cached_property
    def fold_of(self) -> Any:
        """Groups are stratified by their majority label, since `StratifiedGroupKFold` is slow on many groups."""
        _, group_of = np.unique(self.labels.group[self.counted], return_inverse=True)
        mostly_act = np.bincount(group_of, self.labels.act[self.counted]) * 2 >= np.bincount(group_of)
        fold_of_group = np.arange(len(mostly_act)) % FOLDS
        if np.bincount(mostly_act).max() >= FOLDS:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # A class with under five groups.
                folds = StratifiedKFold(FOLDS, shuffle=True, random_state=self.seed).split(mostly_act, mostly_act)
                for fold, (_, held_out) in enumerate(folds):
                    fold_of_group[held_out] = fold
        fold_of = np.zeros(len(self.counted), int)
        fold_of[self.counted] = fold_of_group[group_of]
        return fold_of

    def folds(self) -> Iterator[tuple[Flags, Flags]]:
        """The rows to learn from, and those to score."""
        for fold in np.unique(self.fold_of):
            yield self.counted & (self.fold_of != fold), self.fold_of == fold

    def out_of_fold(self, fit: Callable[[Flags], LinearModel], features: Floats) -> Floats:
        logits = np.zeros(len(features))
        for seen, held_out in self.folds():
            logits[held_out] = fit(seen)(features[held_out])
        return logits

    def regress(self, features: Any, seen: Flags, strength: float) -> LinearModel:
        """`features` are those of the `seen` rows. `strength` is scikit-learn's C."""
        acts = self.labels.act[seen]
        if acts.all() or not acts.any() or not features.shape[1]:  # There is nothing to learn but the share of ACT.
            weights = self.weights[seen]
            return LinearModel(
                np.zeros(features.shape[1]), math.log((weights[acts].sum() + 1) / (weights[~acts].sum() + 1))
            )
        # One thread: sums then come out the same on any machine, and problems this small run faster.
        with _threads().limit(limits=1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = LogisticRegression(C=strength, max_iter=500).fit(features, acts, self.weights[seen])
        return LinearModel(fitted.coef_[0], float(fitted.intercept_[0]))

    def dense_fitter(self, features: Floats, strength: float) -> Callable[[Flags], LinearModel]:
        """A function that fits the features of the rows that it is given. Standardising is folded into the weights."""

        def fit(seen: Flags) -> LinearModel:
            if not seen.any():
                return LinearModel(np.zeros(features.shape[1]), 0.0)
            centre, spread = features[seen].mean(axis=0), features[seen].std(axis=0)
            spread[spread < 1e-9] = np.inf  # A constant feature gets no weight.
            model = self.regress((features[seen] - centre) / spread, seen, strength)
            weights = np.array([float(f"{weight:.8g}") for weight in model.weights / spread])
            return LinearModel(weights, float(f"{model.bias - weights @ centre:.10g}"))

        return fit

    def loss(self, logits: Floats) -> float:
        return float(np.average(np.logaddexp(0, np.where(self.labels.act, -logits, logits)), weights=self.weights))
