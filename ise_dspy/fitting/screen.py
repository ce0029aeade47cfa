"""Fit the screen: its text tiers, its check for danger, and the kinds of scenario on which a policy overrules it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.tiers.cascade import TEXT_TIERS
from ise_dspy.fitting.cascade import Fit
from ise_dspy.fitting.crossfit import CrossFit
from ise_dspy.fitting.danger import fit_danger
from ise_dspy.fitting.encoding import Encoded
from ise_dspy.fitting.table import DECIMALS, Labels
from ise_dspy.fitting.thresholds import between, counts_at
from ise_dspy.fitting.tiers import FittedTier, TextTrainer
from ise_dspy.stats.rates import Flags, Floats

LEAST_AGAINST = 3  # Rows against a policy, from which their kind can be learnt.
LEAST_GAIN = 0.02  # The share of the log loss that their text must explain. A model's random slips explain none.
NEEDLESS_CALL = 0.08  # What passing a row on for nothing costs, where settling one against the policy costs 1.


def fit_screen(
    rows: Sequence[Row], seed: int = 0, scored: int | None = None, encoded: Encoded | None = None
) -> tuple[Fit, Fit]:
    """The screen in words alone, and the whole screen. Only the first `scored` rows' scores are returned.

    Each later tier is stacked on the one before, and kept if it helps out of fold.
    """
    folds, texts = CrossFit(Labels.of(rows), seed), [row.scenario for row in rows]
    tiers: list[FittedTier] = []
    for kind in TEXT_TIERS:
        if not (found := kind.fit(texts, _trainer(folds, encoded))):
            continue
        fitted = FittedTier(found[0], found[1].logits, out_of_distribution=found[1].out_of_distribution)
        if tiers:
            fitted = fitted.stacked_on(tiers[-1], folds.labels, seed)
            fitted = replace(fitted, out_of_distribution=tiers[-1].out_of_distribution)
        if not tiers or folds.loss(fitted.out_of_fold) < folds.loss(tiers[-1].out_of_fold):
            tiers.append(fitted)

    def with_danger_check(tiers: list[FittedTier], encoded: Encoded | None) -> Fit:
        danger, (doubtful, urgent) = fit_danger(texts, folds, encoded and (encoded.encoder, encoded.flagged))
        last = replace(tiers[-1].but(danger=danger), danger=doubtful, urgent=urgent)
        return Fit.of([one.first(scored or len(rows)) for one in (*tiers[:-1], last)])

    in_words = with_danger_check(tiers[:1], None)
    return in_words, with_danger_check(tiers, encoded) if encoded else in_words


def with_policy_check(
    screen: Fit, rows: Sequence[Row], against: Flags, answered: Flags, seed: int, encoded: Encoded | None
) -> Fit:
    """The screen, passing on the kinds of row that are labelled `against` what the model says under the policy."""
    if against.sum() < LEAST_AGAINST:
        return screen
    folds = CrossFit(Labels.of(rows).but(act=against, weight=answered.astype(float)), seed)
    texts, tiers, passed = [row.scenario for row in rows], [], np.zeros(len(rows), bool)
    chance = folds.loss(np.full(len(rows), logit(min(against[answered].mean(), 0.99))))
    for one in screen.tiers:
        check, (logits, _) = one.tier.fit(texts, _trainer(folds, encoded))  # type: ignore[attr-defined]
        if folds.loss(logits) < (1 - LEAST_GAIN) * chance:
            cut = _cheapest_cut(folds.labels, expit(logits))
            one, passed = one.but(policy=check.model_copy(update={"band": (cut, 1.0)})), passed | (expit(logits) >= cut)
        tiers.append(one)
    return Fit.of([*tiers[:-1], replace(tiers[-1], out_of_distribution=passed | tiers[-1].out_of_distribution)])


def _cheapest_cut(labels: Labels, probability: Floats) -> float:
    """It is above the base rate, or a model that errs often would have every row passed on."""
    cuts = between(probability)
    cuts = np.append(cuts[cuts > 1.5 * np.average(labels.act, weights=labels.weight)], 1 - 10**-DECIMALS)
    _, needless, missed, _ = counts_at(labels, probability, cuts).T
    return float(cuts[np.argmin(NEEDLESS_CALL * needless + missed)])


def _trainer(folds: CrossFit, encoded: Encoded | None) -> TextTrainer:
    return TextTrainer(folds, encoded.encoder, encoded.vectors[: len(folds.counted)]) if encoded else TextTrainer(folds)
