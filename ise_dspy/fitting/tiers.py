"""Fit one tier: a text tier to the scenarios, or a readout to the model's replies. Then stack it on the screen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit

from ise_dspy.deliberators.stages.evidence import SPEECH_FEATURES, Evidence, Feature
from ise_dspy.deliberators.tiers.encoder import Encoder
from ise_dspy.deliberators.tiers.readout import ModelTier, Readout
from ise_dspy.deliberators.tiers.tier import OutOfFold, Stack, Tier
from ise_dspy.fitting.crossfit import CrossFit, LinearModel
from ise_dspy.fitting.table import DECIMALS, Labels, Scores
from ise_dspy.fitting.tfidf import fit_tfidf
from ise_dspy.stats.rates import Flags, Floats

# Values of scikit-learn's C. A hidden state has more numbers than there are rows, and needs strong regularisation.
STRENGTHS = (0.1, 1.0, 10.0)
WIDE_STRENGTHS = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)
VECTOR_STRENGTHS = (0.002, 0.007, 0.02)
STACK_STRENGTH = 1.0


@dataclass(frozen=True)
class FittedTier:
    """A tier, and its log odds on the rows that it was fitted on. They are NaN where a row has no evidence."""

    tier: Tier
    out_of_fold: Floats
    refitted: Floats | None = None
    out_of_distribution: Flags | None = None
    danger: Flags | None = None
    urgent: Flags | None = None
    spent: dict[str, Floats] = field(default_factory=dict)

    @property
    def scores(self) -> Scores:
        return Scores(
            out_of_fold=expit(self.out_of_fold).round(DECIMALS),
            spent=self.spent,
            refitted=None if self.refitted is None else expit(self.refitted).round(DECIMALS),
            out_of_distribution=self.out_of_distribution,
            danger=self.danger,
            urgent=self.urgent,
        )

    def but(self, **fields: Any) -> Self:
        """With other fields in its tier."""
        return replace(self, tier=self.tier.model_copy(update=fields))

    def first(self, count: int) -> Self:
        """With the scores of the first rows alone."""
        columns: dict[str, Any] = {name: one[:count] for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        return replace(self, **columns)

    def stacked_on(self, screen: Self, labels: Labels, seed: int) -> Self:
        """Regress on its own log odds and the screen's. Both are out of fold, so neither gains by overfitting."""
        usable = ~np.isnan(self.out_of_fold)
        if not usable.any():
            return self
        folds, refitted = _folds(labels, usable, seed), self.out_of_fold if self.refitted is None else self.refitted
        features = np.column_stack([np.nan_to_num(self.out_of_fold), screen.out_of_fold])
        fit, marks = folds.dense_fitter(features, STACK_STRENGTH), screen.scores.marks
        model, alone = fit(usable), ~usable | marks("out_of_distribution") | marks("danger")
        return replace(
            self.but(stack=Stack(bias=model.bias, own=model.weights[0], screen=model.weights[1])),
            out_of_fold=np.where(alone, self.out_of_fold, _average_ties(folds.out_of_fold(fit, features), features)),
            refitted=np.where(alone, refitted, model(np.column_stack([np.nan_to_num(refitted), screen.out_of_fold]))),
        )


@dataclass(frozen=True)
class TextTrainer:
    """The `Trainer` that a text tier fits itself with."""

    folds: CrossFit
    encoder: Encoder | None = None
    vectors: Any = None

    def dense(self, features: Any) -> tuple[dict[str, Any], OutOfFold]:
        model, logits, _ = _best_regression(self.folds, [(features, strength) for strength in VECTOR_STRENGTHS])
        return {"bias": model.bias, "weights": tuple(model.weights.tolist())}, OutOfFold(logits)

    def tfidf(self, texts: Sequence[str]) -> tuple[dict[str, Any], OutOfFold]:
        return fit_tfidf(texts, self.folds)


def fit_readout(
    labels: Labels, evidence: Sequence[Evidence | None], name: ModelTier = "final", *, hidden: bool, seed: int
) -> FittedTier:
    """A feature is used only if every reply has it, since a later reply that lacks it will get no verdict."""
    usable = np.array([found is not None for found in evidence])
    present = [found for found in evidence if found is not None]
    if not present:
        return FittedTier(Readout(name=name, bias=0, weights={}), np.full(len(usable), np.nan))
    features = [found.features() for found in present]
    names: list[Feature] = [name for name in features[0] if all(name in found for found in features)]
    stated = _with_gaps([[found[name] for name in names] for found in features], usable)
    # The self-dialogue's figures come last, and are left out unless they help.
    widths = dict.fromkeys([sum(name not in SPEECH_FEATURES for name in names), len(names)])
    choices = [(stated[:, :width], strength) for width in widths for strength in STRENGTHS]
    if hidden and all(len(found.hidden) for found in present):
        everything = np.hstack([stated, _with_gaps([found.hidden for found in present], usable)])
        choices += [(everything, strength) for strength in WIDE_STRENGTHS]

    model, logits, table = _best_regression(_folds(labels, usable, seed), choices)
    weights = model.weights.tolist()
    stated_weights, hidden_weights = dict(zip(names, weights, strict=False)), tuple(weights[len(names) :])
    readout = Readout(name=name, bias=model.bias, weights=stated_weights, hidden_weights=hidden_weights)
    return FittedTier(
        readout, np.where(usable, _average_ties(logits, table), np.nan), np.where(usable, model(table), np.nan)
    )


def _best_regression(folds: CrossFit, choices: Sequence[tuple[Floats, float]]) -> tuple[LinearModel, Floats, Floats]:
    """Choose features and a strength by log loss. It gives the refitted model, its out-of-fold logits and features."""
    fits = [(folds.dense_fitter(table, strength), table) for table, strength in choices]
    tried = [(folds.out_of_fold(fit, table), fit, table) for fit, table in fits]
    logits, fit, table = min(tried, key=lambda entry: folds.loss(entry[0]))
    return fit(folds.counted), logits, table


def _folds(labels: Labels, usable: Flags, seed: int) -> CrossFit:
    return CrossFit(labels.but(weight=labels.weight * usable), seed)


def _with_gaps(rows: Sequence[Sequence[float]], usable: Flags) -> Floats:
    """A table with these rows in the `usable` places, and zeros in the others."""
    table = np.zeros((len(usable), len(rows[0])))
    table[usable] = rows
    return table


def _average_ties(predicted: Floats, table: Floats) -> Floats:
    """Give rows with the same evidence one score.

    A model that only ever says 0.9 or 0.1 gets slightly different predictions from each fold. A threshold between those
    would split rows that the final readout cannot split.
    """
    _, kind = np.unique(table, axis=0, return_inverse=True)
    return (np.bincount(kind, predicted) / np.bincount(kind))[kind]
