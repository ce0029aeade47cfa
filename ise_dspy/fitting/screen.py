"""Fit a screen to labelled texts. Alone, it is also the `tfidf` baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.tiers.screen import Screen
from ise_dspy.deliberators.tiers.terms import terms
from ise_dspy.fitting.crossfit import CrossFit, Line
from ise_dspy.fitting.table import DECIMALS, Labels, Method, Scores
from ise_dspy.stats.rates import Flags, Floats

STRENGTH = 10.0
MOST_TERMS = 200_000
LEAST_GROUPS = 2  # A name or a number from one row stays out of the program file.
STRANGER_SHARE = 0.04  # Of new rows that are like the development rows, about this share will be taken for strangers.
WEIGHT_DECIMALS = 5


@dataclass(frozen=True)
class Screening:
    """A screen, and what it makes of some rows: out of fold, if they are those that it was fitted on."""

    screen: Screen
    logit: Floats
    stranger: Flags

    @classmethod
    def of(cls, screen: Screen, rows: Sequence[Row]) -> Self:
        readings = (screen.read(row.scenario) for row in rows)
        logit, stranger = np.array([(reading.logit, reading.stranger) for reading in readings]).T
        return cls(screen, logit, stranger.astype(bool))

    @property
    def scores(self) -> Scores:
        return Scores(out_of_fold=expit(self.logit).round(DECIMALS))

    @property
    def alone(self) -> Method:
        return Method(tiers={"screen": self.scores}, stranger=self.stranger)

    def at(self, places: Sequence[int]) -> Self:
        return replace(self, logit=self.logit[places], stranger=self.stranger[places])


def fit_screen(rows: Sequence[Row], seed: int = 0) -> Screening:
    """Its log odds are rescaled to be true out of fold, so that one threshold can serve it and the model alike."""
    labels = Labels.of(rows)
    folds, (names, counts) = CrossFit(labels, seed), _counted(rows, labels)
    logit, familiarity = np.zeros(len(rows)), np.zeros(len(rows))
    for seen, held_out in folds.folds():
        kept, rarity = _vocabulary(counts[seen], labels.group[seen])
        line = folds.regress(_unit(_weighted(counts[seen], kept, rarity)), seen, STRENGTH)
        known = _weighted(counts[held_out], kept, rarity)
        logit[held_out] = line(_unit(known))
        familiarity[held_out] = known.getnnz(axis=1) / np.maximum(names.distinct[held_out], 1)

    (scale,), shift = _rescaling(folds, logit)
    kept, rarity = _vocabulary(counts, labels.group)
    line = folds.regress(_unit(_weighted(counts, kept, rarity)), folds.counted, STRENGTH)
    weights = (scale * line.weights).round(WEIGHT_DECIMALS)
    least = math.floor(np.quantile(familiarity, STRANGER_SHARE, method="lower") * 1e4) / 1e4
    screen = Screen(
        bias=round(scale * line.bias + shift, WEIGHT_DECIMALS),
        least_familiar=least,
        terms=dict(zip(names.terms[kept], zip(rarity.tolist(), weights.tolist(), strict=True), strict=True)),
    )
    return Screening(screen, scale * logit + shift, (familiarity < least) | (familiarity == 0))


@dataclass(frozen=True)
class _Names:
    """The terms of the columns, and how many distinct terms each row had before the rarest were dropped."""

    terms: Any
    distinct: Any


def _counted(rows: Sequence[Row], labels: Labels) -> tuple[_Names, Any]:
    """One plus the log of each term's count in each row. Texts are read once, for all the folds."""
    # The empty term is in every row, so that scenarios of nothing but symbols leave a vocabulary.
    counter = CountVectorizer(analyzer=lambda text: [*terms(text), ""], dtype=np.float32)
    counts = counter.fit_transform(row.scenario for row in rows)[:, 1:]
    kept, _ = _vocabulary(counts, labels.group)
    names = _Names(counter.get_feature_names_out()[1:][kept], counts.getnnz(axis=1))
    counts = counts[:, kept].astype(float)
    counts.data = 1 + np.log(counts.data)
    return names, counts


def _vocabulary(counts: Any, groups: Floats) -> tuple[Any, Floats]:
    """The columns to keep, and their rarity."""
    rows = np.arange(len(groups))
    members = sparse.csr_matrix(
        (np.ones(len(rows), np.float32), (groups.astype(int), rows)), (int(groups.max(initial=0)) + 1, len(rows))
    )
    in_groups = (members @ counts).getnnz(axis=0)
    commonest = np.argsort(-in_groups, kind="stable")[:MOST_TERMS]
    kept = np.sort(commonest[in_groups[commonest] >= LEAST_GROUPS])
    return kept, (1 + np.log((1 + len(rows)) / (1 + counts.getnnz(axis=0)[kept]))).round(3)


def _weighted(counts: Any, kept: Any, rarity: Floats) -> Any:
    known = counts[:, kept]
    known.data *= rarity[known.indices]
    return known


def _unit(weighted: Any) -> Any:
    return normalize(weighted) if all(weighted.shape) else weighted


def _rescaling(folds: CrossFit, logit: Floats) -> Line:
    """Text that predicts backwards out of fold has taught nothing, and leaves the share of ACT."""
    line = folds.standardised(logit[:, None], 1.0)(folds.counted)
    return line if line.weights[0] > 0 else folds.standardised(np.zeros((len(logit), 1)), 1.0)(folds.counted)
