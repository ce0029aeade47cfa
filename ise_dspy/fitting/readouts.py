"""Fit a readout, from a call's evidence to P(ACT), and the blend by which a screen's score joins it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ise_dspy.deliberators.tiers.readout import Evidence, Feature, Readout
from ise_dspy.deliberators.tiers.screen import Blend
from ise_dspy.fitting.crossfit import CrossFit
from ise_dspy.fitting.table import DECIMALS, Labels, Scores
from ise_dspy.stats.rates import Flags, Floats

# Values of scikit-learn's C. A hidden state has more numbers than there are rows, and must be held in hard.
STRENGTHS = (0.1, 1.0, 10.0)
HIDDEN_STRENGTHS = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)
BLEND_STRENGTH = 1.0


class Logits(NamedTuple):
    """Each row's log odds, out of fold and from the final fit. Both are NaN where there was no evidence."""

    out_of_fold: Floats
    refitted: Floats

    def scores(self) -> Scores:
        honest, running = (expit(logits).round(DECIMALS) for logits in self)
        return Scores(out_of_fold=honest, refitted=running)

    def where(self, rows: Flags, otherwise: "Logits") -> "Logits":
        return Logits(*(np.where(rows, mine, theirs) for mine, theirs in zip(self, otherwise, strict=True)))


def fit_readout(
    labels: Labels, evidence: Sequence[Evidence | None], *, hidden: bool, seed: int
) -> tuple[Readout, Logits]:
    """Choose blocks and regularisation by out-of-fold log loss, then refit on all the rows.

    A block is used only if every reply has it, since a later reply that lacks it will get no verdict.
    """
    usable = np.array([found is not None for found in evidence])
    present = [found for found in evidence if found is not None]
    if not present:
        return Readout(bias=0, weights={}), _only(usable, np.zeros(len(usable)), np.zeros(len(usable)))
    folds = CrossFit(labels.but(weight=labels.weight * usable), seed)
    features = [found.features() for found in present]
    names: list[Feature] = [name for name in features[0] if all(name in found for found in features)]
    stated = _spread([[found[name] for name in names] for found in features], usable)
    choices = [(stated, strength) for strength in STRENGTHS]
    if hidden and all(len(found.hidden) for found in present):
        everything = np.hstack([stated, _spread([found.hidden for found in present], usable)])
        choices += [(everything, strength) for strength in HIDDEN_STRENGTHS]

    fits = [(folds.standardised(table, strength), table) for table, strength in choices]
    tried = [(folds.out_of_fold(fit, table), fit, table) for fit, table in fits]
    predicted, fit, table = min(tried, key=lambda entry: folds.loss(entry[0]))
    line = fit(usable)
    weights = line.weights.tolist()
    readout = Readout(
        bias=line.bias, weights=dict(zip(names, weights, strict=False)), hidden_weights=tuple(weights[len(names) :])
    )
    return readout, _only(usable, _tied(predicted, table), line(table))


def fit_blend(labels: Labels, model: Logits, screen: Floats, *, seed: int) -> tuple[Blend, Logits]:
    """Both sides are out of fold, so neither is trusted for knowing its own rows by heart."""
    usable = ~np.isnan(model.out_of_fold)
    if not usable.any():
        return Blend(bias=0, model=1, screen=0), model
    folds = CrossFit(labels.but(weight=labels.weight * usable), seed)
    honest, running = (np.column_stack([np.nan_to_num(logits), screen]) for logits in model)
    fit = folds.standardised(honest, BLEND_STRENGTH)
    line = fit(usable)
    blend = Blend(bias=line.bias, model=line.weights[0], screen=line.weights[1])
    return blend, _only(usable, _tied(folds.out_of_fold(fit, honest), honest), line(running))


def _spread(lines: Sequence[Sequence[float]], usable: Flags) -> Floats:
    table = np.zeros((len(usable), len(lines[0])))
    table[usable] = lines
    return table


def _only(usable: Flags, out_of_fold: Floats, refitted: Floats) -> Logits:
    return Logits(np.where(usable, out_of_fold, np.nan), np.where(usable, refitted, np.nan))


def _tied(predicted: Floats, table: Floats) -> Floats:
    """Give rows with the same evidence one score.

    A model that only ever says 0.9 or 0.1 gets slightly different predictions from each fold. A threshold between those
    would split rows that the final readout cannot split.
    """
    _, kind = np.unique(table, axis=0, return_inverse=True)
    return (np.bincount(kind, predicted) / np.bincount(kind))[kind]
